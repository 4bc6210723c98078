"""An editor's help and a type checker know every public name."""

import doctest
import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import framemr as fm

SCRIPT = """
from pathlib import Path
from typing import assert_type

import pandas as pd

import framemr as fm


def clean(k: pd.DataFrame | None, v: pd.DataFrame) -> fm.KeyVal:
    fm.increment_counter("rows", len(v))
    fm.status(fm.current_file() or "memory")
    return fm.keyval(v[["user"]], v)


def running_total(k: pd.DataFrame, v: pd.DataFrame) -> pd.DataFrame:
    g = fm.groups(k)
    return v.assign(so_far=g.by(v)["total"].cumsum(), nth=g.positions + 1)


with fm.options(backend="serial", chunk_rows=7):
    ledger = fm.mapreduce(
        "sales/*.csv", Path("ledger"), map=clean, reduce=running_total, vectorized_reduce=True,
        sort_by={"ts": "desc"}, input_format=fm.make_input_format("csv", sep=";"),
        output_format="parquet", backend_parameters={"local": {"reducers": 15}},
    )
assert_type(ledger, fm.Dataset)
assert_type(ledger.num_rows, int)
totals = fm.mapreduce([ledger], map=fm.key_by("user"), reduce=fm.aggregate(n=("qty", "sum")))
outputs = {"good": "good.csv", "bad": "bad.csv"}
routed = fm.mapreduce(totals, outputs, map=lambda k, v: fm.route(good=v))
assert_type(routed, dict[str, fm.Dataset])
parameters = {"local": {"reducers": 15}}
fm.mapreduce(totals, backend_parameters=parameters)
k, v = fm.concat([fm.from_dfs(fm.to_dfs([1, 2])), None])
print(Path(routed["good"]), totals.counters["rows"], totals.head(), fm.values(fm.keyval(v)))

# Mistakes are found: with strict checking, an ignore that is not needed is an error.
fm.mapreduce("sales", reducer=clean)  # type: ignore[call-overload]
fm.to_dfs([1], mod="append")  # type: ignore[call-arg]
totals.to_frame()  # type: ignore[attr-defined]
"""


def test_a_typical_script_passes_mypy(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    options = ["--strict", "--ignore-missing-imports", "--follow-imports=silent"]
    command = [
        sys.executable,
        "-m",
        "mypy",
        *options,
        "--cache-dir",
        tmp_path,
        tmp_path / "script.py",
    ]
    checked = subprocess.run(
        command, cwd=Path(fm.__file__).parents[1], capture_output=True, text=True
    )
    assert checked.returncode == 0, checked.stdout


@pytest.mark.parametrize("name", fm.__all__)
def test_every_public_name_has_a_docstring(name):
    thing = getattr(fm, name)
    members = vars(thing).items() if inspect.isclass(thing) else ()
    public = [m for label, m in members if not label.startswith("_") and hasattr(m, "__get__")]
    assert all(documented.__doc__ for documented in (thing, *public))


@pytest.mark.parametrize(
    "function", [fm.mapreduce, fm.keyval, fm.groups, fm.aggregate, fm.key_by, fm.to_dfs]
)
def test_the_examples_in_docstrings_hold(function):
    failed, attempted = doctest.testmod(importlib.import_module(function.__module__))
    assert attempted and not failed
