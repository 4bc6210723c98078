"""Fixed costs: a tiny job in a warm process, and the first job of a new one."""

import subprocess
import sys
from typing import Any

from benchmarks.columns import SALES
from benchmarks.data import Table
from benchmarks.jobs import Job, Suite, Way
from benchmarks.suites.core import sum_and_mean, top_two

WITH_FRAMEMR = """
import sys, framemr as fm
fm.mapreduce(sys.argv[1], sys.argv[2], map=lambda k, v: v[v["qty"] > 0], output_format="parquet")
"""
WITH_PANDAS = """
import os, sys, pandas as pd
v = pd.read_parquet(sys.argv[1])
os.mkdir(sys.argv[2])
v[v["qty"] > 0].to_parquet(sys.argv[2] + "/0.parquet", index=False)
"""


def in_new_process(script: str) -> Way:
    def way(_: Any, source: str, out: str) -> None:
        subprocess.run([sys.executable, "-c", script, source, out], check=True)

    return way


def jobs(rows: int) -> list[Job]:
    sales = Table(SALES, rows, files=1)
    warm = [
        Job(f"warm-{job.name}", [sales], {n: way for n, way in job.ways.items() if n != "pandas"})
        for job in (top_two(sales), sum_and_mean(sales))
    ]
    cold = {"framemr": in_new_process(WITH_FRAMEMR), "pandas": in_new_process(WITH_PANDAS)}
    return [*warm, Job("import-and-first-job", [sales], cold)]


SUITE = Suite(jobs, rows=1000, engines=["framemr", "dask-threads", "pandas"], repeat=30, patience=6)
