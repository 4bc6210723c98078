"""A look at a job's inputs before its map stage, for jobs whose steps depend on the data."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from framemr.backends.backend import Backend
from framemr.engine.reading import ReadTask, pieces_of
from framemr.inputs.input import Input, Piece
from framemr.reporting.progress import Progress, Watch
from framemr.shuffle.budget import Budget
from framemr.tables.layout import Layout
from io_formats import Report


@dataclass(frozen=True)
class Scout:
    """Sees the very splits that the map stage will read. Its reading is in no report."""

    inputs: Sequence[Input]
    tasks: Sequence[ReadTask]
    backend: Backend
    budget: Budget
    progress: Progress

    def size(self, source: int = 0) -> int:
        """Roughly the bytes that a source's rows take in memory."""
        return sum(task.size for task in self.tasks if task.source == source)

    def layout(self, source: int = 0) -> Layout:
        """Of a source that has files or tables."""
        return Layout.unite(("one of the inputs", own) for own in self.inputs[source].layouts)

    def tables(self, source: int, batch_bytes: int) -> Iterator[pa.Table]:
        """A source's rows, read in this thread as far as they are wanted."""
        for piece in pieces_of(source, self.tasks):
            yield from self.inputs[source].read(piece, Report(), batch_bytes)

    def look[T](
        self, name: str, function: Callable[[Piece, Iterator[pa.Table]], T], values: Collection[str]
    ) -> list[T]:
        """A stage that calls `function` on the keys and these values of each split of the input."""
        (input,) = self.inputs
        with self.progress.stage(name, [task.size for task in self.tasks]) as watch:
            work = _Look(input.narrowed(values), function, self.budget.chunk, watch)
            return [found for own in self.backend.run(watch, work, self.tasks) for found in own]


@dataclass(frozen=True)
class _Look:
    input: Input
    function: Callable[[Piece, Iterator[pa.Table]], Any]
    batch_bytes: int
    watch: Watch

    def __call__(self, task: ReadTask) -> list[Any]:
        found = [self.function(piece, self._tables(piece)) for piece in task.pieces]
        self.watch.advance(task.number, 0)
        return found

    def _tables(self, piece: Piece) -> Iterator[pa.Table]:
        for table in self.input.read(piece, Report(), self.batch_bytes):
            self.watch.check()
            yield table
