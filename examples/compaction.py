"""Many small Parquet files become a few large ones, in place and all or nothing."""

import tempfile

import pandas as pd
from example_data import WEATHER

import framemr as fm


def compact(folder, rows_per_file=5_000_000):
    parquet = fm.make_output_format("parquet", max_rows_per_file=rows_per_file)
    return fm.gather(folder, folder, output_format=parquet, mode="overwrite")


def write_daily_files(folder):
    for (month, day), reports in pd.read_csv(WEATHER).groupby(["month", "day"]):
        reports.to_parquet(f"{folder}/{month}-{day}.parquet", index=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as parent:
        folder = tempfile.mkdtemp(dir=parent)
        write_daily_files(folder)
        print(len(fm.dfs.ls(folder)), "files before")
        print(compact(folder).num_rows, "rows in", len(fm.dfs.ls(folder)), "after")
