"""A job's stages: planning each, running it on the backend, and collecting its receipts."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa

from framemr.backends.backend import Backend, Blocks, MapsChanged
from framemr.engine.checkpoint import Checkpoint, Saved
from framemr.engine.combining import Gatherer
from framemr.engine.job import Job
from framemr.engine.reading import ReadTask, pieces_of, task_bytes, until_guesses_hold
from framemr.engine.receipt import Receipt
from framemr.engine.scout import Scout
from framemr.engine.tasks import Mapper, MapToBlocks, MapToOutput, ReduceToOutput, Writing
from framemr.errors import LostDataError, WorkerError
from framemr.inputs.input import Input
from framemr.reporting.progress import Progress, Watch
from framemr.shuffle.batches import Batcher
from framemr.shuffle.budget import Budget
from framemr.shuffle.plan import share_out
from framemr.shuffle.store import Store
from framemr.steps.arithmetic import Arithmetic
from framemr.steps.caller import Caller
from framemr.steps.pace import Pace
from framemr.steps.step import Chunk, Result, Rows, Step
from framemr.storage.destination import Destination
from framemr.tables.layout import Layout, keys_of
from io_formats.shape import Shape

_FEWEST_BUCKETS, _MOST_BUCKETS = 2**8, 2**12
_WORTH_A_REDUCER = 1 << 20


@dataclass
class Mapped:
    """The attempt of the map stage that counts."""

    inputs: Sequence[Input]
    tasks: list[ReadTask]
    receipts: list[Receipt]
    blocks: Blocks | None = None


@dataclass
class Stages:
    job: Job
    backend: Backend
    progress: Progress
    destinations: dict[str | None, Destination]
    checkpoint: Checkpoint
    budget: Budget = field(init=False)

    def __post_init__(self) -> None:
        self.budget = Budget(self.backend.memory, self.backend.threads)

    def run(self, inputs: Sequence[Input]) -> tuple[Mapped, list[Receipt] | None]:
        """The map stage, and the receipts of the reduce stage if there is one."""
        given, settings = self.job, self.backend.settings
        runs_python = any(source.map.runs_python for source in given.sources)
        room = float("inf") if self.backend.keeps_blocks else self.budget.store
        for _ in range(settings.retries + 1):
            with closing(Store(room, settings.temp_dir)) as store, suppress(MapsChanged):
                stage = partial(self._map, given, store)
                mapped = until_guesses_hold(stage, inputs, self.backend, self.progress, runs_python)
                return mapped, None if self.job.reducer is None else self._reduce(mapped, store)
            inputs = mapped.inputs
        raise WorkerError(
            f"Workers were lost in each of {settings.retries + 1} tries, and the map gave other "
            "rows when it ran again. Raise retries, or store the map's result in a job of its own."
        )

    def _map(
        self, job: Job, store: Store, inputs: Sequence[Input], tasks: list[ReadTask]
    ) -> Mapped:
        if job.planner and any(input.scans for input in inputs):
            scout = Scout(inputs, tasks, self.backend, self.budget, self.progress)
            self.job = job.planner(job, scout)
        if self.job.reducer is None:
            return self._map_only(inputs, tasks)
        return self._map_to_blocks(store, inputs, tasks)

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
        return Caller(step, role, pace, Arithmetic())

    def _mapper(self, inputs: Sequence[Input], tasks: list[ReadTask], watch: Watch) -> Mapper:
        callers = [
            self._caller(
                source.map, "map", sum(task.size for task in tasks if task.source == number)
            )
            for number, source in enumerate(self.job.sources)
        ]
        return Mapper(inputs, callers, self.budget, watch)

    def _saved_maps(self, inputs: Sequence[Input], tasks: list[ReadTask], after: object) -> Saved:
        maps = [source.map for source in self.job.sources]
        return self.checkpoint.stage(maps, after, [(i.scans, i.keys) for i in inputs], tasks)

    def _writing(self, tasks: int) -> Writing:
        stagings = {}
        for name, destination in self.destinations.items():
            if tasks <= 1:
                destination.expect_one_task()
            stagings[name] = destination.staging
        return Writing(stagings, self.budget.block // len(stagings))

    def _map_only(self, inputs: Sequence[Input], tasks: list[ReadTask]) -> Mapped:
        if self.job.parts and tasks:
            tasks = [ReadTask(0, 0, pieces_of(0, tasks))]
        with self.progress.stage("map", [task.size for task in tasks]) as watch:
            writing = self._writing(len(tasks))
            saved = self._saved_maps(inputs, tasks, None)
            work = MapToOutput(self._mapper(inputs, tasks, watch), writing, saved)
            receipts = self.backend.run(watch, work, tasks)
        mapped = Mapped(inputs, tasks, receipts)
        if not any(receipt.written for receipt in receipts):
            empty = [result for results in self._empty_results(mapped) for result in results]
            receipts.append(self._write_columns(writing, len(tasks), empty))
        return mapped

    def _map_to_blocks(
        self, store: Store, inputs: Sequence[Input], tasks: list[ReadTask]
    ) -> Mapped:
        job = self.job
        assert job.reducer is not None
        total = sum(task.size for task in tasks)
        buckets = job.reducer.ranges or self._bucket_count(total)
        combiner = self._caller(job.combiner, "combine", total) if job.combiner else None
        gatherer = Gatherer(combiner, job.combine_each_call, self.budget.block)
        with self.progress.stage("map", [task.size for task in tasks]) as watch:
            mapper = self._mapper(inputs, tasks, watch)
            saved = self._saved_maps(inputs, tasks, (job.combiner, job.combine_each_call))
            by_range = job.reducer.ranges is not None
            work = MapToBlocks(mapper, gatherer, store, buckets, by_range, saved)
            receipts, blocks = self.backend.map(watch, work, tasks)
        return Mapped(inputs, tasks, receipts, blocks)

    def _bucket_count(self, total_bytes: int) -> int:
        """Many more than reducers, so that they can be shared out evenly once sizes are known."""
        by_size = min(total_bytes // self.budget.usual_bucket(total_bytes), _MOST_BUCKETS)
        reducers = self._reducer_count(total_bytes)
        return min(1 << (max(by_size, 4 * reducers, _FEWEST_BUCKETS) - 1).bit_length(), 2**16)

    def _reducer_count(self, total_bytes: int, columns: int = 1) -> int:
        reducer, backend = self.job.reducer, self.backend
        assert reducer is not None
        if backend.settings.reducers:
            return backend.settings.reducers
        count = round(total_bytes / task_bytes(total_bytes, columns, backend, reducer.runs_python))
        workers = backend.workers
        count = max(count, min(total_bytes // _WORTH_A_REDUCER, workers), 1)
        return count if count < workers else -(-count // workers) * workers

    def _reduce(self, mapped: Mapped, store: Store) -> list[Receipt]:
        reducer, blocks = self.job.reducer, mapped.blocks
        assert reducer is not None and blocks is not None
        if not any(receipt.layouts for receipt in mapped.receipts):
            return [self._write_columns(self._writing(0), 0, self._columns_without_rows(mapped))]
        total = int(blocks.census[1, -1])
        batcher = Batcher(self._layouts(mapped), self.budget, store)
        columns = max(len(layout.shape.columns) for layout in batcher.layouts)
        count = self.job.parts or self._reducer_count(total, columns)
        shares = share_out(blocks.census, count, by_size=not self.job.parts)
        caller, writing = self._caller(reducer, "reduce", total), self._writing(len(shares))
        maps = [receipt.saved_as for receipt in mapped.receipts]
        # Where the maps were not saved, nothing tells which rows an earlier reduce was given.
        saved = (
            self.checkpoint.stage(reducer, maps, shares, blocks.census.shape)
            if all(maps)
            else Saved()
        )
        with self.progress.stage("reduce", [share.size for share in shares]) as watch:
            work = ReduceToOutput(batcher, caller, writing, saved, watch)
            receipts = self.backend.reduce(watch, work, blocks, shares)
        if len(receipts) != len(shares):
            raise LostDataError(f"Only {len(receipts)} of {len(shares)} reduce tasks got rows.")
        return receipts

    def _layouts(self, mapped: Mapped) -> list[Layout]:
        """For each source the union of what its maps gave, with keys united over all sources."""
        found: list[list[tuple[str, Layout]]] = [[] for _ in self.job.sources]
        for task, receipt in zip(mapped.tasks, mapped.receipts, strict=True):
            name = self.job.sources[task.source].name
            found[task.source] += [
                (f"{name} ({origin})" if name else origin, own) for origin, own in receipt.layouts
            ]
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
