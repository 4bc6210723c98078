"""`aggregate`: a reduce that brings its own combiner and never builds a frame."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from framemr.errors import KeyValError
from framemr.frames.keyval import KeyVal, from_packed, keyval_of, to_packed
from framemr.steps.step import Chunk, Reducer, Result, Rows
from framemr.tables import summaries
from framemr.tables.arrays import take
from framemr.tables.grouping import Order, first_rows, order_codes, stable_order
from framemr.tables.layout import key_table, keys_of, pack, value_table
from framemr.tables.summaries import NEED_ALL_ROWS, OPERATIONS
from io_formats.errors import nearest

_BY_ORDER = frozenset({"first", "last"})


@dataclass(frozen=True)
class Aggregate(Reducer):
    """Works on Arrow in a job, and on frames when called."""

    results: Mapping[str, tuple[str, str]]
    order: Sequence[Order] = ()
    columns_vary: bool = True
    """Whether one call of the map may lack a column that another has."""
    partial: bool = False

    def __repr__(self) -> str:
        return f"aggregate({', '.join(f'{name}={want}' for name, want in self.results.items())})"

    @property
    def _operations(self) -> set[str]:
        return {operation for _, operation in self.results.values()}

    @property
    def columns(self) -> set[str]:  # type: ignore[override]
        return {column for column, _ in self.results.values()} | {o.column for o in self.order}

    @property
    def combiner(self) -> Reducer | None:
        if self._operations & NEED_ALL_ROWS or (self.order and self._operations & _BY_ORDER):
            return None
        return replace(self, order=(), partial=True)

    def __call__(self, k: pd.DataFrame, v: pd.DataFrame) -> KeyVal:
        if k is None:
            raise KeyValError(
                "These rows have no keys. Use aggregate as the reduce, after map=key_by('column')."
            )
        if len(k) == 1:
            k = k.take(np.zeros(len(v), np.intp)).reset_index(drop=True)
            v = v.reset_index(drop=True)
        (result,) = self.apply(Chunk([Rows(to_packed(keyval_of(k, v)))]))
        return from_packed(result.table)

    def apply(self, chunk: Chunk) -> Iterable[Result]:
        rows = chunk.rows
        if self.order and self._operations & _BY_ORDER:
            order = stable_order(order_codes(value_table(rows.table), self.order))
            rows = rows if order is None else Rows(take(rows.table, order))
        keys, values = key_table(rows.table), value_table(rows.table)
        columns = _by_name(keys) | _by_name(values)
        if not self.partial:
            made = summaries.results(columns, rows.ids, self.results)
            return [Result(pack(take(keys, first_rows(rows.ids)), made))]
        if (made := self._partial_results(rows, columns)) is None:
            return [Result(rows.table)]
        firsts = first_rows(rows.slots)
        used = np.flatnonzero(firsts >= 0)
        return [Result(pack(take(keys, firsts[used]), take(made, used)))]

    def _partial_results(
        self, rows: Rows, columns: Mapping[str, pa.ChunkedArray]
    ) -> pa.Table | None:
        """None where only the reduce, which sees all rows, can tell that there is an error."""
        absent = [name for name in self.columns if name not in columns]
        if self.columns_vary and not all(summaries.has_partials(columns, name) for name in absent):
            return None
        try:
            made = summaries.partial_results(columns, rows.slots, self.results.values())
        except OverflowError:
            return None
        for key in keys_of(rows.table.schema):
            if key.column != key.name:
                # A value hides the key of its name, and must go on doing so.
                made = made.append_column(key.name, pa.nulls(len(made)))
        return made


def _by_name(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    return dict(zip(table.column_names, table.columns, strict=True))


def aggregate(**results: tuple[str, str]) -> Aggregate:
    """A reduce that sums up each group, as in `aggregate(total=("qty", "sum"), n=("qty", "size"))`.

    The operations are sum, count, size, min, max, mean, var, std, first, last, nunique and median,
    as pandas means them. It brings its own combiner, and after `key_by` reads only what it needs.

    >>> v = pd.DataFrame({"user": ["a", "a", "b"], "qty": [1, 2, 5]})
    >>> aggregate(total=("qty", "sum"))(v[["user"]], v).val["total"].tolist()
    [3, 5]
    """
    if not results:
        raise TypeError("aggregate needs results, as in aggregate(total=('qty', 'sum')).")
    for name, wanted in results.items():
        if (
            not isinstance(wanted, tuple | list)
            or len(wanted) != 2
            or not isinstance(wanted[0], str)
        ):
            raise TypeError(f"Give a column and an operation, as in {name}=('qty', 'sum').")
        if not isinstance(wanted[1], str):
            raise TypeError(
                f"An operation is a name, as in {name}=({wanted[0]!r}, 'sum'). For a function of "
                "your own, write a reduce(k, v)."
            )
        if wanted[1] not in OPERATIONS:
            raise ValueError(
                f"aggregate has no operation {wanted[1]!r}. {nearest(wanted[1], OPERATIONS)}"
            )
    return Aggregate({name: (column, operation) for name, (column, operation) in results.items()})
