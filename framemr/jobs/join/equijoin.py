"""`equijoin`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Unpack

import pandas as pd

from framemr.dataset import Dataset
from framemr.engine.job import Job, Source
from framemr.engine.scout import Scout
from framemr.jobs.arguments import Common, Path, as_map, input_items, run_job
from framemr.jobs.columns import column_names
from framemr.jobs.join.broadcast import broadcast
from framemr.jobs.join.kinds import KINDS, LEFT, RIGHT, SIDES, Kind
from framemr.jobs.join.shuffled import PairRows, ReduceBothSides
from framemr.jobs.join.sides import Keyed, ToShuffle
from framemr.jobs.records import before_reduce
from framemr.settings import one_of
from framemr.steps.functions import Function, check_function


def equijoin(
    left: Any,
    right: Any,
    output: Path | None = None,
    *,
    on: str | Sequence[str] | None = None,
    how: Literal["inner", "left", "right", "outer", "semi", "anti"] = "inner",
    map_left: Function | None = None,
    map_right: Function | None = None,
    reduce: Callable[[pd.DataFrame, pd.DataFrame, pd.DataFrame], Any] | None = None,
    **common: Unpack[Common],
) -> Dataset:
    """Join two inputs where their keys are equal. A key with a null matches nothing, as in SQL.

    The result has every pair of matching rows, in no set order, keyed by the join's keys. Other
    columns that both sides have are suffixed `_l` and `_r`.

    on: The key columns, which both sides have. Default: the sides' keys.
    how: "left", "right" and "outer" also keep the unmatched rows of these sides. "semi" gives the
        left rows that have a match, and "anti" those that have none.
    map_left, map_right: Maps that run first, to give a side its keys or the columns of `on`.
    reduce: `reduce(k, left, right)` is called, instead of making pairs, for each key that `how`
        keeps. A side that lacks the key is a frame without rows.

    With mode "append_new", the new files of `left` are joined with all of `right`.

    >>> import framemr as fm
    >>> orders = pd.DataFrame({"user": [1, 1, 2], "qty": [5, 6, 7]})
    >>> users = pd.DataFrame({"user": [1, 3], "name": ["Ann", "Cy"]})
    >>> fm.equijoin(orders, users, on="user").to_pandas()
       user  qty name
    0     1    5  Ann
    1     1    6  Ann
    """
    kind = KINDS[one_of("how", how, tuple(KINDS))]
    names = None if on is None else column_names(on)
    if reduce is not None:
        check_function(reduce, "reduce", ("k", "left", "right"))
    if common.get("mode") == "append_new" and kind.unmatched[RIGHT]:
        raise ValueError(
            f"mode='append_new' joins new left files with the whole right side, so how={how!r} "
            "would append unmatched right rows in every run. Use mode='overwrite'."
        )
    steps = [as_map(map_left, "map_left"), as_map(map_right, "map_right")]
    if names is None or "key" in names:
        steps = [before_reduce(step) for step in steps]
    maps = [Keyed(steps[side], names, side) for side in (LEFT, RIGHT)]
    sources = [
        Source(
            input_items(input, common),
            ToShuffle(step.map, names, step.side, kind, whole_groups=reduce is not None),
            whole=step.side == RIGHT,
            name=f"the {SIDES[step.side]} side",
        )
        for input, step in zip((left, right), maps, strict=True)
    ]
    result: Dataset = (
        run_job(sources, output, planner=partial(_plan, kind, maps), **common)
        if reduce is None
        else run_job(sources, output, reducer=ReduceBothSides(reduce, kind), **common)
    )
    return result


def _plan(kind: Kind, maps: list[Keyed], job: Job, scout: Scout) -> Job:
    shuffled = replace(job, reducer=PairRows(kind, scout.budget.chunk))
    return broadcast(job, scout, kind, maps) or shuffled
