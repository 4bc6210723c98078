"""What the cells of one column say about its type. Evidence from consecutive blocks adds up."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from io_formats.text.cells.buffers import flags, holds_any
from io_formats.text.cells.choices import AS_GIVEN, INTEGERS
from io_formats.text.cells.numbers import EXACT_IN_A_FLOAT, Numbers
from io_formats.text.cells.reading import MISSING, Reading, Values, present

_GLANCE = 12
_SHOWN = 80


class Cell(NamedTuple):
    line: int
    text: str

    def after(self, lines: int) -> Cell:
        return Cell(self.line + lines, self.text)


@dataclass(frozen=True)
class Evidence:
    values: int = 0
    """The cells that hold something."""
    first: Cell | None = None
    fits: Mapping[Reading, int] = field(default_factory=dict)
    """How many values each reading takes; too low where a glance ruled it out."""
    strays: Mapping[Reading, Cell] = field(default_factory=dict)
    commas: bool = False
    """Whether a value holds one."""

    @classmethod
    def of(
        cls, cells: pa.Array, readings: Sequence[Reading], line_of: Callable[[int], int]
    ) -> Evidence:
        if not (glance := _first_values(cells)):
            return cls()

        def cell(row: int) -> Cell:
            return Cell(line_of(row), cells[row].as_py()[:_SHOWN])

        if not readings[0].declared:
            readings = _plausible(readings, list(glance.values()))
        results = _results(cells, readings)
        values, fits, strays = len(cells) - cells.null_count, {}, {}
        for reading, (array, misfits) in results.items():
            fits[reading] = len(array) - array.null_count
            values = fits[reading] + len(misfits)
            if len(misfits):
                strays[reading] = cell(int(misfits[0]))
        return cls(values, cell(next(iter(glance))), fits, strays, holds_any(cells, ","))

    @cached_property
    def survivors(self) -> frozenset[Reading]:
        """The readings that take every value."""
        return frozenset(reading for reading, count in self.fits.items() if count == self.values)

    def stray(self, reading: Reading) -> Cell | None:
        """The first value that `reading` does not take."""
        return None if reading in self.survivors else self.strays.get(reading, self.first)

    def followed_by(self, later: Evidence, lines: int) -> Evidence:
        """This and what was found in rows that start so many lines further on."""
        if not later.first:
            return self
        if not self.first:
            strays = {reading: cell.after(lines) for reading, cell in later.strays.items()}
            return replace(later, first=later.first.after(lines), strays=strays)
        fits, strays = {}, {}
        for reading in {**self.fits, **later.fits}:
            fits[reading] = self.fits.get(reading, 0) + later.fits.get(reading, 0)
            if stray := self.stray(reading):
                strays[reading] = stray
            elif stray := later.stray(reading):
                strays[reading] = stray.after(lines)
        commas = self.commas or later.commas
        return Evidence(self.values + later.values, self.first, fits, strays, commas)


def _first_values(cells: pa.Array) -> dict[int, str]:
    """A few trimmed values, by row."""
    texts = enumerate((text or "").strip() for text in cells[:_GLANCE].to_pylist())
    found = {row: text for row, text in texts if text not in MISSING}
    if found or cells.null_count == len(cells):
        return found
    cells = present(cells)
    rows = np.flatnonzero(flags(cells.is_valid()))[:_GLANCE]
    return dict(zip(rows.tolist(), cells.take(rows).to_pylist(), strict=True))


def _plausible(readings: Sequence[Reading], texts: list[str]) -> list[Reading]:
    """Those that may take most of these values. The others cannot take all."""
    verdicts = {}
    for pattern in {reading.pattern for reading in readings}:
        matches = filter(re.compile(pattern).fullmatch, texts)
        verdicts[pattern] = 2 * len(list(matches)) >= len(texts)
    return [reading for reading in readings if verdicts[reading.pattern]]


def _results(cells: pa.Array, readings: Sequence[Reading]) -> dict[Reading, Values]:
    """Each reading's values, without the work whose outcome is already certain."""
    results: dict[Reading, Values] = {}
    small_integers = None
    zoned: dict[str, bool] = {}
    for reading in readings:
        if small_integers and isinstance(reading, Numbers):
            results[reading] = small_integers
            continue
        if small_integers and reading.style != AS_GIVEN:
            continue
        is_zoned = getattr(reading.type, "tz", None) is not None
        if zoned.get(reading.style, is_zoned) != is_zoned:
            continue
        if _hopeless(cells, reading):
            continue
        results[reading] = found = reading.read(cells)
        if len(found.misfits):
            continue
        zoned[reading.style] = is_zoned
        if reading is INTEGERS:
            low, high = (bound.as_py() for bound in pc.min_max(found.array).values())
            small_integers = found if max(-low, high) <= EXACT_IN_A_FLOAT else None
    return results


def _hopeless(cells: pa.Array, reading: Reading) -> bool:
    """Whether the first rows of a long column mostly refuse the reading."""
    if reading.declared or len(cells) < 5000:
        return False
    array, misfits = reading.read(cells[:100])
    return len(misfits) > len(array) - array.null_count
