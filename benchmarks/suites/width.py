"""Many kinds of key, value and job, to find where framemr is slow."""

from typing import Any

import pandas as pd
import pyarrow.compute as pc

from benchmarks import columns as c
from benchmarks.data import Table
from benchmarks.jobs import Job, Suite
from benchmarks.suites import h2o, modes
from benchmarks.suites.core import clean
from benchmarks.suites.frames import dask_write
from benchmarks.suites.shapes import aggregate_job, map_job, reduce_job

KEY = c.groups_of(100)
KEYS = {
    "integer": {"key": KEY},
    "float": {"key": c.changed(KEY, lambda key: key / 8)},
    "short-text": {"key": c.text(KEY, "k")},
    "long-text": {"key": c.text(KEY, "https://example.org/" + "section/" * 10)},
    "timestamp": {"key": c.timestamps(KEY)},
    "category": {"key": c.changed(c.text(c.integers(0, 100), "k"), pc.dictionary_encode)},
    "several": {"key": c.groups_of(2000), "key2": c.SALES["category"]},
    "sorted": {"key": c.changed(c.row_number, lambda ids: ids // 100)},
    "skewed": {"key": c.skewed},
    "half-in-one": {"key": c.changed(KEY, lambda key: key * (key % 2))},
}
AMOUNT = {"amount": c.integers(1, 1000)}


def shares(name: str, rows: int, keys: dict[str, c.Column], **values: c.Column) -> Job:
    """Each row's share of its group's total. Every row goes through the shuffle and comes out."""
    names = list(keys)

    def with_share(v: pd.DataFrame) -> pd.DataFrame:
        groups = v.groupby(names, sort=False, dropna=False, observed=True)
        return v.assign(share=v["amount"] / groups["amount"].transform("sum"))

    return reduce_job(name, Table(keys | AMOUNT | values, rows), names, with_share)


def totals(name: str, rows: int, groups: int) -> Job:
    table = Table({"key": c.changed(c.scrambled, lambda n: n % groups)} | AMOUNT, rows)
    return aggregate_job(name, table, ["key"], groups > 1000, amount=("amount", "sum"))


def with_own_combiner(job: Job) -> Job:
    def framemr(fm: Any, source: str, out: str) -> None:
        fm.mapreduce(
            source,
            out,
            map=fm.key_by("key"),
            reduce=lambda k, v: fm.groups(k).by(v)[["amount"]].sum(),
            vectorized_reduce=True,
            combine=True,
            output_format="parquet",
        )

    return job.also({"framemr": framemr})


def checksum(v: pd.DataFrame) -> pd.DataFrame:
    return v[["id"]].assign(checksum=[sum(ord(x) ** 2 for x in sku) for sku in v["sku"].tolist()])


def chain(sales: Table) -> Job:
    """Clean the rows, total them by customer, then count the customers by units bought."""
    by_customer: dict[str, Any] = {"units": ("qty", "sum"), "spent": ("total", "sum")}
    by_units: dict[str, Any] = {"customers": ("spent", "count"), "spent": ("spent", "sum")}
    columns = ["customer", "qty", "price"]

    def framemr(fm: Any, source: str, out: str) -> None:
        format = fm.make_input_format("parquet", columns=columns)
        rows = fm.mapreduce(source, map=lambda k, v: clean(v), input_format=format)
        rows = fm.mapreduce(rows, map=fm.key_by("customer"), reduce=fm.aggregate(**by_customer))
        fm.mapreduce(
            rows, out, fm.key_by("units"), fm.aggregate(**by_units), output_format="parquet"
        )

    def dask(dd: Any, source: str, out: str) -> None:
        rows = dd.read_parquet(source, columns=columns).map_partitions(clean)
        rows = rows.groupby("customer", sort=False).agg(**by_customer)
        dask_write(rows.groupby("units", sort=False).agg(**by_units).reset_index(), out)

    return Job("chain-of-three", [sales], {"framemr": framemr, "dask": dask})


def jobs(rows: int) -> list[Job]:
    key, sales = KEYS["integer"], Table(c.SALES, rows)
    nulls = {name: c.with_nulls(c.SALES[name]) for name in ("qty", "price", "sku", "ts")}
    struct = c.changed(c.scrambled, lambda n: pc.make_struct(n, n / 4, field_names=["x", "y"]))
    sizes = {min(rows, 10_000), rows // 10, rows, rows * 10}
    group_counts = {count for count in (10, 1000, 100_000, rows) if count <= rows}
    return [
        *h2o.jobs(rows),
        *(shares(f"key-{kind}", rows, keys) for kind, keys in KEYS.items()),
        *(totals(f"groups-{count}", rows, count) for count in sorted(group_counts)),
        *(shares(f"rows-{size}", size, key) for size in sorted(sizes)),
        shares("200-columns", rows // 20, key, **c.many(198)),
        shares("long-text", rows // 20, key, text=c.sentences(200)),
        shares("nulls", rows, {"key": c.with_nulls(KEY)}, **nulls),
        shares("nested", rows // 4, key, items=c.lists(c.integers(0, 100), 5), point=struct),
        map_job("map-holds-the-gil", sales, checksum),
        with_own_combiner(totals("combiner-helps", rows, 100)),
        with_own_combiner(totals("combiner-cannot-help", rows, 2**28)),
        chain(sales),
        *modes.jobs(rows),
    ]


SUITE = Suite(jobs, rows=1_000_000, engines=["framemr", "dask-threads"])
