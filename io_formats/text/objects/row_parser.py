"""From blocks of JSON values to typed rows, or to the evidence for their types.

Arrow parses a block whose types are known. Python parses any other: it is exact, and finds the
bad lines. Arrow never infers, since it rounds long integers and takes text for timestamps.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from pyarrow import types

from io_formats.errors import WrongGuess
from io_formats.schema import is_number, leaf_types
from io_formats.text.cells.buffers import one_array
from io_formats.text.cells.dtypes import by_column, declared_types
from io_formats.text.cells.evidence import Cell
from io_formats.text.cells.numbers import EXACT_IN_A_FLOAT
from io_formats.text.lines.blocks import count_lines
from io_formats.text.lines.encoding import is_utf8
from io_formats.text.lines.parser import Block, Columns, Parsed, Parser
from io_formats.text.objects import values as json_values
from io_formats.text.objects.building import from_text, storage_type
from io_formats.text.objects.documents import one_value_a_line
from io_formats.text.objects.rows import Rows
from io_formats.text.objects.sniffing import ARRAY, LINES, Document
from io_formats.text.objects.values import SMALL_INTEGER, stored, type_of, united

_PRIMER_BYTES = 1 << 12
_MOST_CELLS = 1 << 24
_SPARSE_GROWTH = 100
"""Beyond it, Arrow spends longer on the absent values than Python on those that are there."""
_BLANK_LINE = re.compile(rb"\n[ \t\r]*(?=\n)")


@dataclass(frozen=True)
class Evidence:
    """What the values under one key say about its type."""

    type: pa.DataType = pa.null()  # noqa: RUF009
    values: int = 0
    first: Cell | None = None
    stray: Cell | None = None
    """The first value that made it text."""

    def followed_by(self, later: Evidence, lines: int) -> Evidence:
        type_ = united(self.type, later.type)
        stray = later.stray or (later.first if type_ == pa.string() != later.type else None)
        if type_ == pa.string() != self.type and self.values:
            stray = later.stray or later.first
        first = self.first or (later.first and later.first.after(lines))
        stray = self.stray or (stray and stray.after(lines))
        return Evidence(type_, self.values + later.values, first, stray)


@dataclass(frozen=True, kw_only=True)
class ObjectColumns(Columns):
    types: Mapping[str, pa.DataType]
    """Of the columns whose type is not declared, as `type_of` gives them."""


class RowParser(Parser):
    def __init__(self, layout: Document, dtype: Any) -> None:
        self._layout, self._dtype = layout, declared_types(dtype)
        self._met: dict[str, pa.DataType] = {}

    def lines(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        return super().lines(pieces) if self._layout.form == LINES else pieces

    def blocks(self, lines: Iterator[bytes], last: bool) -> Iterator[Block]:
        if self._layout.form == LINES:
            return super().blocks(lines, last)
        return one_value_a_line(lines, array=self._layout.form == ARRAY)

    def examine(self, block: Block) -> Parsed:
        if not self._met and self._layout.row is dict:
            end = block.data.find(b"\n", _PRIMER_BYTES) + 1
            if end:
                self._examined(Rows(Block(block.data[:end]), self._layout))
        declared = by_column(self._dtype, tuple(self._met))
        lines = count_lines(block.written or block.data)
        # Arrow gives each row room for every key, and Python only for those that it has.
        sparse = lines * sum(len(leaf_types(one)) for one in self._met.values()) > _MOST_CELLS
        if sparse or (table := self._by_arrow(block, lines, self._met, declared)) is None:
            return self._examined(Rows(block, self._layout))
        firsts = [pc.index(column.is_valid(), True).as_py() for column in table.columns]
        line_of = Rows.lines_of(block, max(firsts) + 1)
        evidence = {}
        for name, column, row in zip(table.column_names, table.columns, firsts, strict=True):
            first = Cell(line_of[row], str(column[row])[:80]) if row >= 0 else None
            evidence[name] = Evidence(self._met[name], len(column) - column.null_count, first)
        return Parsed(lines, rows=len(table), evidence=evidence)

    def parse(
        self, block: Block, columns: ObjectColumns, wanted: Sequence[str], guessing: bool
    ) -> Parsed:
        declared = {f.name: f.type for f in columns.schema if f.name not in columns.types}
        lines = count_lines(block.written or block.data)
        known = dict(zip(columns.schema.names, columns.schema.types, strict=True))
        sparse = columns.growth > _SPARSE_GROWTH
        if not sparse and (table := self._by_arrow(block, lines, known, declared)) is not None:
            return Parsed(lines, table, blank=0 if block.written else lines - len(table))
        rows = Rows(block, self._layout)
        arrays = rows.without_misfits(declared)
        for name, values in json_values.members_of(rows.objects).items():
            if name not in known:
                raise WrongGuess(f"the key {name!r} is in no sample")
            if name not in declared and not _holds(columns.types[name], type_of(values)):
                raise WrongGuess(f"column {name!r} is not all {known[name]}")
        for name in set(wanted) & columns.types.keys():
            arrays[name] = rows.built(name, known[name])
        table = pa.table(arrays or {"": pa.nulls(len(rows.objects))})
        return Parsed(lines, table, rows.bad, rows.blank)

    def _examined(self, rows: Rows) -> Parsed:
        declared = by_column(self._dtype, tuple(json_values.members_of(rows.objects)))
        arrays = rows.without_misfits(declared)
        evidence = {}
        for name, values in json_values.members_of(rows.objects).items():
            if name in declared:
                evidence[name] = Evidence(values=len(arrays[name]) - arrays[name].null_count)
            else:
                type_ = type_of(values)
                stray = rows.stray(name) if type_ == pa.string() else None
                count = sum(value is not None for value in values)
                evidence[name] = Evidence(type_, count, rows.first(name), stray)
            self._met[name] = united(self._met.get(name, pa.null()), evidence[name].type)
        return Parsed(rows.lines, bad=rows.bad, rows=len(rows.objects), evidence=evidence)

    def _by_arrow(
        self,
        block: Block,
        lines: int,
        known: Mapping[str, pa.DataType],
        declared: Mapping[str, pa.DataType],
    ) -> pa.Table | None:
        """None unless each line is one object whose values are of the known types."""
        data = block.data
        if self._layout.row is not dict or not known or not is_utf8(data):
            return None
        schema = pa.schema(
            (name, _as_written(declared[name]) if name in declared else _parsed(type_))
            for name, type_ in known.items()
        )
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error"),
            )
            if b"\\" in data and (b"\\ud" in data or b"\\uD" in data):
                table.validate(full=True)
        except pa.ArrowInvalid, pa.ArrowNotImplementedError:
            return None
        if not _is_one_object_a_line(
            data, len(table), count_lines(data) if block.written else lines
        ):
            return None
        arrays = {}
        for name, array in zip(known, map(one_array, table.columns), strict=True):
            if name in declared and array.type == pa.string():
                array, misfits = from_text(array, declared[name])
                if len(misfits):
                    return None
            elif not _is_exact(array, array.type if name in declared else known[name]):
                return None
            arrays[name] = array
        return pa.table(arrays)


def _holds(known: pa.DataType, found: pa.DataType) -> bool:
    return bool(stored(united(known, found)) == stored(known))


def _parsed(type_: pa.DataType) -> pa.DataType:
    """Like `stored`, but a place that never held anything takes nothing yet."""
    if types.is_list(type_):
        return pa.list_(_parsed(type_.value_type))
    if types.is_struct(type_) and type_.num_fields:
        return pa.struct({member.name: _parsed(member.type) for member in type_})
    return pa.int64() if type_ == SMALL_INTEGER else type_ if type_ != pa.struct([]) else pa.null()


def _as_written(type_: pa.DataType) -> pa.DataType:
    """What Arrow should parse for a declared type; null leaves all values to Python."""
    type_ = storage_type(type_)
    if _is_native(type_):
        return type_
    return pa.null() if types.is_nested(type_) else pa.string()


def _is_native(type_: pa.DataType) -> bool:
    if types.is_list(type_) or types.is_struct(type_):
        return all(_is_native(type_.field(i).type) for i in range(type_.num_fields))
    exact = is_number(type_) and not (types.is_decimal(type_) or types.is_float16(type_))
    return exact or type_ in (pa.bool_(), pa.string(), pa.large_string())


def _is_one_object_a_line(data: bytes, rows: int, lines: int) -> bool:
    if rows == lines:
        return True
    return rows == lines - len(_BLANK_LINE.findall(b"\n" + data))


def _is_exact(array: pa.Array, type_: pa.DataType) -> bool:
    """False if it may hold an integer that a float would alter, or a NaN, which is a null."""
    if array.null_count == len(array):
        return True
    if types.is_list(type_):
        return _is_exact(array.flatten(), type_.value_type)
    if types.is_struct(type_):
        return all(map(_is_exact, array.flatten(), (member.type for member in type_), strict=True))
    if types.is_floating(array.type) or (type_ == SMALL_INTEGER and array.type == pa.int64()):
        sizes = np.abs(array.drop_null().to_numpy().astype(float))
        return bool(sizes.max() < EXACT_IN_A_FLOAT)
    return True
