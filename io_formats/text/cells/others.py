"""Booleans, and the types that are read only when the user names them."""

import base64
import re
from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from io_formats.text.cells.reading import Reading, cast_each, matching

PLACES = {"s": 0, "ms": 3, "us": 6, "ns": 9}
"""The digits after the seconds, by unit."""


@dataclass(frozen=True, eq=False)
class Booleans(Reading):
    @property
    def pattern(self) -> str:
        return "(?i:true|false)"

    def _all_plain(self, cells: pa.Array) -> pa.Array | None:
        array = _by_pairs(cells, ["false", "true", "False", "True", "FALSE", "TRUE"])
        return array if array.null_count == cells.null_count else None

    def _each(self, cells: pa.Array) -> pa.Array:
        further = ["0", "1", "f", "t", "no", "yes", "n", "y"] if self.declared else []
        return _by_pairs(pc.ascii_lower(cells), ["false", "true", *further])


def _by_pairs(cells: pa.Array, spellings: list[str]) -> pa.Array:
    return pa.array([False, True] * (len(spellings) // 2)).take(
        pc.index_in(cells, pa.array(spellings))
    )


@dataclass(frozen=True, eq=False)
class Times(Reading):
    def _each(self, cells: pa.Array) -> pa.Array:
        clock = matching(cells, r"\d?\d:\d\d(?::\d\d(?:\.\d+)?)?")
        clock = pc.replace_substring_regex(clock, r"^(\d):", r"0\1:")
        instants = pc.binary_join_element_wise("1970-01-01", clock, " ")
        return cast_each(instants, pa.timestamp(self.type.unit)).cast(self.type)


@dataclass(frozen=True, eq=False)
class Durations(Reading):
    """Seconds in the notation of ISO 8601, such as PT90.5S."""

    def _each(self, cells: pa.Array) -> pa.Array:
        return pa.array([self._ticks(cell) for cell in cells.to_pylist()], self.type)

    def _ticks(self, cell: str | None) -> int | None:
        if not (found := re.fullmatch(r"(-?)PT(\d{1,19}(?:\.\d{1,9})?)S", cell or "")):
            return None
        ticks = Decimal(found[1] + found[2]).scaleb(PLACES[self.type.unit])
        return int(ticks) if ticks == int(ticks) and abs(ticks) < 2**63 else None


@dataclass(frozen=True, eq=False)
class Bytes(Reading):
    """Base64."""

    def _present(self, cells: pa.Array) -> pa.Array:
        return cells

    def _each(self, cells: pa.Array) -> pa.Array:
        digit = "[A-Za-z0-9+/]"
        texts = matching(cells, f"(?:{digit}{{4}})*(?:{digit}{{2}}==|{digit}{{3}}=)?").to_pylist()
        decoded = [None if text is None else base64.b64decode(text) for text in texts]
        return cast_each(pa.array(decoded, pa.binary()), self.type)


@dataclass(frozen=True, eq=False)
class Texts(Reading):
    """Text as it stands, where the type is text; where it is null, nothing fits."""

    def _all_plain(self, cells: pa.Array) -> pa.Array | None:
        if cells.type == self.type:
            return cells
        return None if types.is_null(self.type) else cells.cast(self.type)

    def _each(self, cells: pa.Array) -> pa.Array:
        return pa.nulls(len(cells))
