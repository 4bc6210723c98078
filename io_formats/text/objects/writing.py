"""Values as JSON text, a column at a time."""

import json
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from io_formats.schema import is_number, is_text
from io_formats.text.cells.buffers import flags, holds_any, joined, used_bytes, with_nulls
from io_formats.text.cells.formatting import as_text, plain


def as_json(values: pa.Array) -> pa.Array:
    """The JSON of each value of a `plain` array; null stays null."""
    type_ = values.type
    if types.is_struct(type_):
        members = dict(zip(type_.names, map(plain, values.flatten()), strict=True))
        objects = joined(*object_parts(members)) if members else pa.repeat("{}", len(values))
        return with_nulls(objects, flags(values.is_null()))
    if types.is_map(type_):
        entries = values.cast(pa.list_(pa.struct([type_.key_field, type_.item_field])))
        keys, items = map(plain, entries.flatten().flatten())
        if is_text(keys.type):
            return _enclosed("{", entries, joined(_filled(keys), ":", _filled(items)), "}")
        return _enclosed("[", entries, joined("[", _filled(keys), ",", _filled(items), "]"), "]")
    if types.is_nested(type_):
        return _enclosed("[", values, _filled(plain(values.flatten())), "]")
    cells = as_text(values)
    if types.is_floating(type_) and holds_any(cells, "i"):
        return pc.replace_substring(cells, "inf", "Infinity")
    if is_number(type_) or types.is_boolean(type_):
        return cells
    return joined('"', _escaped(cells), '"')


def object_parts(members: Mapping[str, pa.Array]) -> list[pa.Array | str]:
    """The texts that make one object of each row when they are joined."""
    parts: list[pa.Array | str] = []
    for name, values in members.items():
        parts += [
            f"{',' if parts else '{'}{json.dumps(name, ensure_ascii=False)}:",
            _filled(values),
        ]
    return [*parts, "}"]


def _filled(values: pa.Array) -> pa.Array:
    cells = as_json(values)
    return cells.fill_null("null") if cells.null_count else cells


def _enclosed(opening: str, lists: pa.Array, items: pa.Array, closing: str) -> pa.Array:
    ends = np.cumsum(pc.list_value_length(lists).fill_null(0).to_numpy())
    texts = pa.ListArray.from_arrays(pa.array(np.append(0, ends), pa.int32()), items)
    return with_nulls(joined(opening, pc.binary_join(texts, ","), closing), flags(lists.is_null()))


def _escaped(cells: pa.Array) -> pa.Array:
    data = used_bytes(cells)
    special = data[(data < ord(" ")) | (data == ord('"')) | (data == ord("\\"))]
    # The backslash has the highest code, and must go first.
    for character in map(chr, np.flatnonzero(np.bincount(special))[::-1]):
        cells = pc.replace_substring(cells, character, json.dumps(character)[1:-1])
    return cells
