"""Whole-file compression, chosen by the end of a name."""

import bz2
import gzip
import io
import lzma
import posixpath
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, cast

import pyarrow as pa

from io_formats.errors import FormatError

CODECS = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".bz2": "bz2",
    ".xz": "xz",
    ".zst": "zstd",
    ".zstd": "zstd",
    ".zip": "zip",
}
_STEP = 1 << 16
# zipfile raises the last for a password or a method that it lacks.
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError)


def split_compression(name: str) -> tuple[str, str | None]:
    """The name without a compression suffix, and the codec that the suffix means.

    >>> split_compression("a.csv.GZ"), split_compression("a.csv")
    (('a.csv', 'gzip'), ('a.csv', None))
    """
    stem, dot, ending = name.rpartition(".")
    codec = CODECS.get(dot + ending.lower())
    return (stem if codec else name), codec


@contextmanager
def compressed(sink: BinaryIO, name: str) -> Iterator[BinaryIO]:
    """A stream into `sink` that compresses as the suffix of `name` says. `sink` stays open."""
    stem, codec = split_compression(name)
    with ExitStack() as stack:
        stream: Any = sink
        if codec == "gzip":
            stream = gzip.GzipFile("", "wb", compresslevel=6, fileobj=sink, mtime=0)
        elif codec == "bz2":
            stream = bz2.BZ2File(sink, "wb")
        elif codec == "xz":
            stream = lzma.LZMAFile(sink, "wb")  # noqa: SIM115
        elif codec == "zstd":
            stream = pa.CompressedOutputStream(Borrowed(sink), "zstd")
        elif codec == "zip":
            borrowed = cast(BinaryIO, Borrowed(sink))
            archive = stack.enter_context(zipfile.ZipFile(borrowed, "w", zipfile.ZIP_DEFLATED))
            stream = archive.open(posixpath.basename(stem), "w", force_zip64=True)
        if codec:
            stack.callback(stream.close)
        yield stream


def decompressed(stored: BinaryIO, codec: str, name: str) -> BinaryIO:
    """The content of `stored`, which is closed with it. `name` is for errors."""
    return io.BufferedReader(_Decompressed(stored, codec, name), _STEP)


class Borrowed(io.RawIOBase):
    """Another's stream, which outlives this one. Remembers whether reading it failed."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.failed = False

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._stream.write(data)
        return len(data)

    def read(self, size: int = -1) -> bytes:
        try:
            return self._stream.read(size)
        except OSError:
            self.failed = True
            raise


class _Joined:
    """Streams end to end, as parallel compressors write them.

    `bz2.open` and `lzma.open` take a damaged later stream for the end of the file.
    """

    def __init__(self, source: Borrowed, decompressor: Callable[[], Any]) -> None:
        self._source, self._new, self._stream = source, decompressor, decompressor()

    def readinto(self, buffer: Any) -> int:
        content = b""
        while not content:
            stored = b""
            if self._stream.eof:
                stored = self._stream.unused_data
                while not (stored := stored.lstrip(b"\0")):  # Zeros may pad a stream.
                    if not (stored := self._source.read(_STEP)):
                        return 0
                self._stream = self._new()
            elif self._stream.needs_input and not (stored := self._source.read(_STEP)):
                raise EOFError("it ends too soon")
            content = self._stream.decompress(stored, len(buffer))
        buffer[: len(content)] = content
        return len(content)


class _Decompressed(io.RawIOBase):
    def __init__(self, stored: BinaryIO, codec: str, name: str) -> None:
        self._stored, self._codec, self._name = stored, codec, name
        self._source = Borrowed(stored)
        try:
            with self._naming_damage():
                self._content = self._open()
        except BaseException:
            self.close()
            raise

    def _open(self) -> Any:
        if not self._source.read(1):
            raise EOFError("it is empty")
        self._stored.seek(0)
        if self._codec == "zstd":
            return pa.CompressedInputStream(pa.PythonFile(self._source, "r"), "zstd")
        if self._codec == "zip":
            return self._only_member(zipfile.ZipFile(self._stored))
        if self._codec == "gzip":
            return gzip.open(self._source, "rb")
        return _Joined(
            self._source, bz2.BZ2Decompressor if self._codec == "bz2" else lzma.LZMADecompressor
        )

    def _only_member(self, archive: zipfile.ZipFile) -> Any:
        # Finder and Explorer add folders and hidden files of their own.
        members = [
            member.filename
            for member in archive.infolist()
            if not member.is_dir() and not posixpath.basename(member.filename).startswith(".")
        ]
        if len(members) != 1:
            raise FormatError(
                f"{self._name} holds {len(members)} files {members[:5]}, and only a zip archive "
                "of one file can be read. Unpack it and read the folder."
            )
        return archive.open(members[0])

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            # A failure of the storage is worth another try; damage is not.
            if self._source.failed:
                raise
            raise FormatError(
                f"{self._name} is cut off, damaged or not a {self._codec} file: {error}"
            ) from None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with self._naming_damage():
            return int(self._content.readinto(buffer))

    def close(self) -> None:
        self._stored.close()
        super().close()
