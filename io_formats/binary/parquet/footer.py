"""What a Parquet file says about itself."""

from __future__ import annotations

import json
import re
import shutil
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from io_formats.binary.parquet.kept_types import kept_types
from io_formats.errors import FormatError
from io_formats.files import File
from io_formats.schema import check_nesting, leaf_types
from io_formats.shape import nulls_matter

_MAGIC = b"PAR1"
_UNNAMED_INDEX = re.compile(r"__index_level_(\d+)__|__null_dask_index__")
_REMEMBERED_BYTES = 32 << 20
_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "FIXED_LEN_BYTE_ARRAY": 16}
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
            # Arrow reports damage as a bare OSError; those of the storage are numbered.
            if isinstance(error, OSError) and (type(error) is not OSError or error.errno):
                raise
            if isinstance(error, MemoryError):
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


class Footer:
    def __init__(self, file: File) -> None:
        with opened(file) as source:
            parquet = pq.ParquetFile(source, coerce_int96_timestamp_unit="us")
            self.metadata: pq.FileMetaData = parquet.metadata
            self.stored: pa.Schema = parquet.schema_arrow.remove_metadata()
            self.properties: dict[bytes, bytes] = self.metadata.metadata or {}
            self.kept = kept_types(self.properties)
        check_nesting(self.stored, str(file))
        self.leaves: dict[str, range] = {}
        """By column: the positions of the Parquet columns that hold it."""
        self.int96_unit: str | None = None
        """Once it is known."""
        start = 0
        for field in self.stored:
            self.leaves[field.name] = range(start, start := start + len(leaf_types(field.type)))

    @cached_property
    def names(self) -> dict[str, str]:
        """The stored name of each column. pandas' row numbers are no column."""
        names = {}
        for field in self.stored:
            name = field.name
            if unnamed := _UNNAMED_INDEX.fullmatch(name):
                if (
                    name in self._indexes
                    and types.is_integer(field.type)
                    and len(self._indexes) == 1
                ):
                    continue
                plain = "index" if len(self._indexes) == 1 else f"level_{unnamed[1]}"
                name = plain if name in self._indexes and plain not in self.leaves else name
            names[name] = field.name
        return names

    @cached_property
    def ranges(self) -> dict[str, range]:
        """Named indexes of evenly spaced integers, which pandas stores as three numbers."""
        ranges = {
            str(index["name"]): range(index["start"], index["stop"], index["step"])
            for index in self._indexes
            if isinstance(index, dict) and index["kind"] == "range" and index["name"] is not None
        }
        rows = self.metadata.num_rows
        return {name: r for name, r in ranges.items() if len(r) == rows and name not in self.leaves}

    @cached_property
    def _indexes(self) -> list[Any]:
        return list(json.loads(self.properties.get(b"pandas", b"{}")).get("index_columns", []))

    @cached_property
    def int96(self) -> list[str]:
        leaf = self.metadata.schema.column
        return [
            name
            for name, leaves in self.leaves.items()
            if any(leaf(position).physical_type == "INT96" for position in leaves)
        ]

    def schema(self, stored: pa.Schema) -> pa.Schema:
        """The columns as they are read, given the types that Arrow decodes them as."""
        shown = {stored_name: name for name, stored_name in self.names.items()}
        fields = [
            (shown[f.name], (self.kept.get(f.name, f)).type) for f in stored if f.name in shown
        ]
        return pa.schema(fields + [(name, pa.int64()) for name in self.ranges])

    @cached_property
    def group_rows(self) -> list[int]:
        return [self.metadata.row_group(g).num_rows for g in range(self.metadata.num_row_groups)]

    def nulls(self) -> set[str] | None:
        """The integer and boolean columns that hold a null; None if statistics are lacking."""
        groups = [self.metadata.row_group(g) for g, rows in enumerate(self.group_rows) if rows]
        found = set()
        for field in self.stored:
            if field.nullable and nulls_matter(field.type):
                for group in groups:
                    statistics = group.column(self.leaves[field.name][0]).statistics
                    if statistics is None or not statistics.has_null_count:
                        return None
                    if statistics.null_count:
                        found.add(field.name)
                        break
        return {name for name, stored in self.names.items() if stored in found}

    def extent(self, groups: Sequence[int], columns: Collection[str]) -> Extent:
        stored = decoded = 0
        row_bytes = 0.0
        coded = {name for name in columns if self._is_variable(name)}
        for group in map(self.metadata.row_group, groups):
            held = 0
            for name in columns:
                for chunk in map(group.column, self.leaves[name]):
                    stored += chunk.total_compressed_size
                    size, as_codes = _decoded_bytes(chunk)
                    decoded += size
                    if not as_codes:
                        coded.discard(name)
                    held += 4 * chunk.num_values if name in coded and len(groups) == 1 else size
            row_bytes = max(row_bytes, held / max(group.num_rows, 1))
        return Extent(stored, decoded, row_bytes, sorted(coded))

    def _is_variable(self, name: str) -> bool:
        plain = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
        return "." not in name and self.stored.field(name).type in plain


def _decoded_bytes(chunk: pq.ColumnChunkMetaData) -> tuple[int, bool]:
    """Roughly the size in memory, and whether reading codes and labels apart is better."""
    values, size = chunk.num_values, chunk.total_uncompressed_size
    if chunk.physical_type != "BYTE_ARRAY":
        return values * _VALUE_BYTES.get(chunk.physical_type, 8), False
    statistics = chunk.statistics
    known = statistics is not None and statistics.has_min_max
    length = max(len(statistics.min_raw), len(statistics.max_raw)) if known else _LONG_TEXT
    # Past a few megabytes of labels, the writer has surely gone over to plain values.
    all_coded = chunk.has_dictionary_page and size < (4 << 20) + 3 * values
    as_codes = all_coded and (size < 3 * values or length >= _LONG_TEXT)
    return max(size, values * (length + 4)), as_codes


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
