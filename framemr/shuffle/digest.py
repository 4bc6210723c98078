"""A digest of tables' contents."""

import io
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import xxhash


class Digest(io.RawIOBase):
    """A stream that keeps only a hash of what is written to it."""

    def __init__(self) -> None:
        self.hash = xxhash.xxh3_128()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.hash.update(data)
        return memoryview(data).nbytes


def digest(tables: Iterable[pa.Table]) -> str:
    """Different for different rows. Equal rows that lie otherwise in memory may differ too."""
    sink = Digest()
    for table in tables:
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write(table)
    return sink.hash.hexdigest()
