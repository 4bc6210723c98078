"""`Dataset`: a job's output, and the ways out of it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from framemr.frames.convert import to_frame, to_own_frame
from framemr.inputs.input import Input, Location, Piece, trusting
from framemr.inputs.streaming import BATCH_BYTES, SPLIT_BYTES, settled, stream
from framemr.preview import Preview
from framemr.reporting.stats import Stats
from framemr.steps.step import masked_columns
from framemr.storage.destination import Stored
from framemr.storage.scratch import Scratch
from framemr.tables.layout import flatten, keys_of, with_keys
from io_formats import FormatError, Report
from io_formats.errors import nearest

_NO_FRAME = "It stands for files: use .to_pandas(), .head() or .chunks() to get DataFrames."


class Dataset:
    """A job's output. It is path-like, and a job's input as it stands.

    A temporary one is deleted when nothing refers to it any more. As for any path, `str` and
    `print` give its location; `repr` shows its columns and first rows.
    """

    def __init__(
        self,
        stored: Stored,
        job_id: str,
        stats: Stats,
        storage_options: Mapping[str, Any] | None,
        scratch: Scratch | None,
    ) -> None:
        self._stored, self._storage_options, self._scratch = stored, storage_options, scratch
        self.job_id: str = job_id
        """Names the job that wrote it."""
        self.stats: Stats = stats
        """Rows, times and what was inferred, as plain data; print it for a summary."""

    def __fspath__(self) -> str:
        return self._stored.path

    def __str__(self) -> str:
        return self._stored.path

    def __getstate__(self) -> dict[str, Any]:
        # A copy, such as one that a function captured, does not own the files.
        return {**vars(self), "_scratch": None}

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            own = [known for known in dir(Dataset) if not known.startswith("_")]
            is_pandas = hasattr(pd.DataFrame, name)
            hint = _NO_FRAME if is_pandas else nearest(name, [*own, "job_id", "stats"])
            raise AttributeError(f"A Dataset has no attribute {name!r}. {hint}")

        def __getitem__(self, column):
            raise TypeError(f"A Dataset cannot be indexed. {_NO_FRAME}")

        def __iter__(self):
            raise TypeError(
                "A Dataset cannot be unpacked or looped over. Use k, v = from_dfs(dataset), or "
                "loop over .chunks()."
            )

    @property
    def counters(self) -> dict[str, Any]:
        """What the job's functions counted with `increment_counter`."""
        return dict(self.stats["counters"])

    @property
    def schema(self) -> pa.Schema:
        """The columns of `to_arrow()`."""
        schema = self._stored.schema
        repeated = {key.column for key in keys_of(schema) if key.column != key.name}
        return pa.schema([column for column in schema if column.name not in repeated])

    @property
    def num_rows(self) -> int:
        """After an append, the earlier rows too."""
        if self._stored.num_rows is None:
            self._stored = replace(self._stored, num_rows=sum(map(len, stream(self._input()))))
        return int(self._stored.num_rows or 0)

    def head(self, n: int = 5) -> pd.DataFrame:
        """The first `n` rows, keys and values in one frame."""
        input = self._input()
        return _frame(input, _first_rows(input, n))

    def to_arrow(self) -> pa.Table:
        """All rows: the key columns that the values lack, then the values."""
        return flatten(_first_rows(self._input(), None))

    def to_pandas(self) -> pd.DataFrame:
        """All rows, keys and values in one frame."""
        return to_own_frame(self.to_arrow())

    def chunks(self) -> Iterator[pd.DataFrame]:
        """The rows of `to_pandas()` in order, a frame at a time, all with the same dtypes."""
        input = self._input()
        for table in stream(input):
            yield _frame(input, table)

    def to_dask(self) -> Any:
        """A lazy Dask DataFrame with the rows of `to_pandas()`."""
        import dask
        import dask.dataframe as dd

        input = self._input()
        meta = _frame(input, input.layouts[0].empty_table())
        with dask.config.set({"dataframe.convert-string": False}):
            if not (pieces := input.pieces(SPLIT_BYTES)):
                return dd.from_pandas(meta, npartitions=1)
            read = partial(_read_piece, self, input)
            return dd.from_map(
                read, [_Opaque(piece) for piece in pieces], meta=meta, label="framemr"
            )

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        input = self._input()

        def batches(owner: Dataset) -> Iterator[pa.RecordBatch]:
            for table in stream(input):
                yield from flatten(table).to_batches()

        schema = flatten(input.layouts[0].empty_table()).schema
        return pa.RecordBatchReader.from_batches(schema, batches(self)).__arrow_c_stream__(
            requested_schema
        )

    def __repr__(self) -> str:
        return self._preview().text()

    def _repr_html_(self) -> str:
        return self._preview().html()

    def _preview(self) -> Preview:
        title = "Temporary Dataset" if self._scratch else f"Dataset {self}"
        try:
            return Preview(title, self.num_rows, _first_rows(self._input(), Preview.ROWS))
        except OSError, FormatError:
            unreadable = with_keys(self.schema.empty_table(), ())
            return Preview(f"{title} (cannot be read)", self._stored.num_rows or 0, unreadable)

    def _input(self) -> Input:
        return settled([location_of(self)])


def location_of(dataset: Dataset) -> Location:
    reader = dataset._stored.reader
    if reader is None:
        raise FormatError(f"The format of {dataset} writes, but names no reader.")
    return Location(str(dataset), trusting(reader), dataset._storage_options, dataset)


def _first_rows(input: Input, most: int | None) -> pa.Table:
    if most is not None and most < 0:
        raise ValueError(f"head takes a number of rows from 0 on, not {most}.")
    tables, rows = [], 0
    for table in stream(input):
        tables.append(table)
        if most is not None and (rows := rows + len(table)) >= most:
            break
    return (pa.concat_tables(tables) if tables else input.layouts[0].empty_table()).slice(0, most)


def _frame(input: Input, table: pa.Table) -> pd.DataFrame:
    return to_frame(flatten(table), masked_columns(input.layouts[0])).copy()


class _Opaque:
    """Dask would take a piece for a tuple of arguments."""

    def __init__(self, piece: Piece) -> None:
        self.piece = piece


def _read_piece(owner: Dataset, input: Input, held: _Opaque) -> pd.DataFrame:
    tables = list(input.read(held.piece, Report(), BATCH_BYTES))
    return _frame(input, pa.concat_tables(tables) if tables else input.layouts[0].empty_table())
