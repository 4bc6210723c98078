"""Modules in a folder without __init__.py are the user's code too."""

import importlib
import sys

import pandas as pd
import pytest

import framemr as fm

NUMBERS = pd.DataFrame({"n": [1]})


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "plain_folder").mkdir()
    (tmp_path / "plain_folder" / "rules.py").write_text("RATE = 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("plain_folder.rules")
    yield sys.modules["plain_folder"]
    del sys.modules["plain_folder.rules"], sys.modules["plain_folder"]


def test_workers_see_them_as_they_are(folder):
    for rate in (2, 3):
        folder.rules.RATE = rate
        with fm.options(executor="processes"):
            result = fm.mapreduce(NUMBERS, map=lambda k, v: v * folder.rules.RATE)
        assert result.to_pandas()["n"].tolist() == [rate]


def test_a_change_to_them_is_not_resumed_over(folder, tmp_path):
    def job(reduce):
        return fm.mapreduce(
            NUMBERS,
            map=lambda k, v: fm.keyval(0, v * folder.rules.RATE),
            reduce=reduce,
            checkpoint=tmp_path / "checkpoint",
        )

    with pytest.raises(ZeroDivisionError):
        job(lambda k, v: 1 / 0)
    folder.rules.RATE = 2
    assert job(lambda k, v: v).to_pandas()["n"].tolist() == [2]
