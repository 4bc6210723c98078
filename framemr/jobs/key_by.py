"""`key_by`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from framemr.errors import KeyValError
from framemr.frames.keyval import KeyVal, keyval_of
from framemr.steps.step import Chunk, Map, Result
from framemr.tables.layout import Key, value_names, with_keys
from io_formats.errors import nearest


@dataclass(frozen=True)
class KeyBy(Map):
    """Works on Arrow in a job, and on frames when called."""

    columns: Sequence[str]

    def __call__(self, k: pd.DataFrame | None, v: pd.DataFrame) -> KeyVal:
        old_keys = (
            [] if k is None else [name for name in self.columns if name not in v and name in k]
        )
        for position, name in enumerate(old_keys):
            v = v.copy(deep=False)
            v.insert(position, name, k[name].array)  # type: ignore[index]
        self._check(v.columns, None)
        return keyval_of(v[list(self.columns)], v)

    def apply(self, chunk: Chunk) -> Iterable[Result]:
        table = chunk.rows.table
        values = value_names(table.schema)
        self._check(table.column_names, chunk.file)
        kept = table.select(
            [name for name in table.column_names if name in values or name in self.columns]
        )
        return [Result(with_keys(kept, [Key(name, name, True) for name in self.columns]))]

    def reads(self, needed: Collection[str] | None) -> Collection[str] | None:
        return None if needed is None else {*needed, *self.columns}

    def _check(self, present: Collection[str], file: str | None) -> None:
        for name in self.columns:
            if name not in present:
                raise KeyValError(
                    f"{file or 'The input'} has no column {name!r} to key by. {nearest(name, present)}"
                )


def key_by(*columns: str | Sequence[str]) -> KeyBy:
    """A map that keys rows by these columns, which stay in the values.

    They may be values or earlier keys. Earlier keys that are not named are dropped.
    """
    names = [
        name
        for given in columns
        for name in (given if isinstance(given, list | tuple) else [given])
    ]
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError("key_by takes column names, as in map=key_by('user', 'day').")
    return KeyBy(tuple(dict.fromkeys(names)))
