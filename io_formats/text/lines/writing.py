"""What writers of text share: slices of bounded size, and the suffix for a compression."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO, ClassVar, Self

import numpy as np
import pyarrow as pa

from io_formats.errors import nearest
from io_formats.output_format import OutputFormat
from io_formats.pickled import refuse_pickled
from io_formats.text.cells.buffers import joined, one_array, used_bytes
from io_formats.text.cells.formatting import plain

_SUFFIXES = {"gzip": ".gz", "bz2": ".bz2", "xz": ".xz", "zstd": ".zst"}
_ALIASES = {"gz": "gzip", "bzip2": "bz2", "zst": "zstd"}
_SLICE_BYTES = 1 << 22
_SLICE_ROWS = 1 << 12


@dataclass(frozen=True, kw_only=True)
class LineOutput(OutputFormat):
    part_suffix: ClassVar[str]

    compression: str | None = None

    def __post_init__(self) -> None:
        self._compression_suffix()

    def _start(self, schema: pa.Schema) -> bytes | pa.Buffer:
        return b""

    def _lines(self, columns: dict[str, pa.Array]) -> bytes | pa.Buffer:
        """The bytes of some rows, given `plain` columns."""
        raise NotImplementedError

    @contextmanager
    def writer(self, sink: BinaryIO, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
        refuse_pickled(schema, self.name)
        sink.write(self._start(schema))

        def write(table: pa.Table) -> None:
            for part in _slices(table) if schema else ():
                arrays = (plain(one_array(column)) for column in part.columns)
                sink.write(self._lines(dict(zip(schema.names, arrays, strict=True))))

        yield write

    def for_path(self, path: str) -> Self:
        if not path.lower().endswith(ending := self._compression_suffix()):
            raise ValueError(f"With compression={self.compression!r}, {path} must end in {ending}")
        return self

    @property
    def suffix(self) -> str:
        return self.part_suffix + self._compression_suffix()

    def _compression_suffix(self) -> str:
        if self.compression in (None, "infer", "none"):
            return ""
        name = str(self.compression).lower()
        if suffix := _SUFFIXES.get(_ALIASES.get(name, name)):
            return suffix
        raise ValueError(f"There is no compression {name!r} for text. {nearest(name, _SUFFIXES)}")


def as_lines(*parts: pa.Array | str) -> pa.Buffer:
    """The bytes of these texts, row after row. One of them must hold the line end."""
    return pa.py_buffer(np.asarray(used_bytes(joined(*parts))))


def _slices(table: pa.Table) -> Iterator[pa.Table]:
    """Small enough to stay in the cache, and far below the 2 GiB that one array of text holds."""
    if not (rows := len(table)):
        return
    size = table.nbytes + rows * sum(map(_label_bytes, table.columns))
    step = max(1, rows * _SLICE_BYTES // max(size, 1))
    # A wide table needs more rows at once, or the calls for each column outweigh the work.
    step = max(step, min(_SLICE_ROWS, 16 * step))
    for start in range(0, rows, step):
        yield table.slice(start, step)


def _label_bytes(column: pa.ChunkedArray) -> int:
    if not pa.types.is_dictionary(column.type):
        return 0
    return max(int(c.dictionary.nbytes) // max(len(c.dictionary), 1) for c in column.chunks)
