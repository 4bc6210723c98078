"""The few file operations that outputs need, with one meaning on every file system.

Paths are literal: fsspec's `rm`, `cat` and `copy` would take `[1]` in a name for a pattern.
"""

import ctypes
import errno
import io
import os
import posixpath
import shutil
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, BinaryIO, Literal

from io_formats.files import describe, is_local, is_web, locate, redacted

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

Kind = Literal["file", "folder"]

_ABSENT = (FileNotFoundError, NotADirectoryError)
_UPLOAD_BYTES = 16 << 20
_EAGER_BYTES = 1 << 20


def store_of(fs: AbstractFileSystem) -> Store:
    if is_local(fs):
        return LocalStore(fs)
    if fs.protocol in ("hdfs", "viewfs"):
        return HdfsStore(fs)
    return ObjectStore(fs) if fs.async_impl else Store(fs)


def writable(
    path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None
) -> tuple[Store, str]:
    """The store of a path or URL that is to be changed, and the absolute path on it."""
    fs, located = locate(path, storage_options)
    if is_web(located):
        raise ValueError(f"{redacted(located)} is a web address, which can only be read.")
    return store_of(fs), located


def is_anothers(store: Store, path: str) -> bool:
    """Whether another user may have put this in a shared folder."""
    if not isinstance(store, LocalStore) or os.name == "nt":
        return False
    return os.path.islink(path) or os.stat(path).st_uid != os.geteuid()


def in_threads[Item](function: Callable[[Item], Any], items: Iterable[Item]) -> list[Any]:
    """For calls that wait on a disk or a server. None is still running when this returns."""
    # Temporary datasets are removed at exit, when no pool takes work any more.
    if len(items := list(items)) < 3 or not threading.main_thread().is_alive():
        return list(map(function, items))
    pool = ThreadPoolExecutor(min(16, len(items)))
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


class Store:
    """A file system with real folders, of which nothing more is known."""

    has_folders = True
    renames_folders = False

    def __init__(self, fs: AbstractFileSystem) -> None:
        self.fs = fs

    def describe(self, path: str) -> str:
        return describe(self.fs, path)

    def real(self, path: str) -> str:
        """The one path of something that links give several."""
        return path

    def each[Item](self, function: Callable[[Item], Any], items: Iterable[Item]) -> list[Any]:
        return in_threads(function, items)

    def kind(self, path: str) -> Kind | None:
        try:
            return "folder" if self.fs.info(path)["type"] == "directory" else "file"
        except _ABSENT:
            return None

    def size(self, path: str) -> int:
        return int(self.fs.size(path))

    def modified(self, path: str) -> float | None:
        """By the file system's own clock; None if the file is not there."""
        try:
            return float(self.fs.modified(path).timestamp())
        except _ABSENT:
            return None

    def names(self, folder: str) -> list[str]:
        try:
            paths = (path.rstrip("/") for path in self.fs.ls(folder, detail=False))
            return [posixpath.basename(path) for path in paths if path != folder]
        except _ABSENT:
            return []

    def children(self, folder: str) -> list[str]:
        """Of `names`, those that `kind` finds."""
        return self.names(folder)

    def files(self, folder: str) -> dict[str, int]:
        """The size of every file under a folder, hidden or not, by relative path."""
        found = self.fs.find(folder, detail=True).items()
        return {
            path[len(folder) + 1 :]: info["size"]
            for path, info in found
            if path.startswith(f"{folder}/") and not path.endswith("/")
        }

    def read(self, path: str) -> bytes:
        return bytes(self.fs.cat_file(path))

    def make_folder(self, path: str, private: bool = False) -> None:
        self.fs.makedirs(path, exist_ok=True)

    @contextmanager
    def create(self, path: str, durable: bool = False) -> Iterator[BinaryIO]:
        """`durable`: it will be synced, so a disk may as well start on it at once."""
        with self.fs.open(path, "wb") as sink:
            yield sink

    def write(self, path: str, data: bytes = b"") -> None:
        with self.create(path) as sink:
            if data:
                sink.write(data)

    def copy_from(self, other: Store, source: str, target: str) -> None:
        with other.fs.open(source, "rb") as stream, self.create(target) as sink:
            shutil.copyfileobj(stream, sink, _UPLOAD_BYTES)

    def publish(self, source: str, target: str) -> None:
        """Make a staged file appear whole at `target`, in place of any other."""
        self.fs.mv(source, target)

    def exchange(self, a: str, b: str) -> bool:
        """Swap two folders in one step, if the system can."""
        return False

    def check_writable(self, path: str) -> None:
        """A rename needs no right to the thing that it replaces, so ask first."""

    def is_private(self, path: str) -> bool:
        return False

    def make_private(self, folder: str) -> None:
        """Close a folder to other users."""

    def copy_access(self, source: str, target: str) -> None:
        """Let those use `target` who may use `source`."""

    def sync(self, paths: Iterable[str]) -> None:
        """Return when these files, or the names in these folders, would survive a power cut."""

    def remove(self, path: str) -> None:
        with suppress(*_ABSENT):
            self.fs.rm_file(path)

    def remove_if_empty(self, folder: str) -> None:
        if not self.names(folder):
            with suppress(OSError, RuntimeError):
                self.fs.rmdir(folder)

    def remove_tree(self, folder: str) -> None:
        self.each(self.remove, [f"{folder}/{name}" for name in self.files(folder)])
        if self.has_folders and self.kind(folder):
            self.fs.rm(folder, recursive=True)


class ObjectStore(Store):
    """No folders and no rename, but an object appears whole."""

    has_folders = False

    def kind(self, path: str) -> Kind | None:
        # Some servers go on listing a folder whose objects are all deleted.
        kind = super().kind(path)
        return None if kind == "folder" and not self._holds_files(path) else kind

    def _holds_files(self, folder: str) -> bool:
        listed = self._is_file_by_path(folder)
        return any(listed.values()) or any(map(self._holds_files, listed))

    def names(self, folder: str) -> list[str]:
        # Asked for a folder that is not there, fsspec would list all of its parent.
        return super().names(folder) if self.fs.isdir(folder) else []

    def children(self, folder: str) -> list[str]:
        listed = self._is_file_by_path(folder).items()
        return [posixpath.basename(p) for p, is_file in listed if is_file or self._holds_files(p)]

    def _is_file_by_path(self, folder: str) -> dict[str, bool]:
        try:
            listed = ((i["name"].rstrip("/"), i["type"]) for i in self.fs.ls(folder, detail=True))
            return {path: kind == "file" for path, kind in listed if path != folder}
        except _ABSENT:
            return {}

    def make_folder(self, path: str, private: bool = False) -> None:
        """Nothing to do, and fsspec would make a bucket of a misspelt name."""

    @contextmanager
    def create(self, path: str, durable: bool = False) -> Iterator[BinaryIO]:
        sink = self.fs.open(path, "wb", block_size=_UPLOAD_BYTES)
        try:
            yield sink
            sink.close()
        except BaseException:
            with suppress(Exception):
                sink.discard()
            sink.closed = True
            raise

    def write(self, path: str, data: bytes = b"") -> None:
        self.fs.pipe_file(path, data)

    def copy_from(self, other: Store, source: str, target: str) -> None:
        if other.fs == self.fs:
            self.fs.cp_file(source, target)
        else:
            super().copy_from(other, source, target)

    def publish(self, source: str, target: str) -> None:
        self.fs.cp_file(source, target)

    def remove_if_empty(self, folder: str) -> None:
        """Folders go with their last object."""


class HdfsStore(Store):
    renames_folders = True

    def make_folder(self, path: str, private: bool = False) -> None:
        self.fs.mkdir(path, create_parents=True, permission=0o700 if private else 0o755)

    def publish(self, source: str, target: str) -> None:
        self.fs.mv(source, target, overwrite=True)

    def is_private(self, path: str) -> bool:
        return not self.fs.info(path)["permission"] & 0o004

    def make_private(self, folder: str) -> None:
        self.fs.client.set_permission(folder, 0o700)

    def copy_access(self, source: str, target: str) -> None:
        self.fs.client.set_permission(target, self.fs.info(source)["permission"])

    def remove_tree(self, folder: str) -> None:
        self.fs.rm(folder, recursive=True)


class LocalStore(Store):
    renames_folders = True

    def real(self, path: str) -> str:
        return os.path.realpath(path).replace(os.sep, "/")

    def each[Item](self, function: Callable[[Item], Any], items: Iterable[Item]) -> list[Any]:
        return list(map(function, items))

    def kind(self, path: str) -> Kind | None:
        return None if not os.path.lexists(path) else "folder" if os.path.isdir(path) else "file"

    def size(self, path: str) -> int:
        return os.path.getsize(path)

    def names(self, folder: str) -> list[str]:
        try:
            return os.listdir(folder)
        except _ABSENT:
            return []

    def files(self, folder: str) -> dict[str, int]:
        found: dict[str, int] = {}
        with suppress(*_ABSENT), os.scandir(folder) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    with suppress(FileNotFoundError):
                        found[entry.name] = entry.stat(follow_symlinks=False).st_size
                elif entry.name != "lost+found":
                    below = self.files(entry.path).items()
                    found.update((f"{entry.name}/{name}", size) for name, size in below)
        return found

    def make_folder(self, path: str, private: bool = False) -> None:
        os.makedirs(path, 0o700 if private else 0o777, exist_ok=True)

    @contextmanager
    def create(self, path: str, durable: bool = False) -> Iterator[BinaryIO]:
        kind = _EagerFile if durable and hasattr(os, "posix_fadvise") else io.FileIO
        with io.BufferedWriter(kind(path, "w")) as sink:
            yield sink

    def publish(self, source: str, target: str) -> None:
        os.replace(source, target)

    def exchange(self, a: str, b: str) -> bool:
        if sys.platform != "linux":
            return False
        here, exchange = -100, 2  # AT_FDCWD and RENAME_EXCHANGE
        rename = getattr(ctypes.CDLL(None), "renameat2", None)
        return bool(rename and rename(here, os.fsencode(a), here, os.fsencode(b), exchange) == 0)

    def check_writable(self, path: str) -> None:
        if not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, "The output is read-only", path)

    def is_private(self, path: str) -> bool:
        return not os.stat(path).st_mode & 0o004

    def make_private(self, folder: str) -> None:
        # Some disks, such as FAT, know no permissions.
        with suppress(PermissionError):
            os.chmod(folder, 0o700)

    def copy_access(self, source: str, target: str) -> None:
        with suppress(PermissionError):
            if hasattr(os, "chown"):
                status = os.stat(source)
                os.chown(target, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
        # This copies access control lists too, and the times, which must then be set right.
        with suppress(PermissionError):
            shutil.copystat(source, target)
            os.utime(target)

    def sync(self, paths: Iterable[str]) -> None:
        in_threads(_fsync, paths)

    def remove(self, path: str) -> None:
        with suppress(*_ABSENT):
            os.remove(path)

    def remove_if_empty(self, folder: str) -> None:
        with suppress(OSError):
            os.rmdir(folder)

    def remove_tree(self, folder: str) -> None:
        # Threads of a cancelled job may add a file between the listing and the removal.
        for _ in range(20):
            shutil.rmtree(folder, ignore_errors=True)
            if not os.path.lexists(folder):
                return
        shutil.rmtree(folder)


class _EagerFile(io.FileIO):
    """Has the disk write its bytes while the job goes on, so that `sync` has little to do."""

    _started = 0

    def write(self, data: Any) -> int:
        written = super().write(data)
        if (waiting := self.tell() - self._started) >= _EAGER_BYTES:
            os.posix_fadvise(self.fileno(), self._started, waiting, os.POSIX_FADV_DONTNEED)
            self._started += waiting
        return written

    def close(self) -> None:
        was_open = not self.closed
        super().close()
        if was_open and self._started:
            # This empties the disk's own cache. Syncing the file could swallow its write errors.
            folder = os.path.dirname(self.name)
            threading.Thread(target=_try_to_sync, args=(folder,), daemon=True).start()


def _try_to_sync(path: str) -> None:
    with suppress(OSError):
        _fsync(path)


def _fsync(path: str) -> None:
    if os.name == "nt" and os.path.isdir(path):
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)
