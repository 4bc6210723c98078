"""What runs on a cluster's workers. Tasks return failures, so Dask neither logs nor alters them."""

import asyncio
import sys
import threading
import time
import uuid
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from distributed import get_worker

from framemr.backends.backend import Retrying
from framemr.backends.envelope import Envelope
from framemr.backends.failure import Failure
from framemr.backends.user_code import dumps
from framemr.shuffle.blocks import MemoryBlock
from framemr.shuffle.digest import digest
from framemr.shuffle.exchange import arrived_blocks, rows_of_map_task
from framemr.shuffle.plan import Share, census_of

PROGRESS_TOPIC = "framemr-progress"
_GRACE_SECONDS = 0.8
_opening = threading.Lock()
_open: weakref.WeakSet[Stage] = weakref.WeakSet()


class Sealed:
    """Dask neither looks inside nor shows it, and it may hold credentials."""

    def __init__(self, content: Any) -> None:
        self._pickled = dumps(content)

    def open(self) -> Any:
        return cloudpickle.loads(self._pickled)


class Stage:
    """The work of all tasks of a stage. It reaches each worker once, and is opened there once."""

    def __init__(self, packed: Sealed | Envelope, token: str | None = None) -> None:
        self._packed, self.token = packed, token or uuid.uuid4().hex
        self.work: Retrying[Any] | None = None
        self.running: set[int] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return Stage, (self._packed, self.token)

    def run(self, task: Any) -> Any:
        self.running.add(threading.get_ident())
        try:
            with _opening:
                if self.work is None:
                    _open.add(self)
                    self.work = self._packed.open()
                    self.work.watch.relay = partial(_relay, get_worker(), self.token)
            return self.work(task)
        except Exception as error:
            return Failure(error)
        finally:
            self.running.discard(threading.get_ident())
            sys.stdout.flush()


def _relay(worker: Any, token: str, done: dict[int, tuple[int, int]], status: str) -> None:
    worker.log_event(
        PROGRESS_TOPIC, [token, [[int(t), *map(int, n)] for t, n in done.items()], status]
    )


async def stop(token: str) -> None:
    """Dask cannot end a running task, so ask it to, and give it a moment to close its files."""
    deadline = time.monotonic() + _GRACE_SECONDS
    for stage in [stage for stage in list(_open) if stage.token == token]:
        while time.monotonic() < deadline:
            if stage.work is not None:
                stage.work.watch.cancel()
            if not stage.running:
                break
            await asyncio.sleep(0.02)


def keep(value: Any) -> Any:
    return value


def run_task(task: Sealed, stage: Stage) -> Any:
    return stage.run(task.open())


@dataclass(frozen=True)
class MapResult:
    receipt: Any = field(repr=False)
    """Or a failure."""
    blocks: Sequence[MemoryBlock] = field(default=(), repr=False)
    digest: str = ""

    def __sizeof__(self) -> int:
        return sum(block.size for block in self.blocks)


def map_task(task: Sealed, stage: Stage) -> MapResult:
    if isinstance(outcome := run_task(task, stage), Failure):
        return MapResult(outcome)
    receipt, blocks = outcome
    return MapResult(receipt, blocks, digest(block.table for block in blocks))


def summary(result: MapResult) -> Any:
    """All that the driver learns of a map task."""
    if isinstance(result.receipt, Failure):
        return result.receipt
    return result.receipt, census_of(result.blocks), result.digest


def block_rows(
    result: MapResult, task: int, expected: str, plan: tuple[Sequence[Share], np.ndarray]
) -> pd.DataFrame:
    """No rows if the task ran again and gave others, so that the reduce tasks find theirs short."""
    return rows_of_map_task(task, result.blocks if result.digest == expected else [], *plan)


def reduce_groups(
    groups: pd.DataFrame, stage: Stage, plan: tuple[Sequence[Share], np.ndarray]
) -> dict[int, Any] | Failure:
    """The results of the shares whose rows all came."""
    results = {}
    for number, held in zip(groups["share"], groups["held"], strict=True):
        share = plan[0][number]
        share = replace(share, start=0, stop=share.stop - share.start)
        blocks = arrived_blocks(held)
        if sum(len(block.table) for block in blocks) == share.rows:
            results[share.number] = stage.run((share, blocks))
            if isinstance(failure := results[share.number], Failure):
                return failure
    return results


def reduce_all(
    stage: Stage, share: Share, expected: Sequence[str], *maps: MapResult
) -> dict[int, Any] | Failure:
    """A share's result, from the blocks of all map tasks."""
    if [result.digest for result in maps] != list(expected):
        return {}
    outcome = stage.run((share, [block for result in maps for block in result.blocks]))
    return outcome if isinstance(outcome, Failure) else {share.number: outcome}
