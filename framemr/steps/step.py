"""The contract of a map or a reducer: from chunks of Arrow rows to tables of keys and values."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from framemr.tables.arrays import from_bytes, to_bytes
from framemr.tables.grouping import Codes, dense, key_codes
from framemr.tables.layout import Layout, key_table
from io_formats.shape import nulls_matter


@dataclass(frozen=True)
class Rows:
    table: pa.Table
    masked: frozenset[str] = frozenset()
    """The columns that hold a null somewhere in the stage, and so get a masked dtype here too."""
    starts: np.ndarray | None = None
    """Once the rows are grouped, where each group begins."""

    @cached_property
    def codes(self) -> Codes:
        return key_codes(key_table(self.table))

    @cached_property
    def ids(self) -> Codes:
        """For each row, the number of its group, in no set order."""
        return dense(self.codes)

    @property
    def slots(self) -> Codes:
        """Like `ids`, but quicker, since numbers may go unused if there are few for the rows."""
        return self.codes if self.codes.bound * 4 <= len(self.table) else self.ids

    def __reduce__(self) -> tuple[Any, ...]:
        return _rows_from_bytes, (to_bytes(self.table), self.masked, self.starts)


def _rows_from_bytes(data: pa.Buffer, masked: frozenset[str], starts: np.ndarray | None) -> Rows:
    return Rows(from_bytes(data), masked, starts)


def masked_columns(layout: Layout) -> frozenset[str]:
    columns = layout.shape.columns.items()
    return frozenset(name for name, column in columns if column.nulls and nulls_matter(column.type))


@dataclass(frozen=True)
class Chunk:
    """What one call is given."""

    sides: Sequence[Rows]
    """One, except in the reduce of a job with several sources."""
    file: str | None = None
    split: int = 0
    offset: int = 0
    """In a map: the split's number in its source, and that of the first row in the split."""
    files: Sequence[tuple[str | None, int]] = ()
    """If it joins several small files, the name and the number of rows of each."""

    @property
    def rows(self) -> Rows:
        return self.sides[0]

    def by_file(self) -> Iterator[Chunk]:
        start = 0
        for file, count in self.files:
            yield Chunk([Rows(self.rows.table.slice(start, count), self.rows.masked)], file)
            start += count


class Result(NamedTuple):
    table: pa.Table
    output: str | None = None
    """The name that `route` gave."""
    file: str | None = None
    """Filled in by the engine, for errors."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _result_from_bytes, (to_bytes(self.table), self.output, self.file)


def _result_from_bytes(data: pa.Buffer, output: str | None, file: str | None) -> Result:
    return Result(from_bytes(data), output, file)


class Step(ABC):
    runs_python: bool = False
    """Whether it calls a user's function.

    Such a step is copied for each thread, may move to a worker process, and never sees an empty
    chunk. Any other is shared by threads, and gets an empty chunk if that is all there is.
    """
    chunks_show: bool = True
    """Whether the user's function can tell how the rows were cut into chunks."""

    @abstractmethod
    def apply(self, chunk: Chunk) -> Iterable[Result]:
        """A table without rows only tells columns."""


class Map(Step):
    def reads(self, needed: Collection[str] | None) -> Collection[str] | None:
        """The input's value columns from which these of its own are made. None stands for all."""
        return None


class Identity(Map):
    def apply(self, chunk: Chunk) -> Iterable[Result]:
        return [Result(chunk.rows.table)]

    def reads(self, needed: Collection[str] | None) -> Collection[str] | None:
        return needed


ChunkRows = Callable[[float], int]
"""The most rows for the next chunk, given the bytes of one row."""


class Reducer(Step):
    columns: Collection[str] | None = None
    """The value columns that it needs. None stands for all."""
    ranges: int | None = None
    """If set, the key is one integer column of values below this, and results keep its order."""

    @property
    def combiner(self) -> Reducer | None:
        """One that it brings along."""
        return None

    def chunks(self, sides: Sequence[Rows], chunk_rows: ChunkRows) -> Iterator[Chunk]:
        """The calls for a batch of whole groups, whose rows come in no order between groups."""
        yield Chunk(sides)
