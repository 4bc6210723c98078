"""Making a step's calls: in the task's own thread, or in worker processes once they prove slow."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from framemr.backends.failure import FunctionFailed
from framemr.backends.parcel import Parcel, cannot_travel
from framemr.backends.processes import Pending, Remote
from framemr.context import Call, current_call
from framemr.reporting.progress import Watch
from framemr.reporting.tally import LARGEST_GROUPS, Tally
from framemr.steps.arithmetic import Arithmetic
from framemr.steps.pace import Pace
from framemr.steps.step import Chunk, Reducer, Result, Rows, Step
from framemr.tables.keys import describe_key
from framemr.tables.layout import key_table

logger = logging.getLogger("framemr")


@dataclass(frozen=True)
class _Outcome:
    results: list[Result]
    counters: Counter[str]
    seconds: float
    cpu_seconds: float
    status: str | None
    needs_file: bool

    @property
    def busy_seconds(self) -> float:
        """Mostly without waits, which a crowded machine makes long for any function."""
        # A function that mostly waits, as for a server, gains from more calls at once too.
        return max(self.cpu_seconds, self.seconds / 4)

    @property
    def cpu_share(self) -> float:
        """Of its time, how much the call had a core. Waits for the GIL lower it."""
        return self.cpu_seconds / max(self.seconds, 1e-6)


class _WhichFile(BaseException):
    """Ends a call on several files whose function asks for `current_file()`."""


class _CallOnSeveralFiles(Call):
    def __getattribute__(self, name: str) -> Any:
        if name == "file":
            raise _WhichFile
        return super().__getattribute__(name)


def _call(
    step: Step, arithmetic: Arithmetic, chunk: Chunk, on_status: Callable[[str], None] | None = None
) -> _Outcome:
    statuses: deque[str] = deque(maxlen=1)
    counters: Counter[str] = Counter()

    def results_of(chunk: Chunk) -> list[Result]:
        call = (_CallOnSeveralFiles if chunk.files else Call)(
            chunk.file, on_status or statuses.append
        )
        token = current_call.set(call)
        try:
            with arithmetic.applied():
                results = [result._replace(file=chunk.file) for result in step.apply(chunk)]
        finally:
            current_call.reset(token)
        counters.update(call.counters)
        return results

    start, cpu_start, needs_file = time.perf_counter(), time.thread_time(), False
    try:
        results = results_of(chunk)
    except _WhichFile:
        results, needs_file = [r for own in chunk.by_file() for r in results_of(own)], True
    except FunctionFailed as failure:
        # The job has failed, but one of the files alone may tell where.
        for own in chunk.by_file():
            results_of(own)
        raise failure
    seconds, cpu_seconds = time.perf_counter() - start, time.thread_time() - cpu_start
    status = statuses[0] if statuses else None
    return _Outcome(results, counters, seconds, cpu_seconds, status, needs_file)


def _call_or_greet(step: Step, arithmetic: Arithmetic, chunk: Chunk | None) -> _Outcome | None:
    return None if chunk is None else _call(step, arithmetic, chunk)


class Caller:
    """One step in one stage, shared by the stage's tasks."""

    def __init__(self, step: Step, role: str, pace: Pace, arithmetic: Arithmetic) -> None:
        self.role, self.pace, self._arithmetic = role, pace, arithmetic
        self._parcel = pack_step(step, role) if step.runs_python else None
        self.step: Any = step
        """For questions. Calls go through `results`."""
        self.joins_files = step.runs_python
        """Whether a chunk may hold several small files, which saves the cost of many calls."""
        self._remote: Remote | None = None
        self._in_flight: set[int] = set()
        self._tasks: set[int] = set()
        """Those that are making calls."""
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Caller, (self.step, self.role, self.pace, self._arithmetic)

    def reduce(self, batches: Iterable[list[Rows]], tally: Tally, watch: Watch) -> Iterator[Result]:
        """The results of a reducer for batches of whole groups."""
        step: Reducer = self.step
        chunks = (chunk for sides in batches for chunk in step.chunks(sides, self.pace.chunk_rows))
        return self.results(tally.timed("shuffle", chunks), tally, watch)

    def results(self, chunks: Iterable[Chunk], tally: Tally, watch: Watch) -> Iterator[Result]:
        """In the order of the chunks, wherever the calls ran."""
        pending: deque[Pending] = deque()

        def oldest() -> list[Result]:
            call = pending.popleft()
            try:
                return self._book(call.argument, call.result(), tally, watch)
            finally:
                self._in_flight.discard(id(call))

        self._tasks.add(id(pending))
        try:
            for chunk in chunks:
                watch.check()
                self._count(chunk, tally)
                if self._parcel is None:
                    for result in tally.timed(self.role, self._lazily(chunk)):
                        yield result._replace(file=chunk.file)
                elif remote := self._worker_processes(tally):
                    pending.append(remote.submit(chunk))
                    self._in_flight.add(id(pending[-1]))
                    while pending and (pending[0].future.done() or self._has_enough(len(pending))):
                        yield from oldest()
                else:
                    while pending:
                        yield from oldest()
                    with self._parcel.opened() as step:
                        outcome = _call(step, self._arithmetic, chunk, watch.set_status)
                    yield from self._book(chunk, outcome, tally, watch)
                    del outcome
                del chunk
            while pending:
                yield from oldest()
        finally:
            self._tasks.discard(id(pending))
            for call in pending:
                call.future.cancel()
                self._in_flight.discard(id(call))

    def _lazily(self, chunk: Chunk) -> Iterator[Result]:
        yield from self.step.apply(chunk)

    def _has_enough(self, own: int) -> bool:
        """Whether to wait for a call before making more. One task alone may fill the pool."""
        return own > 1 and len(self._in_flight) > self.pace.workers

    def _book(self, chunk: Chunk, outcome: _Outcome, tally: Tally, watch: Watch) -> list[Result]:
        tally.counters.update(outcome.counters)
        tally.seconds.update({self.role: outcome.seconds})
        if outcome.status is not None:
            watch.set_status(outcome.status)
        given = sum(rows.table.nbytes for rows in chunk.sides)
        made = sum(result.table.nbytes for result in outcome.results)
        self.pace.observe(outcome.busy_seconds, outcome.cpu_share * len(self._tasks), given, made)
        self.joins_files &= not outcome.needs_file
        return outcome.results

    def _count(self, chunk: Chunk, tally: Tally) -> None:
        if self.role != "reduce" or (starts := chunk.rows.starts) is None:
            return
        tally.totals["groups"] += len(starts)
        sizes = np.diff(starts, append=len(chunk.rows.table))
        least = tally.largest[-1][0] if len(tally.largest) == LARGEST_GROUPS else 0
        if (larger := np.flatnonzero(sizes > least)).size:
            keys = key_table(chunk.rows.table)
            top = larger[np.argsort(sizes[larger])[-LARGEST_GROUPS:]]
            tally.add(Tally(largest=[(int(sizes[g]), describe_key(keys, starts[g])) for g in top]))

    def _worker_processes(self, tally: Tally) -> Remote | None:
        if not self.pace.wants_processes:
            return None
        with self._lock if self._remote is None else nullcontext():
            if self._remote is None and self.pace.wants_processes:
                self._remote = self._start_remote()
        tally.totals["calls_in_processes"] += self._remote is not None
        return self._remote

    def _start_remote(self) -> Remote | None:
        function = partial(_call_or_greet, self.step, self._arithmetic)
        if self.pace.executor == "processes":
            return Remote(function, self.pace.workers, exactly=False)
        # Threads are always right, so what cannot reach a process intact stays on them.
        try:
            remote = Remote(function, self.pace.workers, exactly=True)
            for greeting in [remote.submit(None) for _ in range(self.pace.workers)]:
                greeting.result()
        except Exception as error:
            logger.info("The %s function stays on threads: %s", self.role, error)
            self.pace.stay_on_threads()
            return None
        return remote


def pack_step(step: Step, role: str) -> Parcel[Step]:
    try:
        return Parcel(step)
    except Exception as error:
        raise cannot_travel(getattr(step, "function", step), role, error) from None
