"""Between Arrow's columns and plain Python values, with no frame in between."""

from collections import defaultdict, namedtuple
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from itertools import repeat
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from framemr.errors import KeyValError
from framemr.frames.convert import to_array
from framemr.frames.objects import objects_to_arrow
from framemr.frames.sides import default_names
from framemr.tables.arrays import is_pandas_type, take
from framemr.tables.bins import Bins
from framemr.tables.layout import concat, without_nan
from io_formats.pickled import PICKLED, unpickle_cells
from io_formats.schema import is_list, is_text


def to_cells(column: pa.ChunkedArray) -> list[Any]:
    """Every kind of null, NaN too, is None."""
    if types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    type_ = column.type
    if type_ == PICKLED:
        return unpickle_cells(column)
    if is_pandas_type(type_) or isinstance(type_, Bins):
        # Arrow would give what it stores: a number for a period, a dict for an interval.
        array = to_array(column)
        return list(np.where(array.isna(), None, array.astype(object)))
    if types.is_floating(type_):
        column = without_nan(column.cast(pa.float64()))
    is_number = types.is_integer(type_) or types.is_floating(type_)
    through_numpy = is_text(type_) or (is_number and not column.null_count)
    cells: list[Any] = column.to_numpy().tolist() if through_numpy else column.to_pylist()
    return cells


def to_records(side: pa.Table, rows: int) -> list[Any]:
    """One column gives plain values, several give named tuples, and none gives None."""
    for name, column in zip(side.column_names, side.columns, strict=True):
        if any(map(_has_nanosecond_times, column.chunks)):
            raise KeyValError(
                f"Column {name!r} has times of day with nanoseconds, which Python's time cannot "
                "hold. Leave it out with columns=, or use a function of DataFrames."
            )
    columns = [to_cells(column) for column in side.columns]
    if len(columns) <= 1:
        return columns[0] if columns else [None] * rows
    kind = _record_class(tuple(side.column_names))
    return list(map(tuple.__new__, repeat(kind), zip(*columns, strict=True)))


def _has_nanosecond_times(array: pa.Array) -> bool:
    type_ = array.type
    if type_ == pa.time64("ns"):
        return bool((array.drop_null().cast(pa.int64()).to_numpy() % 1000).any())
    if types.is_struct(type_):
        return any(map(_has_nanosecond_times, array.flatten()))
    if types.is_map(type_):
        return _has_nanosecond_times(array.values)
    if types.is_dictionary(type_):
        return _has_nanosecond_times(array.dictionary)
    return is_list(type_) and _has_nanosecond_times(array.flatten())


@lru_cache(maxsize=256)
def _record_class(names: tuple[str, ...]) -> type:
    """A named tuple that remembers the names that are no identifiers, such as "unit price"."""
    members = {
        "__slots__": (),
        "__reduce__": lambda self: (_record, (names, tuple(self))),
        "_asdict": lambda self: dict(zip(names, self, strict=True)),
        "_columns": names,
    }
    return type("Record", (namedtuple("Record", names, rename=True),), members)


def _record(names: tuple[str, ...], cells: tuple[Any, ...]) -> Any:
    return _record_class(names)(*cells)


def from_records(records: Sequence[Any], default: str, like: Sequence[str] = ()) -> pa.Table:
    """Tuples and dicts make columns; anything else is one cell.

    Unnamed columns take the names `like` if there are as many, and else `default`.
    """
    kinds = set(map(type, records))
    if not any(issubclass(kind, tuple | Mapping) for kind in kinds):
        return pa.table([objects_to_arrow(records, kinds)], list(_unnamed(1, default, like)))
    rows_by_shape: dict[Hashable, list[int]] = defaultdict(list)
    for row, record in enumerate(records):
        rows_by_shape[_shape(record)].append(row)
    tables = [
        _alike([records[row] for row in rows], default, like) for rows in rows_by_shape.values()
    ]
    if len(tables) == 1:
        return tables[0]
    examples = [f"{records[rows[0]]!r:.80}" for rows in rows_by_shape.values()]
    if default == "key":
        for table, example in zip(tables, examples, strict=True):
            if set(table.column_names) != set(tables[0].column_names):
                raise KeyValError(
                    f"The keys {examples[0]} and {example} make different columns. "
                    "Give all keys one shape, with None for what a key lacks."
                )
    order = np.argsort(np.concatenate(list(rows_by_shape.values())))
    return take(concat(tables, examples), order)


def _shape(record: Any) -> Hashable:
    if isinstance(record, tuple):
        return type(record), len(record)
    return frozenset(record) if isinstance(record, dict | Mapping) else None


def _alike(records: Sequence[Any], default: str, like: Sequence[str]) -> pa.Table:
    first = records[0]
    labels: Sequence[Any]
    if isinstance(first, Mapping):
        labels, names = list(first), [str(label) for label in first]
    elif isinstance(first, tuple):
        labels = range(len(first))
        named = getattr(first, "_columns", None) or getattr(first, "_fields", None)
        names = list(named or _unnamed(len(first), default, like))
    else:
        return from_records(records, default, like)
    if not names or len(set(names)) < len(names):
        raise KeyValError(f"{first!r:.80} must make at least one column, each with its own name.")
    columns = [objects_to_arrow(list(map(itemgetter(label), records))) for label in labels]
    return pa.table(columns, names)


def _unnamed(count: int, default: str, like: Sequence[str]) -> Sequence[str]:
    return like if len(like) == count else default_names(default, count)
