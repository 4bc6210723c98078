"""Partitioned outputs, as a sort on disk.

Tasks spool their rows in runs that are ordered by partition. Then each partition's slices of all
runs are encoded together. So one file is open at a time, and a small partition is one file however
many tasks had rows for it.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framemr.storage.writing.pieces import Piece
from io_formats.errors import SchemaError
from io_formats.partitions import partition_folders, partition_markers
from io_formats.schema import conform


@dataclass(frozen=True)
class Run:
    piece: Piece
    values: pa.Table
    """The partition columns, with one row for each stretch of the piece."""
    counts: np.ndarray


class Slice(NamedTuple):
    piece: Piece
    rows: range | None = None


class Share(NamedTuple):
    """The rows that one task encodes."""

    slices: list[Slice]
    folder: str | None = ""
    """None: several whole partitions, which fit in memory together."""


def grouped(table: pa.Table, by: Sequence[str]) -> tuple[pa.Table, pa.Table, np.ndarray]:
    """The rows in order of partition, each partition's values, and its number of rows."""
    partition_markers(table.schema, by)
    if len(by) == table.num_columns:
        raise SchemaError(f"partition_by names every column, {list(by)}, so files would have none.")
    codes = np.zeros(len(table), np.int64)
    for name in by:
        ranks, count = _ranks(table[name])
        codes = ranks if name == by[0] else _ranks(pa.chunked_array([codes * count + ranks]))[0]
    counts = np.bincount(codes)
    counts = counts[counts > 0]
    if (codes[1:] < codes[:-1]).any():
        # NumPy sorts narrow integers by radix.
        table = table.take(np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable"))
    return table, table.select(by).take(np.cumsum(counts) - counts), counts


def _ranks(column: pa.ChunkedArray) -> tuple[np.ndarray, int]:
    """Small numbers in the order of the values, and a bound on them."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_null(column.type) or column.type == pa.string_view():
        column = column.cast(pa.large_string())
    elif pa.types.is_floating(column.type):
        column = column.cast(pa.float64())
    encoded = column.dictionary_encode(null_encoding="encode").combine_chunks()
    ranks = pc.rank(encoded.dictionary, tiebreaker="dense").to_numpy().astype(np.int64)
    # NaN and null share a folder, where their rows must stay in order.
    ranks[encoded.dictionary.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)] = 0
    return ranks[encoded.indices.to_numpy()], len(ranks) + 1


def folders_of(values: pa.Table) -> tuple[list[str], np.ndarray]:
    """The distinct folders of rows of partition values, in order, and each row's among them."""
    by = values.column_names
    position = "_" * (1 + max(map(len, by)))
    ordered = grouped(values.append_column(position, pa.array(np.arange(len(values)))), by)[0]
    names, chosen = [], np.empty(len(values), np.int64)
    for number, (folder, rows) in enumerate(partition_folders(ordered, by)):
        names.append(folder)
        chosen[rows[position].to_numpy()] = number
    return names, chosen


def shares(runs: Sequence[Run], types: pa.Schema, held: int, streamed: int) -> Iterator[Share]:
    """Tasks for small partitions of `held` bytes together, and for `streamed` bytes of others."""
    # Only now are the types known, and with them the folders: 1 and 1.0 have the same one.
    names, folder = folders_of(pa.concat_tables(conform(run.values, types) for run in runs))
    run = np.repeat(np.arange(len(runs)), [len(run.counts) for run in runs])
    stop = np.concatenate([np.cumsum(run.counts) for run in runs])
    start = stop - np.concatenate([run.counts for run in runs])
    memory = (stop - start) * np.array([r.piece.memory / r.piece.rows for r in runs])[run]
    by_folder = np.argsort(folder, kind="stable")
    edges = np.searchsorted(folder[by_folder], np.arange(len(names) + 1))

    def slices(stretches: np.ndarray) -> list[Slice]:
        stretches = np.sort(stretches)
        apart = (np.diff(stretches) != 1) | (np.diff(run[stretches]) != 0)
        firsts, lasts = stretches[np.r_[True, apart]], stretches[np.r_[apart, True]]
        return [
            Slice(runs[run[first]].piece, range(start[first], stop[last]))
            for first, last in zip(firsts, lasts, strict=True)
        ]

    for first, last in _packed(np.bincount(folder, memory), held):
        stretches = by_folder[edges[first] : edges[last]]
        if last - first > 1:
            yield Share(slices(stretches), None)
            continue
        for low, high in _packed(memory[stretches], streamed):
            yield Share(slices(stretches[low:high]), names[first])


def _packed(sizes: np.ndarray, room: int) -> Iterator[tuple[int, int]]:
    """Ranges of neighbours that fit in `room` together, or else are alone."""
    edges, held = [0], 0.0
    for position, size in enumerate(sizes.tolist()):
        if position and held + size > room:
            edges.append(position)
            held = 0
        held += size
    return itertools.pairwise([*edges, len(sizes)])
