"""The column type of Python objects that Arrow has no type for."""

from collections.abc import Iterable
from typing import Any

import cloudpickle
import pyarrow as pa

from io_formats.errors import SchemaError
from io_formats.pickling import dumps


class PickledType(pa.ExtensionType):
    """One pickle per cell. Arrow never loads them; only `unpickle_cells` does."""

    def __init__(self) -> None:
        super().__init__(pa.large_binary(), "io_formats.pickle")

    def __arrow_ext_serialize__(self) -> bytes:
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type: pa.DataType, serialized: bytes) -> PickledType:
        return cls()

    def __hash__(self) -> int:
        return hash(self.extension_name)


PICKLED = PickledType()
pa.register_extension_type(PICKLED)


def refuse_pickled(schema: pa.Schema, format: str) -> None:
    for field in schema:
        if field.type == PICKLED:
            raise SchemaError(
                f"Column {field.name!r} holds Python objects that {format} has no type for, or "
                "values of mixed types. Convert it, for instance with astype(str), or write the "
                "native format."
            )


def pickle_cells(cells: Iterable[Any]) -> pa.Array:
    pickles = [None if cell is None else dumps(cell) for cell in cells]
    return pa.ExtensionArray.from_storage(PICKLED, pa.array(pickles, pa.large_binary()))


def unpickle_cells(column: pa.ChunkedArray) -> list[Any]:
    pickles = (cell for chunk in column.chunks for cell in chunk.storage.to_pylist())
    return [None if cell is None else cloudpickle.loads(cell) for cell in pickles]
