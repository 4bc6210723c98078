"""The three common shapes of job, each written for framemr, pandas and Dask."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from benchmarks.data import Table
from benchmarks.engines import CORES
from benchmarks.jobs import Job, Way
from benchmarks.suites.frames import (
    dask_read,
    dask_write,
    file_batches,
    pandas_write,
    read_files,
)

Function = Callable[[pd.DataFrame], pd.DataFrame]


def unchanged(v: pd.DataFrame) -> pd.DataFrame:
    return v


def nested_in_arrow(type: pa.DataType) -> pd.ArrowDtype | None:
    """Spares Dask a Python object for each list and struct."""
    return pd.ArrowDtype(type) if pa.types.is_nested(type) else None


def some_rows(table: Table, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """What Dask is told its `meta` from, outside the timed run."""
    rows = table.batch(0, 100)
    return rows.select(columns or rows.column_names).to_pandas(types_mapper=nested_in_arrow)


def applied(frame: Any, function: Function, meta: pd.DataFrame) -> Any:
    if function is unchanged:
        return frame
    return frame.map_partitions(
        lambda v: function(v) if len(v) else meta, meta=meta, enforce_metadata=False
    )


def map_job(name: str, table: Table, function: Function, output: str = "parquet") -> Job:
    format = table.format
    meta_in, meta = some_rows(table).head(0), function(some_rows(table)).head(0)

    def framemr(fm: Any, source: str, out: str) -> None:
        compression = {"compression": "gzip"} if output == "csv.gz" else {}
        fm.mapreduce(
            source,
            out,
            map=None if function is unchanged else lambda k, v: function(v),
            input_format=format if format == "hive_text" else None,
            output_format=fm.make_output_format(output.removesuffix(".gz"), **compression),
        )

    def pandas(_: Any, source: str, out: str) -> None:
        frames = (read_files(paths, format) for paths in file_batches(source))
        pandas_write(map(function, frames), out, output)

    def dask(dd: Any, source: str, out: str) -> None:
        dask_write(applied(dask_read(dd, source, format, meta_in), function, meta), out, output)

    return Job(name, [table], {"framemr": framemr, "pandas": pandas, "dask": dask}, output)


def dask_shuffles(way: Way) -> dict[str, Way]:
    """`way` with each `method` that may win. The default on threads, the disk, is slower."""
    return {
        "dask-threads: shuffle by tasks": partial(way, method="tasks"),
        "dask-cluster: shuffle by tasks": partial(way, method="tasks"),
        "dask-cluster: shuffle by p2p": partial(way, method="p2p"),
        "dask-1GB": partial(way, method="p2p"),
    }


def whole_groups(
    table: Table, keys: list[str], function: Function, columns: list[str] | None
) -> dict[str, Way]:
    """How pandas and Dask give `function` frames that hold complete groups."""
    meta = function(some_rows(table, columns)).head(0)
    has_nested = any(map(nested_in_arrow, table.batch(0, 1).schema.types))

    def pandas(_: Any, source: str, out: str) -> None:
        pandas_write([function(pd.read_parquet(source, columns=columns))], out)

    def dask(dd: Any, source: str, out: str, method: str, parts: int | None = None) -> None:
        # Only where needed: Dask wraps a mapper anew for each file, until it cannot hash it.
        mapping = {"types_mapper": nested_in_arrow} if has_nested else {}
        frame = dd.read_parquet(source, columns=columns, arrow_to_pandas=mapping)
        frame = frame.shuffle(keys, npartitions=parts, ignore_index=True, shuffle_method=method)
        dask_write(applied(frame, function, meta), out)

    few = partial(dask, method="tasks", parts=CORES)
    return {
        "pandas": pandas,
        "dask-threads: a partition per core": few,
        "dask-cluster: a partition per core": few,
    } | dask_shuffles(dask)


def reduce_job(
    name: str,
    table: Table,
    keys: list[str],
    function: Function,
    columns: list[str] | None = None,
    **arguments: Any,
) -> Job:
    """`function` takes complete groups. It is framemr's vectorized reduce too, unless
    `arguments`, which go to `mapreduce`, have another."""
    arguments = {"reduce": lambda k, v: function(v), "vectorized_reduce": True} | arguments

    def framemr(fm: Any, source: str, out: str) -> None:
        fm.mapreduce(
            source,
            out,
            map=fm.key_by(*keys),
            input_format=fm.make_input_format("parquet", columns=columns),
            output_format="parquet",
            **arguments,
        )

    return Job(name, [table], {"framemr": framemr} | whole_groups(table, keys, function, columns))


def aggregate_job(
    name: str, table: Table, keys: list[str], many_groups: bool = True, **totals: tuple[str, str]
) -> Job:
    """With `many_groups`, Dask tries a shuffle of the rows as well as its own aggregation."""
    columns = list(dict.fromkeys([*keys, *(column for column, _ in totals.values())]))

    def aggregated(frame: Any) -> Any:
        groups = frame.groupby(keys, sort=False, dropna=False, observed=True)
        return groups.agg(**totals).reset_index()

    def framemr(fm: Any, source: str, out: str) -> None:
        reduce = fm.aggregate(**totals)
        fm.mapreduce(source, out, map=fm.key_by(*keys), reduce=reduce, output_format="parquet")

    def dask(dd: Any, source: str, out: str) -> None:
        dask_write(aggregated(dd.read_parquet(source, columns=columns)), out)

    ways = whole_groups(table, keys, aggregated, columns)
    if not many_groups:
        ways = {"pandas": ways["pandas"]}
    return Job(name, [table], {"framemr": framemr, "dask: groupby.agg": dask} | ways)


def at_two_sizes(jobs: Callable[[int], list[Job]]) -> Callable[[int], list[Job]]:
    """Each job, then the same on a tenth of the rows, to show how the time per row moves."""
    return lambda rows: [
        job
        for full, tenth in zip(jobs(rows), jobs(rows // 10), strict=True)
        for job in (full, replace(tenth, name=f"{tenth.name}-tenth"))
    ]
