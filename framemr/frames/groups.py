"""The groups of a vectorized call."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from framemr.context import current_call
from framemr.errors import KeyValError
from framemr.frames.convert import to_table
from framemr.frames.sides import positions_by_label, same_cells, to_rows, to_side
from framemr.tables.arrays import take
from framemr.tables.grouping import dense, first_rows, key_codes, key_run_starts
from framemr.tables.keys import describe_key


class Groups:
    """Runs of equal keys. Made by `groups`."""

    def __init__(self, k: pd.DataFrame, starts: np.ndarray) -> None:
        self._k = k
        self.starts: np.ndarray = starts
        """The first row of each group."""

    def __len__(self) -> int:
        return len(self.starts)

    def __repr__(self) -> str:
        return f"<{len(self):,} groups in {len(self._k):,} rows>"

    @cached_property
    def keys(self) -> pd.DataFrame:
        """One row per group."""
        return self._k.take(self.starts).reset_index(drop=True)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of rows in each group."""
        return np.diff(self.starts, append=len(self._k))

    @cached_property
    def ids(self) -> np.ndarray:
        """For each row, the number of its group."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def positions(self) -> np.ndarray:
        """For each row, its position inside its group, from 0."""
        return np.arange(len(self._k)) - np.repeat(self.starts, self.sizes)

    def by(self, v: pd.DataFrame | pd.Series) -> Any:
        """A pandas GroupBy of `v` by the key columns, in the order of `keys`, null keys kept.

        `v` may have been sorted or filtered, as long as it kept its index labels.
        """
        k = self._k
        for name, dtype in k.dtypes.items():
            if isinstance(dtype, pd.ArrowDtype) and pa.types.is_nested(dtype.pyarrow_dtype):
                raise TypeError(
                    f"pandas cannot group by {name!r}, which holds lists or structs. Use "
                    "g = groups(k), v.groupby(g.ids) and keyval(g.keys, ...)."
                )
        if v.index.equals(k.index):
            keys = {name: self._prehashed(name) for name in k}
        else:
            rows = self._rows_of(v)
            regrouped = np.argsort(self.ids[rows], kind="stable")
            v = v.take(regrouped)
            keys = dict(k.take(rows[regrouped]).set_axis(v.index).items())
        # By name where possible, so that pandas does not sum a key column with the values.
        by: list[Any] = [name if _holds(v, key) else key for name, key in keys.items()]
        v = v.copy(deep=False)
        for name in (name for name in by if isinstance(name, str)):
            if isinstance(keys[name].array, _Prehashed) and v[name].dtype == keys[name].dtype:
                v[name] = keys[name]
        return v.groupby(by if len(by) > 1 else by[0], sort=False, dropna=False, observed=True)

    def _prehashed(self, name: str) -> pd.Series:
        column = self._k[name]
        # pandas is quick with numbers, and hashes several keys together in any case.
        if self._k.shape[1] > 1 or not isinstance(column.array, pd.arrays.ArrowStringArray):
            return column
        text = _Prehashed(column.array.__arrow_array__(), dtype=column.dtype)
        text.known = self.ids, self.keys[name].array
        return pd.Series(text, column.index, name=name, copy=False)

    def _rows_of(self, v: pd.DataFrame | pd.Series) -> np.ndarray:
        k = self._k
        rows: np.ndarray = k.index.get_indexer(v.index) if k.index.is_unique else np.array([-1])
        # Labels from 0 on are those of the first rows, or of any rows after reset_index.
        doubtful = len(v) > 0 and v.index.equals(pd.RangeIndex(len(v)))
        if rows.min(initial=0) >= 0 and (
            not doubtful or all(_holds(v, key.take(rows)) for _, key in k.items())
        ):
            return rows
        if len(v) == len(k):
            return np.arange(len(k))
        raise KeyValError(
            f"The keys have {len(k)} rows and the values {len(v)}, with no index labels to match "
            "them by. Filter both alike and call groups again."
        )


class _Prehashed(pd.arrays.ArrowStringArray):
    """Text that knows its codes, which spares a groupby the hashing. Copies of it do not."""

    known: tuple[np.ndarray, Any] | None = None

    def factorize(self, use_na_sentinel: bool = True) -> Any:
        if self.known is None or use_na_sentinel:
            return super().factorize(use_na_sentinel)
        codes, uniques = self.known
        return codes.copy(), uniques.copy()

    def view(self, dtype: Any = None) -> Any:
        view = super().view(dtype)
        view.known = self.known
        return view

    def __setitem__(self, key: Any, value: Any) -> None:
        self.known = None
        super().__setitem__(key, value)


def _holds(v: pd.DataFrame | pd.Series, key: pd.Series) -> bool:
    """Whether the key is a column of `v` too, and not just the namesake of one."""
    if not isinstance(v, pd.DataFrame) or key.name not in v:
        return False
    if same_cells(key, v[key.name]):
        return True
    if positions_by_label(pd.Index(key), pd.Index(v[key.name])) is not None:
        raise KeyValError(
            f"The values hold the key {key.name!r} in another order, and have no index labels to "
            "match them by. Sort them without reset_index or ignore_index."
        )
    return False


def groups(k: pd.DataFrame) -> Groups:
    """The groups in a vectorized call's `k`, or in any frame whose equal keys are consecutive.

    >>> g = groups(pd.DataFrame({"user": ["a", "a", "b"]}))
    >>> g.sizes.tolist(), g.positions.tolist()
    ([2, 1], [0, 1, 0])
    """
    if k is None:
        raise KeyValError(
            "These rows have no keys, so they have no groups. Call groups(k) in a reduce, with "
            "vectorized_reduce=True."
        )
    side = to_side(k, "key")
    frame = side if isinstance(side, pd.DataFrame) else to_rows(side, 1)
    table = to_table(frame)
    starts = key_run_starts(table)
    call = current_call.get()
    if not (call and k is call.keys and np.array_equal(call.starts, starts)):
        firsts = take(table, starts)
        ids = dense(key_codes(firsts))
        if ids.bound < len(starts):
            again = np.flatnonzero(first_rows(ids)[ids.values] != np.arange(len(starts)))[0]
            raise KeyValError(
                f"Equal keys must be consecutive, but {describe_key(firsts, again)} comes again in "
                f"row {starts[again]}. groups is for a vectorized reduce; elsewhere, sort first."
            )
    return Groups(frame, starts)
