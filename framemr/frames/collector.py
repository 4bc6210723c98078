"""The small results of many per-key calls, gathered into a few tables."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from framemr.frames.convert import to_table
from framemr.frames.keyval import KeyVal, sides
from framemr.frames.objects import objects_to_arrow
from framemr.frames.returns import pair_for_key
from framemr.frames.sides import Side
from framemr.tables.arrays import take
from framemr.tables.layout import pack

_MOST_FRAMES = 2048
"""Each frame takes kilobytes, and pandas slows down with many live views of one block."""


@dataclass
class _Alike:
    """Results with the same columns and dtypes, which therefore join without loss."""

    keys: list[Any] = field(default_factory=list)
    """Sides, or the numbers of groups whose key was kept."""
    vals: list[Side] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)


class Collector:
    def __init__(self, keys: pa.Table, key_frame: pd.DataFrame, like: pa.Schema) -> None:
        """`keys` and `key_frame` hold one row per group."""
        self._keys, self._key_frame, self._like = keys, key_frame, like
        self._key_names = key_frame.columns
        self._key_lists = [column.tolist() for _, column in key_frame.items()]
        self._alike: dict[Hashable, _Alike] = {}
        self._frames = 0
        self._tables: list[pa.Table] = []

    def add(self, group: int, k: pd.DataFrame, result: Any) -> None:
        """What the call for this group returned. A bare value keeps the group's key."""
        if bare := not isinstance(result, KeyVal):
            if not self._is_unchanged(k, group):
                k = self._key_frame.iloc[group : group + 1].reset_index(drop=True)
            result = pair_for_key(result, k)
        key, val = sides(result)
        rows = len(val) if isinstance(val, pd.DataFrame) else result.rows
        kept = bare or (key is k and self._is_unchanged(k, group))
        signature = ("kept" if kept else _signature(key), _signature(val))
        if (alike := self._alike.get(signature)) is None:
            alike = self._alike[signature] = _Alike()
        alike.keys.append(group if kept else self._held(key))
        alike.vals.append(self._held(val))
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
            if (
                now is not before
                and (now == before) is not True
                and (now == before) is not np.True_
            ):
                return False
        return True

    def _held(self, side: Side | None) -> Side | None:
        """Safe from what the function does to its own frame in a later call."""
        if not isinstance(side, pd.DataFrame):
            return side
        self._frames += 1
        return side.copy(deep=False)

    def _flush(self) -> None:
        for alike in self._alike.values():
            lengths = np.array(alike.lengths)
            first = alike.keys[0]
            if isinstance(first, int):
                key = take(self._keys, np.repeat(alike.keys, lengths))
            else:
                key = None if first is None else self._joined(alike.keys, lengths)
            self._tables.append(pack(key, self._joined(alike.vals, lengths)))
        self._alike, self._frames = {}, 0

    def _joined(self, parts: list[Any], lengths: np.ndarray) -> pa.Table:
        if isinstance(parts[0], dict):
            table = pa.table(
                {name: objects_to_arrow([row[name] for row in parts]) for name in parts[0]}
            )
            held = np.ones(len(parts), np.int64)
        else:
            table = to_table(pd.concat(parts, ignore_index=True), self._like)
            held = np.array([len(part) for part in parts])
        if np.array_equal(held, lengths):
            return table
        repeats = np.where(held == lengths, 1, lengths)
        return take(table, np.repeat(np.arange(held.sum()), np.repeat(repeats, held)))


def _signature(side: Side | None) -> Hashable:
    if isinstance(side, pd.DataFrame):
        return tuple(side.columns.tolist()), tuple(side.dtypes.tolist())
    return side if side is None else tuple(side)
