"""The rows that a job is tried on."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from framemr.backends.local import LocalBackend
from framemr.engine.reading import until_guesses_hold
from framemr.inputs.input import Input, Location, Piece, list_items
from framemr.reporting.progress import Progress
from framemr.settings import Settings
from framemr.steps.step import Chunk, Rows, masked_columns
from framemr.tables.arrays import take
from io_formats import Report

_PLACES = 8
_MOST_SPLITS = 64
_BATCH_BYTES = 2**22
_MOST_GROUPS = 100


def first_chunks(items: Sequence[Location | pa.Table], rows: int) -> list[Chunk]:
    """The first rows of several splits all over the input, `rows` in all at most, in order."""

    def read(inputs: Sequence[Input], _: Any) -> list[Chunk]:
        (input,) = inputs
        pieces = input.pieces(max(input.stored_bytes // _PLACES, _BATCH_BYTES))
        spread = np.linspace(0, len(pieces) - 1, min(len(pieces), _PLACES)).astype(int).tolist()
        chunks, left = [], rows
        for done, number in enumerate(dict.fromkeys([*spread, *range(len(pieces))])):
            if not left or done == _MOST_SPLITS:
                break
            if chunk := _head(input, pieces[number], -(-left // max(len(spread) - done, 1))):
                chunks.append(chunk)
                left -= len(chunk.rows.table)
        return sorted(chunks, key=lambda chunk: chunk.split)

    inputs = [Input.of(list_items(items))]
    backend = LocalBackend(Settings("serial"))
    return until_guesses_hold(read, inputs, backend, Progress(verbose=False), False)


def _head(input: Input, piece: Piece, rows: int) -> Chunk | None:
    held: list[pa.Table] = []
    tables: Any = input.read(piece, Report(), _BATCH_BYTES)
    with closing(tables):
        while sum(map(len, held)) < rows and (table := next(tables, None)) is not None:
            held.append(table)
    if not held:
        return None
    head = Rows(pa.concat_tables(held).slice(0, rows), masked_columns(input.layouts[piece.scan]))
    return Chunk([head], piece.file, piece.number)


def telling_groups(table: pa.Table) -> tuple[pa.Table, np.ndarray]:
    """The largest groups and some others of all sizes, and each row's position in its group.

    The first rows of all groups come first, then the second ones, so that one cut parts them all.
    """
    ids = Rows(table).ids.values
    by_size = np.argsort(-np.bincount(ids), kind="stable")
    others = np.linspace(0, len(by_size) - 1, _MOST_GROUPS // 2).astype(int)
    rows = np.flatnonzero(np.isin(ids, [*by_size[: _MOST_GROUPS // 2], *by_size[others]]))
    positions = pd.Series(rows).groupby(ids[rows]).cumcount().to_numpy()
    order = np.argsort(positions, kind="stable")
    return take(table, rows[order]), positions[order]
