"""A table in memory, read like a file."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from fsspec.implementations.memory import MemoryFileSystem

from framemr.tables.arrays import from_bytes, to_bytes
from io_formats import File, InputFormat, Request, Split
from io_formats.scan import Scan
from io_formats.shape import Shape


@dataclass(frozen=True)
class Slice:
    table: pa.Table

    def __reduce__(self) -> tuple[Any, ...]:
        return _slice_from_bytes, (to_bytes(self.table),)


def _slice_from_bytes(data: pa.Buffer) -> Slice:
    return Slice(from_bytes(data))


@dataclass(frozen=True)
class MemoryFile(File):
    table: pa.Table | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return "the data in memory"

    def __getstate__(self) -> dict[str, Any]:
        # Each split brings its own rows to a worker.
        return {**vars(self), "table": None}


@dataclass(frozen=True, kw_only=True)
class _MemoryFormat(InputFormat):
    name = "memory"

    def schema(self, file: Any) -> pa.Schema:
        return file.table.schema

    def splits(self, file: Any, size: int) -> Iterator[Split]:
        rows = len(file.table)
        step = max(rows * size // max(file.size, 1), 1)
        for start in range(0, rows, step):
            part = file.table.slice(start, step)
            yield Split(file, part.nbytes, Slice(part))

    def read(self, split: Split, request: Request) -> Iterator[pa.Table]:
        yield split.detail.table


def memory_scan(table: pa.Table) -> Scan:
    file = MemoryFile(MemoryFileSystem(), "", table.nbytes, table=table)
    return Scan(_MemoryFormat(), [file], Shape.of(table), {})
