"""The arguments that all jobs share, turned into a job's description."""

import inspect
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import wraps
from itertools import permutations
from typing import Any, TypedDict, Unpack

import pandas as pd
import pyarrow as pa

from framemr.backends.choice import settings_for
from framemr.dataset import Dataset, location_of
from framemr.engine.job import Job, Output, Source
from framemr.engine.run import run
from framemr.engine.scout import Scout
from framemr.frames.keyval import KeyVal, keyval, to_packed
from framemr.inputs.input import Location
from framemr.jobs.neighbours import is_neighbour, neighbour_location, plain_table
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
    backend_parameters: Mapping[str, Any] | None
    verbose: bool
    mode: str
    checkpoint: Path | None


def explains_arguments[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Answers an unknown argument with the one that was probably meant."""
    known = inspect.signature(function).parameters

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        _refuse_unknown(kwargs, known, f"{function.__name__} has")
        return function(*args, **kwargs)

    return checked


def _refuse_unknown(given: Iterable[str], known: Collection[str], subject: str) -> None:
    for name in given:
        if name in known:
            continue
        hint = nearest("format" if "format" in name and "format" in known else name, known)
        if name in Options.__annotations__:
            hint = f"It is a setting: use options({name}=...)."
        raise TypeError(f"{subject} no argument {name!r}. {hint}")


def as_map(function: Function | Map | None, role: str = "map") -> Map:
    if function is None or isinstance(function, Map):
        return function or Identity()
    if isinstance(function, str | list):
        raise TypeError(
            f"{role} is a function, {role}(k, v). To group by columns use key_by({function!r})."
        )
    check_function(function, role)
    return FrameMap(function)


def input_items(input: Any, common: Common) -> list[Location | pa.Table]:
    """Lazy tables of other libraries are streamed into temporary datasets."""
    items = list(input) if isinstance(input, list | tuple) else [input]
    if not items:
        raise FileNotFoundError("The list of inputs is empty.")
    found = [_input_item(item, common) for item in items]
    if any(isinstance(item, pa.Table) and len(item) and not item.num_columns for item in found):
        raise ValueError("The input has rows but no columns. reset_index() makes one of its index.")
    return found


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
        if common.get("mode") == "append_new":
            raise ValueError(
                "mode='append_new' remembers input files, but this input is a "
                f"{type(item).__name__}. Give the paths of its files, or use mode='append'."
            )
        return neighbour_location(item, common.get("backend_parameters"))
    if isinstance(item, Iterator):
        raise TypeError("An input cannot be an iterator. For paths, use sorted(paths) or a glob.")
    raise TypeError(
        "An input is a path, a Dataset, a DataFrame or a list of these, not a "
        f"{type(item).__name__}. to_dfs(data) stores other data."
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
    planner: Callable[[Job, Scout], Job] | None = None,
    **common: Unpack[Common],
) -> Any:
    """The Dataset of the output, or a dict of them if `output` is a dict."""
    _refuse_unknown(common, Common.__annotations__, "There is")
    checkpoint = common.get("checkpoint")
    job = Job(
        sources=sources,
        outputs=_outputs(output, common.get("output_format"), common.get("mode", "error")),
        reducer=reducer,
        combiner=combiner,
        combine_each_call=combine_each_call,
        planner=planner,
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
    _refuse_overlap({name: os.fspath(path) for name, path in paths.items() if path is not None})
    return {
        name: Output(None if path is None else os.fspath(path), formats.get(name), mode)
        for name, path in paths.items()
    }


def _refuse_overlap(paths: Mapping[str, str]) -> None:
    folders = {name: os.path.join(os.path.abspath(path), "") for name, path in paths.items()}
    for outer, inner in permutations(folders, 2):
        if folders[inner].startswith(folders[outer]):
            raise ValueError(
                f"The output {inner!r} is, or lies inside, the output {outer!r}. Put them side by "
                "side."
            )
