"""Looking at the bytes of an Arrow string array, which is far cheaper than a pattern match."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def offsets(cells: pa.Array) -> np.ndarray:
    """Where each cell starts in `content`, and where the last one ends."""
    width = np.int64 if cells.type == pa.large_string() else np.int32
    return np.frombuffer(cells.buffers()[1], width, cells.offset + len(cells) + 1)[cells.offset :]


def content(cells: pa.Array) -> np.ndarray:
    data = cells.buffers()[2]
    return np.frombuffer(data if data is not None and data.size else b"\0", np.uint8)


def used_bytes(cells: pa.Array) -> np.ndarray:
    """The cells' bytes, end to end."""
    bounds = offsets(cells)
    return content(cells)[bounds[0] : bounds[-1]]


def holds_any(cells: pa.Array, characters: str) -> bool:
    """False if no cell holds any of these ASCII characters."""
    data = used_bytes(cells).tobytes()
    return any(code in data for code in characters.encode())


def flags(mask: pa.Array) -> np.ndarray:
    """An Arrow mask for NumPy, with null as False."""
    return np.asarray((mask.fill_null(False) if mask.null_count else mask).to_numpy(False))


def mask_of(wanted: np.ndarray) -> pa.Array:
    """A NumPy mask for Arrow."""
    bits = pa.py_buffer(np.packbits(wanted, bitorder="little"))
    return pa.Array.from_buffers(pa.bool_(), len(wanted), [None, bits])


def with_nulls(values: pa.Array, where: np.ndarray) -> pa.Array:
    """A flat array with further nulls, at these positions or under this mask. Copies no value."""
    valid = np.ones(values.offset + len(values), bool)
    if values.null_count:
        valid[values.offset :] = flags(values.is_valid())
    valid[values.offset :][where] = False
    buffers = [mask_of(valid).buffers()[1], *values.buffers()[1:]]
    return pa.Array.from_buffers(values.type, len(values), buffers, offset=values.offset)


def joined(*parts: pa.Array | str, between: str = "") -> pa.Array:
    return pc.binary_join_element_wise(*parts, between)


def one_array(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
