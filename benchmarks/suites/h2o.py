"""The ten group-by questions of the H2O db-benchmark, on a table of the same shape."""

from typing import Any

import pandas as pd

from benchmarks.columns import floats, groups_of, integers, text
from benchmarks.data import Table
from benchmarks.jobs import Job
from benchmarks.suites.frames import dask_write
from benchmarks.suites.shapes import Function, aggregate_job, reduce_job, unchanged

COLUMNS = {
    "id1": text(integers(0, 100), "id"),
    "id2": text(integers(0, 100), "id"),
    "id3": text(groups_of(100), "id00000"),
    "id4": integers(1, 101),
    "id5": integers(1, 101),
    "id6": groups_of(100),
    "v1": integers(1, 6),
    "v2": integers(1, 16),
    "v3": floats(6),
}


def largest_two(v: pd.DataFrame) -> pd.DataFrame:
    return v.sort_values("v3", ascending=False).groupby("id6", sort=False).head(2)


def value_range(ends: Any) -> Any:
    return ends[["id3"]].assign(range=ends["v1"] - ends["v2"])


def products(v: Any) -> Any:
    x, y = v["v1"], v["v2"]
    return v.assign(n=1, xx=x * x, yy=y * y, xy=x * y)


def r_squared(s: Any) -> Any:
    n, x, y = s["n"] * 1.0, s["v1"], s["v2"]
    r2 = (n * s["xy"] - x * y) ** 2 / ((n * s["xx"] - x * x) * (n * s["yy"] - y * y))
    return s[["id2", "id4"]].assign(r2=r2)


def jobs(rows: int) -> list[Job]:
    table = Table(COLUMNS, rows)

    def aggregate(question: int, keys: str, many_groups: bool, *totals: str) -> Job:
        named: dict[str, Any] = {t.replace(" ", "_"): tuple(t.split()) for t in totals}
        return aggregate_job(f"h2o-{question}", table, keys.split(), many_groups, **named)

    def derived(
        question: int, keys: list[str], before: Function, totals: dict[str, str], after: Function
    ) -> Job:
        """A formula on totals: as one function of whole groups, or by the engine's aggregation."""
        columns = [*keys, "v1", "v2"]

        def function(v: Any) -> Any:
            return after(before(v).groupby(keys, sort=False).agg(totals).reset_index())

        def dask(dd: Any, source: str, out: str) -> None:
            dask_write(function(dd.read_parquet(source, columns=columns)), out)

        def framemr(fm: Any, source: str, out: str) -> None:
            key_by = fm.key_by(*keys)
            summed = fm.mapreduce(
                source,
                map=key_by if before is unchanged else lambda k, v: key_by(k, before(v)),
                reduce=fm.aggregate(**{name: (name, how) for name, how in totals.items()}),
                input_format=fm.make_input_format("parquet", columns=columns),
            )
            fm.mapreduce(summed, out, lambda k, v: after(k.join(v)), output_format="parquet")

        job = reduce_job(f"h2o-{question}", table, keys, function, columns)
        return job.also({"dask: groupby.agg": dask, "framemr: aggregate, then a map": framemr})

    sums = dict.fromkeys(["v1", "v2", "n", "xx", "yy", "xy"], "sum")
    return [
        aggregate(1, "id1", False, "v1 sum"),
        aggregate(2, "id1 id2", False, "v1 sum"),
        aggregate(3, "id3", True, "v1 sum", "v3 mean"),
        aggregate(4, "id4", False, "v1 mean", "v2 mean", "v3 mean"),
        aggregate(5, "id6", True, "v1 sum", "v2 sum", "v3 sum"),
        aggregate(6, "id4 id5", True, "v3 median", "v3 std"),
        derived(7, ["id3"], unchanged, {"v1": "max", "v2": "min"}, value_range),
        reduce_job("h2o-8", table, ["id6"], largest_two, ["id6", "v3"]),
        derived(9, ["id2", "id4"], products, sums, r_squared),
        aggregate(10, "id1 id2 id3 id4 id5 id6", True, "v3 sum", "v1 size"),
    ]
