"""Dates and instants. Every spelling is rewritten as ISO 8601, which Arrow checks and parses."""

import re
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from io_formats.text.cells.buffers import flags, joined, with_nulls
from io_formats.text.cells.others import PLACES
from io_formats.text.cells.reading import Reading, cast_all, cast_each

ISO, DAY_FIRST, MONTH_FIRST = "year first", "day first", "month first"
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NAMES = [name[:3] for name in _MONTHS.split()]
_FIELDS = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<short_year>\d\d)",
    "m": r"(?P<month>1[0-2]|0?[1-9])",
    "b": f"(?P<month_name>(?i:{'|'.join([*_MONTHS.split(), 'sept', *_MONTH_NAMES])}))",
    "d": r"(?P<day>3[01]|[12]\d|0?[1-9])",
    "H": r"(?P<hour>2[0-3]|[01]?\d)",
    "M": r"(?P<minute>[0-5]\d)",
    "S": r"(?P<second>[0-5]\d)",
    "f": r"(?P<fraction>\d{1,9})",
    "p": r"(?P<half>(?i:am|pm))",
    "z": r"(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)",
    "a": r"[A-Za-z]+",
    "%": "%",
}
_FIELDS |= {"B": _FIELDS["b"], "I": _FIELDS["H"], "Z": _FIELDS["z"], "A": _FIELDS["a"]}
_TIME = r"(?:(?:T|,? +){H}(?::{M}(?::{S}(?:[.,]{f})?)?)?(?: ?{p})?(?: ?{z})?)?"
SPELLINGS = {
    style: (date + _TIME).format_map(_FIELDS)
    for style, date in {
        ISO: "{Y}[-/.]{m}[-/.]{d}",
        DAY_FIRST: "{d}[-/.]{m}[-/.]{Y}",
        MONTH_FIRST: "{m}[-/.]{d}[-/.]{Y}",
        "day, month's name": r"{d}\.?[- /]{b}\.?[- /]{Y}",
        "month's name, day": r"{b}\.? {d},? {Y}",
    }.items()
}
DATE_TYPES = (
    pa.date32(),
    *(pa.timestamp(unit, zone) for zone in (None, "UTC") for unit in ("us", "ns")),
)
"""Narrowest first."""


def pattern_of(date_format: str) -> str:
    """The pattern for a format in the notation of strptime."""
    if date_format == "ISO8601":
        return SPELLINGS[ISO]
    spelt = date_format.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S").replace("%-", "%")
    pieces = re.split("%(.)", spelt)
    codes = pieces[1::2]
    if set(codes) - set(_FIELDS) or len(set(codes)) < len(codes) or not {"Y", "y"} & set(codes):
        known = " ".join(f"%{code}" for code in _FIELDS)
        raise ValueError(
            f"date_format {date_format!r} must hold a year, and only these codes, once: {known}"
        )
    pieces[::2] = [re.sub(r"([.^$*+?()[\]{}|\\])", r"\\\1", text) for text in pieces[::2]]
    pieces[1::2] = [_FIELDS[code] for code in codes]
    return "".join(pieces)


@dataclass(frozen=True, eq=False)
class Dates(Reading):
    spelling: str = SPELLINGS[ISO]

    @property
    def pattern(self) -> str:
        return self.spelling

    def _all_plain(self, cells: pa.Array) -> pa.Array | None:
        array = cast_all(cells, self.type) if self.spelling == SPELLINGS[ISO] else None
        return None if array is None or self._has_year_zero(array) else array

    def _has_year_zero(self, array: pa.Array) -> bool:
        """Arrow takes it, but it is a placeholder, and Python has no such year."""
        if self.declared or array.null_count == len(array) or getattr(self.type, "unit", 0) == "ns":
            return False
        return bool(pc.min(array).value < pa.scalar(datetime.min, self.type).value)

    def _each(self, cells: pa.Array) -> pa.Array:
        if (array := self._all_plain(cells)) is not None:
            return array
        distinct = cells.dictionary_encode()
        found = pc.extract_regex(distinct.dictionary, f"^(?:{self.spelling})$")
        if found.null_count == len(found):
            return pa.nulls(len(cells), self.type)
        parts = dict(zip(found.type.names, found.flatten(), strict=True))
        iso = self._as_iso(_Parts(parts))
        if not self.declared:
            iso = with_nulls(iso, flags(pc.starts_with(iso, "0000")))
        return cast_each(iso, self.type).take(distinct.indices)

    def _as_iso(self, parts: _Parts) -> pa.Array:
        """Null where the type has no place for a part, or needs one that is not there."""
        date = joined(parts.year(), parts.month(), parts.padded("day", "01"), between="-")
        zone = pc.replace_substring_regex(parts["zone"], "UTC|GMT", "Z")
        clock = [parts.hour(), parts.padded("minute"), parts.padded("second")]
        fraction = pc.ascii_rtrim(parts["fraction"], "0")
        if types.is_date(self.type):
            timed = _filled(parts["hour"])
            if self.declared:
                timed = _filled(pc.ascii_trim(joined(*clock, fraction, zone), "0"))
            return with_nulls(date, timed)
        point = pc.if_else(pc.equal(fraction, ""), "", ".")
        iso = joined(date, " ", joined(*clock, between=":"), point, fraction, zone)
        unfit = flags(pc.greater(pc.binary_length(fraction), PLACES[self.type.unit]))
        if self.type.unit == "ns":
            unfit |= flags(pc.or_(pc.less(date, "1677-09-21"), pc.greater(date, "2262-04-12")))
        return with_nulls(iso, unfit | (_filled(zone) != (self.type.tz is not None)))


@dataclass(frozen=True)
class _Parts:
    """The named groups of a spelling: empty where a cell lacks one, null where it is no date."""

    groups: dict[str, pa.Array]

    def __getitem__(self, name: str) -> pa.Array:
        if name in self.groups:
            return self.groups[name]
        return pa.repeat("", len(next(iter(self.groups.values()))))

    def padded(self, name: str, absent: str = "00") -> pa.Array | str:
        return pc.ascii_lpad(self[name], 2, "0") if name in self.groups else absent

    def year(self) -> pa.Array:
        if "year" in self.groups:
            return self["year"]
        short = self["short_year"]
        return joined(pc.if_else(pc.less(short, "69"), "20", "19"), short)

    def month(self) -> pa.Array | str:
        if "month_name" not in self.groups:
            return self.padded("month", "01")
        names = pc.utf8_slice_codeunits(pc.ascii_lower(self["month_name"]), 0, 3)
        return _two_digits(pc.add(pc.index_in(names, pa.array(_MONTH_NAMES)), 1))

    def hour(self) -> pa.Array:
        hours = pc.ascii_lpad(self["hour"], 2, "0")
        if not (halved := _filled(self["half"])).any():
            return hours
        numbers = hours.cast(pa.int64()).fill_null(0).to_numpy()
        late = flags(pc.equal(pc.ascii_lower(self["half"]), "pm"))
        hours = _two_digits(pa.array(np.where(halved, numbers % 12 + 12 * late, numbers)))
        return with_nulls(hours, halved & (numbers > 12))


def _two_digits(numbers: pa.Array) -> pa.Array:
    return pc.ascii_lpad(numbers.cast(pa.string()), 2, "0")


def _filled(cells: pa.Array) -> np.ndarray:
    return flags(pc.not_equal(cells, ""))
