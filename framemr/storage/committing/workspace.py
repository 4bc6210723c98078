"""Where a job keeps its lock, its staged files and its journal until the commit is over.

For the output `out` that is the hidden folder `.out.framemr` beside it, so that other tools never
meet a staged file. Where nothing can be put beside it, as with a bucket or a mounted folder, it is
`out/.framemr`. Outputs that are partitions of one table share the table's workspace, each with a
slot of its own, whose name starts with those of the slots of the folders above it.
"""

import errno
import os
import posixpath
import random
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import xxhash

from framemr.storage.committing import claims
from framemr.storage.committing.claims import Claim
from framemr.storage.names import table_of
from framemr.storage.store import LocalStore, Store, is_anothers

INNER = ".framemr"
LAPSE_SECONDS = 20.0
"""How long the lock of a job that died on another machine outlasts it."""
PATIENCE_SECONDS = 5.0
_LONGEST_NAME = 200


def hidden_beside(path: str, ending: str) -> str:
    parent, name = posixpath.split(path)
    if len(os.fsencode(name)) > _LONGEST_NAME:
        name = xxhash.xxh3_64_hexdigest(os.fsencode(name))
    return posixpath.join(parent, f".{name}{ending}")


def workspaces_of(path: str) -> list[str]:
    """The folders that may be the workspace of a table, best first."""
    inner = posixpath.join(path, INNER)
    has_parent = posixpath.dirname(path) not in ("", path)
    return [hidden_beside(path, INNER), inner] if has_parent else [inner]


def entries(store: Store, workspace: str) -> list[str]:
    """The names in a workspace, unless it is closed to us or a stranger's in a shared folder."""
    try:
        names = store.names(workspace)
        return [] if names and _is_strangers(store, workspace) else names
    except PermissionError, FileNotFoundError:
        return []


def _is_strangers(store: Store, workspace: str) -> bool:
    if not workspace.endswith(INNER) or not is_anothers(store, workspace):
        return False
    return bool(os.stat(posixpath.dirname(workspace)).st_mode & stat.S_ISVTX)


@dataclass(frozen=True)
class Slot:
    """One output's share of a workspace."""

    store: Store
    workspace: str
    name: str

    def path(self, ending: str) -> str:
        return f"{self.workspace}/{self.name}.{ending}"

    def find(self, start: str) -> list[str]:
        names = entries(self.store, self.workspace)
        return [f"{self.workspace}/{n}" for n in names if n.startswith(f"{self.name}.{start}")]

    def kin(self, start: str) -> list[tuple[Slot, str]]:
        """Like `find`, with the slots of the outputs that hold this one or lie in it too."""
        pairs = (entry.partition(".") for entry in entries(self.store, self.workspace))
        found = ((replace(self, name=name), ending) for name, _, ending in pairs)
        return [
            (slot, slot.path(ending))
            for slot, ending in found
            if ending.startswith(start) and (self.holds(slot) or slot.holds(self))
        ]

    def holds(self, other: Slot) -> bool:
        return other.name.startswith(self.name)


def slots_of(store: Store, output: str, one_file: bool) -> list[Slot]:
    """The slots that an output may have, with the one to use first."""
    table = table_of(output)
    if one_file and table == output:
        return [Slot(store, hidden_beside(output, INNER), "output")]
    levels = map(os.fsencode, output[len(table) :].split("/")[1:])
    name = "-".join(["output", *map(xxhash.xxh32_hexdigest, levels)])
    slots = [Slot(store, workspace, name) for workspace in workspaces_of(table)]
    return slots[::-1] if isinstance(store, LocalStore) and _has_no_room_beside(table) else slots


def _has_no_room_beside(folder: str) -> bool:
    is_closed = not os.access(posixpath.dirname(folder), os.W_OK)
    return os.path.isdir(folder) and (is_closed or os.path.ismount(folder))


class Lock:
    """Held by the one job whose claim is alone in an output's slots.

    Each claims first and looks second, so of two jobs at least one sees the other. That needs no
    atomic create, only listings that show what was written.
    """

    def __init__(self, slots: list[Slot], claim: Claim) -> None:
        self.slots, self._claim = slots, claim

    def rivals(self) -> list[str] | None:
        """The other claims; None if ours was taken for dead."""
        found = [path for slot in self.slots for _, path in slot.kin("claim.")]
        if self._claim.path not in found:
            return None
        return [path for path in found if path != self._claim.path]

    def is_alone(self) -> bool:
        store, rivals = self.slots[0].store, self.rivals()
        return rivals is not None and all(
            claims.remove_if_dead(
                store, path, LAPSE_SECONDS, lambda: store.modified(self._claim.path)
            )
            for path in rivals
        )

    def confirm(self) -> None:
        if self.rivals() is None:
            raise BlockingIOError(
                errno.EAGAIN,
                f"This job's lock in {self.slots[0].store.describe(self.slots[0].workspace)} is "
                "gone: it was deleted, or another job took this one for dead. Run the job again.",
            )


@contextmanager
def locked(
    slots: list[Slot], output: str, while_: Callable[[], bool] = lambda: True
) -> Iterator[Lock]:
    """Wait a little for an output's lock. The workspace goes with the last lock in it."""
    store = slots[0].store
    patience = PATIENCE_SECONDS + (0 if isinstance(store, LocalStore) else LAPSE_SECONDS)
    started = time.monotonic()
    while True:
        slots, claim = _claim(slots)
        try:
            if (lock := Lock(slots, claim)).is_alone():
                yield lock
                return
        finally:
            # A claim that cannot be removed lapses, and the job's own outcome matters more.
            with suppress(Exception):
                claim.release()
                for slot in slots:
                    store.remove_if_empty(slot.workspace)
        if (waited := time.monotonic() - started) > patience or not while_():
            raise BlockingIOError(
                errno.EAGAIN,
                f"Another job is writing {output}. Run this one when that one has ended.",
            )
        time.sleep(random.SystemRandom().uniform(0, min(0.5, 0.02 + waited)))


def _claim(slots: list[Slot]) -> tuple[list[Slot], Claim]:
    slot, store = slots[0], slots[0].store
    try:
        # The last job to leave may remove the workspace under our hands.
        for _ in range(10):
            with suppress(FileNotFoundError, FileExistsError):
                return slots, _claim_in(slot)
        return slots, _claim_in(slot)
    except PermissionError:
        # A server may grant the output's prefix and no other.
        if len(slots) == 1 or isinstance(store, LocalStore):
            raise
    return slots[::-1], _claim_in(slots[1])


def _claim_in(slot: Slot) -> Claim:
    slot.store.make_folder(slot.workspace)
    if _is_strangers(slot.store, slot.workspace):
        raise PermissionError(errno.EACCES, "Another user's job owns", slot.workspace)
    return Claim(slot.store, slot.path("claim."))
