"""Python objects as an Arrow column: typed where that changes no value, else pickled."""

import datetime as dt
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from framemr.tables.arrays import table_of
from io_formats.pickled import pickle_cells

_NUMBERS = frozenset({int, float, *(np.dtype(code).type for code in "bBhHiIlLqQfd")})
_NULLS = frozenset({type(None), type(pd.NA), type(pd.NaT)})
_KINDS = (
    _NUMBERS,
    {str, np.str_},
    {bytes, np.bytes_},
    {bool, np.bool_},
    {int, Decimal},
    {dt.date},
)
_REFUSALS = (pa.ArrowException, OverflowError, TypeError, ValueError)


def objects_to_arrow(
    cells: Sequence[Any] | np.ndarray, kinds: set[type] | None = None
) -> pa.Array | pa.ChunkedArray:
    """`kinds` are the types of the cells, for a caller that knows them."""
    kinds = set(map(type, cells)) if kinds is None else kinds
    if kinds & _NULLS or (len(kinds) > 1 and kinds & {float, np.float64, np.float32}):
        cells = [None if _is_null(cell) else cell for cell in cells]
        kinds = set(map(type, cells)) - _NULLS
    try:
        if (typed := _typed(cells, kinds)) is not None:
            return typed
    except _REFUSALS:
        pass
    return pickle_cells(cells)


def rows_to_table(rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    """From at least one row, all with the same names."""
    columns = {name: objects_to_arrow([row[name] for row in rows]) for name in rows[0]}
    return table_of(columns, len(rows))


def _is_null(cell: Any) -> bool:
    return type(cell) in _NULLS or (isinstance(cell, float | np.floating) and cell != cell)


def _typed(cells: Sequence[Any] | np.ndarray, kinds: set[type]) -> pa.Array | None:
    if kinds == {int}:
        try:
            return pa.array(cells, pa.int64())
        except OverflowError:
            return pa.array(cells, pa.uint64())
    if kinds and kinds <= {str, np.str_}:
        return pa.array(cells, pa.large_string(), from_pandas=True)
    if kinds and kinds <= {dt.datetime, pd.Timestamp, np.datetime64}:
        return _instants(cells)
    if kinds and kinds <= {dt.timedelta, pd.Timedelta, np.timedelta64}:
        return pa.array(pd.to_timedelta(list(cells)))
    if kinds in ({pd.Period}, {pd.Interval}):
        return pa.array(pd.array(cells), from_pandas=True)
    if len(kinds) > 1 and kinds <= _NUMBERS:
        # Arrow would settle on a narrow NumPy type and round the rest to it.
        cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
    if any(kinds <= kind for kind in _KINDS):
        return pa.array(cells, from_pandas=True)
    if kinds <= {list, dict, np.ndarray, dt.time}:
        array = pa.array(cells, from_pandas=True)
        if all(map(_unchanged, cells, array.to_pylist(), strict=True)):
            return array
    return None


def _instants(cells: Sequence[Any] | np.ndarray) -> pa.Array | None:
    tzinfos = (getattr(cell, "tzinfo", None) for cell in cells if cell is not None)
    zones = {tzinfo and str(tzinfo) for tzinfo in tzinfos}
    if len(zones) > 1 and None in zones:
        return None
    return pa.array(pd.to_datetime(list(cells), utc=len(zones) > 1))


def _unchanged(given: Any, back: Any) -> bool:
    """Arrow makes lists of tuples and sets, and dates of datetimes; a missing member is a null."""
    if isinstance(given, np.ndarray):
        given = given.tolist()
    if isinstance(given, list):
        return (
            isinstance(back, list)
            and len(given) == len(back)
            and all(map(_unchanged, given, back, strict=True))
        )
    if isinstance(given, dict):
        return bool(back and given.keys() <= back.keys()) and all(
            _unchanged(given.get(name), value) for name, value in back.items()
        )
    if _is_null(given):
        return back is None
    return bool(given == back) and isinstance(given, bool | np.bool_) == isinstance(back, bool)
