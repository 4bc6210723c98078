"""The small results of many per-key calls, gathered into a few tables."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from framemr.frames.convert import to_table
from framemr.frames.keyval import KeyVal, keyval_of, means_the_same_for_any_key, sides
from framemr.frames.objects import rows_to_table
from framemr.frames.returns import pair_for_key
from framemr.frames.sides import SCALARS, Side, names_of
from framemr.tables.arrays import take
from framemr.tables.layout import pack
from io_formats.pickled import PICKLED

_MOST_FRAMES = 2048
"""Each frame takes kilobytes, and pandas slows down with many live views of one block."""


@dataclass
class _Alike:
    """Results with the same columns and dtypes, which therefore join without loss."""

    keys: list[Any] = field(default_factory=list)
    """Sides, or the numbers of groups whose key was kept."""
    vals: list[Side] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)

    def by_types(self) -> list[_Alike]:
        """Split by the types of the scalars."""
        kinds: defaultdict[tuple[type, ...], _Alike] = defaultdict(_Alike)
        for key, val, length in zip(self.keys, self.vals, self.lengths, strict=True):
            rows = (side for side in (key, val) if isinstance(side, dict))
            kind = kinds[tuple(type(cell) for row in rows for cell in row.values())]
            kind.keys.append(key)
            kind.vals.append(val)
            kind.lengths.append(length)
        return list(kinds.values())


@lru_cache(maxsize=256)
def _is_plain_row(names: tuple[Any, ...], cells: tuple[type, ...]) -> bool:
    return all(isinstance(name, str) for name in names) and all(
        issubclass(cell, SCALARS) for cell in cells
    )


class Collector:
    def __init__(self, keys: pa.Table, key_frame: pd.DataFrame, like: pa.Schema) -> None:
        """`keys` and `key_frame` hold one row per group."""
        self._keys, self._key_frame, self._like = keys, key_frame, like
        self._key_names = key_frame.columns
        self._key_lists = [column.tolist() for _, column in key_frame.items()]
        self._alike: dict[Hashable, _Alike] = {}
        self._frames = 0
        self._tables: list[pa.Table] = []

    def add(self, group: int, k: pd.DataFrame | None, result: Any) -> None:
        """What the call for this group returned. A bare value keeps the group's key."""
        val: Side
        if isinstance(result, KeyVal):
            key, val, rows = sides(result)
            kept = isinstance(key, pd.DataFrame) and self._is_unchanged(key, group)
        elif type(result) is dict and _is_plain_row((*result,), (*map(type, result.values()),)):
            kept, val, rows = True, result.copy(), 1
        elif isinstance(result, SCALARS):
            kept, val, rows = True, {"val": result}, 1
        elif means_the_same_for_any_key(result):
            kept, (_, val, rows) = True, sides(keyval_of(None, result))
        else:
            if k is None or not self._is_unchanged(k, group):
                k = self._key_frame.iloc[group : group + 1].reset_index(drop=True)
            kept, (_, val, rows) = True, sides(pair_for_key(result, k))
        signature = ("kept" if kept else self._signature(key), self._signature(val))
        if (alike := self._alike.get(signature)) is None:
            alike = self._alike[signature] = _Alike()
        alike.keys.append(group if kept else key)
        alike.vals.append(val)
        alike.lengths.append(rows)
        if self._frames >= _MOST_FRAMES:
            self._flush()

    def tables(self) -> list[pa.Table]:
        self._flush()
        return self._tables

    def _is_unchanged(self, k: pd.DataFrame, group: int) -> bool:
        if len(k) != 1 or not k.columns.is_(self._key_names):
            return False
        for position, cells in enumerate(self._key_lists):
            now, before = k.iat[0, position], cells[group]
            if now is before:
                continue
            equal = now == before
            same_zone = getattr(now, "tzinfo", None) is getattr(before, "tzinfo", None)
            if not (same_zone and (equal is True or equal is np.True_)):
                return False
        return True

    def _signature(self, side: Side | None) -> Hashable:
        if not isinstance(side, pd.DataFrame):
            return side if side is None else tuple(side)
        self._frames += 1
        return names_of(side), tuple(side.dtypes.tolist())

    def _flush(self) -> None:
        for alike in self._alike.values():
            table = self._table(alike)
            # Text for one key and a number for another is an error, not a column of objects.
            kinds = alike.by_types() if PICKLED in table.schema.types else [alike]
            self._tables += map(self._table, kinds) if len(kinds) > 1 else [table]
        self._alike, self._frames = {}, 0

    def _table(self, alike: _Alike) -> pa.Table:
        lengths, first = np.array(alike.lengths), alike.keys[0]
        if isinstance(first, int):
            key = take(self._keys, np.repeat(alike.keys, lengths))
        else:
            key = None if first is None else self._joined(alike.keys, lengths)
        return pack(key, self._joined(alike.vals, lengths))

    def _joined(self, parts: list[Any], lengths: np.ndarray) -> pa.Table:
        if isinstance(parts[0], dict):
            table, held = rows_to_table(parts), np.ones(len(parts), np.int64)
        else:
            table = to_table(pd.concat(parts, ignore_index=True), self._like)
            held = np.array([len(part) for part in parts])
        if np.array_equal(held, lengths):
            return table
        repeats = np.where(held == lengths, 1, lengths)
        return take(table, np.repeat(np.arange(held.sum()), np.repeat(repeats, held)))
