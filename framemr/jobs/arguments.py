"""The arguments that all jobs share, turned into a job's description."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

import pandas as pd
import pyarrow as pa

from framemr.backends.choice import settings_for
from framemr.dataset import Dataset, location_of
from framemr.engine.job import Job, Output, Source
from framemr.engine.run import run
from framemr.frames.keyval import KeyVal, keyval, to_packed
from framemr.inputs.input import Location
from framemr.jobs.neighbours import is_neighbour, plain_table, store_neighbour
from framemr.settings import Options
from framemr.steps.functions import FrameMap, Function, check_function
from framemr.steps.step import Identity, Map, Reducer
from io_formats import InputFormat, OutputFormat
from io_formats.errors import nearest

Path = str | os.PathLike[str]
OutputFormats = str | OutputFormat | Mapping[str, str | OutputFormat] | None


class Common(TypedDict, total=False):
    """The arguments of `mapreduce` that every helper takes too."""

    input_format: str | InputFormat | None
    output_format: OutputFormats
    backend_parameters: Mapping[str, Options] | None
    verbose: bool
    mode: str
    checkpoint: Path | None


def as_map(function: Function | Map | None, role: str = "map") -> Map:
    if function is None or isinstance(function, Map):
        return function or Identity()
    check_function(function, role)
    return FrameMap(function)


def input_items(input: Any, common: Common) -> list[Location | pa.Table]:
    """Lazy tables of other libraries are streamed into temporary datasets."""
    items = list(input) if isinstance(input, list | tuple) else [input]
    if not items:
        raise FileNotFoundError("The list of inputs is empty.")
    return [_input_item(item, common) for item in items]


def _input_item(item: Any, common: Common) -> Location | pa.Table:
    format = common.get("input_format")
    if isinstance(item, Dataset):
        location = location_of(item)
        # A format that is given for the paths beside it does not fit a Dataset of another kind.
        if isinstance(format, InputFormat) and format.name == getattr(
            location.format, "name", None
        ):
            return Location(location.path, format, location.storage_options, item)
        return location
    if isinstance(item, str | os.PathLike):
        return Location(os.fspath(item), format, _storage_options(common))
    if isinstance(item, pa.Table | pa.RecordBatch):
        return plain_table(pa.table(item))
    if isinstance(item, pd.DataFrame | pd.Series | KeyVal):
        return to_packed(keyval(item))
    if is_neighbour(item):
        return store_neighbour(item, common.get("backend_parameters"))
    raise TypeError(
        f"An input is a path, a Dataset, a DataFrame or a list of these, not a {type(item).__name__}. "
        "to_dfs(data) stores other data."
    )


def _storage_options(common: Common) -> Mapping[str, Any] | None:
    return settings_for(common.get("backend_parameters")).storage_options


def run_job(
    sources: Sequence[Source],
    output: Path | Mapping[str, Path | None] | None,
    *,
    reducer: Reducer | None = None,
    combiner: Reducer | None = None,
    combine_each_call: bool = False,
    **common: Unpack[Common],
) -> Any:
    """The Dataset of the output, or a dict of them if `output` is a dict."""
    for name in common:
        if name not in Common.__annotations__:
            raise TypeError(
                f"There is no argument {name!r}. {nearest(name, Common.__annotations__)}"
            )
    checkpoint = common.get("checkpoint")
    job = Job(
        sources=sources,
        outputs=_outputs(output, common.get("output_format"), common.get("mode", "error")),
        reducer=reducer,
        combiner=combiner,
        combine_each_call=combine_each_call,
        parameters=common.get("backend_parameters"),
        verbose=common.get("verbose", True),
        checkpoint=None if checkpoint is None else os.fspath(checkpoint),
    )
    datasets = run(job)
    return datasets if isinstance(output, Mapping) else datasets[None]


def _outputs(output: Any, format: OutputFormats, mode: str) -> dict[str | None, Output]:
    paths: Mapping[Any, Any] = output if isinstance(output, Mapping) else {None: output}
    formats: Mapping[Any, Any] = (
        format if isinstance(format, Mapping) else dict.fromkeys(paths, format)
    )
    if not paths or (
        isinstance(output, Mapping) and not all(isinstance(name, str) for name in paths)
    ):
        raise TypeError("A dict of outputs maps names to paths, such as {'good': 'out.parquet'}.")
    for name in formats.keys() - paths.keys():
        raise ValueError(f"output_format names {name!r}, which is not in the dict of outputs.")
    for path in paths.values():
        if not isinstance(path, str | os.PathLike | None):
            hint = " Name your function, as in map=f." if callable(path) else ""
            raise TypeError(f"An output is a path or None, not a {type(path).__name__}.{hint}")
    return {
        name: Output(None if path is None else os.fspath(path), formats.get(name), mode)
        for name, path in paths.items()
    }
