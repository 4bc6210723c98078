"""Which buckets go to which reduce task, decided once the maps have told their sizes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from framemr.shuffle.blocks import Block
from framemr.tables.grouping import Codes
from framemr.tables.keys import hash_keys
from framemr.tables.layout import key_table


def buckets_by_hash(table: pa.Table, count: int, salt: int = 0) -> Codes:
    """`count` is a power of two."""
    hashes = hash_keys(key_table(table), salt)
    hashes >>= np.uint64(65 - count.bit_length())
    return Codes(hashes.view(np.int64), count)


@dataclass(frozen=True)
class Census:
    """What one map task put into each bucket that it used."""

    buckets: np.ndarray
    rows: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, blocks: Sequence[Block]) -> Census:
        rows = np.diff(sum((block.row_edges for block in blocks), np.zeros(1, np.int64)))
        sizes = np.diff(sum((block.byte_edges for block in blocks), np.zeros(1, np.int64)))
        used = np.flatnonzero(rows)
        return cls(used.astype(np.int32), rows[used], sizes[used])


@dataclass(frozen=True)
class Share:
    """The buckets of one reduce task, and what they must be found to hold."""

    number: int
    start: int
    stop: int
    rows: int
    size: int


@dataclass(frozen=True)
class Plan:
    shares: Sequence[Share]
    """In the order of their buckets. None is empty."""
    censuses: Sequence[Census]
    """By map task."""

    @classmethod
    def of(cls, censuses: Sequence[Census], buckets: int, reducers: int) -> Plan:
        rows, sizes = np.zeros(buckets, np.int64), np.zeros(buckets, np.int64)
        for census in censuses:
            rows[census.buckets] += census.rows
            sizes[census.buckets] += census.sizes
        spans = [span for span in _even_spans(sizes, reducers) if rows[slice(*span)].any()]
        shares = [
            Share(number, start, stop, int(rows[start:stop].sum()), int(sizes[start:stop].sum()))
            for number, (start, stop) in enumerate(spans)
        ]
        return cls(shares, censuses)

    def shares_fed_by(self, map_task: int) -> np.ndarray:
        stops = np.array([share.stop for share in self.shares])
        return np.unique(np.searchsorted(stops, self.censuses[map_task].buckets, side="right"))


def _even_spans(sizes: np.ndarray, count: int) -> list[tuple[int, int]]:
    """At most `count` runs of buckets. After a heavy bucket, the rest is shared out anew."""
    totals = np.concatenate([[0], sizes.cumsum()])
    edges = [0]
    for left in range(count, 0, -1):
        before = totals[edges[-1]]
        if before == totals[-1]:
            break
        goal = before + (totals[-1] - before) / left
        stop = int(np.searchsorted(totals, goal))
        nearer_without_last = totals[stop] - goal > goal - totals[stop - 1]
        edges.append(stop - 1 if nearer_without_last and totals[stop - 1] > before else stop)
    return list(pairwise(edges))
