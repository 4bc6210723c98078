"""The contract of a format that reads.

A format is a frozen, keyword-only dataclass whose fields are its options. Listing, compression,
partition folders and the union of schemas are not its business.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import pyarrow as pa

from io_formats.files import File


@dataclass(frozen=True)
class Split:
    """A piece of one file that a task reads on its own."""

    file: File
    size: int
    """Roughly the bytes that its rows take in memory."""
    detail: Any = None
    """Whatever the format needs to find the piece, such as a byte range."""


@dataclass
class Report:
    """What a format noticed while it read one split."""

    counts: Counter[str] = field(default_factory=Counter)
    """Summed over the input and shown in the job's stats."""
    notes: list[Any] = field(default_factory=list)
    """For the format's own `conclude`."""


@dataclass(frozen=True)
class Request:
    """What is wanted of one split."""

    schema: pa.Schema
    """The wanted columns under this file's names, with the types of the whole input.

    A format may return further columns, lack some, or give them a narrower type.
    """
    batch_bytes: int
    """Roughly the most bytes to hold at once."""
    report: Report


@dataclass(frozen=True, kw_only=True)
class InputFormat(ABC):
    """Reads files. Only `schema` and `read` are required."""

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = ()

    columns: Sequence[str] | None = None
    source_column: str | None = None

    @abstractmethod
    def schema(self, file: File) -> pa.Schema:
        """The columns of one file."""

    def splits(self, file: File, size: int) -> Iterable[Split]:
        """Pieces of about `size` bytes in memory, in order. By default the whole file."""
        return [Split(file, file.size)]

    @abstractmethod
    def read(self, split: Split, request: Request) -> Iterator[pa.Table]:
        """The rows of one split, in order."""

    def wants(self, file: File) -> bool:
        """False for a file that the options rule out by its partition values alone."""
        return True

    def for_input(self, files: Sequence[File]) -> Self:
        """This format, ready for these files. Called once, before any other question."""
        return self

    def nulls(self, file: File) -> Collection[str] | None:
        """The integer and boolean columns that hold a null, or None if only reading tells."""
        return None

    @property
    def guessing(self) -> bool:
        """Whether answers rest on samples, so that `read` may raise `WrongGuess`."""
        return False

    def survey(self, split: Split, batch_bytes: int) -> Any:
        """While `guessing`: what all of a split says about the guess. Runs in parallel."""
        raise NotImplementedError(f"{type(self).__name__} guesses, so it must define survey")

    def revised(self, findings: Sequence[tuple[Split, Any]]) -> Self:
        """While `guessing`: this format as corrected by the survey of every split, in order."""
        raise NotImplementedError(f"{type(self).__name__} guesses, so it must define revised")

    def conclude(self, reports: Sequence[tuple[Split, Report]]) -> dict[str, Any]:
        """Called once after every split was read. Returns plain data for the job's stats."""
        return {}
