"""Lines of text, one row each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from io_formats.files import File
from io_formats.input_format import InputFormat
from io_formats.text.cells.dtypes import default_names
from io_formats.text.csv import CsvInput
from io_formats.text.delimited.writing import Fields
from io_formats.text.lines.bad_lines import BadLine
from io_formats.text.lines.blocks import count_lines, line_ends
from io_formats.text.lines.encoding import is_utf8, undecodable
from io_formats.text.lines.line_input import LineInput, Seen, Verdict
from io_formats.text.lines.parser import Block, Columns, Layout, Parsed, Parser
from io_formats.text.lines.writing import LineOutput

_SCHEMA = pa.schema(dict.fromkeys(default_names(1), pa.string()))


@dataclass(frozen=True)
class _LineParser(Parser):
    encoding: str

    def examine(self, block: Block) -> Parsed:
        if is_utf8(block.data):
            return Parsed(count_lines(block.data))
        lines = block.data.splitlines()
        row = next(row for row, line in enumerate(lines) if not is_utf8(line))
        return Parsed(len(lines), bad=[BadLine.of(row + 1, undecodable(self.encoding), lines[row])])

    def parse(
        self, block: Block, columns: Columns, wanted: Sequence[str], guessing: bool
    ) -> Parsed:
        if not is_utf8(data := block.data):
            return self.examine(block)
        ends = line_ends(data)
        buffers = [None, pa.py_buffer(np.append(0, ends).astype(np.int32)), pa.py_buffer(data)]
        lines = pc.ascii_rtrim(pa.Array.from_buffers(pa.string(), len(ends), buffers), "\r\n")
        return Parsed(len(lines), pa.table([lines], schema=_SCHEMA))


@dataclass(frozen=True, kw_only=True)
class TextInput(LineInput):
    name: ClassVar[str] = "text"
    suffixes: ClassVar[tuple[str, ...]] = (".txt", ".log")

    def _sniff(self, file: File, text: Iterator[bytes], layout: Layout) -> Layout:
        return layout

    def _parser(self, layout: Layout) -> Parser:
        return _LineParser(layout.encoding)

    def _judge(self, seen: Sequence[Seen], complete: bool) -> Verdict:
        return Verdict(dict.fromkeys((one.file.path for one in seen), Columns(schema=_SCHEMA)))


@dataclass(frozen=True, kw_only=True)
class TextOutput(LineOutput):
    """Several columns are joined by tabs. A null is written as empty text."""

    name: ClassVar[str] = "text"
    suffixes: ClassVar[tuple[str, ...]] = TextInput.suffixes
    part_suffix = ".txt"

    def reader(self, schema: pa.Schema) -> InputFormat:
        if schema.names == _SCHEMA.names and schema.types[0] in (pa.string(), pa.large_string()):
            return TextInput(encoding="utf-8")
        return CsvInput(
            sep=_separator(len(schema)),
            quotechar=None,
            decimal=".",
            thousands="",
            encoding="utf-8",
            names=schema.names,
            dtype=schema,
            skipinitialspace=False,
            skip_blank_lines=False,
        )

    def continuation(self) -> Self:
        return self

    def _lines(self, columns: dict[str, pa.Array]) -> pa.Buffer:
        return Fields(_separator(len(columns)), quoting=False).lines(columns)


def _separator(columns: int) -> str:
    """A single column may hold tabs."""
    return "\t" if columns > 1 else "\x1f"
