"""Rows as separated fields."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from pyarrow import types

from io_formats.errors import FormatError
from io_formats.schema import is_bytes, is_text
from io_formats.text.cells.buffers import flags, holds_any, joined, offsets
from io_formats.text.cells.formatting import as_text, rewritten
from io_formats.text.delimited.formulas import guarded
from io_formats.text.lines.writing import as_lines
from io_formats.text.objects.writing import as_json

_IN_NUMBERS_AND_DATES = "+-.: "


@dataclass(frozen=True)
class Fields:
    sep: str
    decimal: str = "."
    line_end: str = "\n"
    quoting: bool = True
    """Without it, text that would need quotes is an error."""
    null: str = ""
    guard_formulas: bool = False

    def lines(self, columns: Mapping[str, pa.Array]) -> pa.Buffer:
        texts = [self._text(values) for values in columns.values()]
        cells = [
            self._protected(name, text) if self._may_need_quotes(values.type) else text
            for (name, values), text in zip(columns.items(), texts, strict=True)
        ]
        first = next(iter(columns.values())).type
        can_be_empty = is_text(first) or is_bytes(first)
        if len(columns) == 1 and self.quoting and not can_be_empty and cells[0].null_count:
            # Most tools skip an empty line. For text it must stay, since "" is empty text.
            return as_lines(cells[0].fill_null('""'), self.line_end)
        untouched = all(cell is text for cell, text in zip(cells, texts, strict=True))
        if untouched and self.quoting and self.line_end == "\n":
            return self._by_arrow(cells)
        filled = [cell.fill_null(self.null) if cell.null_count else cell for cell in cells]
        parts = [part for cell in filled for part in (cell, self.sep)]
        return as_lines(*parts[:-1], self.line_end)

    def _by_arrow(self, cells: list[pa.Array]) -> pa.Buffer:
        """Faster than a join, but it takes no cell that holds a quote."""
        sink = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(
            include_header=False, batch_size=4096, delimiter=self.sep, quoting_style="none"
        )
        pyarrow.csv.write_csv(pa.table(cells, names=[""] * len(cells)), sink, options)
        return sink.getvalue()

    def _text(self, values: pa.Array) -> pa.Array:
        type_ = values.type
        text = as_json(values) if types.is_nested(type_) else as_text(values)
        if self.decimal != "." and (types.is_floating(type_) or types.is_decimal(type_)):
            return pc.replace_substring(text, ".", self.decimal)
        return guarded(text) if self.guard_formulas and type_ == pa.string() else text

    def _may_need_quotes(self, type_: pa.DataType) -> bool:
        tame = types.is_integer(type_) or types.is_floating(type_) or types.is_temporal(type_)
        return not tame or self.sep in _IN_NUMBERS_AND_DATES + self.decimal or self.sep.isalnum()

    def _protected(self, name: str, cells: pa.Array) -> pa.Array:
        """The same array if no cell needs quotes."""
        special = self.sep + "\r\n" + '"' * self.quoting
        unsafe = np.zeros(len(cells), bool)
        if holds_any(cells, special):
            pattern = "[" + "".join(rf"\x{ord(one):02x}" for one in special) + "]"
            unsafe = flags(pc.match_substring_regex(cells, pattern))
        if self.quoting:
            unsafe = unsafe | _unsafe_starts(cells)
            return rewritten(cells, unsafe, _quoted)
        if self.null:
            unsafe = unsafe | flags(pc.equal(cells, self.null))
        if unsafe.any():
            raise FormatError(
                f"Column {name!r} holds {cells[int(unsafe.argmax())].as_py()[:80]!r}. This format "
                "has no quotes, so it would not read back. Replace such text, or write csv or json."
            )
        return cells


def _unsafe_starts(cells: pa.Array) -> np.ndarray:
    """Empty text would read as null, and a first byte-order mark would be dropped."""
    unsafe = np.diff(offsets(cells)) == 0
    if cells.null_count:
        unsafe &= flags(cells.is_valid())
    unsafe[0] |= (cells[0].as_py() or "").startswith("\ufeff")
    return unsafe


def _quoted(cells: pa.Array) -> pa.Array:
    doubled = pc.replace_substring(cells, '"', '""') if holds_any(cells, '"') else cells
    return joined('"', doubled, '"')
