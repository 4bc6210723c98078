"""Dead workers, passing errors, Ctrl-C, damaged spills and groups that do not fit."""

import errno
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest
from test_functions_travel import still_running

import framemr as fm
from io_formats import InputFormat

ROWS = pd.DataFrame({"n": range(300), "g": np.arange(300) % 10})


def is_first_time(path):
    try:
        open(path, "x").close()
    except FileExistsError:
        return False
    return True


@pytest.mark.parametrize("stage", ["map", "reduce"])
def test_a_dead_process_is_replaced_and_counters_count_once(stage, tmp_path):
    def passing(role):
        def function(k, v):
            fm.increment_counter(role, len(v))
            if role == stage and 299 in v["n"].to_numpy() and is_first_time(tmp_path / "died"):
                os.kill(os.getpid(), signal.SIGKILL)
            return fm.keyval(v["g"], v)

        return function

    with fm.options(executor="processes", workers=2, chunk_rows=20, reducers=2):
        result = fm.mapreduce(ROWS, None, passing("map"), passing("reduce"), verbose=False)
    assert (tmp_path / "died").exists()
    assert sorted(result.to_pandas()["n"]) == list(range(300))
    assert result.counters == {"map": 300, "reduce": 300}


def test_a_function_that_always_kills_its_process_is_an_error():
    with (
        fm.options(executor="processes", workers=1, retries=0),
        pytest.raises(fm.WorkerError, match="died"),
    ):
        fm.mapreduce(ROWS, map=lambda k, v: os._exit(1), verbose=False)


@dataclass(frozen=True, kw_only=True)
class FailsOnce(InputFormat):
    name = "fails once"

    def schema(self, file):
        return pa.schema({"n": pa.float64()})

    def read(self, split, request):
        yield pa.table({"n": np.arange(300_000.0)})
        if is_first_time(f"{split.file.path}.failed"):
            raise OSError(errno.EIO, "Input/output error")
        yield pa.table({"n": [300_000.0]})


def test_a_task_that_fails_halfway_is_retried_without_duplicates(backend, tmp_path):
    def count(k, v):
        fm.increment_counter("rows", len(v))
        return v

    for name in "ab":
        (tmp_path / name).write_text("x")
    with fm.options(memory_limit="1MB"):
        result = fm.mapreduce(
            tmp_path / "a",
            tmp_path / "out",
            count,
            input_format=FailsOnce(),
            output_format="parquet",
        )
    assert pd.read_parquet(tmp_path / "out")["n"].tolist() == list(range(300_001))
    assert result.counters == {"rows": 300_001}
    with fm.options(retries=0), pytest.raises(OSError, match="Input/output"):
        fm.mapreduce(tmp_path / "b", input_format=FailsOnce())


def test_an_io_error_in_a_function_is_not_retried(backend, tmp_path):
    def fail(k, v):
        with open(tmp_path / "calls", "a") as calls:
            calls.write("x")
        raise ConnectionError("mine")

    with pytest.raises(ConnectionError, match="mine"):
        fm.mapreduce(ROWS.head(1), map=fail)
    assert (tmp_path / "calls").read_text() == "x"


@pytest.mark.parametrize(
    "settings", ["backend='serial'", "executor='threads'", "executor='processes'"]
)
def test_ctrl_c_returns_and_leaves_nothing(settings, start_script, tmp_path):
    script = start_script(f"""
        import time, pandas as pd, framemr as fm
        def hang(k, v):
            print("reducing", flush=True)
            time.sleep(1000)
        fm.options({settings}, reducers=4, memory_limit=1)
        fm.mapreduce(pd.DataFrame({{"n": range(100)}}), "out", fm.key_by("n"), hang, verbose=False)
    """)
    assert script.stdout.readline().startswith("reducing")
    assert list((tmp_path / "tmp").rglob("*.spill"))
    children = [child.pid for child in psutil.Process(script.pid).children(recursive=True)]
    os.killpg(script.pid, signal.SIGINT)
    _, err = script.communicate(timeout=60)
    assert err.count("Traceback") == 1 and err.endswith("KeyboardInterrupt\n")
    assert not still_running(children)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["script.py", "tmp"]


def test_workers_end_with_a_killed_caller(start_script):
    script = start_script("""
        import time, pandas as pd, framemr as fm
        fm.options(executor="processes")
        fm.mapreduce(pd.DataFrame({"n": [1]}), map=lambda k, v: [print(flush=True), time.sleep(99)])
    """)
    script.stdout.readline()
    children = [child.pid for child in psutil.Process(script.pid).children(recursive=True)]
    script.kill()
    time.sleep(0.5)
    assert children and not still_running(children)


def flip_bytes(path):
    path.write_bytes(bytes(byte ^ 1 for byte in path.read_bytes()))


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 100), flip_bytes])
def test_a_damaged_spill_is_an_error(damage, tmp_path):
    def vandal(k, v):
        if is_first_time(tmp_path / "damaged"):
            for spill in list(tmp_path.rglob("*.spill")):
                damage(spill)
        return v

    settings = {"backend": "serial", "memory_limit": 1, "reducers": 3, "temp_dir": tmp_path}
    with fm.options(**settings), pytest.raises(fm.LostDataError, match="spill"):
        fm.mapreduce(ROWS, tmp_path / "out", fm.key_by("g"), vandal)
    assert os.listdir(tmp_path) == ["damaged"]


def test_a_job_that_fits_never_touches_the_disk(tmp_path):
    def look(k, v):
        return len(os.listdir(tmp_path / "scratch"))

    (tmp_path / "scratch").mkdir()
    with fm.options(temp_dir=tmp_path / "scratch"):
        result = fm.mapreduce(ROWS, tmp_path / "out", fm.key_by("g"), look)
    assert set(result.to_pandas()["val"]) == {0}
    assert result.stats["spilled_bytes"] == 0


def hot_rows(k, v):
    return fm.keyval(
        np.where(v["n"] % 10, "hot", v["n"].astype(str)), {"text": "x" * 200_000, "n": 1}
    )


def test_a_group_too_large_for_memory_is_named_with_the_remedies(backend):
    message = r"key='hot' has 270 rows and takes 54 MB.*combiner.*memory_limit"
    with fm.options(memory_limit="10MB"), pytest.raises(fm.GroupTooLargeError, match=message):
        fm.mapreduce(ROWS, None, hot_rows, lambda k, v: len(v))


def test_a_combiner_keeps_a_hot_key_small(backend):
    def count(k, v):
        return {"text": "", "n": v["n"].sum()}

    with fm.options(memory_limit="10MB"):
        counts = fm.mapreduce(ROWS, None, hot_rows, count, combine=True).to_pandas()
    expected = {"hot": 270} | {str(n): 1 for n in range(0, 300, 10)}
    assert dict(zip(counts["key"], counts["n"], strict=True)) == expected


def test_a_combiner_keeps_a_hot_key_small_among_many_rare_ones():
    numbers = np.arange(3_000_000)
    rows = pd.DataFrame({"g": np.where(numbers % 5 < 2, -1, numbers), "a": 1, "b": 2, "c": 3})
    sums = fm.aggregate(**{name: (name, "sum") for name in "abc"})
    with fm.options(memory_limit="64MB"):
        result = fm.mapreduce(rows, None, fm.key_by("g"), sums).to_pandas()
    assert result.loc[result["g"] < 0, "a"].tolist() == [1_200_000]
    assert (len(result), result["c"].sum()) == (1_800_001, 9_000_000)


def test_arrow_memory_stays_near_the_limit_when_a_map_multiplies_its_rows():
    def multiply(k, v):
        return fm.keyval(np.arange(len(v) * 2000) % 50_000, {"text": "x" * 100})

    def held(k, v):
        return {"rows": len(v), "held": pa.total_allocated_bytes()}

    before = pa.total_allocated_bytes()
    with fm.options(backend="serial", memory_limit="20MB", chunk_rows=20_000):
        inputs = [pd.DataFrame({"n": range(25)})] * 40
        result = fm.mapreduce(inputs, None, multiply, held, vectorized_reduce=True).to_pandas()
    assert result["rows"].sum() == 2_000_000
    assert result["held"].max() - before < 20e6
