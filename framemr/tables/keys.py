"""When keys are equal, and a hash that agrees.

Keys are equal by value: -0.0 is 0.0, NaN is null, and a category is its label. Groups are cut on
`comparable` columns of one type. The hash is taken earlier, before the types of different map calls
are united, so it is the same for one value in any type.
"""

import datetime as dt
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from numbers import Number
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from pyarrow import types

from framemr.errors import KeyValError
from framemr.tables.arrays import (
    by_label,
    fixed_width_values,
    has_many_values,
    null_mask,
    single_array,
    text_offsets,
)
from framemr.tables.layout import without_nan
from io_formats.pickled import PICKLED, unpickle_cells
from io_formats.schema import is_bytes, is_text

_NULL_HASH = np.uint64(0x5BD1E995_6A09E667)
_GOLDEN = np.uint64(0x9E3779B9_7F4A7C15)
_SCRAMBLE = np.uint64(0xD6E8FEB8_6659FD93)
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_LONG_TEXT = 192
"""From this many bytes on, a call to xxhash per cell is faster than a NumPy pass per word."""
_IN_CACHE = 1 << 19


def is_composite(type_: pa.DataType) -> bool:
    """Whether its values can be equal, but have no order."""
    return bool(type_ == PICKLED or types.is_nested(type_) or types.is_interval(type_))


def comparable(column: pa.ChunkedArray | pa.Array, name: str) -> pa.Array:
    """A flat array whose cells are identical exactly where the keys are equal."""
    array = single_array(column)
    type_ = array.type
    if is_composite(type_):
        cells = unpickle_cells(pa.chunked_array([array])) if type_ == PICKLED else array.to_pylist()
        return pa.array([None if c is None else _spell(c, name) for c in cells], pa.large_string())
    if isinstance(type_, pa.BaseExtensionType):
        return comparable(array.storage, name)
    if types.is_dictionary(type_):
        return comparable(array.dictionary, name).take(array.indices)
    if types.is_floating(type_):
        return pc.add(without_nan(array.cast(pa.float64())), 0.0)
    if types.is_boolean(type_) or types.is_null(type_):
        return array.cast(pa.int8())
    if types.is_decimal(type_) and type_.byte_width < 16:
        return array.cast(pa.decimal128(type_.precision, type_.scale))
    if type_ in (pa.string_view(), pa.binary_view()) or types.is_fixed_size_binary(type_):
        return array.cast(pa.large_binary())
    return array


def _spell(cell: Any, name: str) -> str:
    """Text that is the same for equal Python values."""
    if isinstance(cell, np.generic | np.ndarray):
        cell = cell.tolist()
    match cell:
        case Enum():
            return f"{type(cell).__qualname__}.{cell.name}"
        case None:
            return "None"
        case int() | float() | Decimal():
            if cell != cell or cell in (float("inf"), float("-inf")):
                return "None" if cell != cell else str(float(cell))
            return str(Fraction(str(cell) if isinstance(cell, float) else cell))
        case str() | bytes() | UUID():
            return repr(cell)
        case dt.datetime() if cell.tzinfo:
            return cell.astimezone(dt.UTC).isoformat()
        case dt.date() | dt.time():
            return cell.isoformat()
        case dt.timedelta():
            return (
                f"{cell.days}d{cell.seconds}s{cell.microseconds}.{getattr(cell, 'nanoseconds', 0)}"
            )
        case list() | tuple():
            return f"[{','.join(_spell(item, name) for item in cell)}]"
        case set() | frozenset():
            return f"{{{','.join(sorted(_spell(item, name) for item in cell))}}}"
        case Mapping():
            return _spell(
                {_spell(item, name) for item in cell.items() if item[1] is not None}, name
            )
    raise KeyValError(
        f"Key column {name!r} holds a {type(cell).__name__}, which framemr cannot compare. "
        "Use numbers, text, times, or tuples of them."
    )


def hash_keys(keys: pa.Table, salt: int = 0) -> np.ndarray:
    """A 64-bit hash of each row. Its top bits are the good ones; `salt` gives unrelated ones."""
    hashes: Any = np.uint64(salt * int(_SCRAMBLE) % 2**64)
    for name in sorted(keys.column_names):
        hashes = _stir(hashes ^ _hash_column(single_array(keys[name]), name))
    return np.asarray(hashes)


def _stir(hashes: np.ndarray) -> np.ndarray:
    for start in range(0, len(hashes), _IN_CACHE // 8):
        some = hashes[start : start + _IN_CACHE // 8]
        some *= _GOLDEN
        some ^= some >> np.uint64(32)
        some *= _SCRAMBLE
    return hashes


def _hash_column(array: pa.Array, name: str) -> np.ndarray:
    if types.is_dictionary(array.type):
        return by_label(array, _hash_column(array.dictionary, name), _NULL_HASH)
    if array.type == PICKLED:
        _refuse_mixed_scalars(array, name)
    array = comparable(array, name)
    type_ = array.type
    if is_text(type_) or is_bytes(type_):
        if not has_many_values(array):
            coded = array.dictionary_encode()
            return by_label(coded, _hash_text(coded.dictionary), _NULL_HASH)
        hashes = _hash_text(array)
    elif types.is_floating(type_):
        hashes = _hash_floats(fixed_width_values(array))
    elif types.is_decimal(type_):
        hashes = _hash_decimals(array)
    else:
        hashes = fixed_width_values(array).astype(np.int64, copy=False).view(np.uint64)
        if types.is_temporal(type_):
            hashes = hashes * np.uint64(_nanoseconds_per_tick(type_))
    return np.where(null_mask(array), _NULL_HASH, hashes) if array.null_count else hashes


def _refuse_mixed_scalars(array: pa.Array, name: str) -> None:
    """Such a cell could equal a key that another call gave a proper type, and hash apart."""
    cells = [cell for cell in unpickle_cells(pa.chunked_array([array])) if cell is not None]
    plain = Number | str | bytes | dt.date | dt.time | dt.timedelta
    if any(isinstance(cell, plain) and not isinstance(cell, Enum) for cell in cells):
        kinds = " and ".join(sorted({type(cell).__name__ for cell in cells}))
        raise KeyValError(
            f"Key column {name!r} holds {kinds} values that no one type can hold. "
            "Give it one type, for instance with astype(str)."
        )


def _nanoseconds_per_tick(type_: pa.DataType) -> int:
    if types.is_date(type_):
        return 86_400 * 10**9 if type_ == pa.date32() else 10**6
    return _NANOSECONDS[type_.unit]


def _hash_floats(values: np.ndarray) -> np.ndarray:
    """A whole number hashes as the integer does."""
    with np.errstate(invalid="ignore"):
        whole = np.where(values >= 2.0**63, values - 2.0**64, values).astype(np.int64)
        is_whole = (np.floor(values) == values) & (values >= -(2.0**63)) & (values < 2.0**64)
    return np.where(is_whole, whole, values.view(np.int64)).view(np.uint64)


def _hash_decimals(array: pa.Array) -> np.ndarray:
    floats = fixed_width_values(array.cast(pa.string()).cast(pa.float64()))
    hashes = _hash_floats(floats)
    # Past 2**53 the nearest float may be another integer.
    for row in np.flatnonzero((np.abs(floats) >= 2.0**53) & (np.abs(floats) <= 2.0**64)):
        if (value := array[row].as_py()) is not None:
            hashes[row] = int(value) % 2**64
    return hashes


def _hash_text(array: pa.Array) -> np.ndarray:
    rows = max(len(array) * _IN_CACHE // max(array.nbytes, 1), 4096)
    starts = range(0, max(len(array), 1), rows)
    return np.concatenate([_hash_by_words(array.slice(start, rows)) for start in starts])


def _hash_by_words(array: pa.Array) -> np.ndarray:
    offsets = text_offsets(array)
    first, last = int(offsets[0]), int(offsets[-1])
    data = np.zeros(last - first + 8, np.uint8)
    if last > first:
        data[:-8] = np.frombuffer(array.buffers()[2], np.uint8)[first:last]
    words = np.ndarray((len(data) - 7,), "<u8", data, strides=(1,))
    starts, left = (offsets[:-1] - first).astype(np.int64), np.diff(offsets).astype(np.int64)
    hashes = left.astype(np.uint64)
    rows: slice | np.ndarray = slice(None)
    if (long := np.flatnonzero(left >= _LONG_TEXT)).size:
        view = data.data
        spans = zip(starts[long].tolist(), left[long].tolist(), strict=True)
        hashes[long] = [xxhash.xxh3_64_intdigest(view[at : at + size]) for at, size in spans]
        rows = np.flatnonzero(left < _LONG_TEXT)
        starts, left = starts[rows], left[rows]
    while left.size:
        own, whole = hashes[rows], max(int(left.min()) - 1, 0) // 8
        for word in range(whole):
            own = _stir(own ^ words[8 * word :][starts])
        starts, left = starts + 8 * whole, left - 8 * whole
        foreign_bits = (np.maximum(8 - left, 0) << 3).view(np.uint64)
        hashes[rows] = _stir(own ^ (words[starts] << foreign_bits))
        more = np.flatnonzero(left > 8)
        rows = more if isinstance(rows, slice) else rows[more]
        starts, left = starts[more] + 8, left[more] - 8
    return hashes


def describe_key(keys: pa.Table, row: int = 0) -> str:
    """One key, for a message."""
    cells = {name: keys[name].slice(row, 1) for name in keys.column_names}
    values = {
        name: (unpickle_cells(cell) if cell.type == PICKLED else cell.to_pylist())[0]
        for name, cell in cells.items()
    }
    return ", ".join(f"{name}={value!r:.200}" for name, value in values.items())
