"""A job's stages: planning each, running it on the backend, and collecting its receipts."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from framemr.backends.backend import Backend
from framemr.engine.checkpoint import Checkpoint
from framemr.engine.combining import Gatherer
from framemr.engine.job import Job
from framemr.engine.reading import ReadTask, task_bytes, until_guesses_hold
from framemr.engine.tasks import Mapper, MapToBlocks, MapToOutput, Receipt, ReduceToOutput, Writing
from framemr.errors import LostDataError
from framemr.inputs.input import Input
from framemr.reporting.progress import Progress, Watch
from framemr.shuffle.batches import Batcher
from framemr.shuffle.budget import Budget
from framemr.shuffle.plan import Plan
from framemr.shuffle.store import Store
from framemr.steps.caller import Caller
from framemr.steps.pace import Pace
from framemr.steps.step import Chunk, Result, Rows, Step
from framemr.storage.destination import Destination
from framemr.tables.layout import Layout, keys_of
from io_formats.shape import Shape

_FEWEST_BUCKETS, _MOST_BUCKETS = 2**8, 2**12


@dataclass
class Mapped:
    """The attempt of the map stage that counts."""

    inputs: Sequence[Input]
    tasks: list[ReadTask]
    receipts: list[Receipt]
    blocks: Any = None
    buckets: int = 0


@dataclass
class Stages:
    job: Job
    backend: Backend
    progress: Progress
    destinations: dict[str | None, Destination]
    budget: Budget = field(init=False)

    def __post_init__(self) -> None:
        self.budget = Budget(self.backend.memory, self.backend.threads)

    def run(self, inputs: Sequence[Input]) -> tuple[Mapped, list[Receipt] | None]:
        """The map stage, and the receipts of the reduce stage if there is one."""
        runs_python = any(source.map.runs_python for source in self.job.sources)
        if self.job.reducer is None:
            return until_guesses_hold(
                self._map_only, inputs, self.backend, self.progress, runs_python
            ), None
        room = float("inf") if self.backend.keeps_blocks else self.budget.store
        with closing(Store(room, self.backend.settings.temp_dir)) as store:
            mapped = until_guesses_hold(
                lambda inputs, tasks: self._map_to_blocks(inputs, tasks, store),
                inputs,
                self.backend,
                self.progress,
                runs_python,
            )
            try:
                return mapped, self._reduce(mapped, store)
            finally:
                mapped.blocks = None

    def _caller(self, step: Step, role: str, total_bytes: int) -> Caller:
        backend = self.backend
        pace = Pace(
            step,
            backend.executor,
            backend.workers,
            backend.settings.chunk_rows,
            self.budget.chunk,
            total_bytes,
        )
        return Caller(step, role, pace)

    def _mapper(self, inputs: Sequence[Input], tasks: list[ReadTask], watch: Watch) -> Mapper:
        callers = [
            self._caller(
                source.map, "map", sum(task.size for task in tasks if task.source == number)
            )
            for number, source in enumerate(self.job.sources)
        ]
        return Mapper(inputs, callers, self.budget, Checkpoint(), watch)

    def _writing(self, tasks: int) -> Writing:
        stagings = {}
        for name, destination in self.destinations.items():
            if tasks <= 1:
                destination.expect_one_task()
            stagings[name] = destination.staging
        return Writing(stagings, self.budget.block // len(stagings))

    def _map_only(self, inputs: Sequence[Input], tasks: list[ReadTask]) -> Mapped:
        with self.progress.stage("map", [task.size for task in tasks]) as watch:
            writing = self._writing(len(tasks))
            receipts = self.backend.run(
                watch, MapToOutput(self._mapper(inputs, tasks, watch), writing), tasks
            )
        mapped = Mapped(inputs, tasks, receipts)
        if not any(receipt.written for receipt in receipts):
            empty = [result for results in self._empty_results(mapped) for result in results]
            receipts.append(self._write_columns(writing, len(tasks), empty))
        return mapped

    def _map_to_blocks(
        self, inputs: Sequence[Input], tasks: list[ReadTask], store: Store
    ) -> Mapped:
        job = self.job
        assert job.reducer is not None
        total = sum(task.size for task in tasks)
        buckets = job.reducer.ranges or self._bucket_count(total)
        combiner = self._caller(job.combiner, "combine", total) if job.combiner else None
        gatherer = Gatherer(combiner, job.combine_each_call, self.budget.block)
        with self.progress.stage("map", [task.size for task in tasks]) as watch:
            mapper = self._mapper(inputs, tasks, watch)
            work = MapToBlocks(mapper, gatherer, store, buckets, job.reducer.ranges is not None)
            receipts, blocks = self.backend.map(watch, work, tasks)
        return Mapped(inputs, tasks, receipts, blocks, buckets)

    def _bucket_count(self, total_bytes: int) -> int:
        """Many more than reducers, so that they can be shared out evenly once sizes are known."""
        by_size = min(total_bytes // self.budget.chunk, _MOST_BUCKETS)
        reducers = self.backend.settings.reducers or self._reducer_count(total_bytes)
        return min(1 << (max(by_size, 4 * reducers, _FEWEST_BUCKETS) - 1).bit_length(), 2**16)

    def _reducer_count(self, total_bytes: int) -> int:
        assert self.job.reducer is not None
        count = round(
            total_bytes / task_bytes(total_bytes, self.backend, self.job.reducer.runs_python)
        )
        workers = self.backend.workers
        return self.backend.settings.reducers or (
            max(count, 1) if count < workers else -(-count // workers) * workers
        )

    def _reduce(self, mapped: Mapped, store: Store) -> list[Receipt]:
        reducer = self.job.reducer
        assert reducer is not None
        censuses = [receipt.census for receipt in mapped.receipts if receipt.census]
        total = sum(int(census.sizes.sum()) for census in censuses)
        plan = Plan.of(censuses, mapped.buckets, self._reducer_count(total))
        writing = self._writing(len(plan.shares))
        if not plan.shares:
            return [self._write_columns(writing, 0, self._columns_without_rows(mapped))]
        batcher = Batcher(self._layouts(mapped), self.budget, store)
        with self.progress.stage("reduce", [share.size for share in plan.shares]) as watch:
            work = ReduceToOutput(
                batcher, self._caller(reducer, "reduce", total), writing, Checkpoint(), watch
            )
            receipts = self.backend.reduce(watch, work, mapped.blocks, plan)
        if len(receipts) != len(plan.shares):
            raise LostDataError(
                f"Only {len(receipts)} of {len(plan.shares)} reduce tasks got their rows."
            )
        return receipts

    def _layouts(self, mapped: Mapped) -> list[Layout]:
        """For each source the union of what its maps gave, with keys united over all sources."""
        found: list[list[tuple[str, Layout]]] = [[] for _ in self.job.sources]
        for task, receipt in zip(mapped.tasks, mapped.receipts, strict=True):
            found[task.source] += receipt.layouts
        nothing = Shape({})
        keys_alone = [
            (origin, Layout(layout.key, nothing, frozenset()))
            for own in found
            for origin, layout in own
        ]
        key = Layout.unite(keys_alone).key if keys_alone else None
        layouts = []
        for own, empty in zip(found, self._empty_results(mapped, found), strict=True):
            layout = (
                Layout.unite(own) if own else Layout.of(empty[0].table if empty else pa.table({}))
            )
            layouts.append(layout if key is None else layout.with_key(key))
        return layouts

    def _empty_results(self, mapped: Mapped, filled: Sequence[Any] = ()) -> list[list[Result]]:
        """For each source that gave no rows, the columns that its map would give, if known."""
        found: list[list[Result]] = []
        for number, (source, input) in enumerate(zip(self.job.sources, mapped.inputs, strict=True)):
            receipts = (
                r
                for task, r in zip(mapped.tasks, mapped.receipts, strict=False)
                if task.source == number
            )
            results = [receipt.empty for receipt in receipts if receipt.empty is not None][:1]
            if (
                not (results or source.map.runs_python or (filled and filled[number]))
                and input.layouts
            ):
                results = list(source.map.apply(Chunk([Rows(input.layouts[0].empty_table())])))
            found.append(results)
        return found

    def _columns_without_rows(self, mapped: Mapped) -> list[Result]:
        reducer = self.job.reducer
        assert reducer is not None
        tables = [layout.empty_table() for layout in self._layouts(mapped)]
        if reducer.runs_python or not all(keys_of(table.schema) for table in tables):
            return [Result(tables[0], output) for output in self.destinations]
        return list(reducer.apply(Chunk([Rows(table) for table in tables])))

    def _write_columns(self, writing: Writing, task: int, results: Sequence[Result]) -> Receipt:
        receipt = Receipt()
        writing.write(task, results, receipt, Watch("write"))
        return receipt
