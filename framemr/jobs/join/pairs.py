"""The rows of the default join, made a window at a time, so that a key may have any number."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from framemr.jobs.join.kinds import LEFT, Kind
from framemr.jobs.join.sides import Side
from framemr.tables.arrays import row_widths, take
from framemr.tables.grouping import Codes, stable_order
from framemr.tables.layout import Key, pack, with_keys

_WINDOW_ROWS = 2**18
_SUFFIXES = ("_l", "_r")


@dataclass(frozen=True)
class Partners:
    """The side that is looked up. Its last group, -1, is for keys that it lacks."""

    side: Side
    rows: np.ndarray
    """Group after group, and then -1."""
    starts: np.ndarray
    """In `rows`. Those of empty groups point to the -1."""
    sizes: np.ndarray
    widths: np.ndarray
    """The bytes of each row, and then 0."""
    widest: int

    @classmethod
    def of(cls, side: Side, ids: Codes) -> Partners:
        order = stable_order(ids)
        rows = np.append(np.arange(len(side)) if order is None else order, -1)
        sizes = np.bincount(ids.values, minlength=ids.bound + 1)
        starts = np.where(sizes, sizes.cumsum() - sizes, len(side))
        widths = np.append(row_widths(side.others), 0)
        return cls(side, rows, starts, sizes, widths, int(widths.max()))


@dataclass(frozen=True)
class Joiner:
    kind: Kind
    leading: int
    """The side whose rows look for partners."""
    window_bytes: int

    def rows(self, side: Side, groups: np.ndarray, partners: Partners) -> Iterator[pa.Table]:
        """The result for rows of the leading side, given each one's group. At least one table."""
        sizes = partners.sizes[groups]
        if not self.kind.pairs:
            kept = np.flatnonzero((sizes > 0) == self.kind.matched)
            yield take(pack(side.keys, side.values), kept)
            return
        counts = np.maximum(sizes, 1) if self.kind.unmatched[self.leading] else sizes
        starts = partners.starts[groups]
        most = counts.max(initial=0)
        if most == 0 or (most == 1 and partners.widest * len(side) <= self.window_bytes):
            if not counts.all():
                own = np.flatnonzero(counts)
                side, starts = side.take(own), starts[own]
            yield paired(side, self.leading, partners.side, partners.rows[starts])
            return
        widths = row_widths(side.keys) + row_widths(side.others)
        for own, nth in _windows(counts):
            rows = partners.rows[starts[own] + nth]
            for span in _spans(widths[own] + partners.widths[rows], self.window_bytes):
                yield paired(side.take(own[span]), self.leading, partners.side, rows[span])


def _windows(counts: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each row as often as its count says, and which of its copies each is."""
    ends = counts.cumsum()
    starts = ends - counts
    for start in range(0, ends[-1], _WINDOW_ROWS):
        stop = min(start + _WINDOW_ROWS, ends[-1])
        first, last = np.searchsorted(ends, [start, stop - 1], side="right")
        inside = ends[first : last + 1].clip(max=stop) - starts[first : last + 1].clip(min=start)
        rows = np.repeat(np.arange(first, last + 1), inside)
        yield rows, np.arange(start, stop) - starts[rows]


def _spans(row_bytes: np.ndarray, most: int) -> list[slice]:
    if row_bytes.sum() <= most:
        return [slice(None)]
    ends = row_bytes.cumsum()
    edges = np.unique([0, *np.searchsorted(ends, np.arange(most, ends[-1], most)), len(ends)])
    return [slice(*span) for span in pairwise(edges)]


def paired(side: Side, number: int, other: Side, rows: np.ndarray) -> pa.Table:
    """Side `number` with its keys, beside these rows of the other; beside nulls for -1."""
    if (missing := rows < 0).any():
        rows = np.ma.array(rows, mask=missing)
    own, others = side.others, take(other.others, rows)
    if number == LEFT:
        return _side_by_side(side.keys, side, [own, others])
    return _side_by_side(side.keys, other, [others, own])


def _side_by_side(keys: pa.Table, left: Side, values: list[pa.Table]) -> pa.Table:
    """A key stands where the left side has it among its values, or else in front."""
    names = [set(table.column_names) for table in values]
    clashing = set.intersection(*names) | set(keys.column_names)
    taken = set.union(*names, clashing)
    columns = {name: keys[name] for name in keys.column_names if name not in left.repeated}
    in_order = (left.values.column_names, values[1].column_names)
    for table, own, suffix in zip(values, in_order, _SUFFIXES, strict=True):
        for name in own:
            if name not in table.column_names:
                columns[name] = keys[name]
                continue
            shown = name
            while name in clashing and shown in taken:
                shown += suffix
            taken.add(shown)
            columns[shown] = table[name]
    placed = [Key(name, name, name in left.repeated) for name in keys.column_names]
    return with_keys(pa.table(columns), placed)
