import pandas as pd
import pytest

import framemr as fm

PAIRS = fm.keyval(["a", "b", "a"], pd.DataFrame({"n": [1, 2, 4]}))


def rows(**job):
    return sorted(fm.mapreduce(PAIRS, **job).to_pandas().itertuples(index=False, name=None))


def test_one_function_maps_the_pair(backend):
    swap = fm.to_map(lambda kv: fm.keyval(fm.values(kv), fm.keys(kv)))
    assert rows(map=swap) == [(1, "a"), (2, "b"), (4, "a")]


def test_two_functions_map_keys_and_values():
    both = fm.to_map(lambda k: k["key"].str.upper(), lambda v: v * 10)
    assert rows(map=both) == [("A", 10), ("A", 40), ("B", 20)]


def test_rows_without_keys_stay_so_or_get_some():
    data = pd.DataFrame({"n": [1, 2]})
    assert fm.from_dfs(fm.mapreduce(data, map=fm.to_map(lambda kv: kv))).key is None
    keyed = fm.mapreduce(data, map=fm.to_map(lambda k: 7, lambda v: v))
    assert keyed.to_pandas().to_dict("list") == {"key": [7, 7], "n": [1, 2]}


@pytest.mark.parametrize("combine", [None, True])
def test_one_function_reduces_the_values(combine):
    assert rows(reduce=fm.to_reduce(pd.DataFrame.sum), combine=combine) == [("a", 5), ("b", 2)]


def test_a_vectorized_call_keeps_its_keys():
    negate = fm.to_reduce(lambda v: -v)
    assert rows(reduce=negate, vectorized_reduce=True) == [("a", -4), ("a", -1), ("b", -2)]


def test_none_drops_the_group():
    assert rows(reduce=fm.to_reduce(lambda v: len(v) if len(v) > 1 else None)) == [("a", 2)]


def test_two_functions_reduce_keys_and_values():
    assert rows(reduce=fm.to_reduce(lambda k: k + "!", len)) == [("a!", 2), ("b!", 1)]


@pytest.mark.parametrize("lift", [fm.to_map, fm.to_reduce])
def test_a_function_of_two_arguments_is_refused(lift):
    with pytest.raises(TypeError, match=r"takes \(k, v\)"):
        lift(lambda k, v: v)
