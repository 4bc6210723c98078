"""How two results differ, in any row order and apart from the rounding of floats."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from framemr.errors import KeyValError
from framemr.jobs.records.cells import to_cells
from framemr.preview import printable
from framemr.tables.layout import concat
from io_formats import SchemaError
from io_formats.pickling import dumps
from io_formats.schema import leaf_types

Results = Mapping[str | None, pa.Table]
"""By the name of the output."""

_SHOWN_ROWS = 5
_SHOWN_COLUMNS = 8
_DOUBLE_ROUNDING = 1e-8
_SINGLE_ROUNDING = 1e-4


@dataclass(frozen=True)
class Comparison:
    noise: float
    """What may be left of a float sum that should cancel out."""

    @classmethod
    def for_input(cls, tables: Iterable[pa.Table]) -> Comparison:
        floats = [c for table in tables for c in table.columns if pa.types.is_floating(c.type)]
        noises = []
        for values in (np.abs(column.to_numpy()) for column in floats):
            largest = float(values[np.isfinite(values)].max(initial=0))
            noises.append(largest * (1e-12 if values.dtype == np.float64 else 1e-5))
        return cls(max(noises, default=1e-12))

    def difference(self, expected: Results, found: Results) -> str | None:
        """The first rows that differ, as text."""
        for name in expected:
            if text := self._between(expected[name], found[name]):
                return text if name is None else f"In the output {name!r}:\n{text}"
        return None

    def _between(self, expected: pa.Table, found: pa.Table) -> str | None:
        if expected.equals(found, check_metadata=True) or not (len(expected) or len(found)):
            return None
        try:
            filled = [table for table in (expected, found) if len(table)]
            both = concat(filled, ["the expected rows", "those found"][: len(filled)])
        except (KeyValError, SchemaError) as error:
            return str(error)
        leaves = {leaf for t in filled for type_ in t.schema.types for leaf in leaf_types(type_)}
        rounding = _SINGLE_ROUNDING if leaves & {pa.float32(), pa.float16()} else _DOUBLE_ROUNDING
        rows = list(zip(*map(to_cells, both.columns), strict=True))
        missing, extra = self._unmatched(rows, len(expected), rounding)
        if not missing and not extra:
            return None
        sides = [sorted((rows[row] for row in own), key=_in_order) for own in (missing, extra)]
        columns = _telling_columns(*(side[:_SHOWN_ROWS] for side in sides))
        lines = []
        titles = ("Expected but not found", "Found but not expected")
        for title, table, side in zip(titles, (expected, found), sides, strict=True):
            lines.append(f"{title}: {len(side):,} of {len(table):,}")
            for row in side[:_SHOWN_ROWS]:
                cells = (f"{both.column_names[c]}={row[c]!r:.60}" for c in columns)
                lines.append("  " + printable(", ".join(cells)))
        return "\n".join(lines)

    def _unmatched(
        self, rows: list[tuple[Any, ...]], first_found: int, rounding: float
    ) -> tuple[list[int], list[int]]:
        # Rows that agree in all but their floats, and among them those that agree exactly.
        alike: dict[Hashable, dict[tuple[float, ...], tuple[list[int], list[int]]]]
        alike = defaultdict(lambda: defaultdict(lambda: ([], [])))
        for row, cells in enumerate(rows):
            floats: list[float] = []
            alike[_exact_part(cells, floats)][tuple(floats)][row >= first_found].append(row)
        missing, extra = [], []
        for equal in alike.values():
            wanted = [(f, row) for f, (own, other) in equal.items() for row in own[len(other) :]]
            offered = [(f, row) for f, (other, own) in equal.items() for row in own[len(other) :]]
            if not wanted and not offered:
                continue
            offered.sort()
            offers, free = np.array([f for f, _ in offered]), np.ones(len(offered), bool)
            for own, row in sorted(wanted):
                close = np.isclose(offers, own, rounding, self.noise).all(-1) if offered else False
                if (matches := np.flatnonzero(free & close)).size:
                    free[matches[0]] = False
                else:
                    missing.append(row)
            extra += [offered[position][1] for position in np.flatnonzero(free)]
        return missing, extra


def _exact_part(cell: Any, floats: list[float]) -> Hashable:
    """The cell without its floats, which go to `floats`."""
    match cell:
        case np.ndarray() | np.generic():
            return _exact_part(cell.tolist(), floats)
        case float() if math.isnan(cell):
            return None
        case float():
            floats.append(cell)
            return float
        case list() | tuple():
            return tuple(_exact_part(item, floats) for item in cell)
        case Mapping():
            return tuple((key, _exact_part(cell[key], floats)) for key in sorted(cell, key=repr))
        case Set():
            return frozenset(cell)
    has_equality = cell is None or type(cell).__hash__ not in (None, object.__hash__)
    exact: Hashable = cell if has_equality else dumps(cell)
    return exact


def _in_order(row: tuple[Any, ...]) -> list[tuple[bool, Any]]:
    return [(True, c) if isinstance(c, int | float) else (False, repr(c)) for c in row]


def _telling_columns(expected: list[tuple[Any, ...]], found: list[tuple[Any, ...]]) -> list[int]:
    """Of a wide table: the first two, then those in which these rows differ."""

    def agrees(column: int) -> bool:
        return [repr(row[column]) for row in expected] == [repr(row[column]) for row in found]

    columns = range(len((expected or found)[0]))
    return sorted(sorted(columns, key=lambda c: c >= 2 and agrees(c))[:_SHOWN_COLUMNS])
