"""Casting rows to a schema that was given, or to that of the output they are appended to."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from framemr.tables.layout import Key, flatten, keys_of, with_keys
from io_formats.errors import SchemaError, nearest
from io_formats.schema import cast, is_number, is_text, unite_types


@dataclass(frozen=True)
class Fit:
    schema: pa.Schema
    owner: str | None = None
    """The output that has this schema. None if the user gave it, and so asked for any cast."""
    untyped: frozenset[str] = frozenset()
    """Columns that keep their own types, since the output's are unknown or were only inferred."""

    def applied(self, table: pa.Table) -> pa.Table:
        """The table with exactly these columns; null where it lacks one."""
        table, keys = self._with_settled_keys(table)
        whose = self.owner or "the output format's schema"
        present = dict(zip(table.column_names, table.columns, strict=True))
        if extra := [name for name in present if name not in self._names]:
            raise SchemaError(
                f"The rows have a column {extra[0]!r} that {whose} lacks. "
                f"{nearest(extra[0], self.schema.names)}"
            )
        columns = [
            self._column(present.get(field.name, pa.nulls(len(table))), field, whose)
            for field in self.schema
        ]
        return with_keys(pa.Table.from_arrays(columns, self.schema.names), keys)

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(self.schema.names)

    def _with_settled_keys(self, table: pa.Table) -> tuple[pa.Table, tuple[Key, ...]]:
        own = keys_of(table.schema)
        if self.owner is None:
            keys = tuple(Key(k.name, k.name, k.is_value or k.column != k.name) for k in own)
            return flatten(table), keys
        if (keys := keys_of(self.schema)) == own:
            return table, keys
        if {key.name for key in own} != {key.column for key in keys}:
            raise SchemaError(
                f"The key columns of {self.owner} are {[key.column for key in keys]}, but those "
                f"of the new rows are {[key.column for key in own]}."
            )
        return flatten(table), keys

    def _column(self, values: pa.ChunkedArray, field: pa.Field, whose: str) -> pa.ChunkedArray:
        if field.name in self.untyped:
            if not _could_join(values, field.type):
                raise _misfit(field, values.type, whose)
            return values
        if values.null_count and not field.nullable:
            raise SchemaError(f"Column {field.name!r} holds a null, which {whose} does not allow.")
        if self.owner is None:
            return cast(values, field.type, field.name)
        if values.null_count < len(values) and unite_types(values.type, field.type) is None:
            raise _misfit(field, values.type, self.owner)
        try:
            return cast(values, _with_room(field.type, values.type), field.name)
        except SchemaError as error:
            raise SchemaError(f"The new rows do not fit {self.owner}. {error}") from None

    def declared(self, schema: pa.Schema) -> pa.Schema:
        """`schema` with what this one says of its fields beyond their types."""
        fields = {field.name: field for field in self.schema}
        return pa.schema(
            [fields[field.name].with_type(field.type) for field in schema], schema.metadata
        )


def holds_null_type(type_: pa.DataType) -> bool:
    """Whether no value has yet told the type, or that of a list's or a struct's members."""
    members = (type_.field(position).type for position in range(type_.num_fields))
    return pa.types.is_null(type_) or any(map(holds_null_type, members))


def _with_room(old: pa.DataType, new: pa.DataType) -> pa.DataType:
    """New rows may bring more categories than the old codes can count, or a list's first items."""
    if holds_null_type(old):
        return unite_types(old, new) or old
    both = pa.types.is_dictionary(old) and pa.types.is_dictionary(new)
    if both and new.index_type.bit_width > old.index_type.bit_width:
        return pa.dictionary(new.index_type, old.value_type, old.ordered)
    return old


def _could_join(values: pa.ChunkedArray, inferred: pa.DataType) -> bool:
    """Whether these values, once they are text, belong in a column that reads as `inferred`."""
    if values.null_count == len(values) or is_text(inferred) or pa.types.is_nested(inferred):
        return True
    if unite_types(values.type, inferred) is not None:
        return True
    try:
        values.cast(pa.large_string()).cast(pa.float64() if is_number(inferred) else inferred)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return False
    return True


def _misfit(field: pa.Field, new: pa.DataType, output: str) -> SchemaError:
    return SchemaError(
        f"Column {field.name!r} is {field.type} in {output} but {new} in the new rows. "
        "Give it that type, for instance with astype, or write to another output."
    )
