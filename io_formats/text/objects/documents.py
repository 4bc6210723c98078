"""JSON that is not one value a line, rewritten as that: one array, or objects over many lines."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from io_formats.text.lines import blocks
from io_formats.text.lines.blocks import Unreadable, count_lines
from io_formats.text.lines.parser import Block

_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
# A tab is white space between values, and just as wrong as a line end inside a string.
_UNBROKEN = bytes.maketrans(b"\r\n", b"\t\t")


def one_value_a_line(pieces: Iterator[bytes], array: bool) -> Iterator[Block]:
    """`array`: the values are the items of one array. Each block is as long as it was written."""
    held: list[bytes] = []
    size = unfinished = 0
    for piece in chain(_after_opening(pieces) if array else pieces, [b""]):
        held.append(piece)
        size += len(piece)
        # Looking again only at twice the size keeps a very long value linear.
        if piece and size < min(2 * unfinished, blocks.MAX_RECORD_BYTES):
            continue
        data = b"".join(held) + (b"" if piece or array else b"\n")
        ends, closed = _value_ends(data, array)
        end = int(ends[-1]) + 1 if len(ends) else 0
        if end:
            lines = np.frombuffer(data[:end].translate(_UNBROKEN), np.uint8).copy()
            lines[ends] = ord("\n")
            yield Block(lines.tobytes(), written=data[:end])
        if closed:
            _refuse_more(chain([data[end:]], pieces))
            return
        held, size = [data[end:]], len(data) - end
        if (unfinished := size) > blocks.MAX_RECORD_BYTES:
            raise blocks.too_long("a value is never closed, or is")
    if array or held[0].strip():
        raise Unreadable("the file is cut off inside a value", _blank_lines(held[0]))


def _after_opening(pieces: Iterator[bytes]) -> Iterator[bytes]:
    for piece in pieces:
        yield piece.replace(b"[", b" ", 1)
        if b"[" in piece:
            break
    yield from filter(None, pieces)


def _value_ends(data: bytes, array: bool) -> tuple[np.ndarray, bool]:
    """The offset of the byte that ends each value, and whether the last one closes the array."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"..").replace(b'\\"', b"..")
    between = ord("," if array else "\n")
    marks = _STEPS.astype(bool)
    marks[[ord('"'), between]] = True
    codes = np.frombuffer(data, np.uint8)
    places = np.flatnonzero(np.frombuffer(data.translate(marks.tobytes()), bool))
    found = codes[places]
    outside = ~np.logical_xor.accumulate(found == ord('"'))
    places, found = places[outside], found[outside]
    depths = np.cumsum(_STEPS[found], dtype=np.int32)
    is_end = (found == between) & (depths <= 0)
    if array and len(closing := np.flatnonzero(depths < 0)):
        return np.append(places[: closing[0]][is_end[: closing[0]]], places[closing[0]]), True
    return places[is_end], False


def _refuse_more(pieces: Iterator[bytes]) -> None:
    lines = 0
    for piece in pieces:
        if piece.strip():
            raise Unreadable("more text follows the array", lines + _blank_lines(piece))
        lines += count_lines(piece)


def _blank_lines(data: bytes) -> int:
    return count_lines(data[: len(data) - len(data.lstrip())])
