"""One job's hold on one output: the lock, the stage, and the safest commit that its store has."""

import os
import posixpath
from contextlib import ExitStack, suppress

from framemr.storage.committing.journal import Change, Journal, recover, settle
from framemr.storage.committing.workspace import Lock, hidden_beside, locked, slots_of
from framemr.storage.names import SUCCESS, is_within, new_token, table_of
from framemr.storage.store import LocalStore, Store
from framemr.storage.writing.pieces import OPEN


class Transaction:
    """A context in which no other job writes the output. Without a commit it leaves no trace."""

    def __init__(self, store: Store, path: str, one_file: bool, temporary: bool = False) -> None:
        self.store, self.path, self.token = store, path, new_token()
        self.one_file, self._temporary = one_file, temporary
        self._lock: Lock | None = None
        self._exits = ExitStack()
        self._committed = False

    def __enter__(self) -> Transaction:
        with self._exits as exits:
            if self._temporary:
                self.stage = hidden_beside(self.path, f".stage.{self.token}")
            else:
                self._new_parents = self._missing_parents()
                exits.callback(self._remove_parents)
                slots = slots_of(self.store, self.path, self.one_file)
                if table_of(self.path) != self.path:
                    # A partition's lock is not enough to settle a commit of the whole table.
                    for slot, _ in (found for own in slots for found in own.kin("journal")):
                        settle(slot)
                self._lock = exits.enter_context(locked(slots, self.store.describe(self.path)))
                recover(self._lock)
                self.stage = self._lock.slots[0].path(f"stage.{self.token}")
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._exits.close()

    def _missing_parents(self) -> list[str]:
        missing, folder = [], posixpath.dirname(self.path)
        while self.store.has_folders and folder.strip("/") and not self.store.kind(folder):
            missing.append(folder)
            folder = posixpath.dirname(folder)
        if folder.strip("/") and self.store.has_folders and self.store.kind(folder) == "file":
            raise NotADirectoryError(
                f"{self.store.describe(self.path)} cannot be made, since "
                f"{self.store.describe(folder)} is a file."
            )
        return missing

    def _remove_parents(self) -> None:
        with suppress(Exception):
            for folder in () if self._committed else self._new_parents:
                self.store.remove_if_empty(folder)

    def open_stage(self) -> None:
        """Staged rows are no more public than the output that they are for."""
        store = self.store
        self._exits.callback(self._remove_stage)
        like = (
            []
            if self._temporary
            else [p for p in {self.path, table_of(self.path)} if store.kind(p)]
        )
        store.make_folder(self.stage, private=self.one_file and any(map(store.is_private, like)))
        if like and not self.one_file:
            store.copy_access(min(like, key=lambda path: not store.is_private(path)), self.stage)
        if not isinstance(store, LocalStore):
            store.write(f"{self.stage}/{OPEN}")

    def _remove_stage(self) -> None:
        # What cannot be removed now, the next job removes.
        with suppress(Exception):
            if self._lock is None or not self._lock.slots[0].find("journal"):
                self.store.remove(f"{self.stage}/{OPEN}")
                self.store.remove_tree(self.stage)
            if self._temporary and not self._committed:
                self.store.remove_tree(self.path)

    def staged(self, path: str) -> str:
        return path[len(self.stage) + 1 :]

    def prepare(self, change: Change, is_whole: bool) -> None:
        """Do all that can be done without touching the output. `is_whole`: nothing old stays."""
        store, self._change = self.store, change
        files = change.additions | change.replacements
        self._by_rename = self.renames(is_whole)
        if not self._temporary:
            store.sync(f"{self.stage}/{staged}" for staged in files.values() if staged)
        if self._by_rename:
            if change.marks_success:
                files[SUCCESS] = None
            folder = change.folder if self._temporary else f"{self.stage}/new"
            folders = Change(folder, files).add(store, self.stage)
            if not self._temporary:
                store.sync(folders)

    def renames(self, is_whole: bool) -> bool:
        """Whether the new output is put together apart from the old, to take its place."""
        if self._temporary:
            return True
        can = self.store.renames_folders and not is_within(self.stage, self.path)
        if self.one_file or not is_whole or not can:
            return False
        # A rename would leave this process in a folder that no longer exists.
        with suppress(FileNotFoundError):
            return not is_within(os.getcwd().replace(os.sep, "/"), self.path)
        return True

    def commit(self) -> None:
        if self._lock is not None:
            self._lock.confirm()
            self.store.make_folder(parent := posixpath.dirname(self.path))
            self._publish(self._lock)
            self.store.sync({parent, *map(posixpath.dirname, self._new_parents)})
        self._committed = True

    def _publish(self, lock: Lock) -> None:
        store, change, new = self.store, self._change, f"{self.stage}/new"
        exists = store.renames_folders and store.kind(self.path)
        if exists and (self._by_rename or self.one_file):
            for staged in ["new"] if self._by_rename else change.replacements.values():
                store.copy_access(self.path, f"{self.stage}/{staged}")
        if self._by_rename:
            if not exists:
                store.publish(new, self.path)
            elif not store.exchange(new, self.path):
                Journal(lock.slots[0], self.stage, Change(self.path, swap=True)).apply(lock)
        elif change.additions or change.removals or (change.replacements and not self.one_file):
            Journal(lock.slots[0], self.stage, change).apply(lock)
        else:
            for staged in change.replacements.values():
                store.publish(f"{self.stage}/{staged}", self.path)
