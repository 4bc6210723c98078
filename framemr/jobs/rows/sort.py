"""`sort`.

A sample of the rows gives splitters, which cut the order into ranges that each fit in memory. Ties
are decided by a row's place in the input, so the sort is stable and any number of equal rows can be
cut too.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np
import pyarrow as pa

from framemr.dataset import Dataset
from framemr.engine.job import Job, Source
from framemr.engine.scout import Scout
from framemr.inputs.input import Piece
from framemr.jobs.arguments import Common, Path, input_items, run_job
from framemr.jobs.columns import check_present
from framemr.jobs.rows.positions import in_ranges, out_of_ranges, range_count
from framemr.settings import whole_number
from framemr.steps.step import Chunk, Map, Reducer, Result
from framemr.tables.arrays import row_widths, take
from framemr.tables.grouping import Codes, Order, SortBy, order_codes, parse_order, stable_order
from framemr.tables.layout import Key, key_table

_SAMPLES_PER_RANGE = 64
_RANGES_PER_REDUCER = 8
_PEEK_BYTES = 2**16
_UNCOMMON_SEED = 0x9C3B_51E7
"""With a common one, the lots could be the very numbers that a user's column holds."""
_OFFSET_BITS = 40
"""A place is the number of a split, followed by that of a row in it."""


def sort(
    input: Any,
    output: Path | None = None,
    *,
    by: SortBy,
    limit: int | None = None,
    **common: Unpack[Common],
) -> Dataset:
    """Put all rows in one order, which runs through the output's parts. Keys are kept.

    by: A column, a list of them, or `{"ts": "desc"}`; values or keys. Equal rows stay in input
        order, and nulls come last in either direction.
    limit: Keep only this many rows from the top, without sorting the others.
    """
    if limit is not None:
        limit = whole_number("limit", limit, least=0)
    planner = partial(_plan, parse_order(by, "by"), limit)
    result: Dataset = run_job(
        [Source(input_items(input, common))], output, planner=planner, **common
    )
    return result


def _plan(order: Sequence[Order], limit: int | None, job: Job, scout: Scout) -> Job:
    layout, (source,) = scout.layout(), job.sources
    by = [name for name, _ in order]
    check_present(by, layout.schema.names, "The input")
    first = next(scout.tables(0, _PEEK_BYTES), None)
    if first is None or limit == 0:
        return replace(job, sources=[replace(source, map=_NoRows())])
    if limit is not None and _tops_fit(limit * first.nbytes // len(first), scout):
        return replace(
            job,
            sources=[replace(source, map=_TopOfChunk(order, limit))],
            combiner=_Top(order, limit, None),
            reducer=_Top(order, limit, layout.keys),
        )
    reducers = scout.backend.settings.reducers or scout.backend.workers
    ranges = max(range_count(scout), _RANGES_PER_REDUCER * reducers)
    values = [name for name in by if name in layout.val.columns]
    per_byte = _SAMPLES_PER_RANGE * ranges / max(scout.size(), 1)
    # Where memory is short, ranges must be even in bytes, and wide rows may sort together.
    weighed = layout.val.columns if scout.size() > scout.budget.group // 2 else values
    samples = scout.look("sample", partial(_sample, by, per_byte), weighed)
    splitters = _Splitters.of(samples, order, ranges)
    last, excess = ranges - 1, 0
    if limit is not None:
        ends = np.cumsum(
            sum(scout.look("count", splitters.count, values), np.zeros(ranges, np.int64))
        )
        last = min(int(np.searchsorted(ends, limit)), last)
        excess = max(int(ends[last]) - limit, 0)
    return replace(
        job,
        sources=[replace(source, map=_ToRanges(splitters, last))],
        reducer=_SortRanges(order, layout.keys, excess, ranges=last + 1),
    )


def _tops_fit(top_bytes: int, scout: Scout) -> bool:
    """Whether each task can hold its top rows, and one reducer those of all tasks."""
    budget = scout.budget
    return top_bytes <= budget.block // 4 and top_bytes * len(scout.tasks) <= budget.bucket


def _in_order(table: pa.Table, order: Sequence[Order], limit: int) -> pa.Table:
    """The first `limit` rows in this order."""
    codes = order_codes(table, order)
    if limit >= len(table):
        rows = stable_order(codes)
        return table if rows is None else take(table, rows)
    rows = np.flatnonzero(codes.values <= np.partition(codes.values, limit - 1)[limit - 1])
    return take(table, rows[np.argsort(codes.values[rows], kind="stable")[:limit]])


@dataclass(frozen=True)
class _NoRows(Map):
    def apply(self, chunk: Chunk) -> Iterable[Result]:
        return [Result(chunk.rows.table.slice(0, 0))]


@dataclass(frozen=True)
class _TopOfChunk(Map):
    order: Sequence[Order]
    limit: int

    def apply(self, chunk: Chunk) -> Iterable[Result]:
        top = _in_order(chunk.rows.table, self.order, self.limit)
        return [Result(in_ranges(top, np.zeros(len(top))))]


@dataclass(frozen=True)
class _Top(Reducer):
    order: Sequence[Order]
    limit: int
    keys: Sequence[Key] | None
    """Of the result. None in the combiner."""
    ranges = 1

    def apply(self, chunk: Chunk) -> Iterable[Result]:
        top = _in_order(chunk.rows.table, self.order, self.limit)
        return [Result(top if self.keys is None else out_of_ranges(top, self.keys))]


class _Sample(NamedTuple):
    table: pa.Table
    places: np.ndarray
    weights: np.ndarray
    """How many bytes each stands for."""


def _sample(
    by: Sequence[str], per_byte: float, piece: Piece, tables: Iterator[pa.Table]
) -> _Sample | None:
    """The rows of a split that draw the lowest lots, in input order. Wide rows draw lower ones."""
    wanted = int(per_byte * piece.split.size) + 1
    random = np.random.default_rng([_UNCOMMON_SEED, piece.number])
    held: list[pa.Table] = []
    lots, offsets, rows, size = np.empty(0), np.empty(0, np.int64), 0, 0
    for table in tables:
        widths = row_widths(table) + 1
        own = random.random(len(table)) / widths
        low = np.sort(np.argpartition(own, min(wanted, len(own)) - 1)[:wanted])
        lots, offsets = np.append(lots, own[low]), np.append(offsets, low + rows)
        kept = np.sort(np.argsort(lots)[:wanted])
        held = [take(pa.concat_tables([*held, take(table.select(by), low)]), kept)]
        lots, offsets = lots[kept], offsets[kept]
        rows, size = rows + len(table), size + int(widths.sum())
    if not rows:
        return None
    places = offsets + (piece.number << _OFFSET_BITS)
    return _Sample(held[0], places, np.full(len(lots), size / len(lots)))


@dataclass(frozen=True)
class _Splitters:
    """The first row of each range but the first."""

    order: Sequence[Order]
    table: pa.Table
    places: np.ndarray

    @classmethod
    def of(cls, found: Sequence[_Sample | None], order: Sequence[Order], ranges: int) -> _Splitters:
        tables, places, weights = zip(*filter(None, found), strict=True)
        table = pa.concat_tables(tables)
        rows = np.argsort(order_codes(table, order).values, kind="stable")
        ends = np.concatenate(weights)[rows].cumsum()
        rows = rows[np.searchsorted(ends, np.arange(1, ranges) * (ends[-1] / ranges))]
        return cls(order, take(table, rows), np.concatenate(places)[rows])

    def ranges(self, table: pa.Table, split: int, offset: int) -> np.ndarray:
        """For consecutive rows of a split."""
        count, rows = len(self.table), len(table)
        both = pa.concat_tables([self.table, table.select(self.table.column_names)])
        own_places = (self.places - (split << _OFFSET_BITS) - offset).clip(-1, rows)
        places = Codes(np.concatenate([own_places + 1, np.arange(1, rows + 1)]), rows + 2)
        codes = order_codes(both, self.order).then(places).values
        return np.searchsorted(codes[:count], codes[count:], side="right")

    def count(self, piece: Piece, tables: Iterator[pa.Table]) -> np.ndarray:
        """The rows that a split has in each range."""
        counts, offset = np.zeros(len(self.table) + 1, np.int64), 0
        for table in tables:
            counts += np.bincount(self.ranges(table, piece.number, offset), minlength=len(counts))
            offset += len(table)
        return counts


@dataclass(frozen=True)
class _ToRanges(Map):
    splitters: _Splitters
    last: int
    """Later ranges lie beyond the limit."""

    def apply(self, chunk: Chunk) -> Iterable[Result]:
        ranges = self.splitters.ranges(chunk.rows.table, chunk.split, chunk.offset)
        table, wanted = in_ranges(chunk.rows.table, ranges), ranges <= self.last
        return [Result(table if wanted.all() else take(table, np.flatnonzero(wanted)))]


@dataclass(frozen=True)
class _SortRanges(Reducer):
    order: Sequence[Order]
    keys: Sequence[Key]
    excess: int
    """How many rows of the last range lie beyond the limit."""
    ranges: int

    def apply(self, chunk: Chunk) -> Iterable[Result]:
        table = chunk.rows.table
        limit = len(table)
        if self.excess and self.ranges - 1 in key_table(table)[0].to_numpy():
            limit -= self.excess
        return [Result(_in_order(out_of_ranges(table, self.keys), self.order, limit))]
