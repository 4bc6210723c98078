"""`keyval`: keys and values that match row by row, or an error."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from framemr.context import current_call
from framemr.errors import KeyValError
from framemr.frames.convert import to_own_frame, to_table
from framemr.frames.objects import rows_to_table
from framemr.frames.sides import (
    Side,
    data_levels,
    default_names,
    follow_side,
    has_labels,
    is_data,
    positions_by_label,
    same_cells,
    to_rows,
    to_side,
)
from framemr.preview import Preview
from framemr.tables import layout
from framemr.tables.arrays import take

_NOT_GIVEN: Any = object()


class KeyVal:
    """Keys and values as two frames of equal length. Made by `keyval`; unpacks as `k, v`."""

    def __init__(self, key: Side | None, val: Side, rows: int) -> None:
        # Frames are built on demand: a per-key reduce makes millions of pairs that nobody opens.
        self._key, self._val, self._rows = key, val, rows

    @cached_property
    def key(self) -> pd.DataFrame | None:
        """The keys, or None if the rows have none."""
        return None if self._key is None else to_rows(self._key, self._rows)

    @cached_property
    def val(self) -> pd.DataFrame:
        """The values."""
        return to_rows(self._val, self._rows)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.key, self.val))

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            raise AttributeError(
                f"A keyval has no attribute {name!r}. Its frames are .key and .val."
            )

        def __getitem__(self, column):
            raise TypeError(f"A keyval cannot be indexed. Use k, v = kv, or kv.val[{column!r}].")

    def __repr__(self) -> str:
        return self._preview().text()

    def _repr_html_(self) -> str:
        return self._preview().html()

    def _preview(self) -> Preview:
        head = keyval_of(*(None if s is None else s.head(Preview.ROWS) for s in self))
        return Preview("keyval", len(self.val), to_packed(head))


def sides(pair: KeyVal) -> tuple[Side | None, Side, int]:
    """Both sides as they are now, and their length, to which one row is yet to be repeated."""
    opened = vars(pair)
    if "key" in opened or "val" in opened:
        # The user may have changed the frames since.
        pair = keyval_of(pair.key, pair.val)
    return pair._key, pair._val, pair._rows


def keyval(key: Any, val: Any = _NOT_GIVEN) -> KeyVal:
    """Pair keys with values, row by row. `keyval(val)` has no keys.

    Each side is a DataFrame, Series, Index, array, list, dict of columns or scalars, Arrow table or
    scalar. Rows match by position. Scalars are repeated. An index that is data becomes columns.

    >>> k, v = keyval(["a", "b"], 1)
    >>> k["key"].tolist(), v["val"].tolist()
    (['a', 'b'], [1, 1])
    """
    if val is _NOT_GIVEN:
        return key if isinstance(key, KeyVal) else keyval_of(None, key)
    return keyval_of(key, val, follow=key is not None)


def keyval_of(key: Any, val: Any, *, follow: bool = False) -> KeyVal:
    """`keyval`, where default names follow the side only on request."""
    call = current_call.get()
    key_side: Side | None
    if key is None:
        key_side = None
    elif call and key is call.key:
        key_side = key.copy(deep=False) if follow else key
    else:
        key_side = to_side(key, "key")
        # Values that have columns of both default names keep them, so the key's name stays too.
        if follow and not (isinstance(val, pd.DataFrame) and "key" in val and "val" in val):
            key_side = follow_side(key_side, "val", "key")
    if isinstance(val, pd.Series) and _is_one_row(val, key_side):
        val_side: Side = dict(zip(map(str, val.index.tolist()), val.array, strict=True))
        if len(val_side) < len(val):
            raise KeyValError(
                "A Series with unnamed text labels is one row, but some of these labels repeat. "
                "For a column, use .to_frame() or .to_numpy()."
            )
    else:
        val_side = to_side(val, "val")
        val_side = follow_side(val_side, "key", "val") if follow else val_side
    rows = _matched_length(key_side, val_side, bool(call and call.many_keys))
    if rows > 1 and has_labels(key) and has_labels(val) and isinstance(val_side, pd.DataFrame):
        _refuse_reordered(key_side, val_side)
    return KeyVal(key_side, _with_index_columns(key_side, val_side, rows), rows)


def means_the_same_for_any_key(val: Any) -> bool:
    """Whether it can be read as values without a look at its one-row key, which is slow to cut."""
    if isinstance(val, pd.Series) and len(val) > 1 and _is_one_row(val, None):
        return True
    return isinstance(val, pd.DataFrame | pd.Series) and not is_data(val.index)


def _is_one_row(series: pd.Series, key: Side | None) -> bool:
    """As `v.sum()` gives."""
    labels = series.index
    if labels.name is not None or not len(labels) or labels.inferred_type != "string":
        return False
    if isinstance(key, pd.DataFrame):
        if len(key) != 1:
            return not len(key)
        cells = [key.iat[0, position] for position in range(key.shape[1])]
    else:
        cells = list((key or {}).values())
    return len(labels) > 1 or labels[0] not in [cell for cell in cells if isinstance(cell, str)]


def _is_a_column(labels: pd.Index | pd.Series, frame: pd.DataFrame | None) -> bool:
    return frame is not None and any(same_cells(labels, column) for _, column in frame.items())


def _matched_length(key: Side | None, val: Side, many_keys: bool) -> int:
    if not isinstance(val, pd.DataFrame):
        return len(key) if isinstance(key, pd.DataFrame) else 1
    if isinstance(key, pd.DataFrame) and len(key) != len(val) and (len(key) != 1 or many_keys):
        fix = "Filter both sides alike, or give a scalar or a dict of scalars to have it repeated."
        cells = key.iloc[: val.shape[1] + 1, 0].tolist() if key.shape[1] == 1 else []
        if cells and all(isinstance(cell, str) and cell in val for cell in cells):
            fix = f"To key by columns, give their contents, as in keyval(v[{cells}], v)."
        raise KeyValError(
            f"The keys have {len(key)} rows and the values {len(val)}; they must match one to "
            f"one. {fix}"
        )
    return len(val)


def _refuse_reordered(key: pd.DataFrame, val: pd.DataFrame) -> None:
    if len(key) != len(val) or key.index.equals(val.index):
        return
    if key.index.names != val.index.names:
        # Keys such as 2, 0, 1 in the index of a groupby's result only look like row numbers.
        levels = [*data_levels(key.index), *data_levels(val.index)]
        if any(level.name in key or _is_a_column(level, key) for level in levels):
            return
    by_label = positions_by_label(key.index, val.index)
    if by_label is not None and not all(same_cells(c, c.take(by_label)) for _, c in key.items()):
        raise KeyValError(
            "Keys and values hold the same index labels in another order, and rows match by "
            "position, so values would get the wrong keys. Reorder both, as in "
            "keyval(k.loc[v.index], v), or take the keys from the values' own columns."
        )


def _with_index_columns(key: Side | None, val: Side, rows: int) -> Side:
    """The values with every index that is data as their first columns."""
    for side in (key, val):
        if not isinstance(side, pd.DataFrame) or not (levels := data_levels(side.index)):
            continue
        keys = None if key is None else to_rows(key, rows)
        val = to_rows(val, rows)
        cells = [to_rows(level.to_frame(index=False), rows).iloc[:, 0] for level in levels]
        kept = [
            (level.name, column)
            for level, column in zip(levels, cells, strict=True)
            if level.name is not None or not _is_a_column(column, keys)
        ]
        unnamed = iter(default_names("index", sum(name is None for name, _ in kept)))
        position = 0
        for label, column in kept:
            name = next(unnamed) if label is None else str(label)
            holders = [frame for frame in (keys, val) if frame is not None and name in frame]
            if not holders:
                val.insert(position, name, column)
                position += 1
            elif not all(same_cells(column, frame[name]) for frame in holders):
                raise KeyValError(
                    f"The index {name!r} differs from the column {name!r}, and rows match by "
                    "position. Put both in one order, rename one, or use reset_index(drop=True)."
                )
    return val


def keys(kv: KeyVal) -> pd.DataFrame | None:
    """The keys of a keyval, or None."""
    return _checked(kv).key


def values(kv: KeyVal) -> pd.DataFrame:
    """The values of a keyval."""
    return _checked(kv).val


def _checked(kv: Any) -> KeyVal:
    if not isinstance(kv, KeyVal):
        raise TypeError(
            f"Expected a keyval, not a {type(kv).__name__}. keyval(...) makes one from data in "
            "memory, and from_dfs(...) from a Dataset or a path."
        )
    return kv


def concat(kvs: Iterable[KeyVal | None]) -> KeyVal:
    """Several keyvals end to end. Columns unite by name, without loss or with an error."""
    if isinstance(kvs, KeyVal):
        raise TypeError("concat takes a list of keyvals, as in concat([a, b]).")
    tables = [to_packed(_checked(kv)) for kv in kvs if kv is not None]
    filled = [table for table in tables if len(table)] or tables[:1]
    origins = [f"keyval {number}" for number in range(1, len(filled) + 1)]
    return from_packed(layout.concat(filled, origins) if filled else pa.table({}))


def to_packed(pair: KeyVal, like: pa.Schema | None = None) -> pa.Table:
    """The pair in the engine's layout."""
    key, val, rows = sides(pair)
    return layout.pack(
        None if key is None else _side_to_table(key, rows, like), _side_to_table(val, rows, like)
    )


def _side_to_table(side: Side, rows: int, like: pa.Schema | None) -> pa.Table:
    if isinstance(side, dict):
        return take(rows_to_table([side]), np.zeros(rows, np.intp))
    return to_table(side if len(side) == rows else to_rows(side, rows), like)


def from_packed(table: pa.Table) -> KeyVal:
    key = to_own_frame(layout.key_table(table)) if layout.keys_of(table.schema) else None
    return KeyVal(key, to_own_frame(layout.value_table(table)), len(table))
