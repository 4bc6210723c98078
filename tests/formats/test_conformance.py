import dataclasses
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

from io_formats import make_input_format, make_output_format
from io_formats.binary.parquet import ParquetInput
from io_formats.conformance import check_format, sample_table

LINES = [f"line {n}, né" for n in range(300)]
# Neither has quotes, so neither holds a line end.
TABLES = {
    "text": pa.table({"val": LINES}),
    "hive_text": sample_table().set_column(4, "text", [LINES]),
}


@pytest.mark.parametrize(
    "name", ["native", "parquet", "avro", "csv", "excel_csv", "hive_text", "json", "text"]
)
@pytest.mark.parametrize("remote", [False, True])
def test_built_in_formats_conform(name, remote, tmp_path):
    base = f"memory://{tmp_path}" if remote else tmp_path
    check_format(make_output_format(name), base, table=TABLES.get(name))


@pytest.mark.parametrize("name", ["csv", "excel_csv", "json"])
def test_text_formats_conform_when_they_infer_types(name, tmp_path):
    check_format(make_output_format(name), tmp_path, input=make_input_format(name))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Overlapping(ParquetInput):
    def splits(self, file, size):
        return list(super().splits(file, size)) * (2 if size < file.size else 1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reversing(ParquetInput):
    def read(self, split, request):
        return (table[::-1] for table in super().read(split, request))


@pytest.mark.parametrize(
    ("broken", "rule"), [(Overlapping(), "every row once"), (Reversing(), "in order")]
)
def test_a_broken_format_fails(broken, rule, tmp_path):
    with pytest.raises(AssertionError, match=rule):
        check_format(make_output_format("parquet"), tmp_path, input=broken, table=sample_table(60))


USE_PLUGIN = """
import sys
import pyarrow as pa
import io_formats
from io_formats.conformance import check_format, sample_table

io_formats.make_input_format("parquet")
assert "logfmt_format" not in sys.modules
output, one_file = io_formats.output_format_for("out.logfmt.gz", None)
table = sample_table().select(["id", "text"]).cast(pa.schema({"id": "string", "text": "string"}))
check_format(output, "files", input=io_formats.make_input_format("logfmt"), table=table)
[(found, files)] = io_formats.input_format_for(io_formats.list_files("files"), None)
print(type(output).__name__, one_file, type(found).__name__)

import os
import framemr as fm

def tag(k, v):
    return fm.keyval(v["id"].str[-1].rename("digit"), v.assign(process=str(os.getpid())))

fm.to_dfs(table, "rows", fm.make_output_format("logfmt", max_rows_per_file=100))
with fm.options(backend="local", executor="processes", workers=2):
    fm.mapreduce("rows", "tagged", tag, lambda k, v: v, output_format="logfmt", verbose=False)
tagged = fm.from_dfs("tagged").val
assert sorted(tagged["id"] + tagged["digit"]) == sorted(f"{n}{n % 10}" for n in range(300))
assert str(os.getpid()) not in set(tagged["process"])
"""


def test_the_example_plugin_is_found_once_installed_and_works_on_processes(tmp_path):
    source = shutil.copytree(Path(__file__).parents[2] / "examples/plugin", tmp_path / "source")
    uv = shutil.which("uv")
    pip = (
        [uv, "pip", "install", "-p", sys.executable] if uv else [sys.executable, "-mpip", "install"]
    )
    subprocess.run([*pip, "-q", "--no-deps", "--target", tmp_path / "site", source], check=True)
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    shown = subprocess.check_output(
        [sys.executable, "-c", USE_PLUGIN], cwd=tmp_path, env=environment
    )
    assert shown.split() == [b"LogfmtOutput", b"True", b"LogfmtInput"]
