"""Rows are put in order by packed codes, whose low bits may have to wait for a second pass."""

import numpy as np
import pandas as pd
import pytest

import framemr as fm


def columns(draw, rows):
    near = draw.integers(0, 3, rows) * 2**61 + draw.integers(0, 4, rows) * 2**20
    yield near + draw.integers(0, 5, rows)
    yield draw.choice([-(2**63), 2**63 - 1, 0, 1], rows)
    yield draw.choice([0.0, 1.0, np.nextafter(1, 2), 1e300, np.nan], rows)
    yield draw.choice([-np.inf, -0.0, 0.0, 5e-324, np.inf, np.nan], rows)
    yield draw.random(rows)


@pytest.mark.parametrize("direction", ["asc", "desc"])
@pytest.mark.parametrize("spread", [1, 2**40, 2**59])
def test_sort_by_is_exact_and_stable_for_wide_values(direction, spread):
    draw = np.random.default_rng(spread)
    for by in columns(draw, 3000):
        rows = pd.DataFrame({"g": draw.integers(0, 7, 3000) * spread, "by": by, "n": range(3000)})
        arguments = {"vectorized_reduce": True, "sort_by": {"by": direction}}
        found = fm.mapreduce(rows, None, fm.key_by("g"), lambda k, v: v, **arguments).to_pandas()
        expected = rows.sort_values("by", ascending=direction == "asc", kind="stable")
        assert found.groupby("g")["n"].agg(list).equals(expected.groupby("g")["n"].agg(list))
