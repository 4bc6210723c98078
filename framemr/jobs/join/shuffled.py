"""The reducers of a join whose sides both go through the shuffle."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from framemr.jobs.join.kinds import LEFT, RIGHT, Kind
from framemr.jobs.join.pairs import Joiner, Partners, paired
from framemr.jobs.join.sides import Side, united_key, without_null_groups
from framemr.steps.functions import call_per_key, group_spans
from framemr.steps.step import Chunk, ChunkRows, Reducer, Result, Rows
from framemr.tables.arrays import take
from framemr.tables.grouping import Codes, group_rows, key_codes, stable_order
from framemr.tables.layout import key_table
from io_formats.shape import Shape


def _group_ids(sides: Sequence[Rows]) -> list[Codes]:
    """For each side, numbers that are equal where keys are, across the sides too."""
    codes = key_codes(pa.concat_tables(key_table(rows.table) for rows in sides))
    ids, count = codes
    if count > len(ids):
        # With few rows to a key, sorting is faster than the hashing in `dense`.
        order, starts = group_rows(codes)
        ids, count = np.empty_like(ids), len(starts)
        numbers = np.repeat(np.arange(count), np.diff(starts, append=len(ids)))
        ids[slice(None) if order is None else order] = numbers
    return [Codes(own, count) for own in np.split(ids, [len(sides[LEFT].table)])]


@dataclass(frozen=True)
class PairRows(Reducer):
    """The default join, over many keys at once."""

    kind: Kind
    window_bytes: int

    def apply(self, chunk: Chunk) -> Iterator[Result]:
        left, right = (Side.shuffled(rows.table) for rows in chunk.sides)
        if len(left) or len(right):
            ids = _group_ids(chunk.sides)
        else:
            # With no rows in the shuffle, it has not united the keys.
            key = united_key(Shape.of(left.keys), Shape.of(right.keys))
            left, right = left.with_key(key), right.with_key(key)
            ids = [Codes(np.empty(0, np.int64), 0)] * 2
        joiner = Joiner(self.kind, LEFT, self.window_bytes)
        yield from map(Result, joiner.rows(left, ids[LEFT].values, Partners.of(right, ids[RIGHT])))
        if self.kind.unmatched[RIGHT]:
            on_the_left = np.zeros(ids[LEFT].bound, bool)
            on_the_left[ids[LEFT].values] = True
            alone = np.flatnonzero(~on_the_left[ids[RIGHT].values])
            yield Result(paired(right.take(alone), RIGHT, left, np.full(len(alone), -1)))


@dataclass(frozen=True)
class ReduceBothSides(Reducer):
    """A user's `reduce(k, left, right)`, for the keys that the kind of join keeps."""

    function: Callable[..., Any]
    kind: Kind
    runs_python = True
    chunks_show = False

    def chunks(self, sides: Sequence[Rows], chunk_rows: ChunkRows) -> Iterator[Chunk]:
        ids = _group_ids(sides)
        left, right = sizes = [np.bincount(own.values, minlength=own.bound) for own in ids]
        kind = self.kind
        kept = np.select([right == 0, left == 0], kind.unmatched, kind.matched)
        kept &= left + right > 0  # Some numbers belong to no key.
        tables = []
        for rows, own in zip(sides, ids, strict=True):
            order = stable_order(own)
            order = np.arange(len(own.values)) if order is None else order
            tables.append(take(without_null_groups(rows.table), order[kept[own.values[order]]]))
        edges = [np.append(0, own[kept].cumsum()) for own in sizes]
        row_bytes = sum(table.nbytes for table in tables) / max(sum(map(len, tables)), 1)
        for first, stop in group_spans(edges[LEFT] + edges[RIGHT], lambda: chunk_rows(row_bytes)):
            yield Chunk(
                [
                    Rows(table[own[first] : own[stop]], rows.masked, own[first:stop] - own[first])
                    for rows, table, own in zip(sides, tables, edges, strict=True)
                ]
            )

    def apply(self, chunk: Chunk) -> list[Result]:
        left, right = chunk.sides
        assert left.starts is not None and right.starts is not None
        on_the_left = np.diff(left.starts, append=len(left.table)) > 0
        keys = pa.concat_tables([key_table(left.table), key_table(right.table)])
        rows = np.where(on_the_left, left.starts, right.starts + len(left.table))
        return call_per_key(self.function, chunk.sides, take(keys, rows), "reduce")
