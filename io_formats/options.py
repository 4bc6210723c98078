"""Checks of the options that all formats share."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import pyarrow as pa

from io_formats.errors import nearest


def check_options(format: type, options: Mapping[str, Any]) -> None:
    for option, value in options.items():
        if option in _SHARED and value is not None:
            fits, expected = _SHARED[option]
            if not fits(value):
                raise ValueError(f"{option} of {format.__name__} must be {expected}, not {value!r}")


def check_choice(option: str, value: Any, choices: Sequence[str | None]) -> None:
    if value not in choices:
        names = [choice for choice in choices if choice]
        raise ValueError(f"{option} cannot be {value!r}. {nearest(value, names)}")


def check_count(option: str, value: Any) -> None:
    if value is not None and not _is_count(value):
        raise ValueError(f"{option} must be a whole number above zero, not {value!r}")


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) > 0


def _is_name(value: Any) -> bool:
    return isinstance(value, str) and bool(value)


def _are_names(value: Any) -> bool:
    if isinstance(value, str) or not isinstance(value, Sequence):
        return False
    return all(isinstance(name, str) for name in value) and len(set(value)) == len(value)


_SHARED = {
    "columns": (_are_names, 'a list of distinct names, like ["a"]'),
    "source_column": (_is_name, "the name of a new column"),
    "partition_by": (lambda v: _is_name(v) or _are_names(v), "a name or a list of distinct names"),
    "max_rows_per_file": (_is_count, "a whole number above zero"),
    "schema": (lambda v: isinstance(v, pa.Schema), "a pyarrow.Schema"),
}
