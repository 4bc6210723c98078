"""Arrow arrays of a given type from JSON values."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from io_formats.schema import is_list
from io_formats.text.cells.choices import Spelling, declared_readings
from io_formats.text.cells.reading import Reading, Values
from io_formats.text.objects.values import Fraction, decode, dumps

_JSON = Spelling(decimal=".", thousands="", date_format="ISO8601")


def storage_type(type_: pa.DataType) -> pa.DataType:
    """The type whose values are written for a category or an extension type."""
    if isinstance(type_, pa.BaseExtensionType):
        return storage_type(type_.storage_type)
    return storage_type(type_.value_type) if types.is_dictionary(type_) else type_


def readings_for(type_: pa.DataType, spelling: Spelling) -> Sequence[Reading]:
    """The readings of a declared type. Nested values are written as JSON."""
    type_ = storage_type(type_)
    if types.is_nested(type_):
        return [_Nested(type_, "JSON", declared=True)]
    return declared_readings(type_, spelling)


def from_text(cells: pa.Array, type_: pa.DataType) -> Values:
    """JSON's strings or numbers as values of a type that is not nested."""
    return declared_readings(storage_type(type_), _JSON)[0].read(cells)


def build(values: Sequence[Any], type_: pa.DataType) -> Values:
    """`misfits` are the values that the type cannot hold as they are."""
    if types.is_nested(storage := storage_type(type_)):
        nest = _structs if types.is_struct(storage) else _lists
        array, misfit = nest(values, storage)
        return Values(array, np.flatnonzero(misfit))
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str, Fraction}:
        return from_text(pa.array(values, pa.string()), storage)
    spell = str if kinds <= {str, Fraction, int} else _as_text
    texts = [None if value is None else spell(value) for value in values]
    return from_text(pa.array(texts, pa.string()), storage)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value)


def _child(values: Sequence[Any], type_: pa.DataType) -> Values:
    array, misfits = build(values, type_)
    if types.is_dictionary(type_):
        array = array.dictionary_encode()
    return Values(array.cast(type_) if array.type != type_ else array, misfits)


def _structs(values: Sequence[Any], type_: pa.StructType) -> tuple[pa.Array, np.ndarray]:
    names = set(type_.names)
    fit = np.array([type(value) is dict and value.keys() <= names for value in values], bool)
    objects: list[Any] = [value if fits else {} for value, fits in zip(values, fit, strict=True)]
    misfit = ~fit & np.array([value is not None for value in values], bool)
    children = []
    for member in type_:
        child, misfits = _child([one.get(member.name) for one in objects], member.type)
        children.append(child)
        misfit[misfits] = True
    if not children:
        return pa.array([{} if fits else None for fits in fit], type_), misfit
    return pa.StructArray.from_arrays(children, fields=type_, mask=pa.array(~fit | misfit)), misfit


def _lists(values: Sequence[Any], type_: pa.DataType) -> tuple[pa.Array, np.ndarray]:
    if types.is_map(type_):
        values = [_entries(value) for value in values]
        item = pa.struct({"key": type_.key_type, "value": type_.item_type})
    elif is_list(type_):
        item = type_.value_type
    else:
        raise ValueError(f"Text cannot be read as {type_}. Give another dtype.")
    size = getattr(type_, "list_size", None)
    fit = np.array([type(v) is list and size in (None, len(v)) for v in values], bool)
    lists = [
        value if fits else [None] * (size or 0) for value, fits in zip(values, fit, strict=True)
    ]
    misfit = ~fit & np.array([value is not None for value in values], bool)
    bounds = np.cumsum([0, *map(len, lists)], dtype=np.int32)
    items, misfits = _child(list(chain.from_iterable(lists)), item)
    if types.is_map(type_):
        misfits = np.flatnonzero(items.flatten()[0].is_null())
    if len(misfits):
        misfit[np.searchsorted(bounds, misfits, "right") - 1] = True
        kept = [None if bad else value for value, bad in zip(values, misfit, strict=True)]
        return _lists(kept, type_)[0], misfit
    mask = pa.array(~fit)
    if types.is_map(type_):
        return pa.MapArray.from_arrays(bounds, *items.flatten(), type=type_, mask=mask), misfit
    if size is not None:
        return pa.FixedSizeListArray.from_arrays(items, type=type_, mask=mask), misfit
    return pa.ListArray.from_arrays(bounds, items, mask=mask).cast(type_), misfit


def _entries(value: Any) -> Any:
    """A map, given as an object or as pairs, as a list of entries."""
    pairs = [list(pair) for pair in value.items()] if type(value) is dict else value
    if type(pairs) is list and all(type(pair) is list and len(pair) == 2 for pair in pairs):
        return [{"key": key, "value": item} for key, item in pairs]
    return value


@dataclass(frozen=True, eq=False)
class _Nested(Reading):
    def _each(self, cells: pa.Array) -> pa.Array:
        return build(list(map(_decoded, cells.to_pylist())), self.type).array


def _decoded(text: str | None) -> Any:
    try:
        return None if text is None else decode(text)
    except ValueError:
        return None
