"""The floor of the six main jobs: decoding, the function and encoding, and nothing else.

Only those three steps are on the clock, which counts the CPU time of one thread's work and divides
it by the cores. Grouping, ordering, conversion to and from pandas, scheduling and waits for the
disk are free. The codecs are pyarrow's, so an engine that brings faster ones can go below it.
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.data import files_of
from benchmarks.engines import CORES
from benchmarks.jobs import Measured, Way
from benchmarks.suites.shapes import Function


class Clock:
    def __init__(self) -> None:
        self.seconds = 0.0

    def __call__(self, step: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        start = time.process_time()
        result = step(*arguments, **options)
        self.seconds += time.process_time() - start
        return result


def decode(path: str, format: str, columns: list[str] | None) -> pa.Table:
    if format == "csv":
        return pyarrow.csv.read_csv(path, pyarrow.csv.ReadOptions(use_threads=False))
    return pq.ParquetFile(path, read_dictionary=["category"]).read(columns, use_threads=False)


def encode(table: pa.Table, path: str, format: str) -> None:
    if format == "csv":
        pyarrow.csv.write_csv(table, path)
        return
    # Snappy and statistics, as the peers write, in under half the time of the default encodings.
    integers = [f.name for f in table.schema if f.type == pa.int64() or f.name == "ts"]
    encodings = dict.fromkeys(integers, "DELTA_BINARY_PACKED")
    pq.write_table(table, path, use_dictionary=["category"], column_encoding=encodings)


def floor_ways(
    work: Callable[[Clock, Iterator[pd.DataFrame]], Iterator[pd.DataFrame]],
    columns: list[str] | None = None,
    format: str = "parquet",
    output: str = "parquet",
) -> dict[str, Way]:
    def way(_: Any, source: str, out: str) -> Measured:
        clock = Clock()
        Path(out).mkdir()
        frames = (clock(decode, path, format, columns).to_pandas() for path in files_of(source))
        for number, frame in enumerate(work(clock, frames)):
            table = pa.Table.from_pandas(frame, preserve_index=False)
            clock(encode, table, f"{out}/{number}.{output}", output)
        return Measured(clock.seconds / CORES)

    return {"floor": way}


def of_map(function: Function, format: str, output: str) -> dict[str, Way]:
    return floor_ways(
        lambda clock, frames: (clock(function, v) for v in frames), None, format, output
    )


def of_top_two(columns: list[str]) -> dict[str, Way]:
    def work(clock: Clock, frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        v = pd.concat(frames, ignore_index=True)
        v = v.take(np.argsort(v["customer"].to_numpy() << 28 | seconds_before_last(v["ts"])))
        first_two = (v["customer"] != v["customer"].shift(2)).to_numpy()
        v = v.reset_index(drop=True)
        yield clock(lambda: v[first_two])

    return floor_ways(work, columns)


def seconds_before_last(times: pd.Series) -> np.ndarray:
    return (times.max() - times).dt.total_seconds().to_numpy("int64")


def of_per_group(function: Callable[..., dict[str, Any]], columns: list[str]) -> dict[str, Way]:
    def work(clock: Clock, frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        groups = pd.concat(frames).groupby("store", sort=False)
        yield pd.DataFrame([{"store": store, **clock(function, v)} for store, v in groups])

    return floor_ways(work, columns)


def of_sum_and_mean(columns: list[str]) -> dict[str, Way]:
    def work(clock: Clock, frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        v = pd.concat(frames).sort_values("store")
        stores, starts, sizes = np.unique(v["store"], return_index=True, return_counts=True)
        units, prices = (clock(np.add.reduceat, v[c].to_numpy(), starts) for c in ("qty", "price"))
        yield pd.DataFrame({"store": stores, "units": units, "mean_price": prices / sizes})

    return floor_ways(work, columns)
