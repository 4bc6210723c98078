import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from plain_rows import both, columns

import framemr as fm

ONE_COLUMN = {
    "list": [1, 2],
    "range": range(1, 3),
    "keys of a dict": {1: 0, 2: 0}.keys(),
    "values of a dict": {"a": 1, "b": 2}.values(),
    "array": np.array([1, 2]),
    "narrow matrix": np.array([[1], [2]]),
    "series": pd.Series([1, 2], [7, 3]),
    "index": pd.Index([1, 2]),
    "frame": pd.DataFrame([1, 2]),
    "pandas array": pd.array([1, 2]),
    "categorical": pd.Categorical([1, 2]),
    "arrow array": pa.array([1, 2]),
    "chunked array": pa.chunked_array([[1], [2]]),
    "polars series": pl.Series([1, 2]),
}
NAMED = {
    "frame": pd.DataFrame({"a": [1, 2], "b": ["x", "x"]}),
    "columns": {"a": [1, 2], "b": np.array(["x", "x"])},
    "column and scalar": {"a": pd.Series([1, 2], [5, 9]), "b": "x"},
    "arrow": pa.table({"a": [1, 2], "b": ["x", "x"]}),
    "batch": pa.record_batch({"a": [1, 2], "b": ["x", "x"]}),
    "polars": pl.DataFrame({"a": [1, 2], "b": ["x", "x"]}),
    "multiindex": pd.MultiIndex.from_tuples([(1, "x"), (2, "x")], names=["a", "b"]),
    "records": np.array([(1, "x"), (2, "x")], [("a", int), ("b", "U1")]),
}
SCALARS = [
    *(1, 2**63, 2**70, 1.5, True, "text", "", b"\x00", 1j, Decimal("1.10"), np.float32(0.5)),
    *(dt.date(2020, 1, 2), dt.time(3, 4), dt.timedelta(days=1), pd.Timestamp("2020", tz="CET")),
    *(pd.Period("2020-03", "M"), pd.Interval(0, 1), None),
]


@pytest.mark.parametrize("side", ONE_COLUMN.values(), ids=ONE_COLUMN)
def test_an_unnamed_column_is_named_after_its_side(side):
    assert both(fm.keyval(side, side)) == ({"key": [1, 2]}, {"val": [1, 2]})
    assert both(fm.keyval(side)) == (None, {"val": [1, 2]})


@pytest.mark.parametrize("side", NAMED.values(), ids=NAMED)
def test_named_columns_keep_their_names(side):
    expected = {"a": [1, 2], "b": ["x", "x"]}
    assert both(fm.keyval(side, side)) == (expected, expected)


def test_several_unnamed_columns_are_numbered():
    k, v = fm.keyval(np.eye(2), np.ones((2, 3)))
    assert (list(k), list(v)) == (["key_0", "key_1"], ["val_0", "val_1", "val_2"])


def test_labels_that_are_not_text_become_text():
    frame = pd.DataFrame({"g": [1], "x": [2]}).groupby("g").agg({"x": ["sum", "max"]})
    assert list(fm.keyval(frame).val) == ["g", "x_sum", "x_max"]
    assert list(fm.keyval(pd.DataFrame({2020: [1], "a": [2]})).val) == ["2020", "a"]


def test_default_names_follow_the_side():
    v = pd.DataFrame({"val": [1, 2]})
    assert both(fm.keyval(v, 1)) == ({"key": [1, 2]}, {"val": [1, 1]})
    k, v = fm.keyval(np.eye(2), ["a", "b"])
    swapped = fm.keyval(v, k)
    assert (list(swapped.key), list(swapped.val)) == (["key"], ["val_0", "val_1"])
    assert list(fm.keyval(pd.DataFrame({"val": [1], "value": [2]}), 0).key) == ["val", "value"]


def test_a_key_does_not_take_the_name_of_another_value():
    v = pd.DataFrame({"key": [1], "val": [2]})
    assert both(fm.keyval(v["val"], v)) == ({"val": [2]}, {"key": [1], "val": [2]})


@pytest.mark.parametrize(
    ("cells", "dtype"),
    [
        ([1, None], "Int64"),
        ([True, np.nan], "boolean"),
        ([np.float32(0.5), 2**24 + 1], "float64"),
        ([2**53 + 1, 0.5], "object"),
        ([True, 1], "object"),
        ([[0.5], [True]], "object"),
        ([np.datetime64("2020-01-01"), None], "datetime64[s]"),
        ([pd.Period("2020-01"), None], "period[M]"),
    ],
    ids=str,
)
def test_a_list_gets_a_type_only_where_that_changes_no_value(cells, dtype):
    val = fm.keyval(cells).val
    assert (val["val"].dtype, columns(val)) == (dtype, columns({"val": np.fromiter(cells, object)}))


@pytest.mark.parametrize("scalar", SCALARS, ids=repr)
@pytest.mark.parametrize("length", [0, 1, 3])
def test_scalars_are_repeated(scalar, length):
    column = list(range(length))
    for val in (scalar, {"val": scalar}):
        assert both(fm.keyval(column, val)) == ({"key": column}, {"val": [scalar] * length})
        stored = fm.concat([fm.keyval(column, val)])
        assert both(stored) == ({"key": column}, {"val": [scalar] * length})
    assert columns(fm.keyval({"key": scalar}, column).key) == {"key": [scalar] * length}


def test_two_scalars_make_one_row():
    assert both(fm.keyval("a", {"x": 1, "y": {2}})) == ({"key": ["a"]}, {"x": [1], "y": [{2}]})


@pytest.mark.parametrize("length", [0, 3])
def test_a_one_row_key_is_repeated(length):
    kv = fm.keyval(pd.DataFrame({"a": [7]}), list(range(length)))
    assert columns(kv.key) == {"a": [7] * length}


@pytest.mark.parametrize(("keys", "values"), [(2, 3), (3, 1), (0, 1), (2, 0)])
def test_other_lengths_are_an_error_that_gives_both(keys, values):
    with pytest.raises(ValueError, match=f"{keys} rows and the values {values}"):
        fm.keyval([0] * keys, [0] * values)


def test_columns_of_a_dict_must_match():
    with pytest.raises(ValueError, match="'a': 2, 'b': 1"):
        fm.keyval({"a": [1, 2], "b": [1]})
    a = pd.Series([1, 2])
    with pytest.raises(ValueError, match="different index labels"):
        fm.keyval({"a": a, "b": a[::-1]})


def test_a_series_with_unnamed_text_labels_is_one_row():
    totals = pd.DataFrame({"x": [1, 2], "y": [3, 4]}).sum()
    for key in ("a", ["a"], {"key": "a"}):
        assert both(fm.keyval(key, totals)) == ({"key": ["a"]}, {"x": [3], "y": [7]})
    assert both(fm.keyval(totals)) == (None, {"x": [3], "y": [7]})
    assert both(fm.keyval("a", totals[["x"]])) == ({"key": ["a"]}, {"x": [3]})


@pytest.mark.parametrize("labels", [[], ["x"], ["x", "y"]])
def test_a_series_whose_labels_are_the_key_is_a_column(labels):
    counts = pd.Series(range(len(labels)), pd.Index(labels, dtype="str"))
    assert both(fm.keyval(counts.index, counts)) == ({"key": labels}, {"val": counts.tolist()})


def test_any_other_series_is_a_column():
    named = pd.Series([1, 2], pd.Index(["x", "y"], name="word"), name="n")
    assert both(fm.keyval("a", named))[1] == {"word": ["x", "y"], "n": [1, 2]}
    unnamed = named.rename_axis(None)
    assert both(fm.keyval([1, 2], unnamed))[1] == {"index": ["x", "y"], "n": [1, 2]}


def test_rows_match_by_position():
    kv = fm.keyval(pd.Series(["a", "b"], [5, 6]), pd.Series([1, 2], [6, 0]))
    assert both(kv) == ({"key": ["a", "b"]}, {"val": [1, 2]})
    assert kv.key.index.equals(pd.RangeIndex(2)) and kv.val.index.equals(pd.RangeIndex(2))


def test_reordered_values_are_refused_only_where_they_would_change_key():
    k, v = pd.DataFrame({"u": ["a", "a", "b"]}), pd.DataFrame({"ts": [2, 1, 0]})
    for reordered in (v.sort_values("ts"), v["ts"][::-1], {"ts": v["ts"][::-1]}):
        with pytest.raises(ValueError, match="another order"):
            fm.keyval(k, reordered)
    with pytest.raises(ValueError, match="another order"):
        fm.keyval(k, v.rename_axis("row").sort_values("ts"))
    assert columns(fm.keyval(k, v.iloc[[1, 0, 2]]).val) == {"ts": [1, 2, 0]}


def test_keys_in_an_index_are_not_taken_for_row_numbers():
    totals = pd.DataFrame({"u": [2, 0, 1], "x": [5, 6, 7]}).groupby("u", sort=False).sum()
    expected = ({"u": [2, 0, 1]}, {"x": [5, 6, 7]})
    assert both(fm.keyval(pd.DataFrame({"u": [2, 0, 1]}), totals)) == expected
    assert both(fm.keyval(totals.index, totals)) == expected


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.Index([9, 4]), {}),
        (pd.Index([9, 4], name="id"), {"id": [9, 4]}),
        (pd.Index(["a", "b"]), {"index": ["a", "b"]}),
        (pd.Index([0.25, 0.5]), {"index": [0.25, 0.5]}),
        (pd.MultiIndex.from_arrays([["a", "b"], [7, 8]], names=["u", None]), {"u": ["a", "b"]}),
    ],
)
def test_an_index_is_data_unless_it_only_numbers_rows(index, expected):
    val = fm.keyval(0, pd.DataFrame({"x": [1, 2]}, index)).val
    assert list(columns(val).items()) == [*expected.items(), ("x", [1, 2])]


def test_an_index_must_equal_a_column_of_its_name():
    totals = pd.DataFrame({"x": [1, 2]}, pd.Index(["a", "b"], name="u"))
    assert list(fm.keyval(totals.assign(u=["a", "b"])).val) == ["x", "u"]
    for key, val in [({"u": ["b", "a"]}, totals), (None, totals.assign(u=["b", "a"]))]:
        with pytest.raises(ValueError, match="index 'u' differs"):
            fm.keyval(key, val)


def test_a_pair_is_safe_from_later_changes_to_its_sources():
    frame, array, cells, members = pd.DataFrame({"x": [1]}), np.array([1]), [1], {"m": 1}
    pairs = [fm.keyval(side, side) for side in (frame, frame["x"], {"x": array}, {"x": cells})]
    struct = fm.keyval({"x": members})
    frame.loc[0, "x"] = array[0] = cells[0] = members["m"] = 2
    frame["y"] = 3
    assert [both(pair) for pair in pairs] == [({"x": [1]}, {"x": [1]})] * 4
    assert both(struct) == (None, {"x": [{"m": 1}]})


def test_changes_to_an_opened_pair_count_and_leave_the_source_alone():
    source = pd.DataFrame({"x": [1, 2]})
    kv = fm.keyval("a", source)
    kv.val.loc[0, "x"] = 9
    kv.key["b"] = 0
    assert both(fm.from_dfs(fm.to_dfs(kv))) == ({"key": ["a", "a"], "b": [0, 0]}, {"x": [9, 2]})
    assert source["x"].tolist() == [1, 2]


@pytest.mark.parametrize("nothing", [pd.DataFrame(index=range(2)), {}])
def test_values_without_columns_keep_their_rows(nothing):
    for k, v in (fm.keyval([1, 2], nothing), fm.concat([fm.keyval([1, 2], nothing)])):
        assert (k.shape, v.shape) == ((2, 1), (2, 0))


def test_keys_and_values():
    kv = fm.keyval(["a"], [1])
    assert fm.keys(kv) is kv.key and fm.values(kv) is kv.val
    assert fm.keys(fm.keyval([1])) is None


def test_concat_unites_by_name_without_loss():
    big = 2**53 + 1
    parts = [fm.keyval(1, {"a": big}), None, fm.keyval([], {"z": []}), fm.keyval(2.5, {"b": "x"})]
    joined = fm.concat(iter(parts))
    assert both(joined) == ({"key": [1, 2.5]}, {"a": [big, None], "b": [None, "x"]})
    assert joined.val["a"].dtype == "Int64"
    assert both(fm.concat([])) == (None, {})


@pytest.mark.parametrize(
    "other", [fm.keyval(1), fm.keyval({"b": 1}, 1), fm.keyval("1", 1), fm.keyval(1, "text")]
)
def test_concat_refuses_what_does_not_unite(other):
    with pytest.raises(ValueError, match=r"keyval 1.*keyval 2"):
        fm.concat([fm.keyval(1, 1), other])
