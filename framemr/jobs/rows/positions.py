"""Where rows stand in the input, and the ranges that take them to their place in the output."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from framemr.engine.scout import Scout
from framemr.errors import LostDataError
from framemr.inputs.input import Piece
from framemr.steps.step import Chunk
from framemr.tables.layout import OWN_PREFIX, Key, with_keys

_RANGE = f"{OWN_PREFIX}range"
_MOST_RANGES = 2**16


def split_edges(scout: Scout) -> np.ndarray:
    """How many rows come before each split of the input, and how many there are in all."""
    values = scout.layout().val.schema
    cheapest = [column.name for column in values if pa.types.is_primitive(column.type)][:1]
    return np.cumsum([0, *scout.look("count", _count_rows, cheapest)])


def _count_rows(piece: Piece, tables: Iterator[pa.Table]) -> int:
    return sum(map(len, tables))


def row_numbers(chunk: Chunk, edges: np.ndarray) -> range:
    """The numbers of a chunk's rows in the whole input, however that was cut."""
    start = int(edges[chunk.split]) + chunk.offset
    rows = range(start, start + len(chunk.rows.table))
    if rows and rows.stop > edges[chunk.split + 1]:
        raise LostDataError(f"{chunk.file} changed while it was read. Run the job again.")
    return rows


def range_count(scout: Scout) -> int:
    """Enough for each to fit in memory, and to be about as large as a chunk where that is cheap."""
    budget, size = scout.budget, scout.size()
    return min(max(2 * size // budget.bucket, min(2 * size // budget.chunk, 1024), 1), _MOST_RANGES)


def in_ranges(table: pa.Table, ranges: np.ndarray) -> pa.Table:
    """Keyed by the range of each row. The earlier keys travel as values."""
    keyed = table.add_column(0, _RANGE, pa.array(ranges.astype(np.int32, copy=False)))
    return with_keys(keyed, [Key(_RANGE, _RANGE, False)])


def out_of_ranges(table: pa.Table, keys: Sequence[Key]) -> pa.Table:
    return with_keys(table.drop_columns(_RANGE), keys)
