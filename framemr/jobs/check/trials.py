"""Running a job in several ways that must agree. Each differs from the first in one respect."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from framemr.engine.job import Source
from framemr.frames.keyval import from_packed
from framemr.jobs.arguments import (
    Common,
    OutputFormats,
    Path,
    as_map,
    explains_arguments,
    input_items,
    run_job,
)
from framemr.jobs.check.differences import Comparison, Results
from framemr.jobs.check.specimens import first_chunks, telling_groups
from framemr.jobs.mapreduce import mapreduce
from framemr.jobs.records import before_reduce
from framemr.jobs.transfer import read_whole
from framemr.settings import Options, options, whole_number
from framemr.steps.caller import pack_step
from framemr.steps.functions import Function, this_call
from framemr.steps.step import Chunk, Identity, Map, Result, Rows
from framemr.tables.grouping import SortBy
from framemr.tables.layout import keys_of
from io_formats import InputFormat

_ALL_ROWS = 2**40

_UNREPEATABLE = (
    "The {} gives other rows when it runs again on the same rows.",
    "It draws random numbers, reads the clock, or keeps state in a module. Derive such values "
    "from the rows, or use sample(seed=...).",
)
_CHUNK_DEPENDENT = (
    "The map depends on its chunk: the result changes when the same rows come in smaller chunks.",
    "The map looks at other rows (mean, rank, head, shift, cumsum, drop_duplicates, the index) or "
    "remembers earlier calls. Move that step to a reduce, or compute the figure in an earlier job.",
)
_MIXES_GROUPS = (
    "The vectorized reduce mixes groups: the result changes when each call gets only one.",
    "It treats v as one group, as v.sum() and v.cumsum() do. Work on groups(k).by(v), or drop "
    "vectorized_reduce.",
)
_UNSOUND_COMBINER = (
    "The combiner changes the result.",
    "A combiner runs zero or more times on parts of a group, its own results included, so a mean "
    "becomes a mean of means and len counts partial results. Carry sums and counts and divide in "
    "the reduce, use aggregate, or drop combine.",
)


class CheckError(ValueError):
    """`check` found that a job's result depends on how it is run."""


Cuts = Callable[[int], list[int]]
"""Where to cut this many rows."""


def _uncut(rows: int) -> list[int]:
    return []


def _growing(rows: int) -> list[int]:
    """Into 1, 2, 4, ... rows, so that no two parts weigh the same."""
    return [2**power - 1 for power in range(1, rows.bit_length())]


def _even(parts: int, rows: int) -> list[int]:
    return np.unique(np.arange(parts) * rows // parts)[1:].tolist()


@dataclass(frozen=True)
class _CutMap(Map):
    """A map on parts of a chunk of the sample, as if that came straight from its file."""

    map: Map
    cuts: Cuts
    file: str | None = None
    masked: frozenset[str] = frozenset()
    runs_python = True

    def apply(self, chunk: Chunk) -> Iterator[Result]:
        table = chunk.rows.table
        this_call().file = self.file
        edges = [0, *self.cuts(len(table)), len(table)]
        parcel = pack_step(self.map, "map")
        # Parts go to two copies of the function in turn, as they would to two workers.
        with parcel.opened() as one, parcel.opened() as other:
            for number, (start, stop) in enumerate(pairwise(edges)):
                part = Chunk([Rows(table[start:stop], self.masked)], self.file, offset=start)
                yield from (other if number % 2 else one).apply(part)


@dataclass(frozen=True)
class _Trials:
    sample: Sequence[Chunk]
    map: Map
    outputs: dict[str, None] | None
    reducing: Mapping[str, Any]
    """The arguments of `mapreduce` for the reduce, without a combiner."""
    combine: Function | bool | None
    comparison: Comparison

    def run(self) -> str:
        """Raises at the first disagreement. Returns what the sample could not show."""
        finely_mapped = self._try_map()
        if self.reducing["reduce"] is None:
            return ""
        if not len(finely_mapped[None]):
            return " The map gave no rows, so the reduce was not tried."
        if self._try_reduce(finely_mapped[None]) < 3:
            return " No key had three rows, so the reduce was barely tried; raise rows=."
        return ""

    def _try_map(self) -> Results:
        """A map may sum up its chunk if the reduce sums up the rest, so only the end counts."""
        whole = mapped = self._mapped(_uncut)
        expected = cache(lambda: self._finished(whole))

        def finished_if_different(cuts: Cuts) -> str | None:
            nonlocal mapped
            mapped = self._mapped(cuts)
            if all(table.equals(mapped[name]) for name, table in whole.items()):
                return None
            return self.comparison.difference(expected(), self._finished(mapped))

        if self.reducing["reduce"] is not None and len(whole[None]):
            # A reduce that fails or varies by itself must not be laid at the map's door.
            self._try_repeating(whole[None])
        _expect_none(partial(finished_if_different, _uncut), _UNREPEATABLE, "map")
        for cuts in (_growing, partial(_even, 2), partial(_even, 23)):
            _expect_none(partial(finished_if_different, cuts), _CHUNK_DEPENDENT)
        return mapped

    def _try_repeating(self, mapped: pa.Table) -> None:
        groups = telling_groups(mapped)[0] if keys_of(mapped.schema) else mapped
        self._agree(self._reduced(groups), groups, _UNREPEATABLE, "reduce")

    def _try_reduce(self, mapped: pa.Table) -> int:
        """Returns the size of the largest group."""
        groups, positions = telling_groups(mapped)
        largest = int(positions[-1]) + 1
        unevenly = np.searchsorted(positions, _growing(largest)).tolist()
        expected = self._reduced(groups)
        if self.reducing["vectorized_reduce"]:
            one_group: Options = {"chunk_rows": 1}
            self._agree(expected, groups, _MIXES_GROUPS, backend_parameters={"serial": one_group})
        for cuts in (_uncut, lambda _: unevenly, partial(_even, 7)) if self.combine else ():
            self._agree(
                expected,
                groups,
                _UNSOUND_COMBINER,
                map=_CutMap(Identity(), cuts),
                combine=self.combine,
                in_memory_combine=cuts is not _uncut,
            )
        return largest

    def _agree(
        self, expected: Results, rows: pa.Table, fault: tuple[str, str], role: str = "", **how: Any
    ) -> None:
        _expect_none(
            lambda: self.comparison.difference(expected, self._reduced(rows, **how)), fault, role
        )

    def _mapped(self, cuts: Cuts) -> Results:
        sources = [
            Source([chunk.rows.table], _CutMap(self.map, cuts, chunk.file, chunk.rows.masked))
            for chunk in self.sample
        ]
        outputs = self.outputs if self.reducing["reduce"] is None else None
        return _in_memory(run_job(sources, outputs, verbose=False))

    def _finished(self, mapped: Results) -> Results:
        return mapped if self.reducing["reduce"] is None else self._reduced(mapped[None])

    def _reduced(self, rows: pa.Table, **how: Any) -> Results:
        pair = from_packed(rows)
        return _in_memory(mapreduce(pair, self.outputs, verbose=False, **self.reducing, **how))


def _in_memory(result: Any) -> Results:
    datasets = result if isinstance(result, dict) else {None: result}
    return {name: read_whole(input_items(dataset, {})) for name, dataset in datasets.items()}


def _expect_none(
    difference: Callable[[], str | None], fault: tuple[str, str], role: str = ""
) -> None:
    finding, cause = fault[0].format(role), f"Likely cause: {fault[1]}"
    try:
        rows = difference()
    except OSError:
        raise
    except Exception as error:
        failure = f"The job then fails with {type(error).__name__}: {error}"
        raise CheckError(f"{finding}\n{failure}\n{cause}") from error
    if rows is not None:
        raise CheckError(f"{finding}\n{rows}\n{cause}")


@explains_arguments
def check(
    input: Any,
    map: Function | None = None,
    reduce: Function | None = None,
    *,
    rows: int = 10_000,
    vectorized_reduce: bool = False,
    combine: Function | bool | None = None,
    in_memory_combine: bool = False,
    sort_by: SortBy | None = None,
    input_format: str | InputFormat | None = None,
    backend_parameters: Mapping[str, Options] | None = None,
    verbose: bool = True,
    output: Path | Mapping[str, Path | None] | None = None,
    output_format: OutputFormats = None,
    mode: str = "error",
    checkpoint: Path | None = None,
) -> None:
    """Try a job on a sample, and raise `CheckError` if its result depends on how it is run.

    It finds a map that depends on its chunk, a vectorized reduce that mixes groups, a combiner
    that changes the result, and functions that do not repeat themselves. The error shows the first
    rows that differ and the likely cause. Row order and the rounding of floats do not count.

    It takes the arguments of `mapreduce`, runs in this thread, and leaves the output alone.
    `rows` is the size of the sample: the first rows at up to eight places in the input.
    """
    outputs = dict.fromkeys(output) if isinstance(output, Mapping) else None
    reducing: dict[str, Any] = {
        "reduce": reduce,
        "vectorized_reduce": vectorized_reduce,
        "sort_by": sort_by,
    }
    common = Common(input_format=input_format, backend_parameters=backend_parameters)
    sample = first_chunks(input_items(input, common), whole_number("rows", rows, least=1))
    if not sample:
        raise ValueError("The input has no rows, so there is nothing to try the job on.")
    tables = [chunk.rows.table for chunk in sample]
    with options(backend="serial", chunk_rows=_ALL_ROWS, reducers=1):
        # On no rows, this only refuses arguments that do not suit each other.
        combining: dict[str, Any] = {"combine": combine, "in_memory_combine": in_memory_combine}
        mapreduce(pa.table({}), outputs, lambda k, v: None, verbose=False, **reducing, **combining)
        step = as_map(map) if reduce is None else before_reduce(as_map(map))
        doubt = _Trials(
            sample, step, outputs, reducing, combine, Comparison.for_input(tables)
        ).run()
    if verbose:
        print(
            f"check found no fault on {sum(len(t) for t in tables):,} rows.{doubt}", file=sys.stderr
        )
