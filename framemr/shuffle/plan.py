"""Which buckets go to which reduce task, decided once the maps have told their sizes."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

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


def census_of(blocks: Iterable[Block]) -> Any:
    """The rows and the bytes before each edge between buckets; 0 without blocks. These add up."""
    return sum(np.stack([block.row_edges, block.byte_edges]) for block in blocks)


@dataclass(frozen=True)
class Share:
    """The buckets of one reduce task, and what they must be found to hold."""

    number: int
    start: int
    stop: int
    rows: int
    size: int


def share_out(census: np.ndarray, reducers: int, *, by_size: bool) -> list[Share]:
    """At most `reducers` shares with about as many bytes or buckets, in order. None is empty."""
    rows, sizes = census
    spans = _even_spans(sizes if by_size else np.arange(len(rows)), reducers)
    spans = [(start, stop) for start, stop in spans if rows[stop] > rows[start]]
    return [
        Share(number, start, stop, int(rows[stop] - rows[start]), int(sizes[stop] - sizes[start]))
        for number, (start, stop) in enumerate(spans)
    ]


def _even_spans(totals: np.ndarray, count: int) -> list[tuple[int, int]]:
    """At most `count` runs of buckets. After a heavy bucket, the rest is shared out anew."""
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
