"""The readings that come into question for a column, given the options."""

from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa
from pyarrow import types

from io_formats.schema import is_bytes, is_number, is_text
from io_formats.text.cells.dates import DATE_TYPES, ISO, SPELLINGS, Dates, pattern_of
from io_formats.text.cells.numbers import COMMA, DIGITS, POINT, Numbers, usual_thousands
from io_formats.text.cells.others import Booleans, Bytes, Durations, Texts, Times
from io_formats.text.cells.reading import Reading

AS_GIVEN = "date_format"
INTEGERS = Numbers(pa.int64(), DIGITS)
TEXT = Texts(pa.string(), "text")
INFERRED_TYPES = (pa.bool_(), pa.int64(), pa.float64(), *DATE_TYPES)
"""In order of preference."""


@dataclass(frozen=True)
class Spelling:
    """What the options and the file's separator say about the spelling of values."""

    decimal: str | None = None
    thousands: str | None = None
    date_format: str | None = None
    sep: str | None = None

    def numbers(self, type_: pa.DataType, declared: bool) -> list[Reading]:
        usual = "." if self.sep == "," and self.thousands == "" else ".,"
        marks = [self.decimal] if self.decimal else [m for m in usual if m != self.thousands]
        return [
            Numbers(
                type_,
                POINT if mark == "." else COMMA,
                declared,
                mark,
                usual_thousands(mark) if self.thousands is None else self.thousands,
            )
            for mark in marks
        ]

    def dates(self, type_: pa.DataType, declared: bool) -> list[Reading]:
        spellings = SPELLINGS
        if self.date_format:
            spellings = {AS_GIVEN: pattern_of(self.date_format), ISO: SPELLINGS[ISO]}
        return [Dates(type_, style, declared, pattern) for style, pattern in spellings.items()]


@lru_cache(maxsize=256)
def inferred_readings(spelling: Spelling) -> tuple[Reading, ...]:
    return (
        INTEGERS,
        Booleans(pa.bool_(), "boolean"),
        *spelling.numbers(pa.int64(), declared=False),
        *spelling.numbers(pa.float64(), declared=False),
        *(reading for type_ in DATE_TYPES for reading in spelling.dates(type_, declared=False)),
    )


@lru_cache(maxsize=256)
def declared_readings(type_: pa.DataType, spelling: Spelling) -> tuple[Reading, ...]:
    """Likeliest first, for a type that is not nested."""
    if is_number(type_):
        return _declared_numbers(type_, spelling)
    if types.is_timestamp(type_) or types.is_date(type_):
        return tuple(spelling.dates(type_, declared=True))
    kinds = (
        (types.is_boolean, Booleans),
        (types.is_time, Times),
        (types.is_duration, Durations),
        (is_bytes, Bytes),
        (is_text, Texts),
        (types.is_null, Texts),
    )
    for is_kind, kind in kinds:
        if is_kind(type_):
            return (kind(type_, str(type_), declared=True),)
    raise ValueError(f"Text cannot be read as {type_}. Give another dtype.")


def _declared_numbers(type_: pa.DataType, spelling: Spelling) -> tuple[Reading, ...]:
    grouped = spelling.numbers(type_, declared=True)
    # 1.234 must be a bad cell among integers, unless the file is likely to group by points.
    if spelling.sep == "," or (types.is_integer(type_) and spelling.sep != ";"):
        return (grouped[0],)
    if len(grouped) == 1:
        return tuple(grouped)
    return (*Spelling(thousands="").numbers(type_, declared=True), *grouped)
