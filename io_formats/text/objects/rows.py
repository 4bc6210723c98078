"""One block of JSON lines as Python objects, without its bad lines."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from io_formats.text.cells.evidence import Cell
from io_formats.text.lines.bad_lines import BadLine
from io_formats.text.lines.blocks import count_lines
from io_formats.text.lines.encoding import undecodable
from io_formats.text.lines.parser import Block
from io_formats.text.objects.building import build
from io_formats.text.objects.sniffing import Document
from io_formats.text.objects.values import Fraction, decode, dumps, type_of

_KINDS = {dict: "an object", list: "an array", object: "a single value"}


class Rows:
    def __init__(self, block: Block, layout: Document) -> None:
        self._layout = layout
        self.lines = count_lines(block.written or block.data)
        self.objects: list[dict[str, Any]] = []
        self.bad: list[BadLine] = []
        self._places: list[tuple[int, bytes]] = []
        for line, data in _filled_lines(block):
            try:
                value = decode(data.decode())
            except UnicodeDecodeError:
                self.bad.append(BadLine.of(line, undecodable(layout.encoding), data))
            except ValueError as fault:
                # In a document, broken syntax leaves no telling where the next value starts.
                bad = BadLine.of(line, str(fault), data.strip() if block.written else data)
                self.bad.append(bad._replace(fatal=block.written is not None))
            else:
                self._add(value, line, data)
        self.blank = 0 if block.written else self.lines - len(self.objects) - len(self.bad)

    @staticmethod
    def lines_of(block: Block, rows: int) -> list[int]:
        """The line of each of the first rows, for a block without bad lines."""
        return [line for line, _ in islice(_filled_lines(block), rows)]

    def built(self, name: str, type_: pa.DataType) -> pa.Array:
        """A column whose values are known to fit. Absent ones cost no step in Python."""
        if not (rows := self._filled.get(name)):
            return pa.nulls(len(self.objects), type_)
        array = build([self.objects[row][name] for row in rows], type_).array
        if len(rows) == len(self.objects):
            return array
        places = np.full(len(self.objects), -1)
        places[rows] = np.arange(len(rows))
        return array.take(pa.array(places, mask=places < 0))

    def without_misfits(self, declared: Mapping[str, pa.DataType]) -> dict[str, pa.Array]:
        """Makes bad lines of the rows that break a declared type, and returns those columns."""
        built = {
            name: build([one.get(name) for one in self.objects], type_)
            for name, type_ in declared.items()
        }
        causes: dict[int, str] = {}
        for name, (_, misfits) in built.items():
            for row in misfits.tolist():
                shown = dumps(self.objects[row][name])[:80]
                causes.setdefault(row, f"{shown} in column {name!r} is not {declared[name]}")
        if not causes:
            return {name: values.array for name, values in built.items()}
        for row, cause in causes.items():
            self.bad.append(BadLine.of(self._places[row][0], cause, self._places[row][1]))
        self.bad.sort()
        kept = [row for row in range(len(self.objects)) if row not in causes]
        self.objects = [self.objects[row] for row in kept]
        self._places = [self._places[row] for row in kept]
        return {
            name: values.array.take(pa.array(kept, pa.int64())) for name, values in built.items()
        }

    def first(self, name: str) -> Cell | None:
        return next((self._cell(row, value) for row, value in self._values(name)), None)

    def stray(self, name: str) -> Cell | None:
        """In a column of text: the first value of another kind than those before it."""
        found = list(self._values(name))
        if all(type(value) is str for _, value in found):
            return None
        values = [value for _, value in found]
        if type(values[0]) is str:
            return next(self._cell(*one) for one in found if type(one[1]) is not str)
        low, high = 0, len(found) - 1
        while low < high:
            middle = (low + high) // 2
            is_text = type_of(values[: middle + 1]) == pa.string()
            low, high = (low, middle) if is_text else (middle + 1, high)
        return self._cell(*found[low])

    def _values(self, name: str) -> Iterator[tuple[int, Any]]:
        return ((row, self.objects[row][name]) for row in self._filled.get(name, ()))

    @cached_property
    def _filled(self) -> dict[str, list[int]]:
        """The rows with a value, by key: asking every row for every key would be quadratic."""
        rows = defaultdict(list)
        for row, one in enumerate(self.objects):
            for key, value in one.items():
                if value is not None:
                    rows[key].append(row)
        return rows

    def _cell(self, row: int, value: Any) -> Cell:
        text = str(value) if type(value) in (str, Fraction) else dumps(value)
        return Cell(self._places[row][0], text[:80])

    def _add(self, value: Any, line: int, data: bytes) -> None:
        row, names = self._layout.row, self._layout.names
        kind = type(value) if isinstance(value, dict | list) else object
        if value is None and row is dict:
            kind, value = dict, {}
        if kind is not row:
            cause = f"{_KINDS[kind]} where {_KINDS[row]} is expected"
        elif row is list and len(value) != len(names):
            cause = f"{len(value)} values where {len(names)} are expected"
        else:
            fields = value if row is list else [value]
            self.objects.append(value if row is dict else dict(zip(names, fields, strict=False)))
            self._places.append((line, data))
            return
        self.bad.append(BadLine.of(line, cause, data))


def _filled_lines(block: Block) -> Iterator[tuple[int, bytes]]:
    """Each value's text, with the line of the file in which it starts."""
    lines = block.data.splitlines(keepends=True)
    if block.written is None:
        yield from ((number, data) for number, data in enumerate(lines, 1) if not data.isspace())
        return
    line, counted, offset = 1, 0, 0
    for data in lines:
        if not data.isspace():
            start = offset + len(data) - len(data.lstrip())
            line += block.written.count(b"\n", counted, start)
            counted = start
            yield line, data
        offset += len(data)
