"""Formats by name and by suffix. One is imported when it is first needed."""

import dataclasses
import importlib
import itertools
import os
import posixpath
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from io_formats.compression import split_compression
from io_formats.errors import FormatError, nearest
from io_formats.files import File, redacted
from io_formats.input_format import InputFormat
from io_formats.options import check_options
from io_formats.output_format import OutputFormat

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


# By name: the module, how its two classes' names start, and the suffixes that choose it.
_BUILT_IN = {
    "native": ("binary.native", "Native", (".arrow",)),
    "parquet": ("binary.parquet", "Parquet", (".parquet", ".pq")),
    "avro": ("binary.avro", "Avro", (".avro",)),
    "csv": ("text.csv", "Csv", (".csv", ".tsv", ".psv")),
    "excel_csv": ("text.csv", "ExcelCsv", ()),
    "hive_text": ("text.csv", "HiveText", (".hive",)),
    "json": ("text.json", "Json", (".json", ".jsonl", ".ndjson")),
    "text": ("text.plain", "Text", (".txt", ".log")),
}
# By the format that a suffix means: others that a file of that name may have.
_ALSO_FITTING = {
    "csv": ("excel_csv", "hive_text", "text"),
    "text": ("csv", "excel_csv", "hive_text", "json"),
    "json": ("text",),
}
_FOREIGN_SUFFIXES = (".xlsx", ".xls", ".ods", ".orc", ".xml", ".h5", ".pkl", ".feather", ".sqlite")
_WORDS = {InputFormat: "Input", OutputFormat: "Output"}
_registered: dict[tuple[type, str], Any] = {}


def register[FormatClass: type[InputFormat] | type[OutputFormat]](
    format: FormatClass,
) -> FormatClass:
    """Make a class of format known by its `name` and `suffixes`. Also a decorator."""
    kind = _kind(format)
    if format.name in _BUILT_IN:
        raise ValueError(f"{format.name!r} is a built-in format. Give yours another name.")
    _registered[kind, format.name] = format
    return format


def make_input_format(name: str, /, **options: Any) -> InputFormat:
    """The format of this name that reads, such as `make_input_format("csv", sep=";")`."""
    return _make(InputFormat, name, options)  # type: ignore[type-abstract]


def make_output_format(name: str, /, **options: Any) -> OutputFormat:
    """The format of this name that writes, such as `make_output_format("csv", sep=";")`."""
    return _make(OutputFormat, name, options)  # type: ignore[type-abstract]


def input_format_for(
    files: Sequence[File], format: str | InputFormat | None
) -> list[tuple[InputFormat, list[File]]]:
    """The files in order, in runs of one format. With no format, their suffixes decide."""
    if format is not None:
        return [(_given(InputFormat, format), list(files))]  # type: ignore[type-abstract]
    names = [_name_by_suffix(InputFormat, str(file)) for file in files]
    if any(names) and not all(names):
        raise FormatError(
            f"The name of {files[names.index(None)]} does not tell its format, though other "
            f"files are {next(filter(None, names))}. Leave it out with a glob, or give "
            "input_format."
        )
    runs = itertools.groupby(zip(names, files, strict=True), key=lambda pair: pair[0])
    return [(make_input_format(name or "native"), [file for _, file in run]) for name, run in runs]


def output_format_for(
    path: str | os.PathLike[str] | None, format: str | OutputFormat | None
) -> tuple[OutputFormat, bool]:
    """The format of an output, and whether the path names one file rather than a folder."""
    name = "" if path is None else redacted(os.fsdecode(path))
    implied = _name_by_suffix(OutputFormat, name)
    chosen = _given(OutputFormat, format or implied or "native")  # type: ignore[type-abstract]
    if _suffix(name) not in chosen.suffixes:
        if implied is None:
            _check_folder_name(name, chosen, named=format is not None)
            return chosen, False
        if chosen.name not in _ALSO_FITTING.get(implied, ()):
            raise FormatError(
                f"The name {name} means {implied}, but the output format is {chosen.name}. "
                "Change one of them."
            )
    return chosen.for_path(name), True


def _check_folder_name(name: str, format: OutputFormat, named: bool) -> None:
    """Whoever gives such a name expects a file, and one that is not in the native format."""
    stem, codec = split_compression(name)
    if codec:
        raise FormatError(
            f"The name {name} tells a codec but no format. For one file, write a name like "
            f"{stem}{format.suffixes[0] if named else '.csv'}{name[len(stem) :]}"
        )
    if not named and _suffix(name) in _FOREIGN_SUFFIXES:
        raise FormatError(
            f"There is no format for {_suffix(name)} files such as {name}. End the name with "
            ".csv or .parquet, or give output_format."
        )


def _kind(format: Any) -> type:
    for kind in _WORDS:
        if isinstance(format, type) and issubclass(format, kind):
            if not isinstance(getattr(format, "name", None), str):
                raise TypeError(f"{format.__name__} needs a class attribute `name`")
            return kind
    raise TypeError(f"A format is a subclass of InputFormat or OutputFormat, not {format!r}")


def _given[Format: (InputFormat, OutputFormat)](kind: type[Format], format: str | Format) -> Format:
    if isinstance(format, str):
        return _make(kind, format, {})
    if not isinstance(format, kind):
        word = _WORDS[kind].lower()
        raise TypeError(
            f"An {word} format is a name, or an object such as make_{word}_format returns, "
            f"not {format if isinstance(format, type) else type(format).__name__}"
        )
    check_options(type(format), vars(format))
    return format


def _make[Format: (InputFormat, OutputFormat)](
    kind: type[Format], name: str, options: dict[str, Any]
) -> Format:
    format = _load(kind, name)
    known = [field.name for field in dataclasses.fields(format) if field.init and field.repr]
    for option in options:
        if option not in known:
            raise TypeError(
                f"The {name} {_WORDS[kind].lower()} format has no option {option!r}. "
                f"{nearest(option, known)}"
            )
    check_options(format, options)
    return format(**options)


def _load[Format: (InputFormat, OutputFormat)](kind: type[Format], name: str) -> type[Format]:
    if name in _BUILT_IN:
        module, start, _ = _BUILT_IN[name]
        return getattr(importlib.import_module(f"io_formats.{module}"), start + _WORDS[kind])
    for format in _added(kind, name):
        return format
    own: list[str] = [key[1] for key in _registered if key[0] is kind]
    known = {*_BUILT_IN, *own, *(point.name for point in _entry_points())} - {name}
    raise ValueError(
        f"There is no {_WORDS[kind].lower()} format {name!r}. {nearest(name, sorted(known))}"
    )


@cache
def _entry_points() -> list[EntryPoint]:
    from importlib.metadata import entry_points

    return list(entry_points(group="io_formats"))


def _added(kind: type, name: str | None = None) -> Iterator[Any]:
    """Registered formats, then installed ones. An entry point names a class or a module."""
    for (of_kind, known), format in _registered.items():
        if of_kind is kind and name in (None, known):
            yield format
    for point in _entry_points():
        if name in (None, point.name):
            target = point.load()
            for format in [target] if isinstance(target, type) else vars(target).values():
                is_format = isinstance(format, type) and issubclass(format, kind)
                if is_format and getattr(format, "name", None) == point.name:
                    yield format


def _suffix(path: str) -> str:
    return posixpath.splitext(split_compression(path)[0])[1].lower()


def _name_by_suffix(kind: type, path: str) -> str | None:
    if not (suffix := _suffix(path)):
        return None
    built_in = ((name, suffixes) for name, (_, _, suffixes) in _BUILT_IN.items())
    added = ((format.name, format.suffixes) for format in _added(kind))
    return next((name for name, ends in itertools.chain(built_in, added) if suffix in ends), None)
