"""What functions are given, and what each kind of result means."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from plain_rows import both, columns, rows

import framemr as fm

SALES = pd.DataFrame({"u": [2, 0, 2, 1, 0], "q": [1, 2, 3, 4, 5], "p": [1.0, 1.0, 2.0, 2.0, 4.0]})
TOTALS = [(0, 7), (1, 4), (2, 4)]


def reduced(reduce, data=SALES, **arguments):
    return fm.mapreduce(data, map=fm.key_by("u"), reduce=reduce, **arguments)


def names(dataset):
    k, v = fm.from_dfs(dataset)
    return None if k is None else list(k), list(v)


@pytest.mark.parametrize(
    ("reduce", "value"),
    [
        (lambda k, v: v["q"].sum(), "val"),
        (lambda k, v: [v["q"].sum()], "val"),
        (lambda k, v: np.array(v["q"].sum()), "val"),
        (lambda k, v: {"total": v["q"].sum()}, "total"),
        (lambda k, v: {"total": [v["q"].sum()]}, "total"),
        (lambda k, v: v[["q"]].sum(), "q"),
        (lambda k, v: v["q"].cumsum().tail(1), "q"),
        (lambda k, v: v[["q"]].cumsum().tail(1), "q"),
        (lambda k, v: v.groupby("u")["q"].sum(), "q"),
        (lambda k, v: fm.keyval(k, v["q"].sum()), "val"),
        (lambda k, v: fm.keyval(k["u"], v[["q"]].sum()), "q"),
        (lambda k, v: fm.keyval({"u": k["u"][0]}, v["q"].sum()), "val"),
    ],
)
def test_a_per_key_result_keeps_its_key(reduce, value):
    result = reduced(reduce)
    assert (rows(result), names(result)) == (TOTALS, (["u"], [value]))


def test_results_of_a_per_key_reduce_may_differ_in_kind_and_length():
    by_key = {0: None, 1: {"a": 1}, 2: pd.DataFrame({"b": ["x", "y"], "a": [0.5, None]})}
    result = reduced(lambda k, v: by_key[k["u"][0]]).to_pandas()
    assert rows(result[["u", "a", "b"]]) == [(1, 1, None), (2, 0.5, "x"), (2, None, "y")]


def test_a_per_key_reduce_may_give_other_keys_or_none():
    many = reduced(lambda k, v: fm.keyval(v[["q"]], {"n": len(v)}))
    assert rows(many) == [(1, 2), (2, 2), (3, 2), (4, 1), (5, 2)]
    one = reduced(lambda k, v: fm.keyval(k + 10, v[["q"]].head(k["u"][0])))
    assert rows(one) == [(11, 4), (12, 1), (12, 3)]
    assert names(reduced(lambda k, v: fm.keyval(v))) == (None, ["u", "q", "p"])


@pytest.mark.parametrize("chunk_rows", [1, 100])
def test_text_for_one_key_and_a_number_for_another_is_an_error(chunk_rows):
    with fm.options(chunk_rows=chunk_rows), pytest.raises(ValueError, match="'val' is"):
        reduced(lambda k, v: "none" if len(v) == 1 else len(v))


@pytest.mark.parametrize(
    ("reduce", "expected"),
    [
        (lambda k, v: fm.groups(k).by(v)["q"].sum(), (["u"], ["q"])),
        (lambda k, v: v.groupby("u")[["q"]].sum()[::-1], (["u"], ["q"])),
        (lambda k, v: v.groupby("u", as_index=False)["q"].sum(), (["u"], ["u", "q"])),
        (lambda k, v: v.groupby(k["u"].rename("w"))["q"].sum(), (["w"], ["q"])),
        (
            lambda k, v: v.groupby("u")["q"].sum().reset_index().add_prefix("_"),
            (None, ["_u", "_q"]),
        ),
    ],
)
def test_a_vectorized_result_takes_keys_from_its_index_or_columns(reduce, expected):
    result = reduced(reduce, vectorized_reduce=True)
    assert (rows(result), names(result)) == (TOTALS, expected)


def test_a_vectorized_result_that_lacks_a_key_column_has_no_keys():
    result = fm.mapreduce(
        SALES, map=fm.key_by("u", "p"), reduce=lambda k, v: v[["u"]], vectorized_reduce=True
    )
    assert names(result) == (None, ["u"])


def test_a_bare_result_of_a_map_has_keys_only_in_a_named_index():
    keyed = fm.to_dfs(fm.keyval(SALES["u"], SALES))
    assert names(fm.mapreduce(keyed, map=lambda k, v: v)) == (None, ["u", "q", "p"])
    assert names(fm.mapreduce(keyed)) == (["u"], ["u", "q", "p"])
    assert names(fm.mapreduce(SALES, map=lambda k, v: v.set_index(["u", "p"]))) == (
        ["u", "p"],
        ["q"],
    )
    counts = fm.mapreduce(SALES, map=lambda k, v: v["u"].value_counts(sort=False))
    assert both(fm.from_dfs(counts)) == ({"u": [2, 0, 1]}, {"count": [2, 2, 1]})
    totals = fm.mapreduce(SALES, map=lambda k, v: v.sum())
    assert both(fm.from_dfs(totals)) == (None, {"u": [5], "q": [15], "p": [10]})


def test_a_one_row_key_is_not_repeated_in_a_vectorized_call():
    with pytest.raises(ValueError, match="1 rows and the values 5"):
        reduced(lambda k, v: fm.keyval(k.head(1), v), vectorized_reduce=True)


@pytest.mark.parametrize("stage", ["map", "reduce", "vectorized"])
def test_functions_get_fresh_frames_that_they_may_change(backend, stage):
    data = SALES.assign(
        s=list("abcde"), n=pd.array([1, None, 3, 4, 5]), c=pd.Categorical(list("xyxyx"))
    )
    source = data.copy()

    def scribble(k, v):
        for frame in (k, v):
            assert isinstance(frame.index, pd.RangeIndex) and frame.index.start == 0
            assert frame.index.name is None and frame.columns.name is None
        assert stage == "reduce" or k.index.equals(v.index)
        before = fm.keyval(k.copy(), v.copy())
        for frame in (k, v):
            for position in range(frame.shape[1]):
                frame.iloc[0, position] = frame.iloc[-1, position]
            frame.loc[:, "u"] = -1
            frame["u"] += 1
            frame.index.name = frame.columns.name = "changed"
            frame["new"] = 0
            del frame["u"]
        return before

    keyed = fm.keyval(data["u"], data)
    function = {"map" if stage == "map" else "reduce": scribble}
    with fm.options(chunk_rows=3):
        result = fm.mapreduce(keyed, **function, vectorized_reduce=stage == "vectorized")
    assert rows(result) == rows(source)
    pd.testing.assert_frame_equal(data, source)


def test_a_changed_k_counts_in_a_keyval_but_not_for_a_bare_value():
    def change(k):
        k.iloc[0, 0] += 10
        return k

    assert rows(reduced(lambda k, v: fm.keyval(change(k), 0))) == [(10, 0), (11, 0), (12, 0)]
    for bare in (0, [0]):
        assert rows(reduced(lambda k, v, bare=bare: (change(k), bare)[1])) == [
            (0, 0),
            (1, 0),
            (2, 0),
        ]


def test_a_k_moved_to_another_zone_counts():
    def localize(k, v):
        k.iloc[0, 0], k["u"] = k.iloc[0, 0], k["u"].dt.tz_convert("Asia/Tokyo")
        return fm.keyval(k, 0)

    data = pd.DataFrame({"u": [dt.datetime(2020, 1, 1, tzinfo=dt.UTC)]})
    assert str(reduced(localize, data).to_pandas()["u"].dt.tz) == "Asia/Tokyo"


def test_each_keyval_has_the_k_of_its_moment():
    def fan_out(k, v):
        pairs = []
        for _ in range(2):
            pairs.append(fm.keyval(k, 0))
            k["u"] += 10
        return fm.concat(pairs)

    assert sorted(reduced(fan_out).to_pandas()["u"]) == [0, 1, 2, 10, 11, 12]


@pytest.mark.parametrize("stage", ["map", "reduce"])
@pytest.mark.parametrize("kind", ["frame", "series", "array", "list", "dict", "struct", "keyval"])
def test_a_result_is_safe_from_what_the_next_call_does_to_it(stage, kind):
    frame, series, array = pd.DataFrame({"x": [0]}), pd.Series([0]), np.array([0])
    cells, row, pair = [0], {"x": 0}, fm.keyval({"x": [0]})
    results = {"frame": frame, "series": series, "array": array, "list": cells, "dict": row}
    results |= {"struct": {"s": row}, "keyval": pair}

    def reuse(k, v):
        q = v["q"][0]
        frame.loc[0, "x"] = series[0] = array[0] = cells[0] = row["x"] = pair.val.loc[0, "x"] = q
        return results[kind]

    with fm.options(chunk_rows=1 if stage == "map" else 100):
        result = fm.mapreduce(fm.keyval(SALES["q"], SALES), **{stage: reuse})
    *_, found = columns(result.to_pandas()).values()
    assert sorted(cell["x"] if kind == "struct" else cell for cell in found) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("vectorized", [False, True])
def test_keys_without_values_reach_the_reduce_with_their_rows(backend, vectorized):
    result = fm.mapreduce(
        SALES,
        map=lambda k, v: fm.keyval(v["u"], v[[]]),
        reduce=lambda k, v: fm.keyval(k.head(len(v)), v.assign(columns=v.shape[1])),
        vectorized_reduce=vectorized,
    )
    assert rows(result) == [(0, 0), (0, 0), (1, 0), (2, 0), (2, 0)]


def test_a_reduce_may_return_only_keys():
    for reduce in (lambda k, v: k, lambda k, v: {}, lambda k, v: v[[]].head(1)):
        assert rows(reduced(reduce)) == [(0,), (1,), (2,)]


def test_flat_results_give_the_keys_that_values_lack_then_the_values(tmp_path):
    pair = fm.keyval(SALES[["p", "u"]], SALES[["q", "p"]])
    assert list(fm.to_dfs(pair).to_pandas()) == ["u", "q", "p"]
    fm.to_dfs(pair, tmp_path / "out.parquet")
    assert list(pd.read_parquet(tmp_path / "out.parquet")) == ["u", "q", "p"]
    assert fm.from_dfs(tmp_path / "out.parquet").key is None


def test_a_name_on_both_sides_with_other_contents_needs_the_native_format(tmp_path):
    pair = fm.keyval({"u": [1, 2]}, {"u": [1, 3]})
    stored = fm.to_dfs(pair)
    assert both(fm.from_dfs(stored)) == both(pair)
    for flatten in (stored.to_pandas, lambda: fm.to_dfs(pair, tmp_path / "out.csv")):
        with pytest.raises(ValueError, match="'u' names both"):
            flatten()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("key", "val"),
    [
        ([1, None], [1.0, np.nan]),
        (pd.Categorical(["a", None]), ["a", None]),
        (pd.Categorical(["a", "b"]), pd.Categorical(["a", "b"], ["z", "b", "a"])),
        ([("aa", "aa"), None], [("aa", "".join("aa")), None]),
        (pd.cut([1, 5], [0, 2, 9]), pd.cut([1, 5], [0, 2, 9])),
    ],
)
def test_a_name_on_both_sides_with_equal_values_is_kept_once(key, val):
    pair = fm.keyval({"u": key}, {"u": val})
    stored = fm.to_dfs(pair)
    assert columns(stored.to_pandas()) == columns(pair.val)
    assert [side["u"].dtype for side in fm.from_dfs(stored)] == [side["u"].dtype for side in pair]
