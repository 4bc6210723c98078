"""JSON values in Python, with nothing rounded, and the one type that holds many of them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa
from pyarrow import types

from io_formats.schema import DEEPEST_NESTING
from io_formats.text.cells.numbers import EXACT_IN_A_FLOAT
from io_formats.text.lines.blocks import Unreadable
from io_formats.text.lines.parser import MAX_COLUMNS

MAX_DEPTH = DEEPEST_NESTING
SMALL_INTEGER = pa.int32()
"""Stands for integers that a float holds exactly, until `stored` makes it int64."""
TOO_DEEP = f"it is nested more than the limit of {MAX_DEPTH} levels deep"
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class Fraction(str):
    """A number with a point or an exponent, as it was written."""

    __slots__ = ()


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        seen: set[str] = set()
        repeated = next(key for key, _ in pairs if key in seen or seen.add(key))  # type: ignore[func-returns-value]
        raise ValueError(f"an object has the key {repeated[:80]!r} twice")
    return members


DECODER = json.JSONDecoder(
    parse_float=Fraction,
    parse_constant=lambda name: None if name == "NaN" else Fraction(name),
    object_pairs_hook=_without_repeats,
)


def decode(text: str) -> Any:
    """One value. A ValueError says in words why it is none."""
    try:
        value = DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error.msg}: column {error.colno})") from None
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    if text.count("{") + text.count("[") > MAX_DEPTH and _is_too_deep(value):
        raise ValueError(TOO_DEEP)
    if "\\u" in text and _SURROGATE.search(text) and re.search("[\ud800-\udfff]", dumps(value)):
        raise ValueError("a \\u escape is half of a character")
    return value


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nests = [one for one in level if isinstance(one, dict | list)]
        if not nests:
            return False
        level = list(chain.from_iterable(n.values() if type(n) is dict else n for n in nests))
    return True


def dumps(value: Any) -> str:
    if type(value) is Fraction:
        return str(value)
    if type(value) is list:
        return f"[{','.join(map(dumps, value))}]"
    if type(value) is dict:
        return "{" + ",".join(f"{dumps(key)}:{dumps(one)}" for key, one in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def members_of(objects: Iterable[dict[str, Any]]) -> dict[str, list[Any]]:
    """The values of each key, from the objects that have it."""
    members = defaultdict(list)
    for one in objects:
        for key, value in one.items():
            members[key].append(value)
    check_width(len(members))
    return members


def check_width(keys: int) -> None:
    if keys > MAX_COLUMNS // 10:
        raise Unreadable(
            f"from here on, objects have more than the limit of {MAX_COLUMNS // 10:,} different "
            "keys. If keys are data, give their column the dtype 'str' or a map type"
        )


def type_of(values: Sequence[Any]) -> pa.DataType:
    """Text where the values are of different kinds, or a number would be altered."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {dict}:
        members = members_of(filter(None, values))
        return pa.struct({key: type_of(found) for key, found in members.items()})
    if kinds == {list}:
        return pa.list_(type_of(list(chain.from_iterable(filter(None, values)))))
    if kinds and kinds <= {int, Fraction}:
        return _number_type(values, Fraction in kinds)
    return pa.null() if not kinds else pa.bool_() if kinds == {bool} else pa.string()


def _number_type(values: Sequence[Any], fractions: bool) -> pa.DataType:
    whole = [value for value in values if type(value) is int]
    low, high = min(whole, default=0), max(whole, default=0)
    if max(-low, high) <= EXACT_IN_A_FLOAT:
        powers = (
            v for v in values if type(v) is Fraction and ("e" in v or "E" in v or len(v) > 300)
        )
        if not fractions:
            return SMALL_INTEGER
        return pa.string() if any(abs(float(v)) == float("inf") for v in powers) else pa.float64()
    return pa.int64() if not fractions and low >= -(2**63) and high < 2**63 else pa.string()


def united(a: pa.DataType, b: pa.DataType) -> pa.DataType:
    """What `type_of` gives for the values of both."""
    if a == b or types.is_null(b):
        return a
    if types.is_null(a):
        return b
    if types.is_list(a) and types.is_list(b):
        return pa.list_(united(a.value_type, b.value_type))
    if types.is_struct(a) and types.is_struct(b):
        members = {member.name: member.type for member in a}
        for member in b:
            members[member.name] = united(members.get(member.name, pa.null()), member.type)
        check_width(len(members))
        return pa.struct(members)
    if SMALL_INTEGER in (a, b) and (other := b if a == SMALL_INTEGER else a) in (
        pa.int64(),
        pa.float64(),
    ):
        return other
    return pa.string()


def stored(type_: pa.DataType) -> pa.DataType:
    """The type of a column. What never held anything is text, which every format can store."""
    if types.is_list(type_):
        return pa.list_(stored(type_.value_type))
    if types.is_struct(type_) and type_.num_fields:
        return pa.struct({member.name: stored(member.type) for member in type_})
    if types.is_null(type_) or types.is_struct(type_):
        return pa.string()
    return pa.int64() if type_ == SMALL_INTEGER else type_
