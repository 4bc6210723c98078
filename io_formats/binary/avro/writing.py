"""Writing Avro."""

import base64
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

import pyarrow as pa
from fastavro.write import Writer

from io_formats.binary.avro.reading import AvroInput
from io_formats.binary.avro.types import WRITTEN_SCHEMA, Encoding
from io_formats.compression import Borrowed
from io_formats.errors import SchemaError
from io_formats.input_format import InputFormat
from io_formats.options import check_choice
from io_formats.output_format import OutputFormat
from io_formats.pickled import refuse_pickled
from io_formats.schema import cast, check_nesting

_CODECS = {
    "snappy": "snappy",
    "deflate": "deflate",
    "gzip": "deflate",
    "bzip2": "bzip2",
    "bz2": "bzip2",
    "xz": "xz",
    "zstd": "zstandard",
    "zstandard": "zstandard",
    "null": "null",
    "none": "null",
    None: "null",
}
_BLOCK_BYTES = 1 << 18
_BATCH_BYTES = 1 << 20
"""Of rows that are Python objects at one time, as Arrow holds them."""


@dataclass(frozen=True, kw_only=True)
class AvroOutput(OutputFormat):
    name = "avro"
    suffixes = AvroInput.suffixes

    compression: str | None = "snappy"

    def __post_init__(self) -> None:
        check_choice("compression", self.compression, list(_CODECS))

    @contextmanager
    def writer(self, sink: BinaryIO, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
        refuse_pickled(schema, "Avro")
        check_nesting(schema)
        encoding = Encoding(schema)
        # The file does not keep the order of categories, so they come back as their labels.
        kept = pa.schema(
            (
                field.name,
                field.type.value_type if pa.types.is_dictionary(field.type) else field.type,
            )
            for field in schema
        )
        stream: Any = Borrowed(sink)
        writer = Writer(
            stream,
            encoding.schema,
            _CODECS[self.compression],
            _BLOCK_BYTES,
            {WRITTEN_SCHEMA: base64.b64encode(kept.serialize()).decode()},
        )

        def write(table: pa.Table) -> None:
            if len(table) and not table.num_columns:
                raise SchemaError("Avro cannot hold rows that have no columns")
            step = max(1, len(table) * _BATCH_BYTES // max(table.nbytes, len(table), 1))
            for start in range(0, len(table), step):
                rows = table.slice(start, step)
                columns = [
                    _values(cast(rows[name], near, name).cast(plain), name, encoding)
                    for name, (near, plain) in zip(schema.names, encoding.casts, strict=True)
                ]
                for row in zip(*columns, strict=True):
                    writer.write(dict(zip(encoding.names, row, strict=False)))

        yield write
        writer.flush()

    def reader(self, schema: pa.Schema) -> InputFormat:
        return AvroInput()


def _values(column: pa.ChunkedArray, name: str, encoding: Encoding) -> list[Any]:
    if branch := encoding.branches.get(name):
        # Told the branch, fastavro need not try each.
        return [cell if cell is None else (branch, cell) for cell in column.to_pylist()]
    try:
        return list(column.to_pylist(maps_as_pydicts="strict"))
    except KeyError as error:
        raise SchemaError(f"Avro cannot hold a map with a key twice: {name!r}, {error}") from None
