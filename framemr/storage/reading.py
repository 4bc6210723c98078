"""Listing an input so that it is one whole state of any output in it."""

import os
import posixpath
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from framemr.storage.committing.journal import Journal, settle
from framemr.storage.committing.workspace import INNER, Slot, entries, slots_of, workspaces_of
from framemr.storage.names import SUCCESS, is_own_part, is_within, table_of
from framemr.storage.store import LocalStore, Store, store_of
from io_formats import File, FormatError, list_files
from io_formats.files import is_web, locate

_MOST_LISTINGS = 20
_CLOCK_STEP_SECONDS = 2.0
"""Object stores tell times in whole seconds."""


def list_input(
    path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None
) -> list[File]:
    """`list_files`, after finishing or undoing any commit there that was cut off.

    A listing takes time, in which another job may commit. So one counts only if `_SUCCESS` stayed
    as it was, or if the next listing agrees with it.
    """
    fs, located = locate(path, storage_options)
    if is_web(located):
        return list_files(path, storage_options)
    store = store_of(fs)
    root = _root(store, located)
    success = f"{table_of(root)}/{SUCCESS}"
    previous: list[File] | None = None
    for _ in range(_MOST_LISTINGS):
        stamp, files, failure = _stamp(store, success), [], None
        try:
            files = list_files(path, storage_options)
        except (FileNotFoundError, FormatError) as error:
            failure = error
        if is_lone := [file.path for file in files] == [located] and not is_own_part(located):
            slots = _with_journal(store, {slot.workspace for slot in slots_of(store, root, True)})
        else:
            slots = _unfinished(store, root, files)
        if sum(map(settle, slots)):
            previous = None
            continue
        for journal in filter(None, map(Journal.read, slots)):
            if old := journal.moved_aside():
                return _moved(old, journal.change.folder, store.real(located), storage_options)
            files = _without(files, journal, store)
        if files and not slots and (is_lone or _is_sure(store, files, stamp, success)):
            return files
        if previous is not None and _agree(previous, files):
            if not files:
                raise failure or FileNotFoundError(f"No output is at {store.describe(located)} yet")
            return files
        previous = files
    if files and not any(is_own_part(file.path) for file in files):
        return files
    raise OSError(f"{store.describe(located)} changed every time that it was listed")


def _root(store: Store, path: str) -> str:
    """The path itself, or the folder above its first wildcard."""
    wildcard = re.search(r"[*?\[]", path)
    if wildcard and ("*" in path or not store.kind(path)):
        path = posixpath.dirname(path[: wildcard.start()]) or path
    return store.real(path)


def _stamp(store: Store, success: str) -> float | None:
    try:
        return store.modified(success)
    except OSError, NotImplementedError:
        return None


def _is_sure(store: Store, files: Sequence[File], stamp: float | None, success: str) -> bool:
    if _stamp(store, success) != stamp:
        return False
    if not any(is_own_part(file.path) for file in files):
        return True
    # On a local disk a second listing is cheap, and it also covers outputs inside this one.
    is_old = stamp is not None and time.time() - stamp > _CLOCK_STEP_SECONDS
    return is_old and not isinstance(store, LocalStore)


def _agree(before: Sequence[File], after: Sequence[File]) -> bool:
    """Other programs may add files all the time; a commit adds parts or removes files."""
    old, new = ({file.path for file in files} for files in (before, after))
    return old <= new and not any(map(is_own_part, new - old))


def _unfinished(store: Store, root: str, files: Sequence[File]) -> list[Slot]:
    """The slots with a journal, of the outputs that hold `root` or these files."""
    folders = {store.real(folder) for folder in {posixpath.dirname(file.path) for file in files}}
    tables: set[str] = set()
    for folder in {root, *map(table_of, folders)}:
        # Above the root, only an output's own folders can lie between it and a part.
        while folder not in tables and is_within(folder, root):
            tables.add(folder)
            folder = table_of(posixpath.dirname(folder))
    tables |= {table_of(root), *map(table_of, folders)}
    if not files or len(files) > 1 or files[0].folder is None:
        tables.add(table_of(posixpath.dirname(root)) or root)
    workspaces = {workspace for table in tables for workspace in workspaces_of(table)}
    if store.renames_folders:
        # Between the two renames of a swap, no file leads to the output.
        for folder in (table for table in tables if is_within(table, root)):
            hidden = (name for name in entries(store, folder) if name.endswith(INNER))
            workspaces.update(posixpath.join(folder, name) for name in hidden)
    return _with_journal(store, workspaces)


def _with_journal(store: Store, workspaces: set[str]) -> list[Slot]:
    ordered = sorted(workspaces)
    found = store.each(lambda workspace: entries(store, workspace), ordered)
    return [
        Slot(store, workspace, name.removesuffix(".journal"))
        for workspace, names in zip(ordered, found, strict=True)
        for name in names
        if name.endswith(".journal")
    ]


def settle_around(store: Store, path: str) -> None:
    for slot in _unfinished(store, store.real(path), []):
        settle(slot)


def _without(files: Sequence[File], journal: Journal, store: Store) -> list[File]:
    """The state before or after an unfinished commit. A manifest may describe the other one."""
    ignored, folder = journal.files_to_ignore(), journal.change.folder
    paths = (posixpath.split(file.path) for file in files)
    real = [posixpath.join(store.real(parent), name) for parent, name in paths]
    return [
        replace(file, folder=None) if is_within(path, folder) else file
        for file, path in zip(files, real, strict=True)
        if path not in ignored
    ]


def _moved(
    old: str, output: str, wanted: str, storage_options: Mapping[str, Any] | None
) -> list[File]:
    if not is_within(wanted, output):
        raise PermissionError(
            f"A job was cut off while it replaced {output}. Read that folder by itself, or once "
            "as a user who may write there."
        )
    return list_files(old + wanted[len(output) :], storage_options)
