"""Private scratch folders that go when they are no longer needed, even after a kill.

All those of one process under one `temp_dir` lie in one folder, with a claim that tells others
whether the process still lives. So a thousand temporary datasets need one lock between them.
"""

import os
import posixpath
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from framemr.storage.committing.claims import Claim, remove_if_dead
from framemr.storage.names import new_token
from framemr.storage.store import LocalStore, Store, is_anothers, store_of, writable

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

PREFIX = "framemr-scratch-"
LAPSE_SECONDS = 24 * 3600.0
"""On a server, for a process of another machine. Long, since a laptop may only be asleep."""
_SWEEP_SECONDS = 1.0
_SERVER_SWEEP_SECONDS = 600.0
_homes: weakref.WeakValueDictionary[tuple[int, Any, str], _Home] = weakref.WeakValueDictionary()
_making = threading.RLock()
_turns: dict[int, threading.Lock] = {}
"""By process, since a fork may copy a lock that is held."""


class Scratch:
    """A fresh folder under `temp_dir`, made when `path` is first used.

    A copy in another process names the same folder, and never removes it.
    """

    def __init__(self, temp_dir: str | None, storage_options: Mapping[str, Any] | None) -> None:
        store, self._temp_dir = writable(temp_dir or tempfile.gettempdir(), storage_options)
        self.fs: AbstractFileSystem = store.fs
        self._path: str | None = None
        self._removal: _Removal | None = None

    @property
    def path(self) -> str:
        with _making:
            if self._path is None:
                home = _home(store_of(self.fs), self._temp_dir)
                path = f"{home.path}/{new_token()}{new_token()}"
                home.store.make_folder(path, private=True)
                self._removal = _Removal(self, home.store, partial(_remove, home, path))
                self._path = path
            return self._path

    @property
    def url(self) -> str:
        return store_of(self.fs).describe(self.path)

    def remove(self) -> None:
        if self._removal is not None:
            self._removal.now()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_path": self.path, "_removal": None}


class _Home:
    """A process's own folder. It lasts as long as a scratch folder in it does."""

    def __init__(self, store: Store, temp_dir: str) -> None:
        self.store = store
        self.swept = float("-inf")
        while not self._settle_in(temp_dir):
            continue
        _Removal(self, store, partial(_leave, store, self.path, self.claim))

    def _settle_in(self, temp_dir: str) -> bool:
        """False if a sweep took the new folder for a dead process's before it was claimed."""
        self.path = posixpath.join(temp_dir, PREFIX + new_token() + new_token())
        self.store.make_folder(temp_dir)
        self.store.make_folder(self.path, private=True)
        try:
            self.claim = Claim(self.store, f"{self.path}/claim.")
        except FileNotFoundError, FileExistsError:
            return False
        # Claiming makes a folder that was swept away again, but open to all.
        if is_there := self.is_there():
            self.store.make_private(self.path)
        else:
            self.claim.release()
        return is_there

    def is_there(self) -> bool:
        return not isinstance(self.store, LocalStore) or os.path.exists(self.claim.path)


def _home(store: Store, temp_dir: str) -> _Home:
    key = os.getpid(), store.fs, temp_dir
    home = _homes.get(key)
    if home is None or not home.is_there():
        home = _homes[key] = _Home(store, temp_dir)
    pause = _SWEEP_SECONDS if isinstance(store, LocalStore) else _SERVER_SWEEP_SECONDS
    if time.monotonic() - home.swept > pause:
        home.swept = time.monotonic()
        _sweep(home, temp_dir)
    return home


def _sweep(own: _Home, temp_dir: str) -> None:
    store = own.store
    for name in store.names(temp_dir):
        if name.startswith(PREFIX) and (path := posixpath.join(temp_dir, name)) != own.path:
            with suppress(OSError):
                if not is_anothers(store, path):
                    _sweep_one(own, path)


def _sweep_one(own: _Home, path: str) -> None:
    store = own.store
    names = store.names(path)
    claims = [f"{path}/{name}" for name in names if name.startswith("claim.")]
    if all(
        remove_if_dead(store, claim, LAPSE_SECONDS, lambda: store.modified(own.claim.path))
        for claim in claims
    ):
        # Only what was listed: a process that is just starting may have added more since.
        for folder in {f"{path}/{name}" for name in names}.difference(claims):
            store.remove_tree(folder)
        store.remove_if_empty(path)


def _remove(home: _Home, path: str) -> None:
    home.store.remove_tree(path)


def _leave(store: Store, path: str, claim: Claim) -> None:
    claim.release()
    store.remove_tree(path)


class _Removal:
    """Runs once, in this process: when asked, or when its owner is collected."""

    def __init__(self, owner: object, store: Store, remove: Callable[[], None]) -> None:
        self._process, self._store = os.getpid(), store
        # Only the finalizer holds `remove`, so that the home is let go once it has run.
        self._finalizer = weakref.finalize(owner, self._collected, remove)

    def now(self) -> None:
        if pending := self._finalizer.detach():
            _, _, (remove,), _ = pending
            self._run(remove)

    def _collected(self, remove: Callable[[], None]) -> None:
        if isinstance(self._store, LocalStore) or not threading.main_thread().is_alive():
            self._run(remove)
        else:
            # The collector may interrupt a thread that holds a lock which a server's client needs.
            threading.Thread(
                target=self._run_in_turn, args=[remove], name="framemr-removal", daemon=False
            ).start()

    def _run_in_turn(self, remove: Callable[[], None]) -> None:
        with _turns.setdefault(os.getpid(), threading.Lock()):
            self._run(remove)

    def _run(self, remove: Callable[[], None]) -> None:
        # What cannot be removed now goes with the home, or with a later sweep.
        with suppress(Exception):
            if os.getpid() == self._process:
                remove()
