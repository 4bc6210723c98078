"""A job from start to commit."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import pyarrow as pa

from framemr.backends.backend import Backend, Place
from framemr.backends.choice import open_backend
from framemr.backends.failure import FunctionFailed
from framemr.dataset import Dataset
from framemr.engine.checkpoint import Checkpoint
from framemr.engine.job import Job
from framemr.engine.reading import pieces_of
from framemr.engine.receipt import Receipt
from framemr.engine.stages import Mapped, Stages
from framemr.inputs.input import Input, Listed, list_items
from framemr.reporting.progress import Progress
from framemr.reporting.stats import Stats, job_stats
from framemr.reporting.tally import Tally
from framemr.steps.caller import pack_step
from framemr.steps.functions import PerKeyReducer
from framemr.storage.destination import Destination
from framemr.storage.scratch import Scratch
from io_formats import InputFormat


def run(job: Job) -> dict[str | None, Dataset]:
    """The job's outputs by name. Nothing is committed until all are written."""
    try:
        return _run(job)
    except FunctionFailed as failure:
        error = failure.__cause__
    assert error is not None
    try:
        raise error
    finally:
        del error


def _run(job: Job) -> dict[str | None, Dataset]:
    progress = Progress(job.verbose)
    with open_backend(job.parameters) as backend, ExitStack() as entered:
        settings = backend.settings
        if job.reducer is not None and job.reducer.runs_python:
            pack_step(job.reducer, "reduce")  # Rather now than after all the maps.
        scratches, destinations = {}, {}
        for name, output in job.outputs.items():
            if (path := output.path) is None:
                scratches[name] = Scratch(settings.temp_dir, settings.storage_options)
                path = f"{scratches[name].url}/dataset"
            destination = Destination(
                path,
                output.format,
                output.mode,
                settings.storage_options,
                temporary=name in scratches,
            )
            destinations[name] = entered.enter_context(destination)
        checkpoint = Checkpoint(job, settings, backend.name)
        places = [
            Place("temp_dir" if name in scratches else "output", own.staging.fs, own.staging.path)
            for name, own in destinations.items()
        ]
        inputs = _plan_inputs(job, backend, destinations, [*places, *checkpoint.places()])
        mapped, reduced = Stages(job, backend, progress, destinations, checkpoint).run(inputs)
        last = mapped.receipts if reduced is None else reduced

        def in_parallel(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
            with progress.stage("finish") as watch:
                return backend.run(watch, function, list(items))

        for name, destination in destinations.items():
            destination.prepare([r.written[name] for r in last if name in r.written], in_parallel)
        read = _conclude(mapped)
        stored = {name: destination.commit() for name, destination in destinations.items()}
        checkpoint.remove()
    stats = _stats(job, backend, progress, read, mapped, reduced)
    progress.say(str(stats))
    job_id = uuid.uuid4().hex[:12]
    return {
        name: Dataset(stored[name], job_id, stats, settings.storage_options, scratches.get(name))
        for name in job.outputs
    }


def _plan_inputs(
    job: Job,
    backend: Backend,
    destinations: dict[str | None, Destination],
    places: list[Place],
) -> list[Input]:
    listed = [list_items(source.items) for source in job.sources]
    on_disk = [item for own in listed for item in own if isinstance(item, Listed)]
    for item in on_disk:
        _check_bad_lines(item.format, destinations.values())
    only_new = any(output.mode == "append_new" for output in job.outputs.values())
    remembered = [
        item
        for source, own in zip(job.sources, listed, strict=True)
        if not (only_new and source.whole)
        for item in own
    ]
    files = [file for item in remembered if isinstance(item, Listed) for file in item.files]
    if only_new and any(isinstance(item, pa.Table) for item in remembered):
        raise ValueError("mode='append_new' remembers input files, but this input is in memory.")
    taken = [
        {str(file) for file in destination.take_in(files)} for destination in destinations.values()
    ]
    if any(names != taken[0] for names in taken):
        raise ValueError(
            "With mode='append_new' all outputs must have taken in the same files, but "
            f"only some have {min(set.union(*taken) - set.intersection(*taken))}. Run the job "
            "for the outputs that lack it first."
        )
    places = [*(Place("input", item.files[0].fs, item.files[0].path) for item in on_disk), *places]
    backend.check_reach(places, ([s.map for s in job.sources], job.reducer, job.combiner))
    needed = (
        job.reducer.columns
        if job.reducer and not (job.combiner and job.combiner.runs_python)
        else None
    )
    inputs = []
    for source, own in zip(job.sources, listed, strict=True):
        new = [
            Listed(item.format, [file for file in item.files if str(file) in taken[0]])
            if isinstance(item, Listed) and not source.whole
            else item
            for item in own
        ]
        inputs.append(Input.of(new).narrowed(source.map.reads(needed)))
    return inputs


def _check_bad_lines(format: InputFormat, destinations: Iterable[Destination]) -> None:
    path = getattr(format, "on_bad_lines", "error")
    if path not in ("error", "skip") and any(own.holds(path) for own in destinations):
        raise ValueError(
            "on_bad_lines names a file of the job's output, where the commit would replace it. "
            "Give it a path outside."
        )


def _conclude(mapped: Mapped) -> list[dict[str, Any]]:
    read = []
    for source, input in enumerate(mapped.inputs):
        own = (
            r
            for task, r in zip(mapped.tasks, mapped.receipts, strict=False)
            if task.source == source
        )
        reports = [report for receipt in own for report in receipt.reports]
        read += input.conclude(pieces_of(source, mapped.tasks), reports)
    return read


def _stats(
    job: Job,
    backend: Backend,
    progress: Progress,
    read: list[dict[str, Any]],
    mapped: Mapped,
    reduced: list[Receipt] | None,
) -> Stats:
    tallies = {"map": (len(mapped.tasks), Tally.sum(receipt.tally for receipt in mapped.receipts))}
    if reduced is not None:
        tallies["reduce"] = len(reduced), Tally.sum(receipt.tally for receipt in reduced)
    reducer = job.reducer
    return job_stats(
        {
            "backend": backend.name,
            "workers": backend.workers,
            "seconds": progress.seconds,
            "inputs": read,
        },
        tallies,
        per_key=isinstance(reducer, PerKeyReducer),
        could_combine=reducer is not None and reducer.runs_python and job.combiner is None,
    )
