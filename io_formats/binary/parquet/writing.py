"""Writing Parquet."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO, Self

import pyarrow as pa
import pyarrow.parquet as pq

from io_formats.binary.parquet.encodings import Sample
from io_formats.binary.parquet.kept_types import is_altered, stored_types
from io_formats.binary.parquet.reading import ParquetInput
from io_formats.compression import Borrowed, split_compression
from io_formats.errors import FormatError, SchemaError
from io_formats.input_format import InputFormat
from io_formats.options import check_choice, check_count
from io_formats.output_format import OutputFormat
from io_formats.pickled import refuse_pickled
from io_formats.schema import check_nesting
from io_formats.shape import Shape

_CODECS = ("snappy", "zstd", "gzip", "brotli", "lz4", "none", None)
_GROUP_ROWS = 1 << 20
_GROUP_BYTES = 32 << 20
"""Rows are held until they fill this much memory."""
_LARGEST_GROUP_BYTES = 128 << 20
_HEAVY_LABEL_BYTES = 1 << 20
"""Each row group repeats its dictionaries. If they weigh more than this, groups grow."""


@dataclass(frozen=True, kw_only=True)
class ParquetOutput(OutputFormat):
    name = "parquet"
    suffixes = ParquetInput.suffixes

    compression: str | None = "snappy"
    row_group_size: int | None = None
    """Rows in each row group. By default 32 to 128 MB in memory, or 1,048,576 rows."""

    def __post_init__(self) -> None:
        check_choice("compression", self.compression, _CODECS)
        check_count("row_group_size", self.row_group_size)

    def for_path(self, path: str) -> Self:
        stem, codec = split_compression(path)
        if codec:
            raise FormatError(
                f"Other tools could not read {path}, since Parquet compresses inside the file. "
                f"Write {stem}, and choose the codec with the format's option `compression`."
            )
        return self

    @contextmanager
    def writer(self, sink: BinaryIO, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
        _check_types(schema)
        with ExitStack() as closing:
            groups = _RowGroups(self, sink, schema.remove_metadata(), closing)
            yield groups.add
            groups.finish()

    def reader(self, schema: pa.Schema) -> InputFormat:
        return ParquetInput()


class _RowGroups:
    """Gathers tables into row groups. The first rows decide their size and encodings."""

    def __init__(
        self, format: ParquetOutput, sink: BinaryIO, schema: pa.Schema, closing: ExitStack
    ) -> None:
        self._format, self._sink, self._schema, self._closing = format, sink, schema, closing
        self._writer: pq.ParquetWriter | None = None
        self._held: list[pa.Table] = []
        self._rows = self._bytes = 0
        self._room = _GROUP_BYTES
        self._altered = Shape.declared(pa.schema(f for f in schema if is_altered(f.type)))

    def add(self, table: pa.Table) -> None:
        if len(table) and not table.num_columns:
            raise SchemaError("Parquet cannot hold rows that have no columns")
        self._held.append(table)
        self._rows += len(table)
        self._bytes += table.nbytes
        exact = self._format.row_group_size
        if self._rows >= (exact or _GROUP_ROWS):
            self._write(self._rows - self._rows % exact if exact else self._rows)
        elif not exact and self._bytes >= self._room:
            if self._writer is None and self._has_heavy_labels():
                # The size of the tables shows how much memory the caller can spare.
                spare = 4 * max(held.nbytes for held in self._held)
                self._room = min(max(spare, _GROUP_BYTES), _LARGEST_GROUP_BYTES)
            if self._bytes >= self._room:
                self._write(self._rows)

    def finish(self) -> None:
        writer = self._write(self._rows)
        if self._altered.columns:
            writer.add_key_value_metadata(stored_types(self._altered))

    def _joined(self) -> pa.Table:
        return pa.concat_tables(self._held or [pa.Table.from_batches([], self._schema)])

    @cached_property
    def _sample(self) -> Sample:
        return Sample(self._joined().slice(0, self._format.row_group_size))

    def _has_heavy_labels(self) -> bool:
        return self._sample.label_bytes(min(4 * self._rows, _GROUP_ROWS)) > _HEAVY_LABEL_BYTES

    def _write(self, rows: int) -> pq.ParquetWriter:
        held = self._joined()
        groups = max(1, -(-rows // _GROUP_ROWS), round(self._bytes / _LARGEST_GROUP_BYTES))
        group_rows = self._format.row_group_size or -(-rows // groups)
        if self._writer is None:
            self._writer = self._open(min(rows, group_rows))
        if self._altered.columns:
            seen = Shape.of(held.select(list(self._altered.columns)))
            self._altered = Shape.unite([("one table", self._altered), ("another", seen)])
        if rows:
            self._writer.write_table(held.slice(0, rows), group_rows)
        self._rows, self._bytes = self._rows - rows, 0
        self._held = [held.slice(rows)] if self._rows else []
        return self._writer

    def _open(self, group_rows: int) -> pq.ParquetWriter:
        encodings = self._sample.encodings(group_rows)
        # Each write to a Python stream waits for the GIL, so pages are gathered first.
        stream = pa.BufferedOutputStream(pa.PythonFile(Borrowed(self._sink), "w"), 2 << 20)
        self._closing.enter_context(stream)
        writer = pq.ParquetWriter(
            stream, self._schema, compression=self._format.compression, **encodings
        )
        self._closing.enter_context(writer)
        return writer


def _check_types(schema: pa.Schema) -> None:
    refuse_pickled(schema, "Parquet")
    check_nesting(schema)
    for field in schema:
        if pa.types.is_nested(field.type) or pa.types.is_interval(field.type):
            try:
                pq.ParquetWriter(pa.BufferOutputStream(), pa.schema([field])).close()
            except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
                raise SchemaError(
                    f"Parquet cannot hold column {field.name!r} of type {field.type}: {error}"
                ) from None
