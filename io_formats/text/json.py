"""JSON: lines of objects or of arrays, or one array."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import pyarrow as pa

from io_formats.files import File
from io_formats.text.cells.dtypes import check_names, declared_types
from io_formats.text.lines.line_input import LineInput, Seen, Verdict
from io_formats.text.lines.parser import Layout
from io_formats.text.lines.writing import LineOutput, as_lines
from io_formats.text.objects.judging import judge
from io_formats.text.objects.row_parser import RowParser
from io_formats.text.objects.sniffing import Document, sniff
from io_formats.text.objects.writing import object_parts


@dataclass(frozen=True, kw_only=True)
class JsonInput(LineInput):
    name: ClassVar[str] = "json"
    suffixes: ClassVar[tuple[str, ...]] = (".json", ".jsonl", ".ndjson")

    names: Sequence[str] | None = None
    """For rows that are arrays."""
    dtype: Any = None
    on_bad_lines: str | os.PathLike[str] = "error"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_names(self.names)
        declared_types(self.dtype)

    def _sniff(self, file: File, text: Iterator[bytes], layout: Layout) -> Document:
        return sniff(file, text, layout, self.names)

    def _parser(self, layout: Document) -> RowParser:
        return RowParser(layout, self.dtype)

    def _judge(self, seen: Sequence[Seen], complete: bool) -> Verdict:
        selected = [name for name in self.columns or () if name != self.source_column]
        return judge(seen, complete, self.dtype, selected)


@dataclass(frozen=True, kw_only=True)
class JsonOutput(LineOutput):
    name: ClassVar[str] = "json"
    suffixes: ClassVar[tuple[str, ...]] = JsonInput.suffixes
    part_suffix = ".jsonl"

    def reader(self, schema: pa.Schema) -> JsonInput:
        return JsonInput(dtype=schema, encoding="utf-8")

    def continuation(self) -> Self:
        return self

    def _lines(self, columns: dict[str, pa.Array]) -> pa.Buffer:
        *parts, closing = object_parts(columns)
        return as_lines(*parts, f"{closing}\n")
