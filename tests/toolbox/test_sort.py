import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import framemr as fm
from tests.toolbox.toolbox_tables import KINDS_OF_COLUMN, TINY, as_files, column, rows_of, sql


def sorted_by_duckdb(table, by, limit=None):
    """Column n holds the input order."""
    terms = ", ".join(f"{name} {direction} NULLS LAST" for name, direction in by.items())
    return sql(f"SELECT * FROM t ORDER BY {terms}, n", t=table).slice(0, limit)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS_OF_COLUMN)
def test_random_sorts_agree_with_duckdb(kind, seed, tmp_path):
    random = np.random.default_rng([seed, list(KINDS_OF_COLUMN).index(kind)])
    rows = random.choice([0, 1, 40, 300], p=[0.1, 0.1, 0.3, 0.5])
    kinds = {"a": kind, "b": random.choice(list(KINDS_OF_COLUMN))}
    columns = {name: column(random, own, rows) for name, own in kinds.items()}
    table = pa.table({**columns, "n": np.arange(rows)})
    by = {name: random.choice(["asc", "desc"]) for name in ["a", "b"][: random.integers(1, 3)]}
    limit = None if seed else int(random.choice([0, 1, 25, 1000]))
    with fm.options(chunk_rows=int(random.choice([37, 1000])), reducers=int(random.choice([1, 3]))):
        result = fm.sort(
            as_files(table, tmp_path / "in", random.integers(1, 4)), by=by, limit=limit
        )
    assert result.schema.names == table.column_names
    assert rows_of(result.to_arrow()) == rows_of(sorted_by_duckdb(table, by, limit))


@pytest.mark.parametrize("limit", [None, 10, 70_001, 10**9])
@pytest.mark.parametrize("pattern", ["random", "skewed", "periodic", "falling"])
def test_beyond_the_memory_limit(pattern, limit):
    random, n = np.random.default_rng(0), np.arange(150_000)
    keys = {
        "random": random.random(len(n)),
        "skewed": pa.array(random.geometric(0.7, len(n)), mask=random.random(len(n)) < 0.3),
        "periodic": n % 1024,
        "falling": -n,
    }
    table = pa.table({"a": keys[pattern], "n": n})
    with fm.options(**TINY):
        result = fm.sort(table, by="a", limit=limit)
    assert result.to_arrow().equals(sorted_by_duckdb(table, {"a": "asc"}, limit))
    assert result.stats["reduce"]["rows_in"] < 1.2 * (limit or len(n)) + 100


def test_equal_rows_need_not_fit_in_memory():
    n = np.arange(40_000)
    table = pa.table({"a": n == 5, "n": n, "text": pa.repeat("x" * 1000, len(n))})
    with fm.options(**TINY):
        found = fm.sort(table, by="a").to_arrow()["n"]
    assert found.to_pylist() == [*np.delete(n, 5), 5]


def test_wide_rows_that_sort_together_need_not_fit_in_memory():
    n = np.random.default_rng(0).permutation(20_000)
    table = pa.table({"n": n, "text": ["x" * 400_000 if row < 100 else "" for row in n]})
    with fm.options(**TINY):
        assert fm.sort(table, by="n").to_arrow()["n"].to_pylist() == sorted(n)


def test_the_order_runs_through_the_parts(backend, tmp_path):
    frame = pd.DataFrame({"a": np.random.default_rng(0).permutation(500)})
    frame.to_csv(tmp_path / "in.csv", index=False)
    with fm.options(reducers=12):
        fm.sort(tmp_path / "in.csv", tmp_path / "out", by={"a": "desc"}, output_format="parquet")
        fm.sort(tmp_path / "in.csv", tmp_path / "out.csv", by="a")
    parts = [pq.read_table(part)["a"] for part in sorted(tmp_path.glob("out/*.parquet"))]
    assert len(parts) == 12
    assert np.concatenate(parts).tolist() == list(range(499, -1, -1))
    assert pd.read_csv(tmp_path / "out.csv")["a"].tolist() == list(range(500))


@pytest.mark.parametrize("limit", [None, 3])
def test_keys_are_kept_and_may_be_sorted_by(limit):
    pair = fm.to_dfs(fm.keyval({"word": ["b", "c", "a"]}, {"n": [1, 2, 2]}))
    key, val = fm.from_dfs(fm.sort(pair, by={"n": "desc", "word": "asc"}, limit=limit))
    assert key.to_dict("list") == {"word": ["a", "c", "b"]}
    assert val.to_dict("list") == {"n": [2, 2, 1]}
    assert fm.sort(pair, by="word", limit=limit).to_pandas()["n"].tolist() == [2, 1, 2]


def test_ordered_categories_keep_their_own_order_and_nan_is_last():
    size = pd.Categorical(["large", None, "small", "small"], ["small", "large"], ordered=True)
    table = pa.table({"size": size, "x": [0.0, 1.0, np.nan, np.inf], "n": range(4)})
    assert fm.sort(table, by=["size", "x"]).to_pandas()["n"].tolist() == [3, 2, 0, 1]
    assert fm.sort(table, by={"x": "desc"}).to_pandas()["n"].tolist() == [3, 1, 0, 2]


def test_a_late_cell_that_makes_the_column_text_decides_the_order(tmp_path):
    cells = [str(n) for n in range(400_000)]
    cells[250_000] = "x"
    (tmp_path / "in.csv").write_text("\n".join(["a", *cells, ""]))
    assert fm.sort(tmp_path / "in.csv", by="a").to_arrow()["a"].to_pylist() == sorted(cells)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"by": "tss"}, fm.KeyValError, "no column 'tss'. Did you mean 'ts'"),
        ({"by": "tags"}, fm.KeyValError, "have no order"),
        ({"by": {"ts": "down"}}, ValueError, "'asc' or 'desc'"),
        ({"by": []}, TypeError, "by is a column name"),
        ({"by": "ts", "limit": -1}, ValueError, "limit must be a whole number"),
        ({"by": "ts", "ascending": False}, TypeError, "no argument 'ascending'"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        fm.sort(pa.table({"ts": [1], "tags": [["a"]]}), **arguments)
