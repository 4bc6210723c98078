"""One block as a table of text cells, without its bad lines and blank rows."""

import codecs
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.csv

from io_formats.text.cells.buffers import flags, mask_of, one_array
from io_formats.text.delimited.grammar import Span
from io_formats.text.delimited.sniffing import Table
from io_formats.text.lines.bad_lines import BadLine
from io_formats.text.lines.blocks import count_lines, line_ends
from io_formats.text.lines.encoding import is_utf8, undecodable
from io_formats.text.lines.parser import MAX_COLUMNS, Block


class Records:
    """`cells` holds the wanted columns by name; an empty field is null, and "" is empty text."""

    def __init__(
        self, block: Block, layout: Table, wanted: Sequence[str], drop_blank: bool, strict: bool
    ) -> None:
        """`strict`: a bad line will end the job, so those after it need not be found."""
        self._data, self._layout, self._grammar = block.data, layout, layout.grammar
        self._kept = [Span(0, len(block.data), run=True)]
        self._origins: np.ndarray | None = None
        self.bad: list[BadLine] = []
        self.blank = 0
        wanted = wanted or layout.names[:1]
        valid = is_utf8(clean := block.data)
        try:
            table = self._parse(clean, wanted) if block.regular and valid else None
        except pa.ArrowInvalid:
            table = None
        if table is None:
            table = self._parse(clean := self._mended(valid, strict), wanted)
        self.cells = dict(zip(wanted, map(one_array, table.columns), strict=True))
        self.rows = self._parsed_rows = len(table)
        quote = self._grammar.quote
        one_line_each = clean is block.data and not (quote and quote.encode() in clean)
        self.lines = self.rows if one_line_each else count_lines(block.data)
        self._row_is_line = clean is block.data and self.lines == self.rows
        if drop_blank and (blank := _all_null(table)) is not None:
            if len(wanted) < len(layout.names):
                blank = _all_null(self._parse(clean, layout.names))
            if blank is not None:
                self.blank = int(blank.sum())
                self.drop(blank)

    def drop(self, rows: np.ndarray) -> None:
        """Forget the rows under this mask."""
        origins = np.arange(self.rows) if self._origins is None else self._origins
        self._origins, keep = origins[~rows], mask_of(~rows)
        self.cells = {name: cells.filter(keep) for name, cells in self.cells.items()}
        self.rows = len(self._origins)

    def line(self, row: int) -> int:
        row = self._origin(row)
        return row + 1 if self._row_is_line else self._place(row)[0]

    def reject(self, row: int, cause: str) -> None:
        """Add a row to the bad lines. It stays among the cells until it is dropped."""
        line, span = self._place(self._origin(row))
        self.bad.append(BadLine.of(line, cause, self._data[span.start : span.end]))

    def _origin(self, row: int) -> int:
        return row if self._origins is None else int(self._origins[row])

    def _place(self, row: int) -> tuple[int, Span]:
        ends, lines = self._kept_lines
        if len(lines) == self._parsed_rows:
            line = int(lines[row])
            return line + 1, Span(ends[line - 1] if line else 0, ends[line])
        found, rest = self._places
        while len(found) <= row:
            found.append(next(rest))
        return found[row]

    @cached_property
    def _kept_lines(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each line ends, and which lines were parsed: a row each, unless one has several."""
        ends = line_ends(self._data)
        ranges = ends.searchsorted([span[:2] for span in self._kept], "right")
        return ends, np.concatenate([np.arange(first, stop) for first, stop in ranges])

    @cached_property
    def _places(self) -> tuple[list[tuple[int, Span]], Iterator[tuple[int, Span]]]:
        """The line and bytes of each parsed row: those found so far, and the others."""
        data, grammar, kept = self._data, self._grammar, self._kept

        def places() -> Iterator[tuple[int, Span]]:
            line, counted = 1, 0
            for first, end, *_ in kept:
                for span in grammar.spans(data[first:end]):
                    line += len(data[counted : first + span.start].splitlines())
                    counted = first + span.start
                    yield line, Span(counted, first + span.end)

        return [], places()

    def _parse(self, data: bytes, wanted: Sequence[str]) -> pa.Table:
        grammar, names = self._grammar, self._layout.names
        if not data:
            return pa.table({name: pa.array([], pa.string()) for name in wanted})
        if grammar.skip_spaces:
            data = grammar.without_spaces(data)
        if data.startswith(codecs.BOM_UTF8):
            data = codecs.BOM_UTF8 + data  # Arrow drops one, but this one is part of a value.
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=grammar.sep,
                quote_char=grammar.quote or False,
                escape_char=grammar.escape or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=list(wanted),
                column_types=dict.fromkeys(wanted, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
                check_utf8=False,
            ),
        )

    def _mended(self, valid: bool, strict: bool) -> bytes:
        """The block without its comments and bad lines."""
        data, width = self._data, len(self._layout.names)
        self._kept, pieces = [], []
        line, counted = 1, 0
        for span in self._grammar.spans(data, width if valid else None):
            record = data[span.start : span.end]
            piece, fault = (record, None) if span.run else self._judged(record, span.fault)
            if fault:
                line += count_lines(data[counted : span.start])
                counted = span.start
                self.bad.append(BadLine.of(line, fault, record))
                if strict and valid:
                    break
            elif piece:
                # A lone CR and the next piece's LF must not become one line end.
                pieces.append(piece + b"\n" if piece.endswith(b"\r") else piece)
                self._kept.append(span)
        return b"".join(pieces)

    def _judged(self, record: bytes, fault: str | None) -> tuple[bytes, str | None]:
        """One record as Arrow should see it, or why it is bad."""
        grammar, width = self._grammar, len(self._layout.names)
        fields = [] if fault else grammar.fields(record)
        if not fields and not fault:
            return b"", None
        if not is_utf8(record):
            return b"", undecodable(self._layout.encoding)
        if len(fields) == width:
            return grammar.sep.encode().join(fields) + b"\n", None
        if grammar.is_blank(record):
            return b"\n", None
        return b"", fault or _wrong_width(len(fields), width, grammar.sep)


def _wrong_width(count: int, width: int, sep: str) -> str:
    found = f"over {MAX_COLUMNS:,}" if count > MAX_COLUMNS else count
    verb = "is" if width == 1 else "are"
    cause = f"{found} field{'s' * (count != 1)} where {width} {verb} expected"
    if count == 1:
        return f"{cause}. For notes under the table, give skipfooter"
    if width == 1:
        return f"{cause}. Give skiprows for a title, or sep if {sep!r} is not the separator"
    return cause


def _all_null(table: pa.Table) -> np.ndarray | None:
    """The mask of rows with nothing in them, if there are any."""
    if not all(column.null_count for column in table.columns):
        return None
    blank = np.logical_and.reduce([flags(one_array(column).is_null()) for column in table.columns])
    return blank if blank.any() else None
