"""Reading many files as one table with one shape, whatever their format."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from io_formats.errors import FormatError, LateNulls, SchemaError, WrongGuess, nearest
from io_formats.files import File, for_each
from io_formats.input_format import InputFormat, Report, Request, Split
from io_formats.pickled import PICKLED
from io_formats.schema import conform, unite_names
from io_formats.shape import Column, Shape, nulls_matter

_SAMPLE_BYTES = 1 << 20


@dataclass(frozen=True)
class Scan:
    """One input, planned. While `guessing`, `read` may raise `WrongGuess`.

    Then `survey` every split, and read again with the scan that `revised` returns.
    """

    format: InputFormat
    files: Sequence[File] = field(repr=False)
    shape: Shape
    spellings: Mapping[str, Mapping[str, str]] = field(repr=False)
    """By path: a file's own names for the columns that the input spells otherwise."""
    sampled: bool = False
    """Whether the shape's nulls and categories rest on the first rows."""
    only: Sequence[str] | None = None
    """The columns that it was narrowed to."""

    @classmethod
    def of(cls, files: Sequence[File], format: InputFormat) -> Scan:
        wanted = [file for file in files if format.wants(file)]
        # With every file ruled out, the first still tells the columns.
        told = wanted or files[:1]
        ready = format.for_input(told)
        if any(for_each(told, lambda file: _own_first(file, ready) is not file)):
            ready = format.for_input(files)
            return cls.of(for_each(files, lambda file: _own_first(file, ready)), format)
        return replace(cls._planned(told, ready), files=wanted)._sampled()

    @classmethod
    def _planned(cls, files: Sequence[File], format: InputFormat) -> Scan:
        answers = for_each(files, lambda file: (format.schema(file), format.nulls(file)))
        # Thousands of files give few different answers, and each is worked on once.
        distinct = {id(schema): schema for schema, _ in answers}
        united = unite_names(schema.names for schema in distinct.values())
        names_of = dict(zip(distinct, united, strict=True))
        spelling_of = {
            key: dict(zip(names_of[key], schema.names, strict=True))
            for key, schema in distinct.items()
            if names_of[key] != schema.names
        }
        shapes: dict[Hashable, tuple[str, Shape]] = {}
        spellings, unsure = {}, set[str]()
        for file, (schema, nulls) in zip(files, answers, strict=True):
            if id(schema) in spelling_of:
                spellings[file.path] = spelling_of[id(schema)]
            paths = tuple((n, value.type, value.is_valid) for n, value in file.partition.items())
            key = (id(schema), None if nulls is None else frozenset(nulls), paths)
            if key not in shapes:
                own = _shape_of(file, format, schema, nulls or (), names_of[id(schema)])
                shapes[key] = (str(file), own)
                if nulls is None:
                    unsure.update(
                        n for n in names_of[id(schema)] if nulls_matter(own.columns[n].type)
                    )
        shape = _in_written_order(Shape.unite(shapes.values()), files[0])
        if format.columns is not None:
            source = [format.source_column] if format.source_column else []
            shape = _select(shape, list(dict.fromkeys([*format.columns, *source])), files[0])
        _refuse_pickles(shape, format, files[0])
        sampled = any(
            name in unsure or pa.types.is_dictionary(column.type)
            for name, column in shape.columns.items()
        )
        return cls(format, files, shape, spellings, sampled)

    def _sampled(self) -> Scan:
        if not self.sampled:
            return self
        splits = (split for file in self.files for split in self.format.splits(file, _SAMPLE_BYTES))
        tables = (table for split in splits for table in self._read(split, Report(), _SAMPLE_BYTES))
        try:
            first = next(tables, None)
        except WrongGuess:
            return self  # The first task meets it again, and the survey follows.
        return self if first is None else self._with_facts([Shape.of(first)])

    def _with_facts(self, seen: Sequence[Shape]) -> Scan:
        shapes = [self.shape, *seen]
        return replace(self, shape=Shape.unite(("the input", shape) for shape in shapes))

    @property
    def guessing(self) -> bool:
        return self.sampled or self.format.guessing

    def narrowed(self, columns: Sequence[str]) -> Scan:
        """The same input with only these of its columns."""
        return replace(self, shape=self.shape.select(columns), only=list(columns))

    def splits(self, size: int) -> list[Split]:
        return [split for file in self.files for split in self.format.splits(file, size)]

    def read(self, split: Split, report: Report, batch_bytes: int) -> Iterator[pa.Table]:
        """The split's rows in the input's shape, in tables that are never empty."""
        for table in self._read(split, report, batch_bytes):
            if not self.shape.fits(table):
                if self.guessing and (late := self.shape.unexpected_nulls(table)):
                    source = self._source(split.file)
                    raise LateNulls(f"{split.file} has nulls that no sample had", source, late)
                if self.guessing:
                    raise WrongGuess(f"{split.file} has categories that no sample had")
                raise FormatError(f"{split.file} changed while it was read, or misstates its nulls")
            yield self.shape.conform(table)

    def _read(self, split: Split, report: Report, batch_bytes: int) -> Iterator[pa.Table]:
        schema, constants = self.shape.schema, _constants(split.file, self.format)
        spelling = self.spellings.get(split.file.path, {})
        stored = [column for column in schema if column.name not in constants]
        wanted = pa.schema(
            column.with_name(spelling.get(column.name, column.name)) for column in stored
        )
        for table in self.format.read(split, Request(wanted, batch_bytes, report)):
            if not (rows := len(table)):
                continue
            try:
                table = conform(table, wanted)
                if spelling:
                    table = table.rename_columns([column.name for column in stored])
                for name in constants.keys() & self.shape.columns.keys():
                    table = table.append_column(name, pa.repeat(constants[name], rows))
                table = conform(table, schema)
            except SchemaError as error:
                raise SchemaError(f"{split.file}: {error}") from None
            yield table

    def amended(self, late: LateNulls) -> Scan:
        """Still guessing, but ready for these nulls if they are its own."""
        if not any(self._source(file) == late.source for file in self.files):
            return self
        columns = {
            name: replace(column, nulls=True) if name in late.columns else column
            for name, column in self.shape.columns.items()
        }
        return replace(self, shape=Shape(columns))

    def _source(self, file: File) -> tuple[str, str]:
        """Under other options, the same file may have no such nulls."""
        return str(file), repr(self.format)

    def survey(self, split: Split, batch_bytes: int) -> Any:
        if self.format.guessing:
            return self.format.survey(split, batch_bytes)
        tables = self._read(split, Report(), batch_bytes)
        seen = [Shape.of(table) for table in tables]
        return self._with_facts(seen).shape

    def revised(self, findings: Sequence[tuple[Split, Any]]) -> Scan:
        if not self.format.guessing:
            return replace(self._with_facts([shape for _, shape in findings]), sampled=False)
        scan = self._planned(self.files, self.format.revised(findings))
        return (scan if self.only is None else scan.narrowed(self.only))._sampled()

    def conclude(self, reports: Sequence[tuple[Split, Report]]) -> dict[str, Any]:
        """Plain data on what was read, given the report of every split in order."""
        counts: Counter[str] = Counter()
        for _, report in reports:
            counts.update(report.counts)
        known = {"format": self.format.name, "files": len(self.files), **counts}
        return known | self.format.conclude(reports)


def _own_first(file: File, format: InputFormat) -> File:
    """Without the folder values of columns that it holds: a name loses types and detail."""
    if not file.partition or not (held := file.partition.keys() & format.schema(file).names):
        return file
    return replace(file, partition={n: v for n, v in file.partition.items() if n not in held})


def _shape_of(
    file: File, format: InputFormat, schema: pa.Schema, nulls: Collection[str], names: list[str]
) -> Shape:
    """One file's columns under the input's `names`, and those that come from its path."""
    own = Shape.declared(schema, nulls)
    if len(own.columns) < len(names):
        raise FormatError(f"{file} has two columns of one name: {schema.names}")
    columns = dict(zip(names, own.columns.values(), strict=True))
    if format.source_column in (*columns, *file.partition):
        raise SchemaError(f"source_column {format.source_column!r} is a column of {file}")
    for name, value in _constants(file, format).items():
        columns[name] = Column(value.type, nulls=not value.is_valid)
    return Shape(columns)


def _in_written_order(shape: Shape, file: File) -> Shape:
    """With partition columns where they stood before they became folders."""
    positions = {n: at for n, at in file.partition_positions.items() if n in shape.columns}
    names = [name for name in shape.columns if name not in positions]
    for name in sorted(positions, key=positions.__getitem__):
        names.insert(positions[name], name)
    return shape.select(names)


def _constants(file: File, format: InputFormat) -> dict[str, pa.Scalar]:
    """The columns that come from a file's path."""
    source = {format.source_column: pa.scalar(str(file))} if format.source_column else {}
    return {**file.partition, **source}


def _select(shape: Shape, names: Sequence[str], file: File) -> Shape:
    known, wanted = unite_names([list(shape.columns), names])
    for name in wanted:
        if name not in shape.columns:
            raise SchemaError(f"{file} has no column {name!r}. {nearest(name, known)}")
    return shape.select(wanted)


def _refuse_pickles(shape: Shape, format: InputFormat, file: File) -> None:
    for name, column in shape.columns.items():
        if column.type == PICKLED and not getattr(format, "allow_pickle", False):
            raise FormatError(
                f"Column {name!r} of {file} holds pickled Python objects, and loading them can run "
                "any code. If you trust it, read it with "
                "make_input_format('native', allow_pickle=True)."
            )
