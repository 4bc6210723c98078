"""One text file with its layout: where to cut it, and the walk through one piece of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from io_formats.files import File
from io_formats.text.lines import blocks
from io_formats.text.lines.bad_lines import BadLine
from io_formats.text.lines.blocks import Unreadable, WrongEdge
from io_formats.text.lines.encoding import (
    SAMPLE_BYTES,
    as_utf8,
    can_start_anywhere,
    foreign_lines,
    is_utf8,
)
from io_formats.text.lines.finding import Finding
from io_formats.text.lines.parser import Block, Layout, Parsed, Parser

Range = tuple[int, int]
"""Rough offsets. Both splits at an edge move it to the same start of a record."""


@dataclass(frozen=True)
class Source:
    file: File
    layout: Layout
    parser: Parser

    def edges(self, size: int) -> tuple[int, ...]:
        """The offsets inside the file that cut it into pieces of about `size` bytes."""
        layout, total = self.layout, self.file.size
        if total <= size or self.file.compression:
            return ()
        if not (layout.splittable and can_start_anywhere(layout.encoding)):
            return ()
        pieces = -(-total // max(size, 1))
        offsets = (total * piece // pieces for piece in range(1, pieces))
        first, last = len(layout.head) + len("BOM"), total - layout.tail_bytes
        return tuple(offset for offset in offsets if first < offset < last)

    def first_line(self, piece: Range) -> int:
        """How many lines stand before the first block of a piece. Slow for a later one."""
        if not piece[0]:
            return self.layout.head_lines
        before = blocks.chunks(self.file, 1 << 22, 0, self._exact(piece[0]))
        return sum(map(blocks.count_lines, blocks.whole_lines(before)))

    def walk(self, piece: Range, size: int, parse: Callable[[Block], Parsed]) -> Iterator[Parsed]:
        """Each block of a piece, parsed. What cannot be read at all ends it with a bad line."""
        start, stop = map(self._exact, piece)
        if start > stop:
            raise WrongEdge
        data = blocks.chunks(self.file, size, start, stop)
        lines = self.parser.lines(as_utf8(data, self.layout.encoding, self.file))
        if not start:
            lines = blocks.without_head(lines, self.layout.head_lines)
        try:
            yield from map(parse, self.parser.blocks(lines, stop == self.file.size))
        except Unreadable as fault:
            yield Parsed(0, bad=[BadLine(1 + fault.lines, str(fault), fatal=True)])

    def examine(self, piece: Range, size: int, strict: bool, most: int | None = None) -> Finding:
        """The evidence of a piece, or of its first `most` bytes. `strict`: stop at a bad line."""
        found, seen, pending = Finding(), 0, Finding()

        def examine(block: Block) -> Parsed:
            nonlocal seen, pending
            if most is not None and seen >= most:
                raise _Enough
            seen += len(block.data)
            pending = replace(self._encoding_of(block.data, found), size=len(block.data))
            return self.parser.examine(block)

        try:
            for parsed in self.walk(piece, size, examine):
                # Lines that another encoding would mend are no error yet.
                stops = strict and not (found.undecodable or pending.undecodable)
                error = next((bad for bad in parsed.bad if stops or bad.fatal), None)
                counted = replace(pending, lines=parsed.lines, rows=parsed.rows)
                found = found.followed_by(replace(counted, evidence=parsed.evidence, error=error))
                if error:
                    break
        except WrongEdge:
            return found.followed_by(Finding(wrong_edge=True, complete=False))
        except _Enough:
            return replace(found, complete=False)
        return found

    def _encoding_of(self, data: bytes, before: Finding) -> Finding:
        if not self.layout.assumed or data.isascii():
            return Finding()
        wanted = len(before.foreign) < SAMPLE_BYTES
        return Finding(
            foreign=b"".join(foreign_lines(data)) if wanted else b"", undecodable=not is_utf8(data)
        )

    def _exact(self, offset: int) -> int:
        if offset in (0, self.file.size):
            return offset
        start, lines = blocks.lines_from(self.file, offset)
        return start + self.parser.edge(lines)


class _Enough(Exception):
    """A sample has all that it needs."""
