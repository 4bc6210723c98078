"""What a shuffle on a cluster costs per byte, per task and per pair of tasks."""

from typing import Any

from benchmarks.columns import SALES
from benchmarks.data import Table
from benchmarks.jobs import Job, Measured, Suite
from benchmarks.suites.peers import duckdb_way


def shuffle(rows: int, files: int, reducers: int) -> Job:
    """Every row goes from Parquet through the shuffle and a pandas function to Parquet."""

    def framemr(fm: Any, source: str, out: str) -> Measured:
        # The low limit keeps tasks small, so that many files give many map tasks.
        with fm.options(reducers=reducers, memory_limit="64MB" if files > 10 else None):
            stats = fm.mapreduce(
                source,
                out,
                map=fm.key_by("customer"),
                reduce=lambda k, v: v,
                vectorized_reduce=True,
                output_format="parquet",
            ).stats
        maps = stats["map"]
        return Measured(
            note=f"{maps['tasks']} map tasks, {stats['reduce']['tasks']} reduce tasks, "
            f"{maps['bytes_in'] / 1e6:,.0f} MB"
        )

    ways = {"framemr": framemr, "duckdb": duckdb_way("FROM source")}
    return Job(f"{files}-files-{reducers}-reducers", [Table(SALES, rows, files)], ways)


def jobs(rows: int) -> list[Job]:
    many = [shuffle(rows // 10, files, count) for files in (1000, 6400) for count in (4, 256)]
    return [shuffle(rows, 10, 8), *many]


# DuckDB is there to check the results.
SUITE = Suite(jobs, rows=10_000_000, engines=["framemr-cluster", "duckdb"], patience=15)
