"""Whether a JSON file is lines or one document, and what its rows are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

from io_formats.compression import split_compression
from io_formats.errors import FormatError
from io_formats.files import File
from io_formats.text.cells.dtypes import default_names
from io_formats.text.lines.blocks import LINE_END, whole_lines
from io_formats.text.lines.parser import MAX_COLUMNS, Layout
from io_formats.text.objects.documents import one_value_a_line
from io_formats.text.objects.values import decode

LINES, ARRAY, SPREAD = "lines", "array", "objects over several lines"
_FIRST_LINE_BYTES = 1 << 21
_NO_VALUE = object()


@dataclass(frozen=True, kw_only=True)
class Document(Layout):
    form: str = LINES
    row: type = dict
    """What a row is: a dict, a list, or (as `object`) a single value."""
    names: tuple[str, ...] = ()
    """Of the columns, unless rows are objects."""

    def described(self) -> dict[str, Any]:
        return super().described() | {"form": self.form}


def sniff(
    file: File, text: Iterator[bytes], plain: Layout, names: Sequence[str] | None
) -> Document:
    head = b""
    for piece in text:
        head = (head + piece).lstrip() if not head.strip() else head + piece
        if LINE_END.search(head.rstrip()) or len(head) > _FIRST_LINE_BYTES:
            break
    form = _form(head, file, names)
    layout = Document(
        encoding=plain.encoding, assumed=plain.assumed, form=form, splittable=form == LINES
    )
    first: Any = {}
    if not (head[1:] if form == ARRAY else head).lstrip().startswith(b"{"):
        first = _first_value(chain([head], text), form)
    if type(first) is dict:
        if names is not None and first is not _NO_ROWS:
            raise FormatError(f"{file} holds objects, which name their columns. Leave out names.")
        return layout
    width = len(first) if type(first) is list else 1
    if not 0 < width <= MAX_COLUMNS:
        raise FormatError(f"{file}, line 1: a row must have from 1 to {MAX_COLUMNS:,} values.")
    row = list if type(first) is list else object
    return replace(layout, row=row, names=tuple(names or default_names(width)))


_NO_ROWS: dict[str, Any] = {}


def _form(head: bytes, file: File, names: Sequence[str] | None) -> str:
    line, *rest = LINE_END.split(head.rstrip(), maxsplit=1)
    if line.startswith(b"{"):
        # A first line that is merely broken is followed by one that starts a new object.
        spread = rest and not rest[0].lstrip().startswith(b"{") and _value(line) is _NO_VALUE
        return SPREAD if spread and line.rstrip().endswith((b"{", b"[", b",")) else LINES
    if not line.startswith(b"["):
        return LINES
    if len(line) > _FIRST_LINE_BYTES or (items := _value(line)) is _NO_VALUE:
        return ARRAY
    if rest:
        return LINES
    named_lines = split_compression(str(file))[0].lower().endswith((".jsonl", ".ndjson"))
    flat = not any(isinstance(item, dict | list) for item in items)
    one_row = (named_lines and not all(type(item) is dict for item in items)) or (
        flat and names is not None and len(names) == len(items) > 1
    )
    return LINES if one_row else ARRAY


def _first_value(text: Iterator[bytes], form: str) -> Any:
    blocks = (block.data for block in one_value_a_line(text, array=True))
    lines = next(
        filter(bytes.strip, blocks if form == ARRAY else whole_lines(text)), b""
    ).splitlines()
    values = map(_value, islice(filter(bytes.strip, lines), 20))
    return next(
        (value for value in values if value is not _NO_VALUE and value is not None), _NO_ROWS
    )


def _value(line: bytes) -> Any:
    try:
        return decode(line.decode(errors="replace"))
    except ValueError:
        return _NO_VALUE
