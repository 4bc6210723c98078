"""The commit: a change to an output that the next reader or job can finish or undo.

1. The journal is written, and `_SUCCESS` removed.
2. New files are added, under names that no old file has. Up to here the commit is undone.
3. An empty file says that the commit is decided. From here on it is finished.
4. Files are replaced and removed, `_SUCCESS` is written, and the journal is removed.

Every step can be done twice. A change that is a single rename needs no journal.
"""

import json
import posixpath
from dataclasses import asdict, dataclass, field

from framemr.storage.committing.workspace import Lock, Slot, locked
from framemr.storage.names import SUCCESS, is_within
from framemr.storage.store import Store


@dataclass(frozen=True)
class Change:
    """Files are named from `folder`, and staged files from the stage."""

    folder: str
    additions: dict[str, str | None] = field(default_factory=dict)
    """New files, each with its staged file; None for an empty one."""
    replacements: dict[str, str] = field(default_factory=dict)
    removals: list[str] = field(default_factory=list)
    marks_success: bool = True
    was_marked: bool = False
    swap: bool = False
    """Instead of all that, the folder gives way to the stage's `new`, by way of its `old`."""

    def add(self, store: Store, stage: str) -> list[str]:
        """Put the additions in place. Returns the folders that changed."""
        folders = self.folders_of(list(self.additions))
        store.each(store.make_folder, folders)

        def add_one(name: str) -> None:
            if (staged := self.additions[name]) is None:
                store.write(posixpath.join(self.folder, name))
            else:
                store.publish(f"{stage}/{staged}", posixpath.join(self.folder, name))

        store.each(add_one, self.additions)
        return folders

    def folders_of(self, names: list[str]) -> list[str]:
        """`folder` and those between it and these files, parents first."""
        folders = {self.folder}
        for folder in {posixpath.dirname(posixpath.join(self.folder, name)) for name in names}:
            while folder not in folders and is_within(folder, self.folder):
                folders.add(folder)
                folder = posixpath.dirname(folder)
        return sorted(folders)


@dataclass(frozen=True)
class Journal:
    slot: Slot
    stage: str
    change: Change

    @property
    def _store(self) -> Store:
        return self.slot.store

    @classmethod
    def read(cls, slot: Slot) -> Journal | None:
        try:
            content = json.loads(slot.store.read(slot.path("journal")))
        except FileNotFoundError:
            return None
        # Paths are relative, so that a tree can be moved or mounted elsewhere.
        home, stage = posixpath.dirname(slot.workspace), content.pop("stage")
        change = Change(**content)
        named = [stage, change.folder, *change.removals]
        named += [n for pair in (change.additions | change.replacements).items() for n in pair if n]
        if any(name.startswith("/") or ".." in name.split("/") for name in named):
            raise OSError(f"{slot.store.describe(slot.path('journal'))} is not a sound journal")
        content["folder"] = posixpath.join(home, change.folder) if change.folder else home
        return cls(slot, f"{slot.workspace}/{stage}", Change(**content))

    def _write(self) -> None:
        home = posixpath.dirname(self.slot.workspace)
        content = asdict(self.change) | {
            "stage": posixpath.basename(self.stage),
            "folder": self.change.folder[len(home) :].lstrip("/"),
        }
        draft = f"{self.stage}/journal"
        self._store.write(draft, json.dumps(content).encode())
        self._store.sync([draft, self.stage, home])
        self._store.publish(draft, self.slot.path("journal"))
        self._store.sync([self.slot.workspace])

    def _path(self, name: str) -> str:
        return posixpath.join(self.change.folder, name)

    @property
    def is_decided(self) -> bool:
        return self._store.modified(f"{self.stage}/decided") is not None

    def files_to_ignore(self) -> set[str]:
        """What a reader must leave out to see one whole state while the commit is unfinished."""
        change = self.change
        return set(map(self._path, change.removals if self.is_decided else change.additions))

    def moved_aside(self) -> str | None:
        """Where the output is, if a swap was cut off between its two renames."""
        old, store = f"{self.stage}/old", self._store
        is_between = self.change.swap and store.kind(old) and store.kind(f"{self.stage}/new")
        return old if is_between and not store.kind(self.change.folder) else None

    def apply(self, lock: Lock) -> None:
        """Carry the change out. After an error the output is as it was, unless a note says so."""
        lock.confirm()
        try:
            self._write()
            if self.change.swap:
                self._swap()
            else:
                self._add()
                lock.confirm()
                self._store.write(f"{self.stage}/decided")
                self._store.sync([self.stage])
                self._finish()
            self._close()
        except BaseException as error:
            self._after(error, lock)

    def _after(self, error: BaseException, lock: Lock) -> None:
        name = self._store.describe(self.change.folder)
        try:
            if lock.rivals() is None:
                note = f"Another job may have finished or undone the commit in {name}."
            elif not self.settle():
                note = f"The commit was undone, so {name} is as it was."
            elif isinstance(error, Exception):
                return
            else:
                note = f"The commit in {name} was finished all the same."
        except Exception:
            note = (
                f"The commit in {name} was cut off. The next read or job will finish or undo it, "
                "so look at the output before you append the same rows again."
            )
        error.add_note(note)
        raise error

    def settle(self) -> bool:
        """Finish or undo a commit that was cut off. True if it stands."""
        if self.change.swap:
            stands = not self._store.kind(f"{self.stage}/new")
            if old := self.moved_aside():
                self._store.publish(old, self.change.folder)
            self._store.sync([posixpath.dirname(self.change.folder)])
        elif stands := self.is_decided:
            added = list(self.change.additions)
            # Someone may have deleted the output since, and then it stays deleted.
            if not added or self._store.kind(self._path(added[0])):
                self._finish()
        else:
            self._undo()
        self._close()
        return stands

    def _swap(self) -> None:
        self._store.publish(self.change.folder, f"{self.stage}/old")
        self._store.publish(f"{self.stage}/new", self.change.folder)
        self._store.sync([posixpath.dirname(self.change.folder)])

    def _add(self) -> None:
        store = self._store
        if self.change.was_marked:
            store.remove(self._path(SUCCESS))
            store.sync([self.change.folder])
        store.sync(self.change.add(store, self.stage))

    def _finish(self) -> None:
        store = self._store
        for name, staged in self.change.replacements.items():
            if store.kind(source := f"{self.stage}/{staged}"):
                store.publish(source, self._path(name))
        self._remove(self.change.removals)
        if self.change.marks_success and store.kind(self.change.folder):
            store.write(self._path(SUCCESS))
            store.sync([self.change.folder])

    def _undo(self) -> None:
        self._remove(list(self.change.additions))
        if self.change.was_marked and self._store.kind(self.change.folder):
            self._store.write(self._path(SUCCESS))
            self._store.sync([self.change.folder])

    def _remove(self, names: list[str]) -> None:
        store = self._store
        store.each(store.remove, map(self._path, names))
        folders = self.change.folders_of(names)
        for folder in reversed(folders[1:]):
            store.remove_if_empty(folder)
        store.sync(filter(store.kind, folders))

    def _close(self) -> None:
        self._store.remove(self.slot.path("journal"))
        self._store.sync([self.slot.workspace])


def recover(lock: Lock) -> None:
    """Settle what earlier holders of this lock left, and remove their staged files."""
    for own in lock.slots:
        left = [(slot, path) for slot, path in own.kin("") if own.holds(slot)]
        for slot, path in left:
            if path == slot.path("journal") and (journal := Journal.read(slot)):
                journal.settle()
        for slot, path in left:
            if path.startswith(slot.path("stage.")):
                own.store.remove_tree(path)


def settle(slot: Slot) -> bool:
    """Wait for a commit to end, or end it if its job is dead. False if that cannot be done."""
    try:
        with locked([slot], slot.workspace, while_=lambda: bool(slot.find("journal"))) as lock:
            recover(lock)
    except OSError:
        return not slot.find("journal")
    return True
