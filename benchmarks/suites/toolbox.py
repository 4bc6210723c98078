"""Joins, sorts, samples and the other helpers, beside their counterparts in Dask."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pandas as pd

from benchmarks.columns import SALES, floats, groups_of, row_number, sentences, text
from benchmarks.data import Table
from benchmarks.jobs import Job, Suite, Way
from benchmarks.suites.core import clean
from benchmarks.suites.frames import dask_write, pandas_write
from benchmarks.suites.shapes import at_two_sizes, dask_shuffles

IN_ORDER = "SELECT *, row_number() OVER () AS place FROM result"
WITH_PART_COUNT = (
    "SELECT * EXCLUDE filename, (SELECT count(DISTINCT filename) FROM result) AS parts FROM result"
)
WITH_FOLDER = "SELECT * EXCLUDE filename, parse_path(filename)[-2] AS folder FROM result"


def helper(name: str, **arguments: Any) -> Way:
    return lambda fm, *paths: getattr(fm, name)(*paths, output_format="parquet", **arguments)


def in_dask(operation: Callable[..., Any]) -> Way:
    def way(dd: Any, *paths: str, **options: Any) -> None:
        *sources, out = paths
        dask_write(operation(*map(dd.read_parquet, sources), **options), out)

    return way


def joins(rows: int) -> list[Job]:
    orders = Table(SALES | {"order": groups_of(1)}, rows)
    details = Table({"order": row_number, "weight": floats(2), "by": SALES["category"]}, rows)
    stores = Table({"store": row_number, "city": text(row_number, "city-")}, rows // 100, files=1)
    large = in_dask(lambda a, b, method: a.merge(b, on="order", shuffle_method=method))
    # With one partition on a side, Dask broadcasts it.
    small = in_dask(lambda a, b: a.merge(b, on="store"))
    return [
        Job(
            "join-large-large",
            [orders, details],
            {"framemr": helper("equijoin", on="order")} | dask_shuffles(large),
        ),
        Job(
            "join-large-small",
            [Table(SALES, rows), stores],
            {"framemr": helper("equijoin", on="store"), "dask": small},
        ),
    ]


def words_of(_: None, line: str) -> Iterator[tuple[str, int]]:
    for word in line.split():
        yield word, 1


def total(word: str, counts: Iterable[int]) -> Iterator[tuple[str, int]]:
    yield word, sum(counts)


def word_count(words: int) -> Job:
    def write(counts: list[tuple[str, int]], out: str) -> None:
        pandas_write([pd.DataFrame(counts, columns=["key", "val"])], out)

    def framemr(fm: Any, source: str, out: str) -> None:
        map, reduce = fm.per_record(words_of), fm.per_key(total)
        fm.mapreduce(source, out, map, reduce, combine=True, output_format="parquet")

    def bag(_: Any, source: str, out: str, **scheduler: str) -> None:
        import dask.bag

        words = dask.bag.read_text(f"{source}/*").map(str.split).flatten()
        write(words.frequencies().compute(**scheduler), out)

    ways: dict[str, Way] = {
        "framemr": framemr,
        "dask-threads": lambda *arguments: bag(*arguments, scheduler="threads"),
        "dask-cluster": bag,
        "mrjob": lambda job, source, out: write(job.count_words(source), out),
    }
    return Job("word-count", [Table({"val": sentences(10)}, words // 10, format="text")], ways)


def route(sales: Table) -> Job:
    def framemr(fm: Any, source: str, out: str) -> None:
        fm.mapreduce(
            source,
            {"good": f"{out}/good", "bad": f"{out}/bad"},
            map=lambda k, v: fm.route(good=v[v["qty"] > 0], bad=v[v["qty"] <= 0]),
            output_format="parquet",
        )

    def dask(dd: Any, source: str, out: str) -> None:
        v = dd.read_parquet(source)
        sides = {"good": v[v["qty"] > 0], "bad": v[v["qty"] <= 0]}
        options = {"write_index": False, "compute": False}
        dd.compute(*(side.to_parquet(f"{out}/{name}", **options) for name, side in sides.items()))

    return Job("route", [sales], {"framemr": framemr, "dask": dask}, compared=WITH_FOLDER)


def samples(sales: Table) -> list[Job]:
    """Samples differ, so what must agree is that the size is likely and no row comes twice."""
    size = sales.rows // 10
    likely = (
        f"SELECT abs(count(*) - {size}) < 6 * sqrt({size}) AS likely_size,"
        " count(*) - count(DISTINCT id) AS repeats FROM result"
    )
    dask = in_dask(lambda v: v.sample(frac=0.1, random_state=1))
    return [
        Job(
            name,
            [sales],
            {"framemr": helper("sample", seed=1, **how), "dask": dask},
            compared=likely,
        )
        for name, how in [("sample-p", {"p": 0.1}), ("sample-n", {"n": size})]
    ]


def through_memory(sales: Table) -> Job:
    def framemr(fm: Any, source: str, out: str) -> None:
        fm.to_dfs(fm.from_dfs(source), out, "parquet")

    def dask(dd: Any, source: str, out: str) -> None:
        frame = dd.read_parquet(source).compute()
        dask_write(dd.from_pandas(frame, npartitions=sales.files, sort=False), out)

    return Job("from_dfs-to_dfs", [sales], {"framemr": framemr, "dask": dask})


def check(sales: Table) -> Job:
    """Has no counterpart and no result."""

    def framemr(fm: Any, source: str, out: str) -> None:
        fm.check(source, map=lambda k, v: clean(v))
        pandas_write([pd.DataFrame({"passed": [True]})], out)

    return Job("check", [sales], {"framemr": framemr})


def jobs(rows: int) -> list[Job]:
    sales = Table(SALES, rows)
    pairs = Table({"store": SALES["store"], "category": SALES["category"]}, rows)
    sort = in_dask(lambda v, method: v.sort_values("ts", shuffle_method=method))
    distinct = in_dask(lambda v, method: v.drop_duplicates(shuffle_method=method))
    top = {
        "framemr": helper("sort", by={"ts": "desc"}, limit=100),
        "dask": in_dask(lambda v: v.nlargest(100, "ts")),
    }

    def repartition(name: str, parts: int, framemr: Way) -> Job:
        ways = {"framemr": framemr, "dask": in_dask(lambda v: v.repartition(npartitions=parts))}
        return Job(name, [sales], ways, compared=WITH_PART_COUNT)

    return [
        *joins(rows),
        Job(
            "sort",
            [sales],
            {"framemr": helper("sort", by="ts")} | dask_shuffles(sort),
            compared=IN_ORDER,
        ),
        Job("sort-limit", [sales], top, compared=IN_ORDER),
        word_count(rows * 5),
        Job(
            "distinct",
            [pairs],
            {
                "framemr": helper("distinct"),
                "dask: tree": in_dask(lambda v: v.drop_duplicates(split_out=1)),
            }
            | dask_shuffles(distinct),
        ),
        *samples(sales),
        repartition("scatter", 16, helper("scatter", parts=16)),
        repartition("gather", 1, helper("gather")),
        route(sales),
        through_memory(sales),
        check(sales),
    ]


ENGINES = ["framemr", "dask-threads", "dask-cluster", "mrjob"]
SUITE = Suite(at_two_sizes(jobs), 2_000_000, ENGINES, repeat=4, patience=4)
