"""Cutting inputs into tasks, and running a stage until the guesses about its inputs hold."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from framemr.backends.backend import Backend
from framemr.backends.failure import FunctionFailed
from framemr.inputs.input import Input, Piece
from framemr.reporting.progress import Progress, Watch
from framemr.shuffle.budget import Budget
from framemr.steps.step import masked_columns
from io_formats.errors import LateNulls, WrongGuess

logger = logging.getLogger("framemr")

_MB = 2**20
_TASKS_PER_WORKER = 4
_SMALLEST_TASK = 8 * _MB
_MOST_AMENDMENTS = 2
"""Restarts for late nulls, before a survey finds all that remain."""
_COST_OF_A_SPLIT = _MB // 4
"""Opening a file and calling a function take about as long as these bytes do."""
_COST_OF_A_COLUMN = _MB // 4
"""In a task with less for each column, the fixed costs of columns and their dictionaries show."""


def task_bytes(total: int, columns: int, backend: Backend, runs_python: bool) -> int:
    """Enough tasks to keep all workers busy to the end, and no more parts than that needs."""
    if backend.workers == 1:
        return backend.largest_task
    smallest = max(_SMALLEST_TASK, min(columns * _COST_OF_A_COLUMN, -(-total // backend.workers)))
    if runs_python and backend.executor == "threads":
        # No pool will spread the calls of a slow function, so tasks must.
        smallest = min(max(total // backend.workers, 4096), smallest)
    return min(max(total // (_TASKS_PER_WORKER * backend.workers), smallest), backend.largest_task)


@dataclass(frozen=True)
class ReadTask:
    number: int
    source: int
    pieces: Sequence[Piece]

    @property
    def size(self) -> int:
        return sum(piece.split.size for piece in self.pieces)


def plan_tasks(inputs: Sequence[Input], backend: Backend, runs_python: bool) -> list[ReadTask]:
    """Large files are split and small ones merged, in input order."""
    columns = max((len(scan.shape.columns) for i in inputs for scan in i.scans), default=0)
    stored = sum(input.stored_bytes for input in inputs)
    split_bytes = task_bytes(stored, columns, backend, runs_python)
    pieces = [input.pieces(split_bytes) for input in inputs]
    total = sum(_cost(piece) for own in pieces for piece in own)
    target = task_bytes(total, columns, backend, runs_python)
    tasks: list[ReadTask] = []
    for source, own in enumerate(pieces):
        first, held = 0, 0
        for last, piece in enumerate(own, 1):
            held += _cost(piece)
            if last == len(own) or held + _cost(own[last]) / 2 > target:
                tasks.append(ReadTask(len(tasks), source, own[first:last]))
                first, held = last, 0
    return tasks


def _cost(piece: Piece) -> int:
    return piece.split.size + _COST_OF_A_SPLIT


def pieces_of(source: int, tasks: Sequence[ReadTask]) -> list[Piece]:
    return [piece for task in tasks if task.source == source for piece in task.pieces]


def until_guesses_hold[T](
    stage: Callable[[Sequence[Input], list[ReadTask]], T],
    inputs: Sequence[Input],
    backend: Backend,
    progress: Progress,
    runs_python: bool,
) -> T:
    """Only the last attempt's results, counters and errors count.

    An error under a guess may be the guess's fault, so it stands only once the guess is confirmed.
    """
    tasks = plan_tasks(inputs, backend, runs_python)
    amendments = 0
    while True:
        try:
            return stage(inputs, tasks)
        except (WrongGuess, FunctionFailed, ValueError) as error:
            if not any(input.guessing for input in inputs):
                raise
            failure = error
        if isinstance(failure, LateNulls) and amendments < _MOST_AMENDMENTS:
            inputs = [input.amended(failure) for input in inputs]
            amendments += 1
            del failure
            continue
        before = _assumed(inputs, tasks)
        inputs = surveyed(inputs, tasks, backend, progress)
        tasks = plan_tasks(inputs, backend, runs_python)
        if not isinstance(failure, WrongGuess) and _assumed(inputs, tasks) == before:
            raise failure
        logger.info("Reading the input again, since its samples misled")
        del failure


def _assumed(inputs: Sequence[Input], tasks: Sequence[ReadTask]) -> Any:
    layouts = [layout for input in inputs for layout in input.layouts]
    labels = [[column.labels for column in layout.shape.columns.values()] for layout in layouts]
    splits = [piece.split for task in tasks for piece in task.pieces]
    return [(layout.schema, masked_columns(layout)) for layout in layouts], labels, splits


def surveyed(
    inputs: Sequence[Input], tasks: Sequence[ReadTask], backend: Backend, progress: Progress
) -> list[Input]:
    with progress.stage("survey", [task.size for task in tasks]) as watch:
        work = _Survey(inputs, Budget(backend.memory, backend.threads).chunk, watch)
        findings = backend.run(watch, work, tasks)
    return [
        input.revised(
            pieces_of(source, tasks),
            [
                f
                for task, found in zip(tasks, findings, strict=True)
                if task.source == source
                for f in found
            ],
        )
        for source, input in enumerate(inputs)
    ]


@dataclass(frozen=True)
class _Survey:
    inputs: Sequence[Input]
    batch_bytes: int
    watch: Watch

    def __call__(self, task: ReadTask) -> list[Any]:
        findings = []
        for piece in task.pieces:
            self.watch.check()
            findings.append(self.inputs[task.source].survey(piece, self.batch_bytes))
        self.watch.advance(task.number, 0)
        return findings
