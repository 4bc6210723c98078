"""What a task writes its rows with."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from framemr.storage.write_errors import while_writing
from framemr.storage.writing.buffer import Buffer
from framemr.storage.writing.partitioning import Run, grouped
from framemr.storage.writing.pieces import Piece, PieceWriter, Stage
from framemr.tables.layout import Layout, flatten
from io_formats import OutputFormat

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

BLOCK_BYTES = 32 << 20
"""More at once would make no file better."""
_MOST_BLANKS = 16


@dataclass(frozen=True)
class Written:
    """The receipt of one attempt at a task."""

    rows: int
    bytes: int
    layout: Layout | None = field(repr=False)
    task: int
    pieces: list[Piece] = field(repr=False)
    runs: list[Run] = field(repr=False)
    """For a partitioned output: where each partition lies in each piece."""
    blanks: list[pa.Schema] = field(repr=False)
    """Of tables without rows."""
    buffer_bytes: int


@dataclass(frozen=True)
class Staging:
    """How and where the tasks of one output write."""

    stage: Stage
    format: OutputFormat
    encoding: OutputFormat | None
    """What tasks write. None: a spool, which is encoded when all rows are known."""
    continues: bool = False
    """Whether that is the format's continuation, whose bytes are joined to one file."""

    @property
    def fs(self) -> AbstractFileSystem:
        return self.stage.fs

    @property
    def path(self) -> str:
        return self.stage.path

    def writer(self, task: int, buffer_bytes: int) -> TaskWriter:
        return TaskWriter(self, task, buffer_bytes)


def partition_names(format: OutputFormat) -> list[str]:
    by = format.partition_by or []
    return [by] if isinstance(by, str) else list(by)


class TaskWriter:
    """A context in which to `write` tables. After it, `written` is the receipt."""

    written: Written

    def __init__(self, staging: Staging, task: int, buffer_bytes: int) -> None:
        self._staging, self._task, self._buffer_bytes = staging, task, max(1, buffer_bytes)
        self._by = partition_names(staging.format)
        # Rows are held twice while they are put in order of partition.
        size = self._buffer_bytes // 2 if self._by else min(buffer_bytes, BLOCK_BYTES)
        self._buffer = Buffer(size, self._emit)
        self._layout: Layout | None = None
        self._writer: PieceWriter | None = None
        self._runs: list[Run] = []
        self._blanks: list[pa.Schema] = []

    def write(self, table: pa.Table) -> None:
        if not self._staging.format.lossless and table.schema.metadata:
            table = flatten(table)
        if len(table):
            with while_writing(self._staging.stage.output):
                self._buffer.add(table)
        elif len(self._blanks) < _MOST_BLANKS and table.schema not in self._blanks:
            self._blanks.append(table.schema)

    def _emit(self, table: pa.Table, memory: int) -> None:
        for fit in self._staging.stage.fits:
            table = fit.applied(table)
        layouts = [Layout.of(table)] if self._layout is None else [self._layout, Layout.of(table)]
        origins = ["one result of the job", "another"]
        self._layout = united(zip(origins, layouts, strict=False))
        table = self._layout.conform(table)
        writer = self._writer = self._writer or self._piece_writer(table.schema)
        if not self._by:
            writer.write(table, memory)
            return
        table, values, counts = grouped(table, self._by)
        writer.write(table, memory)
        writer.end_piece()
        self._runs.append(Run(writer.pieces[-1], values, counts))

    def _piece_writer(self, schema: pa.Schema) -> PieceWriter:
        stage, encoding = self._staging.stage, self._staging.encoding
        # Without a reader, a piece could not be rewritten if the columns turn out otherwise.
        if encoding is None or encoding.reader(schema) is None:
            return PieceWriter(stage, stage.spool, None)
        return PieceWriter(stage, encoding, self._staging.format.max_rows_per_file)

    def __enter__(self) -> TaskWriter:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        with while_writing(self._staging.stage.output):
            try:
                if error is None:
                    self._buffer.flush()
            except BaseException as failure:
                kind, error, traceback = type(failure), failure, failure.__traceback__
                raise
            finally:
                if self._writer is not None:
                    self._writer.__exit__(kind, error, traceback)
        if error is None:
            pieces = self._writer.pieces if self._writer else []
            self.written = Written(
                sum(piece.rows for piece in pieces),
                sum(piece.size for piece in pieces),
                self._layout,
                self._task,
                pieces,
                self._runs,
                self._blanks,
                self._buffer_bytes,
            )


def united(layouts: Iterable[tuple[str, Layout]]) -> Layout:
    named = list(layouts)
    return named[0][1] if len(named) == 1 else Layout.unite(named)
