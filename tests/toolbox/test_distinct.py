import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import framemr as fm
from tests.toolbox.toolbox_tables import (
    KINDS_OF_COLUMN,
    TINY,
    as_files,
    assert_same_rows,
    column,
    sql,
)

FIRST_ROWS = "SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY a ORDER BY n) = 1"


@pytest.mark.parametrize("kind", KINDS_OF_COLUMN)
def test_random_tables_agree_with_duckdb(kind, tmp_path):
    random, rows = np.random.default_rng(list(KINDS_OF_COLUMN).index(kind)), 200
    pairs = pa.table({"b": column(random, "text", rows), "a": column(random, kind, rows)})
    table = pairs.append_column("n", pa.array(range(rows)))
    with fm.options(chunk_rows=45, reducers=3):
        first = fm.distinct(as_files(table, tmp_path / "in", 3), on="a")
        whole = fm.distinct(pairs)
    assert_same_rows(first.to_arrow(), sql(FIRST_ROWS, t=table))
    assert_same_rows(whole.to_arrow(), sql("SELECT DISTINCT * FROM t", t=pairs))


def test_a_common_value_among_rare_ones_beyond_the_memory_limit(backend):
    n = np.arange(100_000)
    table = pa.table({"a": np.where(n % 3, n // 2, -1), "n": n})
    with fm.options(**TINY):
        result = fm.distinct(table, on="a")
    assert result.stats["spilled_bytes"] or backend == "cluster"  # There, Dask does the spilling.
    assert result.to_arrow().sort_by("n").equals(sql(f"{FIRST_ROWS} ORDER BY n", t=table))


def test_keys_count_and_are_kept():
    pair = fm.to_dfs(fm.keyval({"k": [1, 1, 2]}, {"v": [5, 5, 5]}))
    key, val = fm.from_dfs(fm.distinct(pair))
    assert (sorted(key["k"]), val.to_dict("list")) == ([1, 2], {"v": [5, 5]})
    key, val = fm.from_dfs(fm.distinct(pair, on="v"))
    assert (key.to_dict("list"), val.to_dict("list")) == ({"k": [1]}, {"v": [5]})
    assert fm.from_dfs(fm.distinct(pd.DataFrame({"v": [5]}))).key is None


def test_cells_are_equal_as_keys_are():
    table = pa.table({"x": [0.0, -0.0, np.nan, None, 0.0], "tags": [["a"], ["a"], [], [], ["b"]]})
    assert fm.distinct(table).num_rows == 3


@pytest.mark.parametrize(
    ("on", "error", "message"),
    [
        ("users", fm.KeyValError, "Did you mean 'user'"),
        ([], TypeError, "on is"),
        (1, TypeError, "on is"),
    ],
)
def test_bad_arguments(on, error, message):
    with pytest.raises(error, match=message):
        fm.distinct(pd.DataFrame({"user": [1]}), on=on)
