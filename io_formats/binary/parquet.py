"""Apache Parquet."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from io_formats.files import File
from io_formats.input_format import InputFormat, Request, Split
from io_formats.output_format import OutputFormat


@dataclass(frozen=True, kw_only=True)
class ParquetInput(InputFormat):
    name = "parquet"
    suffixes = (".parquet", ".pq")

    def schema(self, file: File) -> pa.Schema:
        with file.open() as stream:
            return pq.read_schema(stream).remove_metadata()

    def read(self, split: Split, request: Request) -> Iterator[pa.Table]:
        with split.file.open() as stream:
            source = pq.ParquetFile(stream)
            for batch in source.iter_batches(columns=request.schema.names, use_threads=False):
                yield pa.Table.from_batches([batch])


@dataclass(frozen=True, kw_only=True)
class ParquetOutput(OutputFormat):
    name = "parquet"
    suffixes = (".parquet", ".pq")

    compression: str | None = "snappy"
    row_group_size: int | None = None

    @contextmanager
    def writer(self, sink: BinaryIO, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
        with pq.ParquetWriter(sink, schema, compression=self.compression) as writer:
            yield lambda table: writer.write_table(table, self.row_group_size)

    def reader(self, schema: pa.Schema) -> InputFormat:
        return ParquetInput()
