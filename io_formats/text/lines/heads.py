"""The layout of each file of an input, from as few bytes as will tell it."""

import codecs
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from io_formats.errors import FormatError
from io_formats.files import File, for_each
from io_formats.text.lines import blocks
from io_formats.text.lines.encoding import (
    SAMPLE_BYTES,
    UTF8,
    as_utf8,
    detect,
    is_utf8,
    refuse_other_kinds,
)
from io_formats.text.lines.parser import Layout

_GLANCE_BYTES = 1 << 12
_REMEMBERED = 8

Sniffer = Callable[[File, Iterator[bytes], Layout], Layout]
"""Takes the file, its text in pieces, and a layout that holds only the encoding."""


@dataclass
class Heads:
    encoding: str | None
    sniff: Sniffer
    _recent: list[Layout] = field(default_factory=list)

    def layouts(self, files: Sequence[File]) -> dict[str, Layout]:
        """By path. Equal layouts are one object."""
        # The first goes alone, since the others are likely to repeat its layout.
        found = for_each(files[:1], self._layout) + for_each(files[1:], self._layout)
        one_each: dict[Layout, Layout] = {}
        unique = {id(layout): layout for layout in found}
        shared = {key: one_each.setdefault(layout, layout) for key, layout in unique.items()}
        return {file.path: shared[id(layout)] for file, layout in zip(files, found, strict=True)}

    def _layout(self, file: File) -> Layout:
        glance = _first_bytes(file, _GLANCE_BYTES)
        refuse_other_kinds(glance, file)
        if self.encoding is None and b"\0" not in glance and is_utf8(_whole(glance)):
            plain = Layout(encoding=UTF8, assumed=not glance.startswith(codecs.BOM_UTF8))
        else:
            sample = _whole(_first_bytes(file, SAMPLE_BYTES))
            plain = Layout(encoding=self.encoding or detect(sample, file))
        if plain.encoding == UTF8:
            for known in self._recent:
                if known.assumed == plain.assumed and _starts_alike(file, glance, known.head):
                    return known
        text = as_utf8(blocks.chunks(file, SAMPLE_BYTES), plain.encoding, file)
        try:
            layout = self.sniff(file, blocks.without_head(text, 0), plain)
        except blocks.Unreadable as fault:
            raise FormatError(f"{file}, line {1 + fault.lines}: {fault}.") from None
        if layout.repeats and layout.encoding == UTF8:
            self._recent = [layout, *self._recent[: _REMEMBERED - 1]]
        return layout


def with_encoding_of(foreign: bytes, layout: Layout, file: File) -> Layout:
    """The layout of a file whose first bytes were misleading, by the lines that are not ASCII."""
    return replace(layout, encoding=detect(foreign, file), assumed=False)


def _first_bytes(file: File, size: int) -> bytes:
    if not file.compression:
        return file.read_range(0, size)
    with file.open() as stream:
        return stream.read(size)


def _whole(data: bytes) -> bytes:
    """Without a character that the end of a sample may have cut."""
    if len(data) not in (_GLANCE_BYTES, SAMPLE_BYTES) or b"\0" in data:
        return data
    return data.rstrip(bytes(range(128, 256))) or data.decode(errors="ignore").encode()


def _starts_alike(file: File, glance: bytes, head: bytes) -> bool:
    if len(head) + len(codecs.BOM_UTF8) > len(glance) == _GLANCE_BYTES:
        glance = _first_bytes(file, len(head) + len(codecs.BOM_UTF8))
    return glance.removeprefix(codecs.BOM_UTF8).startswith(head)
