"""The file system, local or remote. Each function takes a path, a URL or a Dataset.

`exists`, `ls`, `size` and `empty` take globs too. `mv` and `rm` never expand a wildcard.
"""

import os
import posixpath
from contextlib import suppress
from dataclasses import replace

from framemr import settings
from framemr.dataset import Dataset, location_of
from framemr.inputs.input import Location
from framemr.inputs.streaming import settled, stream
from framemr.storage import moving
from framemr.storage.committing.workspace import INNER
from framemr.storage.names import is_hidden
from framemr.storage.reading import list_input, settle_around
from framemr.storage.store import Kind, store_of, writable
from io_formats import File, InputFormat
from io_formats.files import describe, is_web, locate
from io_formats.listing import natural_order

__all__ = ["empty", "exists", "ls", "mv", "rm", "size"]

Path = str | os.PathLike[str]


def exists(path: Path) -> bool:
    """Whether there is such a file or folder, or a file that matches."""
    place = _location(path)
    with suppress(FileNotFoundError):
        return bool(_kind(place) or _data_files(place))
    return False


def ls(path: Path, *, hidden: bool = False) -> list[str]:
    """The paths or URLs of a folder's files and folders, in natural order.

    Names that start with _ or . are left out, as in a job's input, unless `hidden`.
    """
    place = _location(path)
    if _kind(place) != "folder":
        return list(map(str, _data_files(place)))
    fs, folder = locate(place.path, place.storage_options)
    names = [
        name
        for name in store_of(fs).children(folder)
        if (hidden or not is_hidden(name)) and not name.endswith(INNER)
    ]
    return [describe(fs, posixpath.join(folder, name)) for name in sorted(names, key=natural_order)]


def size(path: Path) -> int:
    """The stored bytes of the files that a job would read."""
    return sum(file.size for file in _data_files(_location(path)))


def empty(path: Path, format: str | InputFormat | None = None) -> bool:
    """Whether a job would read no rows."""
    place = _location(path)
    if not any(file.size for file in _data_files(place)):
        return True
    return not any(map(len, stream(settled([replace(place, format=format or place.format)]))))


def mv(source: Path, target: Path) -> str:
    """Give a file or folder a path that is not taken, on any file system. Returns that path.

    This also keeps a temporary Dataset. Read it by the new path afterwards.
    """
    here, there = _location(source), _location(target)
    store, path = writable(there.path, there.storage_options)
    moving.move(*writable(here.path, here.storage_options), store, path)
    return store.describe(path)


def rm(path: Path, *, missing_ok: bool = False, force: bool = False) -> None:
    """Delete a file, or a folder of data files. A folder that holds other things needs `force`."""
    place = _location(path)
    try:
        moving.delete(*writable(place.path, place.storage_options), force)
    except FileNotFoundError:
        if not missing_ok:
            raise


def _location(path: Path) -> Location:
    if isinstance(path, Dataset):
        return location_of(path)
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"dfs takes a path, a URL or a Dataset, not a {type(path).__name__}.")
    return Location(os.fspath(path), None, settings.current().storage_options)


def _kind(place: Location) -> Kind | None:
    fs, path = locate(place.path, place.storage_options)
    if is_web(path):
        return None
    store = store_of(fs)
    settle_around(store, path)
    return store.kind(path)


def _data_files(place: Location) -> list[File]:
    try:
        return list_input(place.path, place.storage_options)
    except FileNotFoundError:
        if _kind(place) == "folder":
            return []
        raise
