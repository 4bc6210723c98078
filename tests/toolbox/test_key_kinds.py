"""Keys of every kind, on tables long enough for the paths that depend on size."""

import numpy as np
import pyarrow as pa
import pytest
from toolbox_tables import KINDS_OF_COLUMN

import framemr as fm

ROWS, KEYS = 4000, 100
RISING = {
    "from zero": pa.array,
    "with gaps": lambda n: pa.array(3 * n + 1),
    "up to the largest": lambda n: pa.array(np.where(n > 5, 2**63 - KEYS + n, n + 7)),
    "category up to the largest": lambda n: RISING["up to the largest"](n).dictionary_encode(),
    "decimal32": lambda n: KINDS_OF_COLUMN["decimal"](n).cast(pa.decimal32(9, 2)),
    "decimal64": lambda n: KINDS_OF_COLUMN["decimal"](n).cast(pa.decimal64(12, 2)),
}


@pytest.mark.parametrize("kind", RISING)
def test_keys_are_ordered_and_told_apart_as_the_numbers_they_stand_for(kind):
    numbers = np.random.default_rng(0).integers(KEYS, size=ROWS)
    table = pa.table({"k": RISING[kind](numbers), "row": np.arange(ROWS), "n": numbers})
    firsts = np.unique(numbers, return_index=True)[1]

    in_order = fm.sort(table, by="k").to_arrow()
    assert in_order["row"].to_pylist() == np.argsort(numbers, kind="stable").tolist()
    assert sorted(fm.distinct(table, on="k").to_arrow()["row"].to_pylist()) == sorted(firsts)
    sizes = fm.mapreduce(
        table, map=fm.key_by("k"), reduce=fm.aggregate(n=("n", "max"), size=("n", "size"))
    )
    assert sizes.to_arrow().sort_by("n")["size"].to_pylist() == np.bincount(numbers).tolist()
    for how in ("inner", "outer"):
        pairs = fm.equijoin(table, table.take(firsts), on="k", how=how).to_arrow()
        assert len(pairs) == ROWS and pairs["n_l"].equals(pairs["n_r"])
