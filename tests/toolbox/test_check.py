import os
import time

import numpy as np
import pandas as pd
import pytest

import framemr as fm

rng = np.random.default_rng(0)
SALES = pd.DataFrame(
    {
        "user": rng.choice(["ann", "bo", "cy", "di", None], 300, p=[0.4, 0.3, 0.2, 0.05, 0.05]),
        "qty": rng.integers(1, 9, 300),
        "price": rng.normal(20, 5, 300),
        "ts": rng.permutation(300),
    }
)
BY_USER = fm.key_by("user")


def prices(k, v):
    return fm.keyval(v[["user"]], v[["price"]])


def ones(k, v):
    return fm.keyval(v[["user"]], 1)


def total(k, v):
    return v.sum()


def numbering():
    numbers = iter(range(10**9))
    return fm.per_record(lambda _, row: [(next(numbers), row.qty)])


def mean_per_key(user, values):
    yield user, sum(values) / len(values)


CHUNK, GROUPS, COMBINER, AGAIN = "depends on its chunk", "mixes groups", "combiner changes", "again"
MISTAKES = {
    "centring": (CHUNK, {"map": lambda k, v: v.assign(price=v.price - v.price.mean())}),
    "head": (CHUNK, {"map": lambda k, v: v.head(3)}),
    "duplicates": (CHUNK, {"map": lambda k, v: v.drop_duplicates("user")}),
    "shift": (CHUNK, {"map": lambda k, v: v.assign(before=v.price.shift())}),
    "index": (CHUNK, {"map": lambda k, v: v.assign(row=v.index)}),
    "codes": (CHUNK, {"map": lambda k, v: v.assign(code=pd.factorize(v.user)[0])}),
    "dummies": (CHUNK, {"map": lambda k, v: pd.get_dummies(v.user)}),
    "groupby without a reduce": (CHUNK, {"map": lambda k, v: v.groupby("user").qty.sum()}),
    "needs two rows": (CHUNK, {"map": lambda k, v: v[: len(v) + 0 * v.qty.iloc[1]]}),
    "state": (CHUNK, {"map": numbering()}),
    "mean in the map": (
        CHUNK,
        {"map": lambda k, v: v.groupby("user").price.mean(), "reduce": lambda k, v: v.mean()},
    ),
    "sort in the map": (
        CHUNK,
        {
            "map": lambda k, v: prices(k, v.sort_values("ts")),
            "reduce": lambda k, v: v.head(1),
        },
    ),
    "routed": (
        CHUNK,
        {
            "map": lambda k, v: fm.route(all=v, dear=v[v.price > v.price.median()]),
            "output": {"all": "all.csv", "dear": "dear.csv"},
        },
    ),
    "mean of means": (COMBINER, {"map": prices, "reduce": lambda k, v: v.mean(), "combine": True}),
    "median": (COMBINER, {"map": prices, "reduce": lambda k, v: v.median(), "combine": True}),
    "len": (COMBINER, {"map": ones, "reduce": lambda k, v: len(v), "combine": True}),
    "len twice": (COMBINER, {"map": ones, "reduce": total, "combine": lambda k, v: len(v)}),
    "squares": (COMBINER, {"map": prices, "reduce": lambda k, v: (v**2).sum(), "combine": True}),
    "threshold": (
        COMBINER,
        {"map": ones, "reduce": lambda k, v: v.sum() if v.val.sum() > 5 else None, "combine": True},
    ),
    "per_key": (COMBINER, {"map": prices, "reduce": fm.per_key(mean_per_key), "combine": True}),
    "vectorized mean": (
        COMBINER,
        {
            "map": prices,
            "reduce": lambda k, v: fm.groups(k).by(v).mean(),
            "vectorized_reduce": True,
            "combine": True,
        },
    ),
    "cumsum": (
        GROUPS,
        {
            "map": BY_USER,
            "reduce": lambda k, v: v.assign(so_far=v.qty.cumsum()),
            "vectorized_reduce": True,
        },
    ),
    "one total for all": (
        GROUPS,
        {
            "map": prices,
            "reduce": lambda k, v: fm.keyval(fm.groups(k).keys, v.price.sum()),
            "vectorized_reduce": True,
        },
    ),
    "random map": (AGAIN, {"map": lambda k, v: v.sample(frac=0.5)}),
    "clock in reduce": (AGAIN, {"map": ones, "reduce": lambda k, v: time.time_ns()}),
}
SOUND = {
    "identity": {},
    "filter": {"map": lambda k, v: v[v.qty > 7].assign(cost=lambda d: d.qty * d.price)},
    "no rows": {"map": lambda k, v: None, "reduce": total},
    "reordering": {"map": lambda k, v: pd.concat([v, v.assign(qty=0)]).sort_values("ts")},
    "float sum": {"map": prices, "reduce": total, "combine": True, "in_memory_combine": True},
    "single floats": {
        "map": lambda k, v: prices(k, v.astype({"price": "float32"})),
        "reduce": total,
        "combine": True,
    },
    "sum that cancels": {
        "map": lambda k, v: fm.keyval(0, v.price - SALES.price.mean()),
        "reduce": total,
        "combine": True,
    },
    "sum in the map": {"map": lambda k, v: v.groupby("user").price.sum(), "reduce": total},
    "matrices in cells": {
        "map": lambda k, v: fm.keyval(0, [v[["qty", "price"]].to_numpy().T @ v[["price"]].values]),
        "reduce": lambda k, v: [sum(v.val)],
        "combine": True,
    },
    "sets in cells": {
        "map": lambda k, v: fm.keyval(v[["user"]], [{qty} for qty in v.qty]),
        "reduce": lambda k, v: [set().union(*v.val)],
        "combine": True,
    },
    "mean": {"map": prices, "reduce": lambda k, v: v.mean()},
    "aggregate": {"map": BY_USER, "reduce": fm.aggregate(m=("price", "mean"), n=("qty", "size"))},
    "latest": {"map": BY_USER, "reduce": lambda k, v: v.tail(1), "sort_by": "ts", "combine": True},
    "running total": {
        "map": BY_USER,
        "reduce": lambda k, v: v.assign(so_far=fm.groups(k).by(v).price.cumsum()),
        "vectorized_reduce": True,
    },
    "one group": {
        "map": fm.per_record(lambda _, row: [(None, row.qty)]),
        "reduce": fm.per_key(lambda key, values: [(key, sum(values))]),
        "combine": True,
    },
    "routed reduce": {
        "map": BY_USER,
        "reduce": lambda k, v: fm.route(first=v.head(1), rest=v[1:]),
        "output": {"first": "first.csv", "rest": "rest"},
    },
}


@pytest.fixture(autouse=True)
def nothing_is_written(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("empty"))
    yield
    assert os.listdir() == []


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_caught_and_named(name):
    finding, job = MISTAKES[name]
    with pytest.raises(fm.CheckError, match=rf"\A.*{finding}(?s:.*)Likely cause"):
        fm.check(SALES, **job)


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_job_passes(name, capsys):
    fm.check(SALES, **SOUND[name])
    assert "no fault on 300 rows" in capsys.readouterr().err


def test_the_error_shows_the_rows_that_differ():
    rows = pd.DataFrame({"user": ["a", "b", "a", "a"], "price": [1.0, 7.0, 2.0, 6.0]})
    with pytest.raises(fm.CheckError) as caught:
        fm.check(rows, prices, lambda k, v: v.mean(), combine=True)
    assert str(caught.value).splitlines()[1:5] == [
        "Expected but not found: 1 of 2",
        "  user='a', price=3.0",
        "Found but not expected: 1 of 2",
        "  user='a', price=2.5",
    ]


@pytest.mark.parametrize("scale", [1e-15, 1e15])
def test_the_tolerance_follows_the_data(scale):
    rows = SALES.assign(price=SALES.price * scale)
    fm.check(rows, prices, total, combine=True, verbose=False)
    with pytest.raises(fm.CheckError):
        fm.check(rows, prices, lambda k, v: v.mean(), combine=True)


def test_a_plain_bug_keeps_its_type():
    with pytest.raises(AttributeError, match="cost"):
        fm.check(SALES, map=lambda k, v: v.cost)
    with pytest.raises(AttributeError, match="cost"):
        fm.check(SALES, map=BY_USER, reduce=lambda k, v: v.cost)
    with pytest.raises(fm.KeyValError, match="no keys"):
        fm.check(SALES, reduce=total)
    with pytest.raises(ValueError, match="combine needs a reduce"):
        fm.check(SALES, combine=True)
    with pytest.raises(ValueError, match="no rows"):
        fm.check(SALES[:0])


def test_the_sample_is_small_and_comes_from_all_over_the_input(tmp_path, capsys):
    for day in range(30):
        SALES.to_csv(tmp_path / f"{day}.csv", index=False)
    log = tmp_path / "_calls"

    def logged(k, v):
        with open(log, "a") as file:
            print(os.path.basename(fm.current_file()), len(v), file=file)
        return v

    fm.check(tmp_path, logged, rows=80, verbose=False, output="out.csv", checkpoint="saved")
    calls = pd.read_csv(log, sep=" ", names=["file", "rows"]).groupby("file").rows.max()
    assert calls.sum() == 80 and {"0.csv", "29.csv"} < set(calls.index)
    assert capsys.readouterr().err == ""


def test_bad_lines_are_not_stored(tmp_path):
    (tmp_path / "in.csv").write_text("a,b\n1,2\n3,4,5\n6,7\n")
    format = fm.make_input_format("csv", on_bad_lines="bad.csv")
    fm.check(tmp_path / "in.csv", lambda k, v: v + 1, input_format=format)


def test_it_says_when_the_sample_could_not_tell(capsys):
    fm.check(SALES, fm.key_by("ts"), lambda k, v: v[["price"]].mean())
    assert "No key had three rows" in capsys.readouterr().err


def test_the_settings_neither_matter_nor_change(backend):
    with fm.options(chunk_rows=1) as before:
        with pytest.raises(fm.CheckError):
            fm.check(SALES, map=lambda k, v: v.head(1))
        with fm.options() as after:
            assert after == before
