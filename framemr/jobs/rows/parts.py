"""`scatter` and `gather`: the same rows in the same order, in another number of parts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from framemr.dataset import Dataset
from framemr.engine.job import Job, Source
from framemr.engine.reading import pieces_of
from framemr.engine.scout import Scout
from framemr.jobs.arguments import Common, Path, input_items, run_job
from framemr.jobs.rows.positions import (
    in_ranges,
    out_of_ranges,
    range_count,
    row_numbers,
    split_edges,
)
from framemr.settings import whole_number
from framemr.steps.step import Chunk, Map, Reducer, Result
from framemr.tables.layout import Key

_DEFAULT_PART_BYTES = 256 * 2**20


def scatter(
    input: Any, output: Path | None = None, *, parts: int | None = None, **common: Unpack[Common]
) -> Dataset:
    """Spread the rows over parts whose lengths differ by at most one. Order and keys are kept.

    parts: How many, unless there are fewer rows. Default: one for each worker, and more if they
        would hold over 256 MB.
    """
    planner = partial(
        _plan_scatter, None if parts is None else whole_number("parts", parts, least=1)
    )
    result: Dataset = run_job(
        [Source(input_items(input, common))], output, planner=planner, **common
    )
    return result


def gather(input: Any, output: Path | None = None, **common: Unpack[Common]) -> Dataset:
    """Merge all parts into one. Order and keys are kept."""
    result: Dataset = run_job(
        [Source(input_items(input, common))], output, planner=_plan_gather, **common
    )
    return result


def _plan_gather(job: Job, scout: Scout) -> Job:
    return replace(job, parts=1)


def _plan_scatter(parts: int | None, job: Job, scout: Scout) -> Job:
    edges = split_edges(scout)
    default = max(scout.backend.workers, -(-scout.size() // _DEFAULT_PART_BYTES))
    parts = min(parts or default, int(edges[-1]))
    if parts <= 1:
        return _plan_gather(job, scout)
    part_starts = np.arange(parts) * edges[-1] // parts
    # A part may be larger than memory, so it is cut further wherever enough bytes have gone by.
    sizes = np.cumsum([0, *(piece.split.size for piece in pieces_of(0, scout.tasks))])
    cuts = np.interp(np.linspace(0, sizes[-1], range_count(scout), endpoint=False), sizes, edges)
    starts = np.union1d(part_starts, cuts.astype(np.int64))
    part = np.searchsorted(part_starts, starts, side="right") - 1
    within = np.arange(len(starts)) - np.searchsorted(starts, part_starts)[part]
    per_part = int(within.max()) + 1
    return replace(
        job,
        sources=[replace(job.sources[0], map=_Deal(edges, starts, part * per_part + within))],
        reducer=_Collect(scout.layout().keys, ranges=parts * per_part),
        parts=parts,
    )


@dataclass(frozen=True)
class _Deal(Map):
    edges: np.ndarray
    starts: np.ndarray
    """The rows at which each of `ranges` begins."""
    ranges: np.ndarray

    def apply(self, chunk: Chunk) -> Iterable[Result]:
        rows = row_numbers(chunk, self.edges)
        lengths = np.diff(self.starts.clip(rows.start, rows.stop), append=rows.stop)
        return [Result(in_ranges(chunk.rows.table, np.repeat(self.ranges, lengths)))]


@dataclass(frozen=True)
class _Collect(Reducer):
    keys: Sequence[Key]
    ranges: int

    def apply(self, chunk: Chunk) -> Iterable[Result]:
        return [Result(out_of_ranges(chunk.rows.table, self.keys))]
