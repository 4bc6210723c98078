"""Closures reach every backend, and exceptions come back."""

import decimal
import hashlib
import importlib
import os
import random
import sys
import threading
import traceback

import numpy as np
import pandas as pd
import psutil
import pytest

import framemr as fm

ROWS = pd.DataFrame({"n": range(12), "g": [0, 1, 2] * 4})


def column(dataset, name):
    return dataset.to_pandas()[name].tolist()


def test_captured_values_are_copies(backend):
    seen, factor = [], np.array([3])

    def triple(k, v):
        seen.append(len(v))
        return v["n"] * factor[0]

    assert column(fm.mapreduce(ROWS, map=triple), "n") == [3 * n for n in range(12)]
    assert seen == []


def test_the_callers_rounding_holds_everywhere(backend):
    def rounded(k, v):
        return [decimal.Decimal("2.665").quantize(decimal.Decimal("0.01"))]

    with decimal.localcontext(rounding=decimal.ROUND_HALF_UP), fm.options(reducers=3):
        result = fm.mapreduce(ROWS, None, fm.key_by("n"), rounded)
    assert set(column(result, "val")) == {decimal.Decimal("2.67")}


@pytest.mark.parametrize("draw", [random.random, np.random.rand])
def test_workers_do_not_repeat_each_others_random_numbers(draw, backend):
    with fm.options(reducers=3):
        jobs = [fm.mapreduce(ROWS, None, fm.key_by("n"), lambda k, v: draw()) for _ in range(2)]
    assert len({number for job in jobs for number in column(job, "val")}) == 24


LEAST = 10


def test_a_query_finds_a_global(backend):
    assert column(fm.mapreduce(ROWS, map=lambda k, v: v.query("n >= @LEAST")), "n") == [10, 11]


ANNOTATED = """
    import abc, functools
    from collections.abc import Callable
    from dataclasses import dataclass
    from typing import TYPE_CHECKING, Literal, NamedTuple, TypedDict, get_args
    if TYPE_CHECKING:
        from pandas import DataFrame
    type Rows = DataFrame | list[Rows]
    type Tree[T] = list[Tree[T]] | T
    type Factors = Literal[2]
    @dataclass
    class Rule[T]:
        factor: T
        examples: DataFrame | None = None
    class Offset(NamedTuple):
        n: int
    class Columns(TypedDict):
        n: Tree[int]
    class Model(abc.ABC):
        def score(self, v: int) -> int: ...
    class Wrapper:
        offset = Offset(0)
    wrapper = functools.update_wrapper(Wrapper(), Model.score)
    def call[**P, R](f: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        return f(*args, **kwargs)
    def scaled[T: DataFrame](v: T, factor: int) -> T:
        return v[list(Columns.__annotations__)] * factor + wrapper.offset.n
    def double(k: DataFrame | None, v: Rows) -> Rows:
        rule = Rule(*get_args(Factors.__value__))
        return call(scaled, v, rule.factor).assign(rule=[rule] * len(v))
"""
LAZY = """
    lazy import fractions, not_installed, xml.dom.minidom
    lazy from math import floor
    UNSET = sentinel("UNSET")
    def double(k, v, factor=UNSET):
        two = xml.dom.minidom.Node.ATTRIBUTE_NODE
        return v * (floor(fractions.Fraction(5, two)) if factor is UNSET else not_installed.n)
"""
NEEDS_3_15 = pytest.mark.skipif(sys.version_info < (3, 15), reason="needs Python 3.15")


@pytest.mark.parametrize(
    "code", [ANNOTATED, pytest.param(LAZY, marks=NEEDS_3_15)], ids=["annotated", "lazy"]
)
def test_what_python_evaluates_late_travels_and_is_checkpointed(code, cluster, start_script):
    script = start_script(f"""{code}
    import logging, sys, pandas as pd, framemr as fm
    logging.getLogger("framemr").addHandler(logging.StreamHandler(sys.stdout))
    address = {cluster.scheduler.address!r}
    for backend, executor in ("local", "processes"), ("local", "threads"), (address, None):
        with fm.options(backend=backend, executor=executor):
            result = fm.mapreduce(pd.DataFrame({{"n": [1, 2]}}), map=double, checkpoint="saved")
        print(result.to_pandas()["n"].tolist())
    """)
    printed, errors = script.communicate()
    assert printed.splitlines() == ["[2, 4]"] * 3, errors


@pytest.mark.parametrize("settings", ["executor='processes'", "backend='distributed'"])
def test_a_script_needs_no_guard_and_leaves_nothing(settings, start_script, tmp_path):
    script = start_script(f"""
        import os, pandas as pd, psutil, framemr as fm
        print("started", flush=True)
        class Scale:
            by = 10
        fm.options({settings}, reducers=2)
        result = fm.mapreduce(
            pd.DataFrame({{"n": [1, 2, 1]}}),
            map=lambda k, v: fm.keyval(v["n"], v["n"].rename("m") * Scale.by),
            reduce=lambda k, v: {{"m": v["m"].sum(), "pid": os.getpid()}},
            verbose=False,
        ).to_pandas()
        print(result["m"].tolist(), os.getpid() in set(result["pid"]))
        print(*(child.pid for child in psutil.Process().children(recursive=True)))
    """)
    out, err = script.communicate(timeout=200)
    *lines, children = out.splitlines()
    assert (lines, err, script.returncode) == (["started", "[20, 20] False"], "", 0)
    assert not still_running(map(int, children.split()))
    assert not list((tmp_path / "tmp").glob("framemr*"))


def still_running(pids):
    processes = [psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)]
    _, alive = psutil.wait_procs(processes, timeout=5)
    return [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize("imported", ["above", "inside"])
def test_a_warm_worker_sees_the_callers_modules_folder_and_environment(
    imported, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    name = f"rates_{imported}"
    for rate in (2, 30):
        (tmp_path / f"{name}.py").write_text(f"RATE = {rate}\ndef rate():\n    return RATE\n")
        importlib.invalidate_caches()
        module = importlib.reload(importlib.import_module(name))
        (tmp_path / str(rate)).mkdir()
        monkeypatch.chdir(tmp_path / str(rate))
        monkeypatch.setenv("FRAMEMR_TEST_RATE", str(rate))
        module = module if imported == "above" else None

        def look(k, v, module=module):
            rate = (module or importlib.import_module(name)).rate()
            return {
                "seen": f"{rate} {os.path.basename(os.getcwd())} {os.environ['FRAMEMR_TEST_RATE']}"
            }

        with fm.options(executor="processes", workers=2):
            assert column(fm.mapreduce(ROWS, map=look), "seen") == [f"{rate} {rate} {rate}"]
    del sys.modules[name]


def test_the_pool_is_reused_by_all_tasks_and_jobs():
    def pids():
        job = fm.mapreduce(ROWS, None, fm.key_by("n"), lambda k, v: os.getpid())
        return set(column(job, "val"))

    with fm.options(executor="processes", workers=2, reducers=6):
        assert len(pids() | pids() | pids()) <= 2


def busy(k, v):
    sum(range(5000 * len(v)))
    return {"pid": os.getpid()}


def test_a_slow_function_moves_to_processes_and_a_fast_one_stays():
    rows = pd.DataFrame({"n": range(60_000)})
    with fm.options(workers=2):
        fast = fm.mapreduce(rows, map=lambda k, v: {"pid": os.getpid()})
        slow = fm.mapreduce(rows, map=busy, verbose=False)
    assert set(column(fast, "pid")) == {os.getpid()}
    assert set(column(slow, "pid")) - {os.getpid()}


def test_a_slow_function_moves_even_if_other_threads_fill_the_cores():
    done = threading.Event()

    def spin():
        data = bytes(1 << 24)
        while not done.is_set():
            hashlib.sha256(data)

    threading.Thread(target=spin).start()
    try:
        with fm.options(workers=2):
            slow = fm.mapreduce(pd.DataFrame({"n": range(60_000)}), map=busy, verbose=False)
    finally:
        done.set()
    assert set(column(slow, "pid")) - {os.getpid()}


class Refused(Exception):
    def __init__(self, order, *, why):
        super().__init__(f"order {order}: {why}")
        self.order = order


def test_an_exception_keeps_its_type_traceback_and_cause(backend, tmp_path):
    ROWS.to_csv(tmp_path / "in.csv", index=False)

    def refuse(k, v):
        try:
            v["absent"]
        except KeyError as error:
            raise Refused(7, why="late") from error

    with pytest.raises(Refused, match="order 7: late") as caught:
        fm.mapreduce(tmp_path / "in.csv", tmp_path / "out", refuse)
    assert caught.value.order == 7
    assert isinstance(caught.value.__cause__, KeyError)
    assert traceback.extract_tb(caught.value.__traceback__)[-1].name == "refuse"
    assert caught.value.__notes__ == [f"Raised in the map of {tmp_path / 'in.csv'}."]
    assert os.listdir(tmp_path) == ["in.csv"]


@pytest.mark.parametrize("role", ["reduce", "combine"])
@pytest.mark.parametrize("reducers", [1, 3])
def test_an_exception_names_the_stage_and_the_key(role, reducers, backend):
    def divide(k, v):
        return {"n": 1 // (int(k["g"].iloc[0]) - 2)}

    functions = {"reduce": lambda k, v: v, role: divide}
    with fm.options(reducers=reducers), pytest.raises(ZeroDivisionError) as caught:
        fm.mapreduce(ROWS, map=fm.key_by("g"), **functions)
    assert caught.value.__notes__ == [f"Raised in the {role} of key g=2."]


def test_an_exception_that_cannot_be_pickled_keeps_its_type_and_message(backend):
    def fail(k, v):
        error = ValueError("no good")
        error.lock = threading.Lock()
        raise error

    with pytest.raises(ValueError, match="no good"):
        fm.mapreduce(ROWS, map=fail)


@pytest.fixture
def small_files(tmp_path):
    for number in range(200):
        pd.DataFrame({"n": [number] * 2}).to_parquet(tmp_path / f"{number}.parquet")
    return tmp_path


def test_small_files_share_calls_but_keep_their_names(small_files, backend):
    sizes = fm.mapreduce(small_files, map=lambda k, v: v.assign(size=len(v))).to_pandas()
    assert sizes["n"].tolist() == [number // 2 for number in range(400)]
    assert sizes["size"].max() > 2

    def name(k, v):
        fm.increment_counter("rows", len(v))
        return v.assign(file=os.path.basename(fm.current_file()))

    named = fm.mapreduce(small_files, map=name)
    assert column(named, "file") == [f"{number // 2}.parquet" for number in range(400)]
    assert named.counters == {"rows": 400}

    with pytest.raises(ZeroDivisionError) as caught:
        fm.mapreduce(small_files, map=lambda k, v: [1 // (n - 77) for n in v["n"].tolist()])
    assert caught.value.__notes__ == [f"Raised in the map of {small_files / '77.parquet'}."]
