"""Sums, means and their kin by group, over any mix of plain rows and partial results.

A combiner leaves its partial results in columns of their own, which are null in plain rows.
Each state takes a row's partial result if it has one, and else what its plain value amounts to.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from framemr.errors import KeyValError
from framemr.tables.arrays import fixed_width_values, null_mask, single_array
from framemr.tables.grouping import (
    Codes,
    Order,
    dense,
    first_rows,
    group_rows,
    key_codes,
    order_codes,
)
from framemr.tables.layout import without_nan
from io_formats.errors import nearest
from io_formats.schema import cast, is_number, is_text, unite_types

_MOMENTS = ("count", "centre", "kind")
_STATES = {
    **{name: (name,) for name in ("sum", "count", "size", "min", "max", "first", "last")},
    "mean": ("count", "total", "kind"),
    "var": (*_MOMENTS, "spread"),
    "std": (*_MOMENTS, "spread"),
}
NEED_ALL_ROWS = frozenset({"nunique", "median"})
OPERATIONS = (*_STATES, *sorted(NEED_ALL_ROWS))
_PARTIAL = "partial result: "
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

Wanted = tuple[str, str]
"""A column and an operation."""


def has_partials(columns: Iterable[str], name: str) -> bool:
    return not _partial_labels(name).keys().isdisjoint(columns)


def _partial_labels(name: str) -> dict[str, str]:
    return {_label(state, name): state for states in _STATES.values() for state in states}


def _label(state: str, name: str) -> str:
    return f"{_PARTIAL}{state} of {name}"


def partial_results(
    columns: Mapping[str, pa.ChunkedArray], ids: Codes, wanted: Iterable[Wanted]
) -> pa.Table:
    """One row per number of `ids`, used or not, from which `results` can finish these summaries."""
    summaries, states = _summaries(columns, ids), {}
    for column, operation in wanted:
        for state in summaries(column).states(operation):
            if (values := getattr(summaries(column), state)) is not None:
                states[_label(state, column)] = values
    return pa.table(states)


def results(
    columns: Mapping[str, pa.ChunkedArray], ids: Codes, wanted: Mapping[str, Wanted]
) -> pa.Table:
    """One row per group."""
    summaries = _summaries(columns, ids)
    return pa.table(
        {name: summaries(column).result(operation) for name, (column, operation) in wanted.items()}
    )


def _summaries(columns: Mapping[str, pa.ChunkedArray], ids: Codes) -> Callable[[str], _Summary]:
    known: dict[str, _Summary] = {}
    return lambda name: known.get(name) or known.setdefault(name, _Summary(name, columns, ids))


class _Summary:
    """Of one column. Each property has one value per group."""

    def __init__(self, name: str, columns: Mapping[str, pa.ChunkedArray], ids: Codes) -> None:
        self._name, self._ids = name, ids
        self._partials = {
            state: single_array(columns[label])
            for label, state in _partial_labels(name).items()
            if label in columns
        }
        if name not in columns and not self._partials:
            hint = nearest(name, [label for label in columns if not label.startswith(_PARTIAL)])
            raise KeyValError(f"There is no column {name!r} to aggregate. {hint}")
        plain = single_array(columns[name]) if name in columns else pa.nulls(len(ids.values))
        if types.is_floating(plain.type):
            plain = without_nan(plain.cast(pa.float32()) if plain.type == pa.float16() else plain)
        self._plain = plain

    def states(self, operation: str) -> tuple[str, ...]:
        return _MOMENTS if operation == "mean" and self.time is not None else _STATES[operation]

    def result(self, operation: str) -> pa.Array | np.ndarray:
        if operation == "sum":
            sums = self.sum.cast(pa.int64()) if self.sum.type == pa.null() else self.sum
            return sums.fill_null(pa.scalar(0, sums.type)) if sums.null_count else sums
        if operation not in ("mean", "var", "std"):
            return getattr(self, operation)
        if operation == "mean":
            means = self.total / np.maximum(self.count, 1) if self.time is None else self.centre
            return self._in_own_unit(np.where(self.count, means, np.nan))
        variance = self.spread / np.where(self.count > 1, self.count - 1, np.nan)
        if operation == "std":
            return self._in_own_unit(np.sqrt(variance), is_span=True)
        if self.time is not None:
            raise self._refusal("the variance")
        return pa.array(variance, from_pandas=True)

    @cached_property
    def size(self) -> np.ndarray:
        return self._counts(self._partials.get("size"), None)

    @cached_property
    def count(self) -> np.ndarray:
        return self._counts(self._partials.get("count"), self._plain)

    def _counts(self, partial: pa.Array | None, counted: pa.Array | None) -> np.ndarray:
        if partial is None and (counted is None or not counted.null_count):
            return np.bincount(self._ids.values, minlength=self._ids.bound)
        each = pa.scalar(1) if counted is None else counted.is_valid().cast(pa.int64())
        return self._add(
            fixed_width_values(each if partial is None else pc.coalesce(partial, each))
        )

    def _add(self, values: np.ndarray) -> np.ndarray:
        sums = np.zeros(self._ids.bound, values.dtype)
        with np.errstate(invalid="ignore", over="ignore"):
            np.add.at(sums, self._ids.values, values)
        return sums

    def _either(self, state: str, plain: pa.Array) -> pa.Array:
        """Row by row, the partial result or else the plain value."""
        if (partial := self._partials.get(state)) is None:
            return plain
        if partial.null_count == len(partial) and plain.type != pa.null():
            return plain
        if not partial.null_count or plain.null_count == len(plain):
            return partial
        if (type_ := unite_types(partial.type, plain.type)) is None:
            raise KeyValError(
                f"Column {self._name!r} is {partial.type} in some rows and {plain.type} in others."
            )
        both = [
            cast(pa.chunked_array([side]), type_, self._name).combine_chunks()
            for side in (partial, plain)
        ]
        return pa.concat_arrays(both).take(np.arange(len(plain)) + null_mask(partial) * len(plain))

    @cached_property
    def _numbers(self) -> pa.Array:
        plain = self._plain
        if types.is_dictionary(plain.type):
            plain = plain.dictionary_decode()
        if types.is_boolean(plain.type):
            return plain.cast(pa.int64())
        if is_number(plain.type) or _is_time(plain.type):
            return plain
        if plain.null_count < len(plain):
            raise self._refusal("arithmetic")
        return pa.nulls(len(plain))

    def _refusal(self, what: str) -> TypeError:
        type_ = self._partials.get("kind", self._plain).type
        if is_text(type_):
            return TypeError(
                f"Column {self._name!r} is text, for which {what} means nothing. If it should hold "
                "numbers, convert it in a map, for instance with pd.to_numeric."
            )
        return TypeError(f"Column {self._name!r} is {type_}, for which {what} means nothing.")

    @cached_property
    def sum(self) -> pa.Array:
        """Null if the column holds no value, so that its type gives way as the column's would."""
        values = self._either("sum", self._numbers)
        sums = self._sums(values)
        return pa.nulls(len(sums), sums.type) if values.null_count == len(values) else sums

    def _sums(self, values: pa.Array) -> pa.Array:
        type_ = values.type
        if types.is_timestamp(type_):
            raise self._refusal("a sum")
        if type_ == pa.null():
            return pa.nulls(self._ids.bound)
        if types.is_floating(type_):
            return pa.array(self._add(_filled(values.cast(pa.float64()))))
        if types.is_decimal(type_):
            return self._exact_sum(values)
        whole = pa.uint64() if type_ == pa.uint64() else pa.int64()
        numbers = _filled(values.cast(whole))
        if max(int(numbers.max(initial=0)), -int(numbers.min(initial=0))) * len(numbers) < 2**63:
            sums = pa.array(self._add(numbers))
        else:
            sums = self._checked(self._exact_sum(pa.array(numbers).cast(pa.decimal128(20))), whole)
        return sums.cast(type_) if types.is_duration(type_) else sums

    def _exact_sum(self, decimals: pa.Array) -> pa.Array:
        scale = decimals.type.scale
        table = pa.table({"id": self._ids.values, "value": decimals.cast(pa.decimal256(76, scale))})
        options = pc.ScalarAggregateOptions(min_count=0)
        sums = table.group_by("id", use_threads=False).aggregate([("value", "sum", options)])
        places = np.zeros(self._ids.bound, np.int64)
        places[sums["id"].to_numpy()] = np.arange(len(sums))
        by_id = single_array(sums["value_sum"]).take(places)
        return (
            self._checked(by_id, pa.decimal128(38, scale))
            if decimals.type.byte_width <= 16
            else by_id
        )

    def _checked(self, sums: pa.Array, type_: pa.DataType) -> pa.Array:
        try:
            return sums.cast(type_)
        except pa.ArrowInvalid:
            raise OverflowError(
                f"A sum of {self._name!r} does not fit in {type_}. Cast it to float first."
            ) from None

    @cached_property
    def _floats(self) -> pa.Array:
        """Times in seconds, so that partial results of different units add up."""
        numbers = self._numbers
        if _is_time(numbers.type):
            ticks = numbers.cast(pa.int64()).cast(pa.float64(), safe=False)
            return pc.divide(ticks, float(_TICKS_PER_SECOND[numbers.type.unit]))
        return numbers.cast(pa.float64(), safe=False)

    @cached_property
    def time(self) -> pa.Array | None:
        """For a column of times, one of them, which tells a mean its type."""
        if not any(_is_time(own.type) for own in (self._numbers, *self._partials.values())):
            return None
        values = self._either("kind", self._numbers)
        return self._pick(values, None) if _is_time(values.type) else None

    @cached_property
    def kind(self) -> pa.Array:
        """A time or a number, so that partial results of the two cannot unite."""
        if self.time is not None:
            return self.time
        return pa.array(np.zeros(self._ids.bound, np.int8), mask=self.count == 0)

    def _in_own_unit(self, values: np.ndarray, is_span: bool = False) -> pa.Array:
        if self.time is None:
            return pa.array(values, from_pandas=True)
        unit = self.time.type.unit
        ticks = pa.array(np.round(values * _TICKS_PER_SECOND[unit]), from_pandas=True)
        return ticks.cast(pa.int64(), safe=False).cast(
            pa.duration(unit) if is_span else self.time.type
        )

    def _by_row(self, state: str) -> np.ndarray:
        partial = self._partials.get(state)
        return _filled(self._floats if partial is None else pc.coalesce(partial, self._floats))

    @cached_property
    def total(self) -> np.ndarray:
        return self._add(self._by_row("total"))

    @cached_property
    def _weights(self) -> np.ndarray:
        """How many values each row stands for."""
        counts = self._plain.is_valid().cast(pa.int64())
        if "count" in self._partials:
            counts = pc.coalesce(self._partials["count"], counts)
        return fixed_width_values(counts)

    @cached_property
    def centre(self) -> np.ndarray:
        """The mean to its last digit, or 0 without values.

        A long sum drifts by more than times lie apart, or any values far from zero. The mean
        distance from that first guess takes the drift out.
        """
        centres, counts = self._by_row("centre"), np.maximum(self.count, 1)
        with np.errstate(invalid="ignore", over="ignore"):
            guess = self._add(self._weights * centres) / counts
            drift = self._add(self._weights * (centres - guess[self._ids.values])) / counts
            return np.asarray(guess + drift)

    @cached_property
    def spread(self) -> np.ndarray:
        """The sum of squared distances from the mean; a sum of squares would lose digits."""
        with np.errstate(invalid="ignore", over="ignore"):
            distances = self._by_row("centre") - self.centre[self._ids.values]
            squares = np.where(self._weights > 0, self._weights * distances**2, 0.0)
        if "spread" in self._partials:
            squares += _filled(self._partials["spread"])
        return self._add(squares)

    @cached_property
    def first(self) -> pa.Array:
        return self._pick(self._either("first", self._plain), None)

    @cached_property
    def last(self) -> pa.Array:
        return self._pick(self._either("last", self._plain), -np.arange(len(self._plain)))

    @cached_property
    def min(self) -> pa.Array:
        values = self._either("min", self._plain)
        return self._pick(values, self._scores(values, descending=False))

    @cached_property
    def max(self) -> pa.Array:
        values = self._either("max", self._plain)
        return self._pick(values, self._scores(values, descending=True))

    def _scores(self, values: pa.Array, descending: bool) -> np.ndarray:
        if types.is_floating(values.type):
            return -fixed_width_values(values) if descending else fixed_width_values(values)
        return order_codes(pa.table({self._name: values}), [Order(self._name, descending)]).values

    def _pick(self, values: pa.Array, scores: np.ndarray | None) -> pa.Array:
        """Each group's first value that is not null and has the lowest score."""
        rows = np.flatnonzero(~null_mask(values)) if values.null_count else None
        if scores is not None:
            ids, scores = (
                (self._ids.values, scores)
                if rows is None
                else (self._ids.values[rows], scores[rows])
            )
            lowest = np.full(self._ids.bound, scores.max(initial=0))
            np.minimum.at(lowest, ids, scores)
            best = np.flatnonzero(scores == lowest[ids])
            rows = best if rows is None else rows[best]
        picked = first_rows(self._ids, rows)
        return values.take(pa.array(picked, mask=picked < 0))

    @cached_property
    def nunique(self) -> np.ndarray:
        pairs = dense(self._ids.then(key_codes(pa.table({self._name: self._plain}))))
        rows = first_rows(pairs)
        return np.bincount(
            self._ids.values[rows[~null_mask(self._plain)[rows]]], minlength=self._ids.bound
        )

    @cached_property
    def median(self) -> pa.Array:
        ranks = order_codes(pa.table({self._name: self._floats}), [Order(self._name, False)])
        order, starts = group_rows(self._ids, ranks)
        assert order is not None
        low = order[starts + np.maximum(self.count - 1, 0) // 2]
        high = order[starts + self.count // 2]
        values = fixed_width_values(self._floats)
        with np.errstate(invalid="ignore", over="ignore"):
            return self._in_own_unit(np.where(self.count, (values[low] + values[high]) / 2, np.nan))


def _is_time(type_: pa.DataType) -> bool:
    return bool(types.is_timestamp(type_) or types.is_duration(type_))


def _filled(numbers: pa.Array) -> np.ndarray:
    return fixed_width_values(numbers.fill_null(0) if numbers.null_count else numbers)
