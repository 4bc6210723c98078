"""A join with no shuffle: every map task looks its rows up in the whole of a small side."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from framemr.engine.job import Job
from framemr.engine.scout import Scout
from framemr.jobs.join.kinds import LEFT, RIGHT, Kind
from framemr.jobs.join.pairs import Joiner, Partners
from framemr.jobs.join.sides import Keyed, Side, united_key, without_null_keys
from framemr.steps.step import Chunk, Map, Result, Rows
from framemr.tables.arrays import take
from framemr.tables.grouping import first_rows
from framemr.tables.keys import comparable, hash_keys
from framemr.tables.layout import concat
from io_formats.shape import Shape

_ALWAYS_SMALL, _SMALL_SHARE = 4 * 2**20, 16
"""With sides more alike, the shuffle is faster: its batches fit in the processor's caches."""
_LARGEST_SIDE = 128 * 2**20
"""One thread reads and indexes it while the others wait."""
_MEMORY_PER_BYTE = 16
"""The index of narrow rows takes several times what they do."""


def broadcast(job: Job, scout: Scout, kind: Kind, maps: list[Keyed]) -> Job | None:
    """The job without a shuffle, if a side is small enough.

    What a user's map returns may differ in columns from call to call, and the names of a result's
    columns depend on all of them. So such sides take the shuffle, which unites them first.
    """
    sides = [
        side for side in (RIGHT, LEFT) if kind.may_broadcast(side) and scout.inputs[side].scans
    ]
    small = min(sides, key=scout.size, default=None)
    worth_it = max((scout.size(LEFT) + scout.size(RIGHT)) // _SMALL_SHARE, _ALWAYS_SMALL)
    most = min(worth_it, _LARGEST_SIDE, scout.backend.memory // _MEMORY_PER_BYTE)
    if small is None or scout.size(small) > most or any(step.runs_python for step in maps):
        return None
    tables, size = [], 0
    for table in scout.tables(small, scout.budget.chunk):
        if (size := size + table.nbytes) > most:
            return None
        tables.append(table)
    keyed = [
        result.table
        for table in tables or [scout.layout(small).empty_table()]
        for result in maps[small].apply(Chunk([Rows(table)]))
    ]
    if not keyed:
        return None
    whole = concat(keyed, "one of the inputs")
    index = _Index(Rows(without_null_keys(whole).combine_chunks()))
    if not index.hashes.is_unique:
        return None
    large = LEFT + RIGHT - small
    steps = {
        small: _Skip(),
        large: _LookUp(maps[large], index, Joiner(kind, large, scout.budget.chunk)),
    }
    sources = [replace(source, map=steps[number]) for number, source in enumerate(job.sources)]
    return replace(job, sources=sources, reducer=None)


class _Index:
    """Finds keys by their hash, which is the same in any type, and then compares them.

    It travels as its rows alone. Two of its own keys with one hash would make it unusable.
    """

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        side = Side.of(rows.table)
        self.partners = Partners.of(side, rows.ids)
        self._keys = take(side.keys, first_rows(rows.ids))
        self.key = Shape.of(self._keys)
        self.hashes = pd.Index(hash_keys(self._keys))
        # pandas builds its hash table on first use, which is not safe on several threads.
        self.hashes.get_indexer_for(np.zeros(1, np.uint64))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Index, (self._rows,)

    def groups(self, keys: pa.Table, united: Shape) -> np.ndarray:
        """For keys in the united types; -1 where there is no such group."""
        groups = self.hashes.get_indexer(hash_keys(keys))
        if not len(self._keys):
            return groups
        found = united.conform(take(self._keys, groups.clip(min=0)))
        for name in keys.column_names:
            equal = pc.equal(comparable(keys[name], name), comparable(found[name], name))
            if equal.true_count < len(equal):
                groups[~equal.fill_null(False).to_numpy(zero_copy_only=False)] = -1
        return groups


@dataclass(frozen=True)
class _LookUp(Map):
    keyed: Keyed
    index: _Index
    joiner: Joiner

    def apply(self, chunk: Chunk) -> Iterator[Result]:
        for result in self.keyed.apply(chunk):
            side = Side.of(result.table)
            shapes = [Shape.of(side.keys), self.index.key]
            key = united_key(*(shapes if self.joiner.leading == LEFT else reversed(shapes)))
            side = side.with_key(key)
            groups = self.index.groups(side.keys, key)
            yield from map(Result, self.joiner.rows(side, groups, self.index.partners))


@dataclass(frozen=True)
class _Skip(Map):
    """The small side is still read as an input, so that its bad lines and stats are reported."""

    def apply(self, chunk: Chunk) -> Iterable[Result]:
        return ()
