"""The encoding of each column, chosen from a sample of a file's first row group.

Arrow builds a dictionary for every column, and gives up once it holds a megabyte. For columns that
hardly repeat, that is most of the work, and makes the file larger. For many integers and
timestamps, differences are both smaller and quicker. Every common reader knows all three encodings.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types

from io_formats.schema import is_bytes, is_text

_DELTA = "DELTA_BINARY_PACKED"
_DICTIONARY_BYTES = 1 << 20
_FEWEST_ROWS = 1 << 14
"""In a smaller file, choosing costs more than it saves."""
_SAMPLE_ROWS = 4096
_RUNS = 4


class Sample:
    """What some rows of a table say about its flat columns."""

    def __init__(self, table: pa.Table) -> None:
        self._schema = table.schema
        # Options name a column by its path, so "a.b" would also mean the member b of a struct.
        flat = [f.name for f in table.schema if _is_flat(f.type) and "." not in f.name]
        self._distinct: dict[str, float] = {}
        if len(table) >= _FEWEST_ROWS and flat:
            rows = min(len(table) // 8, _SAMPLE_ROWS)
            table = table.select(flat)
            self._runs = _runs(table, rows)
            self._distinct = dict(zip(flat, map(_distinct, _scattered(table, rows)), strict=True))

    def _width(self, name: str) -> float:
        return max(int(self._runs[name].nbytes), 1) / len(self._runs)

    @property
    def label_bytes(self) -> float:
        """Of the dictionaries that each further row group would repeat."""
        sizes = (distinct * self._width(name) for name, distinct in self._distinct.items())
        return sum(size for size in sizes if size < _DICTIONARY_BYTES)

    def encodings(self, group_rows: int) -> dict[str, Any]:
        """Options for `pyarrow.parquet.ParquetWriter`."""
        if not self._distinct:
            return {}
        runs = self._runs
        repeating = {
            name
            for name, distinct in self._distinct.items()
            if distinct < 5 * min(group_rows, _DICTIONARY_BYTES / self._width(name))
            or _repeats_nearby(runs[name])
        }
        whole = runs.select([field.name for field in runs.schema if _is_whole(field.type)])
        plain = _bits_per_row(whole, use_dictionary=False)
        delta = _bits_per_row(whole, use_dictionary=False, column_encoding=_DELTA)
        coded = _bits_per_row(whole.select([n for n in plain if n in repeating]))
        chosen = {name: "PLAIN" for name in self._distinct if name not in repeating}
        for name, least in plain.items():
            if name in repeating:
                distinct = self._distinct[name]
                codes = math.log2(distinct) + least * distinct / group_rows
                least = min(least, coded[name], codes)
            if delta[name] <= least:
                chosen[name] = _DELTA
        others = [path for path in _leaf_paths(self._schema) if path not in chosen]
        return {"use_dictionary": others, "column_encoding": chosen} if chosen else {}


def _is_whole(type_: pa.DataType) -> bool:
    return bool(types.is_integer(type_) or types.is_temporal(type_))


def _is_flat(type_: pa.DataType) -> bool:
    if type_ in (pa.string_view(), pa.binary_view()):
        return False  # Arrow cannot sample them.
    others = type_ in (pa.float32(), pa.float64()) or types.is_decimal(type_)
    return _is_whole(type_) or is_text(type_) or is_bytes(type_) or others


def _runs(table: pa.Table, rows: int) -> pa.Table:
    """A few stretches of consecutive rows."""
    step = len(table) // _RUNS
    return pa.concat_tables(table.slice(run * step, rows // _RUNS) for run in range(_RUNS))


def _scattered(table: pa.Table, count: int) -> list[pa.ChunkedArray]:
    """Rows from all over, taken batch by batch since Arrow would first join the batches."""
    rows = np.sort(np.random.default_rng(0).choice(len(table), count, replace=False))
    taken, start = [], 0
    for batch in table.to_batches():
        first, last = rows.searchsorted([start, start + len(batch)])
        if last > first:
            taken.append(batch.take(rows[first:last] - start))
        start += len(batch)
    return list(pa.Table.from_batches(taken).columns)


def _distinct(sample: pa.ChunkedArray) -> float:
    """How many values the whole column has, going by the pairs of equal ones in a sample."""
    counts = pc.value_counts(sample.drop_null()).field("counts").to_numpy()
    rows, pairs = int(counts.sum()), int((counts * (counts - 1)).sum())
    if rows < 2:
        return 1
    return max(len(counts), rows * (rows - 1) / pairs) if pairs else math.inf


def _repeats_nearby(runs: pa.ChunkedArray) -> bool:
    values = runs.drop_null()
    return len(values.unique()) < 0.9 * len(values)


def _footer(table: pa.Table, **options: Any) -> pq.FileMetaData:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, write_statistics=False, store_schema=False, **options)
    return pq.read_metadata(sink.getvalue())


def _bits_per_row(sample: pa.Table, **options: Any) -> dict[str, float]:
    if not sample.num_columns:
        return {}
    group = _footer(sample, **options).row_group(0)
    return {
        name: 8 * group.column(position).total_compressed_size / len(sample)
        for position, name in enumerate(sample.column_names)
    }


def _leaf_paths(schema: pa.Schema) -> list[str]:
    if all(not types.is_nested(getattr(t, "storage_type", t)) for t in schema.types):
        return list(schema.names)
    leaves = _footer(pa.Table.from_batches([], schema)).schema
    return [leaves.column(position).path for position in range(len(leaves))]
