"""The options of csv and its kin."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from io_formats.text.cells.dates import pattern_of
from io_formats.text.cells.dtypes import check_names, declared_types
from io_formats.text.lines.line_input import LineInput


@dataclass(frozen=True, kw_only=True)
class DelimitedOptions(LineInput):
    """Whatever is None is inferred, file by file; but `quotechar=None` means no quoting."""

    null: ClassVar[str] = ""
    """How a null is written."""
    guards_formulas: ClassVar[bool] = False

    sep: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    header: int | bool | str | None = "infer"
    names: Sequence[str] | None = None
    dtype: Any = None
    na_values: Any = None
    date_format: str | Mapping[str, str] | None = None
    quotechar: str | None = '"'
    escapechar: str | None = None
    comment: str | None = None
    skipinitialspace: bool | None = None
    skiprows: int | None = None
    skipfooter: int = 0
    skip_blank_lines: bool | None = None
    on_bad_lines: str | os.PathLike[str] = "error"

    def __post_init__(self) -> None:
        super().__post_init__()
        marks = {
            name: getattr(self, name) for name in ("sep", "quotechar", "escapechar", "comment")
        }
        check_marks(**marks)
        check_decimal(self.decimal)
        if self.thousands and (len(self.thousands) > 1 or self.thousands.isalnum()):
            raise ValueError(f"thousands must be one mark, not {self.thousands!r}")
        if self.thousands and self.thousands == self.decimal:
            raise ValueError("decimal and thousands must differ")
        for name in ("skiprows", "skipfooter", "header"):
            count = getattr(self, name)
            if count is None or (name, count) == ("header", "infer"):
                continue
            if not isinstance(count, int) or count < 0:
                raise ValueError(f"{name} must be a number of rows, not {count!r}")
        check_names(self.names)
        declared_types(self.dtype)
        formats = self.date_format
        for date_format in formats.values() if isinstance(formats, Mapping) else [formats]:
            if date_format is not None:
                pattern_of(date_format)

    @property
    def header_row(self) -> int | str | None:
        """A position among the rows that are not blank, 'infer', or None for no header."""
        if isinstance(self.header, bool):
            return 0 if self.header else None
        return None if self.header == "infer" and self.names is not None else self.header


def check_marks(**marks: str | None) -> None:
    given = {name: mark for name, mark in marks.items() if mark is not None}
    for name, mark in given.items():
        if len(mark) != 1 or not mark.isascii() or mark in "\r\n\0":
            raise ValueError(f"{name} must be one ASCII character, and no line end: not {mark!r}")
    if len(set(given.values())) < len(given):
        raise ValueError(f"These must all differ: {given}")


def check_decimal(decimal: str | None) -> None:
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
