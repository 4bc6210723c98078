"""One side of a join: how its rows get their keys, and what the join notes on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from framemr.errors import KeyValError
from framemr.jobs.columns import check_present
from framemr.jobs.join.kinds import SIDES, Kind
from framemr.steps.step import Chunk, Map, Result
from framemr.tables.arrays import null_mask, take
from framemr.tables.keys import comparable
from framemr.tables.layout import (
    OWN_PREFIX,
    Key,
    flatten,
    key_table,
    keys_of,
    value_table,
    with_keys,
)
from io_formats.shape import Shape

_NULL_GROUP = f"{OWN_PREFIX}null group"
"""A further key. It is 0 unless the real key has a null: then odd on the left, else even."""
_NULL_GROUP_ROWS = 256
_APART = f"{OWN_PREFIX}apart:"
"""Starts the name of an empty column, which says that a key is not the value column of its name.

Columns unite over all map calls, so every reduce call gets the same answer.
"""


@dataclass(frozen=True)
class Keyed(Map):
    """A side's own map, followed by `on`."""

    map: Map
    on: Sequence[str] | None
    side: int

    @property
    def runs_python(self) -> bool:  # type: ignore[override]
        return self.map.runs_python

    @property
    def function(self) -> Any:
        return getattr(self.map, "function", None)

    def apply(self, chunk: Chunk) -> Iterator[Result]:
        for result in self.map.apply(chunk):
            if result.table.num_columns:
                yield result._replace(table=self._keyed(result.table))

    def _keyed(self, table: pa.Table) -> pa.Table:
        name = SIDES[self.side]
        if self.on is not None:
            table = flatten(table)
            check_present(self.on, table.column_names, f"The {name} side")
            return with_keys(table, [Key(column, column, True) for column in self.on])
        if not keys_of(table.schema) and (len(table) or not self.runs_python):
            raise KeyValError(
                f"The {name} side has no keys to join on. Give on='column', or a map_{name} that "
                "returns keyval(key, val)."
            )
        return table


@dataclass(frozen=True)
class ToShuffle(Keyed):
    """Sees to it that null keys match nothing."""

    kind: Kind
    whole_groups: bool
    """For a user's reduce. Else rows with null keys are spread, since they may be very many."""

    def apply(self, chunk: Chunk) -> Iterator[Result]:
        for result in super().apply(chunk):
            table = result.table
            if not self.whole_groups:
                table = _with_notes(table)
            if len(table) and not self.kind.unmatched[self.side]:
                table = without_null_keys(table)
            if len(table) and any(self.kind.unmatched):
                table = self._with_null_groups(table, chunk)
            yield result._replace(table=table)

    def _with_null_groups(self, table: pa.Table, chunk: Chunk) -> pa.Table:
        nulls, groups = np.flatnonzero(_has_null(key_table(table))), np.zeros(len(table), np.uint16)
        spread = (
            0
            if self.whole_groups
            else (nulls + chunk.offset) // _NULL_GROUP_ROWS + 97 * chunk.split
        )
        groups[nulls] = spread % (2**15 - 1) * 2 + 1 + self.side
        keys = [*keys_of(table.schema), Key(_NULL_GROUP, _NULL_GROUP, False)]
        return with_keys(table.add_column(0, _NULL_GROUP, pa.array(groups)), keys)


def _with_notes(table: pa.Table) -> pa.Table:
    for key in keys_of(table.schema):
        if not key.is_value:
            table = table.append_column(_APART + key.name, pa.nulls(len(table)))
    return table


def _has_null(keys: pa.Table) -> np.ndarray:
    found = np.zeros(len(keys), bool)
    for column, name in zip(keys.columns, keys.column_names, strict=True):
        if (array := comparable(column, name)).null_count:
            found |= null_mask(array)
    return found


def without_null_keys(table: pa.Table) -> pa.Table:
    nulls = _has_null(key_table(table))
    return take(table, np.flatnonzero(~nulls)) if nulls.any() else table


def without_null_groups(table: pa.Table) -> pa.Table:
    keys = keys_of(table.schema)
    real = [key for key in keys if key.name != _NULL_GROUP]
    return table if len(real) == len(keys) else with_keys(table.drop_columns(_NULL_GROUP), real)


@dataclass(frozen=True)
class Side:
    keys: pa.Table
    values: pa.Table
    repeated: frozenset[str]
    """The value columns that are the key of their name."""

    @classmethod
    def shuffled(cls, table: pa.Table) -> Side:
        table = without_null_groups(table)
        keys, values = key_table(table), value_table(table)
        notes = [_APART + name for name in keys.column_names]
        apart = [note for note in notes if note in values.column_names]
        repeated = frozenset(
            name
            for name, note in zip(keys.column_names, notes, strict=True)
            if name in values.column_names and note not in apart
        )
        return cls(keys, values.drop_columns(apart), repeated)

    @classmethod
    def of(cls, table: pa.Table) -> Side:
        repeated = frozenset(key.name for key in keys_of(table.schema) if key.is_value)
        return cls(key_table(table), value_table(table), repeated)

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, rows: np.ndarray) -> Side:
        """A value column that repeats a key becomes that key."""
        keys, others = take(self.keys, rows), take(self.others, rows)
        names = self.values.column_names
        columns = [(keys if name in self.repeated else others)[name] for name in names]
        return replace(self, keys=keys, values=pa.table(columns, names))

    def with_key(self, key: Shape) -> Side:
        return replace(self, keys=key.conform(self.keys))

    @property
    def others(self) -> pa.Table:
        return self.values.drop_columns(list(self.repeated))


def united_key(left: Shape, right: Shape) -> Shape:
    """The types in which both sides' keys are compared."""
    if left.columns.keys() != right.columns.keys():
        raise KeyValError(
            f"The key columns are {list(left.columns)} on the left side but {list(right.columns)} "
            "on the right. They must have the same names."
        )
    return Shape.unite([("the left side", left), ("the right side", right)])
