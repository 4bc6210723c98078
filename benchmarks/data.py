"""Input tables, written once into the data folder."""

import hashlib
import tempfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.columns import Column

BATCH_ROWS = 1_000_000
SUFFIXES = {"native": "arrow", "json": "jsonl", "text": "txt", "hive_text": "hive"}
TEXT_DIALECTS: dict[str, dict[str, Any]] = {
    "text": {"include_header": False},
    "hive_text": {"include_header": False, "separator": "\x01"},
}


@dataclass(frozen=True)
class Table:
    columns: dict[str, Column]
    rows: int
    files: int = 10
    format: str = "parquet"

    def for_warm_up(self) -> Table:
        rows = min(max(self.rows // 100, 1000), self.rows)
        return replace(self, rows=rows, files=min(self.files, 10))

    def batch(self, start: int, stop: int) -> pa.Table:
        ids = np.arange(start, stop)
        return pa.table(
            {
                name: make(
                    np.random.default_rng([zlib.crc32(name.encode()), start]), ids, self.rows
                )
                for name, make in self.columns.items()
            }
        )

    def made_in(self, data: Path) -> str:
        """The table's folder. Its name holds a digest of some rows, so it is never stale."""
        digest = hashlib.sha256(repr(self.batch(0, 200).to_pydict()).encode()).hexdigest()[:10]
        folder = data / f"{self.format.replace('.', '-')}-{self.rows}-{self.files}-{digest}"
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=data) as scratch:
                unfinished = Path(scratch, "table")
                unfinished.mkdir()
                self._write_files(unfinished)
                unfinished.rename(folder)
        return str(folder)

    def _write_files(self, folder: Path) -> None:
        suffix = SUFFIXES.get(self.format, self.format)
        files = min(self.files, self.rows)

        def write(number: int) -> None:
            start, stop = self.rows * number // files, self.rows * (number + 1) // files
            edges = [*range(start, stop, BATCH_ROWS), stop]
            batches = (self.batch(*span) for span in pairwise(edges))
            write_file(batches, self.format, folder / f"part-{number:05}.{suffix}")

        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            list(pool.map(write, range(files)))


def write_file(batches: Iterator[pa.Table], format: str, path: Path) -> None:
    import polars as pl

    if format == "parquet":
        pq.write_table(pa.concat_tables(batches), path)
    elif format == "native":
        pl.DataFrame(pa.concat_tables(batches)).write_ipc(
            path, compat_level=pl.CompatLevel.oldest()
        )
    elif format == "avro":
        pl.DataFrame(pa.concat_tables(batches)).write_avro(path, name="row")
    else:
        with pa.output_stream(path) as file:
            for number, batch in enumerate(batches):
                frame = pl.DataFrame(batch)
                if format == "json":
                    file.write(frame.write_ndjson().encode())
                else:
                    dialect = TEXT_DIALECTS.get(format, {"include_header": number == 0})
                    file.write(frame.write_csv(datetime_format="%F %T", **dialect).encode())


def files_of(folder: str) -> list[str]:
    return sorted(str(path) for path in Path(folder).iterdir())
