"""Small tables gathered into large ones, so that files get large blocks."""

from collections.abc import Callable

import pyarrow as pa

from framemr.tables.layout import concat
from io_formats.binary.native_part import has_dictionary

_SMALL_BYTES = 1 << 18
_MOST_SMALL_TABLES = 256


class Buffer:
    """Calls `emit(table, bytes)` with the rows in order, about `size` bytes at a time."""

    def __init__(self, size: int, emit: Callable[[pa.Table, int], None]) -> None:
        self._size, self._emit = size, emit
        self._tables: list[pa.Table] = []
        self._small: list[pa.Table] = []
        self._held = 0

    def add(self, table: pa.Table) -> None:
        memory = table.nbytes
        if memory < _SMALL_BYTES:
            self._small.append(table)
            if len(self._small) >= _MOST_SMALL_TABLES:
                self._fuse()
        else:
            self._fuse()
            self._tables.append(table)
        self._held += memory
        if self._held >= self._size:
            self.flush()

    def _fuse(self) -> None:
        if self._small:
            self._tables.append(_joined(self._small).combine_chunks())
            self._small = []

    def flush(self) -> None:
        self._fuse()
        if self._tables:
            table, memory = _joined(self._tables), self._held
            self._tables, self._held = [], 0
            self._emit(_with_shared_inner_labels(table), memory)


def _joined(tables: list[pa.Table]) -> pa.Table:
    return concat(tables, ["the job"] * len(tables))


def _with_shared_inner_labels(table: pa.Table) -> pa.Table:
    """Categories inside lists and structs, which a layout does not see."""
    for position, field in enumerate(table.schema):
        if field.type.num_fields and has_dictionary(field.type):
            table = table.set_column(position, field, table[position].unify_dictionaries())
    return table
