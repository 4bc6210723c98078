"""Between Arrow and pandas, with every value and type kept."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import types

from framemr.frames.objects import objects_to_arrow
from framemr.tables.arrays import (
    fixed_width_values,
    is_pandas_type,
    null_mask,
    single_array,
    table_of,
)
from framemr.tables.bins import Bins
from io_formats.pickled import PICKLED, unpickle_cells
from io_formats.schema import is_text
from io_formats.shape import nulls_matter

_STR = pd.StringDtype("pyarrow", na_value=np.nan)
_CHUNK_ROWS = 4096

# pandas registers its Arrow types on first use. Until then, periods would arrive as integers.
pa.array(pd.array([], "period[D]"))


def to_frame(table: pa.Table, masked: Collection[str] = ()) -> pd.DataFrame:
    """A frame that may share the table's read-only memory; see `writable`.

    Integer and boolean columns get a masked dtype if they hold a null or are named in `masked`.
    """
    index = pd.RangeIndex(len(table))
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        values = to_array(column, name in masked)
        # A bare array of objects would be searched for text and dates.
        is_objects = values.dtype == object
        columns[name] = pd.Series(values, index, object, copy=False) if is_objects else values
    return pd.DataFrame(columns, index, copy=False)


def writable(frame: pd.DataFrame) -> pd.DataFrame:
    """A view that pandas copies on the first write, for as long as `frame` is kept alive."""
    return frame.copy(deep=False)


def to_own_frame(table: pa.Table) -> pd.DataFrame:
    """A frame to hand over for good."""
    return to_frame(table).copy()


def to_array(column: pa.ChunkedArray, masked: bool = False) -> Any:
    type_ = column.type
    if nulls_matter(type_) and (masked or column.null_count):
        array = single_array(column)
        if types.is_boolean(type_):
            flags = array.fill_null(False).to_numpy(zero_copy_only=False)
            return pd.arrays.BooleanArray(flags, null_mask(array))
        return pd.arrays.IntegerArray(fixed_width_values(array.fill_null(0)), null_mask(array))
    if is_text(type_):
        return pd.arrays.ArrowStringArray(column.cast(pa.large_string()), dtype=_STR)
    if type_ == PICKLED:
        return np.fromiter(unpickle_cells(column), object, len(column))
    if types.is_null(type_):
        return np.full(len(column), None, object)
    if types.is_dictionary(type_):
        return _categorical(single_array(column))
    if isinstance(type_, Bins):
        return _categorical(type_.as_dictionary(single_array(column)))
    if getattr(type_, "tz", None) or is_pandas_type(type_):
        return column.to_pandas().array
    plain = (nulls_matter, types.is_floating, types.is_timestamp, types.is_duration)
    if any(is_kind(type_) for is_kind in plain):
        return single_array(column).to_numpy(zero_copy_only=False)
    return pd.arrays.ArrowExtensionArray(column)


def _categorical(array: pa.DictionaryArray) -> pd.Categorical:
    labels = pd.Index(to_array(pa.chunked_array([array.dictionary])))
    codes = array.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    if labels.hasnans or not labels.is_unique:
        recoded, labels = labels.factorize()
        codes = np.append(recoded, -1)[codes]
    return pd.Categorical.from_codes(codes, labels, array.type.ordered, validate=False)


def to_table(frame: pd.DataFrame, like: pa.Schema | None = None) -> pa.Table:
    """The columns of a frame with unique text names, sharing no memory that it could change.

    pandas has one type for all text, and its own width for category codes. A column named in `like`
    gets its type there back.
    """
    before = dict(zip(like.names, like.types, strict=True)) if like else {}
    columns = {name: _restored(to_column(c), before.get(name)) for name, c in frame.items()}
    return table_of(columns, len(frame))


def to_column(series: pd.Series) -> pa.Array | pa.ChunkedArray:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = series.array.codes.astype(np.int32)
        labels = single_array(to_column(pd.Series(dtype.categories)))
        indices = pa.array(codes, mask=codes < 0)
        if is_pandas_type(labels.type) and dtype.ordered:
            texts = pa.array(map(str, dtype.categories), pa.large_string())
            return Bins(labels, texts).from_codes(indices)
        if isinstance(labels, pa.ExtensionArray):
            return labels.take(indices)
        return pa.DictionaryArray.from_arrays(
            indices, labels, ordered=bool(dtype.ordered), safe=False
        )
    if isinstance(dtype, np.dtype) and dtype.kind in "biufmM":
        return _copied(series.to_numpy(dtype.newbyteorder("=")))
    if isinstance(dtype, pd.DatetimeTZDtype) or hasattr(series.array, "__arrow_array__"):
        return _without_crumbs(pa.array(series.copy(), from_pandas=True))
    if isinstance(dtype, pd.SparseDtype):
        return to_column(series.sparse.to_dense())
    return objects_to_arrow(series.to_numpy(object))


def _without_crumbs(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """pd.concat leaves a chunk for each frame, which would slow every later step."""
    if getattr(column, "num_chunks", 0) <= max(len(column) // _CHUNK_ROWS, 8):
        return column
    try:
        return pa.concat_arrays(column.chunks)
    except pa.ArrowInvalid:
        return column  # One array of its type cannot hold it.


def _copied(values: np.ndarray) -> pa.Array:
    """Arrow's own search for NaN and NaT is ten times slower, and holds the GIL."""
    type_, kind = pa.from_numpy_dtype(values.dtype), values.dtype.kind
    nulls = np.isnan(values) if kind in "fmM" else None
    shared = pa.array(
        values.view(np.int64) if kind in "mM" else values,
        mask=nulls if nulls is not None and nulls.any() else None,
    )
    return pa.concat_arrays([shared.view(type_)])


def _restored(column: Any, before: pa.DataType | None) -> Any:
    type_ = column.type
    if before is None or before == type_:
        return column
    if types.is_dictionary(type_) and types.is_dictionary(before):
        same_labels = type_.value_type == before.value_type or (
            is_text(type_.value_type) and is_text(before.value_type)
        )
        if not same_labels or type_.ordered != before.ordered:
            return column
    elif (type_, before) != (pa.large_string(), pa.string()):
        return column
    try:
        return column.cast(before)
    except pa.ArrowInvalid:
        return column  # It has outgrown that type.
