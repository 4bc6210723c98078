"""Scratch space, and jobs under the system's limits."""

import asyncio
import gc
import os
import stat
import subprocess
import sys
import threading

import fsspec.asyn
import numpy as np
import pandas as pd
import pytest

import framemr as fm
from framemr.storage import scratch
from tests.storage.places import frame, ids, only_local, only_s3, output
from tests.storage.victims import die

resource = pytest.importorskip("resource")


def collect():
    """Removals on a server run in the background."""
    gc.collect()
    while removals := [t for t in threading.enumerate() if t.name == "framemr-removal"]:
        removals[0].join()


def test_temporary_datasets_go_when_nothing_refers_to_them(place):
    with fm.options(temp_dir=place / "temp"):
        first, second = fm.to_dfs(frame([1])), fm.to_dfs(frame([2]))
        third = fm.mapreduce([first, second])
        assert str(third).startswith(place / "temp/")
        del first, second
        collect()
        assert (ids(third), len(place.parts()) - 1) == ([1, 2], 1)  # The other file is the claim.
        with pytest.raises(ZeroDivisionError):
            fm.mapreduce(third, map=lambda k, v: 1 / 0)
    del third
    collect()
    assert place.files() == []


@only_s3
def test_a_dataset_may_be_collected_in_a_thread_that_serves_requests(place):
    with fm.options(temp_dir=place / "temp"):
        held = [fm.to_dfs(frame([1]))]

    async def drop():
        held.clear()
        gc.collect()

    asyncio.run_coroutine_threadsafe(drop(), fsspec.asyn.get_loop()).result()
    collect()
    assert place.files() == []


@only_s3
def test_temporary_datasets_go_when_the_program_ends(place):
    script = f"""
import framemr as fm
fm.options(temp_dir={place.url!r}, storage_options={place.storage_options!r})
kept = fm.to_dfs([1])
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert place.files() == []


@pytest.mark.parametrize("place", ["local", "hdfs"], indirect=True)
def test_scratch_is_private(place):
    with fm.options(temp_dir=place.url):
        dataset = fm.to_dfs(frame([1]))
    (home,) = fm.dfs.ls(place.url)
    assert str(dataset).startswith(home)
    info = place.open()[0].info(home)
    assert stat.S_IMODE(info.get("permission") or info["mode"]) == 0o700


def test_what_a_killed_process_left_is_swept_but_not_what_a_live_one_has(
    place, victims, monkeypatch
):
    monkeypatch.setattr(scratch, "_SWEEP_SECONDS", -1)
    monkeypatch.setattr(scratch, "_SERVER_SWEEP_SECONDS", -1)
    temp_dir, rows = place.url, frame([2])
    place.write("mine.txt", b"")

    def killed():
        fm.options(temp_dir=temp_dir)
        fm.mapreduce(fm.to_dfs(rows), map=lambda k, v: die())

    with fm.options(temp_dir=temp_dir):
        alive = fm.to_dfs(frame([1]))
        before = place.files()
        assert not victims.run(killed, place.storage_options)
        assert len(place.files()) > len(before)
        fm.to_dfs(frame([3]))
    collect()
    assert (place.files(), ids(alive)) == (before, [1])


def test_a_sweep_may_take_a_scratch_folder_that_is_just_being_made(tmp_path, monkeypatch):
    claim, swept = scratch.Claim, []

    def after_a_sweep(store, prefix):
        if not swept:
            swept.append(os.rmdir(os.path.dirname(prefix)))
        return claim(store, prefix)

    monkeypatch.setattr(scratch, "Claim", after_a_sweep)
    with fm.options(temp_dir=tmp_path):
        dataset = fm.to_dfs(frame([1]))
    assert ids(dataset) == [1]
    assert [stat.S_IMODE(home.stat().st_mode) for home in tmp_path.iterdir()] == [0o700]


@only_local
@pytest.mark.parametrize(
    "name", ["out", "out.csv", "out.csv.gz", "out.parquet", "out.avro", "out.jsonl"]
)
def test_no_room_is_a_clear_error_with_the_earlier_output_whole(place, victims, name):
    out = place / name
    fm.mapreduce(frame([1]), out)
    before, rows = place.snapshot(), frame(np.random.default_rng(0).integers(1 << 60, size=9000))

    def job():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        for mode in ("overwrite", "append"):
            try:
                fm.mapreduce(rows, out, mode=mode)
            except OSError as error:
                assert f"while writing {out}. Earlier output is unchanged" in str(error)
            else:
                raise AssertionError

    assert victims.run(job)
    assert place.snapshot() == before


@only_local
def test_thousands_of_partitions_need_few_file_handles(place, victims):
    out, by_day = place / "out", output("parquet", partition_by="day")
    rows = frame(range(6000), np.arange(6000) % 2000)

    def job():
        resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48))
        fm.options(backend="local", executor="threads", workers=2)
        fm.mapreduce([rows[:2500], rows[2500:]], out, output_format=by_day)

    assert victims.run(job)
    assert len(place.parts()) == 2000
    expected = rows.sort_values("day", kind="stable", ignore_index=True)
    pd.testing.assert_frame_equal(fm.from_dfs(out).val, expected)
