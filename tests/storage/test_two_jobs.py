"""Jobs and readers that meet on one output."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import framemr as fm
from framemr.storage.committing import claims, journal, workspace
from framemr.storage.committing.journal import Journal
from framemr.storage.destination import Destination
from tests.storage.places import csv_bytes, frame, ids, only_local, only_remote, output
from tests.storage.victims import die


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(workspace, "PATIENCE_SECONDS", -workspace.LAPSE_SECONDS)


@pytest.mark.parametrize("name", ["out", "out.csv"])
def test_a_second_job_is_refused_and_a_reader_is_not(place, name, impatient):
    out = place / name
    fm.mapreduce(frame([1]), out)

    def meddle(k, v):
        with pytest.raises(BlockingIOError, match="Another job is writing"):
            fm.mapreduce(frame([9]), out, mode="append")
        with pytest.raises(BlockingIOError):
            fm.dfs.rm(out)
        assert ids(out) == [1]
        return v

    assert ids(fm.mapreduce(frame([2]), out, map=meddle, mode="overwrite")) == [2]


@only_local
def test_another_process_is_refused_too(place, victims):
    out = place / "out"

    def rival():
        workspace.PATIENCE_SECONDS = 0
        try:
            fm.to_dfs([9], out, mode="overwrite")
        except BlockingIOError:
            return
        raise AssertionError

    with Destination(out, None, "error", None):
        assert victims.run(rival)
    assert place.files() == []


@only_local
def test_a_table_and_its_partition_are_not_written_at_once(place, impatient):
    table, by_day = place / "out", output("parquet", partition_by="day")
    fm.mapreduce(frame([1]), table, output_format=by_day)

    def write(partition):
        fm.to_dfs({"id": [2]}, f"{table}/{partition}", "parquet", mode="overwrite")

    def beside_a_partition(k, v):
        write("day=c")
        with pytest.raises(BlockingIOError):
            fm.mapreduce(frame([9]), table, mode="append")

    def beside_the_table(k, v):
        with pytest.raises(BlockingIOError):
            write("day=a")

    fm.mapreduce(frame([1]), f"{table}/day=b", beside_a_partition, output_format="parquet")
    fm.mapreduce(frame([1]), table, beside_the_table, mode="append")
    assert ids(table) == [1, 2]


def test_jobs_that_race_take_each_file_once(place, monkeypatch):
    monkeypatch.setattr(workspace, "PATIENCE_SECONDS", 120)
    sources = [place.write(f"in/{n}.csv", csv_bytes([n])) for n in range(3)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda s: fm.mapreduce(s, place / "out", mode="append_new"), sources * 2))
    assert sorted(ids(place / "out")) == [0, 1, 2]
    assert place.leftovers() == []


@only_local
@pytest.mark.parametrize("mode", ["overwrite", "overwrite_partitions"])
def test_a_reader_gets_one_whole_state_or_an_error(place, mode):
    by_day, done, seen = output("parquet", partition_by="day"), threading.Event(), set()

    def write(version):
        fm.to_dfs(frame([version] * 3, list("abc")), place / "out", by_day, mode=mode)

    def read():
        while not done.is_set():
            try:
                seen.add(tuple(ids(place / "out")))
            except OSError:
                continue
        seen.add(tuple(ids(place / "out")))

    write(0)
    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(read)
        try:
            for version in range(1, 25):
                write(version)
        finally:
            done.set()
        reader.result()
    assert (24,) * 3 in seen
    assert all(rows == rows[:1] * 3 for rows in seen)


@pytest.mark.parametrize(("step", "rows"), [("_finish", [2, 3]), ("_add", [1])])
@pytest.mark.parametrize("place", ["local", "s3"], indirect=True)
def test_a_reader_who_may_not_write_gets_a_whole_state(place, victims, monkeypatch, step, rows):
    out, by_day = place / "out", output("native", partition_by="day")
    fm.to_dfs(frame([1]), out, by_day)
    new, add = frame([2, 3], ["a", "b"]), Journal._add

    def job():
        setattr(Journal, step, lambda self: (step == "_add" and add(self), die()))
        fm.to_dfs(new, out, mode="overwrite_partitions")

    def denied(*_, **__):
        raise PermissionError

    assert not victims.run(job, place.storage_options)
    assert len(place.parts()) == 3
    monkeypatch.setattr(journal, "locked", denied)
    assert ids(out) == rows


@only_remote
def test_a_job_that_lost_its_lock_commits_nothing(place, monkeypatch):
    """As when its machine stalls for so long that a job on another one takes it for dead."""
    out = place / "out"

    def stall(k, v):
        with monkeypatch.context() as elsewhere:
            elsewhere.setattr(claims, "_machine", lambda: "elsewhere")
            elsewhere.setattr(workspace, "LAPSE_SECONDS", -1)
            fm.mapreduce(frame([2]), out)
        return v

    with pytest.raises(OSError, match="Run the job again"):
        fm.mapreduce(frame([1]), out, map=stall, mode="overwrite")
    assert ids(out) == [2]
    assert place.leftovers() == []
