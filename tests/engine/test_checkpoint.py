"""A job resumes from its checkpoint, and only where nothing has changed."""

import importlib
import os
import sys

import numpy as np
import pandas as pd
import pytest

import framemr as fm


class Job:
    """Sums by key. Its functions log their calls, and the reduce fails on key 7 until mended."""

    def __init__(self, folder):
        self.folder, self.checkpoint = folder, folder / "checkpoint"
        self.rows = pd.DataFrame({"g": np.arange(80) % 8, "n": np.arange(80)})
        self.rows.to_parquet(folder / "in.parquet")
        (folder / "broken").touch()

    def run(self, factor=1, finish=int, **arguments):
        folder = self.folder

        def log(text):
            with open(folder / "calls", "a") as calls:
                calls.write(f"{text}\n")

        def scale(k, v):
            log("map")
            fm.increment_counter("mapped", len(v))
            return fm.keyval(v["g"], v["n"] * factor)

        def total(k, v):
            if k["g"].iloc[0] == 7 and (folder / "broken").exists():
                raise RuntimeError("crash")
            log("reduce")
            fm.increment_counter("reduced")
            return {"n": finish(v["n"].sum())}

        (folder / "calls").write_text("")
        with fm.options(reducers=8):
            input, output = folder / "in.parquet", folder / "out"
            return fm.mapreduce(
                input, output, scale, total, checkpoint=self.checkpoint, **arguments
            )

    def crash(self):
        with pytest.raises(RuntimeError, match="crash"):
            self.run()
        (self.folder / "broken").unlink()

    def calls(self, stage):
        return (self.folder / "calls").read_text().split().count(stage)

    def assert_sums(self, result, factor=1):
        found = result.to_pandas().set_index("g")["n"].to_dict()
        assert found == (self.rows.groupby("g")["n"].sum() * factor).to_dict()
        assert result.counters == {"mapped": len(self.rows), "reduced": 8}


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


def test_only_unfinished_tasks_run_again(job, backend):
    job.crash()
    finished = job.calls("reduce")
    job.assert_sums(result := job.run())
    assert job.calls("map") == 0
    assert job.calls("reduce") == 8 - result.stats["reduce"]["resumed_tasks"]
    assert backend != "serial" or job.calls("reduce") == 8 - finished < 8
    assert os.listdir(job.checkpoint) == []


def test_a_mended_reduce_keeps_the_maps_and_no_reduce(job):
    job.crash()
    job.assert_sums(job.run(finish=lambda total: -total), factor=-1)
    assert (job.calls("map"), job.calls("reduce")) == (0, 8)
    assert os.listdir(job.checkpoint) == []


def test_a_changed_captured_value_gives_the_fresh_result(job):
    job.crash()
    job.assert_sums(job.run(factor=2), factor=2)


def test_a_changed_input_gives_the_fresh_result(job):
    job.crash()
    job.rows["n"] = job.rows["n"].to_numpy()[::-1]
    job.rows.to_parquet(job.folder / "in.parquet")
    job.assert_sums(job.run())


def test_a_changed_setting_runs_all_again(job):
    job.crash()
    job.assert_sums(job.run(backend_parameters={"local": {"chunk_rows": 40}}))
    assert (job.calls("map"), job.calls("reduce")) == (2, 8)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-1], lambda data: data[:400] + b"x" + data[401:]]
)
def test_a_damaged_checkpoint_is_not_used(job, damage):
    job.crash()
    for path in job.checkpoint.glob("*/*"):
        path.write_bytes(damage(path.read_bytes()))
    job.assert_sums(job.run())
    assert (job.calls("map"), job.calls("reduce")) == (1, 8)


def test_reduces_of_another_random_map_are_not_mixed_in(tmp_path):
    def scatter(k, v):
        return fm.keyval(np.random.default_rng().permutation(len(v)) % 8, v)

    def keep(k, v):
        if k["key"].iloc[0] == 7 and not (tmp_path / "mended").exists():
            raise RuntimeError
        return v

    def run():
        with fm.options(backend="serial", reducers=8):
            return fm.mapreduce(
                pd.DataFrame({"n": range(400)}), None, scatter, keep, checkpoint=tmp_path
            )

    with pytest.raises(RuntimeError):
        run()
    (saved_map,) = (path for path in tmp_path.glob("*/*") if len(os.listdir(path.parent)) == 1)
    saved_map.unlink()
    (tmp_path / "mended").touch()
    assert sorted(run().to_pandas()["n"]) == list(range(400))


@pytest.mark.parametrize("server", ["s3", "hdfs"])
def test_the_checkpoint_may_be_a_url(job, server, request):
    remote = request.getfixturevalue(server)
    job.checkpoint = f"{remote.url}/checkpoint"
    with fm.options(storage_options=remote.storage_options):
        job.crash()
        job.assert_sums(job.run())
    assert job.calls("map") == 0


@pytest.mark.parametrize("opaque", ["a generator", "an import by name", "a module by name"])
def test_a_map_that_cannot_be_compared_is_redone_and_so_is_its_reduce(opaque, tmp_path, caplog):
    class Held:
        value = (n for n in range(3)) if opaque == "a generator" else None

    def by_class(k, v):
        return Held and fm.keyval(v["g"], v)

    def by_import(k, v):
        return importlib.import_module("framemr").keyval(v["g"], v)

    def by_lookup(k, v):
        return sys.modules["framemr"].keyval(v["g"], v)

    maps = {"a generator": by_class, "an import by name": by_import, "a module by name": by_lookup}

    def keep(k, v):
        if k["g"].iloc[0] == 7 and not (tmp_path / "mended").exists():
            raise RuntimeError
        return v

    def run(n):
        rows, map = pd.DataFrame({"g": range(8), "n": n}), maps[opaque]
        with fm.options(backend="serial", reducers=8):
            return fm.mapreduce(rows, None, map, keep, checkpoint=tmp_path)

    with pytest.raises(RuntimeError):
        run(1)
    (tmp_path / "mended").touch()
    assert run(2).to_pandas()["n"].tolist() == [2] * 8
    assert "not checkpointed" in caplog.text


HELPERS = {
    "rates.py": """
import functools, threading, base
LOCK = threading.Lock()
NAMES = {"a", "b", "c"}
@functools.cache
def rate():
    with LOCK:
        return base.Base().value + len(NAMES)
""",
    "base.py": "from random import random\nclass Base:\n    value = 10\n",
    "late.py": "def extra():\n    import later\n    return later.EXTRA\n",
    "later.py": "EXTRA = 100\n",
}
SCRIPT = """
import os, signal, sys, framemr as fm
from rates import rate
LIMIT = 1000
def add(k, v):
    import late
    print("map", flush=True)
    return fm.keyval(0, v["n"] + rate() + late.extra() + v.eval("n * 0 + @LIMIT"))
def total(k, v):
    os.kill(os.getpid(), signal.SIGKILL)
fm.options(backend="serial")
print(fm.mapreduce("in.csv", "out", add, total, checkpoint="checkpoint").to_pandas().iloc[0, 1])
"""


def test_a_new_process_resumes_after_a_kill_unless_code_has_changed(
    start_script, tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    (tmp_path / "in.csv").write_text("n\n1\n")

    def run(script, edit=("", "")):
        for name, source in HELPERS.items():
            (tmp_path / name).write_text(source.replace(*edit))
        out, err = start_script(script.replace(*edit)).communicate()
        assert "Traceback" not in err
        return out.split()

    assert run(SCRIPT) == ["map"]
    for edit in [
        ("value = 10", "value = 20"),
        ("= 100\n", "= 200\n"),
        ("= 1000", "= 2000"),
        ("n * 0", "n * 1"),
    ]:
        assert run(SCRIPT, edit) == ["map"], edit
    mended = SCRIPT.replace("os.kill(os.getpid(), signal.SIGKILL)", "return v.iloc[0, 0]")
    assert run(f"# A line more.\n{mended}") == ["1114"]
    assert os.listdir(tmp_path / "checkpoint") == []


@pytest.mark.parametrize(
    ("definition", "use"),
    [
        ("type Kept = Literal['{}']", "get_args(Kept.__value__)"),
        ("class Kept: {}: int", "Kept.__annotations__"),
    ],
)
def test_a_changed_type_gives_the_fresh_result(definition, use, tmp_path):
    def run(column, reduce):
        space = {"__name__": "__main__"}
        code = f"from typing import *\n{definition.format(column)}\n"
        exec(f"{code}def pick(k, v): return v[list({use})].assign(g=0).set_index('g')", space)
        rows = pd.DataFrame({"a": [1], "b": [2]})
        return fm.mapreduce(rows, None, space["pick"], reduce, checkpoint=tmp_path / "saved")

    with pytest.raises(ZeroDivisionError):
        run("a", lambda k, v: 1 / 0)
    assert run("b", lambda k, v: v).to_pandas().to_dict("list") == {"g": [0], "b": [2]}
