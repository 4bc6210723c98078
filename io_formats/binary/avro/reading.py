"""Reading Avro. A file is a header, then blocks; each of these ends with the file's own marker."""

import base64
import io
import itertools
import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, BinaryIO

import fastavro
import pyarrow as pa

from io_formats.binary.avro.types import WRITTEN_SCHEMA, Decoding
from io_formats.errors import FormatError, is_storage_failure
from io_formats.files import File
from io_formats.input_format import InputFormat, Request, Split
from io_formats.schema import cast
from io_formats.shape import nulls_matter

_MAGIC = b"Obj\x01"
_MARKER_BYTES = 16
_METADATA: Any = {"type": "map", "values": "bytes"}
_LARGEST_BLOCK = 2**31
_GROWTH = 4
"""Roughly how much larger rows are in memory than in the file."""
_BATCH_ROWS = 8192


@dataclass(frozen=True, kw_only=True)
class AvroInput(InputFormat):
    name = "avro"
    suffixes = (".avro",)

    def schema(self, file: File) -> pa.Schema:
        with _opened(file) as (_, header):
            return header.schema

    def nulls(self, file: File) -> Collection[str] | None:
        with _opened(file) as (_, header):
            optional = header.decoding.nullable
            fields = zip(header.decoding.type, header.schema, strict=True)
            unsure = any(own.name in optional and nulls_matter(f.type) for own, f in fields)
            return None if unsure else ()

    def splits(self, file: File, size: int) -> Iterable[Split]:
        if file.compression:
            return [Split(file, file.size * _GROWTH)]
        step = max(size // _GROWTH, 1)
        spans = ((start, min(start + step, file.size)) for start in range(0, file.size, step))
        return [Split(file, (stop - start) * _GROWTH, (start, stop)) for start, stop in spans]

    def read(self, split: Split, request: Request) -> Iterator[pa.Table]:
        with _opened(split.file) as (stream, header):
            pairs = zip(header.decoding.type, header.schema, strict=True)
            names = set(request.schema.names)
            wanted = [(own, field) for own, field in pairs if field.name in names]
            stored, start = pa.struct([own for own, _ in wanted]), header.for_decoding()
            blocks = _blocks(stream, header.marker, split.detail)
            for joined in _joined(blocks, request.batch_bytes // _GROWTH**2):
                records = fastavro.reader(io.BytesIO(start + joined))
                while batch := list(itertools.islice(records, _BATCH_ROWS)):
                    table = pa.Table.from_struct_array(pa.array(batch, stored))
                    columns = {
                        field.name: cast(values, field.type, field.name)
                        for values, (_, field) in zip(table.columns, wanted, strict=True)
                    }
                    yield pa.table(columns) if columns else table


class _Header:
    def __init__(self, stream: BinaryIO) -> None:
        if stream.read(len(_MAGIC)) != _MAGIC:
            raise ValueError("it does not start as such a file does")
        metadata: Any = fastavro.schemaless_reader(stream, _METADATA, None)
        self._metadata = dict(metadata)
        self.marker = _exactly(stream, _MARKER_BYTES)
        self.decoding = _decoding(self._metadata["avro.schema"])
        self.schema = pa.schema(self.decoding.type)
        if written := self._metadata.get(WRITTEN_SCHEMA):
            schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written)))
            # A tool that adds a column may copy the metadata.
            self.schema = schema if len(schema) == len(self.schema) else self.schema

    def for_decoding(self) -> bytes:
        metadata = {**self._metadata, "avro.schema": json.dumps(self.decoding.schema).encode()}
        encoded = io.BytesIO()
        fastavro.schemaless_writer(encoded, _METADATA, metadata)
        return _MAGIC + encoded.getvalue() + self.marker


@lru_cache(16)
def _decoding(schema: bytes) -> Decoding:
    named: dict[str, Any] = {}
    return Decoding(fastavro.parse_schema(_without_defaults(schema), named), named)


def _without_defaults(schema: bytes) -> Any:
    """Reading needs no default values, and many writers give ones that break the rules."""
    return json.loads(schema, object_hook=lambda o: {k: v for k, v in o.items() if k != "default"})


@contextmanager
def _opened(file: File) -> Iterator[tuple[BinaryIO, _Header]]:
    with file.open() as stream:
        try:
            yield stream, _Header(stream)
        except Exception as error:
            # Decoders and codecs raise errors of every kind. A damaged length asks for memory.
            if is_storage_failure(error) and not isinstance(error, MemoryError):
                raise
            cause = "it ends too soon" if isinstance(error, EOFError) else error
            raise FormatError(f"Cannot read {file} as Avro: {cause}") from None


def _blocks(stream: BinaryIO, marker: bytes, span: tuple[int, int] | None) -> Iterator[bytes]:
    """The blocks that start inside the span, as they are stored."""
    if span and span[0] > stream.tell() and not _skip_to_block(stream, marker, *span):
        return
    while not span or stream.tell() < span[1]:
        if not (first := stream.read(1)):
            return
        head = _number(stream, first) + (length := _number(stream, _exactly(stream, 1)))
        size = fastavro.schemaless_reader(io.BytesIO(length), "long", None)
        if not isinstance(size, int) or not 0 <= size < _LARGEST_BLOCK:
            raise ValueError("a block is damaged, or larger than 2 GB")
        block = _exactly(stream, size + _MARKER_BYTES)
        if not block.endswith(marker):
            raise ValueError("a block is damaged")
        yield head + block


def _skip_to_block(stream: BinaryIO, marker: bytes, start: int, stop: int) -> bool:
    position = max(start - _MARKER_BYTES, 0)
    while position + _MARKER_BYTES < stop:
        stream.seek(position)
        window = stream.read(1 << 16)
        if (found := window.find(marker)) >= 0:
            stream.seek(position + found + _MARKER_BYTES)
            return True
        position += max(len(window) - _MARKER_BYTES + 1, 1)
    return False


def _number(stream: BinaryIO, encoded: bytes) -> bytes:
    """The bytes of a number of which the first was read."""
    while encoded[-1] & 0x80 and len(encoded) < 10:
        encoded += _exactly(stream, 1)
    return encoded


def _exactly(stream: BinaryIO, size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise EOFError
    return data


def _joined(blocks: Iterable[bytes], size: int) -> Iterator[bytes]:
    held = bytearray()
    for block in blocks:
        held += block
        if len(held) >= size:
            yield bytes(held)
            held.clear()
    if held:
        yield bytes(held)
