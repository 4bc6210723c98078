"""Arrow's memory as NumPy sees it, and rows moved without Arrow's checks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

_LARGE = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}
WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
_SAFE_FOR_32_BIT_OFFSETS = 2**30
_SAMPLE_ROWS = 2048
_IN_CACHE_VALUES = 2**17


def single_array(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    if column.num_chunks == 1:
        return column.chunk(0)
    column = _roomy(column)
    return pa.concat_arrays(column.chunks) if column.chunks else pa.nulls(0, column.type)


def _roomy(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """In a type that Arrow can gather into one array."""
    if column.type in _LARGE and column.nbytes > _SAFE_FOR_32_BIT_OFFSETS:
        return column.cast(_LARGE[column.type])
    return column.cast(WITHOUT_VIEWS[column.type]) if column.type in WITHOUT_VIEWS else column


def table_of(columns: Mapping[str, pa.Array | pa.ChunkedArray], rows: int) -> pa.Table:
    """Arrow keeps the length of a table without columns only if they were selected away."""
    return pa.table(columns) if columns else pa.table({"": pa.nulls(rows)}).select([])


def take(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """The rows at these valid positions."""
    if not table.num_columns:
        return table_of({}, len(rows))
    columns = [_roomy(column) for column in table.columns]
    if [column.type for column in columns] != table.schema.types:
        table = pa.Table.from_arrays(columns, table.column_names, metadata=table.schema.metadata)
    return pc.take(table, pa.array(rows), boundscheck=False)


def fixed_width_values(array: pa.Array) -> np.ndarray:
    """The numbers or ticks as stored. What stands in the place of a null means nothing."""
    kind = (
        "f"
        if types.is_floating(array.type)
        else "u"
        if types.is_unsigned_integer(array.type)
        else "i"
    )
    dtype = np.dtype(f"{kind}{array.type.byte_width}")
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def null_mask(array: pa.Array) -> np.ndarray:
    return np.asarray(array.is_null().to_numpy(zero_copy_only=False))


def by_label(array: pa.DictionaryArray, of_labels: np.ndarray, of_null: Any) -> np.ndarray:
    """For each row, the number that its label is given. The result is read-only."""
    codes = array.indices
    if codes.null_count:
        codes = codes.cast(pa.int64()).fill_null(len(of_labels))
    given = pa.array(np.append(of_labels, of_null))
    return fixed_width_values(given.take(codes))


def has_many_values(array: pa.Array) -> bool:
    """Whether a hash table of its values would be slow, going by a sample.

    It is if it outgrows the cache, or if most rows add to it.
    """
    if len(array) < 8 * _SAMPLE_ROWS:
        return False
    rows = np.random.default_rng(0).choice(len(array), _SAMPLE_ROWS, replace=False)
    counts = fixed_width_values(array.take(rows).value_counts().field("counts"))
    once, twice = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
    values = len(counts) + once**2 / (2 * twice + 1)  # Chao's estimate
    return bool(values > min(len(array) / 2, _IN_CACHE_VALUES))


def is_pandas_type(type_: pa.DataType) -> bool:
    """Periods and intervals."""
    return bool(getattr(type_, "extension_name", "").startswith("pandas."))


def has_offsets(type_: pa.DataType) -> bool:
    return type_ in _LARGE or type_ in _LARGE.values()


def text_offsets(array: pa.Array) -> np.ndarray:
    """Where each cell of a text or binary array starts in its data, and where the last ends."""
    dtype = np.dtype(np.int32 if array.type in _LARGE else np.int64)
    if not len(array):
        return np.zeros(1, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array) + 1, array.offset * dtype.itemsize)


def row_widths(table: pa.Table) -> np.ndarray:
    """The bytes of each row: exact for text, even for the rest."""
    texts = [column for column in table.columns if has_offsets(column.type)]
    rest = table.nbytes - sum(column.nbytes for column in texts)
    widths = np.full(len(table), rest // max(len(table), 1) + 4 * len(texts))
    for column in texts:
        widths += pc.binary_length(column).fill_null(0).to_numpy()
    return widths


def to_bytes(table: pa.Table) -> pa.Buffer:
    """For travel: a pickled slice would bring its whole parent along."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        # A table without rows has no batch, and would lose its categories.
        writer.write(table if len(table) else empty_batch(table))
    return sink.getvalue()


def from_bytes(data: pa.Buffer | bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()


def empty_batch(table: pa.Table) -> pa.RecordBatch:
    """No rows, but the table's columns and categories."""
    # Copied, since an empty slice may be written with its parent's buffers.
    columns = [pa.concat_arrays([single_array(column.slice(0, 0))]) for column in table.columns]
    return pa.RecordBatch.from_arrays(columns, schema=table.schema)
