"""The Hive layout, in which folders named `column=value` stand for columns.

A folder's name does not tell the number 1 from the text "1". So an output also holds one empty
marker file for each partition column, whose name gives the column's position and type.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import quote, unquote

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from io_formats.errors import FormatError, SchemaError, nearest
from io_formats.schema import is_number, is_text, unite_types

NULL = "__HIVE_DEFAULT_PARTITION__"
MARKER_PREFIX = "_partition."
_MARKER = re.compile(re.escape(MARKER_PREFIX) + r"(\d+)\.([^.]+)\.(.+)")
_LONGEST_NAME = 255
# Spark decodes an escape as one character, not one byte, so letters stay as they are.
_UNSAFE = re.compile(r"[^\w .-]|[ .]\Z")
_WHOLE = r"(0|-?[1-9]\d*)"
_DAY = r"\d{4}-\d\d-\d\d"
_TIME = _DAY + r"[ T]\d\d:\d\d:\d\d(\.\d+)?"
_INFERRED = (
    (_WHOLE, [pa.int64()]),
    ("true|false", [pa.bool_()]),
    ("True|False", [pa.bool_()]),
    (r"-?(0|[1-9]\d{0,8})(\.(0|\d{0,5}[1-9]))?", [pa.float64()]),
    (_DAY, [pa.date32()]),
    (_TIME, [pa.timestamp("us"), pa.timestamp("ns")]),
    (_TIME + r"(Z|[+-]\d\d(:?\d\d)?)", [pa.timestamp("us", "UTC"), pa.timestamp("ns", "UTC")]),
)


def partition_folders(table: pa.Table, by: str | Sequence[str]) -> Iterator[tuple[str, pa.Table]]:
    """Each partition's relative folder, and its rows in order without the partition columns."""
    names = _checked(table.schema, by)
    if not len(table):
        return
    levels = [_folder_names(name, table[name]) for name in names]
    codes = pa.table({str(depth): level.indices for depth, level in enumerate(levels)})
    groups = codes[0].combine_chunks()
    for level in levels[1:]:
        pairs = pc.multiply(groups.cast(pa.int64()), len(level.dictionary))
        groups = pc.add(pairs, level.indices).dictionary_encode().indices
    rows = table.drop_columns(names)
    if pc.any(pc.less(groups[1:], groups[:-1])).as_py():
        order = pc.sort_indices(groups)
        rows, codes, groups = rows.take(order), codes.take(order), groups.take(order)
    stops = pc.run_end_encode(groups).run_ends.to_pylist()
    starts = [0, *stops[:-1]]
    folders = (
        level.dictionary.take(column).to_pylist()
        for level, column in zip(levels, codes.take(starts).columns, strict=True)
    )
    for start, stop, *segments in zip(starts, stops, *folders, strict=True):
        yield "/".join(segments), rows.slice(start, stop - start)


def partition_markers(schema: pa.Schema, by: str | Sequence[str]) -> list[str]:
    """The names of the empty files that keep the partition columns' positions and types."""
    markers = []
    for name in _checked(schema, by):
        type_ = quote(_type_name(schema.field(name).type), safe=",")
        marker = f"{MARKER_PREFIX}{schema.names.index(name)}.{type_}.{_escaped_column(name)}"
        markers.append(_fitting(marker, name))
    return markers


def partition_columns(relative_paths: Iterable[str]) -> list[str]:
    """The columns that the folders of these files stand for, outermost first.

    >>> partition_columns(["year=2024/a%2Fb=x/part-0.csv", "_SUCCESS"])
    ['year', 'a/b']
    """
    folders = dict.fromkeys(path.rpartition("/")[0] for path in relative_paths)
    return list(dict.fromkeys(name for folder in folders for name in _written_values(folder)))


def _checked(schema: pa.Schema, by: str | Sequence[str]) -> list[str]:
    names = [by] if isinstance(by, str) else list(by)
    for name in names:
        if name not in schema.names:
            raise SchemaError(f"partition_by has no column {name!r}. {nearest(name, schema.names)}")
        if not name or names.count(name) > 1:
            raise SchemaError(f"partition_by needs distinct names that are not empty, not {names}")
        type_ = schema.field(name).type
        plain = type_.value_type if types.is_dictionary(type_) else type_
        kinds = (is_text, is_number, types.is_boolean, types.is_date, types.is_timestamp)
        if not (types.is_null(plain) or any(is_kind(plain) for is_kind in kinds)):
            raise SchemaError(
                f"Cannot partition by {name!r}: a folder's name cannot hold {type_}. "
                "Use text, numbers, booleans, dates or timestamps."
            )
    if names and len(names) == len(schema):
        raise SchemaError(f"partition_by={names} takes every column, and leaves the files none")
    return names


def _folder_names(name: str, column: pa.ChunkedArray) -> pa.DictionaryArray:
    """Each row's folder. Distinct codes are distinct folders."""
    if types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if is_text(column.type) or types.is_null(column.type):
        column = column.cast(pa.large_string())
    elif types.is_floating(column.type):
        # NaN is null, and -0.0 is 0.0.
        column = column.cast(pa.float32()) if column.type == pa.float16() else column
        zero = pa.scalar(0.0, column.type)
        column = pc.if_else(pc.is_nan(column), None, pc.add(column, zero))
    elif types.is_timestamp(column.type) and column.type.tz:
        column = column.cast(pa.timestamp(column.type.unit, "UTC"))
    encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    texts = encoded.dictionary.cast(pa.string())
    if types.is_timestamp(column.type):
        # One instant has one folder, whatever its unit.
        texts = pc.replace_substring_regex(texts, r"(?:\.0+|(\.\d*[1-9])0*)(Z?)$", r"\1\2")
    prefix = f"{_escaped_column(name)}="
    folders = [_fitting(prefix + _escaped_value(text), name) for text in texts.to_pylist()]
    return pa.DictionaryArray.from_arrays(encoded.indices, folders)


def _escaped(text: str, first_too: bool) -> str:
    def escape(characters: str) -> str:
        return "".join(f"%{byte:02X}" for byte in characters.encode())

    def unless_foreign(match: re.Match[str]) -> str:
        return match[0] if match[0] > "\x7f" and match[0].isprintable() else escape(match[0])

    return escape(text[:first_too]) + _UNSAFE.sub(unless_foreign, text[first_too:])


def _escaped_column(name: str) -> str:
    return _escaped(name, first_too=name.startswith(("_", ".")))


def _escaped_value(text: str | None) -> str:
    # DuckDB takes the word NULL for a null.
    return NULL if text is None else _escaped(text, text == NULL or text.upper() == "NULL")


def _fitting(file_name: str, column: str) -> str:
    if len(file_name.encode()) > _LONGEST_NAME:
        raise FormatError(
            f"Cannot partition by {column[:60]!r}: the name {file_name[:60]!r}... is longer than "
            f"the {_LONGEST_NAME} bytes that file systems allow. Partition by shorter values."
        )
    return file_name


def _type_name(type_: pa.DataType) -> str:
    if types.is_dictionary(type_):
        return f"category,{type_.index_type},{_type_name(type_.value_type)}"
    if types.is_timestamp(type_):
        return f"timestamp,{type_.unit},{type_.tz or ''}"
    if types.is_decimal(type_):
        return f"decimal{type_.bit_width},{type_.precision},{type_.scale}"
    return str(type_).partition("[")[0]


def _named_type(name: str) -> pa.DataType:
    kind, *details = name.split(",", 2)
    if kind == "category":
        return pa.dictionary(_named_type(details[0]), _named_type(details[1]))
    if kind == "timestamp":
        return pa.timestamp(details[0], details[1] or None)
    if kind in ("decimal32", "decimal64", "decimal128", "decimal256"):
        return getattr(pa, kind)(*map(int, details))
    return pa.type_for_alias(kind)


@dataclass(frozen=True)
class Marker:
    position: int
    type: pa.DataType


def read_markers(file_names: Iterable[str]) -> dict[str, Marker]:
    """By column: what the markers among the files of one folder say."""
    markers: dict[str, Marker] = {}
    for match in filter(None, map(_MARKER.fullmatch, sorted(file_names))):
        name, type_ = unquote(match[3]), _named_type(unquote(match[2]))
        if name in markers:
            type_ = unite_types(markers[name].type, type_) or pa.string()
        markers[name] = Marker(int(match[1]), type_)
    return markers


def _written_values(folder: str) -> dict[str, str]:
    """By column: the value as the folders spell it."""
    pairs = (segment.partition("=") for segment in folder.split("/"))
    return {_unescaped(name): value for name, equals, value in pairs if name and equals}


def _unescaped(text: str) -> str:
    try:
        return unquote(text, errors="strict")
    except UnicodeDecodeError:
        return text  # As in 50%de: that was no escape.


class _Values(Mapping[str, pa.Scalar]):
    """Positions in arrays that all folders share, so that categories are pickled once."""

    def __init__(self) -> None:
        self.cells: dict[str, tuple[pa.Array, int]] = {}

    def __getitem__(self, name: str) -> pa.Scalar:
        values, position = self.cells[name]
        return values[position]

    def __iter__(self) -> Iterator[str]:
        return iter(self.cells)

    def __len__(self) -> int:
        return len(self.cells)

    def __repr__(self) -> str:
        return repr(dict(self))


def partition_values(
    folders: Mapping[str, Mapping[str, Marker]], root: str
) -> dict[str, Mapping[str, pa.Scalar]]:
    """The typed values of each relative folder, given the markers above it."""
    written = {folder: _written_values(folder) for folder in folders}
    spellings: dict[tuple[str, pa.DataType | None], dict[str, int]] = {}
    places = []
    for folder, markers in folders.items():
        for name, text in written[folder].items():
            key = name, markers[name].type if name in markers else None
            known = spellings.setdefault(key, {})
            places.append((folder, key, known.setdefault(text, len(known))))
    arrays = {}
    for (name, type_), known in spellings.items():
        try:
            arrays[name, type_] = _inferred([*known]) if type_ is None else _parsed([*known], type_)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise SchemaError(
                f"A folder of partition column {name!r} in {root} is not {type_}, as the file "
                f"{MARKER_PREFIX}* there says: {error}. Delete that file to infer the type."
            ) from None
    values = {folder: _Values() for folder in folders}
    for folder, key, position in places:
        values[folder].cells[key[0]] = arrays[key], position
    return dict(values)


def _parsed(spellings: Sequence[str], type_: pa.DataType) -> pa.Array:
    if types.is_dictionary(type_):
        values = _parsed(spellings, type_.value_type)
        labels = values.drop_null().unique().sort()
        roomy = len(labels) < 2 ** (type_.index_type.bit_width - 1)
        codes = pc.index_in(values, labels).cast(type_.index_type if roomy else pa.int32())
        return pa.DictionaryArray.from_arrays(codes, labels)
    texts = pa.array([None if s == NULL else _unescaped(s) for s in spellings], pa.string())
    if texts.null_count == len(texts):
        return pa.nulls(len(texts), type_)
    if type_ == pa.date64():
        texts = texts.cast(pa.date32())
    return texts.cast(type_)


def _inferred(spellings: Sequence[str]) -> pa.Array:
    """Numbers, booleans or dates if every value is one and none would be altered; else text."""
    marked = [NULL if text in ("", "NULL") else text for text in spellings]
    texts = [_unescaped(text) for text in marked if text != NULL]
    if not texts and "" not in spellings:
        return pa.nulls(len(spellings))
    for pattern, candidates in _INFERRED:
        if texts and all(re.fullmatch(pattern, text, re.ASCII) for text in texts):
            for type_ in candidates:
                try:
                    values = _parsed(marked, type_)
                except pa.ArrowInvalid:
                    continue
                if len(values.drop_null().unique()) == len(set(texts)):
                    return values
            break
    return _parsed(spellings, pa.string())
