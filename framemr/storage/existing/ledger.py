"""The input files that an output has taken in, which `append_new` skips.

Some tools refuse a folder that holds a file of another kind unless it is empty. So the ledger is
in the names of empty files: for each input a hash of its path, and one of its size and version.
"""

import base64
import os
import posixpath
from collections.abc import Iterable, Sequence
from functools import lru_cache

import xxhash

from framemr.storage.store import store_of
from io_formats import File

PREFIX = "_taken."
_PATH_BYTES = 8
_ENTRY_BYTES = 12
_ENTRIES_IN_A_NAME = 8


class Ledger:
    def __init__(self, markers: Iterable[str]) -> None:
        packed = [base64.urlsafe_b64decode(name.removeprefix(PREFIX) + "==") for name in markers]
        self._entries = {
            entries[start : start + _ENTRY_BYTES]
            for entries in packed
            for start in range(0, len(entries), _ENTRY_BYTES)
        }
        self._paths = {entry[:_PATH_BYTES] for entry in self._entries}

    def untaken(self, files: Sequence[File], output: str) -> list[File]:
        entries = _entries(files)
        for file, entry in zip(files, entries, strict=True):
            if entry not in self._entries and entry[:_PATH_BYTES] in self._paths:
                raise ValueError(
                    f"{file} has changed since {output} took it in, so appending it would repeat "
                    "its rows. Give its new rows in a file of another name, or build the output "
                    "anew with mode='overwrite'."
                )
        return [f for f, entry in zip(files, entries, strict=True) if entry not in self._entries]

    def markers_for(self, files: Sequence[File]) -> list[str]:
        """The names of the empty files that add these inputs."""
        new = [entry for entry in dict.fromkeys(_entries(files)) if entry not in self._entries]
        return [
            PREFIX + base64.urlsafe_b64encode(b"".join(new[at : at + _ENTRIES_IN_A_NAME])).decode()
            for at in range(0, len(new), _ENTRIES_IN_A_NAME)
        ]


def true_names(files: Sequence[File]) -> list[str]:
    """Each file's path or URL, the same through whatever link its folder was reached."""

    @lru_cache
    def true_folder(file_system: object, folder: str) -> str:
        store = store_of(file_system)
        return store.describe(store.real(folder))

    pairs = ((file.fs, *posixpath.split(file.path)) for file in files)
    return [posixpath.join(true_folder(fs, folder), name) for fs, folder, name in pairs]


def _entries(files: Sequence[File]) -> list[bytes]:
    return [
        xxhash.xxh3_64_digest(os.fsencode(name))
        + xxhash.xxh32_digest(f"{file.size} {file.version}".encode())
        for file, name in zip(files, true_names(files), strict=True)
    ]
