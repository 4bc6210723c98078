"""The Dask groupby that brings each reduce task its blocks.

Dask groups block rows: one for each pair of map task and reduce task. It never sees users' columns,
for it would drop null keys, hash 1 and 1.0 apart and call functions on invented rows.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from framemr.shuffle.plan import Plan, Share

T = TypeVar("T")

KEEP_OBJECTS = {"dataframe.convert-string": False}
"""The Dask setting under which to build these frames, or receipts would be turned into text."""


def reduce_by_reference(
    plan: Plan, reduce: Callable[[Share, Sequence[int]], T], scheduler: Callable[..., Any]
) -> list[T]:
    """Within one process, where the number of a map task is enough to find its blocks."""
    tasks = range(len(plan.censuses))
    if len(plan.shares) <= 1:
        return [reduce(share, tasks) for share in plan.shares]
    import dask
    import dask.dataframe as dd

    labels = partition_labels(len(plan.shares))
    fed = [plan.shares_fed_by(task) for task in tasks]
    rows = block_rows(
        labels, np.concatenate(fed), np.repeat(tasks, [len(shares) for shares in fed])
    )

    def reduce_rows(number: int, rows: pd.DataFrame) -> T:
        return reduce(plan.shares[number], rows["map_task"].tolist())

    with dask.config.set(KEEP_OBJECTS):
        frame = dd.from_pandas(rows, npartitions=1, sort=False)
        results = grouped(frame, len(plan.shares), "tasks", reduce_rows).optimize()
    # Dask's expression cache outlives the job, and must not keep its blocks alive.
    try:
        return in_share_order(scheduler(results.__dask_graph__(), results.__dask_keys__()))
    finally:
        del reduce


def block_rows(labels: np.ndarray, shares: Any, map_tasks: Any, **payload: Any) -> pd.DataFrame:
    shares = np.asarray(shares, np.int64)
    numbers = {
        "label": labels[shares],
        "share": shares,
        "map_task": np.asarray(map_tasks, np.int64),
    }
    return pd.DataFrame(numbers | payload)


def partition_labels(count: int) -> np.ndarray:
    """For each reduce task, a number that Dask hashes to a partition of its own.

    Plain numbers leave a third of the partitions empty. Only the balance depends on this.
    """
    candidates = pd.DataFrame({"label": np.arange(count * 32, dtype=np.float64)})
    partitions = pd.util.hash_pandas_object(candidates, index=False).to_numpy() % np.uint64(count)
    labels = np.arange(count) + len(candidates)
    reached, first = np.unique(partitions, return_index=True)
    labels[reached] = first
    return labels


def grouped(frame: Any, count: int, method: str, reduce: Callable[[int, pd.DataFrame], Any]) -> Any:
    """A Dask frame with the result of `reduce` for each share, given its rows in input order."""
    shuffled = frame.shuffle(
        on="label",
        npartitions=count,
        shuffle_method=method,
        ignore_index=True,
        max_branch=count + 1,
    )
    meta = pd.DataFrame({"share": pd.Series(dtype=np.int64), "result": pd.Series(dtype=object)})
    return shuffled.groupby("label", group_keys=False).apply(_ReduceGroup(reduce), meta=meta)


@dataclass(frozen=True)
class _ReduceGroup:
    reduce: Callable[[int, pd.DataFrame], Any]
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __call__(self, rows: pd.DataFrame) -> pd.DataFrame:
        results = np.empty(min(len(rows), 1), object)
        if len(rows):
            results[0] = self.reduce(int(rows["share"].iloc[0]), rows.sort_values("map_task"))
        return pd.DataFrame({"share": rows["share"].to_numpy()[:1], "result": results})

    def __dask_tokenize__(self) -> str:
        return self.token


def in_share_order(partitions: Sequence[pd.DataFrame]) -> list[Any]:
    found = {share: result for rows in partitions if len(rows) for share, result in rows.to_numpy()}
    return [found[share] for share in sorted(found)]
