"""Whatever a user gives as keys or as values, as one side of a pair."""

import datetime as dt
import inspect
import re
from collections import Counter
from collections.abc import Iterator, KeysView, Mapping, Sequence, Set, ValuesView
from copy import deepcopy
from enum import Enum
from numbers import Number
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa

from framemr.errors import KeyValError
from framemr.frames.convert import to_array, to_column, to_own_frame
from framemr.frames.objects import objects_to_arrow
from framemr.tables.layout import same_values

Row = dict[str, Any]
"""Scalars by column name. It costs nothing to build, and is repeated to any length."""
type Side = Row | pd.DataFrame

SCALARS = (
    *(str, int, float, type(None), np.generic, bytes, Number, Enum, UUID),
    *(dt.date, dt.time, dt.timedelta, pd.Period, pd.Interval, type(pd.NA), type(pd.NaT)),
)
_COLUMNS = (
    *(list, np.ndarray, pd.Series, pd.Index, range, KeysView, ValuesView),
    *(pd.api.extensions.ExtensionArray, pa.Array, pa.ChunkedArray),
)
_GROUPBYS = (pd.api.typing.DataFrameGroupBy, pd.api.typing.SeriesGroupBy)
_last_listed: tuple[pd.Index | None, tuple[Any, ...]] = (None, ())


def to_side(data: Any, default: str) -> Side:
    """Safe from later changes to `data`, and with its index. `default` names unnamed columns."""
    if isinstance(data, SCALARS):
        return {default: data}
    if isinstance(data, pd.DataFrame):
        return _with_text_names(data, default)
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if isinstance(data, pd.MultiIndex):
        return _with_text_names(data.to_frame(index=False), default)
    if isinstance(data, np.ndarray) and (data.ndim != 1 or data.dtype.names):
        return _from_array(data, default)
    if isinstance(data, _COLUMNS):
        name = getattr(data, "name", None)
        return _to_series(data).to_frame(name if isinstance(name, str) else default)
    if isinstance(data, pa.Scalar):
        return {default: data.as_py()}
    if hasattr(data, "__arrow_c_stream__"):
        return _from_stream(pa.chunked_array(data), default, getattr(data, "name", None))
    raise TypeError(f"A {type(data).__name__} cannot be keys or values. {_remedy(data)}")


def _remedy(data: Any) -> str:
    if isinstance(data, tuple):
        return "For one row use a dict, as in {'a': 1, 'b': 2}; for a column, a list."
    if isinstance(data, Set):
        return "For a column use sorted(x); [x] puts it in one cell."
    if isinstance(data, Iterator):
        return (
            "Return a DataFrame or keyval(key, val), or yield pairs within per_record or per_key."
        )
    if isinstance(data, _GROUPBYS):
        return "Finish the groupby first, for instance with .sum()."
    if callable(data):
        return "Did you forget to call it?"
    return "Use a DataFrame, Series, array, list, dict or scalar; [x] puts any object in one cell."


def has_labels(data: Any) -> bool:
    """Whether the side's index is the user's, not one made for a list or an array."""
    if isinstance(data, Mapping):
        return any(isinstance(column, pd.Series) for column in data.values())
    return isinstance(data, pd.DataFrame | pd.Series)


def names_of(side: Side) -> Sequence[Any]:
    """Listing pandas' labels is slow, and a per-key call asks for the same ones many times."""
    global _last_listed
    if isinstance(side, dict):
        return tuple(side)
    labels, names = _last_listed
    if not side.columns.is_(labels):
        labels, names = _last_listed = side.columns, tuple(side.columns.tolist())
    return names


def _with_text_names(frame: pd.DataFrame, default: str) -> pd.DataFrame:
    names = names_of(frame)
    if all(isinstance(name, str) for name in names):
        frame = frame.copy(deep=False)
    else:
        numbered = frame.columns.name is None and frame.columns.equals(pd.RangeIndex(len(names)))
        names = default_names(default, len(names)) if numbered else list(map(_text_name, names))
        frame = frame.set_axis(pd.Index(names, dtype="str"), axis=1)
    _refuse_repeats(names)
    return frame


def _text_name(label: Any) -> str:
    """("x", "sum"), as `agg` names a column, becomes "x_sum"."""
    if isinstance(label, tuple):
        return "_".join(str(part) for part in label if part != "")
    return str(label)


def _from_stream(rows: pa.ChunkedArray, default: str, name: Any) -> pd.DataFrame:
    """Arrow streams a table as one column of structs, and another library's Series as itself."""
    if not pa.types.is_struct(rows.type):
        return _to_series(rows).to_frame(name or default)
    names = [member.name for member in rows.type]
    _refuse_repeats(names)
    return to_own_frame(pa.Table.from_arrays(rows.flatten(), names))


def _refuse_repeats(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        ((name, _),) = Counter(names).most_common(1)
        raise KeyValError(f"More than one column is named {name!r}. Rename or drop one.")


def default_names(default: str, count: int) -> list[str]:
    return [default] if count == 1 else [f"{default}_{number}" for number in range(count)]


def follow_side(side: Side, other: str, default: str) -> Side:
    """With the default names of the other side, and no others, take those of this side."""
    names = names_of(side)
    if not names or not names[0].startswith(other):
        return side
    if not all(re.fullmatch(rf"{other}(_\d+)?", name) for name in names):
        return side
    renamed = [default + name.removeprefix(other) for name in names]
    if isinstance(side, dict):
        return dict(zip(renamed, side.values(), strict=True))
    return side.set_axis(renamed, axis=1)


def _from_array(array: np.ndarray, default: str) -> Side:
    if array.ndim == 0:
        return {default: array[()]}
    if array.ndim > 2:
        raise KeyValError(f"An array of {array.ndim} dimensions is no table. Reshape it to two.")
    return _with_text_names(pd.DataFrame(array), default)


def _to_series(column: Any) -> pd.Series:
    if isinstance(column, pd.Series):
        return column
    if isinstance(column, KeysView | ValuesView):
        column = list(column)
    if isinstance(column, list):
        if any(hasattr(cell, "key") and hasattr(cell, "val") for cell in column[:1]):
            raise TypeError("A list of keyvals is not a column. Join them with concat(...).")
        if len(column) > 1 and isinstance(column[0], pd.DataFrame | pd.Series):
            raise TypeError(
                f"A list of {type(column[0]).__name__} objects is not a column. Join them with "
                "pd.concat(...), or name columns in a dict."
            )
        column = objects_to_arrow(column)
    if isinstance(column, pa.Array | pa.ChunkedArray):
        values = to_array(pa.chunked_array(column))
        return pd.Series(values, dtype=values.dtype, copy=True)
    return pd.Series(column, copy=True)


def _from_mapping(data: Mapping[Any, Any]) -> Side:
    row, columns = {}, {}
    for label, value in data.items():
        name = label if isinstance(label, str) else _text_name(label)
        row[name] = value
        if isinstance(value, SCALARS):
            continue
        if isinstance(value, np.ndarray) and value.ndim == 0:
            row[name] = value[()]
        elif isinstance(value, pd.DataFrame) or getattr(value, "ndim", 1) > 1:
            raise KeyValError(f"{name!r} has two dimensions; a column has one. [x] is one cell.")
        elif isinstance(value, _COLUMNS):
            columns[name] = _to_series(value)
        elif isinstance(value, (Iterator, *_GROUPBYS)) or inspect.isroutine(value):
            raise TypeError(f"{name!r} is a {type(value).__name__}, not a value. {_remedy(value)}")
        else:
            row[name] = value.as_py() if isinstance(value, pa.Scalar) else deepcopy(value)
    if len(row) < len(data):
        _refuse_repeats([_text_name(label) for label in data])
    return _frame_of_columns(row, columns) if columns else row


def _frame_of_columns(given: Row, columns: Mapping[str, pd.Series]) -> pd.DataFrame:
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise KeyValError(f"Columns differ in length: {lengths}.")
    labelled = [name for name in columns if isinstance(given[name], pd.Series)]
    # An index that is data wins over one that only numbers the rows.
    labelled.sort(key=lambda name: not is_data(columns[name].index))
    index = columns[labelled[0] if labelled else next(iter(columns))].index
    for name in labelled[1:]:
        own = columns[name].index
        if not own.equals(index) and (is_data(own) or positions_by_label(own, index) is not None):
            raise KeyValError(
                f"Columns {labelled[0]!r} and {name!r} have different index labels, and rows match "
                "by position. Align them, or use .to_numpy() if position is what you mean."
            )
    scalars = to_rows({name: given[name] for name in given if name not in columns}, len(index))
    series = {name: columns.get(name, scalars.get(name)).set_axis(index) for name in given}
    return pd.DataFrame(series, index, copy=False)


def to_rows(side: Side, rows: int) -> pd.DataFrame:
    """The side as a frame of this length, with a fresh index. One row is repeated."""
    if isinstance(side, dict):
        columns = {name: _to_series([value]) for name, value in side.items()}
        side = pd.DataFrame(columns, pd.RangeIndex(1), copy=False)
    if len(side) != rows:
        side = side.take(np.zeros(rows, np.intp))
    return side.reset_index(drop=True)


def is_data(index: pd.Index) -> bool:
    return bool(data_levels(index))


def data_levels(index: pd.Index) -> list[pd.Index]:
    """All levels but unnamed ones of integers, which only number the rows."""
    if index.name is None and index.dtype.kind in "iu":
        return []
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    return [
        level
        for level in levels
        if level.name is not None or (level.dtype.kind not in "iu" and len(level))
    ]


def positions_by_label(index: pd.Index, wanted: pd.Index) -> np.ndarray | None:
    """If both hold the same labels, where each of `wanted` stands in `index`."""
    if len(index) != len(wanted) or index.nlevels != wanted.nlevels:
        return None
    codes, _ = index.append(wanted).factorize(use_na_sentinel=False)
    own, others = codes[: len(index)], codes[len(index) :]
    own_order, other_order = np.argsort(own, kind="stable"), np.argsort(others, kind="stable")
    if not np.array_equal(own[own_order], others[other_order]):
        return None
    positions = np.empty(len(index), np.intp)
    positions[other_order] = own_order
    return positions


def same_cells(a: pd.Series | pd.Index, b: pd.Series | pd.Index) -> bool:
    """Equal by position and by value."""
    columns = (pa.chunked_array(to_column(pd.Series(side, copy=False))) for side in (a, b))
    return len(a) == len(b) and same_values(*columns)
