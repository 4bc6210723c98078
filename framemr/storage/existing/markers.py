"""What an append must know of a folder's format, in the names of empty files."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa

from io_formats import OutputFormat, output_format_for
from io_formats.schema import is_text

FORMAT_PREFIX = "_format."
TEXT_PREFIX = "_text."
LEVEL_PREFIX = "_level."
_LONGEST_NAME = 255
_NO_DIALECT = {"compression", *(field.name for field in dataclasses.fields(OutputFormat))}


def dialect(format: OutputFormat) -> dict[str, Any]:
    """The options that a text format's files cannot be read without, unless at their defaults."""
    return {
        field.name: value
        for field in (dataclasses.fields(format) if format.continuation() else ())
        if field.init and field.repr and field.name not in _NO_DIALECT
        if isinstance(value := getattr(format, field.name), str | int | float | None)
        if value != field.default
    }


def format_markers(format: OutputFormat) -> list[str]:
    """A marker if the suffix of the parts does not tell all."""
    options = dialect(format)
    implied, is_known = output_format_for(f"part{format.suffix}", None)
    if is_known and implied.name == format.name and not options:
        return []
    words = [format.name, *(f"{name},{json.dumps(value)}" for name, value in options.items())]
    name = FORMAT_PREFIX + "+".join(quote(word, safe=",") for word in words)
    return [name] if len(name) <= _LONGEST_NAME else []


def marked_format(markers: Sequence[str]) -> tuple[str | None, dict[str, Any]]:
    if not markers:
        return None, {}
    name, *words = map(unquote, markers[0].removeprefix(FORMAT_PREFIX).split("+"))
    pairs = (word.partition(",") for word in words)
    return name, {option: json.loads(value) for option, _, value in pairs}


def level_markers(by: Sequence[str]) -> list[str]:
    """For an output without rows, which has no folders to tell how it is partitioned."""
    names = [f"{LEVEL_PREFIX}{depth:03}.{quote(name, safe='')}" for depth, name in enumerate(by)]
    return names if all(len(name) <= _LONGEST_NAME for name in names) else []


def marked_levels(markers: Sequence[str]) -> list[str]:
    return [unquote(name.split(".", 2)[2]) for name in sorted(markers)]


def text_markers(schema: pa.Schema) -> list[str]:
    """In a text file, text that is all digits looks like a number. This tells them apart."""
    plain = (t.value_type if pa.types.is_dictionary(t) else t for t in schema.types)
    bits = sum(is_text(type_) << position for position, type_ in enumerate(plain))
    name = f"{TEXT_PREFIX}{bits:x}"
    return [name] if bits and len(name) <= _LONGEST_NAME else []


def marked_as_text(markers: Sequence[str], position: int) -> bool:
    return any(int(name.removeprefix(TEXT_PREFIX), 16) >> position & 1 for name in markers)
