"""Progress, the summary and its advice."""

import json
import time

import numpy as np
import pandas as pd
import pytest

import framemr as fm
from framemr.reporting import progress, stats

ROWS = pd.DataFrame({"g": [1] * 6 + [2] * 3 + [3], "n": range(10)})


def slow(k, v):
    fm.status("row \x1b[31m")
    fm.increment_counter("calls")
    time.sleep(0.15)
    return fm.keyval(v["g"], v)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(stats, "_WORTH_ADVICE_SECONDS", 0)


def test_a_short_job_says_nothing(capfd, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 600)
    fm.mapreduce(ROWS, map=slow)
    assert capfd.readouterr() == ("", "")


def test_a_long_job_is_silent_on_request(backend, capfd, impatient):
    with fm.options(chunk_rows=3, reducers=2):
        fm.mapreduce(ROWS, None, slow, lambda k, v: len(v), verbose=False)
    assert capfd.readouterr() == ("", "")


def test_a_log_gets_a_few_plain_lines_and_a_summary(capsys, impatient):
    with fm.options(backend="serial", chunk_rows=2):
        fm.mapreduce(ROWS, None, slow, lambda k, v: len(v))
    out, err = capsys.readouterr()
    assert out == "" and "\r" not in err and "\x1b" not in err
    assert err.startswith("map: ") and r"rows, row \x1b[31m" in err
    for line in ["10 rows in (3 groups), 3 out", "largest g=1 (6 rows)", "counter calls: 5"]:
        assert line in err


def test_a_terminal_gets_a_bar_that_is_wiped(capsys, impatient, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    with fm.options(backend="serial", chunk_rows=2):
        fm.mapreduce(ROWS, map=slow)
    *bars, wiped, summary = capsys.readouterr().err.split("\r")[1:]
    assert len(bars) > 1 and all("%|" in bar and "B/s" in bar for bar in bars)
    assert wiped.isspace() and summary.startswith("Finished")


def test_progress_comes_from_a_clusters_workers(cluster, capsys, impatient, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    with fm.options(backend=cluster, chunk_rows=1):
        fm.mapreduce(ROWS, map=slow)
    assert r"rows, row \x1b[31m" in capsys.readouterr().err


def test_stats_are_plain_data(backend):
    found = fm.mapreduce(ROWS, None, fm.key_by("g"), lambda k, v: len(v)).stats
    found = json.loads(json.dumps(found))
    assert [
        found[stage][rows] for stage in ("map", "reduce") for rows in ("rows_in", "rows_out")
    ] == [10, 10, 10, 3]
    assert found["largest_groups"][0] == {"key": "g=1", "rows": 6}
    assert found["advice"] == []


def test_many_small_groups_bring_the_advice_to_vectorize(impatient):
    rows = pd.DataFrame({"g": np.arange(11_000)})
    with fm.options(backend="serial"):
        result = fm.mapreduce(rows, None, fm.key_by("g"), lambda k, v: len(v), verbose=False)
    assert "vectorized_reduce=True" in str(result.stats)
