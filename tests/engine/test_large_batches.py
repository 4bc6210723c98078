"""Long columns take other routes to their groups than short ones. All must end alike."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import framemr as fm

ROWS = 120_000
KINDS = {
    "integer": lambda n: n,
    "far apart": lambda n: (n - n.max() // 2) * 2**40,
    "float": lambda n: np.where(n % 2, -1.0, 1.0) * (n // 2) / 8,
    "short text": lambda n: n.astype(str),
    "text of many lengths": lambda n: [f"{'é' * (x % 130)}{x}" for x in n.tolist()],
    "time": lambda n: pd.to_datetime(n, unit="s"),
}


def table(kind, values):
    rng = np.random.default_rng(values)
    key = pd.Series(KINDS[kind](rng.integers(0, values, ROWS))).convert_dtypes()
    rows = {"key": key.mask(rng.random(ROWS) < 0.01), "n": range(ROWS), "x": rng.normal(size=ROWS)}
    return pd.DataFrame(rows)


def first_row_of_group(k, v):
    g = fm.groups(k)
    return v[["n"]].assign(first=v["n"].to_numpy()[g.starts][g.ids], position=g.positions)


def assert_grouped_like_pandas(found, rows):
    groups = rows.groupby("key", dropna=False, sort=False)["n"]
    found = found.to_pandas().sort_values("n")
    assert found["first"].tolist() == groups.transform("first").tolist()
    assert found["position"].tolist() == groups.cumcount().tolist()


@pytest.mark.parametrize("values", [50, 4096, 20_000, 1_000_000])
@pytest.mark.parametrize("kind", KINDS)
def test_groups_are_whole_and_in_input_order(kind, values):
    rows = table(kind, values)
    # A short input is hashed in another way than a long one, and must meet it in the same bucket.
    inputs = [rows[:300], rows[300:]]
    with fm.options(backend="serial", reducers=3):
        found = fm.mapreduce(
            inputs, map=fm.key_by("key"), reduce=first_row_of_group, vectorized_reduce=True
        )
    assert_grouped_like_pandas(found, rows)


@pytest.mark.parametrize("values", [50, 20_000, 1_000_000])
@pytest.mark.parametrize("kind", ["far apart", "float"])
def test_aggregates_agree_with_pandas(kind, values):
    rows = table(kind, values)
    totals = {"first": ("n", "first"), "size": ("n", "size"), "median": ("x", "median")}
    found = fm.mapreduce(rows, map=fm.key_by("key"), reduce=fm.aggregate(**totals)).to_pandas()
    wanted = rows.groupby("key", dropna=False, sort=False).agg(**totals)
    pd.testing.assert_frame_equal(
        found.sort_values("first")[list(totals)].reset_index(drop=True),
        wanted.reset_index(drop=True),
    )


def test_a_shuffle_of_a_few_megabytes_uses_both_workers(backend):
    rows = table("short text", 20_000)
    found = fm.mapreduce(
        rows, map=fm.key_by("key"), reduce=first_row_of_group, vectorized_reduce=True
    )
    assert found.stats["reduce"]["tasks"] == (1 if backend == "serial" else 2)
    assert_grouped_like_pandas(found, rows)


def test_text_from_many_small_frames_arrives_whole():
    rows = table("short text", 500).dropna()[:5000]
    found = fm.mapreduce(rows, map=fm.key_by("key"), reduce=lambda k, v: v.tail(2))
    wanted = rows.groupby("key").tail(2)
    assert found.schema.field("key").type in (pa.string(), pa.large_string())
    assert dict(found.to_pandas()[["n", "key"]].values) == dict(wanted[["n", "key"]].values)


@pytest.mark.parametrize("chunk_rows", [5, 100])
def test_a_column_of_many_small_frames_keeps_its_type(chunk_rows):
    one = pd.DataFrame({"c": pd.arrays.ArrowExtensionArray(pa.array([b"a"], pa.binary_view()))})
    with fm.options(backend="serial", chunk_rows=chunk_rows):
        found = fm.mapreduce(
            pd.DataFrame({"n": range(23)}), map=lambda k, v: pd.concat([one] * len(v))
        )
    assert found.schema.types == [pa.binary_view()]
    assert found.to_arrow()["c"].to_pylist() == [b"a"] * 23
