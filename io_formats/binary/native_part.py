"""One native part: an Arrow IPC file with an index of checksums in front of its footer.

No byte is parsed before it is verified. docs/native-format.md gives the layout.
"""

import io
import itertools
import json
import struct
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
import xxhash

from io_formats.errors import FormatError
from io_formats.files import File
from io_formats.shape import nulls_matter

VERSION = 1
_ARROW_MAGIC = b"ARROW1"
_ARROW_START = 8
_ARROW_END = struct.Struct("<i6s")
_SEAL_MAGIC = b"FRAMEMR\0"
_SEAL = struct.Struct("<Q8s8s")
_USUAL_TAIL = 1 << 15


class Segment(NamedTuple):
    """Whole IPC messages. One without rows holds the schema or dictionaries."""

    start: int
    stop: int
    rows: int
    memory: int
    checksum: str


@dataclass(frozen=True)
class Index:
    segments: Sequence[Segment]
    nulls: Sequence[str]
    checksum: str
    """Of the index and the footer, and so of the whole part."""

    @property
    def rows(self) -> int:
        return sum(segment.rows for segment in self.segments)


def damaged(file: File, how: str) -> FormatError:
    return FormatError(f"{file} is damaged: {how}. Restore it, or run the job that wrote it again.")


def refuse_newer(version: Any, file: File) -> None:
    if version != VERSION:
        raise FormatError(
            f"{file} is in version {version!r} of the native format, and this release reads "
            f"version {VERSION}. Upgrade framemr."
        )


class _Hashing(io.RawIOBase):
    """Passes bytes on and sums them up, until it is told to hold them back."""

    def __init__(self, sink: BinaryIO) -> None:
        self._sink, self._hash = sink, xxhash.xxh3_64()
        self._start = self._position = 0
        self.held: bytearray | None = None

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position + len(self.held or b"")

    def write(self, data: Any) -> int:
        if self.held is None:
            self._sink.write(data)
            self._hash.update(data)
            self._position += len(data)
        else:
            self.held += data
        return len(data)

    def cut(self, rows: int, memory: int) -> Segment:
        segment = Segment(self._start, self._position, rows, memory, self._hash.hexdigest())
        self._start = self._position
        self._hash.reset()
        return segment


@contextmanager
def part_writer(
    sink: BinaryIO, schema: pa.Schema, compression: str | None, segment_bytes: int
) -> Iterator[Callable[[pa.Table], None]]:
    """Writes tables of `schema`, whose dictionaries may only grow at their ends."""
    hashing = _Hashing(sink)
    options = pa.ipc.IpcWriteOptions(compression=compression, emit_dictionary_deltas=True)
    segments: list[Segment] = []
    nulls: set[str] = set()
    may_hold_nulls = [field.name for field in schema if nulls_matter(field.type)]
    labelled = [field.name for field in schema if has_dictionary(field.type)]
    known: list[pa.Array] = []

    def write(table: pa.Table) -> None:
        nulls.update(name for name in may_hold_nulls if table[name].null_count)
        for batch in table.to_batches():
            now = [labels for column in labelled for labels in dictionaries(batch[column])]
            if now != known or not segments:
                known[:] = now
                # So that the schema and dictionaries are not in a segment that a split may skip.
                writer.write_batch(batch.slice(0, 0))
                segments.append(hashing.cut(0, 0))
            for piece, memory in _cut(batch, segment_bytes):
                writer.write_batch(piece)
                segments.append(hashing.cut(len(piece), memory))

    with pa.ipc.new_file(hashing, schema, options=options) as writer:
        try:
            yield write
        finally:
            ending = hashing.held = bytearray()
    # Arrow finds the footer from the end of the file, so the index can lie in front of it.
    footer_size = _ARROW_END.unpack(ending[-_ARROW_END.size :])[0] + _ARROW_END.size
    hashing.held = None
    footer = bytes(ending[-footer_size:])
    hashing.write(bytes(ending[:-footer_size]))
    segments.append(hashing.cut(0, 0))
    content = {"version": VERSION, "nulls": sorted(nulls), "segments": segments}
    index = json.dumps(content, separators=(",", ":")).encode()
    index += b" " * (-len(index) % 8)
    sink.write(index + _SEAL.pack(len(index), xxhash.xxh3_64_digest(index + footer), _SEAL_MAGIC))
    sink.write(footer)


def has_dictionary(type_: pa.DataType) -> bool:
    members = (type_.field(position).type for position in range(type_.num_fields))
    return pa.types.is_dictionary(type_) or any(map(has_dictionary, members))


def dictionaries(array: pa.Array) -> list[pa.Array]:
    if pa.types.is_dictionary(array.type):
        return [array.dictionary]
    if not has_dictionary(array.type):
        return []
    is_struct = pa.types.is_struct(array.type)
    members = map(array.field, range(array.type.num_fields)) if is_struct else [array.values]
    return [labels for member in members for labels in dictionaries(member)]


def _cut(batch: pa.RecordBatch, size: int) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Slices of about `size` bytes, however uneven the rows are, each with its size."""
    if not len(batch):
        return
    memory = sum(
        (column.indices if pa.types.is_dictionary(column.type) else column).nbytes
        for column in batch.columns
    )
    if memory <= 2 * size or len(batch) == 1:
        yield batch, memory
        return
    step = max(1, len(batch) * size // memory)
    for start in range(0, len(batch), step):
        piece = batch.slice(start, step)
        # Slices of views and nested dictionaries all count their parent's bytes.
        shrinks = piece.nbytes < memory
        yield from _cut(piece, size) if shrinks else [(piece, memory * len(piece) // len(batch))]


def read_index(file: File) -> Index | None:
    """None for an Arrow IPC file that another program wrote."""
    tail = file.read_range(max(0, file.size - _USUAL_TAIL), file.size)

    def last(size: int) -> bytes:
        if not 0 < size <= file.size:
            raise damaged(file, "its footer is altered")
        return tail[-size:] if size <= len(tail) else file.read_range(file.size - size, file.size)

    if file.size < _ARROW_START + _ARROW_END.size or not tail.endswith(_ARROW_MAGIC):
        if _ARROW_MAGIC.startswith(file.read_range(0, len(_ARROW_MAGIC))):
            raise damaged(file, "it is cut off")
        raise FormatError(
            f"{file} is not an Arrow IPC file, as the native format needs. If it is of another "
            "format, give input_format."
        )
    footer = last(_ARROW_END.unpack(last(_ARROW_END.size))[0] + _ARROW_END.size)
    length, checksum, magic = _SEAL.unpack_from(last(len(footer) + _SEAL.size))
    if magic != _SEAL_MAGIC:
        return None
    index = last(len(footer) + _SEAL.size + length)[:length]
    if xxhash.xxh3_64_digest(index + footer) != checksum:
        raise damaged(file, "its index or footer is altered")
    content = json.loads(index)
    refuse_newer(content["version"], file)
    segments = [Segment(*segment) for segment in content["segments"]]
    if segments[-1].stop + length + _SEAL.size + len(footer) != file.size:
        raise damaged(file, "bytes were added or removed")
    return Index(segments, content["nulls"], checksum.hex())


class _Verified:
    """Segments as one stream for Arrow, fetched as they are needed and handed on without a copy."""

    closed = False

    def __init__(self, file: File, segments: Sequence[Segment], fetch_bytes: int) -> None:
        self._file, self._fetch_bytes = file, fetch_bytes
        self._ahead = deque(segments)
        self._data = memoryview(b"")

    def read(self, size: int) -> memoryview:
        if size and not self._data and self._ahead:
            self._data = self._fetch()
        data, self._data = self._data[:size], self._data[size:]
        return data

    def _fetch(self) -> memoryview:
        run = [self._ahead.popleft()]
        start = run[0].start
        while self._ahead and self._ahead[0].start == run[-1].stop:
            if self._ahead[0].stop - start > self._fetch_bytes:
                break
            run.append(self._ahead.popleft())
        # Into Arrow's memory, which is reused: fresh pages cost more than the read itself.
        with self._file.open_stored() as stored:
            stored.seek(start)
            data = memoryview(stored.read_buffer(run[-1].stop - start))
        for segment in run:
            content = data[segment.start - start : segment.stop - start]
            if xxhash.xxh3_64(content).hexdigest() != segment.checksum:
                raise damaged(self._file, f"bytes {segment.start} to {segment.stop} are altered")
        return data if start else data[_ARROW_START:]

    def close(self) -> None:
        self.closed = True


def open_segments(
    file: File, segments: Sequence[Segment], fetch_bytes: int
) -> pa.RecordBatchReader:
    """The batches of segments that `needed_for` chose."""
    return pa.ipc.open_stream(pa.PythonFile(_Verified(file, segments, fetch_bytes), "r"))


def needed_for(index: Index, wanted: Sequence[Segment]) -> list[Segment]:
    """These segments with rows, and the schema and dictionaries that they rest on."""
    before = itertools.takewhile(lambda segment: segment != wanted[-1], index.segments)
    return sorted([*(segment for segment in before if not segment.rows), *wanted])


def read_tables(file: File, segments: Sequence[Segment], batch_bytes: int) -> Iterator[pa.Table]:
    sizes = (segment.memory for segment in segments if segment.rows)
    batches: list[pa.RecordBatch] = []
    held = 0
    with open_segments(file, segments, batch_bytes) as reader:
        for batch, size in zip(filter(len, reader), sizes, strict=True):
            if batches and held + size > batch_bytes:
                yield pa.Table.from_batches(batches)
                batches, held = [], 0
            batches.append(batch)
            held += size
    if batches:
        yield pa.Table.from_batches(batches)


def read_rows(file: File, start: int, stop: int, batch_bytes: int) -> Iterator[pa.Table]:
    """One range of a part's rows."""
    if (index := read_index(file)) is None:
        raise damaged(file, "its index is altered")
    wanted, first, position = [], 0, 0
    for segment in index.segments:
        if position + segment.rows <= start:
            first += segment.rows
        elif segment.rows and position < stop:
            wanted.append(segment)
        position += segment.rows
    for table in read_tables(file, needed_for(index, wanted), batch_bytes):
        skipped = max(0, start - first)
        yield table.slice(skipped, stop - first - skipped)
        first += len(table)
