"""`to_dfs` and `from_dfs`: between memory and datasets."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from framemr.backends.local import LocalBackend
from framemr.dataset import Dataset
from framemr.engine.job import Source
from framemr.engine.reading import ReadTask, pieces_of, until_guesses_hold
from framemr.frames.keyval import KeyVal, from_packed, keyval
from framemr.inputs.input import Input, Location, list_items
from framemr.inputs.streaming import BATCH_BYTES
from framemr.jobs.arguments import Common, Path, explains_arguments, input_items, run_job
from framemr.jobs.neighbours import is_neighbour
from framemr.reporting.progress import Progress
from framemr.settings import Settings, current
from framemr.tables.layout import concat
from io_formats import InputFormat, OutputFormat, Report


@explains_arguments
def to_dfs(
    data: Any,
    output: Path | None = None,
    format: str | OutputFormat | None = None,
    *,
    mode: str = "error",
) -> Dataset:
    """Store a keyval, or anything that `keyval` takes, as a Dataset; by default a temporary one.

    `output`, `format` and `mode` are as `output`, `output_format` and `mode` of `mapreduce`.

    >>> from_dfs(to_dfs([1, 2, 3])).val["val"].tolist()
    [1, 2, 3]
    """
    stored = data if isinstance(data, Dataset | pa.Table) or is_neighbour(data) else keyval(data)
    sources = [Source(input_items(stored, Common(mode=mode)))]
    dataset: Dataset = run_job(sources, output, output_format=format, mode=mode, verbose=False)
    return dataset


@explains_arguments
def from_dfs(input: Any, format: str | InputFormat | None = None) -> KeyVal:
    """All rows of any input of `mapreduce`, in order, as a keyval in memory.

    `format` is as `input_format` of `mapreduce`. Only the native format gives keys.
    """
    return from_packed(read_whole(input_items(input, Common(input_format=format))))


def read_whole(items: Sequence[Location | pa.Table]) -> pa.Table:
    """The rows end in this process, so its own threads read them, whatever the backend."""
    settings = current()
    name = "serial" if settings.backend == "serial" else "local"
    backend = LocalBackend(Settings(name, settings.workers, retries=settings.retries))
    progress = Progress(verbose=False)

    def read_all(inputs: Sequence[Input], tasks: list[ReadTask]) -> pa.Table:
        (input,) = inputs

        def read(task: ReadTask) -> list[tuple[Report, list[pa.Table]]]:
            reports = [Report() for _ in task.pieces]
            return [
                (r, list(input.read(p, r, BATCH_BYTES)))
                for p, r in zip(task.pieces, reports, strict=True)
            ]

        with progress.stage("read") as watch:
            found = [entry for entries in backend.run(watch, read, tasks) for entry in entries]
        pieces = pieces_of(0, tasks)
        input.conclude(pieces, [report for report, _ in found])
        named = [
            (t, str(p.split.file))
            for p, (_, tables) in zip(pieces, found, strict=True)
            for t in tables
        ]
        return concat(*zip(*named, strict=True)) if named else input.layouts[0].empty_table()

    return until_guesses_hold(read_all, [Input.of(list_items(items))], backend, progress, False)
