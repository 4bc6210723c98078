"""Other tools open our files and get the same values, and we open theirs."""

import datetime as dt
from decimal import Decimal

import dask
import dask.dataframe as dd
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

import framemr as fm

TOOLS = ["pandas", "dask", "duckdb", "polars"]
PLACES = ["Oslo", "a/b", "50%", "São Paulo", "a=b", ".."]
ROWS = 24
FLAT = pa.table(
    {
        "id": range(ROWS),
        "big": [2**53 + 1 + row for row in range(ROWS)],
        "share": [None if row == 5 else row / 8 + 0.1 for row in range(ROWS)],
        "whole": [float(row) for row in range(ROWS)],
        "flag": [row % 3 == 0 for row in range(ROWS)],
        "text": ["plain", 'a "quote"', "comma, semi;", "two\nlines", "né 東京", None] * 4,
        "at": [dt.datetime(2024, 2, 29, row, 30, 15, 250_000) for row in range(ROWS)],
        "year": [2023 + row // 12 for row in range(ROWS)],
        "place": PLACES * 4,
    }
)
TYPED = {
    "count": [None if row % 5 == 0 else row for row in range(ROWS)],
    "day": [dt.date(2024, 1, 1 + row) for row in range(ROWS)],
    "zoned": FLAT["at"].cast(pa.timestamp("us", "Europe/Oslo")),
    "money": pa.array([Decimal(row) / 4 for row in range(ROWS)], pa.decimal128(10, 2)),
    "bytes": [bytes([row, 255]) for row in range(ROWS)],
    "category": pa.array(["low", "high"] * 12).dictionary_encode(),
    "list": [[row, 1] for row in range(ROWS)],
    "struct": [{"x": row, "y": "z"} for row in range(ROWS)],
}
TABLES = {
    "csv": FLAT,
    "parquet": pa.table(dict(zip(FLAT.column_names, FLAT.columns, strict=True)) | TYPED),
}
LAYOUTS = {"file": None, "folder": [], "partitioned": ["year", "place"]}


def assert_same(found, expected):
    """Tools differ in the types that they choose, and in the order of rows and columns."""
    assert sorted(found.column_names) == sorted(expected.column_names)
    found = found.take(found["id"].to_numpy().argsort())
    for name in expected.column_names:
        assert found[name].to_pylist() == expected[name].to_pylist(), name


def from_pandas(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def with_folder_values(frame, path, by):
    """Neither pandas nor Polars reads the folders of CSV files."""
    values = ds.partitioning(FLAT.select(by or []).schema, flavor="hive").parse(str(path))
    return frame.assign(**ds.get_partition_keys(values))


def their_read(tool, format, path, by):
    files = sorted(path.rglob(f"*.{format}")) if path.is_dir() else [path]
    pattern = f"{path}/**/*.{format}" if path.is_dir() else str(path)
    dates = {"parse_dates": ["at"]}
    match tool, format:
        case "pandas", "parquet":
            return from_pandas(pd.read_parquet(path))
        case "dask", "parquet":
            with dask.config.set({"dataframe.convert-string": False}):
                return from_pandas(dd.read_parquet(path).compute())
        case "polars", "parquet":
            return pl.read_parquet(path).to_arrow()
        case "duckdb", "parquet":
            return duckdb.sql(f"FROM '{pattern}'").to_arrow_table()
        case "duckdb", "csv":
            # DuckDB goes by the first file for the quote, as Dask does for the types.
            return duckdb.read_csv(pattern, quotechar='"', escapechar='"').to_arrow_table()
        case "pandas", "csv":
            frames = [pd.read_csv(file, **dates) for file in files]
        case "dask", "csv":
            parts = dd.read_csv(files, dtype={"text": str}, **dates).partitions
            frames = [part.compute() for part in parts]
        case "polars", "csv":
            frames = [pl.read_csv(file, try_parse_dates=True).to_pandas() for file in files]
    return from_pandas(
        pd.concat(map(with_folder_values, frames, files, [by] * len(files), strict=True))
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("format", TABLES)
@pytest.mark.parametrize("tool", TOOLS)
def test_they_read_ours(tmp_path, tool, format, layout):
    by = LAYOUTS[layout]
    options = {} if by is None else {"partition_by": by or None, "max_rows_per_file": 10}
    path = tmp_path / (f"out.{format}" if by is None else "out")
    fm.to_dfs(TABLES[format], path, fm.make_output_format(format, **options))
    assert_same(their_read(tool, format, path, by), TABLES[format])


def their_write(tool, format, table, path, by):
    frame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    match tool, format:
        case "pandas", "parquet":
            frame.to_parquet(path, partition_cols=by)
        case "pandas", "csv":
            frame.to_csv(path, index=False)
        case "dask", "parquet":
            with dask.config.set({"dataframe.convert-string": False}):
                parts = dd.from_pandas(frame, npartitions=3)
                parts.to_parquet(path, partition_on=by, schema=table.schema)
        case "dask", "csv":
            dd.from_pandas(frame, npartitions=3).to_csv(f"{path}/*.csv", index=False)
        case "duckdb", _:
            duckdb.from_arrow(table).query(
                "rows",
                f"COPY rows TO '{path}' (FORMAT {format}"
                + (f", PARTITION_BY ({', '.join(by)}))" if by else ")"),
            )
        case "polars", "parquet":
            pl.DataFrame(table).write_parquet(path, partition_by=by)
        case "polars", "csv":
            pl.DataFrame(table).lazy().sink_csv(
                pl.PartitionBy(path, key=by) if by else path, mkdir=True
            )


@pytest.mark.parametrize(
    ("tool", "format", "by"),
    [
        (tool, format, by)
        for tool in TOOLS
        for format in TABLES
        for by in (None, ["year", "place"])
        if not (by and format == "csv" and tool in ("pandas", "dask"))  # They have no such writer.
    ],
)
def test_we_read_theirs(tmp_path, tool, format, by):
    table, path = TABLES[format], tmp_path / f"in.{format}"
    if by and tool == "dask":
        # Dask does not escape the names of folders.
        table = table.filter(pa.array([place != "a/b" for place in PLACES * 4]))
    their_write(tool, format, table, path, by)
    assert_same(fm.mapreduce(path, map=lambda k, v: v, verbose=False).to_arrow(), table)
