"""Stages as Dask futures. Rows move between workers and storage; the driver sees only receipts."""

import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import cycle
from typing import Any

import dask
from distributed import Future, KilledWorker, as_completed

from framemr.backends.backend import Backend, Blocks, MapsChanged, Place, Reduce, Retrying
from framemr.backends.cluster import on_workers, reach
from framemr.backends.cluster.chatter import quiet_shuffle
from framemr.backends.cluster.on_workers import Sealed, Stage
from framemr.backends.envelope import Envelope
from framemr.backends.failure import Failure
from framemr.backends.local import machine_memory
from framemr.errors import WorkerError
from framemr.reporting.progress import Watch
from framemr.settings import Settings
from framemr.shuffle.blocks import Block
from framemr.shuffle.exchange import between_workers, partition_labels
from framemr.shuffle.plan import Share

_MB = 2**20
_WAIT_FOR_A_WORKER_SECONDS = 60
_LARGE_GRAPHS_ARE_MEANT = {"distributed.admin.large-graph-warning-threshold": "1PB"}
"""Captured values and tables in memory travel in the graph, so that a lost copy is sent again."""
_watches: weakref.WeakValueDictionary[str, Watch] = weakref.WeakValueDictionary()


class ClusterBackend(Backend):
    name = "distributed"
    keeps_blocks = True

    def __init__(self, client: Any, settings: Settings, *, is_own: bool) -> None:
        """Workers of framemr's own cluster stand in for the caller, as local processes do."""
        self._client, self.settings, self._is_own = client, settings, is_own
        workers = self._workers().values()
        self.workers = sum(worker["nthreads"] for worker in workers)
        self.threads = max(worker["nthreads"] for worker in workers)
        smallest = min(worker["memory_limit"] or machine_memory() for worker in workers)
        self.memory = settings.memory_limit or smallest // 2
        # A task's blocks are all in memory at its end, and so are those of a share.
        self.largest_task = min(max(self.memory // (4 * self.threads), 16 * _MB), 1024 * _MB)
        # Every worker fetches and holds all of it.
        self.small_shuffle = min(self.memory // 4, 512 * _MB // len(workers))
        client.subscribe_topic(on_workers.PROGRESS_TOPIC, _hear)

    def _workers(self) -> dict[str, dict[str, Any]]:
        client = self._client
        if client.status != "running":
            raise WorkerError("The Dask client is closed. Open another, or use backend='local'.")
        if not (workers := client.scheduler_info(n_workers=-1)["workers"]):
            # An adaptive cluster starts a worker only once it has a task.
            try:
                client.submit(int, pure=False).result(_WAIT_FOR_A_WORKER_SECONDS)
            except TimeoutError:
                raise WorkerError("The Dask cluster has no workers.") from None
            workers = client.scheduler_info(n_workers=-1)["workers"]
        return dict(workers)

    def check_reach(self, places: Sequence[Place], steps: object) -> None:
        if not self._is_own:
            reach.check_modules(self._client, steps)
            reach.check_places(self._client, places)

    def run[T](self, watch: Watch, work: Callable[[Any], T], tasks: Sequence[Any]) -> list[T]:
        with self._stage(watch, work) as (stage, futures):
            futures += self._submit(on_workers.run_task, watch.name, stage, tasks)
            results = dict(_completed(self._client, futures))
        return [results[number] for number in range(len(tasks))]

    def map[T](
        self, watch: Watch, work: Callable[[Any], tuple[T, list[Block]]], tasks: Sequence[Any]
    ) -> tuple[list[T], Blocks]:
        receipts: list[Any] = [None] * len(tasks)
        digests, census = [""] * len(tasks), 0
        with self._stage(watch, work) as (stage, futures):
            futures += (maps := self._submit(on_workers.map_task, watch.name, stage, tasks))
            keys = _keys("receipt", len(maps))
            futures += (
                summaries := self._client.map(on_workers.summary, maps, key=keys, priority=1)
            )
            for number, (receipt, counted, digest) in _completed(self._client, summaries):
                receipts[number], digests[number] = receipt, digest
                census = census + counted
        return receipts, Blocks(census, list(zip(maps, digests, strict=True)))

    def reduce[T](
        self, watch: Watch, work: Reduce[T], blocks: Blocks, shares: Sequence[Share]
    ) -> list[T]:
        results: dict[int, T] = {}
        with self._stage(watch, work) as (stage, futures), quiet_shuffle():
            futures += self._submit_shares(stage, blocks.by_task, shares)
            # From here on, Dask frees each map task's blocks once they are sent.
            blocks.by_task.clear()
            for _, found in _completed(self._client, futures):
                results.update(found)
        if len(results) < len(shares):
            raise MapsChanged
        return [results[share.number] for share in shares]

    def _submit(
        self, function: Any, name: str, stage: Future, tasks: Sequence[Any]
    ) -> list[Future]:
        sealed = [Sealed(task) for task in tasks]
        return list(self._client.map(function, sealed, key=_keys(name, len(tasks)), stage=stage))

    def _submit_shares(
        self, stage: Future, mapped: Sequence[tuple[Future, str]], shares: Sequence[Share]
    ) -> list[Future]:
        client, keys = self._client, _keys("reduce", len(shares))
        maps, digests = zip(*mapped, strict=True)
        if self._skips_grouping(shares):
            return self._submit_to_all(stage, maps, digests, shares, keys)
        sealed = Sealed((shares, partition_labels(len(shares))))
        plan = client.submit(Sealed.open, sealed, key=_keys("plan", 1)[0])
        rows = [
            dask.delayed(on_workers.block_rows)(
                maps[task], task, digests[task], plan, dask_key_name=key
            )
            for task, key in enumerate(_keys("blocks", len(maps)))
        ]
        reduces = [
            dask.delayed(on_workers.reduce_groups)(groups, stage, plan, dask_key_name=key)
            for groups, key in zip(between_workers(rows, len(shares)), keys, strict=True)
        ]
        return list(client.compute(reduces))

    def _submit_to_all(
        self,
        stage: Future,
        maps: Sequence[Future],
        digests: Sequence[str],
        shares: Sequence[Share],
        keys: Sequence[tuple[str, int]],
    ) -> list[Future]:
        """Each to a worker in turn, or Dask would run all where the blocks first come together."""
        places = [
            address for address, own in self._workers().items() for _ in range(own["nthreads"])
        ]
        return [
            self._client.submit(
                *(on_workers.reduce_all, stage, share, digests, *maps),
                key=key,
                workers=[place],
                allow_other_workers=True,
            )
            for share, key, place in zip(shares, keys, cycle(places))
        ]

    @contextmanager
    def _stage(
        self, watch: Watch, work: Callable[[Any], Any]
    ) -> Iterator[tuple[Future, list[Future]]]:
        """The future of the stage's work, and a list for the futures to cancel after a failure."""
        client, attempt = self._client, Retrying(work, self.settings.retries, watch)
        stage = Stage(Envelope.of(attempt, exactly=False) if self._is_own else Sealed(attempt))
        _watches[stage.token] = watch
        futures: list[Future] = []
        try:
            with dask.config.set(_LARGE_GRAPHS_ARE_MEANT):
                yield client.submit(on_workers.keep, stage, key=_keys("function", 1)[0]), futures
        except BaseException as error:
            with suppress(Exception):
                client.cancel(futures)
                client.run(on_workers.stop, stage.token, on_error="ignore")
            if isinstance(error, KilledWorker):
                raise WorkerError(
                    f"Workers kept dying in a {watch.name} task. The function may crash Python or "
                    "run out of memory; options(backend='serial') runs it in this process."
                ) from error
            raise


def _keys(name: str, count: int) -> list[tuple[str, int]]:
    """The dashboard groups tasks by what comes before the random part."""
    group = f"framemr-{name}-{uuid.uuid4().hex}"
    return [(group, number) for number in range(count)]


def _completed(client: Any, futures: Sequence[Future]) -> Iterator[tuple[int, Any]]:
    """Each future's position and result as it ends; the first failure is raised."""
    numbers = {future.key: number for number, future in enumerate(futures)}
    for batch in as_completed(futures, loop=client.loop).batches():
        for future, result in zip(batch, client.gather(batch), strict=True):
            if isinstance(result, Failure):
                raise result.error
            yield numbers[future.key], result


def _hear(event: tuple[float, Any]) -> None:
    token, done, status = event[1]
    if (watch := _watches.get(token)) is not None:
        watch.hear({task: (rows, size) for task, rows, size in done}, status)
