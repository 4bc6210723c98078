"""The six main jobs, on every engine."""

from typing import Any

import pandas as pd

from benchmarks.columns import SALES
from benchmarks.data import Table
from benchmarks.jobs import Job, Suite
from benchmarks.suites import floor, peers
from benchmarks.suites.shapes import aggregate_job, map_job, reduce_job

STORE_COLUMNS = ["store", "qty", "price"]


def clean(v: pd.DataFrame) -> pd.DataFrame:
    return v[v["qty"] > 0].assign(total=lambda d: d["qty"] * d["price"])


def latest_two(v: pd.DataFrame) -> pd.DataFrame:
    return v.sort_values("ts", ascending=False).groupby("customer", sort=False).head(2)


def first_two(k: pd.DataFrame, v: pd.DataFrame) -> pd.DataFrame:
    """`latest_two` for groups that arrive whole and in order."""
    import framemr as fm

    return v[fm.groups(k).positions < 2]


def describe(v: pd.DataFrame) -> dict[str, Any]:
    price = v["price"]
    return {"spread": price.max() - price.median(), "units": v["qty"].sum()}


def describe_each(v: pd.DataFrame) -> pd.DataFrame:
    """A plain loop is faster than `groupby.apply`, and than the peers' own call per group."""
    groups = v.groupby("store", sort=False)
    return pd.DataFrame([{"store": store, **describe(rows)} for store, rows in groups])


def etl(rows: int, format: str, output: str) -> Job:
    table = Table(SALES, rows, format=format)
    return map_job(f"{format}-to-{output}", table, clean, output).also(
        peers.etl(clean, format, output) | floor.of_map(clean, format, output)
    )


def top_two(sales: Table) -> Job:
    columns = ["customer", "ts", "price"]
    job = reduce_job(
        "top-two",
        sales,
        ["customer"],
        latest_two,
        columns,
        reduce=first_two,
        sort_by={"ts": "desc"},
    )
    return job.also(peers.top_two(latest_two, columns) | floor.of_top_two(columns))


def per_group(sales: Table) -> Job:
    per_key = {"reduce": lambda k, v: describe(v), "vectorized_reduce": False}
    job = reduce_job("per-group", sales, ["store"], describe_each, STORE_COLUMNS, **per_key)
    return job.also(
        peers.per_group(describe_each, STORE_COLUMNS) | floor.of_per_group(describe, STORE_COLUMNS)
    )


def sum_and_mean(sales: Table) -> Job:
    job = aggregate_job(
        "sum-and-mean", sales, ["store"], units=("qty", "sum"), mean_price=("price", "mean")
    )
    return job.also(peers.sum_and_mean(STORE_COLUMNS) | floor.of_sum_and_mean(STORE_COLUMNS))


def jobs(rows: int) -> list[Job]:
    sales = Table(SALES, rows)
    return [
        etl(rows, "csv", "parquet"),
        etl(rows, "csv", "csv"),
        etl(rows, "parquet", "parquet"),
        top_two(sales),
        per_group(sales),
        sum_and_mean(sales),
    ]


SUITE = Suite(
    jobs,
    rows=10_000_000,
    engines=[
        *("framemr", "pandas", "dask-threads", "dask-cluster", "spark", "ray"),
        *("duckdb", "polars", "floor"),
    ],
    repeat=5,
    patience=20,
    timeout=180,
    process_per_job=True,
)
