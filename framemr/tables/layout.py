"""Keys and values side by side in one Arrow table, which is how the engine holds all rows.

The schema's metadata lists the key columns. A key that equals the value column of its name is that
column, so it travels once. Any other key has a column of its own, in front of the values.
"""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from framemr.errors import KeyValError
from io_formats.errors import SchemaError
from io_formats.pickled import PICKLED, unpickle_cells
from io_formats.schema import cast, is_text, unite_types
from io_formats.shape import Shape

KEYS_METADATA = b"framemr.keys"
_NULL_KEYS_METADATA = b"framemr.null_keys"
OWN_PREFIX = "framemr:"
"""Starts the names of columns that framemr adds for itself."""


class Key(NamedTuple):
    name: str
    column: str
    """Where it is held: its name, unless a value column with other contents has that."""
    is_value: bool


def keys_of(schema: pa.Schema) -> tuple[Key, ...]:
    return _parse_keys((schema.metadata or {}).get(KEYS_METADATA, b"[]"))


@lru_cache(maxsize=256)
def _parse_keys(text: bytes) -> tuple[Key, ...]:
    return tuple(Key(**key) for key in json.loads(text))


@lru_cache(maxsize=256)
def _metadata(keys: tuple[Key, ...]) -> dict[bytes, str] | None:
    return {KEYS_METADATA: json.dumps([key._asdict() for key in keys])} if keys else None


def with_keys(table: pa.Table, keys: Iterable[Key]) -> pa.Table:
    return table.replace_schema_metadata(_metadata(tuple(keys))) if table.num_columns else table


def with_null_keys(values: pa.Table) -> pa.Table:
    """Rows without keys, unless they unite with rows that have some: then their own are null."""
    return values.replace_schema_metadata({_NULL_KEYS_METADATA: b""})


def key_table(table: pa.Table) -> pa.Table:
    """The key columns under their names; no columns if the rows have no keys."""
    keys = keys_of(table.schema)
    columns = table.select([key.column for key in keys]).replace_schema_metadata(None)
    if all(key.column == key.name for key in keys):
        return columns
    return columns.rename_columns([key.name for key in keys])


def value_names(schema: pa.Schema) -> list[str]:
    only_keys = {key.column for key in keys_of(schema) if not key.is_value}
    return [name for name in schema.names if name not in only_keys]


def value_table(table: pa.Table) -> pa.Table:
    return table.replace_schema_metadata(None).select(value_names(table.schema))


def pack(key: pa.Table | None, val: pa.Table) -> pa.Table:
    """One table of equally long keys and values."""
    if key is None or not key.num_columns:
        return with_keys(val, ())
    names = val.column_names
    shared = [name for name in key.column_names if name in names and _alike(key[name], val[name])]
    return _joined(key, val, _place_keys(key.column_names, names, shared))


def _alike(key: pa.ChunkedArray, val: pa.ChunkedArray) -> bool:
    """A value column stands in for a key only if that leaves the key its type and categories."""
    if pa.types.is_dictionary(key.type):
        return bool(key.equals(val))
    same_type = key.type == val.type or (is_text(key.type) and is_text(val.type))
    return same_type and same_values(key, val)


def _place_keys(
    keys: Sequence[str], values: Collection[str], shared: Collection[str]
) -> tuple[Key, ...]:
    placed = []
    for name in keys:
        column = name
        while name not in shared and (column in values or (column != name and column in keys)):
            column = f"key:{column}"
        placed.append(Key(name, column, name in shared))
    return tuple(placed)


def _joined(key: pa.Table, val: pa.Table, keys: Sequence[Key]) -> pa.Table:
    own = [k for k in keys if not k.is_value]
    return pa.Table.from_arrays(
        [*(key[k.name] for k in own), *val.columns],
        names=[*(k.column for k in own), *val.column_names],
        metadata=_metadata(tuple(keys)),
    )


def same_values(a: pa.ChunkedArray, b: pa.ChunkedArray) -> bool:
    """Whether two columns are equal row by row, whatever their types. Null equals null."""
    if a.equals(b):
        return True
    if pa.types.is_dictionary(a.type):
        return same_values(a.cast(a.type.value_type), b)
    if pa.types.is_dictionary(b.type):
        return same_values(b, a)
    if a.type != b.type:
        if (united := unite_types(a.type, b.type)) is None:
            return a.null_count == b.null_count == len(a)
        try:
            return same_values(cast(a, united, ""), cast(b, united, ""))
        except SchemaError:
            return False
    if a.type in (pa.float32(), pa.float64()):
        return bool(without_nan(a).equals(without_nan(b)))
    if a.type == PICKLED:
        # Equal objects can have different pickles.
        return all(map(_same_object, unpickle_cells(a), unpickle_cells(b), strict=True))
    return False


def _same_object(a: object, b: object) -> bool:
    try:
        return bool(a == b)
    except TypeError, ValueError:
        return False


def without_nan(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A float column with null for NaN, as pandas means it."""
    is_nan = pc.is_nan(column)
    return pc.if_else(is_nan, None, column) if pc.any(is_nan).as_py() else column


def flatten(table: pa.Table) -> pa.Table:
    """The keys that the values lack, then the values, for a format that knows no keys."""
    for key in keys_of(table.schema):
        if key.column != key.name:
            if not same_values(table[key.column], table[key.name]):
                raise KeyValError(
                    f"{key.name!r} names both a key and a value column, and their contents differ, "
                    "so one table cannot hold both. Rename one, or leave it out of the result: "
                    "key columns stay in v, so v.sum() sums them too."
                )
            table = table.drop_columns([key.column])
    return with_keys(table, ())


@dataclass(frozen=True)
class Layout:
    """The shape of the keys and of the values of one or more tables."""

    key: Shape
    val: Shape
    shared: frozenset[str]
    """The keys that are value columns too."""
    null_keys: bool = False
    """See `with_null_keys`."""

    @classmethod
    def of(cls, table: pa.Table) -> Layout:
        layout = cls.split(Shape.of(table), keys_of(table.schema))
        return replace(layout, null_keys=_NULL_KEYS_METADATA in (table.schema.metadata or {}))

    @property
    def _users_keys(self) -> list[str]:
        return [name for name in self.key.columns if not name.startswith(OWN_PREFIX)]

    @classmethod
    def split(cls, shape: Shape, keys: Sequence[Key]) -> Layout:
        """The layout of tables with this shape and these keys."""
        only_keys = {key.column for key in keys if not key.is_value}
        return cls(
            Shape({key.name: shape.columns[key.column] for key in keys}),
            shape.select(name for name in shape.columns if name not in only_keys),
            frozenset(key.name for key in keys if key.is_value),
        )

    @classmethod
    def unite(cls, layouts: Iterable[tuple[str, Layout]]) -> Layout:
        """One layout for at least one, each given with its origin for errors."""
        named = list(layouts)
        deciding = [(origin, layout) for origin, layout in named if not layout.null_keys]
        for origin, layout in deciding:
            first_origin, first = deciding[0]
            if layout.key.columns.keys() != first.key.columns.keys():
                raise KeyValError(
                    f"The key columns are {first._users_keys} in {first_origin} but "
                    f"{layout._users_keys} in {origin}. They must be the same in every call."
                )
        return cls(
            Shape.unite((origin, layout.key) for origin, layout in named),
            Shape.unite((origin, layout.val) for origin, layout in named),
            frozenset.intersection(*(layout.shared for _, layout in named)),
            null_keys=not deciding,
        )

    def with_key(self, key: Shape) -> Layout:
        """This layout under keys that were united with those of other rows."""
        own = self.key.columns
        shared = {
            name
            for name in self.shared & key.columns.keys()
            if (key.columns[name].type, key.columns[name].labels)
            == (own[name].type, own[name].labels)
        }
        columns = {**self.val.columns, **{name: key.columns[name] for name in shared}}
        return Layout(key, Shape(columns), frozenset(shared))

    @cached_property
    def keys(self) -> tuple[Key, ...]:
        return _place_keys(list(self.key.columns), self.val.columns, self.shared)

    @cached_property
    def shape(self) -> Shape:
        """Of the one table that holds both sides."""
        own = {key.column: self.key.columns[key.name] for key in self.keys if not key.is_value}
        return Shape({**own, **self.val.columns})

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(self.shape.schema, metadata=_metadata(self.keys))

    def empty_table(self) -> pa.Table:
        columns = [pa.nulls(0, type_) for type_ in self.schema.types]
        return self.conform(pa.Table.from_arrays(columns, schema=self.schema))

    def conform(self, table: pa.Table) -> pa.Table:
        """A table that this layout was united from, in this layout."""
        if self.null_keys:
            return with_null_keys(self.shape.conform(table))
        if keys_of(table.schema) == self.keys:
            return with_keys(self.shape.conform(table), self.keys)
        keys = key_table(table) if keys_of(table.schema) else table.select([])
        key, val = self.key.conform(keys), self.val.conform(value_table(table))
        return _joined(key, val, self.keys)


def concat(tables: Sequence[pa.Table], origins: str | Sequence[str]) -> pa.Table:
    """At least one table end to end, united by name. `origins` say what made them, for errors."""
    first = tables[0].schema
    has_labels = any(pa.types.is_dictionary(type_) for type_ in first.types)
    if len(tables) == 1:
        return tables[0]
    if not has_labels and all(table.schema.equals(first, check_metadata=True) for table in tables):
        return pa.concat_tables(tables)
    origins = [origins] * len(tables) if isinstance(origins, str) else origins
    layout = Layout.unite(zip(origins, map(Layout.of, tables), strict=True))
    return pa.concat_tables(map(layout.conform, tables))
