"""Users' pandas functions as steps. Only here do rows become frames."""

import dis
import inspect
import sys
from annotationlib import Format
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise, repeat
from types import FunctionType
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from framemr.backends.failure import FunctionFailed
from framemr.context import Call, current_call
from framemr.frames.collector import Collector
from framemr.frames.convert import to_frame, writable
from framemr.frames.keyval import to_packed
from framemr.frames.returns import by_output, pair_for_chunk
from framemr.steps.step import Chunk, ChunkRows, Map, Reducer, Result, Rows
from framemr.tables.arrays import take
from framemr.tables.grouping import Order, group_rows, order_codes
from framemr.tables.keys import describe_key
from framemr.tables.layout import key_table, keys_of, value_table

Function = Callable[[Any, Any], Any]

_OF_VARIABLES = frozenset({*dis.haslocal, *dis.hasfree})
_SEES_LOCALS = frozenset(
    {
        "locals",
        "vars",
        "eval",
        "exec",
        "query",
        "breakpoint",
        "set_trace",
        "currentframe",
        "_getframe",
    }
)


def check_function(function: Any, role: str, arguments: Sequence[str] = ("k", "v")) -> None:
    wanted = f"{role}({', '.join(arguments)})"
    if not callable(function):
        raise TypeError(f"{role} must be a function, {wanted}, not a {type(function).__name__}.")
    try:
        # As text, for annotations may name what only a type checker imports.
        signature = inspect.signature(function, annotation_format=Format.STRING)
    except ValueError:
        return
    try:
        signature.bind(*arguments)
    except TypeError:
        name = getattr(function, "__name__", "the function")
        raise TypeError(f"framemr calls {wanted}, but {name} takes {signature}.") from None


@contextmanager
def blamed(where: Callable[[], str]) -> Iterator[None]:
    """Around a user's function and the reading of its result."""
    try:
        yield
    except (Exception, SystemExit) as error:
        error.add_note(f"Raised in {where()}.")
        # The user's own frame, not this one, should end the way down to it.
        trace = error.__traceback__
        raise FunctionFailed from error.with_traceback(trace and trace.tb_next)


def this_call() -> Call:
    return current_call.get() or Call()


def frames_of(rows: Rows) -> tuple[pd.DataFrame | None, pd.DataFrame]:
    """Keys and values on Arrow's memory; give a function `writable` views of them."""
    keys = keys_of(rows.table.schema)
    masked_keys = [key.name for key in keys if key.column in rows.masked]
    key = to_frame(key_table(rows.table), masked_keys) if keys else None
    return key, to_frame(value_table(rows.table), rows.masked)


def _results(returned: Any, rows: Rows, key_names: Sequence[str] = ()) -> list[Result]:
    return [
        Result(to_packed(pair_for_chunk(value, key_names), rows.table.schema), output)
        for output, value in by_output(returned)
    ]


@dataclass(frozen=True)
class FrameMap(Map):
    function: Function
    runs_python = True

    def apply(self, chunk: Chunk) -> list[Result]:
        key, val = frames_of(chunk.rows)
        this_call().many_keys = True
        with blamed(lambda: "the map" + (f" of {chunk.file}" if chunk.file else "")):
            returned = self.function(None if key is None else writable(key), writable(val))
            return _results(returned, chunk.rows)


@dataclass(frozen=True)
class GroupReducer(Reducer):
    """Gives its calls consecutive groups, with rows in `order` and otherwise in input order."""

    function: Function
    order: Sequence[Order] = ()
    role: str = "reduce"
    runs_python = True

    def chunks(self, sides: Sequence[Rows], chunk_rows: ChunkRows) -> Iterator[Chunk]:
        (rows,) = sides
        table = rows.table
        within = order_codes(value_table(table), self.order) if self.order else None
        order, starts = group_rows(rows.codes, within)
        row_bytes = table.nbytes / len(table)
        if order is not None:
            table = take(table, order)
        edges = np.append(starts, len(table))
        for first, stop in group_spans(edges, lambda: chunk_rows(row_bytes)):
            offset = edges[first]
            part = table.slice(offset, edges[stop] - offset)
            yield Chunk([Rows(part, rows.masked, starts[first:stop] - offset)])


def group_spans(edges: np.ndarray, most_rows: Callable[[], int]) -> Iterator[tuple[int, int]]:
    """Runs of groups that keep to a number of rows, except for one larger group on its own."""
    first = 0
    while first < len(edges) - 1:
        stop = int(np.searchsorted(edges, edges[first] + most_rows(), side="right")) - 1
        yield first, (first := max(stop, first + 1))


class VectorizedReducer(GroupReducer):
    def apply(self, chunk: Chunk) -> list[Result]:
        rows = chunk.rows
        key, val = frames_of(rows)
        assert key is not None and rows.starts is not None
        call = this_call()
        call.many_keys, call.keys, call.starts = True, writable(key), rows.starts
        first, others = key_table(rows.table), len(rows.starts) - 1
        with blamed(lambda: f"the {self.role} of key {describe_key(first)} and {others:,} more"):
            return _results(self.function(call.keys, writable(val)), rows, key.columns.tolist())


class PerKeyReducer(GroupReducer):
    chunks_show = False

    def apply(self, chunk: Chunk) -> list[Result]:
        rows = chunk.rows
        assert rows.starts is not None
        return call_per_key(
            self.function, [rows], take(key_table(rows.table), rows.starts), self.role
        )


def call_per_key(
    function: Callable[..., Any], sides: Sequence[Rows], keys: pa.Table, role: str
) -> list[Result]:
    """`function(k, v, ...)` for each of `keys`, with a frame from each side, which may be empty."""
    masked = [
        key.name
        for rows in sides
        for key in keys_of(rows.table.schema)
        if key.column in rows.masked
    ]
    key_frame = to_frame(keys, masked)
    ignores_key = _ignores_its_key(function)
    pieces = [repeat(None, len(keys)) if ignores_key else _slices(key_frame, np.arange(len(keys)))]
    pieces += [
        _slices(to_frame(value_table(rows.table), rows.masked), rows.starts) for rows in sides
    ]
    collectors: dict[str | None, Collector] = {}
    call, group = this_call(), 0
    # A key named like a default value column takes the slow way, where names follow the side.
    plain_key = not keys.column_names[0].startswith("val")
    with blamed(lambda: f"the {role} of key {describe_key(keys, group)}"):
        for group, frames in enumerate(zip(*pieces, strict=True)):
            k = frames[0]
            call.key = k if plain_key else None
            for output, value in by_output(function(*frames)):
                if output not in collectors:
                    collectors[output] = Collector(keys, key_frame, sides[0].table.schema)
                collectors[output].add(group, k, value)
        return [
            Result(table, output)
            for output, found in collectors.items()
            for table in found.tables()
        ]


def _ignores_its_key(function: Callable[..., Any]) -> bool:
    """Whether nothing can look at `k`, so that no frame need be cut for it."""
    if not isinstance(function, FunctionType) or sys.gettrace():
        return False
    code = function.__code__
    if not code.co_argcount or _SEES_LOCALS.intersection(code.co_names):
        return False
    name = code.co_varnames[0]
    uses = (step.argval for step in dis.get_instructions(code) if step.opcode in _OF_VARIABLES)
    return not any(name == used or (isinstance(used, tuple) and name in used) for used in uses)


def _slices(frame: pd.DataFrame, starts: Any) -> Iterator[pd.DataFrame]:
    """Views with fresh labels of their own, which pandas copies on the first write."""
    frame = frame.copy()  # Joins the columns of one dtype, which makes each slice cheaper.
    rows, fresh_index = frame.iloc, pd.RangeIndex.from_range
    edges = [*starts.tolist(), len(frame)]
    for start, stop in pairwise(edges):
        piece = rows[start:stop]
        piece.index = fresh_index(range(stop - start))
        yield piece
