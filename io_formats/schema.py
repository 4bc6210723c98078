"""Uniting types and casting to them, without loss or with an error."""

from collections.abc import Callable, Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from io_formats.errors import SchemaError
from io_formats.pickled import PICKLED, pickle_cells

_ARROW_REFUSALS = (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError)
DEEPEST_NESTING = 40
_UNITS = ("s", "ms", "us", "ns")


def is_text(type_: pa.DataType) -> bool:
    return bool(types.is_string(type_) or types.is_large_string(type_) or type_ == pa.string_view())


def is_bytes(type_: pa.DataType) -> bool:
    plain = (pa.binary(), pa.large_binary(), pa.binary_view())
    return bool(type_ in plain or types.is_fixed_size_binary(type_))


def is_list(type_: pa.DataType) -> bool:
    kinds = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
    return isinstance(type_, kinds) and not types.is_map(type_)


def is_number(type_: pa.DataType) -> bool:
    return bool(types.is_integer(type_) or types.is_floating(type_) or types.is_decimal(type_))


def leaf_types(type_: pa.DataType) -> list[pa.DataType]:
    """The types at the bottom of lists, maps and structs, in order."""
    type_ = getattr(type_, "storage_type", type_)
    if not types.is_nested(type_):
        return [type_]
    return [leaf for i in range(type_.num_fields) for leaf in leaf_types(type_.field(i).type)]


def check_nesting(schema: pa.Schema) -> None:
    for field in schema:
        level = [field.type]
        for _ in range(DEEPEST_NESTING + 1):
            if not (level := [t.field(i).type for t in level for i in range(t.num_fields)]):
                break
        if level:
            raise SchemaError(f"Column {field.name!r} is nested over {DEEPEST_NESTING} levels deep")


def unite_types(a: pa.DataType, b: pa.DataType) -> pa.DataType | None:
    """The type for the values of both, or None if there is none.

    >>> unite_types(pa.int32(), pa.float32()), unite_types(pa.int32(), pa.string())
    (DataType(double), None)
    """

    def both(is_kind: Callable[[pa.DataType], bool]) -> bool:
        return is_kind(a) and is_kind(b)

    if a == b or types.is_null(b):
        return a
    if types.is_null(a):
        return b
    if PICKLED in (a, b):
        # Cells of another extension type, such as periods, would be pickled as their bare numbers.
        return None if all(isinstance(t, pa.BaseExtensionType) for t in (a, b)) else PICKLED
    if types.is_dictionary(a) or types.is_dictionary(b):
        labels = unite_types(*(t.value_type if types.is_dictionary(t) else t for t in (a, b)))
        if labels is None or not both(types.is_dictionary):
            return labels
        codes = _unite_numbers(a.index_type, b.index_type)
        return pa.dictionary(codes, labels, a.ordered and b.ordered)
    if both(is_text):
        return pa.large_string()
    if both(is_bytes):
        return pa.large_binary()
    if both(is_number):
        return _unite_numbers(a, b)
    if both(lambda t: types.is_timestamp(t) or types.is_date(t)):
        return _unite_instants(a, b)
    if both(types.is_duration) or both(types.is_time):
        return max(a, b, key=lambda t: _UNITS.index(t.unit))
    if both(is_list):
        items = unite_types(a.value_type, b.value_type)
        large = types.is_large_list(a) or types.is_large_list(b)
        return None if items is None else (pa.large_list if large else pa.list_)(items)
    if both(types.is_map):
        key, item = unite_types(a.key_type, b.key_type), unite_types(a.item_type, b.item_type)
        return None if key is None or item is None else pa.map_(key, item)
    if both(types.is_struct):
        members = {member.name: member.type for member in a}
        for member in b:
            members[member.name] = unite_types(members.get(member.name, pa.null()), member.type)
        return None if any(t is None for t in members.values()) else pa.struct(members)
    return None


def _unite_numbers(a: pa.DataType, b: pa.DataType) -> pa.DataType | None:
    if types.is_floating(a) and types.is_floating(b):
        return max(a, b, key=lambda t: t.bit_width)
    if types.is_floating(a) or types.is_floating(b):
        return pa.float64()
    if types.is_integer(a) and types.is_integer(b):
        if types.is_signed_integer(a) == types.is_signed_integer(b):
            return max(a, b, key=lambda t: t.bit_width)
        bits = max(t.bit_width * (1 if types.is_signed_integer(t) else 2) for t in (a, b))
        return pa.type_for_alias(f"int{min(bits, 64)}")
    scale = max(t.scale if types.is_decimal(t) else 0 for t in (a, b))
    digits = scale + max(t.precision - t.scale if types.is_decimal(t) else 20 for t in (a, b))
    if digits > 76:
        return None
    return (pa.decimal128 if digits <= 38 else pa.decimal256)(digits, scale)


def _unite_instants(a: pa.DataType, b: pa.DataType) -> pa.DataType | None:
    stamps = [t for t in (a, b) if types.is_timestamp(t)]
    if not stamps:
        return pa.date32()
    zones = {getattr(t, "tz", None) for t in (a, b)}
    if len(zones) > 1 and None in zones:
        return None
    unit = max((t.unit for t in stamps), key=_UNITS.index)
    return pa.timestamp(unit, zones.pop() if len(zones) == 1 else "UTC")


def unite_names(files: Iterable[Sequence[str]]) -> list[list[str]]:
    """Each file's column names as the whole input spells them: as they were first met.

    Letter case and stray spaces do not count, unless one file tells two columns apart by them.

    >>> unite_names([["a", "b"], [" B", "A"]])
    [['a', 'b'], ['b', 'a']]
    """
    headers = [tuple(names) for names in files]
    first_spelling: dict[str, str] = {}
    told_apart: set[str] = set()
    folded = {
        header: [" ".join(name.split()).casefold() for name in header]
        for header in dict.fromkeys(headers)
    }
    for header, folds in folded.items():
        seen: set[str] = set()
        for name, fold in zip(header, folds, strict=True):
            first_spelling.setdefault(fold, name)
            (told_apart if fold in seen else seen).add(fold)
    united = {
        header: [
            name if fold in told_apart else first_spelling[fold]
            for name, fold in zip(header, folds, strict=True)
        ]
        for header, folds in folded.items()
    }
    return [united[header] for header in headers]


def cast(column: pa.ChunkedArray, to: pa.DataType, name: str) -> pa.ChunkedArray:
    """The same values in another type. `name` is for the error if one would change."""
    if column.type == to:
        return column
    if column.null_count == len(column):
        return pa.chunked_array([pa.nulls(len(column), to)])
    if to == PICKLED:
        return pa.chunked_array([pickle_cells(column.to_pylist())])
    if types.is_dictionary(column.type) != types.is_dictionary(to):
        if types.is_dictionary(to):
            return cast(cast(column, to.value_type, name).dictionary_encode(), to, name)
        return cast(column.cast(column.type.value_type), to, name)
    try:
        if _decimal_and_float(column.type, to):
            # By way of text, since Arrow's direct casts do not give the nearest value.
            result = column.cast(pa.string()).cast(to)
        else:
            result = column.cast(to)
        if _is_exact(column, result):
            return result
        reason = "a value would change"
    except _ARROW_REFUSALS as refusal:
        reason = str(refusal)
    raise SchemaError(
        f"Column {name!r} cannot go from {column.type} to {to} without loss: {reason}"
    )


def _decimal_and_float(a: pa.DataType, b: pa.DataType) -> bool:
    return any(types.is_decimal(x) and types.is_floating(y) for x, y in ((a, b), (b, a)))


def _is_exact(before: pa.ChunkedArray, after: pa.ChunkedArray) -> bool:
    """Arrow's safe cast still rounds floats and drops times of day, zones and struct members."""
    source, target = before.type, after.type
    if types.is_dictionary(source) and types.is_dictionary(target):
        own, new = source.value_type, target.value_type
        return own == new or is_text(own) or _is_exact(before.cast(own), after.cast(new))
    if is_text(source) or is_text(target):
        return True
    if types.is_floating(source) and types.is_floating(target):
        before, after = before.cast(pa.float64()), after.cast(pa.float64())  # For half floats.
        return bool(pc.all(pc.or_(pc.equal(before, after), pc.is_nan(before))).as_py())
    if _decimal_and_float(source, target):
        return bool(after.cast(pa.string()).cast(source).equals(before))
    rounds = types.is_nested(source) and any(map(types.is_decimal, leaf_types(source)))
    if unite_types(source, target) == target and not (
        rounds and any(map(types.is_floating, leaf_types(target)))
    ):
        return True
    if types.is_timestamp(source) and types.is_timestamp(target):
        return (source.tz is None) == (target.tz is None)
    return bool(after.cast(source).equals(before))


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The columns of `schema`, found by name and cast; null where the table lacks one."""
    if not schema.names:
        # Arrow forgets the rows of a table without columns at most other steps.
        return pa.table([pa.nulls(len(table))], [""], metadata=schema.metadata).select([])
    if table.schema.equals(schema):
        return table.replace_schema_metadata(schema.metadata)
    present = dict(zip(table.column_names, table.columns, strict=True))
    columns = [
        cast(present[field.name], field.type, field.name)
        if field.name in present
        else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)
