"""Row filters, and the files and row groups that they rule out unread."""

import datetime as dt
import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from pyarrow import types
from pyarrow.fs import LocalFileSystem

from io_formats.binary.parquet.footer import Footer
from io_formats.errors import SchemaError, nearest
from io_formats.schema import conform, is_bytes, is_text, unite_names

Term = tuple[str, str, Any]
_OPERATORS: dict[str, Callable[[pc.Expression, Any], pc.Expression]] = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda column, values: column.isin(values),
    "not in": lambda column, values: ~column.isin(values),
    "is": lambda column, _: column.is_null(nan_is_null=True),
    "is not": lambda column, _: ~column.is_null(nan_is_null=True),
}
_TRUE_OF_NAN = ("!=", "not in", "is")
_UNKNOWN_COLUMN = re.compile(
    r"No match for FieldRef\.(?:Nested\(FieldRef\.)?Name\((.*?)\)( in | F)"
)
_OFFSET = re.compile(r"[ T].*(Z|[+-][\d:]+)$")
_REFUSALS = (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError)


def alternatives(filters: Any) -> list[list[Term]]:
    """pandas' list forms as one: a row passes if it meets all terms of any one list."""

    def is_term(item: Any) -> bool:
        return isinstance(item, list | tuple) and len(item) == 3 and isinstance(item[0], str)

    def are_terms(items: Any) -> bool:
        return isinstance(items, list | tuple) and bool(items) and all(map(is_term, items))

    lists = [filters] if are_terms(filters) else filters
    if not (isinstance(lists, list | tuple) and lists and all(map(are_terms, lists))):
        raise ValueError(
            "filters must be a list like [('year', '>=', 2024)], a list of such lists, or a "
            f"pyarrow.compute.Expression, not {filters!r}"
        )
    for name, sign, value in (term for terms in lists for term in terms):
        if sign not in _OPERATORS:
            raise ValueError(f"filters has no operator {sign!r}. {nearest(sign, _OPERATORS)}")
        if (value is None) != (sign in ("is", "is not")):
            raise ValueError(
                f"Filter for nulls with ({name!r}, 'is', None) or 'is not', and only so"
            )
        many = isinstance(value, Collection) and not isinstance(value, str | bytes)
        if many != (sign in ("in", "not in")):
            raise ValueError(
                f"The filter on {name!r} takes a list with 'in' or 'not in', and only so"
            )
    return [[(name, sign, value) for name, sign, value in terms] for terms in lists]


def spelling(name: str, names: Sequence[str]) -> str:
    """How these names spell `name`, if they have it."""
    return name if name in names else unite_names([names, [name]])[1][0]


@dataclass(frozen=True)
class Filter:
    """An expression, and the columns that it needs with the types of the whole input."""

    expression: pc.Expression
    schema: pa.Schema
    false_of_nan: frozenset[str]
    """Columns whose statistics decide, though those leave NaN out."""

    @classmethod
    def of(cls, filters: Any, type_of: Callable[[str], pa.DataType]) -> Filter:
        def plain_type(name: str) -> pa.DataType:
            type_ = type_of(name)
            return type_.value_type if types.is_dictionary(type_) else type_

        expression, terms = filters, []
        try:
            if not isinstance(filters, pc.Expression):
                lists = alternatives(filters)
                terms = [term for terms in lists for term in terms]
                expression = reduce(
                    operator.or_,
                    (
                        reduce(operator.and_, (_term(*t, plain_type(t[0])) for t in ts))
                        for ts in lists
                    ),
                )
            schema = _needed(expression, plain_type)
        except _REFUSALS as error:
            raise SchemaError(
                f"filters={filters} does not fit the columns' types: {error}"
            ) from None
        doubtful = {name for name, sign, _ in terms if sign in _TRUE_OF_NAN}
        return cls(expression, schema, frozenset(name for name, _, _ in terms) - doubtful)

    def own_names(self, names: Sequence[str]) -> dict[str, str]:
        """For each needed column that is among `names`, its spelling there."""
        spelt = {name: spelling(name, names) for name in self.schema.names}
        return {name: own for name, own in spelt.items() if own in names}

    def passing(self, table: pa.Table, partition: Mapping[str, pa.Scalar]) -> pa.Table:
        columns = {name: table[own] for name, own in self.own_names(table.column_names).items()}
        for name, own in self.own_names(list(partition)).items():
            columns[name] = pa.repeat(partition[own], len(table))
        needed = conform(pa.table(columns) if columns else table.select([]), self.schema)
        mask = ds.dataset(needed).to_table(columns={"": self.expression}, use_threads=False)[0]
        if not table.num_columns:
            return pa.table([mask], [""]).filter(mask).select([])
        return table.filter(mask)

    def allows(self, partition: Mapping[str, pa.Scalar]) -> bool:
        return bool(self._possible([self._of_partition(partition)]))

    def row_groups(self, footer: Footer, partition: Mapping[str, pa.Scalar]) -> list[int]:
        """The row groups that may hold a row that passes."""
        own_names = self.own_names(list(footer.columns.names))
        known = [self._of_partition(partition)] * len(footer.group_rows)
        for name in own_names.keys() - self.own_names(list(partition)):
            type_ = self.schema.field(name).type
            if not types.is_floating(type_) or name in self.false_of_nan:
                stored = footer.columns.stored.field(footer.columns.names[own_names[name]])
                for group, so_far in enumerate(known):
                    known[group] = so_far & _of_statistics(footer, group, stored, name, type_)
        return self._possible(known)

    def _of_partition(self, partition: Mapping[str, pa.Scalar]) -> pc.Expression:
        known = pc.scalar(True)
        for name, own in self.own_names(list(partition)).items():
            value = partition[own]
            if value.is_valid:
                known &= pc.field(name) == value.cast(self.schema.field(name).type)
            else:
                known &= pc.field(name).is_null()
        return known

    def _possible(self, facts: Sequence[pc.Expression]) -> list[int]:
        """The positions of the facts that leave the filter a chance. Nothing is opened."""
        pieces = ds.FileSystemDataset.from_paths(
            [str(position) for position in range(len(facts))],
            self.schema,
            ds.IpcFileFormat(),
            LocalFileSystem(),
            partitions=facts,
        )
        return sorted(int(piece.path) for piece in pieces.get_fragments(self.expression))


def partition_filter(filters: Any, partition: pa.Schema) -> Filter | None:
    """What can be decided before the types of the other columns are known."""

    def type_of(name: str) -> pa.DataType:
        own = spelling(name, partition.names)
        return partition.field(own).type if own in partition.names else pa.null()

    if not isinstance(filters, pc.Expression):
        filters = [[t for t in ts if type_of(t[0]) != pa.null()] for ts in alternatives(filters)]
    try:
        return (
            Filter.of(filters, type_of)
            if isinstance(filters, pc.Expression) or all(filters)
            else None
        )
    except SchemaError:
        return None


def _term(name: str, sign: str, value: Any, type_: pa.DataType) -> pc.Expression:
    # Folders and pandas spell dates and numbers as text, so people do too.
    textual = is_text(type_) or is_bytes(type_) or types.is_null(type_)
    if types.is_timestamp(type_):
        many = sign in ("in", "not in")
        value = [_instant(each, type_) for each in value] if many else _instant(value, type_)
    if sign in ("in", "not in"):
        value = pa.array(list(value))
        if types.is_null(value.type) or (is_text(value.type) and not textual):
            value = value.cast(type_)
    elif isinstance(value, str) and not textual:
        value = pa.scalar(value).cast(type_)
    return _OPERATORS[sign](pc.field(name), value)


def _instant(value: Any, type_: pa.DataType) -> Any:
    """A time without a zone is one on the column's clock, as in pandas."""
    if not isinstance(value, str | dt.date):
        return value
    # By way of text, since Arrow drops the nanoseconds of a pandas Timestamp.
    text, unit = str(value), "ns" if type_.unit == "ns" else "us"
    if _OFFSET.search(text):
        return pc.cast(text, pa.timestamp(unit, type_.tz or "UTC"))
    on_clock = pc.cast(text, pa.timestamp(unit))
    return pc.assume_timezone(on_clock, type_.tz) if type_.tz else on_clock


def _needed(expression: pc.Expression, type_of: Callable[[str], pa.DataType]) -> pa.Schema:
    """An expression tells the columns that it uses only by missing them, one at a time."""
    schema = pa.schema([])
    while True:
        try:
            # Some kernels check their types only when they get a row.
            row = pa.table([pa.nulls(1, type_) for type_ in schema.types], schema=schema)
            ds.dataset(row).to_table(filter=expression, use_threads=False)
            return schema
        except pa.ArrowInvalid as error:
            missed = _UNKNOWN_COLUMN.search(str(error))
            if not missed or missed[1] in schema.names:
                raise
            schema = schema.append(pa.field(missed[1], type_of(missed[1])))


def _of_statistics(
    footer: Footer, group: int, stored: pa.Field, name: str, type_: pa.DataType
) -> pc.Expression:
    """What the statistics vouch for, of a column in a row group."""
    own = stored.type.value_type if types.is_dictionary(stored.type) else stored.type
    leaf = footer.columns.leaves[stored.name][0]
    statistics = footer.metadata.row_group(group).column(leaf).statistics
    if types.is_nested(own) or statistics is None or not statistics.has_min_max:
        return pc.scalar(True)
    try:
        if types.is_temporal(own):
            raw = pa.array([statistics.min_raw, statistics.max_raw], f"int{own.bit_width}")
            bounds = raw.cast(own)
        else:
            bounds = pa.array([statistics.min, statistics.max], own)
        low, high = bounds.cast(type_)
        ordered = pc.less_equal(low, high).as_py()
    except (*_REFUSALS, UnicodeDecodeError, OverflowError):
        ordered = False
    if not ordered:
        return pc.scalar(True)
    column = pc.field(name)
    if statistics.has_null_count and not statistics.null_count and not types.is_floating(type_):
        return (column >= low) & (column <= high)
    return ((column >= low) | column.is_null()) & ((column <= high) | column.is_null())
