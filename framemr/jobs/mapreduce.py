"""`mapreduce`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, overload

from framemr.dataset import Dataset
from framemr.engine.job import Source
from framemr.jobs.aggregate import Aggregate
from framemr.jobs.arguments import (
    Common,
    OutputFormats,
    Path,
    as_map,
    explains_arguments,
    input_items,
    run_job,
)
from framemr.jobs.records import PerKey, before_reduce
from framemr.steps.functions import Function, PerKeyReducer, VectorizedReducer, check_function
from framemr.steps.step import Reducer
from framemr.tables.grouping import Order, SortBy, parse_order
from io_formats import InputFormat


@overload
def mapreduce(
    input: Any,
    output: Path | None = None,
    map: Function | None = None,
    reduce: Function | None = None,
    *,
    vectorized_reduce: bool = False,
    combine: Function | bool | None = None,
    in_memory_combine: bool = False,
    input_format: str | InputFormat | None = None,
    output_format: OutputFormats = None,
    backend_parameters: Mapping[str, Any] | None = None,
    verbose: bool = True,
    sort_by: SortBy | None = None,
    mode: str = "error",
    checkpoint: Path | None = None,
) -> Dataset: ...


@overload
def mapreduce(
    input: Any,
    output: Mapping[str, Path | None],
    map: Function | None = None,
    reduce: Function | None = None,
    *,
    vectorized_reduce: bool = False,
    combine: Function | bool | None = None,
    in_memory_combine: bool = False,
    input_format: str | InputFormat | None = None,
    output_format: OutputFormats = None,
    backend_parameters: Mapping[str, Any] | None = None,
    verbose: bool = True,
    sort_by: SortBy | None = None,
    mode: str = "error",
    checkpoint: Path | None = None,
) -> dict[str, Dataset]: ...


@explains_arguments
def mapreduce(
    input: Any,
    output: Path | Mapping[str, Path | None] | None = None,
    map: Function | None = None,
    reduce: Function | None = None,
    *,
    vectorized_reduce: bool = False,
    combine: Function | bool | None = None,
    in_memory_combine: bool = False,
    input_format: str | InputFormat | None = None,
    output_format: OutputFormats = None,
    backend_parameters: Mapping[str, Any] | None = None,
    verbose: bool = True,
    sort_by: SortBy | None = None,
    mode: str = "error",
    checkpoint: Path | None = None,
) -> Dataset | dict[str, Dataset]:
    """Run `map` on chunks of `input` and `reduce` on each key's rows, and store the result.

    input: A file, folder, glob or URL; a Dataset; a DataFrame; or a list of these.
    output: None for a temporary dataset; a name with a format's suffix for one file; any other
        path for a folder of parts; a dict of names to paths for use with `route`.
    map: `map(k, v)` gets DataFrame chunks; `k` is None if the input has no keys. It returns a
        `keyval`, a bare value or None.
    reduce: `reduce(k, v)` is called once per key, with a one-row `k` and all that key's rows.
    vectorized_reduce: Call `reduce` and `combine` with many whole groups at once; see `groups`.
    combine: Shaped like `reduce`, or True for `reduce` itself. It runs zero or more times on
        partial groups before the shuffle. False switches off the one that `aggregate` brings.
    in_memory_combine: Also combine the result of each map call at once.
    input_format, output_format: A name or a format object. By default the suffix decides, else
        native. With a dict of outputs, `output_format` may be a dict too.
    backend_parameters: `options` for this job, by backend: `{"local": {"reducers": 15}}`.
    verbose: Show progress and a summary on stderr once a job takes a while.
    sort_by: The order of rows inside each group: a column, a list, or `{"ts": "desc"}`.
    mode: "error", "overwrite", "append", "append_new" or "overwrite_partitions".
    checkpoint: A folder for finished tasks; after a crash the same call redoes only the rest.

    >>> import framemr as fm
    >>> counts = fm.mapreduce(fm.to_dfs(["a", "b", "a"]), map=lambda k, v: fm.keyval(v, 1),
    ...                       reduce=lambda k, v: v["val"].sum())
    >>> sorted(counts.to_pandas().itertuples(index=False, name=None))
    [('a', 2), ('b', 1)]
    """
    order = () if sort_by is None else parse_order(sort_by, "sort_by")
    step = as_map(map)
    reducer: Reducer | None = None
    combiner: Reducer | None = None
    if reduce is None:
        given = {"combine": combine, "sort_by": order, "in_memory_combine": in_memory_combine}
        for name in filter(given.get, given):
            hint = " To order all rows, use sort(input, by=...)." if name == "sort_by" else ""
            raise ValueError(f"{name} needs a reduce function.{hint}")
    elif isinstance(reduce, Aggregate):
        reducer = replace(reduce, order=order, columns_vary=step.runs_python)
        combiner = None if combine is False else reducer.combiner
    else:
        reducer = _reducer(reduce, "reduce", vectorized_reduce, order)
        combine = reduce if combine is True else combine
        if in_memory_combine and not combine:
            raise ValueError("in_memory_combine needs a combiner; combine=True uses the reduce.")
    if not isinstance(combine, bool | None):
        combiner = _reducer(combine, "combine", vectorized_reduce, order)
    common = Common(
        input_format=input_format,
        output_format=output_format,
        backend_parameters=backend_parameters,
        verbose=verbose,
        mode=mode,
        checkpoint=checkpoint,
    )
    result: Dataset = run_job(
        [Source(input_items(input, common), before_reduce(step) if reducer else step)],
        output,
        reducer=reducer,
        combiner=combiner,
        combine_each_call=in_memory_combine,
        **common,
    )
    return result


def _reducer(function: Any, role: str, vectorized: bool, order: tuple[Order, ...]) -> Reducer:
    if isinstance(function, PerKey):
        return replace(function, order=order, role=role)
    if isinstance(function, str | Mapping) or any(function is f for f in (sum, min, max)):
        raise TypeError(
            f"{role} is a function, {role}(k, v). For sums and their kin use "
            "reduce=aggregate(total=('column', 'sum'))."
        )
    check_function(function, role)
    many = vectorized or isinstance(function, Aggregate)
    return (VectorizedReducer if many else PerKeyReducer)(function, order, role)
