"""Where records start and end, and which ones are malformed.

Arrow's parser is fast but lenient: after a stray quote it would silently run rows together. So a
block reaches it only when its quotes are shown to be regular, or after it was mended here.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from io_formats.text.lines import blocks
from io_formats.text.lines.blocks import LINE_END, WrongEdge
from io_formats.text.lines.parser import MAX_COLUMNS, Block

_END = r"(?:\r\n?+|\n)"
_EDGE_CANDIDATES = 2000
_QUOTE_REMEDY = "If quotes are escaped or plain text here, give escapechar or quotechar=None"


class Span(NamedTuple):
    start: int
    end: int
    fault: str | None = None
    run: bool = False
    """Not one record, but any number that have the wanted width and no comment."""


@dataclass(frozen=True)
class Grammar:
    """For data that ends with a line end."""

    sep: str
    quote: str | None = '"'
    escape: str | None = None
    comment: str | None = None
    skip_spaces: bool = False

    def whole_records(self, lines: Iterator[bytes], last: bool) -> Iterator[Block]:
        held: list[bytes] = []
        size = unfinished = 0
        for more in lines:
            held.append(more)
            size += len(more)
            # Looking again only at twice the size keeps a very long record linear.
            if size < min(2 * unfinished, blocks.MAX_RECORD_BYTES):
                continue
            data = b"".join(held)
            end, regular = self._cut(data)
            if end:
                yield Block(data[:end], regular)
            size = unfinished = len(data) - end
            held = [data[end:]] if unfinished else []
            if unfinished > blocks.MAX_RECORD_BYTES:
                raise blocks.too_long("a quote is never closed, or its record is")
        if data := b"".join(held):
            if not last and self._cut(data)[0] < len(data):
                raise WrongEdge
            yield Block(data)

    def spans(self, data: bytes, width: int | None = None) -> Iterator[Span]:
        """Each record, or with `width` each run. A malformed record is its first line alone."""
        run = _run(self, width, False).match if width else None
        position = 0
        while position < len(data):
            if run and (found := run(data, position)) and found.end() > position:
                span = Span(position, found.end(), run=True)
            elif found := self._record.match(data, position):
                span = Span(position, found.end())
            else:
                line = LINE_END.search(data, position)
                span = Span(
                    position, line.end() if line else len(data), self._fault(data, position)
                )
            yield span
            position = span.end

    def fields(self, record: bytes) -> list[bytes]:
        """The fields of a well-formed record as they are written. A comment has none.

        Past the limit on columns, one more field stands for all the others.
        """
        if self.comment and record.lstrip(b" ").startswith(self.comment.encode()):
            return []
        if not any(mark in record for mark in self._marks):
            return record.rstrip(b"\r\n").split(self.sep.encode(), MAX_COLUMNS)
        fields = []
        for found in self._field_and_sep.finditer(record):
            fields.append(found[1])
            if not found[2] or len(fields) > MAX_COLUMNS:
                break
        return fields

    def unquoted(self, field: bytes) -> str:
        text = field.decode(errors="replace")
        quote, escape = self.quote, self.escape
        if text[:1] == quote:
            text = text.rstrip(" ")[1:-1].replace(quote * 2, quote)
        return re.sub(f"(?s){re.escape(escape)}(.)", r"\1", text) if escape else text

    def is_blank(self, record: bytes) -> bool:
        return not record.strip(b" \t\r\n" + self.sep.encode())

    def without_spaces(self, records: bytes) -> bytes:
        """Well-formed records without the spaces before their fields."""
        if self.escape or b"  " in records or (self.quote and self.quote.encode() in records):
            return _compiled(rf" *+({self._field(False)}(?:{self._sep}|{_END}))").sub(
                rb"\1", records
            )
        for before in (self.sep.encode(), b"\n", b"\r"):
            records = records.replace(before + b" ", before)
        return records.lstrip(b" ")

    def likely_start(self, lines: bytes, width: int) -> int:
        """The first line from which all that follows is well-formed; else the first line."""
        if not self.quote or self.quote.encode() not in lines:
            return 0
        run = _run(self, width, True)
        position = 0
        for _ in range(_EDGE_CANDIDATES):
            found = run.match(lines, position)
            end = found.end() if found else position
            if end > position and (end == len(lines) or self._unfinished.match(lines, end)):
                return position
            if not (line := LINE_END.search(lines, position)):
                break
            position = line.end()
        return 0

    def _cut(self, data: bytes) -> tuple[int, bool]:
        """Where the last whole record ends, and whether all before that is regular."""
        if not any(mark and mark.encode() in data for mark in (self.escape, self.comment)):
            if not self.quote or self.quote.encode() not in data:
                return len(data), True
            if (end := self._regular_end(data, ord(self.quote))) is not None:
                return end, True
        position = 0
        while position < len(data):
            found = self._records.match(data, position)
            position = found.end() if found else position
            if self._unfinished.match(data, position):
                break
            line = LINE_END.search(data, position)
            position = line.end() if line else len(data)
        return position, False

    def _regular_end(self, data: bytes, quote: int) -> int | None:
        """None unless every other quote opens a field and the next one closes it."""
        codes = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(codes == quote)
        borders = np.zeros(256, bool)
        borders[[quote, ord(self.sep), ord("\r"), ord("\n")]] = True
        # Position -1 is the last line end, which serves for a quote at the very start.
        for neighbours in (quotes[::2] - 1, quotes[1::2] + 1):
            if not borders.take(codes.take(neighbours)).all():
                return None
        end, count = len(data), len(quotes)
        while count % 2:
            opening = int(quotes[count - 1])
            feed = data.rfind(b"\n", 0, opening)
            end = max(feed, data.rfind(b"\r", feed + 1, opening)) + 1
            count = int(quotes.searchsorted(end))
        return end

    def _fault(self, data: bytes, position: int) -> str:
        if self._unfinished.match(data, position):
            return f"a quote is never closed. {_QUOTE_REMEDY}"
        return f"a quote is never closed, or text follows the closing one. {_QUOTE_REMEDY}"

    @cached_property
    def _marks(self) -> list[bytes]:
        marks = (self.quote, self.escape, self.comment, " " * self.skip_spaces)
        return [mark.encode() for mark in marks if mark]

    @cached_property
    def _sep(self) -> str:
        return _class(self.sep)

    def _text(self, *excluded: str | None) -> str:
        """Any bytes but these, unless they are escaped."""
        plain = f"{_class(*excluded, self.escape, negated=True)}*+"
        return f"{plain}(?>{_class(self.escape)}.{plain})*+" if self.escape else plain

    def _open_quote(self) -> str:
        quote, inner = _class(self.quote), self._text(self.quote)
        return f"{quote}{inner}(?>{quote}{quote}{inner})*+"

    def _field(self, strict: bool) -> str:
        """`strict`: with no quote in the middle of a field, as in 5" nails."""
        bare = self._text(self.sep, "\r\n", self.comment, self.quote if strict else None)
        if not self.quote:
            return bare
        quote, padding = _class(self.quote), " *+" * (self.sep != " ")
        return f"(?>{self._open_quote()}{quote}{padding}|(?!{quote}){bare})"

    def _padded(self, strict: bool = False) -> str:
        return " *+" * self.skip_spaces + self._field(strict)

    def _leading_fields(self) -> str:
        return f"(?>{self._padded()}{self._sep})*+"

    def _any_record(self) -> str:
        comment = rf"(?:{_class(self.comment)}[^\r\n]*+)?" if self.comment else ""
        return f"{self._leading_fields()}{self._padded()}{comment}{_END}"

    @cached_property
    def _record(self) -> re.Pattern[bytes]:
        return _compiled(self._any_record())

    @cached_property
    def _records(self) -> re.Pattern[bytes]:
        return _compiled(f"(?>{self._any_record()})*+")

    @cached_property
    def _unfinished(self) -> re.Pattern[bytes]:
        opened = f"{self._open_quote()}|" if self.quote else ""
        spaces = " *+" * self.skip_spaces
        return _compiled(rf"{self._leading_fields()}{spaces}(?:{opened}{self._field(False)})\Z")

    @cached_property
    def _field_and_sep(self) -> re.Pattern[bytes]:
        return _compiled(f"{' *+' * self.skip_spaces}({self._field(False)})({self._sep}?)")


@lru_cache(maxsize=64)
def _run(grammar: Grammar, width: int, strict: bool) -> re.Pattern[bytes]:
    """Empty lines and records of `width` fields."""
    field = grammar._padded(strict)
    return _compiled(f"(?>{_END}|(?>{field}{grammar._sep}){{{width - 1}}}+{field}{_END})*+")


def _class(*characters: str | None, negated: bool = False) -> str:
    codes = "".join(rf"\x{ord(one):02x}" for some in characters for one in some or "")
    return f"[{'^' * negated}{codes}]"


def _compiled(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode(), re.DOTALL)
