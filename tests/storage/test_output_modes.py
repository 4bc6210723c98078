"""The five modes, for folders and for one file, on each kind of storage."""

import io
import os
import stat

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import framemr as fm
from tests.storage.places import csv_bytes, frame, ids, only_local, output

OUTPUTS = [("out", None), ("out.csv", None), ("out", "parquet"), ("out.parquet", None)]
MORE_OUTPUTS = [
    *(("out", name) for name in ("csv", "json", "avro", "excel_csv")),
    *((f"out.{end}", None) for end in ("arrow", "avro", "jsonl", "tsv", "csv.gz", "csv.zip")),
]
EVERYWHERE = [
    *((kind, *each) for kind in ("s3", "hdfs") for each in OUTPUTS[:2]),
    *(("local", *each) for each in OUTPUTS + MORE_OUTPUTS),
]


def fail(k, v):
    raise ZeroDivisionError


@pytest.mark.parametrize(("place", "name", "format"), EVERYWHERE, indirect=["place"])
def test_error_overwrite_and_append(place, name, format):
    out = place / name
    assert ids(fm.mapreduce(frame([1, 2]), out, output_format=format)) == [1, 2]
    before = place.snapshot()
    with pytest.raises(FileExistsError, match="mode='overwrite'"):
        fm.mapreduce(frame([3]), out, map=fail, output_format=format)
    for mode in ("overwrite", "append"):
        with pytest.raises(ZeroDivisionError):
            fm.mapreduce(frame([3]), out, map=fail, output_format=format, mode=mode)
    assert place.snapshot() == before

    appended = fm.mapreduce([frame([3]), frame([4])], out, mode="append")
    assert (ids(out), ids(appended), appended.num_rows) == ([1, 2, 3, 4], [1, 2, 3, 4], 4)
    assert len({part.partition(".")[2] for part in place.parts()}) == 1
    fm.mapreduce(frame([5]), out, output_format=format, mode="overwrite")
    assert ids(out) == [5]
    assert len(place.parts()) == 1
    assert place.leftovers() == []


@pytest.mark.parametrize(("place", "name", "format"), EVERYWHERE, indirect=["place"])
def test_append_new_takes_each_file_once(place, name, format):
    def load():
        return ids(fm.mapreduce(place / "in", place / name, output_format=format, mode=mode))

    mode = "append_new"
    place.write("in/1.csv", csv_bytes([1, 2]))
    assert load() == [1, 2]
    before = place.files()
    assert load() == [1, 2]
    assert place.files() == before
    place.write("in/0.csv", csv_bytes([3]))
    assert load() == [1, 2, 3]
    place.write("in/1.csv", csv_bytes([1, 2, 9]))
    with pytest.raises(ValueError, match=r"1\.csv has changed"):
        load()
    assert ids(place / name) == [1, 2, 3]


@pytest.mark.parametrize("name", ["out", "out.parquet"])
def test_append_new_remembers_inputs_without_rows_and_survives_compaction(place, name):
    out = place / name

    def positive(k, v):
        fm.increment_counter("read", len(v))
        return v[v["id"] > 0]

    for number, rows in enumerate([[-1], [1], [-2], [2]]):
        place.write(f"in/{number}.csv", csv_bytes(rows))
        fm.mapreduce(place / "in", out, map=positive, output_format="parquet", mode="append_new")
    fm.mapreduce(out, out, output_format="parquet", mode="overwrite")
    place.write("in/4.csv", csv_bytes([3]))
    last = fm.mapreduce(place / "in", out, map=positive, mode="append_new")
    assert (last.counters, ids(out)) == ({"read": 1}, [1, 2, 3])


@only_local
def test_append_new_knows_what_other_modes_took_in_until_an_overwrite(place):
    first, second = (place.write(f"in/{n}.csv", csv_bytes([n])) for n in (1, 2))
    fm.mapreduce(first, place / "out")
    os.symlink(place / "in", place / "link")
    assert ids(fm.mapreduce(place / "link", place / "out", mode="append_new")) == [1, 2]
    fm.mapreduce(second, place / "out", mode="overwrite")
    assert ids(fm.mapreduce(place / "in", place / "out", mode="append_new")) == [2, 1]


@only_local
def test_append_new_refuses_what_it_could_not_remember(place):
    source = place.write("in.csv", csv_bytes([1]))
    for input in (frame([1]), fm.mapreduce(source)):
        with pytest.raises(ValueError, match="remembers input files"):
            fm.mapreduce(input, place / "out", mode="append_new")
    fm.mapreduce(source, place / "out.csv")
    with pytest.raises(FileExistsError, match="not made with mode='append_new'"):
        fm.mapreduce(source, place / "out.csv", mode="append_new")


@only_local
def test_append_new_starts_afresh_when_its_file_was_deleted(place):
    source = place.write("in.csv", csv_bytes([1]))
    for _ in range(2):
        assert ids(fm.mapreduce(source, place / "out.csv", mode="append_new")) == [1]
        place.remove("out.csv")


@pytest.mark.parametrize("format", ["native", "parquet", "csv"])
def test_overwrite_partitions_replaces_only_those_that_get_rows(place, format):
    out, by_day = place / "out", output(format, partition_by="day")
    fm.mapreduce(frame([1, 2, 3], ["a", "b", "b"]), out, output_format=by_day, mode="append")
    fm.mapreduce(frame([4], "b"), out, mode="append")
    assert ids(out) == [1, 2, 3, 4]
    place.write("out/day=b/.notes", b"mine")
    fm.mapreduce(frame([5, 6], ["b", "c"]), out, mode="overwrite_partitions")
    fm.mapreduce(frame([0]), out, map=lambda k, v: v[:0], mode="overwrite_partitions")
    assert fm.from_dfs(out).val.to_dict("list") == {"id": [1, 5, 6], "day": ["a", "b", "c"]}
    assert [part.split("/")[1] for part in place.parts()] == ["day=a", "day=b", "day=c"]
    assert place.read("out/day=b/.notes") == b"mine"


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl.gz", "out.parquet"])
def test_many_tasks_fill_one_file(place, name):
    with fm.options(reducers=4):
        for rows, mode in [(range(40), "error"), (range(40, 80), "append")]:
            fm.mapreduce(frame(rows), place / name, fm.key_by("id"), lambda k, v: v, mode=mode)
    assert (sorted(ids(place / name)), place.files()) == (list(range(80)), [name])


@pytest.mark.parametrize("name", ["out", "out.csv"])
def test_output_may_be_the_input(place, name):
    out = place / name
    fm.mapreduce(frame([1, 2]), out)
    with pytest.raises(ZeroDivisionError):
        fm.mapreduce(out, out, map=fail, mode="overwrite")
    fm.mapreduce(out, out, map=lambda k, v: v.assign(id=v["id"] * 10), mode="overwrite")
    assert ids(fm.mapreduce(out, out, mode="append")) == [10, 20, 10, 20]


def test_overwriting_ten_parts_with_two_leaves_two(place):
    format = output("parquet", max_rows_per_file=1)
    fm.mapreduce(frame(range(10)), place / "out", output_format=format)
    assert len(place.parts()) == 10
    fm.mapreduce(frame([7, 8]), place / "out", output_format=format, mode="overwrite")
    left = [pq.read_table(io.BytesIO(place.read(part))) for part in place.parts()]
    assert [table["id"].to_pylist() for table in left] == [[7], [8]]


STRANGERS = ["notes.docx", "sums.xlsx", "README", ".git/HEAD", "raw/a.csv", "mine.parquet"]


@pytest.mark.parametrize(
    ("place", "stranger"),
    [*(("local", name) for name in STRANGERS), ("s3", "notes.docx"), ("hdfs", "notes.docx")],
    indirect=["place"],
)
def test_overwrite_refuses_a_folder_with_other_things(place, stranger):
    fm.mapreduce(frame([1]), place / "out", output_format="parquet")
    place.write(f"out/{stranger}", b"mine")
    before = place.snapshot()
    with pytest.raises(FileExistsError, match=f"{stranger}.*Nothing was deleted"):
        fm.mapreduce(frame([2]), place / "out", map=fail, output_format="parquet", mode="overwrite")
    assert place.snapshot() == before


@only_local
@pytest.mark.parametrize("mode", ["error", "overwrite", "append"])
def test_a_file_that_arrives_during_the_job_is_not_deleted(place, mode):
    def arrive(k, v):
        place.write("out/notes.docx", b"mine")
        return v

    with pytest.raises(FileExistsError):
        fm.mapreduce(frame([1]), place / "out", map=arrive, mode=mode)
    assert place.files() == ["out/notes.docx"]


@pytest.mark.parametrize("name", ["a b [1]", "né; 50%", "x*", "a#b", "a?b"])
def test_odd_names_are_written_as_named(place, name):
    place.write("a b 1/x.csv", csv_bytes([0]))
    place.write("xy/x.csv", csv_bytes([0]))
    if place.kind == "hdfs" and set(name) & set("#?;"):
        with pytest.raises(ValueError, match="HDFS"):
            fm.mapreduce(frame([1]), place / name)
        return
    fm.mapreduce(frame([1]), place / name)
    fm.mapreduce(frame([2]), place / name, mode="overwrite")
    assert ids(place / name) == [2]
    assert sorted(part.split("/")[0] for part in place.parts()) == sorted(["a b 1", "xy", name])


@pytest.mark.parametrize("name", ["out", "out.csv"])
def test_a_task_that_fails_after_half_its_part_leaves_no_trace(place, name):
    class Flaky(type(output("csv"))):
        def writer(self, sink, schema):
            if not failed:
                failed.append(sink.write(b"id,day\n99,half"))
                raise ConnectionResetError
            return super().writer(sink, schema)

    failed = []
    fm.mapreduce(frame(range(9)), place / name, output_format=Flaky())
    assert failed
    assert ids(place / name) == list(range(9))
    assert len(place.parts()) == 1


@only_local
@pytest.mark.parametrize(("name", "format"), [*OUTPUTS, ("out", "csv"), ("out.arrow", None)])
def test_an_output_without_rows_keeps_its_columns_and_can_be_appended_to(place, name, format):
    out = place / name
    fm.mapreduce(frame([1]), out, map=lambda k, v: v[:0], output_format=format)
    assert fm.from_dfs(out).val.to_dict("list") == {"id": [], "day": []}
    assert ids(fm.mapreduce(frame([2]), out, mode="append")) == [2]
    assert len(place.parts()) == 1


@only_local
@pytest.mark.parametrize(("name", "format"), [*OUTPUTS, ("out", "csv"), ("out.jsonl", None)])
def test_append_matches_columns_by_name_and_refuses_a_misfit(place, name, format):
    out = place / name
    fm.mapreduce(frame([1]), out, output_format=format)
    fm.mapreduce(frame([2], "b")[["day", "id"]], out, mode="append")
    before = place.snapshot()
    for misfit, column in [(frame([3]).assign(more=1), "more"), (frame(["x"]), "id")]:
        with pytest.raises(fm.SchemaError, match=column):
            fm.mapreduce(misfit, out, mode="append")
    assert place.snapshot() == before
    assert fm.from_dfs(out).val.to_dict("list") == {"id": [1, 2], "day": ["a", "b"]}


@only_local
@pytest.mark.parametrize(("name", "format"), [*OUTPUTS, ("out", "csv"), ("out.arrow", None)])
def test_append_fills_a_column_that_was_all_null(place, name, format):
    fm.mapreduce(pa.table({"id": [1], "note": [None]}), place / name, output_format=format)
    fm.mapreduce(pa.table({"id": [2], "note": ["x"]}), place / name, mode="append")
    appended = fm.mapreduce(pa.table({"id": [3]}), place / name, mode="append")
    assert appended.to_arrow()["note"].to_pylist() == [None, "x", None]


@only_local
def test_append_keeps_format_dialect_partitioning_and_keys(place):
    semicolons = output("csv", sep=";", compression="gzip", partition_by="day")
    fm.mapreduce(frame([1]).assign(x=0.5), place / "out", output_format=semicolons)
    fm.mapreduce(frame([2], "b").assign(x=1.5), place / "out", mode="append")
    last = pd.read_csv(place / place.parts()[-1], sep=";")
    assert last.to_dict("list") == {"id": [2], "x": [1.5]}
    for other in ("parquet", output("csv", sep="|"), output("csv", partition_by="id")):
        with pytest.raises(fm.FormatError, match="cannot change"):
            fm.mapreduce(frame([3]), place / "out", output_format=other, mode="append")

    fm.to_dfs(fm.keyval("k", [1]), place / "keyed")
    fm.to_dfs(fm.keyval("l", [2]), place / "keyed", mode="append")
    assert fm.from_dfs(place / "keyed").key["key"].tolist() == ["k", "l"]
    with pytest.raises(fm.SchemaError, match="key columns"):
        fm.to_dfs([3], place / "keyed", mode="append")


@only_local
def test_append_to_the_files_of_other_programs(place):
    place.write("open.csv", b"id,day\n1,a")
    assert ids(fm.mapreduce(frame([2]), place / "open.csv", mode="append")) == [1, 2]
    place.write("other.csv", b"id;day\n1;a\n")
    with pytest.raises(fm.SchemaError, match="id;day"):
        fm.mapreduce(frame([2]), place / "other.csv", mode="append")
    frame([1, 2], ["a", "b"]).to_parquet(place / "table", partition_cols=["day"])
    fm.mapreduce(frame([3], "a"), place / "table", mode="append")
    fm.mapreduce(frame([4], "b"), place / "table", mode="overwrite_partitions")
    assert sorted(pd.read_parquet(place / "table")["id"]) == [1, 3, 4]


@only_local
@pytest.mark.parametrize(("name", "format"), OUTPUTS)
def test_parts_get_one_schema_whatever_each_task_gave(place, name, format):
    def uneven(k, v):
        first = v["id"].iloc[0]
        return [v.assign(x=None), v.assign(x=1), v.assign(x=0.5, y="t")][first]

    with fm.options(reducers=3):
        fm.mapreduce(frame(range(3)), place / name, fm.key_by("id"), uneven, output_format=format)
    found = fm.mapreduce(place / name).to_arrow().sort_by("id")
    assert found.select(["x", "y"]).to_pydict() == {"x": [None, 1, 0.5], "y": [None, None, "t"]}
    if format == "parquet":
        assert len({pq.read_schema(place / part) for part in place.parts()}) == 1


@only_local
def test_other_tools_read_a_folder_after_appends(place):
    by_day = output("parquet", partition_by="day")
    for n, day in enumerate("aba"):
        place.write(f"in/{n}.csv", csv_bytes([n], day))
        fm.mapreduce(place / "in", place / "out", output_format=by_day, mode="append_new")
    tables = [
        pd.read_parquet(place / "out"),
        pl.read_parquet(place / "out").to_pandas(),
        duckdb.read_parquet(place / "out/**/*.parquet", hive_partitioning=True).df(),
    ]
    for table in tables:
        assert sorted(zip(table["id"], table["day"], strict=True)) == list(enumerate("aba"))


@only_local
@pytest.mark.parametrize("name", ["out", "out.csv"])
def test_overwrite_keeps_permissions_and_links(place, name):
    fm.mapreduce(frame([1]), place / name)
    os.chmod(place / name, 0o700)
    os.symlink(place / name, place / f"link-{name}")

    def nothing_is_public(k, v):
        (stage,) = (p for p in os.scandir(place / f".{name}.framemr") if p.is_dir())
        assert stat.S_IMODE(stage.stat().st_mode) == 0o700
        return v

    fm.mapreduce(frame([2]), place / f"link-{name}", map=nothing_is_public, mode="overwrite")
    assert os.path.islink(place / f"link-{name}")
    assert ids(place / name) == [2]
    assert stat.S_IMODE(os.stat(place / name).st_mode) == 0o700


@only_local
def test_the_current_folder_may_be_overwritten(place, monkeypatch):
    fm.mapreduce(frame([1]), place / "out")
    monkeypatch.chdir(place / "out")
    fm.mapreduce(frame([2]), ".", mode="overwrite")
    assert ids(".") == [2]


@only_local
def test_a_failed_job_leaves_not_even_folders(place):
    with pytest.raises(ZeroDivisionError):
        fm.mapreduce(frame([1]), {"a": place / "x/y/out", "b": place / "x/b.csv"}, map=fail)
    assert not os.path.exists(place.url)


@only_local
@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("out", {"mode": "overwite"}, ValueError, "overwrite"),
        ("out", {"mode": "overwrite_partitions"}, ValueError, "needs partitions"),
        ("out.csv", {"output_format": output("csv", partition_by="day")}, ValueError, "folder"),
        ("out", {"output_format": output("csv", partition_by="dya")}, fm.SchemaError, "'day'"),
        ("file/out", {}, NotADirectoryError, "is a file"),
        ("file", {"mode": "overwrite"}, FileExistsError, "is a file"),
    ],
)
def test_bad_outputs_are_refused(place, name, arguments, error, message):
    place.write("file", b"mine")
    with pytest.raises(error, match=message):
        fm.mapreduce(frame([1]), place / name, **arguments)
    assert place.files() == ["file"]


@only_local
def test_a_given_schema_casts_without_loss(place):
    schema = pa.schema([("day", pa.string()), pa.field("id", pa.int8(), nullable=False)])
    format = output("parquet", schema=schema)
    fm.mapreduce(frame([1]), place / "out.parquet", output_format=format)
    assert pq.read_schema(place / "out.parquet").equals(schema)
    for rows in ([300], [0.5], [1, None]):
        with pytest.raises(fm.SchemaError, match="id"):
            fm.mapreduce(frame(rows), place / "out.parquet", output_format=format, mode="overwrite")


def test_any_fsspec_file_system_will_do(tmp_path):
    out = f"memory://{tmp_path.name}/out"
    for rows, mode in [([1], "error"), ([2], "overwrite"), ([3], "append")]:
        fm.mapreduce(frame(rows), out, mode=mode)
    assert ids(out) == [2, 3]
    fm.dfs.rm(out)
    assert not fm.dfs.exists(out)
