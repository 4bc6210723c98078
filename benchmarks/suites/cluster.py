"""framemr and Dask DataFrame, each on a LocalCluster of one single-threaded worker per core."""

import time
from dataclasses import replace
from typing import Any

import psutil
from distributed import SchedulerPlugin, default_client

from benchmarks.columns import SALES, integers
from benchmarks.data import Table
from benchmarks.jobs import Job, Measured, Suite, Way
from benchmarks.suites import core
from benchmarks.suites.shapes import aggregate_job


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


def jobs(rows: int) -> list[Job]:
    return [*core.jobs(rows), *(planning(max(rows // n, 1)) for n in (20_000, 2000, 200))]


# At this size the planning jobs have 100, 1,000 and 10,000 splits.
SUITE = Suite(jobs, rows=2_000_000, engines=["framemr-cluster", "dask-cluster"], patience=3)
