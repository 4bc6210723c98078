"""The format, partitioning and columns of an output, which appended rows must share."""

import dataclasses
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from framemr.storage.existing import markers
from framemr.storage.existing.contents import Contents
from framemr.storage.names import is_own_part, is_placeholder
from framemr.storage.store import in_threads
from framemr.storage.writing.fit import Fit, holds_null_type
from framemr.storage.writing.partitioning import folders_of
from framemr.storage.writing.pieces import Piece, read_whole, surveyed
from framemr.storage.writing.staging import BLOCK_BYTES, partition_names
from io_formats import (
    File,
    FormatError,
    InputFormat,
    OutputFormat,
    SchemaError,
    make_input_format,
    make_output_format,
    output_format_for,
)
from io_formats.compression import split_compression
from io_formats.partitions import MARKER_PREFIX, partition_columns, read_markers
from io_formats.schema import cast, is_text, unite_types
from io_formats.shape import Shape


def kept_format(contents: Contents, given: OutputFormat | None, output: str) -> OutputFormat:
    """The format of a folder that holds parts, with any options of `given` that leave it so."""
    name, options = markers.marked_format(contents.markers(markers.FORMAT_PREFIX))
    by_suffix = {posixpath.basename(part).partition(".")[2]: part for part in contents.parts}
    implied = {_implied_name(part, given): part for part in by_suffix.values()}
    if len(implied) > 1:
        raise FormatError(
            f"{output} holds files of several kinds, such as {' and '.join(implied.values())}, "
            "so nothing can be appended to it."
        )
    ((by_name, part),) = implied.items()
    if (name := name or by_name or (given.name if given else None)) is None:
        raise FormatError(f"The name of {part} in {output} tells no format. Give output_format.")
    if given is not None and given.name != name:
        raise FormatError(
            f"{output} is {name}, and an append cannot change that to {given.name}. "
            "Leave output_format out, or use mode='overwrite'."
        )
    format = given or make_output_format(name)
    if format.continuation():
        kept = replace(make_output_format(name), **options).for_path(part) if by_name else format
        options = options or markers.dialect(kept)
        if (asked := markers.dialect(format)) and asked != options and is_own_part(part):
            raise FormatError(
                f"{output} was written with {options or 'the default options'}, and an append "
                f"cannot change that to {asked}."
            )
        if hasattr(format, "compression"):
            options["compression"] = split_compression(part)[1]
        format = replace(format, **{**asked, **options})
    return replace(format, partition_by=_kept_partitioning(contents, format, output) or None)


def _implied_name(part: str, given: OutputFormat | None) -> str | None:
    if given and given.suffixes and split_compression(part)[0].lower().endswith(given.suffixes):
        return given.name
    format, is_known = output_format_for(posixpath.basename(part), None)
    return format.name if is_known else None


def _kept_partitioning(contents: Contents, format: OutputFormat, output: str) -> list[str]:
    asked = partition_names(format)
    if all(map(is_placeholder, contents.parts)):
        levels = markers.marked_levels(contents.markers(markers.LEVEL_PREFIX))
        return asked or levels or list(read_markers(contents.markers(MARKER_PREFIX)))
    if asked != (kept := partition_columns(contents.parts)) and asked:
        raise FormatError(
            f"{output} is {f'partitioned by {kept}' if kept else 'not partitioned'}, and an "
            f"append cannot change that to {asked}. Leave partition_by out, or use "
            "mode='overwrite'."
        )
    return kept


@dataclass(frozen=True)
class Earlier:
    """The parts with rows that an output holds."""

    files: Sequence[File]
    format: OutputFormat
    output: str
    stored: pa.Schema
    """Of the files, without the partition columns."""
    fit: Fit | None
    """None if the files name no columns."""

    @classmethod
    def examine(
        cls, files: Sequence[File], format: OutputFormat, contents: Contents | None, output: str
    ) -> Earlier | None:
        """`contents` is None for an output that is one file. None if there are no columns."""
        in_text = format.continuation() is not None
        stored = _stored_schema(files, format, whole=in_text and contents is None)
        if contents is None and not in_text:
            stored = _without_guesses(stored, files[0], format)
        is_unnamed = stored.names in (["val"], [f"val_{n}" for n in range(len(stored))])
        if not stored.names and format.continuation() != format:
            # New rows bring the columns, and in text the header.
            return None
        if is_unnamed and format.continuation() == format:
            return cls(files, format, output, stored, None)
        fields = list(stored)
        last = files[-1]
        for name in sorted(last.partition, key=lambda n: last.partition_positions.get(n, 1 << 30)):
            if name not in stored.names:
                field = pa.field(name, last.partition[name].type)
                fields.insert(last.partition_positions.get(name, len(fields)), field)
        texts = contents.markers(markers.TEXT_PREFIX) if contents else []
        untyped = set()
        for position, field in enumerate(fields):
            in_path = field.name in last.partition
            is_inferred = field.name not in last.partition_positions if in_path else in_text
            if is_inferred or field.type == pa.null():
                untyped.add(field.name)
            if is_inferred and markers.marked_as_text(texts, position):
                fields[position] = field.with_type(pa.string())
        fit = Fit(pa.schema(fields, stored.metadata), output, frozenset(untyped))
        return cls(files, format, output, stored, fit)

    def pieces(self, root: str) -> list[Piece]:
        """The parts, to be read and written again."""
        folders = (posixpath.dirname(file.path[len(root) + 1 :]) for file in self.files)
        return [
            Piece(file.path, file.size, 0, 0, self.stored, self.format, folder=folder)
            for file, folder in zip(self.files, folders, strict=True)
        ]

    def gains_types(self, schema: pa.Schema) -> bool:
        """Whether new rows have values in a column that the parts hold as the null type."""
        blank = (field for field in self.stored if holds_null_type(field.type))
        return not self.format.continuation() and any(
            schema.field(field.name).type != field.type for field in blank
        )

    def in_partitions(self, folders: set[str], schema: pa.Schema) -> list[File]:
        """By value, since another tool may spell a partition's folder in another way."""
        by = partition_names(self.format)
        files = [file for file in self.files if all(name in file.partition for name in by)]
        if not files:
            return []
        columns = {}
        for name in by:
            values = pa.chunked_array([pa.repeat(file.partition[name], 1) for file in files])
            type_ = unite_types(values.type, schema.field(name).type)
            columns[name] = cast(values, type_ or values.type, name)
        names, chosen = folders_of(pa.table(columns))
        return [file for file, n in zip(files, chosen, strict=True) if names[n] in folders]

    def check_text(self, file: File, schema: pa.Schema) -> None:
        """Text has no schema to compare, so see whether it reads as the new rows are written."""
        known = {field.name: field.type for field in self.stored} if self.fit else {}
        types = (unite_types(known.get(f.name, pa.string()), f.type) for f in schema)
        schema = pa.schema(zip(schema.names, (t or pa.string() for t in types), strict=True))
        try:
            if reader := self.format.reader(schema):
                for _ in read_whole(reader, file, schema, BLOCK_BYTES):
                    pass
        except FormatError as error:
            raise SchemaError(
                f"The new rows do not fit {self.output}: it has other columns, or another dialect "
                f"or encoding than {self.format.name} is written in here. Give a matching "
                f"output_format, or write to another output. "
                f"{str(error).replace(str(file), self.output)}"
            ) from None


def inferring_reader(format: OutputFormat) -> InputFormat:
    """Reads files of this format whose columns are not known."""
    if not format.continuation() and (reader := format.reader(pa.schema([]))):
        return reader
    reader = make_input_format(format.name)
    shared = {field.name for field in dataclasses.fields(reader)}
    return replace(reader, **{n: v for n, v in markers.dialect(format).items() if n in shared})


def _without_guesses(stored: pa.Schema, file: File, format: OutputFormat) -> pa.Schema:
    """In a file without rows, text is what a column is called whose type no cell has told."""
    guessed = [field.with_type(pa.null()) if is_text(field.type) else field for field in stored]
    if guessed == list(stored):
        return stored
    tables = read_whole(inferring_reader(format), file, stored, BLOCK_BYTES)
    return stored if any(map(len, tables)) else pa.schema(guessed, stored.metadata)


def _stored_schema(files: Sequence[File], format: OutputFormat, whole: bool) -> pa.Schema:
    reader = inferring_reader(format)
    if not format.continuation() and all(is_own_part(file.path) for file in files):
        last = replace(files[-1], folder=None)
        schema = reader.for_input([last]).schema(last)
        # Parts may be written again to type a null column, and some may have further columns.
        if not any(map(holds_null_type, schema.types)):
            return schema
    reader = surveyed(reader, files[0], BLOCK_BYTES) if whole else reader.for_input(files)
    schemas = in_threads(reader.schema, files)
    if all(schema.equals(schemas[0]) for schema in schemas):
        return schemas[0]
    shapes = zip(map(str, files), map(Shape.declared, schemas), strict=True)
    return Shape.unite(shapes).schema.with_metadata(schemas[0].metadata or {})
