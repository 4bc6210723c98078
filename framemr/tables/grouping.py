"""Finding groups and putting rows in order, by way of one integer code per row."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from framemr.errors import KeyValError
from framemr.tables.arrays import (
    by_label,
    fixed_width_values,
    has_many_values,
    null_mask,
    single_array,
)
from framemr.tables.bins import Bins
from framemr.tables.keys import comparable, is_composite
from io_formats.errors import nearest

_COUNTABLE = 4096
"""Arrow sorts numbers below this by counting, twice as fast as NumPy sorts any."""

SortBy = str | Sequence[str] | Mapping[str, str]


class Order(NamedTuple):
    column: str
    descending: bool


def parse_order(by: SortBy, argument: str) -> tuple[Order, ...]:
    """From a name, a list of names, or a dict of names to "asc" or "desc"."""
    names = [by] if isinstance(by, str) else list(by) if isinstance(by, Iterable) else []
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"{argument} is a column name, a list of them, or {{'ts': 'desc'}}.")
    directions = by if isinstance(by, Mapping) else dict.fromkeys(names, "asc")
    known = {"asc": False, "ascending": False, "desc": True, "descending": True}
    for name, direction in directions.items():
        if str(direction).lower() not in known:
            raise ValueError(f"{argument} for {name!r} is 'asc' or 'desc', not {direction!r}.")
    return tuple(Order(name, known[direction.lower()]) for name, direction in directions.items())


class Codes(NamedTuple):
    """One number per row, from 0 to below `bound`, equal exactly where the rows are."""

    values: np.ndarray
    bound: int

    def ranked(self) -> Codes:
        """In the same order, with no number unused."""
        order = _sorted(None, self)[0] if self.bound < 2**63 else np.argsort(self.values)
        ranks = np.cumsum(_changes(self.values[order])) - 1
        values = np.empty_like(ranks)
        values[order] = ranks
        return Codes(values, int(ranks[-1]) + 1 if len(ranks) else 1)

    def then(self, minor: Codes) -> Codes:
        """Ordered by these codes, and among equal ones by `minor`."""
        wider, narrower = (self, minor) if self.bound >= minor.bound else (minor, self)
        if wider.bound * narrower.bound >= 2**63:
            return self.ranked().then(minor) if wider is self else self.then(minor.ranked())
        return Codes(self.values * minor.bound + minor.values, self.bound * minor.bound)


def key_codes(keys: pa.Table) -> Codes:
    first, *others = map(_equality_codes, keys.columns, keys.column_names, strict=True)
    for codes in others:
        first = first.then(codes)
    return first


def _equality_codes(column: pa.ChunkedArray | pa.Array, name: str) -> Codes:
    array = single_array(column)
    if types.is_dictionary(array.type):
        return _through_labels(array, _equality_codes(array.dictionary, name))
    array = comparable(array, name)
    if (codes := _offset_codes(array)) is not None:
        return codes
    if types.is_floating(array.type) and has_many_values(array):
        return _rank_codes(array, name, descending=False)
    encoded = pc.dictionary_encode(array, null_encoding="encode")
    return Codes(encoded.indices.to_numpy().astype(np.int64), max(len(encoded.dictionary), 1))


def _through_labels(array: pa.DictionaryArray, labels: Codes) -> Codes:
    codes = labels.values
    if array.dictionary.null_count:
        codes = np.where(null_mask(array.dictionary), labels.bound, codes)
    return Codes(by_label(array, codes, labels.bound), labels.bound + 1)


def _offset_codes(array: pa.Array, descending: bool = False) -> Codes | None:
    """Integers and times as their distance from the first in order, with nulls last."""
    if not (types.is_integer(array.type) or types.is_temporal(array.type)):
        return None
    values = fixed_width_values(array)
    nulls = null_mask(array) if array.null_count else None
    present = values if nulls is None else values[~nulls]
    low, high = (int(present.min()), int(present.max())) if present.size else (0, 0)
    if high - low >= 2**63 - 2 or high >= 2**63:
        return None
    wide = values.astype(np.int64, copy=False)
    # Numbers that start near zero serve as they are, if that leaves room for a null's code.
    if not descending and nulls is None and 0 <= low <= high // 8 and high < 2**63 - 2:
        return Codes(wide, high + 1)
    codes = high - wide if descending else wide - low
    if nulls is not None:
        codes[nulls] = high - low + 1
    return Codes(codes, high - low + 2)


def order_codes(table: pa.Table, order: Sequence[Order]) -> Codes:
    """Codes that rise in this order, with nulls last."""
    for name, _ in order:
        if name not in table.column_names:
            hint = nearest(name, table.column_names)
            raise KeyValError(f"Cannot sort by {name!r}: the values have no such column. {hint}")
    first, *others = (_rank_codes(single_array(table[name]), name, down) for name, down in order)
    for codes in others:
        first = first.then(codes)
    return first


def _rank_codes(array: pa.Array, name: str, descending: bool) -> Codes:
    if isinstance(array.type, Bins):
        array = array.type.as_dictionary(array)
    if types.is_dictionary(array.type):
        by = pa.array(np.arange(len(array.dictionary))) if array.type.ordered else array.dictionary
        return _through_labels(array, _rank_codes(by, name, descending))
    if is_composite(array.type) or is_composite(getattr(array.type, "storage_type", array.type)):
        raise KeyValError(f"Cannot sort by {name!r}: values of type {array.type} have no order.")
    array = comparable(array, name)
    if (codes := _offset_codes(array, descending)) is not None:
        return codes
    if types.is_floating(array.type):
        values = fixed_width_values(array)
        # The bits of floats order as integers do, once those of negative ones are flipped.
        bits = (0.0 - values if descending else values).view(np.int64)
        bits = bits ^ ((bits >> 63) & np.int64(2**63 - 1))
        nulls = null_mask(array) if array.null_count else None
        if (codes := _offset_codes(pa.array(bits, mask=nulls))) is not None:
            return codes
        return Codes(bits if nulls is None else np.where(nulls, 2**63 - 1, bits), 2**64).ranked()
    encoded = pc.dictionary_encode(array)
    direction = "descending" if descending else "ascending"
    ranks = pc.rank(encoded.dictionary, sort_keys=direction).to_numpy().astype(np.int64) - 1
    return _through_labels(encoded, Codes(ranks, len(ranks)))


def stable_order(codes: Codes) -> np.ndarray | None:
    """The positions of the rows in rising order of code; None if they already are."""
    values = codes.values
    if (values[1:] >= values[:-1]).all():
        return None
    if codes.bound <= _COUNTABLE:
        order = pc.array_sort_indices(pa.array(values))
        return fixed_width_values(order).view(np.int64)
    return _sorted(None, codes)[0]


def _sorted(major: Codes | None, minor: Codes) -> tuple[np.ndarray, np.ndarray]:
    """The stable order by two codes, and `major` in that order.

    One plain sort of codes and row number in a single word beats any stable argsort. Low bits of
    `minor` that find no room there are needed only for the rows that tie without them.
    """
    rows = len(minor.values)
    row_bits, minor_bits = max(rows - 1, 0).bit_length(), (minor.bound - 1).bit_length()
    if major is not None and (major.bound - 1).bit_length() + row_bits + min(minor_bits, 16) > 63:
        major = major.ranked()
    major_bits = 0 if major is None else (major.bound - 1).bit_length()
    kept = min(minor_bits, 63 - row_bits - major_bits)
    packed = minor.values >> (minor_bits - kept)
    if major is not None:
        packed |= major.values << kept
    if major_bits + kept + row_bits <= 32:
        packed = packed.astype(np.uint32)
    packed <<= row_bits
    packed |= np.arange(rows, dtype=packed.dtype)
    packed.sort()
    order = (packed & ((1 << row_bits) - 1)).astype(np.int64, copy=False)
    packed >>= row_bits
    if kept < minor_bits and not (changes := _changes(packed)).all():
        tied = np.flatnonzero(~(changes & np.append(changes[1:], True)))
        ties = np.cumsum(changes[tied]) - 1
        dropped = 1 << (minor_bits - kept)
        rest = Codes(minor.values[order[tied]] & (dropped - 1), dropped)
        order[tied] = order[tied][_sorted(Codes(ties, int(ties[-1]) + 1), rest)[0]]
    packed >>= kept
    return order, packed


class Grouping(NamedTuple):
    order: np.ndarray | None
    """The positions that make equal keys consecutive; None if they are."""
    starts: np.ndarray
    """Where each group begins in that order."""


def group_rows(keys: Codes, within: Codes | None = None) -> Grouping:
    """Rows of one key keep their order, unless `within` gives another."""
    if within is not None:
        order, in_order = _sorted(keys, within)
        return Grouping(order, run_starts(in_order))
    if _COUNTABLE < keys.bound <= len(keys.values):
        keys = dense(keys)  # A batch has few of all keys, and narrow codes sort faster.
    if (by_key := stable_order(keys)) is None:
        return Grouping(None, run_starts(keys.values))
    if keys.bound > len(keys.values):
        return Grouping(by_key, run_starts(keys.values[by_key]))
    sizes = np.bincount(keys.values)
    return Grouping(by_key, (np.cumsum(sizes) - sizes)[sizes > 0])


def run_starts(values: np.ndarray) -> np.ndarray:
    return np.flatnonzero(_changes(values))


def key_run_starts(keys: pa.Table) -> np.ndarray:
    """The rows whose key differs from the one before, found without hashing."""
    changed = np.zeros(len(keys), bool)
    changed[:1] = True
    for column, name in zip(keys.columns, keys.column_names, strict=True):
        array = comparable(column, name)
        before, after = array[:-1], array[1:]
        differs = pc.coalesce(
            pc.not_equal(before, after), pc.xor(before.is_null(), after.is_null())
        )
        changed[1:] |= differs.to_numpy(zero_copy_only=False)
    return np.flatnonzero(changed)


def _changes(values: np.ndarray) -> np.ndarray:
    changed = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changed[1:])
    return changed


def dense(codes: Codes) -> Codes:
    """Codes with no number unused, in no set order; for counting and summing by position."""
    if codes.bound > 4 * len(codes.values) + 1024:
        if has_many_values(array := pa.array(codes.values)):
            return codes.ranked()
        encoded = pc.dictionary_encode(array)
        return Codes(encoded.indices.to_numpy().astype(np.int64), len(encoded.dictionary))
    used = np.zeros(codes.bound, bool)
    used[codes.values] = True
    count = int(np.count_nonzero(used))
    if used[:count].all():
        return Codes(codes.values, count)
    return Codes((np.cumsum(used) - 1).take(codes.values), count)


def first_rows(ids: Codes, rows: np.ndarray | None = None) -> np.ndarray:
    """For dense codes, the first of `rows` (default: all) that has each; -1 where none does."""
    everything = np.iinfo(np.int64).max
    first = np.full(ids.bound, everything)
    if rows is None:
        np.minimum.at(first, ids.values, np.arange(len(ids.values)))
    else:
        np.minimum.at(first, ids.values[rows], rows)
    return np.where(first == everything, -1, first)
