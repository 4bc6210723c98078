"""The serial and local backends: tasks on threads of this process."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

from framemr.backends.backend import Backend, Blocks, Reduce, Retrying
from framemr.backends.processes import pool
from framemr.reporting.progress import Watch
from framemr.settings import Settings
from framemr.shuffle.blocks import Block
from framemr.shuffle.exchange import by_reference
from framemr.shuffle.plan import Share, census_of

_GRACE_SECONDS = 1.0


class LocalBackend(Backend):
    small_shuffle = 512 << 20  # Reducing these takes about as long as importing dask.dataframe.

    def __init__(self, settings: Settings) -> None:
        self.name, self.settings = settings.backend, settings
        serial = self.name == "serial"
        self.workers = self.threads = 1 if serial else settings.workers or cores()
        self.executor = "threads" if serial else settings.executor
        self.memory = settings.memory_limit or machine_memory() // 2

    def run[T](self, watch: Watch, work: Callable[[Any], T], tasks: Sequence[Any]) -> list[T]:
        attempt = Retrying(work, self.settings.retries, watch)
        threads = _Threads(min(self.workers, len(tasks)))
        try:
            if len(tasks) <= 1:
                return [attempt(task) for task in tasks]
            # Dask starts with the last key. Tasks hide in partials, or it would search them.
            keys = [(watch.name, -number) for number in range(len(tasks))]
            graph = {key: (partial(attempt, task),) for key, task in zip(keys, tasks, strict=True)}
            return list(threads.schedule(graph, keys))
        except BaseException as error:
            watch.cancel()
            if isinstance(error, KeyboardInterrupt):
                pool.kill()
            raise
        finally:
            threads.close()

    def map[T](
        self, watch: Watch, work: Callable[[Any], tuple[T, list[Block]]], tasks: Sequence[Any]
    ) -> tuple[list[T], Blocks]:
        results = self.run(watch, work, tasks)
        census = census_of(block for _, blocks in results for block in blocks)
        return [receipt for receipt, _ in results], Blocks(census, [own for _, own in results])

    def reduce[T](
        self, watch: Watch, work: Reduce[T], blocks: Blocks, shares: Sequence[Share]
    ) -> list[T]:
        every = [block for own in blocks.by_task for block in own]
        blocks.by_task.clear()
        fed = [every] * len(shares) if self._skips_grouping(shares) else by_reference(shares, every)
        return self.run(watch, work, list(zip(shares, fed, strict=True)))


class _Threads:
    """Daemon threads, so that a function which never returns cannot hold up an exit."""

    def __init__(self, count: int) -> None:
        self._count = max(count, 1)
        self._pool = ThreadPool(count) if count > 1 else None
        self._running = 0
        self._changed = threading.Condition()

    def schedule(self, graph: Any, keys: Any) -> Any:
        from dask.local import get_async, get_sync

        if self._pool is None:
            return get_sync(graph, keys)
        return get_async(
            self._submit, self._count, graph, keys, chunksize=1, pack_exception=_with_traceback
        )

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        assert self._pool is not None
        future: Future[Any] = Future()
        self._count_running(+1)
        future.add_done_callback(lambda _: self._count_running(-1))
        self._pool.apply_async(function, arguments, {}, future.set_result, future.set_exception)
        return future

    def _count_running(self, change: int) -> None:
        with self._changed:
            self._running += change
            self._changed.notify_all()

    def close(self) -> None:
        """After a failure, give the other tasks a moment to notice and to close their files."""
        if self._pool is not None:
            with self._changed:
                self._changed.wait_for(lambda: not self._running, _GRACE_SECONDS)
            self._pool.close()


def _with_traceback(error: BaseException, _: Any) -> tuple[BaseException, Any]:
    return error, error.__traceback__


@cache
def cores() -> int:
    from loky import cpu_count  # Dask has one too, but a job of one task need not import Dask.

    return int(cpu_count())


def machine_memory() -> int:
    """The machine's memory, or less if a container or a resource limit says so."""
    import psutil

    limits = [psutil.virtual_memory().total]
    groups = {""}
    with suppress(OSError):
        lines = Path("/proc/self/cgroup").read_text().splitlines()
        groups.update(line.split(":", 2)[2].lstrip("/") for line in lines)
    for group in groups:
        for folder in (Path(group), *Path(group).parents):
            for file in (folder / "memory.max", "memory" / folder / "memory.limit_in_bytes"):
                with suppress(OSError, ValueError):
                    limits.append(int(("/sys/fs/cgroup" / file).read_text()))
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        limits += [process.rlimit(kind)[0] for kind in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA)]
    return int(min(limit for limit in limits if limit > 0))
