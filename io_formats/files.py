"""One file on any fsspec file system."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import BinaryIO

import pyarrow as pa
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem


@dataclass(frozen=True)
class File:
    """A file as it was listed. `str(file)` names it in messages, without credentials."""

    fs: AbstractFileSystem = field(repr=False, compare=False)
    path: str
    size: int
    version: str = ""
    """Changes whenever the file does: its time of change, or its ETag."""
    partition: Mapping[str, pa.Scalar] = field(default_factory=dict, compare=False)
    """The typed values that its Hive folders give to all its rows."""
    folder: str | None = field(default=None, compare=False)
    """The folder whose whole listing gave this file; None if it was named or matched."""

    def __str__(self) -> str:
        if isinstance(self.fs, LocalFileSystem):
            return self.path
        return str(self.fs.unstrip_protocol(self.path))

    @property
    def compression(self) -> str | None:
        """The codec that the name implies. Offsets into such a file mean nothing."""
        raise NotImplementedError

    def open(self) -> BinaryIO:
        """The file's content as a stream, decompressed. Seekable unless it is compressed."""
        raise NotImplementedError

    def read_range(self, start: int, stop: int) -> bytes:
        """These stored bytes and no others; fewer at the end of the file."""
        raise NotImplementedError
