"""What is known of the columns of many tables: enough to give each column one type in all."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from io_formats.errors import SchemaError
from io_formats.schema import cast, conform, unite_types

_EXACT_IN_A_FLOAT = 2**53


def nulls_matter(type_: pa.DataType) -> bool:
    """Whether a data frame needs another dtype for this type once it holds a null."""
    return bool(types.is_integer(type_) or types.is_boolean(type_))


@dataclass(frozen=True)
class Column:
    """A column's type, and the facts about its values that decide how it unites."""

    type: pa.DataType
    nulls: bool = False
    blank: bool = False
    """It holds no value, so its type gives way to any other."""
    labels: pa.Array | None = None
    """The categories of a dictionary column, used or not."""
    bounds: tuple[int, int] | None = None
    """The least and greatest of numbers that are known to be whole."""

    @classmethod
    def of(cls, values: pa.ChunkedArray) -> Column:
        type_, nulls = values.type, values.null_count
        labels = None
        if types.is_dictionary(type_) and values.num_chunks:
            labels = _unite_labels([chunk.dictionary for chunk in values.chunks], type_.value_type)
        return cls(type_, nulls > 0, nulls == len(values), labels, _whole_bounds(values))


@dataclass(frozen=True)
class Shape:
    """The columns of one or more tables, in order."""

    columns: Mapping[str, Column]

    @classmethod
    def of(cls, table: pa.Table) -> Shape:
        return cls(dict(zip(table.column_names, map(Column.of, table.columns), strict=True)))

    @classmethod
    def declared(cls, schema: pa.Schema, nulls: Collection[str] = ()) -> Shape:
        """The shape of rows that were not seen."""
        blank = {f.name for f in schema if f.type == pa.null()}
        nulls = {*nulls, *blank}
        return cls({f.name: Column(f.type, f.name in nulls, f.name in blank) for f in schema})

    @classmethod
    def unite(cls, shapes: Iterable[tuple[str, Shape]]) -> Shape:
        """One shape for all, by column name. Each comes with its origin, for errors."""
        found: dict[str, list[tuple[str, Column]]] = {}
        count = 0
        for origin, shape in shapes:
            count += 1
            for name, column in shape.columns.items():
                found.setdefault(name, []).append((origin, column))
        return cls({name: _unite(name, seen, len(seen) < count) for name, seen in found.items()})

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, column.type) for name, column in self.columns.items()])

    def select(self, names: Iterable[str]) -> Shape:
        return Shape({name: self.columns[name] for name in names})

    def conform(self, table: pa.Table) -> pa.Table:
        """The table with these columns, types and categories. It must be one that fits."""
        table = conform(table, self.schema)
        if all(column.labels is None for column in self.columns.values()):
            return table
        relabelled = [
            values
            if column.labels is None
            else pa.chunked_array([_relabel(c, column.labels) for c in values.chunks], column.type)
            for column, values in zip(self.columns.values(), table.columns, strict=True)
        ]
        return pa.Table.from_arrays(relabelled, schema=self.schema)

    def unexpected_nulls(self, table: pa.Table) -> list[str]:
        """The columns whose dtype in a data frame this table proves wrong."""
        return [name for name, position in self._never_null if table.column(position).null_count]

    @cached_property
    def _never_null(self) -> list[tuple[str, int]]:
        return [
            (name, position)
            for position, (name, column) in enumerate(self.columns.items())
            if not column.nulls and nulls_matter(column.type)
        ]

    def fits(self, table: pa.Table) -> bool:
        """False if a table with these columns shows a null or a category that was not expected."""
        if self.unexpected_nulls(table):
            return False
        for column, values in zip(self.columns.values(), table.columns, strict=True):
            if column.labels is not None:
                for chunk in values.chunks:
                    if pc.index_in(chunk.dictionary.drop_null(), column.labels).null_count:
                        return False
        return True


def _unite(name: str, seen: Sequence[tuple[str, Column]], absent_somewhere: bool) -> Column:
    nulls = absent_somewhere or any(column.nulls for _, column in seen)
    filled = [(origin, column) for origin, column in seen if not column.blank]
    if not filled:
        typed = (column for _, column in seen if column.type != pa.null())
        return replace(next(typed, seen[0][1]), nulls=nulls)
    first_origin, first = filled[0]
    type_ = first.type
    for origin, column in filled[1:]:
        if (type_ := unite_types(type_, column.type)) is None:
            raise SchemaError(
                f"Column {name!r} is {first.type} in {first_origin} but {column.type} in "
                f"{origin}, and no type holds both. Give it one type, for instance with astype."
            )
    bounds = None
    known = [column.bounds for _, column in filled if column.bounds]
    if len(known) == len(filled):
        bounds = min(low for low, _ in known), max(high for _, high in known)
        if any(column.type != first.type for _, column in filled):
            type_ = _roomy_type(type_, *bounds)
    labels = None
    if types.is_dictionary(type_):
        lists = [
            column.labels
            for _, column in seen
            if column.labels is not None and (not column.blank or column.type == first.type)
        ]
        labels = _unite_labels(lists, type_.value_type) if lists else None
        if labels is not None and len(labels) >= 2 ** (type_.index_type.bit_width - 1):
            type_ = pa.dictionary(pa.int32(), type_.value_type, type_.ordered)
    return Column(type_, nulls, False, labels, bounds)


def _roomy_type(united: pa.DataType, low: int, high: int) -> pa.DataType:
    """For whole numbers of mixed types: `united`, unless only an integer type keeps them all."""
    if max(-low, high) <= _EXACT_IN_A_FLOAT:
        return united
    if low >= -(2**63) and high < 2**63:
        return pa.int64()
    return pa.uint64() if low >= 0 and high < 2**64 else united


def _whole_bounds(values: pa.ChunkedArray) -> tuple[int, int] | None:
    if values.type in (pa.float32(), pa.float64()):
        # The first few values settle it for most columns.
        for part in (values.slice(0, 8), values):
            if pc.any(pc.not_equal(pc.floor(part), part)).as_py():
                return None
    elif not types.is_integer(values.type):
        return None
    low, high = (bound.as_py() for bound in pc.min_max(values).values())
    if low is None or max(-low, high) == float("inf"):
        return None
    return int(low), int(high)


def _unite_labels(lists: Sequence[pa.Array], type_: pa.DataType) -> pa.Array:
    """All labels: in the order of a list that has them all, else sorted if each list is."""
    lists = [
        cast(pa.chunked_array([labels.drop_null()]), type_, "categories").combine_chunks()
        for labels in lists
    ]
    longest = max(lists, key=len)
    if all(labels.equals(longest) for labels in lists):
        return longest
    union = pc.unique(pa.chunked_array([longest, *lists]))
    if len(union) > len(longest) and all(labels.equals(labels.sort()) for labels in lists):
        return union.sort()
    return union


def _relabel(chunk: pa.DictionaryArray, labels: pa.Array) -> pa.DictionaryArray:
    if chunk.dictionary.equals(labels):
        return chunk
    codes = pc.index_in(chunk.dictionary, labels).cast(chunk.type.index_type).take(chunk.indices)
    return pa.DictionaryArray.from_arrays(codes, labels, ordered=chunk.type.ordered, safe=False)
