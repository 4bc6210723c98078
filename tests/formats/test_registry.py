import dataclasses
import subprocess
import sys

import pytest
from fsspec.implementations.local import LocalFileSystem

from io_formats import (
    File,
    FormatError,
    input_format_for,
    make_input_format,
    make_output_format,
    output_format_for,
    register,
)
from io_formats.binary.parquet import ParquetInput


def runs(*names, format=None):
    files = [File(LocalFileSystem(), f"/in/{name}", 1) for name in names]
    return [(found.name, len(run)) for found, run in input_format_for(files, format)]


def test_inputs_go_by_suffix():
    names = "a.CSV", "b.tsv.gz", "c.pq", "d.csv"
    assert runs(*names) == [("csv", 2), ("parquet", 1), ("csv", 1)]
    assert runs(*names, format="text") == [("text", 4)]
    assert runs("a", "b.dat") == [("native", 2)]
    with pytest.raises(FormatError, match=r"/in/notes\.docx"):
        runs("a.csv", "notes.docx")


@pytest.mark.parametrize(
    ("path", "format", "name", "one_file"),
    [
        ("out", None, "native", False),
        (None, None, "native", False),
        ("out.v2", "csv", "csv", False),
        ("out.csv/", "csv", "csv", False),
        ("s3://bucket/out.Parquet", None, "parquet", True),
        ("out.jsonl.gz", None, "json", True),
        ("out.csv", "excel_csv", "excel_csv", True),
        ("out.txt", "hive_text", "hive_text", True),
    ],
)
def test_outputs_go_by_suffix(path, format, name, one_file):
    found, is_file = output_format_for(path, format)
    assert (found.name, is_file) == (name, one_file)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: output_format_for("out.csv", "parquet"), "means csv, but .* is parquet"),
        (lambda: output_format_for("out.xlsx", None), "no format for .xlsx"),
        (lambda: output_format_for("out.gz", "csv"), "out.csv.gz"),
        (lambda: output_format_for("out", ParquetInput()), "make_output_format"),
        (lambda: runs("a.parquet", format=ParquetInput(columns="a")), "list of distinct names"),
        (lambda: make_input_format("parket"), "Did you mean 'parquet'"),
        (lambda: make_input_format("parquet", colums=["a"]), "Did you mean 'columns'"),
        (lambda: make_input_format("parquet", columns="a"), "list of distinct names"),
        (lambda: make_output_format("parquet", max_rows_per_file=0), "above zero"),
        (lambda: make_output_format("parquet", row_group_size=1.5), "above zero"),
        (lambda: make_output_format("parquet", compression="zstdd"), "Did you mean 'zstd'"),
        (lambda: make_output_format("avro", schema={"a": int}), "pyarrow.Schema"),
        (lambda: register(ParquetInput), "built-in"),
        (lambda: register(int), "subclass"),
    ],
)
def test_mistakes(action, message):
    with pytest.raises((TypeError, ValueError), match=message):
        action()


def test_a_registered_format_is_found_by_name_and_suffix():
    @register
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Boxed(ParquetInput):
        name, suffixes = "boxed", (".box",)

    assert make_input_format("boxed", columns=["a"]) == Boxed(columns=["a"])
    assert runs("a.box.gz") == [("boxed", 1)]
    with pytest.raises(ValueError, match="no output format 'boxed'"):
        make_output_format("boxed")


def test_importing_the_package_leaves_out_what_is_slow():
    code = """if True:
        import sys, io_formats
        slow = {"fsspec", "pandas", "fastavro", "chardet", "clevercsv", "pyarrow.dataset"}
        print(*slow.intersection(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code]).split() == []
