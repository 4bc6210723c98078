import io
import pickle
from dataclasses import dataclass

import pyarrow as pa
import pytest

import io_formats
from io_formats.errors import LateNulls, WrongGuess
from io_formats.scan import Scan
from io_formats.text.lines import line_input


@dataclass
class Result:
    table: pa.Table
    stats: dict
    surveys: int
    splits: int
    nullable: set

    @property
    def columns(self):
        return self.table.to_pydict()

    @property
    def types(self):
        return [str(type_) for type_ in self.table.schema.types]


def scanned(path, format=None, *, split=1 << 26, batch=1 << 22, **options):
    """Reads a path the way that `Scan` asks to be used."""
    files = io_formats.list_files(path)
    if not isinstance(format, io_formats.InputFormat):
        name = format or io_formats.input_format_for(files, None)[0][0].name
        format = io_formats.make_input_format(name, **options)
    scan = Scan.of(files, format)
    surveys = 0
    for _ in range(50):
        reports = [(one, io_formats.Report()) for one in scan.splits(split)]
        try:
            tables = [table for one, report in reports for table in scan.read(one, report, batch)]
        except LateNulls as late:
            scan = scan.amended(pickle.loads(pickle.dumps(late)))
        except WrongGuess:
            surveys += 1
            assert surveys < 4, "the surveys do not converge"
            scan = scan.revised([(one, scan.survey(one, batch)) for one, _ in reports])
        else:
            table = pa.concat_tables(tables or [scan.shape.schema.empty_table()])
            table.validate(full=True)
            nullable = {name for name, column in scan.shape.columns.items() if column.nulls}
            return Result(table, scan.conclude(reports), surveys, len(reports), nullable)
    raise AssertionError("the same nulls come again and again")


@pytest.fixture
def read_path():
    return scanned


@pytest.fixture
def read(tmp_path_factory):
    """Saves each content as a file of one folder, and reads the folder."""

    def read(*contents, suffix=".csv", **options):
        folder = tmp_path_factory.mktemp("input")
        for number, content in enumerate(contents):
            data = content.encode() if isinstance(content, str) else content
            (folder / f"f{number}{suffix}").write_bytes(data)
        return scanned(folder, **options)

    return read


@pytest.fixture
def written():
    """The bytes that a format writes for a table."""

    def written(table, format="csv", **options):
        if isinstance(format, str):
            format = io_formats.make_output_format(format, **options)
        sink = io.BytesIO()
        with format.writer(sink, table.schema) as write:
            write(table)
        return sink.getvalue()

    return written


@pytest.fixture
def small_samples(monkeypatch):
    """Makes a few hundred bytes a large file, which is sampled, split and surveyed."""
    monkeypatch.setattr(line_input, "SAMPLE_BYTES", 32)
