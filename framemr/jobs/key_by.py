"""`key_by`."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from framemr.frames.keyval import KeyVal, keyval_of
from framemr.jobs.columns import check_present
from framemr.steps.step import Chunk, Map, Result
from framemr.tables.layout import Key, value_names, with_keys


@dataclass(frozen=True)
class KeyBy(Map):
    """Works on Arrow in a job, and on frames when called."""

    columns: Sequence[str]

    def __repr__(self) -> str:
        return f"key_by({', '.join(map(repr, self.columns))})"

    def __call__(self, k: pd.DataFrame | None, v: pd.DataFrame) -> KeyVal:
        if k is not None:
            old_keys = [name for name in k if name in self.columns and name not in v]
            v = pd.concat([k[old_keys].set_axis(v.index), v], axis=1)
        check_present(self.columns, list(v), "The input")
        return keyval_of(v[list(self.columns)], v)

    def apply(self, chunk: Chunk) -> Iterable[Result]:
        table = chunk.rows.table
        values = value_names(table.schema)
        check_present(self.columns, table.column_names, chunk.file or "The input")
        kept = table.select(
            [name for name in table.column_names if name in values or name in self.columns]
        )
        return [Result(with_keys(kept, [Key(name, name, True) for name in self.columns]))]

    def reads(self, needed: Collection[str] | None) -> Collection[str] | None:
        return None if needed is None else {*needed, *self.columns}


def key_by(*columns: str | Sequence[str]) -> KeyBy:
    """A map that keys rows by these columns, which stay in the values.

    They may be values or earlier keys. Earlier keys that are not named are dropped.

    >>> k, v = key_by("user")(None, pd.DataFrame({"user": ["a"], "qty": [2]}))
    >>> list(k), list(v)
    (['user'], ['user', 'qty'])
    """
    names: list[Any] = [
        name
        for given in columns
        for name in (given if isinstance(given, list | tuple) else [given])
    ]
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError("key_by takes column names, as in map=key_by('user', 'day').")
    return KeyBy(tuple(dict.fromkeys(names)))
