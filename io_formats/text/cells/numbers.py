"""Numbers, with a decimal point or comma and with or without marks between thousands."""

import decimal as decimals
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from io_formats.text.cells.buffers import content, flags, holds_any, offsets, with_nulls
from io_formats.text.cells.reading import (
    NOWHERE,
    Reading,
    cast_all,
    cast_each,
    is_missing,
    matching,
)

DIGITS, POINT, COMMA = "digits", "decimal point", "decimal comma"
EXACT_IN_A_FLOAT = 2**53
_FLOAT_DIGITS = 17
_MINUS = "\N{MINUS SIGN}"
_NEVER_DECIMAL = "'\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_OCTET = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"
_ADDRESS = rf"^{_OCTET}(?:\.{_OCTET}){{3}}$"


def usual_thousands(decimal: str) -> str:
    """The marks that may stand between thousands beside this decimal mark."""
    return ("," if decimal == "." else ".") + _NEVER_DECIMAL


@dataclass(frozen=True, eq=False)
class Numbers(Reading):
    decimal: str = "."
    thousands: str = ""
    """Each of these may group the digits of a cell."""

    @cached_property
    def pattern(self) -> str:
        point = re.escape(self.decimal)
        marks = [re.escape(mark) if mark in ".$^*+?|()[]{}\\" else mark for mark in self.thousands]
        wholes = [r"\d+" if self.declared else r"0|[1-9]\d*"]
        wholes += [rf"[1-9]\d{{0,2}}(?:{mark}\d{{3}})+" for mark in marks]
        if "," in self.thousands:
            wholes.append(r"[1-9]\d?(?:,\d\d)+,\d{3}")  # lakhs and crores
        whole, minus, sign = f"(?:{'|'.join(wholes)})", f"[-{_MINUS}]?", f"[-+{_MINUS}]?"
        if types.is_integer(self.type):
            return f"{sign}{whole}(?:{point}0*)?" if self.declared else minus + whole
        # Without a fraction, +4412345678 and 123 456 789 are more likely codes than amounts.
        fraction = rf"{whole}{point}\d*|{point}\d+"
        if self.thousands:
            fraction += rf"|[1-9]\d{{0,2}}(?: \d{{3}})+{point}\d+"
        power = r"[eE][-+]?\d+"
        unsigned = f"(?:{fraction})(?:{power})?|{whole}{power}|(?i:inf|infinity)"
        return f"{sign}(?:{unsigned})|{sign if self.declared else minus}{whole}"

    def _all_plain(self, cells: pa.Array) -> pa.Array | None:
        if self.decimal != "." and not types.is_integer(self.type):
            if holds_any(cells, "."):
                return None
            cells = pc.replace_substring(cells, self.decimal, ".")
        if len(odd := _odd_starts(cells)):
            if not is_missing(cells.take(odd)).all():
                return None
            cells = with_nulls(cells, odd)
        array = cast_all(cells, self.type)
        return None if array is None or len(self._altered(cells, array)) else array

    def _each(self, cells: pa.Array) -> pa.Array:
        cells = matching(cells, self.pattern)
        if "." in self.thousands and len(self.thousands) > 1:
            cells = with_nulls(cells, flags(pc.match_substring_regex(cells, _ADDRESS)))
        changes = dict.fromkeys(self.thousands + " ", "") | {self.decimal: ".", _MINUS: "-"}
        data = content(cells).tobytes()
        for old, new in changes.items():
            if old != new and old.encode() in data:
                cells = pc.replace_substring(cells, old, new)
        if types.is_integer(self.type):
            return self._integers(cells)
        array = cast_each(cells, self.type)
        return with_nulls(array, self._altered(cells, array))

    def _integers(self, cells: pa.Array) -> pa.Array:
        if self.declared:
            cells = pc.replace_substring_regex(cells, r"^\+|\.0*$", "")
        if (array := cast_all(cells, self.type)) is not None:
            return array
        roomy = pa.decimal128(38, 0)
        wide = with_nulls(cells, np.diff(offsets(cells)) > roomy.precision).cast(roomy)
        limits = np.iinfo(str(self.type))
        low, high = (pa.scalar(decimals.Decimal(end), roomy) for end in (limits.min, limits.max))
        beyond = pc.or_(pc.less(wide, low), pc.greater(wide, high))
        return with_nulls(wide, flags(beyond)).cast(self.type)

    def _altered(self, cells: pa.Array, array: pa.Array) -> np.ndarray:
        if self.declared or not types.is_floating(self.type):
            return NOWHERE
        return beyond_a_float(cells, array)


def _odd_starts(cells: pa.Array) -> np.ndarray:
    """The cells that start otherwise than a plain number, as 007, 0x1F, +1 and NA do."""
    data, bounds = content(cells), offsets(cells)
    first = data.take(bounds[:-1], mode="clip")
    # An empty cell shows its neighbour's first byte.
    rows = np.flatnonzero((first - ord("1") > 8) | (bounds[:-1] == bounds[1:]))
    if not len(rows):
        return rows
    starts, ends = bounds.take(rows), bounds.take(rows + 1)
    starts += first.take(rows) == ord("-")
    digit, following = data.take(starts, mode="clip"), data.take(starts + 1, mode="clip")
    lone_zero = (digit == ord("0")) & ((following == ord(".")) | (starts + 1 == ends))
    odd = (starts >= ends) | ((digit - ord("1") > 8) & ~lone_zero)
    if cells.null_count:
        odd &= flags(cells.is_valid()).take(rows)
    return rows[odd]


def beyond_a_float(cells: pa.Array, floats: pa.Array) -> np.ndarray:
    """The positions where `floats` lost something that the text says."""
    bounds = offsets(cells)
    lengths = bounds[1:] - bounds[:-1]
    values = floats.to_numpy(zero_copy_only=False)
    sizes = np.abs(values)
    doubtful = (sizes >= EXACT_IN_A_FLOAT) | ((sizes == 0) & (lengths >= len("1e-400")))
    if len(long := np.flatnonzero(lengths > _FLOAT_DIGITS + 1)):
        with np.errstate(divide="ignore"):
            leading_zeros = np.maximum(0, -np.floor(np.log10(sizes[long])))
        digits = lengths[long] - 1 - (values[long] < 0) - leading_zeros
        doubtful[long[digits > _FLOAT_DIGITS]] = True
    if not len(rows := np.flatnonzero(doubtful)):
        return rows
    # Whoever writes an exponent within the range of floats means a float.
    fine = r"[eE][-+]?0*[12]?\d?\d$|^[-+]?[0.]*$|[iI]"
    rows = rows[~flags(pc.match_substring_regex(cells.take(rows), fine))]
    texts = cells.take(rows).to_pylist()
    return rows[np.array([not float_keeps(text) for text in texts], bool)]


def float_keeps(text: str) -> bool:
    """Whether the nearest float is the number that this text means.

    >>> [float_keeps(text) for text in ("0.10000000000000000555", "9007199254740993", "1e999")]
    [True, False, False]
    """
    value = float(text)
    if text.lstrip("+-").isdigit():
        return -EXACT_IN_A_FLOAT <= decimals.Decimal(text) <= EXACT_IN_A_FLOAT
    mantissa, _, power = text.lower().partition("e")
    digits = len(mantissa.replace(".", "").strip("+-0"))
    if not digits or mantissa[-1].isalpha():
        return True
    if abs(value) in (0, float("inf")):
        return False
    if power or (digits <= _FLOAT_DIGITS and abs(value) < EXACT_IN_A_FLOAT):
        return True
    spelt = decimals.Decimal(text)
    return spelt in (decimals.Decimal(repr(value)), decimals.Decimal(f"{value:.{digits - 1}e}"))
