"""Moving and deleting a file or folder, under the lock and the commit that jobs use."""

import errno
import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager

from framemr.storage.committing.journal import Change
from framemr.storage.committing.transaction import Transaction
from framemr.storage.detaching import detach
from framemr.storage.existing.contents import Contents, some_of
from framemr.storage.existing.output import ledger_beside
from framemr.storage.names import SUCCESS, is_within
from framemr.storage.store import LocalStore, Store
from framemr.storage.write_errors import while_writing


def delete(store: Store, path: str, force: bool) -> None:
    with _held(store, path) as held:
        if not force and not held.one_file and (others := Contents.of(store, held.path).non_data()):
            raise PermissionError(
                f"{store.describe(path)} holds files that are not data: {some_of(others)}. "
                "Nothing was deleted. To delete it all, give force=True."
            )
        _delete(held)


def move(store: Store, path: str, target_store: Store, target: str) -> None:
    target, name = _itself(target_store, target), target_store.describe(target)
    if is_within(target_store.describe(target), store.describe(_itself(store, path))):
        raise ValueError(f"{store.describe(path)} cannot be moved onto or into itself.")
    with _held(store, path) as old, Transaction(target_store, target, old.one_file) as new:
        if target_store.kind(target):
            raise FileExistsError(f"{name} exists. Give a path that is not taken, or rm it first.")
        if old.one_file:
            target_store.remove_tree(ledger_beside(target))
        if not _renamed(old, new):
            with while_writing(name):
                _copy(old, new)
            _delete(old)


def _itself(store: Store, path: str) -> str:
    """A link is moved or deleted as such, and what it leads to stays."""
    parent, name = posixpath.split(path)
    return posixpath.join(store.real(parent), name)


@contextmanager
def _held(store: Store, path: str) -> Iterator[Transaction]:
    path = _itself(store, path)
    is_local = isinstance(store, LocalStore)
    vital = map(store.real, (os.curdir, os.path.expanduser("~"))) if is_local else ()
    if posixpath.dirname(path) in ("", path) or any(is_within(each, path) for each in vital):
        raise PermissionError(
            f"{store.describe(path)} is a root or a bucket, or holds the current or the home "
            "folder, so it is never moved or deleted."
        )
    one_file = store.kind(path) == "file" or store.real(path) != path
    detach(store, path)
    with Transaction(store, path, one_file) as transaction:
        # Only now, since a commit that was cut off may have had the folder out of its place.
        if not store.kind(path):
            raise FileNotFoundError(f"No file or folder is at {store.describe(path)}")
        yield transaction


def _files(held: Transaction) -> tuple[str, list[str]]:
    """A folder, and the paths from it of all that belongs to the file or folder that is held."""
    if not held.one_file:
        return held.path, list(Contents.of(held.store, held.path).sizes)
    folder, name = posixpath.split(held.path)
    ledger = ledger_beside(held.path)
    markers = held.store.files(ledger)
    return folder, [name, *(f"{posixpath.basename(ledger)}/{marker}" for marker in markers)]


def _delete(held: Transaction) -> None:
    folder, names = _files(held)
    was_marked = not held.one_file and SUCCESS in names
    held.open_stage()
    change = Change(folder, removals=names, marks_success=False, was_marked=was_marked)
    held.prepare(change, is_whole=False)
    held.commit()
    if not held.one_file and not is_within(held.stage, held.path):
        held.store.remove_tree(held.path)


def _renamed(old: Transaction, new: Transaction) -> bool:
    store = old.store
    if store.fs != new.store.fs or not store.renames_folders or is_within(old.stage, old.path):
        return False
    store.make_folder(posixpath.dirname(new.path))
    try:
        store.publish(old.path, new.path)
    except OSError as error:
        if error.errno == errno.EXDEV:
            return False
        raise
    if old.one_file and store.kind(ledger_beside(old.path)):
        store.publish(ledger_beside(old.path), ledger_beside(new.path))
    store.sync(map(posixpath.dirname, (new.path, old.path)))
    return True


def _copy(old: Transaction, new: Transaction) -> None:
    folder, names = _files(old)
    new.open_stage()
    staged = {name: str(number) for number, name in enumerate(names) if name != SUCCESS}
    new.store.each(
        lambda name: new.store.copy_from(
            old.store, posixpath.join(folder, name), f"{new.stage}/{staged[name]}"
        ),
        staged,
    )
    if old.one_file:
        parent, name = posixpath.split(new.path)
        ledger = posixpath.basename(ledger_beside(new.path))
        markers = (f"{ledger}/{posixpath.basename(marker)}" for marker in names[1:])
        change = Change(parent, dict.fromkeys(markers), {name: "0"}, marks_success=False)
    else:
        change = Change(new.path, dict(staged), marks_success=SUCCESS in names)
    new.prepare(change, is_whole=True)
    new.commit()
