"""A reading is one way to take text cells as values of one type."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from io_formats.text.cells.buffers import flags, with_nulls

MISSING = frozenset(
    {"", "NA", "N/A", "n/a", "na", "#N/A", "#NA", "<NA>", "NULL", "Null", "null", "None", "\\N"}
    | {"NaN", "nan", "NAN", "-NaN", "-nan", "NaT"}
)
"""Null in a column of numbers, dates or booleans; text in any other."""
NOWHERE = np.empty(0, np.intp)
_MISSING = pa.array(sorted(MISSING))
_STACKED_CELLS = 1 << 16


class Values(NamedTuple):
    array: pa.Array
    misfits: np.ndarray
    """The positions of cells that hold something else. They are null in `array`."""


@dataclass(frozen=True, eq=False)
class Reading(ABC):
    type: pa.DataType
    style: str
    """The spelling, in words. Readings of one style agree on every cell that both take."""
    declared: bool = False
    """The user named the type, so 00501 may become 501."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reading) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @cached_property
    def _identity(self) -> str:
        """Readings are keys of many dicts, and Arrow's types are slow to hash."""
        return repr(self)

    @property
    def pattern(self) -> str:
        """Matches at least every trimmed cell that fits, in Python's syntax and in RE2's."""
        return ".*"

    def read(self, cells: pa.Array) -> Values:
        if cells.null_count == len(cells):
            return Values(pa.nulls(len(cells), self.type), NOWHERE)
        if (array := self._all_plain(cells)) is not None:
            return Values(array, NOWHERE)
        cells = self._present(cells)
        array = self._each(cells)
        if array.null_count == cells.null_count:
            return Values(array, NOWHERE)
        return Values(array, np.flatnonzero(flags(pc.and_(array.is_null(), cells.is_valid()))))

    def _all_plain(self, cells: pa.Array) -> pa.Array | None:
        """The values, if a cheap test shows that every cell is spelt in the usual way."""
        return None

    def _present(self, cells: pa.Array) -> pa.Array:
        return present(cells)

    @abstractmethod
    def _each(self, cells: pa.Array) -> pa.Array:
        """The value of each trimmed cell, or null."""


def read_columns(
    cells: Mapping[str, pa.Array], readings: Mapping[str, Reading], rows: int
) -> dict[str, Values]:
    """Short columns with one reading are read end to end, since each call has a fixed cost."""
    alike: dict[Reading, list[str]] = {}
    for name, reading in readings.items():
        alike.setdefault(reading, []).append(name)
    values = {}
    for reading, names in alike.items():
        step = 1 if reading.type == pa.string() else max(1, _STACKED_CELLS // max(rows, 1))
        for first in range(0, len(names), step):
            if len(some := names[first : first + step]) == 1:
                values[some[0]] = reading.read(cells[some[0]])
                continue
            array, misfits = reading.read(pa.concat_arrays([cells[name] for name in some]))
            for n, name in enumerate(some):
                own = misfits[misfits // rows == n] % rows if len(misfits) else NOWHERE
                values[name] = Values(array.slice(n * rows, rows), own)
    return values


def is_missing(cells: pa.Array) -> np.ndarray:
    return flags(pc.is_in(cells, _MISSING))


def present(cells: pa.Array) -> pa.Array:
    """Trimmed, and null where a cell says that its value is missing."""
    trimmed = pc.utf8_trim_whitespace(cells)
    return with_nulls(trimmed, is_missing(trimmed))


def matching(cells: pa.Array, pattern: str) -> pa.Array:
    """Null wherever the whole cell does not match."""
    return with_nulls(cells, ~flags(pc.match_substring_regex(cells, f"^(?:{pattern})$")))


def cast_all(cells: pa.Array, type_: pa.DataType) -> pa.Array | None:
    try:
        # Arrow does not stop at the first failure, and each one is slow.
        if len(cells) > 4096:
            cells.slice(0, 32).cast(type_)
        return cells.cast(type_)
    except pa.ArrowInvalid:
        return None


def cast_each(cells: pa.Array, type_: pa.DataType) -> pa.Array:
    """Null for the cells that Arrow refuses. They are found by halving, so should be few."""
    if (array := cast_all(cells, type_)) is not None:
        return array
    if len(cells) <= 8:
        singles = (cast_all(cells.slice(row, 1), type_) for row in range(len(cells)))
        return pa.concat_arrays([pa.nulls(1, type_) if one is None else one for one in singles])
    half = len(cells) // 2
    return pa.concat_arrays([cast_each(cells[:half], type_), cast_each(cells[half:], type_)])
