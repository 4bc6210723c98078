"""One output of one job, from the first check of its mode to the commit."""

import os
import posixpath
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from framemr.storage.changes import Outcome, file_change, folder_change
from framemr.storage.committing.transaction import Transaction
from framemr.storage.existing.appending import Earlier, inferring_reader, kept_format
from framemr.storage.existing.output import Output
from framemr.storage.names import is_placeholder, is_within
from framemr.storage.store import writable
from framemr.storage.write_errors import while_writing
from framemr.storage.writing.finishing import Finisher, Runner, layout_of
from framemr.storage.writing.fit import Fit
from framemr.storage.writing.pieces import Stage
from framemr.storage.writing.staging import BLOCK_BYTES, Staging, Written, partition_names
from io_formats import File, InputFormat, OutputFormat, list_files, output_format_for
from io_formats.compression import split_compression
from io_formats.errors import nearest
from io_formats.scan import Scan

__all__ = ["MODES", "Destination", "Staging", "Stored", "Written"]

MODES = ("error", "overwrite", "append", "append_new", "overwrite_partitions")


@dataclass(frozen=True)
class Stored:
    path: str
    """An absolute path, or a URL without credentials."""
    reader: InputFormat | None
    schema: pa.Schema
    num_rows: int | None
    """Of the whole output; None if only reading would tell."""


class Destination:
    """A context in the driver: `take_in`, let tasks write to `staging`, `prepare`, `commit`.

    Entering takes the output's lock and refuses what the mode does not allow. Leaving without a
    commit leaves the output as it was. A `temporary` output is new and private, so it needs
    neither lock nor care for a crash.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        format: str | OutputFormat | None,
        mode: str,
        storage_options: Mapping[str, Any] | None,
        *,
        temporary: bool = False,
    ) -> None:
        self._given = path, format, storage_options
        self._mode, self._temporary = mode, temporary
        self._one_task = False
        self._exits = ExitStack()

    def __enter__(self) -> Destination:
        if self._mode not in MODES:
            raise ValueError(f"There is no mode {self._mode!r}. {nearest(self._mode, MODES)}")
        given_path, given_format, storage_options = self._given
        store, self._located = writable(given_path, storage_options)
        path = self._located if self._temporary else store.real(self._located)
        self._format, one_file = output_format_for(given_path, given_format)
        # Spark and Dask name folders like files.
        one_file = one_file and store.kind(path) != "folder"
        name = store.describe(self._located)
        if one_file:
            _refuse_splitting(self._format, name)
        with self._exits as exits, while_writing(name):
            self._transaction = exits.enter_context(
                Transaction(store, path, one_file, self._temporary)
            )
            self._output = Output(store, path, name, one_file, self._mode, self._temporary)
            self._earlier = self._examine(self._format if given_format else None)
            if self._mode == "overwrite_partitions" and not self._format.partition_by:
                raise ValueError(
                    f"mode='overwrite_partitions' needs partitions, and {name} has none. Give "
                    "the output format partition_by, or use mode='overwrite'."
                )
            self._output.check(self._format)
            self._transaction.open_stage()
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._exits.close()

    def _examine(self, given: OutputFormat | None) -> Earlier | None:
        output = self._output
        if not output.is_appended_to:
            return None
        if not output.one_file:
            self._format = kept_format(output.contents, given, output.name)
        files = [file for file in self._list() if file.size and not is_placeholder(file.path)]
        contents = None if output.one_file else output.contents
        return Earlier.examine(files, self._format, contents, output.name) if files else None

    def _list(self) -> list[File]:
        return list_files(self._output.store.describe(self._output.path), self._given[2])

    def expect_one_task(self) -> None:
        """Then a one-file output need not be joined from pieces."""
        self._one_task = True

    @property
    def staging(self) -> Staging:
        format, output, earlier = self._format, self._output, self._earlier
        fits = (format.schema is not None and Fit(format.schema), earlier and earlier.fit)
        file_name = posixpath.basename(self._located) if output.one_file else f"part{format.suffix}"
        stage = Stage(
            output.store.fs,
            self._transaction.stage,
            output.name,
            file_name,
            tuple(fit for fit in fits if fit),
            durable=not self._temporary,
        )
        if format.partition_by:
            return Staging(stage, format, None)
        if not output.one_file or (self._one_task and not earlier):
            return Staging(stage, format, format)
        tail = None if split_compression(file_name)[1] == "zip" else format.continuation()
        # Only the file that these pieces are joined to must reach the disk.
        return Staging(replace(stage, durable=False), format, tail, continues=tail is not None)

    def take_in(self, files: Sequence[File]) -> list[File]:
        """Those of the job's input files that are to be read. The commit remembers them."""
        return self._output.take_in(files, self._format)

    def holds(self, path: str | os.PathLike[str]) -> bool:
        """Whether a path is this output, or lies in it."""
        store, located = writable(path, self._given[2])
        own = self._output.store.describe(self._output.path)
        return is_within(store.describe(store.real(located)), own)

    def prepare(self, receipts: Sequence[Written], run: Runner) -> None:
        """Make the finished parts. After this, the commit has only names left to change."""
        staging, output = self.staging, self._output
        buffer_bytes = max((receipt.buffer_bytes for receipt in receipts), default=BLOCK_BYTES)
        finisher = Finisher(staging, layout_of(receipts, staging), buffer_bytes)
        plan = file_change if output.one_file else folder_change
        with while_writing(output.name):
            self._outcome: Outcome = plan(
                finisher, receipts, run, output, self._earlier, self._transaction
            )
            output.check_again(self._format)
            self._transaction.prepare(self._outcome.change, is_whole=not output.is_appended_to)

    def commit(self) -> Stored:
        output, format, schema = self._output, self._format, self._outcome.schema
        with while_writing(output.name):
            self._transaction.commit()
        is_unchanged = output.is_appended_to and not self._outcome.rows
        if (self._earlier or is_unchanged) and format.continuation():
            # The old rows of a text output may have other types than the new.
            reader = inferring_reader(format)
            return Stored(output.name, reader, Scan.of(self._list(), reader).shape.schema, None)
        in_paths = partition_names(format) if self._earlier or self._outcome.rows else []
        in_files = pa.schema([field for field in schema if field.name not in in_paths])
        rows = None if self._earlier else self._outcome.rows
        return Stored(output.name, format.reader(in_files), schema, rows)


def _refuse_splitting(format: OutputFormat, name: str) -> None:
    for option in ("partition_by", "max_rows_per_file"):
        if getattr(format, option):
            raise ValueError(
                f"{option} needs a folder, but the suffix of {name} makes it one file. "
                "Leave the suffix out."
            )
