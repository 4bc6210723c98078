"""Blocks: rows of one map task in the order of their buckets, in memory or on disk."""

import os
import uuid
import weakref
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from framemr.errors import LostDataError
from framemr.tables.arrays import (
    empty_batch,
    from_bytes,
    has_offsets,
    single_array,
    take,
    text_offsets,
    to_bytes,
)
from framemr.tables.grouping import Codes, stable_order


class Block(ABC):
    """Its arrays have an entry for each edge between buckets, and count from the first bucket."""

    def __init__(self, source: int, row_edges: np.ndarray, byte_edges: np.ndarray) -> None:
        self.source, self.row_edges, self.byte_edges = source, row_edges, byte_edges

    def rows(self, start: int, stop: int) -> int:
        return int(self.row_edges[stop] - self.row_edges[start])

    @property
    def size(self) -> int:
        return int(self.byte_edges[-1])

    @abstractmethod
    def read(self, start: int, stop: int) -> pa.Table:
        """The rows of these buckets."""


class MemoryBlock(Block):
    def __init__(self, source: int, row_edges: np.ndarray, table: pa.Table) -> None:
        super().__init__(source, row_edges, _byte_edges(table, row_edges))
        self.table = table

    @classmethod
    def cut(cls, source: int, table: pa.Table, buckets: Codes) -> MemoryBlock:
        """From rows and the bucket of each. Rows of one bucket keep their order."""
        order = stable_order(buckets)
        edges = np.zeros(buckets.bound + 1, np.int64)
        np.cumsum(np.bincount(buckets.values, minlength=buckets.bound), out=edges[1:])
        # Rows that are in order already may be a slice, which would pin its whole parent.
        return cls(source, edges, take(table, np.arange(len(table)) if order is None else order))

    def read(self, start: int, stop: int) -> pa.Table:
        return self.table.slice(self.row_edges[start], self.rows(start, stop))

    def only(self, start: int, stop: int) -> MemoryBlock:
        """With these buckets alone, numbered from 0."""
        edges = self.row_edges[start : stop + 1]
        return MemoryBlock(self.source, edges - edges[0], self.read(start, stop))

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (self.source, self.row_edges, to_bytes(self.table))

    def __sizeof__(self) -> int:
        return self.size


def _arrive(source: int, row_edges: np.ndarray, data: pa.Buffer) -> MemoryBlock:
    return MemoryBlock(source, row_edges, from_bytes(data))


def _byte_edges(table: pa.Table, row_edges: np.ndarray) -> np.ndarray:
    """Exact for text, whose length may go with the key; even for the rest."""
    text = np.zeros(len(row_edges), np.int64)
    for column in table.columns:
        if has_offsets(column.type):
            offsets = text_offsets(single_array(column))[row_edges]
            text += offsets - offsets[0]
    per_row = max((table.nbytes - text[-1]) / max(len(table), 1), 1.0)
    return text + (row_edges * per_row).astype(np.int64)


class SpilledBlock(Block):
    """An Arrow stream with a batch for each bucket. Checksums stay in memory."""

    def __init__(self, block: MemoryBlock, folder: str) -> None:
        super().__init__(block.source, block.row_edges, block.byte_edges)
        self._path = os.path.join(folder, f"{uuid.uuid4().hex}.spill")
        weakref.finalize(self, _remove, self._path)
        self._header = _stream_header(block.table)
        lengths = np.zeros(len(self.row_edges), np.int64)
        self._checksums = np.zeros(len(lengths) - 1, np.uint64)
        columns = [single_array(column) for column in block.table.columns]
        batch = pa.RecordBatch.from_arrays(columns, schema=block.table.schema)
        try:
            with open(self._path, "xb") as file:
                for bucket in np.flatnonzero(np.diff(self.row_edges)).tolist():
                    message = batch.slice(
                        self.row_edges[bucket], self.rows(bucket, bucket + 1)
                    ).serialize()
                    self._checksums[bucket] = xxhash.xxh3_64_intdigest(message)
                    lengths[bucket + 1] = file.write(message)
        except OSError as error:
            error.add_note(
                f"While spilling to {folder}. Free some space, or set temp_dir or memory_limit."
            )
            raise
        self._file_edges = lengths.cumsum()

    def read(self, start: int, stop: int) -> pa.Table:
        edges = (self._file_edges[start : stop + 1] - self._file_edges[start]).tolist()
        stream = pa.allocate_buffer(len(self._header) + edges[-1])
        view = memoryview(stream).cast("B")
        view[: len(self._header)] = self._header
        body = view[len(self._header) :]
        with suppress(FileNotFoundError), open(self._path, "rb") as file:
            file.seek(self._file_edges[start])
            if file.readinto(body) == len(body) and all(
                first == last or xxhash.xxh3_64_intdigest(body[first:last]) == checksum
                for first, last, checksum in zip(
                    edges, edges[1:], self._checksums[start:stop].tolist(), strict=False
                )
            ):
                return from_bytes(stream)
        raise LostDataError(
            f"The spill file {self._path} was removed, cut or altered. Run the job again."
        )


def _stream_header(table: pa.Table) -> bytes:
    """The schema and the categories, which each batch needs and none holds."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write(empty_batch(table))
        length = sink.tell()
    return bytes(sink.getvalue()[:length])


def _remove(path: str) -> None:
    with suppress(OSError):
        os.remove(path)
