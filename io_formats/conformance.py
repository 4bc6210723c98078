"""The checks that every format must pass. In a plug-in's tests:

def test_conformance(tmp_path):
    check_format(MyOutput(), tmp_path, input=MyInput())
"""

import io
import itertools
import os
import pickle
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, is_dataclass, replace
from typing import Any

import pyarrow as pa

from io_formats.compression import compressed
from io_formats.errors import FormatError, WrongGuess
from io_formats.files import File, locate
from io_formats.input_format import InputFormat, Report
from io_formats.listing import list_files
from io_formats.output_format import OutputFormat
from io_formats.scan import Scan
from io_formats.schema import conform


def sample_table(rows: int = 300) -> pa.Table:
    """Integers, floats, booleans and awkward text, with nulls."""
    words = ["plain", 'a "quote"', "comma, semi;", "two\nlines", "né 東京", " padded ", "007", None]
    return pa.table(
        {
            "id": range(rows),
            "big": [None if row % 7 == 3 else 2**53 + row for row in range(rows)],
            "share": [row / 8 - 3 for row in range(rows)],
            "flag": [None if row == rows - 1 else row % 3 == 0 for row in range(rows)],
            "text": [words[row % len(words)] for row in range(rows)],
        }
    )


def check_format(
    output: OutputFormat,
    base: str | os.PathLike[str],
    *,
    input: InputFormat | None = None,
    table: pa.Table | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> None:
    """Write and read files under the folder or URL `base`. Raises at the first broken rule.

    `table` holds what the format can hold, by default `sample_table()`. `input` is by default
    the output's own `reader`.
    """
    table = sample_table() if table is None else table
    input = input or output.reader(table.schema)
    if input is None:
        raise TypeError(f"{type(output).__name__} has no `reader`, so give check_format an input")
    rules = _Rules(output, input, table, os.fspath(base), storage_options)
    for name in vars(_Rules):
        if name.startswith("check_"):
            rule = getattr(rules, name)
            try:
                rule()
            except Exception as error:
                error.add_note(f"The format {output.name!r} broke this rule: {rule.__doc__}")
                raise


@dataclass(frozen=True)
class _Rules:
    output: OutputFormat
    input: InputFormat
    table: pa.Table
    base: str
    storage_options: Mapping[str, Any] | None

    def check_description(self) -> None:
        """A format is a dataclass that can be pickled, with a name, and suffixes like ".csv"."""
        for format in (self.input, self.output):
            _require(is_dataclass(format) and bool(format.name), f"{format} is not")
            _require(pickle.loads(pickle.dumps(format)) == format, "a copy differs")
            endings = (suffix[0] == "." and suffix.islower() for suffix in format.suffixes)
            _require(not isinstance(format.suffixes, str) and all(endings), str(format.suffixes))

    def check_round_trip(self) -> None:
        """Rows come back in order, however they were cut into tables."""
        table = self.table
        pieces = [table.slice(0, 1), table.slice(0, 0), table.slice(1, 6), table.slice(7)]
        self._expect(self._read([self._write([table])]), table)
        self._expect(self._read([self._write(pieces)]), table)

    def check_splits(self) -> None:
        """Splits of any size, read in any batches, give every row once."""
        file = self._write([self.table.slice(row, 50) for row in range(0, len(self.table), 50)])
        for size in (file.size // 23 + 1, file.size // 2 + 1):
            self._expect(self._read([file], size), self.table)

    def check_no_rows(self) -> None:
        """A file without rows can be read, alone and among others."""
        empty = self._write([])
        _require(not len(self._read([empty])), "it had rows")
        files = [empty, self._write([self.table]), self._write([self.table])]
        self._expect(self._read(files), pa.concat_tables([self.table] * 2))

    def check_columns(self) -> None:
        """Only the columns that were asked for come back, or with none just as many rows."""
        file, names = self._write([self.table]), self.table.column_names[::-2]
        narrow = replace(self.input, columns=names)
        self._expect(self._read([file], input=narrow), self.table.select(names))
        sources = replace(self.input, columns=[], source_column="its file")
        found = self._read([file], input=sources)
        self._expect(found, pa.table({"its file": [str(file)] * len(self.table)}))

    def check_compression(self) -> None:
        """A file that is compressed as a whole is read through `File.open`, in one split."""
        if not self._compresses():
            return
        file = self._write([self.table], ".gz")
        self._expect(self._read([file], file.size // 5), self.table)

    def check_cut_archive(self) -> None:
        """A cut-off archive is a FormatError that names the file."""
        if not self._compresses():
            return
        whole = self._write([self.table], ".gz")
        file = self._store(whole.read_range(0, whole.size * 2 // 3), ".gz")
        try:
            self._read([file])
        except FormatError as error:
            _require(str(file) in str(error), f"the error was: {error}")
        else:
            _require(False, "it was read")

    def _compresses(self) -> bool:
        """False for a format that compresses inside its files, and so refuses such a name."""
        try:
            self.output.for_path(f"name{self.output.suffix}.gz")
        except ValueError:
            return False
        return True

    def _write(self, tables: Sequence[pa.Table], ending: str = "") -> File:
        sink = io.BytesIO()
        with compressed(sink, ending) as stream:
            with self.output.writer(stream, self.table.schema) as write:
                for table in tables:
                    write(table)
            _require(not stream.closed, "the writer closed its sink")
        return self._store(sink.getvalue(), ending)

    def _store(self, data: bytes, ending: str) -> File:
        name = f"{self.base}/né [{uuid.uuid4().hex}]{self.output.suffix}{ending}"
        fs, path = locate(name, self.storage_options)
        fs.makedirs(path.rpartition("/")[0], exist_ok=True)
        with fs.open(path, "wb") as stream:
            stream.write(data)
        return list_files(name, self.storage_options)[0]

    def _read(
        self, files: Sequence[File], size: int = 1 << 24, input: InputFormat | None = None
    ) -> pa.Table:
        """As a job does: on several threads, with copies, and again after a wrong guess."""
        scan = Scan.of(files, input or self.input)
        while True:
            copy, splits = pickle.loads(pickle.dumps((scan, scan.splits(size))))
            reports = [Report() for _ in splits]
            try:
                with ThreadPoolExecutor(4) as pool:
                    readers = map(copy.read, splits, reports, [size] * len(splits), strict=True)
                    tables: list[pa.Table] = [*itertools.chain(*pool.map(list, readers))]
            except WrongGuess:
                _require(scan.guessing, "WrongGuess came from a format that is not guessing")
                scan = scan.revised([(split, copy.survey(split, size)) for split in splits])
            else:
                scan.conclude(list(zip(splits, reports, strict=True)))
                return pa.concat_tables(tables or [scan.shape.schema.empty_table()])

    def _expect(self, found: pa.Table, table: pa.Table) -> None:
        _require(found.column_names == table.column_names, f"the columns are {found.column_names}")
        _require(len(found) == len(table), f"{len(table)} rows came back as {len(found)}")
        rows = zip(conform(found, table.schema).to_pylist(), table.to_pylist(), strict=True)
        for position, (came, went) in enumerate(rows):
            _require(came == went, f"row {position} went in as {went} and came back as {came}")


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)
