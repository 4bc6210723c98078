"""More data than the memory limit of 1 GB."""

import pandas as pd

from benchmarks.columns import floats, groups_of, integers, text
from benchmarks.data import Table
from benchmarks.jobs import Job, Suite
from benchmarks.suites.peers import duckdb_way
from benchmarks.suites.shapes import at_two_sizes, map_job, reduce_job

# 200 bytes a row in memory, and about 12 on disk.
COUNTS = {f"n{number}": integers(0, 8) for number in range(21)}
COLUMNS = {"key": groups_of(100), "price": floats(1), "label": text(integers(0, 8), "label-0")}
# Partitions of 25 MB, which leave Dask room to work in.
ROWS_PER_FILE = 125_000


def summary(v: pd.DataFrame) -> pd.DataFrame:
    """Needs every column, and whole groups."""
    totals = dict.fromkeys(COUNTS, "sum") | {"price": "median", "label": "nunique"}
    return v.groupby("key", sort=False).agg(totals).reset_index()


def dear(v: pd.DataFrame) -> pd.DataFrame:
    return v[v["price"] > 90]


def jobs(rows: int) -> list[Job]:
    table = Table(COLUMNS | COUNTS, rows, files=max(rows // ROWS_PER_FILE, 2))
    sums = ", ".join(f"sum({name})::BIGINT AS {name}" for name in COUNTS)
    query = (
        f"SELECT key, {sums}, median(price) AS price, count(DISTINCT label) AS label FROM source"
    )
    return [
        reduce_job("reduce", table, ["key"], summary).also(
            {"duckdb": duckdb_way(f"{query} GROUP BY key")}
        ),
        map_job("map-only", table, dear).also(
            {"duckdb": duckdb_way("FROM source WHERE price > 90")}
        ),
    ]


# DuckDB has no limit. It is there so that a result is checked even if Dask does not finish.
SUITE = Suite(
    at_two_sizes(jobs),
    rows=50_000_000,
    engines=["framemr-1GB", "dask-1GB", "duckdb"],
    repeat=2,
    patience=15,
    timeout=300,
    process_per_job=True,
)
