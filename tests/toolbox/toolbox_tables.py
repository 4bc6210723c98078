"""Seeded tables, and the means to compare results, for the tests of joins, sorts and samples."""

import datetime as dt
from collections import Counter
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

TINY = {"memory_limit": "100kB"}

KINDS_OF_COLUMN = {
    "int8": lambda n: pa.array(n, pa.int8()),
    "int64": lambda n: pa.array(n, pa.int64()),
    "uint32": lambda n: pa.array(np.abs(n), pa.uint32()),
    "huge": lambda n: pa.array(n + 2**60),
    "far apart": lambda n: pa.array(n * 2**57),
    "float": lambda n: pa.array(np.where(n == 1, -0.0, n / 2)),
    "decimal": lambda n: pa.array([Decimal(int(i)) / 2 for i in n], pa.decimal128(9, 2)),
    "bool": lambda n: pa.array(n > 0),
    "text": lambda n: pa.array([f"{i}é" * (i % 4) for i in n], pa.string()),
    "large text": lambda n: KINDS_OF_COLUMN["text"](n).cast(pa.large_string()),
    "category": lambda n: KINDS_OF_COLUMN["text"](n).dictionary_encode(),
    "date": lambda n: pa.array(
        [dt.date(2020, 1, 1) + dt.timedelta(int(i)) for i in n], pa.date32()
    ),
    "ms": lambda n: pa.array(n * 1000, pa.timestamp("ms")),
    "us": lambda n: pa.array(n * 10**6, pa.timestamp("us")),
}


def column(random, kind, rows):
    """Few values, so many repeat; and no nulls, some, or nothing else."""
    spread = random.choice([2, 8, 50])
    values = KINDS_OF_COLUMN[kind](random.integers(-spread, spread, rows))
    nulls = random.random(rows) < random.choice([0, 0.2, 1], p=[0.4, 0.5, 0.1])
    return values.take(pa.array(np.arange(rows), mask=nulls))


def as_files(table, folder, files):
    folder.mkdir()
    edges = np.linspace(0, len(table), files + 1).astype(int)
    for number in range(files):
        part = table[edges[number] : edges[number + 1]]
        pq.write_table(part, folder / f"part-{number}.parquet")
    return folder


def sql(query, **tables):
    with duckdb.connect(config={"threads": 1}) as connection:
        for name, table in tables.items():
            connection.register(name, table)
        return connection.sql(query).to_arrow_table()


def rows_of(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def assert_same_rows(found, expected):
    assert found.column_names == expected.column_names
    assert Counter(rows_of(found)) == Counter(rows_of(expected))
