import gc
import inspect
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from plain_rows import both, columns, rows

import framemr as fm

RANDOM = np.random.default_rng(0)
EVENTS = pd.DataFrame(
    {"u": RANDOM.choice(list("abc"), 60), "ts": RANDOM.permutation(60), "n": np.arange(60)}
)
TOTALS = rows(EVENTS.groupby("u")["n"].sum().reset_index())


def total(k, v):
    return {"n": v["n"].sum()}


def totals(k, v):
    return fm.groups(k).by(v)[["n"]].sum()


def by_user(k, v):
    return fm.keyval(v["u"], v[["n"]])


def test_the_signature():
    parameters = inspect.signature(fm.mapreduce).parameters.values()
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    assert str(bare) == (
        "(input, output=None, map=None, reduce=None, *, vectorized_reduce=False, combine=None, "
        "in_memory_combine=False, input_format=None, output_format=None, backend_parameters=None, "
        "verbose=True, sort_by=None, mode='error', checkpoint=None)"
    )


@pytest.mark.parametrize("chunk_rows", [1, 7])
def test_a_map_keeps_input_order_and_the_size_of_chunks(backend, chunk_rows):
    def sized(k, v):
        assert k is None
        return v.assign(size=len(v))

    with fm.options(chunk_rows=chunk_rows):
        result = fm.mapreduce(EVENTS, map=sized).to_pandas()
    pd.testing.assert_frame_equal(result.drop(columns="size"), EVENTS)
    assert result["size"].max() == chunk_rows


def test_a_reduce_gets_one_key_and_all_its_rows(backend):
    def seen(k, v):
        assert k.shape == (1, 1)
        expected = EVENTS[EVENTS["u"] == k["u"][0]].reset_index(drop=True)
        pd.testing.assert_frame_equal(v, expected)
        return total(k, v)

    with fm.options(chunk_rows=7):
        assert rows(fm.mapreduce(EVENTS, map=fm.key_by("u"), reduce=seen)) == TOTALS


@pytest.mark.parametrize("in_memory", [False, True])
@pytest.mark.parametrize("map", [by_user, fm.key_by("u")])
@pytest.mark.parametrize("reduce", [total, totals, lambda k, v: v["n"].sum()])
def test_a_combiner_shrinks_the_shuffle_and_leaves_the_result(map, reduce, in_memory):
    with fm.options(chunk_rows=20):
        result = fm.mapreduce(
            EVENTS[["u", "n"]],
            map=map,
            reduce=reduce,
            vectorized_reduce=reduce is totals,
            combine=True,
            in_memory_combine=in_memory,
        )
    assert rows(result) == TOTALS
    assert result.stats["reduce"]["rows_in"] == 3


def test_in_memory_combine_sees_each_map_result_at_once():
    def combine(k, v):
        fm.increment_counter("from one call", v["n"].nunique() == len(v) and len(v) > 0)
        return v

    with fm.options(chunk_rows=20):
        calls = [
            fm.mapreduce(
                EVENTS, map=by_user, combine=combine, reduce=total, in_memory_combine=at_once
            ).counters["from one call"]
            for at_once in (False, True)
        ]
    assert calls[1] - calls[0] == 3 * 3


def test_a_combiner_may_differ_from_the_reduce():
    result = fm.mapreduce(
        EVENTS,
        map=lambda k, v: fm.keyval(v["u"], {"n": v["n"], "count": 1}),
        combine=lambda k, v: v.sum(),
        reduce=lambda k, v: v["n"].sum() / v["count"].sum(),
    )
    assert rows(result) == rows(EVENTS.groupby("u")["n"].mean().reset_index())


@pytest.mark.parametrize("vectorized", [False, True])
def test_sort_by_orders_the_combiner_too(backend, vectorized):
    with fm.options(chunk_rows=7):
        result = fm.mapreduce(
            EVENTS,
            map=fm.key_by("u"),
            reduce=lambda k, v: v.groupby("u").tail(1),
            vectorized_reduce=vectorized,
            sort_by="ts",
            combine=True,
            in_memory_combine=True,
        )
    assert rows(result) == rows(EVENTS.sort_values("ts").groupby("u").tail(1))


SORTABLE = pd.DataFrame(
    {
        "int": pd.array([2, None, -(2**63), 2**63 - 1], "Int64"),
        "float": [0.0, np.nan, -np.inf, -0.0],
        "text": ["b", None, "B", "é"],
        "flag": pd.array([True, None, False, True]),
        "time": pd.to_datetime(["2020", None, "1960", "2020"], utc=True),
        "level": pd.Categorical(["low", None, "high", "mid"], ["low", "mid", "high"], ordered=True),
        "bins": pd.cut([10, np.nan, 2, 200], [0, 5, 100, 1000]),
        "period": pd.PeriodIndex(["2020", None, "1960", "2021"], freq="Y"),
    }
)


@pytest.mark.parametrize(
    "order",
    [
        *({name: direction} for name in SORTABLE for direction in ("asc", "desc")),
        {"flag": "desc", "int": "asc", "float": "desc"},
    ],
    ids=str,
)
def test_sort_by_is_stable_with_nulls_last(order):
    picks = np.random.default_rng(0).choice(4, (SORTABLE.shape[1], 40))
    drawn = {name: SORTABLE[name].array[own] for name, own in zip(SORTABLE, picks, strict=True)}
    data = pd.DataFrame({"k": 0, "n": range(40), **drawn})
    result = fm.mapreduce(data, map=fm.key_by("k"), reduce=lambda k, v: v["n"], sort_by=order)
    ascending = [direction == "asc" for direction in order.values()]
    expected = data.sort_values([*order, "n"], ascending=[*ascending, True])
    assert result.to_pandas()["n"].tolist() == expected["n"].tolist()


def test_sort_by_takes_a_list():
    data = pd.DataFrame({"k": 0, "a": [1, 0, 1], "b": [2, 3, 1]})
    result = fm.mapreduce(data, map=fm.key_by("k"), reduce=lambda k, v: v, sort_by=["a", "b"])
    assert result.to_pandas()["b"].tolist() == [3, 1, 2]


def test_a_backend_sees_only_its_own_parameters_and_they_beat_options(backend):
    parameters = {"serial": {"chunk_rows": 10}, "local": {"chunk_rows": 20}}
    parameters["distributed"] = {"chunk_rows": 15}
    name = {"serial": "serial", "cluster": "distributed"}.get(backend, "local")
    others = {other: given for other, given in parameters.items() if other != name}
    with fm.options(chunk_rows=30):
        own, default = (
            fm.mapreduce(EVENTS, map=lambda k, v: len(v), backend_parameters=given)
            for given in (parameters, others)
        )
    assert set(own.to_pandas()["val"]) == {parameters[name]["chunk_rows"]}
    assert set(default.to_pandas()["val"]) == {30}
    assert rows(fm.mapreduce(EVENTS, map=lambda k, v: len(v))) == [(60,)]


def test_several_inputs_follow_each_other_and_unite_by_name(backend, tmp_path):
    (tmp_path / "a.csv").write_text("n,s\n1,x\n")
    pd.DataFrame({"n": [2.5]}).to_parquet(tmp_path / "b.parquet")
    inputs = [
        fm.to_dfs({"s": ["y"], "n": [0]}),
        tmp_path / "b.parquet",
        pd.DataFrame({"n": [3]}),
        str(tmp_path / "*.csv"),
        pa.table({"n": [4]}),
    ]
    expected = {"s": ["y", None, None, "x", None], "n": [0, 2.5, 3, 1, 4]}
    assert columns(fm.mapreduce(inputs, map=lambda k, v: v).to_pandas()) == expected
    assert both(fm.from_dfs(inputs)) == (None, expected)


def test_each_input_brings_its_own_keys():
    inputs = [fm.to_dfs(fm.keyval({"a": 1}, 1)), fm.to_dfs(fm.keyval({"b": 1}, 2)), fm.to_dfs(3)]
    result = fm.mapreduce(inputs, map=lambda k, v: "none" if k is None else k.columns[0])
    assert result.to_pandas()["val"].tolist() == ["a", "b", "none"]


def test_the_native_format_hands_keys_to_the_next_job(backend, tmp_path):
    first = fm.mapreduce(EVENTS, tmp_path / "keyed", map=by_user)
    for input in (first, tmp_path / "keyed", fm.mapreduce(EVENTS, map=by_user)):
        assert rows(fm.mapreduce(input, reduce=total)) == TOTALS


def test_key_by_may_name_an_earlier_key_and_drops_the_others():
    pair = fm.keyval({"a": [1], "b": [2]}, {"c": [3]})
    expected = ({"c": [3], "b": [2]}, {"b": [2], "c": [3]})
    assert both(fm.from_dfs(fm.mapreduce(pair, map=fm.key_by("c", "b")))) == expected
    assert both(fm.key_by(["c", "b"])(*pair)) == expected


def test_a_temporary_dataset_lasts_as_long_as_something_refers_to_it(backend, tmp_path):
    def stored_files():
        gc.collect()
        return [path for path in tmp_path.rglob("*") if path.name.startswith("part-")]

    with fm.options(temp_dir=tmp_path):
        result = fm.mapreduce(fm.mapreduce(fm.to_dfs(EVENTS), map=by_user), reduce=total)
    assert {part.parent for part in stored_files()} == {Path(result)}
    chunks, stream, lazy = (
        result.chunks(),
        pa.RecordBatchReader.from_stream(result),
        result.to_dask(),
    )
    del result
    assert rows(pd.concat(chunks)) == rows(stream.read_pandas()) == TOTALS
    del stream
    assert stored_files() and rows(lazy.compute()) == TOTALS
    del lazy
    assert not stored_files()


@pytest.mark.parametrize("stage", ["map", "reduce", "vectorized"])
def test_route_gives_each_output_its_own_rows_and_format(backend, tmp_path, stage):
    def split(k, v):
        return fm.route(low=v[v["n"] < 10], high=v.loc[v["n"] >= 10, ["u", "n"]], never=None)

    outputs = {"low": tmp_path / "low.csv", "high": None, "never": tmp_path / "never"}
    steps = {"map": split} if stage == "map" else {"map": fm.key_by("u"), "reduce": split}
    found = fm.mapreduce(EVENTS, outputs, **steps, vectorized_reduce=stage == "vectorized")
    assert rows(pd.read_csv(tmp_path / "low.csv")) == rows(EVENTS[:10])
    assert rows(found["high"]) == rows(EVENTS.loc[10:, ["u", "n"]])
    assert {name: found[name].num_rows for name in found} == {"low": 10, "high": 50, "never": 0}


def test_no_output_is_committed_if_one_fails(tmp_path):
    outputs = {"good": tmp_path / "good.csv", "bad": tmp_path / "bad.parquet"}
    with pytest.raises(ValueError, match="Python objects"):
        fm.mapreduce(EVENTS, outputs, map=lambda k, v: fm.route(good=v, bad=[{1}]))
    assert not os.listdir(tmp_path)


def test_counters_status_and_current_file(backend, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("n\n1\n2\n")

    def map(k, v):
        fm.status("reading")
        fm.increment_counter("rows", len(v))
        fm.increment_counter("sum", v["n"].sum())
        return fm.keyval(fm.current_file(), v)

    def reduce(k, v):
        fm.increment_counter("groups")
        return fm.current_file() is None

    result = fm.mapreduce(tmp_path, map=map, reduce=reduce)
    assert result.counters == {"rows": 4, "sum": 6, "groups": 2}
    assert rows(result) == [(str(tmp_path / f"{name}.csv"), True) for name in "ab"]


def test_they_are_harmless_outside_a_job():
    assert (fm.increment_counter("n"), fm.status("x"), fm.current_file()) == (None, None, None)
    assert fm.to_dfs(1).counters == {}


def never(k, v):
    raise AssertionError("called without rows")


@pytest.mark.parametrize(("reduce", "name"), [(None, "out.csv"), (never, "out")])
def test_a_result_without_rows_keeps_the_columns_of_the_map(backend, tmp_path, reduce, name):
    def nothing(k, v):
        return None if v["n"][0] == 0 else by_user(k, v[v["n"] < 0])

    with fm.options(chunk_rows=30):
        result = fm.mapreduce(EVENTS, tmp_path / name, map=nothing, reduce=reduce)
    for frame in (result.to_pandas(), result.head(), fm.mapreduce(tmp_path / name).to_pandas()):
        assert (list(frame), len(frame)) == (["u", "n"], 0)
    assert result.num_rows == 0 and not list(result.chunks())


@pytest.mark.parametrize(
    "job",
    [
        lambda: fm.mapreduce(EVENTS.head(0), map=never, reduce=never),
        lambda: fm.mapreduce(pd.DataFrame(), map=never),
        lambda: fm.mapreduce(EVENTS, map=lambda k, v: None),
        lambda: fm.mapreduce(EVENTS, map=lambda k, v: pd.DataFrame(), reduce=never),
        lambda: fm.mapreduce(EVENTS, map=lambda k, v: None, reduce=fm.aggregate(n=("n", "sum"))),
        lambda: fm.mapreduce(EVENTS, map=by_user, reduce=lambda k, v: None),
        lambda: fm.to_dfs([]),
    ],
)
def test_nothing_at_all_is_a_readable_input(job):
    result = job()
    assert result.num_rows == len(result.to_pandas()) == len(fm.from_dfs(result).val) == 0
    assert fm.mapreduce(result, map=never, reduce=never).num_rows == 0
    assert len(result.to_dask().compute()) == len(pa.table(result)) == 0
    assert "0 rows" in repr(result)


def test_empty_results_add_no_columns_and_change_no_type():
    def sparse(k, v):
        return v[["n"]] if v["n"][0] == 30 else pd.DataFrame(columns=["n", "other"])

    with fm.options(chunk_rows=30):
        result = fm.mapreduce(EVENTS, map=sparse).to_pandas()
    pd.testing.assert_frame_equal(result, pd.DataFrame({"n": range(30, 60)}))


def test_a_result_without_rows_or_columns_can_be_keyed():
    nothing = fm.mapreduce(EVENTS, map=lambda k, v: None)
    for reduce in (fm.aggregate(n=("n", "sum")), lambda k, v: v):
        assert fm.mapreduce(nothing, map=fm.key_by("u"), reduce=reduce).num_rows == 0
