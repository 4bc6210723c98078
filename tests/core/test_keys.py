"""Complete groups: keys are equal by value, whatever type each map call gave them."""

import datetime as dt
import enum
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from plain_rows import job_of_calls, rows

import framemr as fm

NOON = pd.to_datetime(["2020-06-01 12:00", "1960-01-01 00:00"])
Colour = enum.Enum("Colour", ["RED", "BLUE"])


def typed(dtype, *cells):
    return pd.Series(cells, dtype=dtype)


# The keys of each map call, and the numbers of the rows in each group.
PAIRS = [[0, 2], [1, 3]]
CASES = {
    "int32 and float": ([typed("int32", 1, 2), [1.0, 2.0]], PAIRS),
    "signed and unsigned": ([typed("int8", 1, -1), typed("uint64", 1, 2)], [[0, 2], [1], [3]]),
    "float32 and float64": ([typed("float32", 0.5, 0.1), [0.5, 0.1]], [[0, 2], [1], [3]]),
    "decimal and int": ([[Decimal("1.00"), Decimal("-2")], [1, -2]], PAIRS),
    "decimal and float": ([[Decimal("0.10"), Decimal("2.5")], [0.1, 2.5]], PAIRS),
    "above 2**53": ([[2**53, 2**53 + 1], [2**53, 2**53 + 1]], PAIRS),
    "above 2**53 and float": ([[2**53, 2**53 + 1], [2.0**53]], [[0, 2], [1]]),
    "above 2**53 and null": ([[2**53, None], [2**53 + 1, None]], [[0], [1, 3], [2]]),
    "above 2**63": ([typed("uint64", 2**63, 2**63 + 1), [1]], [[0], [1], [2]]),
    "zeros and nulls": ([np.array([0.0, np.nan]), typed(object, -0.0, None)], PAIRS),
    "every null": (
        [[None], np.array([np.nan]), [pd.NaT], typed("Int64", pd.NA), ["a"]],
        [[0, 1, 2, 3], [4]],
    ),
    "empty text and null": ([["", None], ["", None]], PAIRS),
    "booleans": ([[True, False], typed("boolean", True, False, None)], [*PAIRS, [4]]),
    "category and text": ([pd.Categorical(["x"], list("xyz")), ["x"]], [[0, 1]]),
    "two sets of categories": (
        [pd.Categorical(list("xy")), pd.Categorical(list("xy"), list("zyx"))],
        PAIRS,
    ),
    "category and float": ([pd.Categorical([1, None]), [1.0, None]], PAIRS),
    "kinds of text": (
        [typed(object, "é", "x" * 99), typed(pd.ArrowDtype(pa.string()), "é", "x" * 99)],
        PAIRS,
    ),
    "text that differs in its end": ([["a", "a\0", "a" * 8, "a" * 9]], [[0], [1], [2], [3]]),
    "seconds and nanoseconds": ([NOON.as_unit("s"), NOON.as_unit("ns")], PAIRS),
    "two zones": (
        [NOON.tz_localize("UTC"), NOON.tz_localize("UTC").tz_convert("Asia/Tokyo")],
        PAIRS,
    ),
    "date and midnight": ([[dt.date(1960, 1, 1)], NOON], [[0, 2], [1]]),
    "durations": ([(NOON - NOON[1]).as_unit("s"), (NOON - NOON[1]).as_unit("ns")], PAIRS),
    "calendar intervals": (
        [pa.array([(1, 0, 0), (0, 30, 0)], pa.month_day_nano_interval())] * 2,
        PAIRS,
    ),
    "periods": ([NOON.to_period("M"), list(NOON.to_period("M"))], PAIRS),
    "bins": ([pd.cut([1, 99], [0, 5, 9])] * 2, PAIRS),
    "lists": ([[[1], []], [[1.0], []]], PAIRS),
    "tuples": ([[(1, "a"), (1, None)], [(1.0, "a"), (1, None)]], PAIRS),
    "structs": ([[{"a": 1}, {"a": 2}], [{"a": 1, "b": None}, {"a": 2, "b": None}]], PAIRS),
    "enums": ([list(Colour)] * 2, PAIRS),
    "uuids": ([[uuid.UUID(int=1), uuid.UUID(int=2)]] * 2, PAIRS),
    "nulls in two columns": (
        [{"a": ["a", None], "b": [None, "a"]}, {"a": ["a"], "b": [None]}],
        [[0, 2], [1]],
    ),
    "columns in another order": ([{"a": [1, 2], "b": [2, 1]}, {"b": [2, 1], "a": [1, 2]}], PAIRS),
}
ON_EVERY_BACKEND = [
    *("int32 and float", "above 2**53", "zeros and nulls", "nulls in two columns"),
    *("category and text", "seconds and nanoseconds", "columns in another order", "bins", "enums"),
]


def members(calls, **arguments):
    pairs, first = [], 0
    for keys in calls:
        key = fm.keyval(keys, 0).key
        pairs.append(fm.keyval(key, range(first, first := first + len(key))))
    result = job_of_calls(pairs, reduce=lambda k, v: {"rows": [v["val"].tolist()]}, **arguments)
    return sorted(result.to_arrow()["rows"].to_pylist())


@pytest.mark.parametrize(("calls", "expected"), CASES.values(), ids=CASES)
def test_equal_keys_meet(calls, expected):
    assert members(calls) == expected


@pytest.mark.parametrize("case", ON_EVERY_BACKEND)
def test_equal_keys_meet_on_every_backend(backend, case):
    calls, expected = CASES[case]
    assert members(calls) == expected


@pytest.mark.parametrize(("calls", "expected"), CASES.values(), ids=CASES)
def test_equal_keys_meet_when_each_call_is_hashed_in_its_own_type(calls, expected):
    pairs = [fm.keyval(keys, 0) for keys in calls]
    inputs = [pd.DataFrame({"call": [number]}) for number in range(len(calls))]
    with fm.options(backend="local", executor="threads", workers=8, reducers=5):
        result = fm.mapreduce(
            inputs, map=lambda k, v: pairs[v["call"][0]], reduce=lambda k, v: {"n": len(v)}
        )
    assert result.stats["map"]["tasks"] == len(calls)
    assert sorted(result.to_arrow()["n"].to_pylist()) == sorted(map(len, expected))


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        ([{"id": [1, "1"]}], "'id' holds int and str"),
        ([{"id": NOON}, {"id": NOON.tz_localize("UTC")}], "'id' is timestamp.*UTC"),
        ([{"id": [2**53 + 1]}, {"id": [0.5]}], "'id'.*int64.*double"),
        ([{"a": [1]}, {"b": [1]}], r"\['a'\].*\['b'\]"),
        ([{"id": [object()]}], "'id' holds a object"),
    ],
)
def test_keys_that_cannot_be_compared_are_an_error(calls, message):
    with pytest.raises(ValueError, match=message):
        members(calls)


def test_numbers_in_one_call_and_text_in_another_are_an_error(backend):
    with pytest.raises(ValueError, match=r"'id' is int64.*string"):
        members([{"id": [1]}, {"id": ["1"]}])


@pytest.mark.parametrize("reducers", [1, 127, 128, 129, 257])
def test_each_key_is_reduced_once_by_any_number_of_reducers(backend, reducers):
    data = pd.DataFrame({"k": np.arange(30) % 10})
    with fm.options(reducers=reducers):
        result = fm.mapreduce(data, map=fm.key_by("k"), reduce=lambda k, v: len(v))
    assert rows(result) == rows(pd.DataFrame({"k": range(10), "n": 3}))


def test_a_huge_group_is_whole_and_alone_in_exceeding_chunk_rows(backend):
    data = pd.DataFrame({"k": np.where(np.arange(2000) % 2, -1, np.arange(2000) // 4)})

    def sizes(k, v):
        g = fm.groups(k)
        assert len(k) == len(v) and (len(v) <= 100 or len(g) == 1)
        return fm.keyval(g.keys, g.sizes)

    with fm.options(chunk_rows=100, reducers=3):
        result = fm.mapreduce(data, map=fm.key_by("k"), reduce=sizes, vectorized_reduce=True)
    assert rows(result) == rows(data["k"].value_counts().reset_index())


def test_rows_of_a_key_arrive_in_input_order(backend, tmp_path):
    for n in range(20):
        (tmp_path / f"{n}.csv").write_text(f"k,n\na,{2 * n}\nb,0\na,{2 * n + 1}\n")
    result = fm.mapreduce(tmp_path, map=fm.key_by("k"), reduce=lambda k, v: v).to_pandas()
    assert result.loc[result["k"] == "a", "n"].tolist() == list(range(40))
