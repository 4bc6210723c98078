"""What the engine asks of a backend."""

import errno
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from framemr.backends.processes import WorkerLost
from framemr.errors import LostDataError, WorkerError
from framemr.reporting.progress import Watch
from framemr.settings import Settings
from framemr.shuffle.blocks import Block
from framemr.shuffle.plan import Share

logger = logging.getLogger("framemr")

_LASTING = (
    FileNotFoundError,
    FileExistsError,
    PermissionError,
    IsADirectoryError,
    NotADirectoryError,
    LostDataError,
)
_LASTING_CODES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.ENAMETOOLONG)

type Reduce[T] = Callable[[tuple[Share, list[Block]]], T]
"""A reduce task: given its share and the blocks that hold it, in input order."""


class Backend(ABC):
    """Runs the tasks of a stage through Dask. Results come in the order of the tasks.

    The first failure ends the stage and is raised.
    """

    name: str
    settings: Settings
    workers: int
    memory: int
    """The bytes that the tasks in one process may hold."""
    threads: int
    """How many tasks run in one process."""
    executor: str = "threads"
    """Where calls of users' functions run: in their task, or in the pool of processes."""
    largest_task: int = 256 * 2**20
    """The most bytes that one task should be given."""
    small_shuffle: int
    """Up to these bytes, it is quicker to give each reduce task every block than to group them."""
    keeps_blocks: bool = False
    """Whether the backend itself spills the blocks that map tasks return."""

    @abstractmethod
    def run[T](self, watch: Watch, work: Callable[[Any], T], tasks: Sequence[Any]) -> list[T]: ...

    @abstractmethod
    def map[T](
        self, watch: Watch, work: Callable[[Any], tuple[T, list[Block]]], tasks: Sequence[Any]
    ) -> tuple[list[T], Blocks]:
        """The receipts of map tasks, and a handle on their blocks, which stay where they are."""

    @abstractmethod
    def reduce[T](
        self, watch: Watch, work: Reduce[T], blocks: Blocks, shares: Sequence[Share]
    ) -> list[T]:
        """Takes the blocks over. May raise `MapsChanged`."""

    def _skips_grouping(self, shares: Sequence[Share]) -> bool:
        is_small = sum(share.size for share in shares) <= self.small_shuffle
        return len(shares) == 1 or (is_small and not self.settings.reducers)

    def check_reach(self, places: Sequence[Place], steps: object) -> None:  # noqa: B027
        """Refuse early if workers lack these paths, or a module that the steps need."""


@dataclass(frozen=True)
class Blocks:
    census: Any
    by_task: list[Any]
    """In the backend's own terms."""


class MapsChanged(Exception):
    """A lost map task ran again and gave other rows, so no finished reduce task can be trusted."""


@dataclass(frozen=True)
class Place:
    """An existing path that tasks will use."""

    role: str
    fs: Any
    path: str


@dataclass(frozen=True)
class Retrying[T]:
    """A task that is tried again after a lost worker process or a passing I/O error."""

    work: Callable[[Any], T]
    retries: int
    watch: Watch

    def __call__(self, task: Any) -> T:
        attempt = 0
        while True:
            self.watch.check()
            try:
                return self.work(task)
            except WorkerLost as loss:
                if attempt == self.retries:
                    raise WorkerError(
                        f"A worker process died in each of {attempt + 1} tries of a "
                        f"{self.watch.name} task. The function may crash Python or run out of "
                        "memory; options(backend='serial') runs it in this process."
                    ) from loss
                logger.info("Trying a %s task again after a worker died", self.watch.name)
            except OSError as error:
                lasting = isinstance(error, _LASTING) or error.errno in _LASTING_CODES
                if lasting or attempt == self.retries:
                    raise
                logger.info(
                    "Trying a %s task again after %s", self.watch.name, type(error).__name__
                )
                time.sleep(0.1 * 2**attempt)
            attempt += 1
