"""The columns of a Parquet file, worked out once for all files that have the same."""

import re
from functools import lru_cache

import pyarrow as pa
from pyarrow import types

from io_formats.binary.parquet.kept_types import kept_types
from io_formats.schema import check_nesting, leaf_types
from io_formats.shape import nulls_matter

_UNNAMED_INDEX = re.compile(r"__index_level_(\d+)__|__null_dask_index__")
_VARIABLE = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


class Columns:
    """Those that Arrow decodes as `stored`, then the `counted` ones, of which no value is stored.

    `indexes` are the stored columns that were the index of a pandas frame.
    """

    def __init__(
        self,
        stored: pa.Schema,
        indexes: tuple[str, ...],
        counted: tuple[str, ...],
        written_types: bytes | None,
    ) -> None:
        check_nesting(stored)
        self.stored = stored
        self.kept = kept_types(written_types)
        self.leaves: dict[str, range] = {}
        """By stored name: the positions of the Parquet columns that hold it."""
        self.names: dict[str, str] = {}
        """The stored name of each column that is shown."""
        self.with_timestamps: list[str] = []
        self.with_inner_categories: set[str] = set()
        self.variable: set[str] = set()
        """Text and bytes that can be read as codes. Arrow takes a name with a dot for a path."""
        self.nullable_whole: dict[str, int] = {}
        """By shown name: the Parquet column of integers and booleans that may hold a null."""
        taken, fields, start = set(stored.names), [], 0
        for field in stored:
            own, leaves = field.name, leaf_types(field.type)
            self.leaves[own] = range(start, start := start + len(leaves))
            if (name := _shown_name(field, indexes, taken)) is None:
                continue
            self.names[name] = own
            fields.append((name, self.kept.get(own, field).type))
            if any(map(types.is_timestamp, leaves)):
                self.with_timestamps.append(own)
            if types.is_nested(field.type) and any(map(types.is_dictionary, leaves)):
                self.with_inner_categories.add(own)
            if "." not in own and field.type in _VARIABLE:
                self.variable.add(own)
            if field.nullable and nulls_matter(field.type):
                self.nullable_whole[name] = start - 1
        self.schema = pa.schema(fields + [(name, pa.int64()) for name in counted])


@lru_cache(32)
def shared_columns(
    stored: bytes, indexes: tuple[str, ...], counted: tuple[str, ...], written_types: bytes | None
) -> Columns:
    """`Columns` of a serialized schema, which unlike a schema is quick to hash."""
    return Columns(pa.ipc.read_schema(pa.py_buffer(stored)), indexes, counted, written_types)


def _shown_name(field: pa.Field, indexes: tuple[str, ...], taken: set[str]) -> str | None:
    """pandas' row numbers are no column. Another unnamed index is named as by `reset_index`."""
    name: str = field.name
    if name not in indexes or not (unnamed := _UNNAMED_INDEX.fullmatch(name)):
        return name
    if len(indexes) == 1 and types.is_integer(field.type):
        return None
    plain = "index" if len(indexes) == 1 else f"level_{unnamed[1]}"
    return name if plain in taken else plain
