"""Where blocks wait for their reducers: in memory while there is room, then on disk."""

import threading
import weakref
from typing import Any

from framemr.shuffle.blocks import Block, MemoryBlock, SpilledBlock
from framemr.storage.scratch import Scratch


class Store:
    def __init__(self, room: float, temp_dir: str | None) -> None:
        """Spills need a local disk, so they ignore a `temp_dir` that is a URL."""
        self._room = self._free = room
        self._temp_dir = None if temp_dir is None or "://" in temp_dir else temp_dir
        self._scratch = Scratch(self._temp_dir, None)
        # Reentrant, since a block may be collected while the lock is held.
        self._lock = threading.RLock()

    def keep(self, block: MemoryBlock) -> Block:
        with self._lock:
            if block.size <= self._free:
                self._free -= block.size
                weakref.finalize(block, self._release, block.size)
                return block
        return self.spill(block)

    def spill(self, block: MemoryBlock) -> Block:
        with self._lock:
            folder = self._scratch.path
        return SpilledBlock(block, folder)

    def _release(self, size: int) -> None:
        with self._lock:
            self._free += size

    def close(self) -> None:
        self._scratch.remove()

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker elsewhere spills to a folder of its own.
        return Store, (self._room, self._temp_dir)
