"""Parquet, Avro and partition folders as jobs meet them."""

import datetime as dt
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from format_files import every_type

import framemr as fm
from io_formats import FormatError, SchemaError

TYPED_FORMATS = ["parquet", "avro"]


def same(k, v):
    return v


def mapped(input, output=None, map=same, **options):
    return fm.mapreduce(input, output, map, verbose=False, **options)


def run_python(code, *arguments):
    return subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).split()


@pytest.mark.parametrize("format", TYPED_FORMATS)
def test_every_type_passes_through_pandas(tmp_path, format, backend):
    fm.to_dfs(every_type(), tmp_path / f"in.{format}")
    mapped(tmp_path / f"in.{format}", tmp_path / "out", output_format=format)
    assert mapped(tmp_path / "out").to_arrow().equals(every_type())


@pytest.mark.parametrize("format", TYPED_FORMATS)
def test_files_unite_and_every_call_sees_one_dtype(tmp_path, format, backend):
    tables = [{"a": [1]}, {"a": [2], "b": [None]}, {"b": ["x"], "A": [3], "n": [2**53 + 1]}]
    for number, table in enumerate(tables):
        fm.to_dfs(pa.table(table), tmp_path / f"in/{number}.{format}")
    with fm.options(chunk_rows=1):
        found = mapped(tmp_path / "in", map=lambda k, v: v.assign(seen=str(list(v.dtypes))))
    columns = found.to_arrow().to_pydict()
    assert len(set(columns.pop("seen"))) == 1
    assert columns == {"a": [1, 2, 3], "b": [None, None, "x"], "n": [None, None, 2**53 + 1]}


def test_files_that_do_not_unite_are_both_named(tmp_path):
    pq.write_table(pa.table({"a": [1]}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"a": ["1"]}), tmp_path / "2.parquet")
    with pytest.raises(SchemaError, match=r"'a' is int64 in .*1\.parquet but string in .*2\.parq"):
        fm.from_dfs(tmp_path)


@pytest.mark.parametrize("format", ["parquet", "avro", "csv", "json", "native"])
@pytest.mark.parametrize(
    "values",
    [
        ["007", "a/b", "..", "50%", "", None],
        ["1", "2"],
        [2**53 + 1, None],
        [dt.date(2024, 2, 29), None],
        [True, False],
    ],
    ids=str,
)
def test_partition_values_come_back(tmp_path, format, values):
    table = pa.table({"p": values, "row": range(len(values))})
    fm.to_dfs(table, tmp_path / "out", fm.make_output_format(format, partition_by="p"))
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert mapped(tmp_path / "out").to_arrow().sort_by("row").equals(table)


@pytest.mark.parametrize("name", ["a b", "a[1]", "a#b", "café", "a%20b", "a*"])
def test_names_are_read_and_written_as_named(tmp_path, name):
    (tmp_path / name).mkdir()
    for own, value in ((name, 1), ("a1", 2)):
        with (tmp_path / name / f"{own}.parquet").open("wb") as sink:
            pq.write_table(pa.table({"x": [value]}), sink)
    target = tmp_path / f"{name}.parquet"
    mapped(str(tmp_path / name / f"{name}.parquet"), str(target))
    with target.open("rb") as stream:
        assert pq.read_table(stream).to_pydict() == {"x": [1]}
    assert sorted(fm.from_dfs(str(tmp_path / name)).val["x"]) == [1, 2]


def spoil(path, group, column):
    """Overwrite one column of one row group, so that only a job that skips it succeeds."""
    chunk = pq.read_metadata(path).row_group(group).column(column)
    with path.open("r+b") as file:
        file.seek(chunk.dictionary_page_offset)
        file.write(b"\xff" * chunk.total_compressed_size)


def test_unwanted_columns_row_groups_and_partitions_are_not_read(tmp_path, backend):
    for year in (2023, 2024):
        (tmp_path / f"year={year}").mkdir()
    (tmp_path / "year=2023/a.parquet").write_text("not Parquet")
    path = tmp_path / "year=2024/a.parquet"
    pq.write_table(pa.table({"x": range(4), "y": [1, 2, 3, 4], "z": [0] * 4}), path, 2)
    for group, column in [(0, 0), (0, 1), (0, 2), (1, 2)]:
        spoil(path, group, column)
    filters = [("year", "=", 2024), ("x", ">", 2)]
    format = fm.make_input_format("parquet", columns=["year", "y"], filters=filters)
    assert mapped(tmp_path, input_format=format).to_arrow().to_pylist() == [{"year": 2024, "y": 4}]
    with pytest.raises(FormatError, match=r"2024/a\.parquet is cut off, damaged"):
        mapped(path)


def test_one_file_is_shared_out_by_row_group(tmp_path):
    table = pa.table({"x": np.arange(4_000_000)})
    pq.write_table(table, tmp_path / "a.parquet", 500_000, use_dictionary=False)
    with fm.options(backend="local", executor="threads", workers=2):
        mapped(tmp_path / "a.parquet", tmp_path / "out", output_format="parquet")
    parts = sorted((tmp_path / "out").glob("*.parquet"))
    assert len(parts) > 1
    assert pa.concat_tables(map(pq.read_table, parts)).equals(table)


COPY_UNDER_A_LIMIT = """
import sys, pyarrow as pa, framemr as fm
with fm.options(backend="serial", memory_limit="64MB"):
    rows = fm.mapreduce(*sys.argv[1:], lambda k, v: v, output_format="parquet", verbose=False)
print(rows.num_rows, pa.default_memory_pool().max_memory())
"""


def test_a_huge_row_group_is_not_held_in_memory(tmp_path):
    rows = np.arange(50_000)
    piece = pa.table({"n": rows, "text": [f"{n:200}" for n in rows], "label": ["x" * 100] * 50_000})
    table = pa.concat_tables([piece] * 20)
    pq.write_table(table, tmp_path / "a.parquet", len(table), compression="none")
    count, peak = map(int, run_python(COPY_UNDER_A_LIMIT, tmp_path / "a.parquet", tmp_path / "out"))
    (tmp_path / "a.parquet").unlink()
    assert count == len(table)
    assert peak < 64e6 < table.nbytes / 4


@pytest.mark.parametrize("format", TYPED_FORMATS)
@pytest.mark.parametrize("damage", ["empty", "cut", "csv", "other format"])
def test_a_bad_file_among_good_ones_is_named_and_nothing_is_written(tmp_path, format, damage):
    data = {}
    for own in TYPED_FORMATS:
        fm.to_dfs(pa.table({"x": range(1000)}), tmp_path / own / f"good.{own}")
        data[own == format] = (tmp_path / own / f"good.{own}").read_bytes()
    bad = {"empty": b"", "cut": data[True][:-40], "csv": b"x\n1\n" * 9, "other format": data[False]}
    (tmp_path / format / f"late.{format}").write_bytes(bad[damage])
    with pytest.raises(FormatError, match=rf"late\.{format}.* {format.title()}"):
        mapped(tmp_path / format, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("format", TYPED_FORMATS)
def test_bins_come_back(tmp_path, format):
    frame = pd.DataFrame({"bin": pd.cut([15, np.nan, 5], [0, 10, 20, 30])})
    fm.to_dfs(frame, tmp_path / f"a.{format}")
    pd.testing.assert_frame_equal(mapped(tmp_path / f"a.{format}").to_pandas(), frame)


def test_periods_never_become_bare_numbers(tmp_path):
    frame = pd.DataFrame({"month": pd.PeriodIndex(["2024-03", None], freq="M")})
    with pytest.raises(SchemaError, match="Avro cannot hold column 'month'"):
        fm.to_dfs(frame, tmp_path / "a.avro")
    fm.to_dfs(frame, tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "a.parquet"), frame)
    code = "import sys, framemr; print(*framemr.from_dfs(sys.argv[1]).val['month'])"
    assert run_python(code, tmp_path / "a.parquet") == ["2024-03", "NaT"]


def test_a_file_that_pyarrow_rewrote_has_its_new_types(tmp_path):
    fm.to_dfs(pd.DataFrame({"c": pd.Categorical(["a", "b"])}), tmp_path / "a.parquet")
    changed = pq.read_table(tmp_path / "a.parquet").set_column(0, "c", [[1, 2]])
    pq.write_table(changed, tmp_path / "b.parquet")
    assert fm.from_dfs(tmp_path / "b.parquet").val["c"].tolist() == [1, 2]


def test_a_column_in_both_file_and_folder_has_the_files_values(tmp_path):
    rows = [{"k": k, "at": dt.datetime(2024, 1, 1, 10)} for k in ("9", "10")]
    for row in rows:
        (folder := tmp_path / f"k={row['k']}/at=2024-01-01").mkdir(parents=True)
        pq.write_table(pa.Table.from_pylist([row]), folder / "a.parquet")
    assert mapped(tmp_path).to_arrow().to_pylist() == rows
    filters = [("k", ">", "10"), ("at", ">", dt.datetime(2024, 1, 1, 5))]
    format = fm.make_input_format("parquet", filters=filters)
    assert mapped(tmp_path, input_format=format).to_arrow().to_pylist() == rows[:1]


def test_an_iceberg_table_is_not_taken_for_a_folder(tmp_path):
    for folder in ("data", "metadata"):
        (tmp_path / folder).mkdir()
    pq.write_table(pa.table({"x": [1]}), tmp_path / "data/deleted.parquet")
    (tmp_path / "metadata/about.json").write_text("{}")
    assert len(fm.from_dfs(tmp_path / "data").val) == 1
    (tmp_path / "metadata/v1.metadata.json").write_text("{}")
    for folder in (tmp_path, tmp_path / "data"):
        with pytest.raises(FormatError, match="Iceberg"):
            fm.from_dfs(folder)
    assert len(fm.from_dfs(tmp_path / "data/**/*.parquet").val) == 1


@pytest.mark.parametrize("log", ["_delta_log", ".hoodie"])
def test_a_table_with_a_log_is_not_taken_for_a_folder(tmp_path, log):
    (tmp_path / log).mkdir()
    pq.write_table(pa.table({"x": [1]}), tmp_path / "deleted.parquet")
    with pytest.raises(FormatError, match="deleted and replaced rows"):
        fm.from_dfs(tmp_path)
    assert len(fm.from_dfs(tmp_path / "**/*.parquet").val) == 1


@pytest.mark.parametrize("value", [1, True, "a"])
def test_a_column_without_a_type_in_one_file_takes_that_of_another(value, tmp_path):
    pq.write_table(pa.table({"x": pa.nulls(2)}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"x": [value]}), tmp_path / "2.parquet")
    assert fm.mapreduce(tmp_path).to_arrow()["x"].to_pylist() == [None, None, value]
