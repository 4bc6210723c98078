"""`aggregate`: a reduce that brings its own combiner and never builds a frame."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from framemr.errors import KeyValError
from framemr.frames.keyval import KeyVal, from_packed, keyval_of, to_packed
from framemr.steps.step import Chunk, Reducer, Result, Rows
from framemr.tables import summaries
from framemr.tables.arrays import take
from framemr.tables.grouping import Order, first_rows, order_codes, stable_order
from framemr.tables.layout import key_table, pack, value_table
from framemr.tables.summaries import NEED_ALL_ROWS, OPERATIONS
from io_formats.errors import nearest


@dataclass(frozen=True)
class Aggregate(Reducer):
    """Works on Arrow in a job, and on frames when called."""

    results: Mapping[str, tuple[str, str]]
    order: Sequence[Order] = ()
    partial: bool = False
    takes_many_groups = True

    @property
    def columns(self) -> set[str]:  # type: ignore[override]
        return {column for column, _ in self.results.values()} | {o.column for o in self.order}

    @property
    def combiner(self) -> Reducer | None:
        operations = {operation for _, operation in self.results.values()}
        if operations & NEED_ALL_ROWS or (self.order and operations & {"first", "last"}):
            return None
        return replace(self, order=(), partial=True)

    def in_order(self, order: Sequence[Order]) -> Aggregate:
        return replace(self, order=order)

    def __call__(self, k: pd.DataFrame, v: pd.DataFrame) -> KeyVal:
        if k is None:
            raise KeyValError("aggregate is a reduce, and these rows have no keys.")
        rows = keyval_of(
            k if len(k) == len(v) else k.take(np.zeros(len(v), np.intp)).set_axis(v.index), v
        )
        (result,) = self.apply(Chunk([Rows(to_packed(rows))]))
        return from_packed(result.table)

    def apply(self, chunk: Chunk) -> Iterable[Result]:
        rows = chunk.rows
        values = value_table(rows.table)
        if self.order and {"first", "last"} & {operation for _, operation in self.results.values()}:
            order = stable_order(order_codes(values, self.order))
            rows = rows if order is None else Rows(take(rows.table, order))
        keys = key_table(rows.table)
        columns = dict(zip(keys.column_names, keys.columns, strict=True))
        values = value_table(rows.table)
        columns.update(zip(values.column_names, values.columns, strict=True))
        if self.partial:
            made = summaries.partial_results(columns, rows.ids, self.results.values())
        else:
            made = summaries.results(columns, rows.ids, self.results)
        return [Result(pack(take(keys, first_rows(rows.ids)), made))]


def aggregate(**results: tuple[str, str]) -> Aggregate:
    """A reduce that sums up each group, as in `aggregate(total=("qty", "sum"), n=("qty", "size"))`.

    The operations are sum, count, size, min, max, mean, var, std, first, last, nunique and median,
    as pandas means them. It brings its own combiner, and after `key_by` reads only what it needs.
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
        if not isinstance(wanted[1], str) or wanted[1] not in OPERATIONS:
            raise ValueError(
                f"aggregate has no operation {wanted[1]!r}. {nearest(wanted[1], OPERATIONS)}"
            )
    return Aggregate({name: (column, operation) for name, (column, operation) in results.items()})
