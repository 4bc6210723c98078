"""Finding the files that a path, folder or glob stands for."""

import fnmatch
import os
import posixpath
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from io_formats.errors import FormatError
from io_formats.files import (
    File,
    check_reachable,
    describe,
    is_local,
    is_web,
    locate,
    reaching,
)
from io_formats.partitions import Marker, partition_values, read_markers

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

_WILDCARD = re.compile(r"[*?\[]")
_HIDDEN = ("_", ".")
_TABLE_LOGS = {"_delta_log": "a Delta Lake table", ".hoodie": "a Hudi table"}
_ICEBERG_LOG = re.compile(r"\.metadata\.json(\.gz)?$")
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "modification_time", "created")

Info = Mapping[str, Any]


def list_files(
    path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> list[File]:
    """The files of a path, folder or glob, in natural order.

    In folders and for wildcards, names that start with _ or . are skipped. Folders named
    `column=value` give partition values if they lie below the folder or the first wildcard.
    """
    fs, located = locate(path, storage_options)
    tree = _Tree(fs)
    with reaching(located):
        info = tree.info(located)
        if info is not None and info["type"] != "directory":
            return [File(fs, located, _size(info, describe(fs, located)), _version(info))]
        root, pattern = (located, []) if info else _fixed_start(tree, located)
        if len(pattern) > 1 or "**" in pattern:
            tree.list_whole(root)
        found = (
            list(tree.matches(root, pattern, tree.markers_above(root))) if info or pattern else []
        )
    found = _distinct(found, root if tree.has_links else None)
    if not found:
        name = describe(fs, located)
        if info:
            raise FileNotFoundError(f"{name} holds no files, or only ones that start with _ or .")
        raise FileNotFoundError(f"No file {'matches' if pattern else 'or folder is at'} {name}")
    protocols = [fs.protocol] if isinstance(fs.protocol, str) else fs.protocol
    for entry in found:
        check_reachable(protocols, entry.path)
    folders = {posixpath.dirname(entry.path)[len(root) :]: entry.markers for entry in found}
    values = partition_values(folders, describe(fs, root))
    return [
        File(
            fs,
            entry.path,
            _size(entry.info, describe(fs, entry.path)),
            _version(entry.info),
            partition := values[posixpath.dirname(entry.path)[len(root) :]],
            entry.folder,
            _positions(entry.markers, partition),
            located if pattern else None,
        )
        for entry in found
    ]


def natural_order(name: str) -> tuple[list[Any], str]:
    """A sort key under which part-2 comes before part-10."""
    pieces = re.split("([0-9]+)", name)
    return [int(piece) if odd % 2 else piece for odd, piece in enumerate(pieces)], name


@dataclass(frozen=True)
class _Found:
    path: str
    info: Info
    folder: str | None
    markers: Mapping[str, Marker]


class _Tree:
    """A file system of which no folder is listed twice."""

    def __init__(self, fs: AbstractFileSystem) -> None:
        self._fs = fs
        self._local = is_local(fs)
        self._children: dict[str, dict[str, Info]] = {}

    @property
    def has_links(self) -> bool:
        folders = self._children.values() if self._local else ()
        return any(info["islink"] for children in folders for info in children.values())

    def info(self, path: str) -> Info | None:
        try:
            return _local_info(os.stat(path)) if self._local else dict(self._fs.info(path))
        except FileNotFoundError, NotADirectoryError:
            return None

    def list_whole(self, root: str) -> None:
        """An object store lists everything under a prefix as cheaply as one folder of it."""
        if not self._fs.async_impl or root in self._children:
            return
        self._children[root] = {}
        for path, info in self._fs.find(root, detail=True).items():
            if not path.startswith(f"{root}/") or path.endswith("/"):
                continue
            while path != root:
                path, _, name = path.rpartition("/")
                siblings = self._children.setdefault(path, {})
                # Some tools mark a folder with an empty object of its name.
                if name not in siblings or info["type"] == "directory":
                    siblings[name] = info
                info = {"type": "directory"}

    def children(self, folder: str) -> dict[str, Info]:
        if folder not in self._children:
            try:
                self._children[folder] = self._list(folder)
            except FileNotFoundError, NotADirectoryError:
                self._children[folder] = {}
        return self._children[folder]

    def _list(self, folder: str) -> dict[str, Info]:
        if self._local:
            with os.scandir(folder) as entries:
                return {entry.name: _entry_info(entry) for entry in entries}
        listed = ((info["name"].rstrip("/"), info) for info in self._fs.ls(folder, detail=True))
        return {posixpath.basename(path): info for path, info in listed if path != folder}

    def _table_kind(self, folder: str) -> str | None:
        """In words, if only a log can tell which of the folder's files count."""
        if logs := _TABLE_LOGS.keys() & self.children(folder).keys():
            return _TABLE_LOGS[logs.pop()]
        table, name = posixpath.split(folder)
        if name == "data" and not is_web(folder):
            with suppress(PermissionError):
                if any(map(_ICEBERG_LOG.search, self.children(posixpath.join(table, "metadata")))):
                    return "part of an Iceberg table"
        return None

    def markers_above(self, folder: str) -> Mapping[str, Marker]:
        """The markers of the output that `folder` is a partition of."""
        top = folder
        while "=" in posixpath.basename(top):
            top = posixpath.dirname(top)
        try:
            return {} if top == folder else read_markers(self.children(top))
        except PermissionError:
            return {}

    def matches(
        self,
        folder: str,
        pattern: Sequence[str],
        markers: Mapping[str, Marker],
        whole: str | None = None,
    ) -> Iterator[_Found]:
        """The files under `folder` that match the segments of `pattern`; with none, all."""
        if not pattern and whole is None:
            whole = folder
            self.list_whole(folder)
        children = self.children(folder)
        if whole and (kind := self._table_kind(folder)):
            raise FormatError(
                f"{describe(self._fs, folder)} is {kind}, whose files "
                "also hold deleted and replaced rows. Read it with that format's library. To read "
                "every file all the same, give a glob that ends in **/*.parquet."
            )
        if own := read_markers(name for name in children if name.startswith("_")):
            markers = {**markers, **own}
        segment, rest = (pattern[0], pattern[1:]) if pattern else ("*", pattern)
        if segment == "**" and rest:
            yield from self.matches(folder, rest, markers)
            rest = pattern
        for name in _matching(children, segment):
            path, info = posixpath.join(folder, name), children[name]
            if info["type"] == "directory":
                if not _leads_back(path, info):
                    yield from self.matches(path, rest, markers, whole)
            elif not rest:
                yield _Found(path, info, whole, markers)


def _matching(children: Mapping[str, Info], segment: str) -> list[str]:
    if segment in children and segment != "*":
        return [segment]
    names = fnmatch.filter(children, segment)
    return [name for name in names if segment.startswith(_HIDDEN) or not name.startswith(_HIDDEN)]


def _fixed_start(tree: _Tree, path: str) -> tuple[str, list[str]]:
    """The folder before the first wildcard, and the segments from there on."""
    segments = path.split("/")
    for depth, segment in enumerate(segments):
        wild = _WILDCARD.search(segment) and not is_web(path)
        if wild and tree.info("/".join(segments[: depth + 1])) is None:
            return "/".join(segments[:depth]) or "/", segments[depth:]
    return path, []


def _local_info(status: os.stat_result) -> dict[str, Any]:
    kind = {stat.S_IFDIR: "directory", stat.S_IFREG: "file"}.get(stat.S_IFMT(status.st_mode))
    return {"type": kind or "pipe or device", "size": status.st_size, "mtime": status.st_mtime_ns}


def _entry_info(entry: os.DirEntry[str]) -> Info:
    try:
        info = _local_info(entry.stat())
    except OSError:
        info = {"type": "broken link" if entry.is_symlink() else "file that vanished"}
    return {**info, "islink": entry.is_symlink()}


def _leads_back(path: str, info: Info) -> bool:
    """Whether a folder is a link to one that was passed on the way to it."""
    if not info.get("islink"):
        return False
    target = os.path.join(os.path.realpath(path), "")
    return any(
        os.path.join(os.path.realpath(up), "").startswith(target) for up in PurePath(path).parents
    )


def _distinct(found: Sequence[_Found], linked_root: str | None) -> list[_Found]:
    """Each file once and in order, though wildcards, or links under a root, led to it twice."""
    order = cache(natural_order)
    ordered = sorted(found, key=lambda entry: [*map(order, entry.path.split("/"))])
    kept: dict[str, _Found] = {}
    for entry in ordered:
        real = direct = entry.path
        if linked_root:
            real = os.path.realpath(entry.path)
            direct = os.path.realpath(linked_root) + entry.path[len(linked_root) :]
        if real not in kept or real == direct:
            kept[real] = entry
    chosen = set(map(id, kept.values()))
    return [entry for entry in ordered if id(entry) in chosen]


def _size(info: Info, name: str) -> int:
    if info["type"] != "file":
        raise FormatError(f"{name} is a {info['type']}, not a file that can be read")
    if info["size"] is None:
        raise FormatError(f"The server does not tell the size of {name}. Download it first.")
    return int(info["size"])


def _version(info: Info) -> str:
    return next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), "")


def _positions(markers: Mapping[str, Marker], partition: Mapping[str, Any]) -> dict[str, int]:
    """Columns of folders above the listed one are not read, and leave no gap."""
    unread = [marker.position for name, marker in markers.items() if name not in partition]
    return {
        name: marker.position - sum(position < marker.position for position in unread)
        for name, marker in markers.items()
        if name in partition
    }
