"""Values as text that reads back as the same values."""

import base64
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from io_formats.schema import is_bytes, is_text
from io_formats.text.cells.buffers import flags, holds_any, joined, mask_of, with_nulls
from io_formats.text.cells.dtypes import is_spelt_by_pandas
from io_formats.text.cells.others import PLACES

_ARROW_EXPONENTS = range(10, 16)
"""Arrow writes these powers of ten with an exponent; Python and spreadsheets do not."""
_SCALE = 10_000


def plain(values: pa.Array) -> pa.Array:
    """Without categories, extension types and views."""
    if isinstance(values, pa.ExtensionArray):
        if is_spelt_by_pandas(values.type):
            return plain(pa.array(values.to_pandas().astype("str")))
        return plain(values.storage)
    if types.is_dictionary(values.type):
        return plain(values.dictionary).take(values.indices)
    return values.cast(pa.string()) if is_text(values.type) else values


def as_text(values: pa.Array) -> pa.Array:
    """A `plain` array that is not nested, as strings. NaN becomes null."""
    type_ = values.type
    if types.is_floating(type_):
        return _floats(values)
    if types.is_timestamp(type_):
        return _instants(values)
    if types.is_duration(type_):
        return _one_by_one(values.cast(pa.int64()), lambda n: _duration(n, PLACES[type_.unit]))
    if is_bytes(type_):
        return _one_by_one(values, lambda cell: base64.b64encode(cell).decode())
    cells = values.cast(pa.string())
    if types.is_decimal(type_) and holds_any(cells, "E"):
        return _one_by_one(values, "{:f}".format)
    return cells


def rewritten(
    cells: pa.Array, where: np.ndarray, rewrite: Callable[[pa.Array], pa.Array]
) -> pa.Array:
    """With `rewrite` applied to the cells under a mask, and to no others."""
    if not len(rows := np.flatnonzero(where)):
        return cells
    if len(rows) == len(cells):
        return rewrite(cells)
    order = np.arange(len(cells))
    order[rows] = np.arange(len(cells), len(cells) + len(rows))
    return pa.concat_arrays([cells, rewrite(cells.filter(mask_of(where)))]).take(order)


def _floats(values: pa.Array) -> pa.Array:
    """The shortest digits that are exact, and always a point, so that they stay floats."""
    if types.is_float16(values.type):
        values = values.cast(pa.float32())
    numbers = values.to_numpy(zero_copy_only=False)
    absent = np.isnan(numbers)
    if types.is_float64(values.type) and _are_amounts(numbers[:64]) and _are_amounts(numbers):
        return _amounts(numbers, absent)
    sizes = np.abs(numbers)
    cells = values.cast(pa.string())
    if absent.any():
        cells = with_nulls(cells, absent)
    small = sizes < 10.0**_ARROW_EXPONENTS.start
    cells = rewritten(cells, small & (np.rint(numbers) == numbers), lambda c: joined(c, ".0"))
    if types.is_float64(values.type):
        cells = rewritten(cells, ~small & (sizes < 10.0**_ARROW_EXPONENTS.stop), _written_out)
    return cells


def _are_amounts(numbers: np.ndarray) -> bool:
    """Whether all but NaN have at most four places, and fewer digits than any float holds."""
    if (np.abs(numbers) >= 10.0**_ARROW_EXPONENTS.start).any():
        return False
    return not (np.abs(np.rint(numbers * _SCALE) / _SCALE - numbers) > 0).any()


def _amounts(numbers: np.ndarray, absent: np.ndarray) -> pa.Array:
    """Spelling two integers is faster than a search for the shortest digits."""
    known = np.where(absent, 0, numbers) if absent.any() else numbers
    wholes = np.trunc(known)
    places = np.rint(np.abs(known - wholes) * _SCALE).astype(np.int32)
    cells = joined(pa.array(wholes.astype(np.int64)).cast(pa.string()), _fractions().take(places))
    cells = rewritten(cells, (wholes == 0) & np.signbit(known), lambda c: joined("-", c))
    return with_nulls(cells, absent) if absent.any() else cells


@cache
def _fractions() -> pa.Array:
    return pa.array([".0", *(f".{places:04}".rstrip("0") for places in range(1, _SCALE))])


def _written_out(cells: pa.Array) -> pa.Array:
    digits = pc.replace_substring_regex(cells, r"\.|e.*", "")
    for power in _ARROW_EXPONENTS:
        if (wanted := flags(pc.ends_with(cells, f"e+{power}"))).any():
            for sign, rows in enumerate((~(minus := flags(pc.starts_with(cells, "-"))), minus)):
                point = sign + power + 1
                padded = pc.ascii_rpad(digits, point + 1, "0")
                written = pc.binary_replace_slice(padded, point, point, ".")
                cells = pc.if_else(mask_of(wanted & rows), written, cells)
    return cells


def _instants(values: pa.Array) -> pa.Array:
    unit, zone = values.type.unit, values.type.tz
    utc = values.cast(pa.timestamp(unit))
    if zone is None:
        return _clock_readings(utc)
    if zone != "UTC":
        local = pc.local_timestamp(values)
        ahead = pc.subtract(local, utc).cast(pa.duration("s")).cast(pa.int64()).dictionary_encode()
        seconds = ahead.dictionary.to_pylist()
        # Offsets of the 19th century have seconds, for which ISO 8601 has no place.
        if not any(offset % 60 for offset in seconds):
            names = [f"{'-+'[s >= 0]}{abs(s) // 3600:02}:{abs(s) // 60 % 60:02}" for s in seconds]
            return joined(_clock_readings(local), pa.array(names, pa.string()).take(ahead.indices))
    return joined(_clock_readings(utc), "Z")


def _clock_readings(values: pa.Array) -> pa.Array:
    """With fractions of a second only if some value has them."""
    for unit in ("s", "us"):
        if PLACES[unit] < PLACES[values.type.unit]:
            try:
                return values.cast(pa.timestamp(unit)).cast(pa.string())
            except pa.ArrowInvalid:
                continue
    return values.cast(pa.string())


def _duration(ticks: int, places: int) -> str:
    return f"{'-' * (ticks < 0)}PT{Decimal(abs(ticks)).scaleb(-places).normalize():f}S"


def _one_by_one(values: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    cells = [None if value is None else spell(value) for value in values.to_pylist()]
    return pa.array(cells, pa.string())
