"""Reading an input in the caller's own thread, table by table."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from framemr.inputs.input import Input, Location, list_items
from io_formats import Report

SPLIT_BYTES = 128 * 2**20
BATCH_BYTES = 16 * 2**20


def settled(items: Sequence[Location | pa.Table]) -> Input:
    """The input with no guess left, since rows that were handed out cannot be taken back."""
    input = Input.of(list_items(items))
    while input.guessing:
        pieces = input.pieces(SPLIT_BYTES)
        input = input.revised(pieces, [input.survey(piece, BATCH_BYTES) for piece in pieces])
    return input


def stream(input: Input) -> Iterator[pa.Table]:
    for piece in input.pieces(SPLIT_BYTES):
        yield from input.read(piece, Report(), BATCH_BYTES)
