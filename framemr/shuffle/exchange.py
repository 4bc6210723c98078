"""The Dask groupby that brings each reduce task its blocks.

Dask groups block rows: one for each pair of map task and reduce task. It never sees users' columns,
for it would drop null keys, hash 1 and 1.0 apart and call functions on invented rows.
"""

import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from framemr.shuffle.blocks import Block, MemoryBlock
from framemr.shuffle.plan import Share

KEEP_OBJECTS = {"dataframe.convert-string": False}
"""The Dask setting under which to build these frames, or blocks would be turned into text."""


def by_reference(shares: Sequence[Share], every: Sequence[Block]) -> list[list[Block]]:
    """The blocks of each share, within one process, where a block's number is enough to find it."""
    import dask
    import dask.dataframe as dd

    starts, stops = np.array([(share.start, share.stop) for share in shares]).T
    fed = np.array([block.row_edges[stops] > block.row_edges[starts] for block in every])
    numbers, share_numbers = np.nonzero(fed)
    rows = _block_rows(share_numbers, share_numbers, numbers, numbers)
    with dask.config.set(KEEP_OBJECTS):
        groups = _grouped(dd.from_pandas(rows, npartitions=1, sort=False)).compute(scheduler="sync")
    return [[every[number] for number in held] for held in groups.sort_values("share")["held"]]


def rows_of_map_task(
    task: int, blocks: Sequence[MemoryBlock], shares: Sequence[Share], labels: np.ndarray
) -> pd.DataFrame:
    """The block rows that carry a map task's rows to other processes."""
    pieces = {}
    for share in shares:
        span = share.start, share.stop
        if own := [block.only(*span) for block in blocks if block.rows(*span)]:
            pieces[share.number] = pickle.dumps(own, protocol=5)
    numbers = np.fromiter(pieces, np.int64)
    # A large type, or Dask could not sort over 2 GB of them.
    held = pd.arrays.ArrowExtensionArray(pa.array(pieces.values(), pa.large_binary()))
    return _block_rows(labels[numbers], numbers, np.full(len(numbers), task), held)


def arrived_blocks(held: list[bytes]) -> list[MemoryBlock]:
    return [block for own in held for block in pickle.loads(own)]


def between_workers(rows: Sequence[Any], count: int) -> list[Any]:
    """From delayed `rows_of_map_task`, delayed frames of `share` and `held` (`arrived_blocks`)."""
    import dask
    import dask.dataframe as dd

    meta = rows_of_map_task(0, [], [], np.empty(0, np.int64))
    with dask.config.set(KEEP_OBJECTS):
        frame = dd.from_delayed(rows, meta, verify_meta=False)
        frame = frame.shuffle("label", npartitions=count, shuffle_method="p2p", ignore_index=True)
        return list(_grouped(frame).to_delayed())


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


def _block_rows(labels: Any, shares: Any, order: Any, held: Any) -> pd.DataFrame:
    return pd.DataFrame({"label": labels, "share": shares, "order": order, "held": held})


def _grouped(frame: Any) -> Any:
    """A row for each share, with a list of what its block rows held, in input order."""
    meta = pd.DataFrame({"share": pd.Series(dtype=np.int64), "held": pd.Series(dtype=object)})
    return frame.groupby("label", group_keys=False).apply(_in_input_order, meta=meta)


def _in_input_order(rows: pd.DataFrame) -> pd.DataFrame:
    cells = rows["held"].tolist()
    held = [cells[row] for row in np.argsort(rows["order"].to_numpy())]
    return pd.DataFrame({"share": rows["share"].to_numpy()[:1], "held": [held][: len(rows)]})
