"""`sample`.

Row numbers are drawn, so neither the way the input is cut nor what its rows hold can matter.
They are drawn for one stretch of rows at a time, so a sample may be larger than memory.
"""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from numbers import Real
from typing import Any, Unpack

import numpy as np

from framemr.dataset import Dataset
from framemr.engine.job import Job, Source
from framemr.engine.scout import Scout
from framemr.jobs.arguments import Common, Path, input_items, run_job
from framemr.jobs.rows.positions import row_numbers, split_edges
from framemr.settings import whole_number
from framemr.steps.step import Chunk, Map, Result
from framemr.tables.arrays import take

_STRETCH = 2**16
"""Another length would give every seed another sample."""


def sample(
    input: Any,
    output: Path | None = None,
    *,
    n: int | None = None,
    p: float | None = None,
    seed: int | None = None,
    **common: Unpack[Common],
) -> Dataset:
    """Draw rows at random, without replacement. Their order and keys are kept.

    n: Exactly this many rows, each set of them equally likely; all rows if there are fewer.
    p: Instead of `n`: each row on its own with this probability.
    seed: Gives the same sample of the same rows, whatever the backend, settings or files.
    """
    if (n is None) == (p is None):
        raise TypeError("sample takes either n, a number of rows, or p, a probability.")
    if p is not None and (isinstance(p, bool) or not isinstance(p, Real) or not 0 <= p <= 1):
        raise ValueError(f"p is a probability from 0 to 1, not {p!r}. For a number of rows use n.")
    planner = partial(
        _plan,
        None if n is None else whole_number("n", n, least=0),
        float(p or 0),
        secrets.randbits(64) if seed is None else whole_number("seed", seed, least=0),
    )
    result: Dataset = run_job(
        [Source(input_items(input, common))], output, planner=planner, **common
    )
    return result


def _plan(n: int | None, p: float, seed: int, job: Job, scout: Scout) -> Job:
    edges = split_edges(scout)
    total = int(edges[-1])
    sizes = np.diff(np.arange(0, total, _STRETCH), append=total)
    random = np.random.default_rng(seed)
    counts = random.binomial(sizes, p) if n is None else _share_out(min(n, total), sizes, random)
    return replace(job, sources=[replace(job.sources[0], map=_Draw(edges, counts, seed))])


def _share_out(n: int, sizes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """How many of `n` evenly drawn rows each stretch holds.

    NumPy's hypergeometric draws end at a billion rows. But a coin toss for each row gives an even
    sample of nearly the right size, and it stays even when random rows are dropped or added.
    """
    counts = random.binomial(sizes, n / max(sizes.sum(), 1))
    lacking = n - int(counts.sum())
    candidates = sizes - counts if lacking > 0 else counts
    picked = random.choice(int(candidates.sum()), abs(lacking), replace=False)
    np.add.at(counts, np.searchsorted(candidates.cumsum(), picked, side="right"), np.sign(lacking))
    return counts


@dataclass(frozen=True)
class _Draw(Map):
    edges: np.ndarray
    counts: np.ndarray
    """By stretch."""
    seed: int

    def apply(self, chunk: Chunk) -> Iterable[Result]:
        if not len(table := chunk.rows.table):
            return [Result(table)]
        rows, total = row_numbers(chunk, self.edges), int(self.edges[-1])
        stretches = range(rows.start // _STRETCH, rows[-1] // _STRETCH + 1)
        drawn = np.concatenate(
            [_drawn(self.seed, s, int(self.counts[s]), total) for s in stretches]
        )
        first, stop = np.searchsorted(drawn, [rows.start, rows.stop])
        return [Result(take(table, drawn[first:stop] - rows.start))]


@lru_cache(maxsize=8)
def _drawn(seed: int, stretch: int, count: int, total: int) -> np.ndarray:
    """Rising row numbers. Small chunks ask for the same stretch many times."""
    start = stretch * _STRETCH
    random = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[stretch]))
    rows = random.choice(min(_STRETCH, total - start), count, replace=False, shuffle=False)
    return np.sort(rows) + start
