"""All that one map reads: scans of files and tables, whose columns have one type throughout."""

import dataclasses
import posixpath
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import pyarrow as pa

from framemr.inputs.memory import MemoryFile, memory_scan
from framemr.storage.reading import list_input
from framemr.tables.layout import Key, Layout, keys_of, with_keys
from io_formats import File, InputFormat, Report, Split, input_format_for
from io_formats.errors import LateNulls, SchemaError
from io_formats.scan import Scan


@dataclass(frozen=True)
class Location:
    """A file, folder, glob or URL."""

    path: str = dataclasses.field(repr=False)
    format: str | InputFormat | None
    storage_options: Mapping[str, Any] | None = dataclasses.field(repr=False)
    owner: Any = None
    """What must stay alive while it is read."""
    fill: Callable[[], None] | None = None
    """Writes the files when they are first listed, which is after a job's outputs were checked."""


def trusting(reader: Any) -> InputFormat:
    """The format for what this program wrote itself, whose pickles are safe to load."""
    trusted: InputFormat = (
        replace(reader, allow_pickle=True) if hasattr(reader, "allow_pickle") else reader
    )
    return trusted


@dataclass(frozen=True)
class Listed:
    format: InputFormat
    files: Sequence[File]


def list_items(items: Sequence[Location | pa.Table]) -> list[Listed | pa.Table]:
    """Neighbouring files of one format join, since their types are decided together."""
    listed: list[Listed | pa.Table] = []
    for item in items:
        if not isinstance(item, Location):
            listed.append(item)
            continue
        if item.fill is not None:
            item.fill()
        found = list_input(item.path, item.storage_options)
        for format, files in input_format_for(found, item.format):
            if hasattr(format, "storage_options") and item.storage_options:
                format = replace(format, storage_options=item.storage_options)  # type: ignore[call-arg]
            last = listed[-1] if listed else None
            if format.name == "native":
                # Each native dataset has keys of its own.
                runs = groupby(files, lambda file: file.folder or posixpath.dirname(file.path))
                listed.extend(Listed(format, list(run)) for _, run in runs)
            elif isinstance(last, Listed) and _same_format(last.format, format):
                listed[-1] = Listed(format, [*last.files, *files])
            else:
                listed.append(Listed(format, files))
    return listed


def _same_format(a: InputFormat, b: InputFormat) -> bool:
    return a is b or (type(a) is type(b) and repr(a) == repr(b))


class Piece(NamedTuple):
    """A split, and where it belongs."""

    number: int
    scan: int
    split: Split

    @property
    def file(self) -> str | None:
        """As `current_file` names it."""
        return None if isinstance(self.split.file, MemoryFile) else str(self.split.file)


@dataclass(frozen=True)
class Input:
    scans: Sequence[Scan]
    keys: Sequence[tuple[Key, ...]]

    @classmethod
    def of(cls, listed: Sequence[Listed | pa.Table]) -> Input:
        planned = [_plan(item) for item in listed if not isinstance(item, Listed) or item.files]
        return cls([scan for scan, _ in planned], [keys for _, keys in planned])

    @cached_property
    def layouts(self) -> list[Layout]:
        """By scan. All scans with the same key columns have the same."""
        own = [
            Layout.split(scan.shape, keys) for scan, keys in zip(self.scans, self.keys, strict=True)
        ]
        kinds = [frozenset(layout.key.columns) for layout in own]
        origins = [str(scan.files[0]) if scan.files else "the input" for scan in self.scans]
        united = {
            kind: Layout.unite((origins[n], own[n]) for n in range(len(own)) if kinds[n] == kind)
            for kind in set(kinds)
        }
        return [united[kind] for kind in kinds]

    @property
    def guessing(self) -> bool:
        return any(scan.guessing for scan in self.scans)

    @property
    def stored_bytes(self) -> int:
        return sum(file.size for scan in self.scans for file in scan.files)

    def narrowed(self, values: Collection[str] | None) -> Input:
        """With the keys and only these values. If one is absent, all stay, for a helpful error."""
        if values is None or not all(
            set(values) <= set(layout.val.columns) for layout in self.layouts
        ):
            return self
        scans = []
        for scan, keys in zip(self.scans, self.keys, strict=True):
            wanted = {*values, *(key.column for key in keys)}
            names = list(scan.shape.columns)
            # Without any column, some formats could not tell how many rows there are.
            scans.append(scan.narrowed([name for name in names if name in wanted] or names[:1]))
        return replace(self, scans=scans)

    def pieces(self, size: int) -> list[Piece]:
        splits = [(n, split) for n, scan in enumerate(self.scans) for split in scan.splits(size)]
        return [Piece(number, scan, split) for number, (scan, split) in enumerate(splits)]

    def read(self, piece: Piece, report: Report, batch_bytes: int) -> Iterator[pa.Table]:
        for table in self.scans[piece.scan].read(piece.split, report, batch_bytes):
            if not table.num_columns:
                raise SchemaError(f"{piece.file} has rows but no columns to read.")
            table = with_keys(table, self.keys[piece.scan])
            yield self.layouts[piece.scan].conform(table) if len(self.scans) > 1 else table

    def amended(self, late: LateNulls) -> Input:
        return replace(self, scans=[scan.amended(late) for scan in self.scans])

    def survey(self, piece: Piece, batch_bytes: int) -> Any:
        scan = self.scans[piece.scan]
        return scan.survey(piece.split, batch_bytes) if scan.guessing else None

    def revised(self, pieces: Sequence[Piece], findings: Sequence[Any]) -> Input:
        by_scan = self._by_scan(pieces, findings)
        scans = [scan.revised(found) if scan.guessing else scan for scan, found in by_scan]
        return replace(self, scans=scans)

    def conclude(self, pieces: Sequence[Piece], reports: Sequence[Report]) -> list[dict[str, Any]]:
        return [scan.conclude(found) for scan, found in self._by_scan(pieces, reports)]

    def _by_scan(
        self, pieces: Sequence[Piece], answers: Sequence[Any]
    ) -> list[tuple[Scan, list[Any]]]:
        found: list[list[Any]] = [[] for _ in self.scans]
        for piece, answer in zip(pieces, answers, strict=True):
            found[piece.scan].append((piece.split, answer))
        return list(zip(self.scans, found, strict=True))


def _plan(item: Listed | pa.Table) -> tuple[Scan, tuple[Key, ...]]:
    if not isinstance(item, Listed):
        return memory_scan(item), keys_of(item.schema)
    format = item.format
    keys: tuple[Key, ...] = ()
    if format.name == "native":
        format = format.for_input(item.files)
        keys = keys_of(format.schema(item.files[0]))
        if format.columns is not None:
            missing = [key.column for key in keys if key.column not in format.columns]
            format = replace(format, columns=[*missing, *format.columns])
            keys = tuple(
                key._replace(is_value=key.is_value and key.column not in missing) for key in keys
            )
    return Scan.of(item.files, format), keys
