"""`distinct`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from framemr.dataset import Dataset
from framemr.engine.job import Job, Source
from framemr.engine.scout import Scout
from framemr.jobs.arguments import Common, Path, input_items, run_job
from framemr.jobs.columns import check_present, column_names
from framemr.steps.step import Chunk, Map, Reducer, Result
from framemr.tables.arrays import take
from framemr.tables.grouping import first_rows
from framemr.tables.layout import Key, keys_of, with_keys


def distinct(
    input: Any,
    output: Path | None = None,
    *,
    on: str | Sequence[str] | None = None,
    **common: Unpack[Common],
) -> Dataset:
    """The first row for each value of `on`, in no set order. Keys are kept.

    on: A column or a list of them, values or keys. Default: all. Cells are equal as keys are, so
        null equals null.
    """
    planner = partial(_plan, None if on is None else column_names(on))
    result: Dataset = run_job(
        [Source(input_items(input, common))], output, planner=planner, **common
    )
    return result


def _plan(on: Sequence[str] | None, job: Job, scout: Scout) -> Job:
    layout = scout.layout()
    names = layout.schema.names
    check_present(on or (), names, "The input")
    return replace(
        job,
        sources=[replace(job.sources[0], map=_Rekey(tuple(Key(n, n, True) for n in on or names)))],
        reducer=_FirstRows(layout.keys),
        combiner=_FirstRows(None),
        # Else a common value among many rare ones could skip the combiner, and outgrow memory.
        combine_each_call=True,
    )


@dataclass(frozen=True)
class _Rekey(Map):
    """The earlier keys travel as values."""

    keys: Sequence[Key]

    def apply(self, chunk: Chunk) -> Iterable[Result]:
        return [Result(with_keys(chunk.rows.table, self.keys))]


@dataclass(frozen=True)
class _FirstRows(Reducer):
    keys: Sequence[Key] | None
    """Of the result. None for those that it is given."""

    def apply(self, chunk: Chunk) -> Iterable[Result]:
        table = chunk.rows.table
        if len(table) and chunk.rows.ids.bound < len(table):
            table = take(table, np.sort(first_rows(chunk.rows.ids)))
        return [Result(with_keys(table, keys_of(table.schema) if self.keys is None else self.keys))]
