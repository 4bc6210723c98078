"""The `dtype` option: Arrow types from the names that Arrow, NumPy and pandas give them."""

import datetime
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from io_formats.errors import SchemaError, nearest
from io_formats.schema import unite_names

_ALIASES = {
    "str": pa.string(),
    "object": pa.string(),
    "text": pa.string(),
    "int": pa.int64(),
    "float": pa.float64(),
    "bytes": pa.binary(),
    "category": pa.dictionary(pa.int32(), pa.string()),
    datetime.date.__name__: pa.date32(),
    datetime.datetime.__name__: pa.timestamp("us"),
    "datetime64": pa.timestamp("us"),
    "timestamp": pa.timestamp("us"),
}


def arrow_type(dtype: Any) -> pa.DataType:
    """
    >>> [str(arrow_type(dtype)) for dtype in (int, "Int32", "datetime64[ms, UTC]")]
    ['int64', 'int32', 'timestamp[ms, tz=UTC]']
    """
    dtype = getattr(dtype, "pyarrow_dtype", dtype)
    if isinstance(dtype, pa.DataType):
        return dtype
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype)
    name = re.sub(r"\[(pyarrow|python)\]$|_$", "", name)
    if found := re.fullmatch(r"(?:datetime64|timestamp)\[(s|ms|us|ns)(?:, *(?:tz=)?(.+))?\]", name):
        return pa.timestamp(found[1], found[2])
    if found := re.fullmatch(r"decimal(?:128)?\((\d+), *(\d+)\)", name):
        return pa.decimal128(int(found[1]), int(found[2]))
    name = name.lower().replace("timedelta64", "duration")
    try:
        return _ALIASES.get(name) or pa.type_for_alias(name)
    except ValueError:
        raise ValueError(
            f"dtype {dtype!r} is not known. Give an Arrow type, or a name such as 'str', 'int64', "
            "'float64', 'bool', 'date', 'datetime64[us]', 'decimal(12, 2)' or 'category'."
        ) from None


def declared_types(dtype: Any) -> Mapping[str, pa.DataType] | pa.DataType | None:
    """The option as one type for all columns, or as types by name."""
    if isinstance(dtype, pa.Schema):
        return {f.name: pa.string() if is_spelt_by_pandas(f.type) else f.type for f in dtype}
    if isinstance(dtype, Mapping):
        return {name: arrow_type(one) for name, one in dtype.items()}
    return None if dtype is None else arrow_type(dtype)


def is_spelt_by_pandas(type_: pa.DataType) -> bool:
    """Periods and intervals: what Arrow stores of them means nothing to a reader of text."""
    type_ = type_.value_type if pa.types.is_dictionary(type_) else type_
    return getattr(type_, "extension_name", "").startswith("pandas.")


def by_column[T](option: Mapping[str, T] | T | None, names: tuple[str, ...]) -> dict[str, T]:
    """An option for all columns or for some, under the names that one file gives them."""
    if option is None:
        return {}
    if not isinstance(option, Mapping):
        return dict.fromkeys(names, option)
    _, spelt = unite_names([names, [str(name) for name in option]])
    known = set(names)
    return {name: one for name, one in zip(spelt, option.values(), strict=True) if name in known}


def check_names(names: Sequence[str] | None) -> None:
    if names is None:
        return
    if isinstance(names, str) or len({n for n in names if isinstance(n, str)}) < len(names):
        raise ValueError(f"names must be a list of different texts, not {names!r}")


def default_names(count: int) -> tuple[str, ...]:
    return ("val",) if count == 1 else tuple(f"val_{position}" for position in range(count))


def refuse_unknown(option: str, given: Any, columns: Sequence[str]) -> None:
    """An option by column that names no column is a slip, and would go unnoticed."""
    if isinstance(given, Mapping) and columns:
        known = set(columns)
        for name in unite_names([columns, [str(name) for name in given]])[1]:
            if name not in known:
                raise SchemaError(
                    f"{option} names {name!r}, which is not a column. {nearest(name, columns)}"
                )
