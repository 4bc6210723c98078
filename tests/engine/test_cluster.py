"""What is particular to a Dask cluster. The `backend` fixture covers the rest."""

import importlib
import os
import signal
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest
from test_faults import is_first_time

import framemr as fm

ROWS = pd.DataFrame({"n": np.arange(4000)})


def where(**settings):
    with fm.options(**settings):
        return set(fm.mapreduce(ROWS, map=lambda k, v: os.getpid()).to_pandas()["val"])


def test_a_client_an_address_and_the_active_client_all_mean_the_cluster(cluster):
    from distributed import Client

    workers = set(cluster.run(os.getpid).values())
    assert where(backend=cluster) <= workers
    assert where(backend=cluster.scheduler.address) <= workers
    with Client(cluster.scheduler.address):
        assert where() <= workers
        assert where(backend="distributed") <= workers
        assert where(backend="serial") == {os.getpid()}
    assert where() == {os.getpid()}


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r"framemr\[distributed\]"):
        where(backend="distributed")


@pytest.mark.parametrize(
    ("stage", "reducers", "seed"),
    [
        *(("map", 6, None), ("reduce", 6, None), ("reduce", 1, None), ("reduce", 6, 0)),
        *(("reduce", None, None), ("reduce", None, 0)),
    ],
)
def test_a_lost_worker_changes_nothing(stage, reducers, seed, cluster, tmp_path):
    pad = "x" * (1 if reducers else 1000)  # Enough for several reduce tasks by default.

    def count(role, v):
        fm.increment_counter(role, len(v))
        # Late in the stage, when other tasks have finished.
        late = reducers == 1 or not is_first_time(tmp_path / role)
        if role == stage and late and is_first_time(tmp_path / "died"):
            time.sleep(0.3)
            os.kill(os.getpid(), signal.SIGKILL)

    def draw_keys(k, v):
        count("map", v)
        return fm.keyval(np.random.default_rng(seed).integers(0, 500, len(v)), v.assign(pad=pad))

    def keep(k, v):
        count("reduce", v)
        return fm.keyval(k, v)

    with fm.options(backend=cluster, reducers=reducers):
        result = fm.mapreduce(ROWS, None, draw_keys, keep, vectorized_reduce=True, verbose=False)
    cluster.wait_for_workers(2)
    assert (tmp_path / "died").exists()
    assert (result.stats["reduce"]["tasks"] > 1) == (reducers != 1)
    assert sorted(result.to_pandas()["n"]) == ROWS["n"].tolist()
    assert result.counters == {"map": 4000, "reduce": 4000}


def test_a_module_that_workers_lack_is_named_before_any_work(cluster, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("def first(k, v):\n    return v.head(1)\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("only_here")

    def mark(k, v):
        (tmp_path / "mapped").touch()
        return fm.keyval(v, v)

    with (
        fm.options(backend=cluster),
        pytest.raises(fm.WorkerError, match=r"'only_here'.*upload_file"),
    ):
        fm.mapreduce(ROWS, None, mark, module.first)
    assert not (tmp_path / "mapped").exists()
    del sys.modules["only_here"]


@pytest.mark.parametrize("role", ["input", "output", "temp_dir", "checkpoint"])
def test_a_place_that_workers_cannot_see_is_named(role, cluster, tmp_path):
    # Each process has a memory file system of its own.
    private = f"memory://{tmp_path.name}"
    input = fm.to_dfs(ROWS, private) if role == "input" else ROWS
    arguments = {role: private} if role in ("output", "checkpoint") else {}
    settings = {"temp_dir": private} if role == "temp_dir" else {}
    with (
        fm.options(backend=cluster, **settings),
        pytest.raises(fm.WorkerError, match=f"cannot see the {role}.*share"),
    ):
        fm.mapreduce(input, **arguments)


class Traced:
    """Leaves a line in a file whenever a process unpickles it."""

    def __init__(self, log):
        self.log = log

    def __setstate__(self, state):
        vars(self).update(state)
        with open(self.log, "a") as log:
            log.write(f"{os.getpid()}\n")


def test_captured_values_arrive_once_per_worker_and_tasks_have_names(cluster, tmp_path):
    from distributed import get_task_stream

    traced = Traced(tmp_path / "log")
    with fm.options(backend=cluster, reducers=12), get_task_stream(cluster) as stream:
        fm.mapreduce(ROWS, None, fm.key_by("n"), lambda k, v: traced and v, vectorized_reduce=True)
    arrivals = (tmp_path / "log").read_text().split()
    # Once with the stage, and once as the copy for the worker's thread.
    assert max(map(arrivals.count, arrivals)) <= 2
    names = [str(task["key"]) for task in stream.data]
    assert sum("framemr-reduce" in name for name in names) == 12
    assert any("framemr-map" in name for name in names)


def test_ctrl_c_stops_the_tasks_and_leaves_the_cluster_usable(cluster, tmp_path):
    def slow(k, v):
        with open(tmp_path / "calls", "a") as calls:
            calls.write("x")
        time.sleep(0.1)
        return v

    def interrupt():
        while not (tmp_path / "calls").exists():
            time.sleep(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with fm.options(backend=cluster, chunk_rows=1), pytest.raises(KeyboardInterrupt):
        fm.mapreduce(ROWS, tmp_path / "out", slow)
    assert where(backend=cluster)
    assert len((tmp_path / "calls").read_text()) < 200
    assert os.listdir(tmp_path) == ["calls"]


def test_a_job_on_s3_keeps_its_credentials_to_itself(cluster, s3, caplog):
    caplog.set_level("DEBUG", "framemr")
    settings = {"storage_options": s3.storage_options, "temp_dir": f"{s3.url}/tmp", "reducers": 3}
    with fm.options(backend=cluster, **settings):
        stored = fm.to_dfs(ROWS, f"{s3.url}/in", "parquet")
        keyed = fm.mapreduce(
            f"{s3.url}/in", map=lambda k, v: fm.keyval((v["n"] % 7).rename("g"), v)
        )
        sums = fm.mapreduce(keyed, f"{s3.url}/out", reduce=fm.aggregate(n=("n", "sum")))
        with pytest.raises(ZeroDivisionError) as caught:
            fm.mapreduce(stored, map=lambda k, v: 1 / 0)
    assert (
        sums.to_pandas().set_index("g")["n"].to_dict()
        == ROWS.groupby(ROWS["n"] % 7)["n"].sum().to_dict()
    )
    logs = cluster.get_worker_logs(), cluster.get_scheduler_logs(), cluster.get_events()
    said = repr((logs, caplog.text, caught.value, caught.value.__notes__, sums, sums.stats))
    assert s3.storage_options["secret"] not in said
