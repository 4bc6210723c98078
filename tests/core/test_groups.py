import numpy as np
import pandas as pd
import pytest
from plain_rows import columns, rows

import framemr as fm

RUNS = [0, 0, 1, 2, 2, 2]
KEYS = {
    "integers": {"a": [2, 0, 1]},
    "integers with null": {"a": pd.array([2, None, 1])},
    "floats": {"a": [1.5, np.nan, 0.0]},
    "text": {"a": ["b", None, "a"]},
    "category": {"a": pd.Categorical(["b", None, "a"], ["z", "a", "b"])},
    "times": {"a": pd.to_datetime(["2021", None, "2020"], utc=True)},
    "periods": {"a": pd.PeriodIndex(["2021", None, "2020"], freq="Y")},
    "tuples": {"a": [(2, "x"), np.nan, (1, "y")]},
    "several": {"a": ["x", None, "x"], "b": pd.array([None, 1, 1])},
    "several categories": {"a": pd.Categorical(["y", "x", "y"]), "b": pd.Categorical([2, None, 1])},
}


@pytest.fixture(params=KEYS)
def keys(request):
    return pd.DataFrame(KEYS[request.param])


@pytest.fixture
def k(keys):
    return keys.take(RUNS).reset_index(drop=True)


def test_the_facts_of_groups(k, keys):
    g = fm.groups(k)
    pd.testing.assert_frame_equal(g.keys, keys)
    assert (len(g), g.sizes.tolist(), g.starts.tolist()) == (3, [2, 1, 3], [0, 2, 3])
    assert (g.ids.tolist(), g.positions.tolist()) == (RUNS, [0, 1, 0, 0, 1, 2])


@pytest.mark.parametrize("with_keys", [False, True])
def test_by_gives_results_in_the_order_and_types_of_the_keys(k, keys, with_keys):
    v = (k if with_keys else k[[]]).assign(x=[1, 2, 3, 4, 5, 6])
    by = fm.groups(k).by(v)
    pd.testing.assert_frame_equal(by.sum().reset_index(), keys.assign(x=[3, 3, 15]))
    assert by["x"].cumsum().tolist() == [1, 3, 3, 4, 9, 15]
    pd.testing.assert_frame_equal(by.head(1), v.take([0, 2, 3]))
    assert fm.groups(k).by(v["x"]).max().tolist() == [2, 3, 6]


USES = {
    "agg": lambda by: by.agg(total=("x", "sum"), n=("y", "nunique")),
    "apply": lambda by: by.apply(lambda group: group.sum()),
    "describe": lambda by: by.describe(),
    "filter": lambda by: by.filter(lambda group: len(group) > 1),
    "idxmax": lambda by: by.idxmax(),
    "iteration": lambda by: pd.concat({repr(key): group for key, group in by}),
    "nlargest": lambda by: by["x"].nlargest(2),
    "nth": lambda by: by.nth(1),
    "ngroup": lambda by: by.ngroup(),
    "rank": lambda by: by.rank(),
    "rolling": lambda by: by.rolling(2).sum(),
    "shift": lambda by: by.shift(),
    "size": lambda by: by.size(),
    "transform": lambda by: by.transform("mean"),
    "value_counts": lambda by: by.value_counts(),
    "value_counts of one": lambda by: by["y"].value_counts(),
    "get_group": lambda by: by.get_group(next(iter(by.groups))),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
@pytest.mark.parametrize("names", [["a"], ["a", "b"]])
def test_by_acts_as_a_groupby_on_the_key_columns(use, names):
    k = (
        pd.DataFrame({"a": ["b", "c", "a"], "b": [1, 0, 1]})[names]
        .take(RUNS)
        .reset_index(drop=True)
    )
    v = k.assign(x=[3, 1, 4, 1, 5, 9], y=[1, 1, 2, 2, 3, 3])
    expected = use(v.groupby(names if len(names) > 1 else "a", sort=False, dropna=False))
    pd.testing.assert_frame_equal(pd.DataFrame(use(fm.groups(k).by(v))), pd.DataFrame(expected))


def test_by_follows_values_that_were_sorted_or_filtered():
    k = pd.DataFrame({"a": list("bbacccc")})
    v = k.assign(x=[1, 2, 3, 4, 5, 6, 7])
    g = fm.groups(k)
    assert g.by(v[::-1])["x"].first().to_dict() == {"b": 2, "a": 3, "c": 7}
    assert list(g.by(v[::-1])["x"].first().index) == ["b", "a", "c"]
    assert g.by(v[v["x"] % 2 == 0])["x"].sum().to_dict() == {"b": 2, "c": 10}
    assert g.by(v[v["x"] < 4])["x"].sum().to_dict() == {"b": 3, "a": 3}
    assert g.by(v["x"][v["x"] < 0]).sum().to_dict() == {}


def test_by_refuses_values_that_moved_and_lost_their_labels():
    k = pd.DataFrame({"a": list("bbac")})
    v = k.assign(x=[1, 2, 3, 4])
    for moved in (v[::-1], v[1:], v[["x"]][1:]):
        with pytest.raises(ValueError, match="index labels"):
            fm.groups(k).by(moved.reset_index(drop=True))


def test_by_keeps_a_value_apart_from_the_key_of_its_name():
    k, v = pd.DataFrame({"t": [0, 0, 10]}), pd.DataFrame({"t": [1, 2, 13]})
    assert fm.groups(k).by(v)["t"].sum().to_dict() == {0: 3, 10: 13}


def test_by_leaves_no_stale_groups_in_what_it_returns():
    v = pd.DataFrame({"a": list("bba"), "x": [1, 2, 3]})
    same = fm.groups(v[["a"]]).by(v).head(9)
    same.loc[0, "a"] = "a"
    assert same.groupby("a", dropna=False)["x"].sum().to_dict() == {"a": 4, "b": 2}
    assert v["a"].tolist() == list("bba")


def test_keys_of_lists_have_groups_but_no_groupby():
    k, v = fm.keyval([[1], [1], []], 0)
    assert fm.groups(k).sizes.tolist() == [2, 1]
    with pytest.raises(TypeError, match=r"groupby\(g.ids\)"):
        fm.groups(k).by(v)


def test_keys_that_are_not_consecutive_are_an_error(keys):
    with pytest.raises(ValueError, match=r"consecutive.*row 3"):
        fm.groups(keys.take([0, 1, 2, 1]))


def test_no_rows_make_no_groups(keys):
    g = fm.groups(keys.head(0))
    assert (len(g), len(g.keys), len(g.sizes), len(g.ids), len(g.positions)) == (0,) * 5
    assert g.by(keys.head(0).assign(x=0))["x"].sum().empty


def test_groups_in_a_job(k, keys):
    def totals(k, v):
        g = fm.groups(k)
        return fm.keyval(g.keys, g.by(v)[["x"]].sum().assign(n=g.sizes))

    data = k.assign(x=[1, 2, 3, 4, 5, 6]).take([5, 0, 2, 3, 1, 4])
    result = fm.mapreduce(data, map=fm.key_by(*k), reduce=totals, vectorized_reduce=True)
    assert rows(result) == rows(keys.assign(x=[3, 3, 15], n=[2, 1, 3]))


def test_groups_see_what_the_function_did_to_k():
    def coarser(k, v):
        k["a"] = 0
        return {"sizes": fm.groups(k).sizes}

    result = fm.mapreduce(fm.keyval({"a": RUNS}, 1), reduce=coarser, vectorized_reduce=True)
    assert columns(result.to_pandas()) == {"sizes": [6]}
