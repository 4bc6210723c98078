"""A reduce task's rows, a few buckets at a time, so that each batch holds whole groups and fits."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa

from framemr.errors import GroupTooLargeError
from framemr.shuffle.blocks import Block, MemoryBlock
from framemr.shuffle.budget import SMALL_PIECE, Budget
from framemr.shuffle.plan import buckets_by_hash
from framemr.shuffle.store import Store
from framemr.tables.keys import describe_key, hash_keys
from framemr.tables.layout import Layout, key_table
from io_formats.binary.native_part import has_dictionary

_SMALLER_BUCKETS = 64
_FEW_PIECES = 32
_JOINABLE_BYTES = 1 << 28
"""Far below what one array can hold."""


@dataclass(frozen=True)
class Batcher:
    layouts: Sequence[Layout]
    """By source, with the same keys."""
    budget: Budget
    store: Store

    def batches(
        self, blocks: Sequence[Block], start: int, stop: int, totals: Counter[str], depth: int = 0
    ) -> Iterator[list[pa.Table]]:
        """One table for each source; the rows of a key are in input order."""
        edges = np.sum([block.byte_edges[start : stop + 1] for block in blocks], axis=0)
        first, last = 0, stop - start
        while first < last:
            fitting = np.searchsorted(edges, edges[first] + self.budget.chunk, side="right") - 1
            end = max(int(fitting), first + 1)
            size = int(edges[end] - edges[first])
            span = start + first, start + end
            if size > self.budget.bucket and not self._is_one_group(blocks, span[0], size):
                smaller = self._split(blocks, span[0], depth + 1)
                totals["spilled_bytes"] += size
                yield from self.batches(smaller, 0, _SMALLER_BUCKETS, totals, depth + 1)
            elif size:
                yield [self._gather(source, blocks, *span) for source in range(len(self.layouts))]
            first = end

    def _pieces(
        self, blocks: Sequence[Block], start: int, stop: int
    ) -> Iterator[tuple[int, pa.Table]]:
        for block in blocks:
            if block.rows(start, stop):
                yield block.source, self.layouts[block.source].conform(block.read(start, stop))

    def _gather(self, source: int, blocks: Sequence[Block], start: int, stop: int) -> pa.Table:
        own = [block for block in blocks if block.source == source]
        layout = self.layouts[source]
        pieces = [block.read(start, stop) for block in own if block.rows(start, stop)]
        if not pieces:
            return layout.empty_table()
        size = sum(int(block.byte_edges[stop] - block.byte_edges[start]) for block in own)
        if len(pieces) > _FEW_PIECES and size < min(len(pieces) * SMALL_PIECE, _JOINABLE_BYTES):
            pieces = list(_joined(pieces))
        return pa.concat_tables(map(layout.conform, pieces))

    def _is_one_group(self, blocks: Sequence[Block], bucket: int, size: int) -> bool:
        """Whether a single key is what makes the bucket large, so that splitting would not help."""
        fullest = max(blocks, key=lambda block: block.rows(bucket, bucket + 1))
        ((_, sample),) = self._pieces([fullest], bucket, bucket + 1)
        hashes = hash_keys(key_table(sample))
        # A key with over half of the rows is at the median.
        row = int(np.argpartition(hashes, len(hashes) // 2)[len(hashes) // 2])
        rows, others = 0, 0.0
        for _, table in self._pieces(blocks, bucket, bucket + 1):
            matches = int(np.count_nonzero(hash_keys(key_table(table)) == hashes[row]))
            rows += matches
            others += table.nbytes * (1 - matches / len(table))
        if others > self.budget.bucket / 2:
            return False
        if size - others > self.budget.group:
            raise GroupTooLargeError(
                f"The group of key {describe_key(key_table(sample), row)} has {rows:,} rows and "
                f"takes {(size - others) / 1e6:,.0f} MB; with this memory_limit one group may take "
                f"{self.budget.group / 1e6:,.0f} MB. Add a combiner or use aggregate, drop columns "
                "in the map, add a column to the key, or raise memory_limit."
            )
        return True

    def _split(self, blocks: Sequence[Block], bucket: int, salt: int) -> list[Block]:
        return [
            self.store.spill(
                MemoryBlock.cut(source, table, buckets_by_hash(table, _SMALLER_BUCKETS, salt))
            )
            for source, table in self._pieces(blocks, bucket, bucket + 1)
        ]


def _joined(pieces: Sequence[pa.Table]) -> Iterator[pa.Table]:
    """Like pieces as one, which saves each later step its cost per array."""
    for (schema, _), alike in groupby(pieces, lambda piece: (piece.schema, piece.schema.metadata)):
        # Categories may differ, and only the layout knows their order.
        if any(map(has_dictionary, schema.types)):
            yield from alike
        else:
            yield pa.concat_tables(alike).combine_chunks()
