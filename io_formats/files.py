"""One file on any fsspec file system."""

import io
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, BinaryIO

import pyarrow as pa

from io_formats.compression import decompressed, split_compression
from io_formats.errors import FormatError

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem


_URL = re.compile(r"((?:[A-Za-z]\w+::)*)([A-Za-z][\w+.-]+)://")
# A password may hold slashes; digits and then a slash are a port.
_USER_INFO = re.compile(r"(?<=://)(?:[^/\s]*@|[^/:\s]*:(?!\d*/)\S*@)")
_WEB_QUERY = re.compile(r"(https?://[^?\s]*)\?\S*", re.IGNORECASE)
_EXTRAS = {"s3": "s3", "s3a": "s3", "hdfs": "hdfs", "viewfs": "hdfs"}
_OBJECT_STORES = ("s3", "s3a", "gs", "gcs", "abfs", "abfss", "az", "adl")
_CLIENTS = ("botocore", "aiobotocore", "aiohttp")
_READ_AHEAD = 1 << 16
_STREAM_READ_AHEAD = 8 << 20
_REQUESTS_AT_ONCE = 16


def redacted(text: str) -> str:
    """The text without the user, password and web query of any URL in it.

    >>> redacted("https://me:secret@host/a.csv?token=secret")
    'https://host/a.csv'
    """
    return _WEB_QUERY.sub(r"\1", _USER_INFO.sub("", text))


def is_local(fs: AbstractFileSystem) -> bool:
    from fsspec.implementations.local import LocalFileSystem

    return isinstance(fs, LocalFileSystem)


def describe(fs: AbstractFileSystem, path: str) -> str:
    """A path as messages name it: a local path, or a URL without credentials."""
    return path if is_local(fs) else redacted(fs.unstrip_protocol(path))


def is_web(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def is_from_client(error: Exception) -> bool:
    """Whether a server's client library raised it. Theirs are not OSErrors."""
    return type(error).__module__.partition(".")[0] in _CLIENTS


@contextmanager
def reaching(path: str) -> Iterator[None]:
    """A server's errors are OSErrors that name the path.

    Libraries repeat a URL in their errors. If it holds credentials, only the kind is passed on.
    """
    try:
        yield
    except Exception as error:
        is_secret = redacted(path) != path
        if isinstance(error, FormatError) or not (is_secret or is_from_client(error)):
            raise
        kind = (
            type(error)
            if isinstance(error, FileNotFoundError | PermissionError)
            else ConnectionError
        )
        cause = type(error).__name__ if is_secret else redacted(str(error))
        raise kind(f"Cannot reach {redacted(path)}: {cause}") from None


def locate(
    path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> tuple[AbstractFileSystem, str]:
    """The file system of a path or URL, and the absolute path on it."""
    import fsspec

    name = os.fsdecode(path)
    if not name:
        raise ValueError("The path is empty. For the current folder, write '.'.")
    url = _URL.match(name)
    if url is None:
        return fsspec.filesystem("file"), _absolute(name)
    protocol, rest = url[2].lower(), name[url.end() :]
    if protocol in ("file", "local") and not url[1]:
        return fsspec.filesystem("file"), _absolute(rest)
    name, options = f"{url[1]}{protocol}://{rest}", dict(storage_options or {})
    extra = _EXTRAS.get(protocol)
    if extra and _USER_INFO.search(name):
        raise ValueError(
            f"The URL of {redacted(name)} holds credentials. Give them in storage_options instead."
        )
    check_reachable([protocol], name)
    if protocol in _OBJECT_STORES and not url[1]:
        # Other processes write too, so a remembered listing goes stale.
        options.setdefault("use_listings_cache", False)
    try:
        if extra == "s3" and not url[1]:
            return fsspec.filesystem("s3", **options), rest.rstrip("/")
        if extra == "hdfs":
            import hdfs_native  # noqa: F401  Without it, fsspec falls back on one that needs Java.
        with reaching(name):
            fs, located = fsspec.url_to_fs(name, **options)
    except ImportError as error:
        remedy = f"Install it with: pip install 'framemr[{extra}]'" if extra else error
        raise ImportError(f"{redacted(name)} needs a package that is missing. {remedy}") from None
    return fs, located.rstrip("/") or located


def check_reachable(protocols: Sequence[str], path: str) -> None:
    if "hdfs" in map(_EXTRAS.get, protocols) and re.search("[#?;\t\r\n]", path):
        raise FormatError(
            f"HDFS's client cuts a path short at #, ? or ; and drops tabs and line ends, so it "
            f"cannot reach {redacted(path)!r}"
        )


def _absolute(name: str) -> str:
    """A leading ~ is the home folder, unless something here has that very name."""
    if not os.path.lexists(name.replace(os.sep, "/").partition("/")[0]):
        name = os.path.expanduser(name)
    # Only the system knows where .. leads after a symbolic link.
    before, up, after = name.rpartition(f"..{os.sep}")
    if up and before.endswith(os.sep):
        name = os.path.join(os.path.realpath(before + up), after)
    return os.path.abspath(name).replace(os.sep, "/")


@dataclass(frozen=True, repr=False)
class File:
    """A file as it was listed. `str(file)` names it in messages, without credentials."""

    fs: AbstractFileSystem = field(compare=False)
    path: str
    size: int
    version: str = ""
    """Changes whenever the file does: its time of change, or its ETag."""
    partition: Mapping[str, pa.Scalar] = field(default_factory=dict, compare=False)
    """The typed values that its Hive folders give to all its rows."""
    folder: str | None = field(default=None, compare=False)
    """The folder whose whole listing gave this file; None if it was named or matched."""
    partition_positions: Mapping[str, int] = field(default_factory=dict, compare=False)
    """Where partition columns stood among all columns when written, if that is known."""
    glob: str | None = field(default=None, compare=False)
    """The pattern that found it, if one did."""

    def __str__(self) -> str:
        return describe(self.fs, self.path)

    def __repr__(self) -> str:
        return f"File({str(self)!r}, size={self.size})"

    @property
    def is_local(self) -> bool:
        return is_local(self.fs)

    @property
    def compression(self) -> str | None:
        """The codec that the name implies. Offsets into such a file mean nothing."""
        return split_compression(str(self))[1]

    def open(self) -> BinaryIO:
        """The file's content as a stream, decompressed. Seekable unless it is compressed."""
        codec = self.compression
        stored: BinaryIO
        if self.is_local:
            stored = open(self.path, "rb")  # noqa: SIM115
        else:
            stored = io.BufferedReader(_Ranges(self), _STREAM_READ_AHEAD if codec else _READ_AHEAD)
        return decompressed(stored, codec, str(self)) if codec else stored

    def open_stored(self) -> pa.NativeFile:
        """The stored bytes for Arrow's readers, which fetch only the ranges that they need."""
        if self.is_local:
            return pa.OSFile(os.fsencode(self.path))
        return pa.PythonFile(_Ranges(self), "r")

    def read_range(self, start: int, stop: int) -> bytes:
        """These stored bytes and no others; fewer at the end of the file."""
        stop = min(stop, self.size)
        if start >= stop:
            return b""
        if self.is_local:
            with open(self.path, "rb") as stream:
                stream.seek(start)
                data = stream.read(stop - start)
        else:
            with reaching(self.path):
                try:
                    data = self.fs.cat_file(self.path, start=start, end=stop)
                except ValueError:
                    if not is_web(self.path):
                        raise
                    # A plain web server knows no ranges.
                    data = self.fs.cat_file(self.path)[start:stop]
        if len(data) != stop - start:
            raise FormatError(f"{self} changed while it was read: it had {self.size} bytes")
        return data


def for_each[T](files: Sequence[File], ask: Callable[[File], T]) -> list[T]:
    """The answers in order. Threads hide a server's delay; on a disk they fight over the GIL."""
    if len(files) == 1 or all(file.is_local for file in files):
        return [ask(file) for file in files]
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(ask, files))


class _Ranges(io.RawIOBase):
    """A remote file as a stream that asks only for the bytes that are read."""

    def __init__(self, file: File) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._file.size)[whence]
        if position < 0:
            raise OSError(f"Cannot seek before the start of {self._file}")
        self._position = position
        return position

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def read(self, size: int = -1) -> bytes:
        stop = self._file.size if size < 0 else self._position + size
        data = self._file.read_range(self._position, stop)
        self._position += len(data)
        return data
