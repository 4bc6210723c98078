"""How large a step's chunks are, and whether its calls are worth a trip to a process.

If a function is slow for the bytes that it handles, the trip costs little and gives it all cores,
unless threads keep them busy already. If it is fast, Arrow's work on other threads hides it.
"""

from framemr.backends.processes import may_start_processes, pool
from framemr.steps.step import Step

DEFAULT_CHUNK_ROWS = 2**18
_SLOW_SECONDS_PER_BYTE = 8e-9
"""A few times what the trip costs."""
_SHORTEST_CALL_SECONDS = 0.003
_TELLING_PROBE_SECONDS = 0.025
"""In a shorter one, pandas' cost per call hides the cost per byte."""
_WORTH_A_WARM_POOL_SECONDS = 0.1
_WORTH_A_COLD_POOL_SECONDS = 1.5
_BUSY_SHARE_OF_CORES = 0.8
_NEVER_CUT_ROWS = 1024
_PROBE_ROWS = 8192


class Pace:
    """Shared by threads without a lock: a lost update only delays a decision."""

    _slow_seconds_on_threads = 0.0
    """Over all jobs. A run of short jobs pays for a pool too."""

    def __init__(
        self,
        step: Step,
        executor: str,
        workers: int,
        chunk_rows: int | None,
        chunk_bytes: int,
        total_bytes: int,
    ) -> None:
        can_choose = workers > 1 and may_start_processes()
        on_threads = not step.runs_python or (executor == "auto" and not can_choose)
        self.executor = "threads" if on_threads else executor
        self.workers = workers
        self.wants_processes = self.executor == "processes"
        self._chunk_rows, self._chunk_bytes = chunk_rows, chunk_bytes
        self._chunks_show, self._runs_python = step.chunks_show, step.runs_python
        self._total = self._left = total_bytes
        self._probing = self.executor == "auto"
        self._probe_scale = 1
        self._growth: float | None = None
        """By how much to cut chunks, so that results fit too. Unknown before the first call."""
        self._slow_calls = 0

    def chunk_rows(self, row_bytes: float) -> int:
        row_bytes = max(row_bytes, 1.0)
        if self._chunk_rows and self._chunks_show:
            self._probing = False
            return self._chunk_rows
        most = min(
            self._chunk_rows or DEFAULT_CHUNK_ROWS,
            int(self._chunk_bytes / (row_bytes * (self._growth or 1))),
        )
        total_rows = int(self._total / row_bytes)
        if self._probing:
            small = max(min(total_rows // 32, _PROBE_ROWS), 1) * self._probe_scale
            self._probing = small < most
        elif self.wants_processes:
            small = total_rows // (8 * self.workers)
        else:
            small = most
        if self._growth is None and self._runs_python:
            small = min(small, _PROBE_ROWS)
        if self._chunks_show and total_rows <= _NEVER_CUT_ROWS:
            small = most
        return max(min(most, small), 1)

    def observe(self, seconds: float, cores: float, given_bytes: int, made_bytes: int) -> None:
        """`cores`: about how many the stage's tasks keep busy with such calls."""
        self._growth = max(made_bytes / max(given_bytes, 1) / 2, (self._growth or 1) / 2, 1)
        if self.executor != "auto":
            return
        self._left -= given_bytes
        threshold = _SLOW_SECONDS_PER_BYTE / (2 if self.wants_processes else 1)
        slow = seconds > max(threshold * (given_bytes + made_bytes), _SHORTEST_CALL_SECONDS)
        self._slow_calls = self._slow_calls + 1 if slow else 0
        if self.wants_processes:
            self.wants_processes = slow
            return
        ahead = seconds / max(given_bytes, 1) * max(self._left, given_bytes)
        if pool.is_warm:
            worth_it = slow and ahead > _WORTH_A_WARM_POOL_SECONDS
        else:
            Pace._slow_seconds_on_threads += seconds * slow
            worth_it = (
                slow and ahead + Pace._slow_seconds_on_threads / 2 > _WORTH_A_COLD_POOL_SECONDS
            )
        if cores > _BUSY_SHARE_OF_CORES * self.workers:
            self._slow_calls = 0
        is_telling = self._slow_calls and seconds >= _TELLING_PROBE_SECONDS
        if self._probing and worth_it and not is_telling:
            self._probe_scale, self._slow_calls = self._probe_scale * 2, 0
        # A thread's first call may be slow only because it imports something.
        self.wants_processes = worth_it and self._slow_calls > 2
        self._probing = self._probing and worth_it and not self.wants_processes
        if self.wants_processes:
            Pace._slow_seconds_on_threads = 0.0

    def stay_on_threads(self) -> None:
        self.executor, self.wants_processes, self._probing = "threads", False, False
