"""`per_record` and `per_key`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import pairwise
from types import GeneratorType
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import types

from framemr.errors import KeyValError
from framemr.frames.keyval import KeyVal, from_packed, keyval_of, to_packed
from framemr.jobs.records.cells import from_records, to_records
from framemr.steps.functions import GroupReducer, blamed, check_function
from framemr.steps.step import Chunk, Map, Result, Rows
from framemr.tables.arrays import take
from framemr.tables.keys import describe_key
from framemr.tables.layout import concat, key_table, keys_of, pack, value_table, with_null_keys

RecordFunction = Callable[[Any, Any], Iterable[tuple[Any, Any]] | None]

_PAIRS_PER_TABLE = 2**14
"""Few enough for Python's objects to stay in the processor's cache until they are converted."""
_OFTEN_REUSED = frozenset({list, dict, set, np.ndarray, bytearray, Counter, defaultdict})
_VARIED = object()


@dataclass(frozen=True)
class PerRecord(Map):
    """Works on Arrow in a job, and on frames when called."""

    function: RecordFunction
    needs_keys: bool = False
    """Whether None is a key like any other, even where no other is yielded."""
    runs_python = True

    def __call__(self, k: pd.DataFrame | None, v: pd.DataFrame) -> KeyVal | None:
        return _to_keyval(self.apply(Chunk([Rows(to_packed(keyval_of(k, v)))])))

    def apply(self, chunk: Chunk) -> list[Result]:
        table = chunk.rows.table
        keys = to_records(key_table(table), len(table))
        values = to_records(value_table(table), len(table))

        def where(row: int) -> str:
            key = f" with key {keys[row]!r:.200}" if keys_of(table.schema) else ""
            file = f" of {chunk.file}" if chunk.file else ""
            return f"the map{file}, on the record {values[row]!r:.200}{key}"

        made = _packed(_yielded(self.function, keys, values, where))
        if made is None:
            return []
        own_keys = key_table(made)
        only_none = own_keys.column_names == ["key"] and types.is_null(own_keys[0].type)
        keyless = only_none and not self.needs_keys and not keys_of(table.schema)
        return [Result(with_null_keys(value_table(made)) if keyless else made)]


class PerKey(GroupReducer):
    """Works on Arrow in a job, and on frames when called."""

    chunks_show = False

    def __call__(self, k: pd.DataFrame | None, v: pd.DataFrame) -> KeyVal | None:
        if k is None:
            raise KeyValError("per_key makes a reduce, and these rows have no keys.")
        rows = Rows(to_packed(keyval_of(k, v)))
        chunks = self.chunks([rows], lambda _: len(v)) if len(v) else ()
        return _to_keyval([result for chunk in chunks for result in self.apply(chunk)])

    def apply(self, chunk: Chunk) -> list[Result]:
        table, starts = chunk.rows.table, chunk.rows.starts
        assert starts is not None
        key, val = take(key_table(table), starts), value_table(table)
        values = to_records(val, len(table))
        groups = (values[start:stop] for start, stop in pairwise([*starts.tolist(), len(table)]))
        pairs = _yielded(
            self.function,
            to_records(key, len(key)),
            groups,
            lambda group: f"the {self.role} of key {describe_key(key, group)}",
        )
        # A combiner's rows stand in for those that it was given, so they keep those names.
        names = (key.column_names, val.column_names) if self.role == "combine" else ()
        made = _packed(pairs, *names)
        return [] if made is None else [Result(made)]


def _yielded(
    function: RecordFunction,
    keys: Iterable[Any],
    values: Iterable[Any],
    where: Callable[[int], str],
) -> Iterator[tuple[list[Any], list[Any]]]:
    """The keys and the values that the calls yield, in batches. Each line here runs per pair.

    Values that are all the same object, as the 1 of a count is, are listed once.
    """
    made_keys: list[Any] = []
    made_values: list[Any] = []
    call, constant = -1, _VARIED
    with blamed(lambda: where(call)):
        for given_key, given_value in zip(keys, values, strict=True):
            call += 1
            pairs = function(given_key, given_value)
            for pair in pairs if type(pairs) is GeneratorType else _returned(pairs):
                match pair:
                    case (key, value):
                        if value is not constant:
                            if constant is not _VARIED:
                                made_values, constant = [constant] * len(made_keys), _VARIED
                            # The function may go on to change what it has yielded.
                            if type(value) in _OFTEN_REUSED:
                                value = copy(value)
                            elif not made_keys:
                                constant = value
                            made_values.append(value)
                        made_keys.append(copy(key) if type(key) in _OFTEN_REUSED else key)
                    case _:
                        raise TypeError(
                            f"The function gave {pair!r:.80}, not a pair. Use `yield key, value`."
                        )
            if len(made_keys) >= _PAIRS_PER_TABLE:
                yield made_keys, made_values
                made_keys, made_values, constant = [], [], _VARIED
    if made_keys:
        yield made_keys, made_values


def _returned(result: Any) -> Iterable[Any]:
    if result is None:
        return ()
    if isinstance(result, tuple | str | Mapping | KeyVal) or not isinstance(result, Iterable):
        raise TypeError(
            f"The function returned a {type(result).__name__}. Use `yield key, value`, or return "
            "a list of such pairs."
        )
    return result


def _packed(
    batches: Iterable[tuple[list[Any], list[Any]]],
    key_names: Sequence[str] = (),
    value_names: Sequence[str] = (),
) -> pa.Table | None:
    tables = []
    for keys, values in batches:
        val = from_records(values, "val", value_names)
        if len(values) < len(keys):
            val = take(val, np.zeros(len(keys), np.int8))
        tables.append(pack(from_records(keys, "key", key_names), val))
    origins = ["the first pairs that were yielded"] + ["later pairs"] * (len(tables) - 1)
    return concat(tables, origins) if tables else None


def _to_keyval(results: Sequence[Result]) -> KeyVal | None:
    return from_packed(results[0].table) if results else None


def before_reduce(step: Map) -> Map:
    """The same map for a job with a reduce, where `yield None, x` sends all to one group."""
    return replace(step, needs_keys=True) if isinstance(step, PerRecord) else step


def per_record(f: RecordFunction) -> PerRecord:
    """A map that calls `f(key, value)` for each row; `f` yields `(key, value)` pairs.

    One column is a plain Python value, several are a named tuple, and a null is None. A yielded
    tuple or dict makes columns; a list is one cell. Where the input has no keys, `key` is None,
    and yielding it gives rows without keys, unless a reduce follows.

    >>> import framemr as fm
    >>> def words(_, line):
    ...     for word in line.split():
    ...         yield word, 1
    >>> def total(word, counts):
    ...     yield word, sum(counts)
    >>> counts = fm.mapreduce(fm.to_dfs(["a b", "a"]), map=per_record(words), reduce=per_key(total))
    >>> sorted(counts.to_pandas().itertuples(index=False, name=None))
    [('a', 2), ('b', 1)]
    """
    check_function(f, "f", ("key", "value"))
    return PerRecord(f)


def per_key(f: RecordFunction) -> PerKey:
    """A reduce or combiner that calls `f(key, values)` for each key; `f` yields pairs.

    `values` is a list. Keys and values are as `per_record` describes.
    """
    check_function(f, "f", ("key", "values"))
    return PerKey(f)
