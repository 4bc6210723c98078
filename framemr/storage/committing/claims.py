"""A claim is an empty file that stands for a living process.

On a local disk the process holds a lock on it, which the system drops when the process dies.
Elsewhere the process writes it anew every few seconds, and its name tells who that is, so that
the same machine need not wait for it to lapse.
"""

import os
import posixpath
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

from framemr.storage.names import new_token
from framemr.storage.store import LocalStore, Store

if TYPE_CHECKING:
    from filelock import BaseFileLock

RENEWAL_SECONDS = 3.0
_held: set[str] = set()


class Claim:
    """Made at once, in an existing folder, under a fresh name that starts with `prefix`."""

    def __init__(self, store: Store, prefix: str) -> None:
        self._store = store
        self._name = f"{_machine()}-{os.getpid()}-{new_token()}"
        self.path = prefix + self._name
        self._released = threading.Event()
        self._lock: BaseFileLock | None = None
        if isinstance(store, LocalStore):
            self._lock = _file_lock(self.path)
            self._lock.acquire(poll_interval=0.002)
            return
        _held.add(self._name)
        try:
            store.write(self.path)
        except BaseException:
            _held.discard(self._name)
            raise
        threading.Thread(target=self._renew, name="framemr-claim", daemon=True).start()

    def _renew(self) -> None:
        while not self._released.wait(RENEWAL_SECONDS):
            # A passing fault is harmless, and a lasting one makes the claim lapse.
            with suppress(Exception):
                if self._store.modified(self.path) is not None:
                    self._store.write(self.path)
                # No lock against `release`, which the garbage collector may call on any thread.
                if self._released.is_set():
                    self._store.remove(self.path)

    def release(self) -> None:
        self._released.set()
        _held.discard(self._name)
        if self._lock is not None:
            self._lock.release()
        self._store.remove(self.path)


def remove_if_dead(
    store: Store, path: str, lapse_seconds: float, now: Callable[[], float | None]
) -> bool:
    """Whether a claim is gone now. `now` tells the time by the file system's clock."""
    if isinstance(store, LocalStore):
        lock = _file_lock(path)
        try:
            with lock.acquire(blocking=False), suppress(PermissionError):
                store.remove(path)
        except TimeoutError:
            return False
        except FileNotFoundError:
            return True
    elif _has_ended(posixpath.basename(path).rpartition(".")[2]):
        store.remove(path)
    elif (renewed := store.modified(path)) is not None:
        if (now() or renewed) - renewed <= lapse_seconds:
            return False
        store.remove(path)
    return True


def _has_ended(name: str) -> bool:
    import psutil

    machine, _, rest = name.partition("-")
    if machine != _machine():
        return False
    pid = int(rest.partition("-")[0])
    if pid == os.getpid():
        return name not in _held
    try:
        return bool(psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


@cache
def _machine() -> str:
    """Equal only where a process id means the same process, so not in another container."""
    facts = [socket.gethostname()]
    try:
        facts += [Path("/proc/sys/kernel/random/boot_id").read_text()]
        facts += [os.readlink("/proc/self/ns/pid")]
    except OSError:
        import psutil

        facts += [str(psutil.boot_time())]
    return xxhash.xxh3_64_hexdigest(" ".join(facts).encode())


def _file_lock(path: str) -> BaseFileLock:
    from filelock import FileLock

    return FileLock(path, thread_local=False)
