from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest

import framemr as fm
from tests.toolbox.toolbox_tables import TINY, as_files

TABLE = pa.table({"n": np.arange(150_000)})


def drawn(input, **arguments):
    return fm.sample(input, **arguments).to_arrow()["n"].to_pylist()


@pytest.mark.parametrize("size", [{"n": 1000}, {"p": 0.01}])
def test_a_seed_gives_one_sample(backend, size, tmp_path):
    with fm.options(backend="serial"):
        expected = drawn(TABLE, seed=1, **size)
    pyarrow.csv.write_csv(TABLE, tmp_path / "in.csv")
    assert drawn(as_files(TABLE, tmp_path / "in", 7), seed=1, **size) == expected
    with fm.options(chunk_rows=997, **TINY):
        assert drawn(tmp_path / "in.csv", seed=1, **size) == expected
    assert drawn(TABLE, seed=2, **size) != expected


def test_without_a_seed_samples_differ():
    assert drawn(TABLE, n=20) != drawn(TABLE, n=20)


@pytest.mark.parametrize("n", [0, 1, 70_000, 149_999, 150_000, 10**9])
def test_n_rows_come_once_each_and_in_order(n):
    with fm.options(**TINY):
        rows = drawn(TABLE, n=n, seed=n)
    assert len(rows) == min(n, len(TABLE))
    assert rows == sorted(set(rows))


def test_the_ends_of_p():
    assert drawn(TABLE, p=0) == []
    assert drawn(TABLE, p=1) == list(range(len(TABLE)))


def test_each_set_of_n_rows_is_as_likely():
    with fm.options(chunk_rows=3):
        seen = Counter(tuple(drawn(TABLE[:4], n=2, seed=seed)) for seed in range(120))
    assert len(seen) == 6
    assert sum((count - 20) ** 2 / 20 for count in seen.values()) < 20.5  # Chi-square at 0.1%.


@pytest.mark.parametrize("size", [{"n": 15_000}, {"p": 0.1}])
def test_samples_spread_evenly_and_vary_as_chance_does(size):
    samples = [np.array(drawn(TABLE, seed=seed, **size)) for seed in range(30)]
    counts = np.array([np.bincount(rows // 15_000) for rows in samples])
    assert np.abs(counts.mean(axis=0) - 1500).max() < 4 * np.sqrt(1350 / 30)
    assert 0.7 < counts.var() / 1350 < 1.3
    # No pattern repeats from one stretch of rows to the next.
    assert np.isin(samples[0] + 2**16, samples[0]).mean() < 0.1


def test_equal_rows_are_drawn_independently():
    same = pa.table({"n": np.zeros(10_000, int)})
    assert abs(len(drawn(same, p=0.5, seed=0)) - 5000) < 200


def test_skipped_lines_are_not_counted(tmp_path):
    lines = ["0,1", ",", "1,x", "2,1,surplus", ",1", "", "3,"] * 50
    (tmp_path / "in.csv").write_text("\n".join(["n,m", *lines, ""]))
    format = fm.make_input_format("csv", on_bad_lines="skip", dtype={"m": "int64"}, header=True)
    rows = fm.from_dfs(tmp_path / "in.csv", format).val
    assert len(rows) == 150
    assert drawn(tmp_path / "in.csv", input_format=format, n=100, seed=0) == drawn(
        rows, n=100, seed=0
    )


def test_keys_stay_with_their_rows():
    key, val = fm.from_dfs(fm.sample(fm.to_dfs(fm.keyval(np.arange(50), -np.arange(50))), n=5))
    assert len(key) == 5 and (key["key"] == -val["val"]).all()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, TypeError, "either n"),
        ({"n": 1, "p": 0.5}, TypeError, "either n"),
        ({"n": -1}, ValueError, "n must be a whole number"),
        ({"n": 0.5}, ValueError, "n must be a whole number"),
        ({"p": 10}, ValueError, "p is a probability"),
        ({"p": float("nan")}, ValueError, "p is a probability"),
        ({"p": "0.1"}, ValueError, "p is a probability"),
        ({"n": 1, "seed": "a"}, ValueError, "seed must be a whole number"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        fm.sample(pd.DataFrame({"n": [1]}), **arguments)
