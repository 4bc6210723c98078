"""The native format: Arrow IPC parts that keep every type, with checksums and a manifest."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, BinaryIO, ClassVar, Self

import pyarrow as pa
import pyarrow.compute as pc

from io_formats.binary import native_manifest, native_part
from io_formats.binary.native_part import Index, Segment
from io_formats.errors import FormatError, nearest
from io_formats.files import File
from io_formats.input_format import InputFormat, Request, Split
from io_formats.output_format import OutputFormat
from io_formats.pickled import PICKLED

_CODECS = ("lz4", "zstd")


@dataclass(frozen=True, kw_only=True)
class NativeInput(InputFormat):
    """Reads native parts, and Arrow IPC files of other programs."""

    name = "native"
    suffixes = (".arrow",)

    allow_pickle: bool = False

    @cached_property
    def _indexes(self) -> dict[File, Index | None]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        # A split carries all that a task needs of its file's index.
        return {name: value for name, value in vars(self).items() if name != "_indexes"}

    def _index(self, file: File) -> Index | None:
        return self._indexes[file] if file in self._indexes else native_part.read_index(file)

    def for_input(self, files: Sequence[File]) -> Self:
        if self._indexes.keys() == set(files):
            return self
        ready = replace(self)
        with ThreadPoolExecutor(16) as pool:
            each = map if all(file.is_local for file in files) else pool.map
            ready._indexes.update(zip(files, each(native_part.read_index, files), strict=True))
        native_manifest.check(ready._indexes)
        return ready

    def schema(self, file: File) -> pa.Schema:
        if (index := self._index(file)) is None:
            with _foreign(file) as reader:
                return reader.schema
        with native_part.open_segments(file, index.segments[:1], 0) as reader:
            return reader.schema

    def nulls(self, file: File) -> Collection[str] | None:
        index = self._index(file)
        return None if index is None else index.nulls

    def splits(self, file: File, size: int) -> Iterable[Split]:
        if (index := self._index(file)) is None:
            return [Split(file, file.size)]
        runs: list[list[Segment]] = []
        held = 0
        for segment in index.segments:
            if segment.rows:
                if not runs or held + segment.memory > size:
                    runs.append([])
                    held = 0
                runs[-1].append(segment)
                held += segment.memory
        return [
            Split(file, sum(segment.memory for segment in run), native_part.needed_for(index, run))
            for run in runs
        ]

    def read(self, split: Split, request: Request) -> Iterator[pa.Table]:
        if split.detail is not None:
            yield from native_part.read_tables(split.file, split.detail, request.batch_bytes)
            return
        with _foreign(split.file) as reader:
            for position in range(reader.num_record_batches):
                batch = reader.get_batch(position)
                batch.validate(full=True)
                yield pa.Table.from_batches([batch])


@contextmanager
def _foreign(file: File) -> Iterator[pa.ipc.RecordBatchFileReader]:
    try:
        with file.open() as stream:
            yield pa.ipc.open_file(stream)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise FormatError(f"{file} is not a sound Arrow IPC file: {error}") from None


@dataclass(frozen=True, kw_only=True)
class NativeOutput(OutputFormat):
    """Writes native parts. `compression` is None, "lz4" or "zstd"."""

    name = "native"
    suffixes = (".arrow",)
    lossless = True
    manifest_name: ClassVar[str | None] = native_manifest.NAME
    segment_bytes: ClassVar[int] = 4 << 20

    compression: str | None = None

    def __post_init__(self) -> None:
        if self.compression not in (None, *_CODECS):
            raise ValueError(
                f"The native format has no compression {self.compression!r}. "
                f"{nearest(self.compression, _CODECS)}"
            )

    def for_path(self, path: str) -> Self:
        if not path.lower().endswith(self.suffix):
            raise FormatError(
                f"A native file cannot be compressed as a whole, as {path} asks. End the name in "
                ".arrow, and use make_output_format('native', compression='zstd')."
            )
        return self

    @contextmanager
    def writer(self, sink: BinaryIO, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
        labels = _GrowingLabels(schema)
        with native_part.part_writer(sink, schema, self.compression, self.segment_bytes) as write:
            yield lambda table: write(labels.applied(table))

    def reader(self, schema: pa.Schema) -> InputFormat:
        return NativeInput(allow_pickle=PICKLED in schema.types)

    def summary(self, part: File) -> Any:
        index = native_part.read_index(part)
        if index is None:
            raise FormatError(f"{part} is an Arrow file of another program, not a native part")
        return native_manifest.entry(part, index)

    def dump_manifest(self, summaries: Mapping[str, Any]) -> bytes:
        return native_manifest.dump(summaries)

    def load_manifest(self, manifest: File) -> dict[str, Any]:
        return native_manifest.load(manifest)


class _GrowingLabels:
    """An IPC file has one dictionary for each column, which may only grow at its end."""

    def __init__(self, schema: pa.Schema) -> None:
        self._positions = [n for n, t in enumerate(schema.types) if pa.types.is_dictionary(t)]
        self._labels: dict[int, pa.Array] = {}

    def applied(self, table: pa.Table) -> pa.Table:
        for position in self._positions:
            field = table.field(position)
            chunks = [self._recoded(position, chunk) for chunk in table[position].chunks]
            table = table.set_column(position, field, pa.chunked_array(chunks, field.type))
        return table

    def _recoded(self, position: int, chunk: pa.DictionaryArray) -> pa.DictionaryArray:
        labels = self._labels.setdefault(position, chunk.dictionary)
        if chunk.dictionary.equals(labels):
            return chunk
        new = chunk.dictionary.filter(pc.invert(pc.is_in(chunk.dictionary, labels)))
        labels = self._labels[position] = pa.concat_arrays([labels, new])
        codes = pc.index_in(chunk.dictionary, labels).cast(chunk.type.index_type)
        return pa.DictionaryArray.from_arrays(
            codes.take(chunk.indices), labels, ordered=chunk.type.ordered
        )
