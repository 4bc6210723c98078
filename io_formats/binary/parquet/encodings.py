"""The encoding of each column, chosen from a sample of a file's first row group.

Arrow builds a dictionary for every column, and gives up once it holds a megabyte. For columns that
hardly repeat, that is most of the work, and makes the file larger. For many integers and
timestamps, differences are both smaller and quicker. Every common reader knows all three encodings.
"""

import math
from dataclasses import dataclass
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


@dataclass(frozen=True)
class _Seen:
    """What a sample says about one column."""

    distinct: float
    width: float
    """Bytes for each value in memory."""
    repeats_nearby: bool
    bits: tuple[float, float, float] | None
    """Of whole numbers and times, for each row: plain, as differences, with a dictionary."""

    def encoding(self, group_rows: int) -> str | None:
        """None for a dictionary."""
        held = min(group_rows, _DICTIONARY_BYTES / self.width)
        repeats = self.distinct < 5 * held or self.repeats_nearby
        if self.bits:
            least, delta, coded = self.bits
            if repeats:
                codes = math.log2(self.distinct) + least * self.distinct / group_rows
                least = min(least, coded, codes)
            if delta <= least:
                return _DELTA
        return None if repeats else "PLAIN"


class Sample:
    """What some rows of a table say about its flat columns."""

    def __init__(self, table: pa.Table) -> None:
        self._schema = table.schema
        # Options name a column by its path, so "a.b" would also mean the member b of a struct.
        flat = [f.name for f in table.schema if _is_flat(f.type) and "." not in f.name]
        self._seen = _seen(table.select(flat)) if flat and len(table) >= _FEWEST_ROWS else {}

    def label_bytes(self, group_rows: int) -> float:
        """Of the dictionaries that each row group repeats."""
        coded = (seen for seen in self._seen.values() if seen.encoding(group_rows) is None)
        return sum(min(seen.distinct * seen.width, _DICTIONARY_BYTES) for seen in coded)

    def encodings(self, group_rows: int) -> dict[str, Any]:
        """Options for `pyarrow.parquet.ParquetWriter`."""
        chosen = {n: how for n, seen in self._seen.items() if (how := seen.encoding(group_rows))}
        if not chosen:
            return {}
        others = [path for path in _leaf_paths(self._schema) if path not in chosen]
        return {"use_dictionary": others, "column_encoding": chosen}


def _seen(table: pa.Table) -> dict[str, _Seen]:
    rows = min(len(table) // 8, _SAMPLE_ROWS)
    runs = _runs(table, rows)
    whole = runs.select([field.name for field in runs.schema if _is_whole(field.type)])
    plain = _bits_per_row(whole, use_dictionary=False)
    delta = _bits_per_row(whole, use_dictionary=False, column_encoding=_DELTA)
    coded = _bits_per_row(whole, use_dictionary=True)
    columns = zip(table.column_names, runs.columns, _scattered(table, rows), strict=True)
    return {
        name: _Seen(
            _distinct(scattered),
            max(near.nbytes, 1) / len(near),
            _repeats_nearby(near),
            (plain[name], delta[name], coded[name]) if name in plain else None,
        )
        for name, near, scattered in columns
    }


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
