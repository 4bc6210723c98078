"""The first rows of a table as text and as HTML. Users' data stays text in both."""

from dataclasses import dataclass
from html import escape
from typing import ClassVar

import pyarrow as pa

from framemr.tables.arrays import is_pandas_type
from framemr.tables.bins import Bins
from framemr.tables.layout import keys_of
from io_formats.pickled import PICKLED

_CELL_WIDTH = 30
_COLUMNS = 12


def printable(text: str) -> str:
    """With control characters spelt out, so that data cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


@dataclass(frozen=True)
class Preview:
    ROWS: ClassVar[int] = 5

    title: str
    rows: int
    head: pa.Table

    def text(self) -> str:
        columns = [
            [cell.ljust(max(map(len, column))) for cell in column] for column in self._cells()
        ]
        lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
        return "\n".join([self._caption(), *lines])

    def html(self) -> str:
        rows = [
            "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
            for number, row in enumerate(zip(*self._cells(), strict=True))
            for tag in ["th" if number == 0 else "td"]
        ]
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        # The classes stop notebooks from reading dollar signs as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p>{escape(self._caption())}</p><table>{body}</table></div>"
        )

    def _caption(self) -> str:
        keys = ", ".join(key.name for key in keys_of(self.head.schema))
        size = f"{self.rows:,} rows, {self.head.num_columns:,} columns"
        return printable(f"{self.title}: {size}" + (f", keyed by {keys}" if keys else ""))

    def _cells(self) -> list[list[str]]:
        """By column: its name, its type and its first values."""
        shown = zip(self.head.column_names[:_COLUMNS], self.head.columns, strict=False)
        columns = [
            [_cell(name), _cell(_type_name(column.type)), *map(_cell, _values(column))]
            for name, column in shown
        ]
        if self.head.num_columns > _COLUMNS:
            columns.append(["..."] * len(columns[0]))
        return [[*column, "..."] for column in columns] if self.rows > len(self.head) else columns


def _type_name(type_: pa.DataType) -> str:
    if pa.types.is_dictionary(type_) or isinstance(type_, Bins):
        return "category"
    if is_pandas_type(type_):
        return str(type_.to_pandas_dtype())
    return "object" if type_ == PICKLED else str(type_).replace("large_", "")


def _values(column: pa.ChunkedArray) -> list[str]:
    if column.type == PICKLED:
        return ["(object)"] * len(column)
    cells = column.to_pandas() if is_pandas_type(column.type) else column
    return [_text(c) if own.is_valid else "null" for c, own in zip(cells, column, strict=True)]


def _text(cell: object) -> str:
    try:
        return str(cell)
    except OverflowError, ValueError:
        return "(out of range)"


def _cell(text: str) -> str:
    text = printable(text[: _CELL_WIDTH + 1])
    return text if len(text) <= _CELL_WIDTH else text[: _CELL_WIDTH - 3] + "..."
