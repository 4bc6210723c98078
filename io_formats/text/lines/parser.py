"""What differs between text formats: how a file is laid out, and how its blocks become rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from io_formats.text.lines.bad_lines import BadLine
from io_formats.text.lines.blocks import whole_lines

MAX_COLUMNS = 50_000


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What the first bytes of a file tell."""

    encoding: str
    assumed: bool = False
    """The encoding is UTF-8 only because nothing has spoken against it."""
    head_lines: int = 0
    """The lines before the first row."""
    head: bytes = field(default=b"", repr=False)
    """Those lines in UTF-8."""
    repeats: bool = False
    """Another file that starts with `head` is laid out the same way."""
    splittable: bool = True
    tail_bytes: int = 0
    """The last split must be at least this long."""

    def described(self) -> dict[str, Any]:
        return {"encoding": self.encoding}


@dataclass(frozen=True, kw_only=True)
class Columns:
    """How the columns of one file are to be read."""

    schema: pa.Schema
    nulls: frozenset[str] = frozenset()
    growth: int = 1
    """How many times the size of their text the rows take, since absent values need room too."""


class Block(NamedTuple):
    """Whole records in UTF-8."""

    data: bytes
    regular: bool = False
    """It is known to need no mending before Arrow parses it."""
    written: bytes | None = None
    """The same bytes as the file has them, if line ends were moved."""


@dataclass(frozen=True)
class Parsed:
    """What became of one block. Lines count from its start, the first being 1."""

    lines: int
    table: pa.Table | None = None
    bad: Sequence[BadLine] = ()
    blank: int = 0
    rows: int = 0
    evidence: Mapping[str, Any] = field(default_factory=dict)
    """By column, with the attribute `values` and the method `followed_by`."""


class Parser(ABC):
    """Serves one split of one file."""

    def edge(self, lines: bytes) -> int:
        """Where, among lines from the middle of a file, a record most likely starts."""
        return 0

    def lines(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        """The bytes of the split as `blocks` wants them."""
        return whole_lines(pieces)

    def blocks(self, lines: Iterator[bytes], last: bool) -> Iterator[Block]:
        """Whole lines regrouped as whole records. `last`: they reach the end of the file."""
        return map(Block, lines)

    @abstractmethod
    def examine(self, block: Block) -> Parsed:
        """With `rows` and `evidence`."""

    @abstractmethod
    def parse(self, block: Block, columns: Any, wanted: Sequence[str], guessing: bool) -> Parsed:
        """With `table`. While `guessing`, a cell that breaks `columns` raises `WrongGuess`."""
