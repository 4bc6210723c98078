"""The contract of a format that writes.

Like one that reads, it is a frozen, keyword-only dataclass whose fields are its options. File
names, compression by suffix, partition folders and the commit are not its business.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, BinaryIO, ClassVar, Self

import pyarrow as pa

from io_formats.files import File
from io_formats.input_format import InputFormat


@dataclass(frozen=True, kw_only=True)
class OutputFormat(ABC):
    """Writes files. Only `writer` is required."""

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = ()
    lossless: ClassVar[bool] = False
    """Whether files give back any Arrow schema as it was, with its metadata and categories."""
    manifest_name: ClassVar[str | None] = None
    """A file that lists a folder's parts; it starts with _. Then define the last three methods."""

    partition_by: str | Sequence[str] | None = None
    max_rows_per_file: int | None = None
    schema: pa.Schema | None = None

    @abstractmethod
    def writer(
        self, sink: BinaryIO, schema: pa.Schema
    ) -> AbstractContextManager[Callable[[pa.Table], None]]:
        """A context that gives a function to write tables of `schema`; it leaves `sink` open.

        With no call of that function the result is a readable file without rows.
        """

    def for_path(self, path: str) -> Self:
        """This format with what the name of a one-file output implies, such as tabs for `.tsv`."""
        return self

    @property
    def suffix(self) -> str:
        """How the names of parts end. With `.gz` or its kin, `sink` compresses."""
        return self.suffixes[0]

    def reader(self, schema: pa.Schema) -> InputFormat | None:
        """The format that reads back what was written with `schema`, with the same values."""
        return None

    def continuation(self) -> Self | None:
        """The format of rows whose bytes may be appended to a file of this one, if there is one."""
        return None

    def summary(self, part: File) -> Any:
        """What the manifest is to say of a finished part. Runs where the part was written."""
        raise NotImplementedError(f"{type(self).__name__} has a manifest, so it needs summary")

    def dump_manifest(self, summaries: Mapping[str, Any]) -> bytes:
        """The manifest of these parts, which are named by their paths inside the folder."""
        raise NotImplementedError(f"{type(self).__name__} needs dump_manifest")

    def load_manifest(self, manifest: File) -> dict[str, Any]:
        """The summaries in a manifest, so that an append can keep them."""
        raise NotImplementedError(f"{type(self).__name__} needs load_manifest")
