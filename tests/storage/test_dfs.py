import gc
import os
import tempfile

import pytest

import framemr as fm
from framemr import dfs
from tests.storage.places import csv_bytes, frame, ids, only_local, only_remote, output


def test_looking(place):
    by_day = output("parquet", partition_by="day")
    dataset = fm.to_dfs(frame([1, 2], ["10", "9"]), place / "out", by_day)
    header = place.write("header.csv", b"id,day\n")
    assert all(map(dfs.exists, [dataset, place / "out", header, place / "*.csv"]))
    assert not any(map(dfs.exists, [place / "ou", place / "*.txt", place / "no/such"]))
    assert dfs.ls(dataset) == [place / "out/day=9", place / "out/day=10"]
    assert place / "out/_SUCCESS" in dfs.ls(dataset, hidden=True)
    assert dfs.ls(header) == dfs.ls(place / "*.csv") == [header]
    assert dfs.size(dataset) == sum(len(place.read(p)) for p in place.parts() if "out/" in p)
    assert dfs.size(header) == 7
    assert dfs.empty(header)
    assert not dfs.empty(header, "text")
    assert not dfs.empty(dataset)
    for function in (dfs.ls, dfs.size, dfs.empty, dfs.rm, lambda p: dfs.mv(p, place / "x")):
        with pytest.raises(FileNotFoundError, match="missing"):
            function(place / "missing")
    dfs.rm(place / "missing", missing_ok=True)


def test_things_without_rows_are_empty(tmp_path):
    assert (dfs.ls(tmp_path), dfs.size(tmp_path), dfs.empty(tmp_path)) == ([], 0, True)
    assert dfs.empty(fm.mapreduce(frame([1]), map=lambda k, v: None))
    with pytest.raises(TypeError, match="not a DataFrame"):
        dfs.exists(frame([1]))


@pytest.mark.parametrize("suffix", ["", ".csv"])
def test_mv_and_rm_take_along_what_append_new_remembers(place, suffix):
    source, old, new = place.write("in.csv", csv_bytes([1])), f"a{suffix}", f"x/y/b{suffix}"
    dataset = fm.mapreduce(source, place / old, mode="append_new")
    assert dfs.mv(dataset, place / new) == place / new
    assert not dfs.exists(dataset)
    assert ids(fm.mapreduce(source, place / new, mode="append_new")) == [1]
    dfs.rm(place / new)
    assert place.files() == ["in.csv"]
    assert not dfs.exists(place / new)
    assert place / old not in dfs.ls(place.url)


@only_remote
@pytest.mark.parametrize("name", ["out", "out.csv"])
def test_mv_between_file_systems(place, name, tmp_path):
    source = place.write("in.csv", csv_bytes([1, 2]))
    fm.mapreduce(source, tmp_path / name, mode="append_new")
    dfs.mv(tmp_path / name, place / name)
    assert os.listdir(tmp_path) == []
    dfs.mv(place / name, tmp_path / name)
    assert place.files() == ["in.csv"]
    assert ids(fm.mapreduce(source, tmp_path / name, mode="append_new")) == [1, 2]


@pytest.mark.parametrize("temp_dir", [tempfile.gettempdir(), "/dev/shm"])
def test_mv_keeps_a_temporary_dataset(tmp_path, temp_dir):
    if not os.path.isdir(temp_dir):
        pytest.skip("this system has no second disk in memory")
    with fm.options(temp_dir=temp_dir):
        dfs.mv(fm.to_dfs(frame([1])), tmp_path / "kept")
    gc.collect()
    assert ids(tmp_path / "kept") == [1]


def test_mv_replaces_nothing(place):
    for name in ("a/1.csv", "b/2.csv", "c.csv"):
        place.write(name, name.encode())
    before = place.snapshot()
    for source, target in [("a", "b"), ("a/1.csv", "c.csv"), ("c.csv", "b")]:
        with pytest.raises(FileExistsError):
            dfs.mv(place / source, place / target)
    for target in ("a", "a/inner"):
        with pytest.raises(ValueError, match="itself"):
            dfs.mv(place / "a", place / target)
    assert place.snapshot() == before


def test_rm_deletes_only_data_and_only_what_is_named(place):
    for name in ("a/1.csv", "a/notes.docx", "b[1].csv", "b1.csv", "ab/1.csv"):
        place.write(name, b"x")
    with pytest.raises(PermissionError, match=r"notes\.docx.*force=True"):
        dfs.rm(place / "a")
    with pytest.raises(FileNotFoundError):
        dfs.rm(place / "*.csv")
    assert len(place.files()) == 5
    dfs.rm(place / "b[1].csv")
    dfs.rm(place / "a", force=True)
    assert place.files() == ["ab/1.csv", "b1.csv"]


@only_local
def test_rm_follows_no_link_and_spares_the_current_and_home_folders(place, monkeypatch):
    for name in ("data/a.csv", "out/b.csv", "work/deep/c.csv", "home/d.csv"):
        place.write(name, b"x")
    os.symlink(place / "data", place / "link")
    os.symlink(place / "data", place / "out/link")
    dfs.rm(place / "link")
    dfs.rm(place / "out", force=True)
    monkeypatch.chdir(place / "work/deep")
    monkeypatch.setenv("HOME", place / "home")
    for path in (".", "..", place / "home"):
        with pytest.raises(PermissionError, match="never"):
            dfs.rm(path, force=True)
    assert place.files() == ["data/a.csv", "home/d.csv", "work/deep/c.csv"]
    assert sorted(os.listdir(place.url)) == ["data", "home", "work"]


@pytest.mark.parametrize(
    ("place", "compacted"),
    [
        ("local", None),
        ("local", "out/day=a"),
        ("s3", None),
        ("hdfs", None),
        ("local", "out/day=a/shift=1"),
    ],
    indirect=["place"],
)
def test_partitions_of_a_native_table_can_be_moved_and_deleted(place, compacted):
    rows = frame([1, 2, 3, 4], ["a", "a", "b", "c"]).assign(shift=[1, 2, 1, 1])
    fm.to_dfs(rows, place / "out", output("native", partition_by=["day", "shift"]))
    if compacted:
        format = output("native", partition_by=None if "shift" in compacted else "shift")
        fm.mapreduce(place / compacted, place / compacted, output_format=format, mode="overwrite")
    dfs.rm(place / "out/day=a/shift=1")
    assert ids(place / "out") == [2, 3, 4]
    dfs.mv(place / "out/day=a", place / "archive")
    dfs.mv(place / "out/day=b", place / "out/day=d")
    assert (ids(place / "out"), ids(place / "archive")) == ([4, 3], [2])
    assert ids(fm.to_dfs(rows[:1], place / "out", mode="append")) == [1, 4, 3]
    assert place.leftovers() == []
