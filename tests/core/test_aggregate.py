from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from plain_rows import columns, job_of_calls, rows

import framemr as fm

ANY = ["count", "size", "first", "last", "nunique"]
ORDERED = [*ANY, "min", "max"]
NUMBERS = [*ORDERED, "sum", "mean", "var", "std", "median"]
NEED_ALL_ROWS = {"nunique", "median"}

KEYS = pd.array([*np.random.default_rng(0).choice(4, 30), None, None, None, 7, 8, 8], "Int64")
PICKS = np.random.default_rng(1).choice(4, len(KEYS))


def drawn(choices, dtype=None, nulls=True):
    """Key 7 has one row. With nulls, key 8 has nothing else."""
    column = pd.Series(choices, dtype=dtype).take(PICKS).reset_index(drop=True)
    return column.mask((column.index % 5 == 0) | (KEYS == 8).fillna(False)) if nulls else column


STAMPS = pd.to_datetime(["2020-01-01 00:00:01", "1969-05-05 00:00:00"] * 2) + pd.to_timedelta(
    [0, 0, 86_400, 5], "s"
)
COLUMNS = {
    "int64": (drawn([1, -2, 3, 2**40], nulls=False), NUMBERS),
    "int8": (drawn([127, 120, -128, 100], "int8", nulls=False), NUMBERS),
    "Int64": (drawn([1, -2, 3, 2**53 + 1], "Int64"), NUMBERS),
    "UInt64": (drawn([1, 0, 3, 2**60 + 1], "UInt64"), NUMBERS),
    "bool": (drawn([True, False, True, True], nulls=False), NUMBERS),
    "boolean": (drawn([True, False, True, True], "boolean"), NUMBERS),
    "float64": (drawn([1.5, -0.0, 0.0, -7.25]), NUMBERS),
    "float32": (drawn([1.5, 2, 0, -7.25], "float32"), NUMBERS),
    "far from zero": (drawn([1e9, 1e9 + 1, 1e9 + 2, 1e9 + 3]), NUMBERS),
    "infinite": (drawn([np.inf, 1, -np.inf, 2]), NUMBERS),
    "all null": (drawn([np.nan] * 4), NUMBERS),
    "timestamp": (drawn(STAMPS), [*ORDERED, "mean", "std", "median"]),
    "zoned": (drawn(STAMPS.as_unit("ns").tz_localize("CET")), [*ORDERED, "mean", "median"]),
    "duration": (drawn(STAMPS - STAMPS[0]), [*ORDERED, "sum", "mean", "std", "median"]),
    "date": (drawn(STAMPS.date, "date32[pyarrow]"), ORDERED),
    "period": (drawn(STAMPS.to_period("D")), ORDERED),
    "decimal": (
        drawn(
            list(map(Decimal, ["0.10", "-2.25", "9" * 8, "3"])), pd.ArrowDtype(pa.decimal128(10, 2))
        ),
        [*ORDERED, "sum"],
    ),
    "text": (drawn(["b", "", "é", "B"]), ORDERED),
    "category": (drawn(list("abcd"), pd.CategoricalDtype(list("zdcba"))), ANY),
    "ordered": (drawn(list("abcd"), pd.CategoricalDtype(list("zdcba"), ordered=True)), ORDERED),
    "bins": (drawn(pd.cut([1, 30, 5, 200], [0, 2, 10, 100, 1000])), ORDERED),
    "objects": (drawn([(1, 2), (2,), (1, 2), ()]), ANY),
}
WAYS = {
    "no combiner": (100, {"combine": False}),
    "one combination": (100, {}),
    "chunks of 3": (3, {"in_memory_combine": True}),
    "chunks of 7": (
        7,
        {"in_memory_combine": True, "backend_parameters": {"serial": {"reducers": 3}}},
    ),
}


def assert_as_pandas(found, data, operations):
    found = found.set_index("k").sort_index()
    assert columns(found.index.to_frame()) == {"k": [0, 1, 2, 3, 7, 8, None]}
    if data["x"].dtype == pd.ArrowDtype(pa.decimal128(10, 2)):
        # pandas 3.0 refuses a sum with more digits than the column has.
        data = data.astype({"x": pd.ArrowDtype(pa.decimal128(30, 2))})
    for operation in operations:
        expected = data.groupby("k", dropna=False)["x"].agg(operation)
        cells = columns(pd.DataFrame({"found": found[operation], "expected": expected}))
        for ours, theirs in zip(*cells.values(), strict=True):
            if operation in ("mean", "var", "std", "median") and theirs is not None:
                if isinstance(theirs, float):
                    assert ours == pytest.approx(theirs, rel=1e-6), operation
                else:
                    assert abs(ours - theirs) <= pd.Timedelta("2us"), operation
            else:
                assert ours == theirs, operation


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", COLUMNS)
def test_every_operation_means_what_it_does_in_pandas(kind, way):
    (column, operations), (chunk_rows, arguments) = COLUMNS[kind], WAYS[way]
    data = pd.DataFrame({"k": KEYS, "x": column})
    if way != "no combiner":
        operations = [name for name in operations if name not in NEED_ALL_ROWS]
    reduce = fm.aggregate(**{name: ("x", name) for name in operations})
    with fm.options(chunk_rows=chunk_rows):
        found = fm.mapreduce(data, map=fm.key_by("k"), reduce=reduce, **arguments).to_pandas()
    assert_as_pandas(found, data, operations)
    for name in {"first", "last", "min", "max"} & set(operations):
        assert found[name].dtype == column.dtype


@pytest.mark.parametrize("kind", COLUMNS)
def test_partial_results_mix_with_rows_that_were_not_combined(kind):
    column, operations = COLUMNS[kind]
    operations = [name for name in operations if name not in NEED_ALL_ROWS]
    data = pd.DataFrame({"k": KEYS, "x": column})
    # The combiner leaves a result alone that lacks one of its columns.
    calls = [data[n : n + 6].assign(**({"y": 1} if n % 12 else {})) for n in range(0, len(data), 6)]
    reduce = fm.aggregate(y=("y", "sum"), **{name: ("x", name) for name in operations})
    pairs = [fm.keyval(call["k"], call) for call in calls]
    found = job_of_calls(pairs, reduce=reduce, in_memory_combine=True).to_pandas()
    assert_as_pandas(found, data, operations)
    assert found["y"].sum() == 18


def test_several_files_keys_and_columns(backend, tmp_path):
    data = pd.DataFrame({"a": KEYS, "b": drawn(list("xyxy")), "x": PICKS, "unread": object})
    for n in range(3):
        data[n::3].drop(columns="unread").to_parquet(tmp_path / f"{n}.parquet", index=False)
    wanted = {"total": ("x", "sum"), "n": ("a", "count"), "low": ("b", "min")}
    result = fm.mapreduce(tmp_path, map=fm.key_by("a", "b"), reduce=fm.aggregate(**wanted))
    assert rows(result) == rows(data.groupby(["a", "b"], dropna=False).agg(**wanted).reset_index())


def summed(parts, operation="sum", **arguments):
    pairs = [fm.keyval("k", {"x": part}) for part in parts]
    return job_of_calls(pairs, reduce=fm.aggregate(r=("x", operation)), **arguments).to_pandas()[
        "r"
    ]


each_way = pytest.mark.parametrize("arguments", [{"combine": False}, {"in_memory_combine": True}])


@each_way
def test_an_integer_sum_is_exact_or_an_error(arguments):
    assert summed([[2**62, 2**62], [-(2**62), 1]], **arguments).tolist() == [2**62 + 1]
    with pytest.raises(OverflowError, match="'x'"):
        summed([[2**62], [2**62]], **arguments)


@each_way
@pytest.mark.parametrize("operation", ["sum", "mean"])
def test_opposite_infinities_in_one_part_spoil_the_whole(arguments, operation):
    assert summed([[np.inf, -np.inf], [1.0]], operation, **arguments).isna().all()


@each_way
@pytest.mark.parametrize("value", [3, Decimal("0.1"), pd.Timedelta("1s")])
def test_a_part_of_nulls_leaves_a_sum_its_type(arguments, value):
    (total,) = summed([np.array([np.nan]), [value], [None]], **arguments).tolist()
    assert (total, type(total)) == (value, type(value))


@each_way
def test_parts_of_different_types_add_up(arguments):
    parts = [np.array([1], "int8"), [0.5], [2**40]]
    assert summed(parts, **arguments).tolist() == [2**40 + 1.5]
    stamps = [
        pd.to_datetime(["2020-01-01"]).as_unit("s"),
        pd.to_datetime(["2020-01-03"]).as_unit("ns"),
    ]
    assert summed(stamps, "mean", **arguments).tolist() == [pd.Timestamp("2020-01-02")]


@each_way
def test_a_value_is_not_confused_with_the_key_of_its_name(arguments):
    pairs = [fm.keyval({"x": "a"}, {"x": [1.0, 2.0]}), fm.keyval({"x": "b"}, {"x": [np.nan]})]
    reduce = fm.aggregate(low=("x", "min"), mean=("x", "mean"))
    result = job_of_calls(pairs, reduce=reduce, **arguments)
    assert rows(result) == [("a", 1, 1.5), ("b", None, None)]


def test_statistics_of_decimals():
    parts = [[Decimal("1.5"), Decimal("2.5")], [Decimal("5")]]
    assert [summed(parts, name)[0] for name in ("mean", "median", "var")] == [3, 2.5, 3.25]


@pytest.mark.parametrize("operation", ["sum", "mean", "var", "std", "median"])
@pytest.mark.parametrize("text", [["1", "2"], pd.Categorical(["1", "2"])])
def test_arithmetic_on_text_is_an_error(operation, text):
    with pytest.raises(TypeError, match="'x' is"):
        summed([text], operation)


@pytest.mark.parametrize("operation", ["sum", "var"])
def test_times_have_no_sum_or_variance(operation):
    with pytest.raises(TypeError, match="'x' is timestamp"):
        summed([STAMPS], operation)


def test_first_and_last_follow_sort_by():
    data = pd.DataFrame({"k": 0, "ts": [2, 3, 1, 0], "x": ["b", "c", "a", None]})
    reduce = fm.aggregate(first=("x", "first"), last=("x", "last"))
    with fm.options(chunk_rows=2):
        result = fm.mapreduce(data, map=fm.key_by("k"), reduce=reduce, sort_by="ts")
    assert rows(result) == [(0, "a", "c")]


def test_no_rows_give_the_columns():
    data = pd.DataFrame({"k": ["a"], "x": [1.0]}).head(0)
    reduce = fm.aggregate(**{name: ("x", name) for name in NUMBERS})
    result = fm.mapreduce(data, map=fm.key_by("k"), reduce=reduce).to_pandas()
    assert (list(result), len(result)) == (["k", *NUMBERS], 0)


def test_it_can_be_called_and_be_the_combiner_of_a_function():
    v = pd.DataFrame({"k": [1, 1, 2], "x": [1, 2, 3]})
    total = fm.aggregate(x=("x", "sum"))
    assert columns(total(v[["k"]], v).val) == {"x": [3, 3]}
    assert columns(total(v[["k"]].head(1), v[:2]).val) == {"x": [3]}
    result = fm.mapreduce(v, map=fm.key_by("k"), combine=total, reduce=lambda k, v: -v["x"].sum())
    assert rows(result) == [(1, -3), (2, -3)]


@pytest.mark.parametrize("arguments", [{"combine": False}, {}, {"in_memory_combine": True}])
def test_long_groups_far_from_zero_do_not_drift(arguments):
    count, moment = 100_000, pd.Timestamp("2024-03-01 12:00:00.123457")
    jitter = np.random.default_rng(0).integers(7, size=count) / 1000
    data = pd.DataFrame({"k": 1, "at": moment, "same": 0.1, "epoch": 1.7e9 + jitter})
    summary = fm.aggregate(
        at=("at", "mean"), span=("at", "std"), same=("same", "var"), epoch=("epoch", "std")
    )
    with fm.options(chunk_rows=30_000):
        found = fm.mapreduce(data, map=fm.key_by("k"), reduce=summary, **arguments).to_pandas()
    assert found.loc[0, ["at", "span", "same"]].tolist() == [moment, pd.Timedelta(0), 0]
    assert found["epoch"].item() == pytest.approx(jitter.std(ddof=1), rel=1e-4)


@pytest.mark.parametrize("operation", ["mean", "std", "var", "min"])
def test_numbers_in_one_call_and_times_in_another_are_an_error(operation):
    def mixed(k, v):
        return fm.keyval(v[["k"]], {"x": pd.Timestamp("2020-01-01") if v["i"][0] else 5.0})

    rows = pd.DataFrame({"k": 1, "i": [0, 0, 0, 1, 1, 1]})
    with fm.options(chunk_rows=3), pytest.raises(ValueError, match="timestamp"):
        fm.mapreduce(rows, None, mixed, fm.aggregate(x=("x", operation)), in_memory_combine=True)
