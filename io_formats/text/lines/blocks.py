"""A file, or a byte range of it, as blocks of whole lines in UTF-8."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from io_formats.files import File

MAX_RECORD_BYTES = 64 << 20
LINE_END = re.compile(rb"\r\n?|\n")
_WINDOW = 1 << 15
_LARGE = 1 << 21
_IN_CACHE = 1 << 19


class Unreadable(Exception):
    """What follows cannot be cut into records, so there is no skipping it."""

    def __init__(self, cause: str, lines: int = 0) -> None:
        super().__init__(cause)
        self.lines = lines
        """How many lines after the last block it is."""


class WrongEdge(Exception):
    """A split ends inside a record."""


def too_long(what: str = "the line is") -> Unreadable:
    return Unreadable(f"{what} longer than the limit of {MAX_RECORD_BYTES >> 20} MiB")


def chunks(file: File, size: int, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
    """The file's content, decompressed. Only an uncompressed one takes a range."""
    if size >= _LARGE:
        _keep_freed_memory(size)
    if file.compression:
        with file.open() as stream:
            read = partial(stream.read, size)
            yield from _read_ahead(read) if size >= _LARGE else iter(read, b"")
        return
    stop = file.size if stop is None else stop
    if start < stop:
        size = -(-(stop - start) // -(-(stop - start) // size))  # evenly, with no small last one
    while start < stop:
        end = start + size
        if size >= _LARGE and end < stop and file.is_local:
            # A piece that ends with a line need not be copied to make whole lines.
            end += file.read_range(end, end + _WINDOW).find(b"\n") + 1
        yield file.read_range(start, min(end, stop))
        start = end


def _keep_freed_memory(size: int) -> None:
    """Saves a sixth of the time to read CSV, which went to faulting in each block's pages anew.

    glibc keeps freed memory up to twice the largest allocation that it has seen freed, if that is
    under 32 MiB. This one is never touched, so it costs nothing.
    """
    np.empty(min(4 * size, 31 << 20), np.uint8)


def _read_ahead(read: Callable[[], bytes]) -> Iterator[bytes]:
    """A compressed file is one task, so a second core helps only by unpacking the next piece."""
    with ThreadPoolExecutor(1) as pool:
        piece = read()
        while piece:
            following = pool.submit(read)
            yield piece
            piece = following.result()


def last_line_end(data: bytes) -> int:
    """Where the last line that is certainly whole ends. A final CR may be half of a CRLF."""
    feed = data.rfind(b"\n")
    return max(feed, data.rfind(b"\r", feed + 1, len(data) - 1)) + 1


def whole_lines(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes in blocks that end with a line end; the last line is given one."""
    held: list[bytes] = []
    size = 0
    for piece in pieces:
        end = last_line_end(piece)
        if size > MAX_RECORD_BYTES:
            raise too_long()
        if end:
            whole = end == len(piece) and not size
            yield piece if whole else b"".join([*held, memoryview(piece)[:end]])
            held, size = [], 0
        held.append(piece[end:])
        size += len(piece) - end
    if size:
        rest = b"".join(held)
        yield rest if rest.endswith(b"\r") else rest + b"\n"


def without_head(blocks: Iterable[bytes], lines: int) -> Iterator[bytes]:
    """Without a byte-order mark and the first lines."""
    for number, block in enumerate(blocks):
        start = len(codecs.BOM_UTF8) if not number and block.startswith(codecs.BOM_UTF8) else 0
        while lines and (end := LINE_END.search(block, start)):
            start, lines = end.end(), lines - 1
        if start < len(block):
            yield block[start:]


def count_lines(data: bytes) -> int:
    return sum(int(np.count_nonzero(mask)) for mask in _line_end_masks(data))


def line_ends(data: bytes) -> np.ndarray:
    """The offset after each line of some data."""
    return np.flatnonzero(np.concatenate(list(_line_end_masks(data)))) + 1


def _line_end_masks(data: bytes) -> Iterator[np.ndarray]:
    codes, has_returns = np.frombuffer(data, np.uint8), b"\r" in data
    for start in range(0, len(codes), _IN_CACHE):
        feeds = codes[start : start + _IN_CACHE + 1] == ord("\n")
        if has_returns:
            returns = codes[start : start + _IN_CACHE] == ord("\r")
            returns[: len(feeds) - 1] &= ~feeds[1:]
            feeds[:_IN_CACHE] |= returns
        yield feeds[:_IN_CACHE]


def lines_from(file: File, offset: int) -> tuple[int, bytes]:
    """The start of the first line at or after `offset`, and some whole lines from there."""
    for start in range(offset - 1, file.size, _WINDOW):
        data = file.read_range(start, start + 2 * _WINDOW)
        if (end := LINE_END.search(data)) and end.start() < _WINDOW:
            return start + end.end(), data[end.end() : last_line_end(data)]
        if start - offset > MAX_RECORD_BYTES:
            return start, b""  # Whoever reads up to here meets the limit.
    return file.size, b""
