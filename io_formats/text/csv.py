"""Comma-separated values and their kin: `csv`, `excel_csv` and `hive_text`."""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import pyarrow as pa

from io_formats.files import File
from io_formats.text.delimited.judging import judge
from io_formats.text.delimited.options import DelimitedOptions, check_decimal, check_marks
from io_formats.text.delimited.sniffing import Table, separator_by_name, sniff
from io_formats.text.delimited.table_parser import TableParser
from io_formats.text.delimited.writing import Fields
from io_formats.text.lines.blocks import whole_lines
from io_formats.text.lines.line_input import Seen, Verdict
from io_formats.text.lines.parser import Layout
from io_formats.text.lines.writing import LineOutput


@dataclass(frozen=True, kw_only=True)
class CsvInput(DelimitedOptions):
    name: ClassVar[str] = "csv"
    suffixes: ClassVar[tuple[str, ...]] = (".csv", ".tsv", ".psv")

    def _sniff(self, file: File, text: Iterator[bytes], layout: Layout) -> Table:
        return sniff(self, file, whole_lines(text), layout)

    def _parser(self, layout: Table) -> TableParser:
        return TableParser(self, layout)

    def _judge(self, seen: Sequence[Seen], complete: bool) -> Verdict:
        return judge(self, seen, complete)


@dataclass(frozen=True, kw_only=True)
class ExcelCsvInput(CsvInput):
    """Takes off the apostrophe that keeps text from being run as a formula."""

    name = "excel_csv"
    suffixes = ()
    guards_formulas = True


@dataclass(frozen=True, kw_only=True)
class HiveTextInput(CsvInput):
    name = "hive_text"
    suffixes = (".hive",)
    null = "\\N"

    sep: str | None = "\x01"
    decimal: str | None = "."
    thousands: str | None = ""
    header: int | bool | str | None = None
    quotechar: str | None = None
    skipinitialspace: bool | None = False


@dataclass(frozen=True, kw_only=True)
class CsvOutput(LineOutput):
    name: ClassVar[str] = "csv"
    suffixes: ClassVar[tuple[str, ...]] = CsvInput.suffixes
    input: ClassVar[type[CsvInput]] = CsvInput
    part_suffix = ".csv"

    sep: str | None = None
    """By default a comma, or what the name of a one-file output implies."""
    decimal: str = "."
    header: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_marks(sep=self.sep, quotechar='"')
        check_decimal(self.decimal)

    def for_path(self, path: str) -> Self:
        return replace(super().for_path(path), sep=self.sep or separator_by_name(path))

    def reader(self, schema: pa.Schema) -> CsvInput:
        return self.input(
            sep=self._fields.sep,
            decimal=self.decimal,
            thousands="",
            encoding="utf-8",
            header=0 if self.header else None,
            names=schema.names,
            dtype=schema,
            skipinitialspace=False,
            skip_blank_lines=False,
        )

    def continuation(self) -> Self:
        return replace(self, header=False)

    @property
    def _fields(self) -> Fields:
        return Fields(self.sep or ",", self.decimal)

    def _start(self, schema: pa.Schema) -> bytes:
        if not (self.header and schema):
            return b""
        return bytes(self._lines({name: pa.array([name]) for name in schema.names}))

    def _lines(self, columns: dict[str, pa.Array]) -> pa.Buffer:
        return self._fields.lines(columns)


@dataclass(frozen=True, kw_only=True)
class ExcelCsvOutput(CsvOutput):
    name = "excel_csv"
    suffixes = ()
    input = ExcelCsvInput

    continues: bool = field(default=False, repr=False)

    def continuation(self) -> Self:
        return replace(super().continuation(), continues=True)

    @property
    def _fields(self) -> Fields:
        return replace(super()._fields, line_end="\r\n", guard_formulas=True)

    def _start(self, schema: pa.Schema) -> bytes:
        return (b"" if self.continues else codecs.BOM_UTF8) + super()._start(schema)


@dataclass(frozen=True, kw_only=True)
class HiveTextOutput(CsvOutput):
    name = "hive_text"
    suffixes = HiveTextInput.suffixes
    input = HiveTextInput
    part_suffix = ".hive"

    sep: str | None = "\x01"
    header: bool = False

    @property
    def _fields(self) -> Fields:
        return replace(super()._fields, quoting=False, null=HiveTextInput.null)
