"""From what tasks wrote to parts that all have one schema and the output's format."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from framemr.errors import KeyValError
from framemr.storage.store import store_of
from framemr.storage.write_errors import while_writing
from framemr.storage.writing.buffer import Buffer
from framemr.storage.writing.partitioning import Share, Slice, shares
from framemr.storage.writing.pieces import Piece, PieceWriter, Spool, kept_labels
from framemr.storage.writing.staging import BLOCK_BYTES, Staging, Written, partition_names, united
from framemr.tables.layout import Layout, keys_of
from io_formats import File, OutputFormat, SchemaError
from io_formats.compression import compressed
from io_formats.partitions import partition_folders
from io_formats.shape import Shape

Runner = Callable[[Callable[[Any], Any], list[Any]], list[Any]]

_PART_BYTES = 512 << 20
"""In memory: a larger partition is shared between tasks, and so has several files."""
_SHARE_BYTES = 8 << 20
_ENOUGH_SHARES = 16
_COPY_BYTES = 8 << 20


def layout_of(receipts: Sequence[Written], staging: Staging) -> Layout:
    """The layout of all rows. Without any, that of the tables that had none."""
    if filled := [(f"task {each.task}", each.layout) for each in receipts if each.layout]:
        layout = united(filled)
        if not layout.schema.names:
            raise KeyValError("The result has rows but no columns. For no rows, return None.")
        return layout
    blanks = [schema for receipt in receipts for schema in receipt.blanks] or [pa.schema([])]
    layout = declared_layout(blanks[0])
    for schema in blanks[1:]:
        with suppress(KeyValError, SchemaError):
            layout = Layout.unite([("", layout), ("", declared_layout(schema))])
    for fit in staging.stage.fits:
        names = set(fit.schema.names)
        keys = [key for key in layout.keys if key.column in names and fit.owner is None]
        layout = Layout.split(Shape.declared(fit.schema), keys or keys_of(fit.schema))
    return layout


def declared_layout(schema: pa.Schema) -> Layout:
    return Layout.split(Shape.declared(schema), keys_of(schema))


@dataclass(frozen=True)
class Finisher:
    """Goes to workers, which do all the reading and writing."""

    staging: Staging
    layout: Layout
    buffer_bytes: int

    def parts(self, receipts: Sequence[Written], run: Runner) -> list[Piece]:
        """For a folder. In order within each partition."""
        format = self.staging.format
        if not (by := partition_names(format)):
            return self.evened([p for receipt in receipts for p in receipt.pieces], format, run)
        if not (runs := [each for receipt in receipts for each in receipt.runs]):
            return []
        total = sum(each.piece.memory for each in runs)
        held = min(self.buffer_bytes // 2, max(_SHARE_BYTES, total // _ENOUGH_SHARES))
        types = self.layout.shape.select(by).schema
        work = list(shares(runs, types, held, _PART_BYTES))
        return list(itertools.chain.from_iterable(run(partial(self.encode, format), work)))

    def evened(self, pieces: Sequence[Piece], format: OutputFormat, run: Runner) -> list[Piece]:
        """The pieces, with the odd ones rewritten."""
        labels = kept_labels(self._blank, format)
        odd = [piece for piece in pieces if not self._is_even(piece, labels)]
        if not odd:
            return list(pieces)
        work = [Share([Slice(piece)], piece.folder) for piece in odd]
        results = run(partial(self.encode, format), work)
        rewritten = {piece.path: result for piece, result in zip(odd, results, strict=True)}
        return [even for piece in pieces for even in rewritten.get(piece.path, [piece])]

    def _is_even(self, piece: Piece, labels: list[pa.Array]) -> bool:
        # Categories inside lists and structs are not part of a layout.
        own = [kept for kept, wanted in zip(piece.labels, labels, strict=False) if len(wanted)]
        return (
            not isinstance(piece.format, Spool)
            and piece.schema.equals(self.layout.schema, check_metadata=True)
            and own == [wanted for wanted in labels if len(wanted)]
        )

    @property
    def schema(self) -> pa.Schema:
        """As the parts have it."""
        fits = self.staging.stage.fits
        return fits[-1].declared(self.layout.schema) if fits else self.layout.schema

    @cached_property
    def _blank(self) -> pa.Table:
        return self.layout.empty_table()

    def with_rows_of(self, pieces: list[Piece], run: Runner) -> Finisher:
        """This, with room for the categories of parts that the output holds already."""
        layouts = [self.layout, *itertools.chain.from_iterable(run(self._layouts, pieces))]
        return replace(self, layout=united((self.staging.stage.output, each) for each in layouts))

    def _layouts(self, piece: Piece) -> list[Layout]:
        return list(map(Layout.of, filter(len, self.staging.stage.read(piece, self._block_bytes))))

    def placeholder(self) -> Piece:
        """A file with the columns and no rows."""
        stage = self.staging.stage
        with PieceWriter(stage, self.staging.format, None) as writer:
            writer.write(self._blank, 0)
        return writer.pieces[0]

    def one_file(self, receipts: Sequence[Written], old: Piece | None, run: Runner) -> Piece:
        """All rows in one piece, after those of the file that is appended to."""
        format, encoding = self.staging.format, self.staging.encoding
        pieces = [piece for receipt in receipts for piece in receipt.pieces]
        if not pieces:
            return self.placeholder()
        if encoding is not None and self.staging.continues:
            tails = self.evened(pieces, encoding, run)
            return run(self._join, [[old or self.placeholder(), *tails]])[0]
        pieces = [old, *pieces] if old else pieces
        if len(pieces) == 1 and self._is_even(pieces[0], kept_labels(self._blank, format)):
            return pieces[0]
        pieces = run(partial(self.encode, format), [Share(list(map(Slice, pieces)))])[0]
        if len(pieces) > 1:
            raise SchemaError(
                f"The categories inside a list or struct differ from row to row, so "
                f"{self.staging.stage.output} cannot be one file. Write to a folder."
            )
        return pieces[0]

    def encode(self, format: OutputFormat, share: Share) -> list[Piece]:
        with while_writing(self.staging.stage.output):
            by, tables = partition_names(self.staging.format), self._read(share)
            if share.folder is not None:
                rows = (table.drop_columns(by) for table in tables)
                return self._write(rows, format, share.folder)
            return [
                piece
                for folder, table in partition_folders(pa.concat_tables(tables), by)
                for piece in self._write(iter([table]), format, folder)
            ]

    def rewritten(self, pieces: list[Piece], run: Runner) -> list[Piece]:
        work = [Share([Slice(piece)], piece.folder) for piece in pieces]
        return list(
            itertools.chain.from_iterable(run(partial(self.encode, self.staging.format), work))
        )

    def _read(self, share: Share) -> Iterator[pa.Table]:
        for piece, rows in share.slices:
            for table in self.staging.stage.read(piece, self._block_bytes, rows):
                if len(table):
                    yield self.layout.conform(table)

    @property
    def _block_bytes(self) -> int:
        return max(1, min(self.buffer_bytes // 2, BLOCK_BYTES))

    def _write(self, tables: Iterator[pa.Table], format: OutputFormat, folder: str) -> list[Piece]:
        max_rows = self.staging.format.max_rows_per_file
        with PieceWriter(self.staging.stage, format, max_rows, folder) as writer:
            buffer = Buffer(self._block_bytes, writer.write)
            for table in tables:
                buffer.add(table)
            buffer.flush()
        return writer.pieces

    def _join(self, pieces: Sequence[Piece]) -> Piece:
        """Byte after byte. Compressed streams may be joined like that too."""
        stage, store = self.staging.stage, store_of(self.staging.fs)
        files = [File(stage.fs, piece.path, piece.size) for piece in pieces]
        path = stage.new_path(compress=True)
        with while_writing(stage.output), store.create(path, stage.durable) as sink:
            for file in files:
                with file.open_stored() as stored:
                    for start in range(0, file.size, _COPY_BYTES):
                        sink.write(stored.read_buffer(min(_COPY_BYTES, file.size - start)))
                    if stored.tell() != file.size:
                        raise OSError(f"{file} was cut short while the job ran")
                if file is files[0] and _lacks_line_end(file, files[-1]):
                    with compressed(sink, stage.file_name) as stream:
                        stream.write(b"\n")
        stage.check_still_wanted(path)
        rows = sum(piece.rows for piece in pieces)
        return replace(pieces[-1], path=path, size=store.size(path), rows=rows)


def _lacks_line_end(head: File, tail: File) -> bool:
    """Editors and other programs may leave the last line of a file open."""
    return _last_byte(head) not in (b"", b"\n") and _last_byte(tail) == b"\n"


def _last_byte(file: File) -> bytes:
    if not file.compression:
        return file.read_range(max(0, file.size - 1), file.size)
    last = b""
    with file.open() as stream:
        while block := stream.read(_COPY_BYTES):
            last = block[-1:]
    return last
