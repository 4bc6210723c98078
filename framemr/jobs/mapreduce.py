"""`mapreduce`."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any, NoReturn, Unpack, overload

from framemr.dataset import Dataset
from framemr.engine.job import Source
from framemr.jobs.aggregate import Aggregate
from framemr.jobs.arguments import Common, OutputFormats, Path, as_map, input_items, run_job
from framemr.settings import Options
from framemr.steps.functions import Function, PerKeyReducer, VectorizedReducer, check_function
from framemr.steps.step import Reducer
from framemr.tables.grouping import Order, SortBy, parse_order
from io_formats import InputFormat
from io_formats.errors import nearest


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
    sort_by: SortBy | None = None,
    **common: Unpack[Common],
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
    sort_by: SortBy | None = None,
    **common: Unpack[Common],
) -> dict[str, Dataset]: ...


def mapreduce(  # type: ignore[misc]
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
    backend_parameters: Mapping[str, Options] | None = None,
    verbose: bool = True,
    sort_by: SortBy | None = None,
    mode: str = "error",
    checkpoint: Path | None = None,
    **unknown: NoReturn,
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
        partial groups before the shuffle.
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
    for name in unknown:
        _refuse_argument(name)
    if reduce is None:
        given = {"combine": combine, "sort_by": sort_by, "in_memory_combine": in_memory_combine}
        for name in (
            name for name, value in given.items() if value is not None and value is not False
        ):
            raise ValueError(f"{name} needs a reduce function.")
    order = () if sort_by is None else parse_order(sort_by, "sort_by")
    reducer = None if reduce is None else _reducer(reduce, "reduce", vectorized_reduce, order)
    combiner = reducer.combiner if reducer else None
    if (
        combine is not None
        and combine is not False
        and not (combine is True and isinstance(reduce, Reducer))
    ):
        combiner = _frame_reducer(
            reduce if combine is True else combine, "combine", vectorized_reduce, order
        )
    if in_memory_combine and combiner is None and not isinstance(reduce, Aggregate):
        raise ValueError("in_memory_combine needs a combiner. Add combine=True to use the reduce.")
    common = Common(
        input_format=input_format,
        output_format=output_format,
        backend_parameters=backend_parameters,
        verbose=verbose,
        mode=mode,
        checkpoint=checkpoint,
    )
    step = as_map(map)
    result: Dataset = run_job(
        [Source(input_items(input, common), step)],
        output,
        reducer=reducer,
        combiner=combiner,
        combine_each_call=in_memory_combine,
        **common,
    )
    return result


def _reducer(function: Any, role: str, vectorized: bool, order: tuple[Order, ...]) -> Reducer:
    if isinstance(function, Aggregate):
        return function.in_order(order)
    return _frame_reducer(function, role, vectorized, order)


def _frame_reducer(function: Any, role: str, vectorized: bool, order: tuple[Order, ...]) -> Reducer:
    check_function(function, role)
    many = vectorized or getattr(function, "takes_many_groups", False)
    return (VectorizedReducer if many else PerKeyReducer)(function, order, role)


def _refuse_argument(name: str) -> NoReturn:
    if name in Options.__annotations__:
        hint = f"It is a setting: use options({name}=...) or backend_parameters."
    else:
        hint = nearest(name, list(inspect.signature(mapreduce).parameters)[:-1])
    raise TypeError(f"mapreduce has no argument {name!r}. {hint}")
