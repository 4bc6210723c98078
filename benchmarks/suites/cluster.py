"""framemr and Dask DataFrame, each on a LocalCluster of one single-threaded worker per core."""

import atexit
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import psutil
from distributed import SchedulerPlugin, default_client

from benchmarks.columns import SALES, integers
from benchmarks.data import Table
from benchmarks.jobs import Job, Measured, Suite, Way
from benchmarks.suites import core
from benchmarks.suites.frames import dask_write
from benchmarks.suites.shapes import aggregate_job, applied, some_rows

# Before any worker starts: no client of the test server may look for a cloud's keys.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


class Watcher(SchedulerPlugin):
    """Records each graph's arrival, its tasks, and this process's memory then."""

    def __init__(self) -> None:
        self.graphs: list[tuple[float, int, int]] = []

    def update_graph(self, scheduler: Any, **graph: Any) -> None:
        memory = psutil.Process().memory_info().rss
        self.graphs.append((time.perf_counter(), len(graph["tasks"]), memory))


def watched(way: Way) -> Way:
    def run(*arguments: Any) -> Measured:
        watcher, scheduler = Watcher(), default_client().cluster.scheduler
        scheduler.add_plugin(watcher, name="watcher")
        start = time.perf_counter()
        try:
            way(*arguments)
        finally:
            scheduler.remove_plugin("watcher")
        arrivals, tasks, memory = zip(*watcher.graphs, strict=True)
        return Measured(
            note=f"first graph after {arrivals[0] - start:.2f} s; {sum(tasks):,} tasks in "
            f"{len(tasks)} graphs; driver and scheduler hold {max(memory) / 1e6:,.0f} MB"
        )

    return run


def planning(splits: int) -> Job:
    table = Table({"key": integers(0, 100), "qty": SALES["qty"]}, splits * 10, files=splits)
    job = aggregate_job(f"plan-{splits}-splits", table, ["key"], False, units=("qty", "sum"))
    return replace(job, ways={name: watched(way) for name, way in job.ways.items()})


@contextmanager
def on_s3(inputs: list[str], out: str) -> Iterator[list[Any]]:
    remote = s3().fresh()
    remote.fs.put(inputs[0], f"{remote.url}/in", recursive=True)
    yield [f"{remote.url}/in", f"{remote.url}/out", remote.storage_options]
    remote.fs.get(f"{remote.url}/out", out, recursive=True)
    remote.fs.rm(remote.url, recursive=True)


@cache
def s3() -> Any:
    from tests.servers import s3_server

    running = ExitStack()
    atexit.register(running.close)
    return running.enter_context(s3_server())


def parquet_on_s3(rows: int) -> Job:
    table = Table(SALES, rows)
    meta = core.clean(some_rows(table)).head(0)

    def framemr(fm: Any, source: str, out: str, options: dict[str, Any]) -> None:
        with fm.options(storage_options=options):
            fm.mapreduce(source, out, lambda k, v: core.clean(v), output_format="parquet")

    def dask(dd: Any, source: str, out: str, options: dict[str, Any]) -> None:
        frame = dd.read_parquet(source, storage_options=options)
        dask_write(applied(frame, core.clean, meta), out, storage_options=options)

    return Job("parquet-on-s3", [table], {"framemr": framemr, "dask": dask}, stage=on_s3)


def jobs(rows: int) -> list[Job]:
    plans = [planning(max(rows // n, 1)) for n in (100_000, 10_000, 1000)]
    return [*core.jobs(rows), parquet_on_s3(rows), *plans]


# At this size the planning jobs have 100, 1,000 and 10,000 splits.
SUITE = Suite(
    jobs, rows=10_000_000, engines=["framemr-cluster", "dask-cluster"], repeat=3, patience=20
)
