"""What a Parquet file says about itself."""

import itertools
import json
import shutil
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from io_formats.binary.parquet.columns import Columns, shared_columns
from io_formats.binary.parquet.kept_types import WRITTEN_TYPES
from io_formats.errors import FormatError, SchemaError, is_storage_failure
from io_formats.files import File

_MAGIC = b"PAR1"
_REMEMBERED_BYTES = 32 << 20
_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8, "INT96": 8}
_CODE_BYTES = 4
_FEW_VALUES = 1024
_LONG_TEXT = 64
"""Some writers cut statistics off at this length."""


@contextmanager
def opened(file: File) -> Iterator[pa.NativeFile]:
    """The file for Arrow's reader, whose complaints are passed on with the file's name."""
    with ExitStack() as stack:
        # pandas' manual names a file that is compressed inside `.parquet.gzip`.
        if file.compression and file.read_range(0, len(_MAGIC)) != _MAGIC:
            unpacked = stack.enter_context(tempfile.TemporaryFile())
            with file.open() as stream:
                shutil.copyfileobj(stream, unpacked)
            source = pa.PythonFile(unpacked, "r")
        else:
            source = stack.enter_context(file.open_stored())
        try:
            yield source
        except (pa.ArrowException, OSError) as error:
            if is_storage_failure(error):
                raise
            raise FormatError(f"{file} is cut off, damaged or not Parquet: {error}") from None


@dataclass(frozen=True)
class Extent:
    """What reading some columns of some row groups takes."""

    stored: int
    decoded: int
    row_bytes: float
    """Of the row group with the widest rows, leaving `coded` columns as codes."""
    coded: list[str]
    """Text columns that are best read as dictionaries: quicker, and of a size that is known."""


class _Size(NamedTuple):
    """Of one column in one row group."""

    stored: int
    decoded: int
    """Roughly the bytes in memory."""
    as_codes: bool
    """Whether reading codes and labels apart is better."""


class Footer:
    def __init__(self, file: File) -> None:
        with opened(file) as source:
            parquet = pq.ParquetFile(source, coerce_int96_timestamp_unit="us")
            self.metadata: pq.FileMetaData = parquet.metadata
            self.properties: dict[bytes, bytes] = self.metadata.metadata or {}
            stored = parquet.schema_arrow
            self._indexes = _pandas_indexes(self.properties)
            self.ranges = _ranges(self._indexes, stored, self.metadata.num_rows)
            """Named indexes of evenly spaced integers, which pandas stores as three numbers."""
            try:
                self.columns = self.columns_as(stored)
            except SchemaError as error:
                raise SchemaError(f"{file}: {error}") from None
        self._groups = [self.metadata.row_group(g) for g in range(self.metadata.num_row_groups)]
        self.group_rows: list[int] = [group.num_rows for group in self._groups]
        self._sizes: dict[tuple[int, str], _Size] = {}
        self.int96 = [
            name
            for name in self.columns.with_timestamps
            for leaves in [map(self.metadata.schema.column, self.columns.leaves[name])]
            if any(leaf.physical_type == "INT96" for leaf in leaves)
        ]
        self.int96_unit: str | None = None
        """Once it is known."""

    def columns_as(self, stored: pa.Schema) -> Columns:
        """The columns, given the types that Arrow decodes them as."""
        return shared_columns(
            stored.remove_metadata().serialize().to_pybytes(),
            tuple(index for index in self._indexes if isinstance(index, str)),
            tuple(self.ranges),
            self.properties.get(WRITTEN_TYPES),
        )

    def nulls(self) -> set[str] | None:
        """The integer and boolean columns that hold a null; None if statistics are lacking."""
        groups = list(itertools.compress(self._groups, self.group_rows))
        found = set()
        for name, leaf in self.columns.nullable_whole.items():
            for group in groups:
                statistics = group.column(leaf).statistics
                if statistics is None or not statistics.has_null_count:
                    return None
                if statistics.null_count:
                    found.add(name)
                    break
        return found

    def extent(self, groups: Sequence[int], columns: Collection[str]) -> Extent:
        sizes = [{name: self._size(group, name) for name in columns} for group in groups]
        variable = self.columns.variable.intersection(columns)
        coded = {name for name in variable if all(own[name].as_codes for own in sizes)}
        row_bytes = (
            sum(size.decoded for name, size in own.items() if name not in coded)
            / max(self.group_rows[group], 1)
            for group, own in zip(groups, sizes, strict=True)
        )
        return Extent(
            sum(size.stored for own in sizes for size in own.values()),
            sum(size.decoded for own in sizes for size in own.values()),
            max(row_bytes) + _CODE_BYTES * len(coded),
            sorted(coded),
        )

    def _size(self, group: int, name: str) -> _Size:
        if (size := self._sizes.get((group, name))) is None:
            chunks = map(self._groups[group].column, self.columns.leaves[name])
            stored, decoded, as_codes = zip(*map(_chunk_size, chunks), strict=True)
            size = self._sizes[group, name] = _Size(sum(stored), sum(decoded), all(as_codes))
        return size


def _pandas_indexes(properties: dict[bytes, bytes]) -> list[Any]:
    try:
        return list(json.loads(properties[b"pandas"])["index_columns"])
    except KeyError, TypeError, ValueError:
        return []  # pandas did not write it.


def _ranges(indexes: list[Any], stored: pa.Schema, rows: int) -> dict[str, range]:
    ranges = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in indexes
        if isinstance(index, dict) and index["kind"] == "range" and index["name"] is not None
    }
    return {name: r for name, r in ranges.items() if len(r) == rows and name not in stored.names}


def _chunk_size(chunk: pq.ColumnChunkMetaData) -> tuple[int, int, bool]:
    stored, values, kind = chunk.total_compressed_size, chunk.num_values, chunk.physical_type
    if kind in _VALUE_BYTES:
        return stored, values * _VALUE_BYTES[kind], False
    size, statistics = chunk.total_uncompressed_size, chunk.statistics
    known = statistics is not None and statistics.has_min_max
    length = max(len(statistics.min_raw), len(statistics.max_raw)) if known else _LONG_TEXT
    # Past a few megabytes of labels, the writer has surely gone over to plain values.
    all_coded = chunk.has_dictionary_page and size < (4 << 20) + 3 * values
    few_labels = values > _FEW_VALUES and size < 3 * values
    as_codes = all_coded and (few_labels or length >= _LONG_TEXT)
    return stored, max(size, values * (length + 4)), as_codes


class Footers:
    """The footers of one input, each read once while they fit in memory. A copy starts empty."""

    def __init__(self) -> None:
        self._footers: OrderedDict[File, Footer] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Footers, ()

    def __getitem__(self, file: File) -> Footer:
        if (footer := self._footers.get(file)) is None:
            footer = Footer(file)
            with self._lock:
                while self._bytes > _REMEMBERED_BYTES:
                    self._bytes -= self._footers.popitem(last=False)[1].metadata.serialized_size
                if self._footers.setdefault(file, footer) is footer:
                    self._bytes += footer.metadata.serialized_size
        return footer
