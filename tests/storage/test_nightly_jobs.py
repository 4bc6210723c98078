"""What a series of jobs on one output meets: empty nights, retention and compaction."""

from pathlib import Path

import pyarrow as pa
import pytest

import framemr as fm
from tests.storage.places import frame, ids, output


@pytest.fixture(autouse=True)
def _in_a_folder_with_an_inbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    frame([1]).to_csv("in/1.csv", index=False)


@pytest.mark.parametrize("map", [None, lambda k, v: None])
def test_an_empty_first_night_keeps_the_partitioning(map):
    rows = frame([1]).assign(year=2024)
    format = output("parquet", partition_by=["year", "day"])
    fm.mapreduce(rows[:0], "out", map, output_format=format)
    assert ids(fm.to_dfs(rows, "out", mode="append")) == [1]
    assert Path("out/year=2024/day=a").is_dir()


@pytest.mark.parametrize("format", ["csv", "json", "parquet", "native"])
@pytest.mark.parametrize("first", [None, lambda k, v: None])
def test_a_second_empty_night_gives_a_readable_result(format, first):
    fm.mapreduce(frame([]), "out", first, output_format=format)
    result = fm.mapreduce("in", "out", lambda k, v: None, mode="append")
    assert (result.num_rows, len(result.to_pandas())) == (0, 0)


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet", "out.arrow", "out.avro"])
def test_a_file_without_columns_takes_those_of_the_first_rows(name):
    fm.mapreduce("in", name, lambda k, v: None)
    if name == "out.csv":
        Path(name).write_text("\n")  # As pandas writes an empty frame.
    assert ids(fm.to_dfs(frame([1, 2]), name, mode="append")) == ids(name) == [1, 2]


@pytest.mark.parametrize("name", ["out.parquet", "out.arrow", "out.avro"])
def test_a_header_alone_does_not_settle_the_types_of_a_file(name):
    frame([]).to_csv("in/0.csv", index=False)
    fm.mapreduce("in/0.csv", name, mode="append_new")
    assert ids(fm.mapreduce("in", name, mode="append_new")) == ids(name) == [1]


@pytest.mark.parametrize("name", ["out", "out.parquet"])
@pytest.mark.parametrize("cells", [[[], [], [1], []], [{"a": None}, {"a": "x"}, {"a": None}]])
def test_lists_and_structs_get_their_types_from_the_first_values(name, cells):
    for cell in cells:
        result = fm.to_dfs(pa.table({"x": [cell]}), name, mode="append")
    assert result.to_arrow()["x"].to_pylist() == cells


@pytest.mark.parametrize("format", ["native", "parquet"])
def test_typing_a_null_column_keeps_columns_that_only_some_partitions_have(format):
    fm.to_dfs(pa.table({"note": [None], "extra": ["kept"]}), "out/day=a", format)
    fm.to_dfs(pa.table({"note": [None]}), "out/day=b", format)
    fm.to_dfs(pa.table({"note": ["x"], "day": ["c"]}), "out", mode="append")
    assert fm.mapreduce("out").to_arrow()["extra"].to_pylist() == ["kept", None, None]


def test_a_table_can_be_changed_after_one_of_its_partitions_was_compacted():
    rows = frame([1, 2]).assign(shift=[1, 2])
    fm.to_dfs(rows, "out", output("native", partition_by=["day", "shift"]))
    by_shift = output("native", partition_by="shift")
    fm.mapreduce("out/day=a", "out/day=a", output_format=by_shift, mode="overwrite")
    assert ids(fm.to_dfs(rows[:1].assign(id=3), "out", mode="overwrite_partitions")) == [3, 2]
    assert ids(fm.to_dfs(rows[1:].assign(id=4), "out/day=a", by_shift, mode="overwrite")) == [4]
    assert ids(fm.to_dfs(rows[1:].assign(id=5), "out", mode="overwrite_partitions")) == [5]


@pytest.mark.parametrize("mode", ["overwrite", "overwrite_partitions"])
def test_compacting_a_table_keeps_what_its_partitions_took_in(mode):
    def load():
        fm.mapreduce("in", "out/day=a", lambda k, v: v[["id"]], mode="append_new")

    load()
    fm.mapreduce("out", "out", output_format=output("native", partition_by="day"), mode=mode)
    load()
    assert ids("out") == [1]


def test_rows_of_the_last_partition_stay_deleted():
    by_day = output("parquet", partition_by="day")
    fm.mapreduce("in", "out", output_format=by_day, mode="append_new")
    fm.dfs.rm("out/day=a")
    frame([2], "b").to_csv("in/2.csv", index=False)
    assert ids(fm.mapreduce("in", "out", output_format=by_day, mode="append_new")) == [2]


@pytest.mark.parametrize("name", ["in/out", "in/all.csv"])
def test_an_output_in_the_input_folder_is_not_read_by_accident(name):
    fm.mapreduce("in", name, output_format="csv", mode="append_new")
    for mode in ("overwrite", "append"):
        with pytest.raises(ValueError, match="lies in the input folder"):
            fm.mapreduce("in", name, output_format="csv", mode=mode)
    assert ids(fm.mapreduce("in", name, mode="append_new")) == [1]


def test_an_output_is_not_read_because_a_glob_matches_it():
    fm.mapreduce("in/*.csv", "in/all.csv")
    with pytest.raises(ValueError, match="matches the input"):
        fm.mapreduce("in/*.csv", "in/all.csv", mode="overwrite")
    assert ids(fm.mapreduce(["in/a*.csv", "in/1*.csv"], "in/all.csv", mode="overwrite")) == [1, 1]


@pytest.mark.parametrize(("name", "rejects"), [("out", "out/_bad.csv"), ("out.csv", "./out.csv")])
def test_bad_lines_are_not_put_where_the_commit_would_lose_them(name, rejects):
    with pytest.raises(ValueError, match="on_bad_lines"):
        fm.mapreduce("in", name, input_format=fm.make_input_format("csv", on_bad_lines=rejects))
    assert not Path(name).exists()
