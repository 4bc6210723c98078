"""A second load into an output that holds a first. Only the second is timed."""

import shutil
import time
from pathlib import Path
from typing import Any

from benchmarks.columns import SALES, integers, text
from benchmarks.data import Table
from benchmarks.jobs import Job, Measured, Way
from benchmarks.suites.frames import dask_write


def second_load(mode: str) -> dict[str, Way]:
    partitions = ["category"] if mode == "overwrite_partitions" else None

    def framemr(fm: Any, old: str, new: str, out: str) -> Measured:
        format = fm.make_output_format(
            "parquet", **{"partition_by": partitions} if partitions else {}
        )
        fm.mapreduce(old, out, output_format=format, mode=mode)
        start = time.perf_counter()
        source = [old, new] if mode == "append_new" else new
        fm.mapreduce(source, out, output_format=format, mode=mode)
        return Measured(time.perf_counter() - start)

    def dask(dd: Any, old: str, new: str, out: str) -> Measured:
        dask_write(dd.read_parquet(old), out, partition_on=partitions)
        start = time.perf_counter()
        # Dask has neither of the last two modes. It is told which files are new, and which
        # partitions to delete.
        frame = dd.read_parquet(new)
        if partitions:
            for number in range(5):
                shutil.rmtree(Path(out, f"category=category-{number}"))
        append = mode.startswith("append")
        options = {"overwrite": mode == "overwrite", "append": append, "ignore_divisions": append}
        dask_write(frame, out, partition_on=partitions, **options)
        return Measured(time.perf_counter() - start)

    return {"framemr": framemr, "dask": dask}


def jobs(rows: int) -> list[Job]:
    old = Table(SALES, rows // 4)
    new = Table(SALES | {"category": text(integers(0, 5), "category-")}, rows)
    modes = ["overwrite", "append", "append_new", "overwrite_partitions"]
    return [Job(f"mode-{mode}", [old, new], second_load(mode)) for mode in modes]
