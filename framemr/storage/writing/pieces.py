"""Staged files, called pieces until the commit names them as parts: writing and reading them."""

import posixpath
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa

from framemr.storage.store import LocalStore, store_of
from framemr.storage.writing.fit import Fit
from io_formats import File, FormatError, InputFormat, OutputFormat, Report, Request
from io_formats.binary import native_part
from io_formats.binary.native import NativeOutput
from io_formats.compression import compressed, split_compression
from io_formats.schema import conform

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

OPEN = "open"
"""On a server, the file that shows that a stage is still wanted."""


@dataclass(frozen=True, kw_only=True)
class Spool(NativeOutput):
    """Rows that wait for their real format. Small segments let a slice be read by itself."""

    segment_bytes: ClassVar[int] = 1 << 18
    manifest_name = None


@dataclass(frozen=True)
class Piece:
    path: str
    size: int
    rows: int
    memory: int
    schema: pa.Schema
    format: OutputFormat
    labels: list[pa.Array] = field(default_factory=list)
    """The categories that the format keeps, as `kept_labels` lists them."""
    summary: Any = None
    folder: str = ""


@dataclass(frozen=True)
class Stage:
    """The folder that holds a job's pieces."""

    fs: AbstractFileSystem = field(repr=False)
    path: str
    output: str
    """As messages name it."""
    file_name: str
    """A name like those that the parts will get, which tells their compression."""
    fits: tuple[Fit, ...]
    durable: bool

    @property
    def spool(self) -> Spool:
        return Spool(compression=None if isinstance(store_of(self.fs), LocalStore) else "lz4")

    def new_path(self, compress: bool) -> str:
        # No format's suffix, so that no glob of another tool matches a piece.
        plain = split_compression(self.file_name)[0]
        return f"{self.path}/{secrets.token_hex(10)}{self.file_name[len(plain) :] * compress}"

    def check_still_wanted(self, written: str) -> None:
        """A server makes folders as files need them, so a late task could bring one back."""
        store = store_of(self.fs)
        if not isinstance(store, LocalStore) and store.modified(f"{self.path}/{OPEN}") is None:
            store.remove(written)
            store.remove_if_empty(self.path)
            store.remove_if_empty(posixpath.dirname(self.path))
            raise FileNotFoundError(
                f"The staged files of {self.output} are gone: this job has ended, or another "
                "took it for dead. Run the job again."
            )

    def read(self, piece: Piece, batch_bytes: int, rows: range | None = None) -> Iterator[pa.Table]:
        """A piece's rows as they were written. Only a spool can give a range of them."""
        file = File(self.fs, piece.path, piece.size)
        if isinstance(piece.format, Spool):
            rows = rows or range(piece.rows)
            yield from native_part.read_rows(file, rows.start, rows.stop, batch_bytes)
            return
        reader = piece.format.reader(piece.schema)
        if reader is None:
            raise FormatError(f"{file} must be rewritten, but {piece.format.name} has no reader")
        count = 0
        for table in read_whole(reader, file, piece.schema, batch_bytes):
            count += len(table)
            yield conform(table, piece.schema)
        if piece.rows and count != piece.rows:
            raise FormatError(
                f"A part of {self.output} had to be rewritten, and the {piece.format.name} format "
                f"read {count} rows of its {piece.rows}. Give the output format a schema."
            )


def surveyed(reader: InputFormat, file: File, batch_bytes: int) -> InputFormat:
    """The format, ready for one file and with nothing left to a guess."""
    reader = reader.for_input([file])
    while reader.guessing:
        splits = reader.splits(file, sys.maxsize)
        reader = reader.revised([(split, reader.survey(split, batch_bytes)) for split in splits])
    return reader


def read_whole(
    reader: InputFormat, file: File, schema: pa.Schema, batch_bytes: int
) -> Iterator[pa.Table]:
    reader = surveyed(reader, file, batch_bytes)
    for split in reader.splits(file, sys.maxsize):
        yield from reader.read(split, Request(schema, batch_bytes, Report()))


def kept_labels(table: pa.Table, format: OutputFormat) -> list[pa.Array]:
    """The categories that all parts must share, of a table whose chunks share theirs."""
    return [
        labels
        for type_, column in zip(table.schema.types, table.columns, strict=True)
        if (format.lossless or getattr(type_, "ordered", False)) and column.num_chunks
        for labels in native_part.dictionaries(column.chunk(0))
    ]


class PieceWriter:
    """Writes tables in order, and starts another piece when one is full or the schema changes."""

    def __init__(
        self, stage: Stage, format: OutputFormat, max_rows: int | None, folder: str = ""
    ) -> None:
        self._stage, self._format, self._max_rows, self._folder = stage, format, max_rows, folder
        self._store = store_of(stage.fs)
        self._open: ExitStack | None = None
        self._paths: list[str] = []
        self._rows = self._memory = 0
        self.pieces: list[Piece] = []

    def write(self, table: pa.Table, memory: int) -> None:
        labels = kept_labels(table, self._format)
        if self._open and not (
            table.schema.equals(self._schema, check_metadata=True) and labels == self._labels
        ):
            self.end_piece()
        start = 0
        while True:
            if not self._open:
                self._start_piece(table.schema, labels)
            room = self._max_rows - self._rows if self._max_rows else len(table)
            if len(rows := table.slice(start, room)):
                self._write(conform(rows, self._declared))
                self._rows += len(rows)
                self._memory += memory * len(rows) // len(table)
            if self._rows == self._max_rows:
                self.end_piece()
            if (start := start + room) >= len(table):
                return

    def _start_piece(self, schema: pa.Schema, labels: list[pa.Array]) -> None:
        stage, is_final = self._stage, not isinstance(self._format, Spool)
        self._schema, self._labels = schema, labels
        self._declared = stage.fits[-1].declared(schema) if stage.fits and is_final else schema
        self._paths.append(stage.new_path(compress=is_final))
        self._open = ExitStack()
        sink = self._open.enter_context(
            self._store.create(self._paths[-1], stage.durable and is_final)
        )
        if is_final:
            sink = self._open.enter_context(compressed(sink, stage.file_name))
        self._write: Callable[[pa.Table], None] = self._open.enter_context(
            self._format.writer(sink, self._declared)
        )

    def end_piece(self) -> None:
        if self._open is None:
            return
        stack, self._open, path, format = self._open, None, self._paths[-1], self._format
        stack.close()
        self._stage.check_still_wanted(path)
        file = File(self._stage.fs, path, self._store.size(path))
        summary = format.summary(file) if format.manifest_name else None
        facts = (self._rows, self._memory, self._schema, format, self._labels, summary)
        self.pieces.append(Piece(path, file.size, *facts, self._folder))
        self._rows = self._memory = 0

    def __enter__(self) -> PieceWriter:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if error is None:
            try:
                return self.end_piece()
            except BaseException:
                self._remove_all()
                raise
        if self._open is not None:
            with suppress(BaseException):
                self._open.__exit__(kind, error, traceback)
        self._remove_all()

    def _remove_all(self) -> None:
        """Free the space for another try. Whatever stays goes with the stage."""
        with suppress(Exception):
            for path in self._paths:
                self._store.remove(path)
            if self._paths:
                self._stage.check_still_wanted(self._paths[-1])
