"""Avro's schemas as Arrow's, and back."""

import itertools
import re
from typing import Any

import pyarrow as pa
from pyarrow import types

from io_formats.errors import SchemaError
from io_formats.schema import DEEPEST_NESTING, is_bytes, is_list, is_text

WRITTEN_SCHEMA = "io_formats.schema"
"""The key in a file's metadata for the names and types that Avro lacks."""
_MOST_TYPES = 200_000
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_PRIMITIVES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": pa.large_binary(),
    "string": pa.large_string(),
}
_UNITS = {"ms": "millis", "us": "micros", "ns": "nanos"}
_LOGICAL = {
    ("int", "date"): pa.date32(),
    ("int", "time-millis"): pa.time32("ms"),
    ("long", "time-micros"): pa.time64("us"),
    **{("long", f"timestamp-{word}"): pa.timestamp(u, "UTC") for u, word in _UNITS.items()},
    **{("long", f"local-timestamp-{word}"): pa.timestamp(u) for u, word in _UNITS.items()},
}
_WIDENED = {frozenset(("int", "long")): pa.int64(), frozenset(("float", "double")): pa.float64()}


class Decoding:
    """The Arrow type of a file's records, and a schema under which fastavro yields that type.

    The two Avro schemas stand for the same bytes, since a record of one field is encoded as that
    field. In the new one times stay integers, and each branch of a union tells its name.
    """

    def __init__(self, parsed: Any, named: dict[str, Any]) -> None:
        self._named, self._count = named, itertools.count()
        if not (isinstance(parsed, dict) and parsed["type"] == "record"):
            parsed = {"type": "record", "fields": [{"name": "val", "type": parsed}]}
        self.schema, self.type = self._translate(parsed, 0)
        self.nullable = {f["name"] for f in parsed["fields"] if isinstance(f["type"], list)}

    def _translate(self, avro: Any, depth: int) -> tuple[Any, pa.DataType]:
        if depth > DEEPEST_NESTING + 1:
            raise SchemaError(f"a type holds itself, or is over {DEEPEST_NESTING} levels deep")
        if (number := next(self._count)) > _MOST_TYPES:
            raise SchemaError(f"its schema unfolds into more than {_MOST_TYPES:,} types")
        if isinstance(avro, list):
            return self._union(avro, depth)
        avro = self._named.get(avro, {"type": avro}) if isinstance(avro, str) else avro
        kind, name = avro["type"], f"type{number}"
        if kind in ("record", "error"):
            members = {f["name"]: self._translate(f["type"], depth + 1) for f in avro["fields"]}
            struct = pa.struct({member: type_ for member, (_, type_) in members.items()})
            return _record(name, {member: own for member, (own, _) in members.items()}), struct
        if kind == "array":
            items, type_ = self._translate(avro["items"], depth + 1)
            return {"type": kind, "items": items}, pa.list_(type_)
        if kind == "map":
            values, type_ = self._translate(avro["values"], depth + 2)
            return {"type": kind, "values": values}, pa.map_(pa.string(), type_)
        if kind == "enum":
            return {**avro, "name": name}, pa.large_string()
        if kind in ("bytes", "fixed") and avro.get("logicalType") == "decimal":
            decimal = pa.decimal128 if avro["precision"] <= 38 else pa.decimal256
            return {**avro, "name": name}, decimal(avro["precision"], avro.get("scale", 0))
        if kind == "fixed":
            return {"type": kind, "name": name, "size": avro["size"]}, pa.binary(avro["size"])
        return kind, _LOGICAL.get((kind, avro.get("logicalType", "")), _PRIMITIVES[kind])

    def _union(self, branches: list[Any], depth: int) -> tuple[Any, pa.DataType]:
        filled = [branch for branch in branches if branch not in ("null", {"type": "null"})]
        if all(isinstance(branch, str) for branch in filled) and frozenset(filled) in _WIDENED:
            return branches, _WIDENED[frozenset(filled)]
        several = len(filled) > 1
        union: list[Any] = []
        members: dict[str, pa.DataType] = {}
        for branch in branches:
            own, type_ = self._translate(branch, depth + several)
            if branch in filled:
                label = branch if isinstance(branch, str) else branch.get("name", branch["type"])
                members[label] = type_
                own = _record(f"type{next(self._count)}", {label: own}) if several else own
            union.append(own)
        return union, pa.struct(members) if several else next(iter(members.values()), pa.null())


def _record(name: str, members: dict[str, Any]) -> dict[str, Any]:
    fields = [{"name": member, "type": type_} for member, type_ in members.items()]
    return {"type": "record", "name": name, "fields": fields}


class Encoding:
    """The Avro schema for some columns, and the Arrow types whose values fastavro takes."""

    def __init__(self, schema: pa.Schema) -> None:
        self._count = itertools.count()
        self.names = _valid_names(schema.names)
        members = {}
        self.casts: list[tuple[pa.DataType, pa.DataType]] = []
        """By column: the nearest type that Avro has, and the same with integers for times."""
        self.branches: dict[str, str] = {}
        """By flat column: the name of its type in the union with null."""
        for name, field in zip(self.names, schema, strict=True):
            members[name], near, plain = self._nullable(field.type, field.name)
            self.casts.append((near, plain))
            if not (types.is_nested(plain) or types.is_null(plain)):
                own = members[name][1]
                self.branches[field.name] = own if isinstance(own, str) else own["type"]
        self.schema = _record("row", members)

    def _nullable(self, type_: pa.DataType, column: str) -> tuple[Any, pa.DataType, pa.DataType]:
        if types.is_dictionary(type_):
            type_ = type_.value_type
        if is_text(storage := getattr(type_, "storage_type", type_)):
            type_ = storage
        if types.is_null(type_):
            return "null", type_, type_
        avro, near, plain = (self._nested if types.is_nested(type_) else _flat)(type_, column)
        return ["null", avro], near, plain

    def _nested(self, type_: pa.DataType, column: str) -> tuple[Any, pa.DataType, pa.DataType]:
        if is_list(type_):
            avro, near, plain = self._nullable(type_.value_type, column)
            return {"type": "array", "items": avro}, pa.large_list(near), pa.large_list(plain)
        if types.is_map(type_) and is_text(key := type_.key_type):
            avro, near, plain = self._nullable(type_.item_type, column)
            return {"type": "map", "values": avro}, pa.map_(key, near), pa.map_(key, plain)
        if types.is_struct(type_) and all(_NAME.fullmatch(member.name) for member in type_):
            members = {member.name: self._nullable(member.type, column) for member in type_}
            avro, near, plain = ({n: m[side] for n, m in members.items()} for side in range(3))
            return _record(f"record{next(self._count)}", avro), pa.struct(near), pa.struct(plain)
        raise SchemaError(
            f"Avro cannot hold column {column!r} of type {type_}. Its maps have text for keys, "
            "and the names of a struct's members have only letters, digits and _."
        )


def _flat(type_: pa.DataType, column: str) -> tuple[Any, pa.DataType, pa.DataType]:
    if type_ == pa.uint64():
        type_ = pa.decimal128(20, 0)
    if types.is_decimal(type_) and 0 <= type_.scale <= type_.precision:
        digits = {"precision": type_.precision, "scale": type_.scale}
        return {"type": "bytes", "logicalType": "decimal", **digits}, type_, type_
    if types.is_duration(type_):
        return "long", type_, pa.int64()
    near = _nearest(type_)
    for name, primitive in _PRIMITIVES.items():
        if primitive == near:
            return name, near, near
    for (name, logical), temporal in _LOGICAL.items():
        if temporal == near:
            return {"type": name, "logicalType": logical}, near, _PRIMITIVES[name]
    raise SchemaError(f"Avro cannot hold column {column!r} of type {type_}")


def _nearest(type_: pa.DataType) -> pa.DataType:
    if types.is_integer(type_):
        return pa.int32() if type_.bit_width < 32 or type_ == pa.int32() else pa.int64()
    if types.is_timestamp(type_):
        return pa.timestamp("ms" if type_.unit == "s" else type_.unit, type_.tz and "UTC")
    if types.is_time(type_):
        return pa.time32("ms") if type_.bit_width == 32 else pa.time64("us")
    if is_text(type_) or is_bytes(type_):
        return pa.large_string() if is_text(type_) else pa.large_binary()
    return {pa.float16(): pa.float32(), pa.date64(): pa.date32()}.get(type_, type_)


def _valid_names(names: list[str]) -> list[str]:
    """Avro allows only letters, digits and _ in a name.

    >>> _valid_names(["unit price", "unit_price", "2024"])
    ['unit_price_', 'unit_price', '_2024']
    """
    taken, valid = set(names), []
    for name in names:
        if not _NAME.fullmatch(name):
            name = re.sub(r"\W|^(?=\d|$)", "_", name, flags=re.ASCII)
            while name in taken:
                name += "_"
            taken.add(name)
        valid.append(name)
    return valid
