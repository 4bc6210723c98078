"""Scatter and gather, and what all helpers that rearrange rows have in common."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import framemr as fm
from tests.toolbox.toolbox_tables import TINY, as_files

HELPERS = {
    "equijoin": lambda input, *output, **common: fm.equijoin(
        input, pd.DataFrame({"n": range(10)}), *output, on="n", **common
    ),
    "sort": partial(fm.sort, by="n"),
    "top": partial(fm.sort, by="n", limit=10),
    "distinct": fm.distinct,
    "sample": partial(fm.sample, n=10),
    "scatter": partial(fm.scatter, parts=2),
    "gather": fm.gather,
}


@pytest.fixture(params=HELPERS)
def helper(request):
    """Each keeps all of a few rows with different n."""
    return HELPERS[request.param]


def numbers(*cells):
    return pa.table({"n": pa.array(cells, pa.int64())})


def parts_of(folder):
    return [pq.read_table(part)["n"].to_numpy() for part in sorted(folder.glob("*.parquet"))]


@pytest.mark.parametrize(("rows", "parts"), [(100, 1), (100, 7), (3, 5), (120_000, 3)])
def test_scatter_makes_even_parts_in_order(rows, parts, tmp_path):
    n = np.arange(rows)
    table = pa.table({"n": n, "text": np.where(n < rows // 10, "x" * 200, "")})
    with fm.options(reducers=2, **TINY):
        inputs = [table[:1], as_files(table[1:], tmp_path / "in", 2)]
        fm.scatter(inputs, tmp_path / "out", parts=parts, output_format="parquet")
    found = parts_of(tmp_path / "out")
    assert len(found) == min(parts, rows)
    assert np.ptp([len(part) for part in found]) <= 1
    assert np.array_equal(np.concatenate(found), n)


def test_scatter_takes_a_few_wide_rows_among_many_narrow_ones():
    wide = pa.table({"n": range(100), "text": pa.repeat("x" * 400_000, 100)})
    with fm.options(**TINY):
        found = fm.scatter([wide, numbers(*range(100, 20_000))], parts=2).to_arrow()
    assert found["n"].to_pylist() == list(range(20_000))


def test_scatter_defaults_to_a_part_for_each_worker(tmp_path):
    with fm.options(backend="local", workers=3):
        fm.scatter(numbers(*range(10)), tmp_path / "out", output_format="parquet")
    assert len(parts_of(tmp_path / "out")) == 3


def test_gather_makes_one_part_in_order(backend, tmp_path):
    table = pa.table({"n": np.arange(200_000)})
    with fm.options(**TINY):
        fm.gather(as_files(table, tmp_path / "in", 60), tmp_path / "out", output_format="parquet")
    (part,) = parts_of(tmp_path / "out")
    assert np.array_equal(part, table["n"])


def test_scatter_and_gather_keep_keys_and_values():
    values = pd.DataFrame({"k": [3, 2, 1], "size": pd.Categorical(["s", None, "s"], ["s", "l"])})
    pair = fm.keyval(pd.DataFrame({"k": ["a", "b", "c"]}), values)
    key, val = fm.from_dfs(fm.gather(fm.scatter(fm.to_dfs(pair), parts=3)))
    pd.testing.assert_frame_equal(key, pair.key)
    pd.testing.assert_frame_equal(val, values)


@pytest.mark.parametrize("parts", [0, 1.5, "2"])
def test_bad_parts(parts):
    with pytest.raises(ValueError, match="parts must be a whole number"):
        fm.scatter(numbers(1), parts=parts)


def test_an_existing_output_is_refused_before_the_input_is_read(helper, tmp_path):
    (tmp_path / "broken.parquet").write_text("no Parquet")
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(FileExistsError):
        helper(tmp_path / "broken.parquet", tmp_path / "out.csv")


def test_the_output_may_be_the_input(backend, helper, tmp_path):
    folder = as_files(numbers(3, 1, 2), tmp_path / "data", 3)
    helper(folder, folder, mode="overwrite", output_format="parquet")
    assert sorted(np.concatenate(parts_of(folder))) == [1, 2, 3]


def test_append_new_works_on_the_new_files_alone(helper, tmp_path):
    folder = as_files(numbers(3, 1), tmp_path / "in", 2)
    load = partial(helper, folder, tmp_path / "out", mode="append_new")
    assert load().num_rows == 2
    pq.write_table(numbers(2, 4), folder / "later.parquet")
    assert sorted(load().to_pandas()["n"]) == sorted(load().to_pandas()["n"]) == [1, 2, 3, 4]


@pytest.mark.parametrize("name", ["sort", "top", "distinct", "scatter"])
def test_a_checkpoint_spares_the_map_stage(name, tmp_path):
    run = partial(
        HELPERS[name], as_files(numbers(3, 1000, 2), tmp_path / "in", 3), checkpoint=tmp_path / "c"
    )
    too_narrow = fm.make_output_format("parquet", schema=pa.schema({"n": pa.int8()}))
    with pytest.raises(fm.SchemaError):
        run(output_format=too_narrow)
    result = run()
    assert result.stats["map"]["resumed_tasks"]
    assert sorted(result.to_pandas()["n"]) == [2, 3, 1000]


def test_an_input_without_rows_or_columns(helper):
    assert helper(fm.mapreduce(numbers(1), map=lambda k, v: None)).num_rows == 0


def test_an_empty_input_keeps_its_columns(helper, tmp_path):
    empty = pa.schema({"text": pa.string(), "n": pa.int64()}).empty_table()
    for input in (empty, as_files(empty, tmp_path / "in", 1)):
        assert helper(input).to_arrow().equals(empty)
