"""Whether two engines wrote the same rows, in any order, with floats equal up to rounding.

Sorting results of this size would take longer than the jobs. Instead each row is hashed on its
exact columns into one of 65,536 buckets. A bucket's count and sum of hashes must be equal. Each
float is weighted by its row's hash, which ties it to that row, and summed with a tolerance.
"""

import re
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import polars as pl

from benchmarks.jobs import Job

CSV = "read_csv({files}, header = true, sample_size = 2000, files_to_sniff = 1)"
SCANS = {
    "parquet": "read_parquet({files})",
    "csv": CSV,
    "csv.gz": CSV,
    "excel_csv": CSV,
    "json": "read_json({files}, format = 'newline_delimited')",
    "text": "read_csv({files}, header = false, delim = chr(1), quote = '')",
    "hive_text": "read_csv({files}, header = false, delim = chr(1), nullstr = '\\N')",
}
POLARS_READERS: dict[str, Any] = {"native": pl.read_ipc, "avro": pl.read_avro}


class Mismatch(Exception):
    pass


def parts_of(folder: str) -> list[str]:
    """Data files in natural order, without markers and checksums."""
    parts = [
        str(path)
        for path in Path(folder).rglob("*")
        if path.is_file() and not path.name.startswith(("_", "."))
    ]
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda n: n[0].zfill(12), part))


def fingerprint(rows: duckdb.DuckDBPyRelation, types: dict[str, Any]) -> dict[str, np.ndarray]:
    """`types` are the first engine's, so that the width of a number or a time does not matter."""
    floats = [name for name, type in types.items() if type.id in ("float", "double")]
    exact = [
        f'"{name}"::{"DOUBLE" if type.id.endswith(("int", "integer")) else type}'
        for name, type in types.items()
        if name not in floats
    ]
    values = [f"nullif(\"{name}\"::DOUBLE, 'NaN')" for name in floats]
    hashed = ", ".join([*exact, *(f"{value} IS NULL" for value in values)])
    sums = [
        f'coalesce(sum({value} * (1 + (_hash >> 40) / 16777216)), 0) AS "column {name}"'
        for name, value in zip(floats, values, strict=True)
    ]
    totals = ["count(*) AS rows", "(sum(_hash) % 4294967291)::BIGINT AS hashes", *sums]
    return (
        rows.project(f"*, hash({hashed}) AS _hash")
        .aggregate(", ".join(["_hash % 65536 AS bucket", *totals]), "bucket")
        .order("bucket")
        .fetchnumpy()
    )


class Referee:
    """Holds the first result of a job, and checks the later ones against it."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.first: str | None = None

    def check(self, author: str, folder: str) -> None:
        try:
            with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
                self._check(author, self._rows(connection, folder))
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            raise Mismatch(f"the result cannot be read: {error}") from None

    def _rows(self, connection: duckdb.DuckDBPyConnection, folder: str) -> duckdb.DuckDBPyRelation:
        if not (files := parts_of(folder)):
            raise Mismatch("no files were written")
        if read := POLARS_READERS.get(self.job.output):
            connection.register("parts", pl.concat(map(read, files)).to_arrow())
            scan = "parts"
        else:
            scan = SCANS[self.job.output].format(files=files)
        columns = "*, filename" if "filename" in self.job.compared else "*"
        connection.execute(f"CREATE VIEW result AS SELECT {columns} FROM {scan}")
        return connection.sql(self.job.compared)

    def _check(self, author: str, rows: duckdb.DuckDBPyRelation) -> None:
        if self.first is None:
            self.types = dict(zip(rows.columns, rows.types, strict=True))
            self.expected = fingerprint(rows, self.types)
            self.first = author
            return
        if sorted(rows.columns) != sorted(self.types):
            raise Mismatch(f"columns {rows.columns}, but {self.first} has {list(self.types)}")
        found = fingerprint(rows, self.types)
        count, expected_count = found["rows"].sum(), self.expected["rows"].sum()
        if count != expected_count:
            raise Mismatch(f"{count:,} rows, but {self.first} has {expected_count:,}")
        for name, expected in self.expected.items():
            if expected.dtype.kind != "f":
                if not np.array_equal(found[name], expected):
                    raise Mismatch(f"other rows than {self.first} has")
            elif not np.allclose(found[name], expected, rtol=1e-9, atol=1e-6):
                raise Mismatch(f"{name} is not as {self.first} has it")
