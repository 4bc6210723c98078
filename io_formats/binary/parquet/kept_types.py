"""Types that Parquet lacks: whole seconds, and categories that are not text.

They are stored as the nearest type that it has. A table without rows in the footer's metadata
tells what they were; other tools pass over it.
"""

import base64

import pyarrow as pa
from pyarrow import types

from io_formats.schema import cast, leaf_types
from io_formats.shape import Shape

WRITTEN_TYPES = b"io_formats.types"
_ALTERED = (pa.time32("s"), pa.date64())


def is_altered(type_: pa.DataType) -> bool:
    if types.is_dictionary(type_):
        return True
    return any(
        leaf in _ALTERED or (types.is_timestamp(leaf) and leaf.unit == "s")
        for leaf in leaf_types(type_)
    )


def stored_types(shape: Shape) -> dict[bytes, bytes]:
    """The footer's metadata for columns of this shape."""
    columns = {}
    for name, column in shape.columns.items():
        columns[name] = pa.nulls(0, column.type)
        if column.labels is not None:
            codes = pa.nulls(0, column.type.index_type)
            columns[name] = pa.DictionaryArray.from_arrays(
                codes, column.labels, ordered=column.type.ordered
            )
    batch, sink = pa.record_batch(columns), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return {WRITTEN_TYPES: base64.b64encode(sink.getvalue())}


def kept_types(written: bytes | None) -> dict[str, pa.Array]:
    """By column: an empty array of the type, and with the categories, that were written."""
    if written is None:
        return {}
    batch = pa.ipc.open_stream(base64.b64decode(written)).read_next_batch()
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def restored(name: str, values: pa.Array, kept: pa.Array) -> pa.ChunkedArray:
    column = pa.table({name: cast(pa.chunked_array([values]), kept.type, name)})
    written = Shape.of(pa.table({name: kept}))
    return (written.conform(column) if written.fits(column) else column)[0]
