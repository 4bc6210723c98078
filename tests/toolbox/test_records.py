import datetime as dt
import subprocess
import sys
from collections import Counter, namedtuple
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import framemr as fm

SALES = pd.DataFrame({"user": ["a", "b", "a", None, "a"], "qty": [1, 2, 4, 8, 16]})


def words(_, line):
    for word in line.split():
        yield word, 1


def total(key, values):
    yield key, sum(values)


def same(key, value):
    yield key, value


def each(key, values):
    return [(key, value) for value in values]


def columns(input, **job):
    return fm.mapreduce(input, **job).to_arrow().to_pydict()


def pairs(input, **job):
    return dict(zip(*columns(input, **job).values(), strict=True))


def yielding(*made):
    return columns(fm.to_dfs([0]), map=fm.per_record(lambda k, v: list(made)))


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("combine", [None, True, fm.per_key(total)])
def test_word_count(backend, combine, vectorized):
    numbers = np.random.default_rng(0).zipf(1.5, (400, 50)).tolist()
    lines = [" ".join(map(str, line)) for line in numbers]
    counts = pairs(
        fm.to_dfs(lines),
        map=fm.per_record(words),
        reduce=fm.per_key(total),
        combine=combine,
        vectorized_reduce=vectorized,
    )
    assert counts == Counter(" ".join(lines).split())


def test_the_reduce_serves_as_combiner_and_keeps_the_names():
    def count(user, values):
        fm.increment_counter("calls")
        yield user, sum(values)

    with fm.options(chunk_rows=2):
        result = fm.mapreduce(
            SALES,
            map=lambda k, v: fm.keyval(v[["user"]], v[["qty"]]),
            reduce=fm.per_key(count),
            combine=True,
            in_memory_combine=True,
        )
    assert pairs(result) == {"a": 21, "b": 2, None: 8}
    assert result.counters["calls"] > 3


def test_a_combiner_of_tuples_meets_rows_that_were_not_combined():
    def add(key, values):
        yield tuple(key), (sum(value.qty for value in values), sum(value.n for value in values))

    job = {"map": lambda k, v: fm.keyval({"x": 1, "y": 2}, {"qty": v.qty, "n": 1})}
    result = columns(SALES, **job, reduce=fm.per_key(add), combine=True, in_memory_combine=True)
    assert result == {"key_0": [1], "key_1": [2], "val_0": [31], "val_1": [5]}


def test_values_come_as_a_list_in_order():
    def listed(user, rows):
        yield {"user": user}, [row.qty for row in rows]

    job = {"map": fm.key_by("user"), "reduce": fm.per_key(listed)}
    assert pairs(SALES, **job)["a"] == [1, 4, 16]
    assert pairs(SALES, **job, sort_by={"qty": "desc"})["a"] == [16, 4, 1]


CELLS = {
    "big": [2**53 + 1, None, -(2**63)],
    "unsigned": pa.array([2**64 - 1, None, 0], pa.uint64()),
    "float": [0.1, None, float("inf")],
    "flag": [True, None, False],
    "text": ["é", None, ""],
    "bytes": [b"\0", None, b""],
    "label": pa.array(["x", None, "y"]).dictionary_encode(),
    "decimal": [Decimal("1.10"), None, Decimal("12345678901234567890.12")],
    "day": [dt.date(1, 1, 1), None, dt.date(2020, 2, 29)],
    "zoned": [dt.datetime(2020, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo")), None, None],
    "nanoseconds": pa.array([1, None, 10**18 + 1], pa.timestamp("ns")),
    "span": [dt.timedelta(1, 2, 3), None, dt.timedelta(0)],
    "list": [[2**53 + 1, None], None, []],
    "struct": [{"a": 1, "b": ["x"]}, None, {"a": None, "b": []}],
    "unit price": [1, 2, 3],
    "class": [None, None, None],
}


@pytest.mark.parametrize("chunk_rows", [1, 3])
def test_values_survive(chunk_rows):
    table = pa.table(CELLS)
    with fm.options(chunk_rows=chunk_rows):
        assert columns(table, map=fm.per_record(same)) == table.to_pydict()
        keyed = fm.per_record(lambda _, row: [(0, row._asdict())])
        reduced = columns(table, map=keyed, reduce=fm.per_key(each))
    assert reduced == {"key": [0, 0, 0], **table.to_pydict()}


def test_periods_intervals_and_bins_arrive_as_pandas_has_them():
    frame = pd.DataFrame(
        {
            "month": pd.PeriodIndex(["2020-01", None], freq="M"),
            "span": pd.IntervalIndex.from_tuples([(0.0, 1.0), None]),
            "bin": pd.cut([1.0, 9.0], [0.0, 2.0]),
        }
    )
    result = fm.mapreduce(frame, map=fm.per_record(same)).to_pandas()
    pd.testing.assert_frame_equal(result, frame.astype({"bin": frame["span"].dtype}))


@pytest.mark.parametrize(
    "holding",
    [
        lambda times: times,
        lambda times: times.dictionary_encode(),
        lambda times: pa.ListArray.from_arrays([0, 1, 2], times),
        lambda times: pa.StructArray.from_arrays([times], ["at"]),
        lambda times: pa.MapArray.from_arrays([0, 1, 2], pa.array(["a", "b"]), times),
    ],
)
def test_times_of_day_never_lose_their_nanoseconds(holding):
    whole, finer = (pa.table({"t": holding(pa.array([n, None], "time64[ns]"))}) for n in (1000, 1))
    shown = fm.per_record(lambda _, cell: [(None, repr(cell))])
    assert columns(whole, map=shown)["val"] == list(map(repr, whole["t"].to_pylist()))
    with pytest.raises(fm.KeyValError, match="'t' has times of day with nanoseconds"):
        fm.mapreduce(finer, map=fm.per_record(same))


@pytest.mark.parametrize(
    "values",
    [[1, 1, 1], [1, 1, 2, 1], [2, 1, 1], [None, None, 1], [1, 1, True], [[1], [1]]],
    ids=str,
)
def test_repeated_values_stay_with_their_keys(values):
    result = fm.mapreduce(fm.to_dfs([0]), map=fm.per_record(lambda k, v: enumerate(values)))
    k, v = fm.from_dfs(result)
    assert k["key"].tolist() == list(range(len(values)))
    assert [repr(None if cell is pd.NA else cell) for cell in v["val"].tolist()] == [
        *map(repr, values)
    ]


def test_a_value_may_change_after_a_whole_table_of_one():
    made = fm.per_record(lambda _, n: ((n, n // 20) for _ in range(1000)))
    result = fm.mapreduce(fm.to_dfs(range(50)), map=made).to_pandas()
    assert len(result) == 50_000 and result["val"].equals(result["key"] // 20)


def test_cells_are_plain_python():
    def described(_, row):
        yield None, [type(cell).__name__ for cell in row]

    frame = pd.DataFrame({"i": [1, 2], "f": [0.5, np.nan], "s": ["x", None], "b": [True, False]})
    assert columns(frame, map=fm.per_record(described))["val"] == [
        ["int", "float", "str", "bool"],
        ["int", "NoneType", "NoneType", "bool"],
    ]


@pytest.mark.parametrize("cell", [2**70, Fraction(1, 3), {1, 2}, [(1, "a")], [1, "a"]], ids=repr)
def test_other_objects_survive(cell):
    made = fm.per_record(lambda _, number: [(number, cell)])
    result = fm.mapreduce(fm.to_dfs([0, 0]), map=made, reduce=fm.per_key(each))
    assert result.to_pandas()["val"].tolist() == [cell, cell]


def test_a_list_of_records_survives():
    nested = fm.mapreduce(SALES, map=fm.key_by("qty"), reduce=fm.per_key(same))
    users = fm.per_record(lambda qty, rows: [(qty, rows[0].user)])
    assert pairs(nested, map=users) == {1: "a", 2: "b", 4: "a", 8: None, 16: "a"}


def test_tuples_and_dicts_make_columns_and_a_list_one_cell():
    Point = namedtuple("Point", "x y")
    assert yielding(((1, 2), [3, 4])) == {"key_0": [1], "key_1": [2], "val": [[3, 4]]}
    assert yielding(({"id": 1}, Point(2, 3))) == {"id": [1], "x": [2], "y": [3]}


def test_values_of_several_shapes_unite_by_name_in_order():
    result = yielding((1, {"a": 1, "b": 2}), (2, {"c": "x"}), (3, {"b": 3, "a": 4}))
    assert result == {
        "key": [1, 2, 3],
        "a": [1, None, 4],
        "b": [2, None, 3],
        "c": [None, "x", None],
    }


def test_keys_of_several_shapes_are_refused():
    with pytest.raises(fm.KeyValError, match=r"keys \(1, 2\) and 3 make different columns"):
        yielding(((1, 2), 0), (3, 0))


def test_a_yielded_list_may_be_changed_afterwards():
    def growing(_, number):
        so_far = []
        for step in range(number):
            so_far.append(step)
            yield step, so_far

    assert pairs(fm.to_dfs([2]), map=fm.per_record(growing)) == {0: [0], 1: [0, 1]}


def test_a_yielded_key_or_array_may_be_changed_afterwards():
    def reusing(_, number):
        key, sums = {}, np.zeros(1)
        for key["step"] in range(number):
            sums += 1
            yield key, sums

    assert pairs(fm.to_dfs([2]), map=fm.per_record(reusing)) == {0: [1.0], 1: [2.0]}


def test_none_is_no_key_unless_a_reduce_follows():
    quantities = fm.per_record(lambda key, row: [(key, row.qty)])
    assert fm.from_dfs(fm.mapreduce(SALES, map=quantities)).key is None
    assert pairs(SALES, map=quantities, reduce=fm.per_key(total)) == {None: 31}


@pytest.mark.parametrize("format", ["native", "parquet"])
@pytest.mark.parametrize("chunk_rows", [1, 2, 5])
@pytest.mark.parametrize("users", [[None, None, "a", None, "b"], ["a", None, None, None, None]])
def test_none_among_other_keys_is_null_in_any_chunks(format, chunk_rows, users):
    sales = SALES.assign(user=users)
    by_user = fm.per_record(lambda _, row: [(row.user, row.qty)])
    # In one task, and in a task for each table.
    for input in (sales, [sales[:2], sales[2:4], sales[4:]]):
        with fm.options(chunk_rows=chunk_rows):
            result = fm.mapreduce(input, map=by_user, output_format=format)
        assert result.to_arrow().to_pydict() == {"key": users, "val": [1, 2, 4, 8, 16]}
        assert format != "native" or list(fm.from_dfs(result).key) == ["key"]


@pytest.mark.parametrize("on", [None, "key"])
def test_none_is_a_null_key_in_a_join(on):
    by_user = fm.per_record(lambda _, row: [(row.user, row.qty)])
    with fm.options(chunk_rows=1):
        alone = fm.equijoin(SALES, SALES, on=on, how="anti", map_left=by_user, map_right=by_user)
    assert alone.to_arrow().to_pydict() == {"key": [None], "val": [8]}


def test_a_function_may_yield_nothing():
    assert fm.mapreduce(SALES, map=fm.per_record(lambda k, v: None)).num_rows == 0
    assert fm.mapreduce(SALES, None, fm.key_by("user"), fm.per_key(lambda k, v: [])).num_rows == 0


@pytest.mark.parametrize(
    "result", [("US", "UK"), "US", 3, {"a": 1}, ["US"], [{"a": 1, "b": 2}], [(1, 2, 3)]], ids=repr
)
def test_what_is_no_pair_is_refused(result):
    with pytest.raises(TypeError, match="yield key, value"):
        fm.mapreduce(SALES, map=fm.per_record(lambda k, v: result))


def test_an_error_names_the_record_or_the_key(backend, tmp_path):
    SALES.to_csv(tmp_path / "sales.csv", index=False)
    with pytest.raises(ZeroDivisionError) as caught:
        fm.mapreduce(tmp_path, map=fm.per_record(lambda _, row: [(0, 1 / (row.qty - 4))]))
    (note,) = caught.value.__notes__
    assert "sales.csv, on the record Record(user='a', qty=4)" in note

    fails_on_b = fm.per_key(lambda user, rows: [(user, 1 / (user != "b"))])
    with pytest.raises(ZeroDivisionError) as caught:
        fm.mapreduce(SALES, map=fm.key_by("user"), reduce=fails_on_b)
    assert caught.value.__notes__ == ["Raised in the reduce of key user='b'."]


def test_both_can_be_called_on_frames():
    k, v = fm.per_record(words)(None, pd.DataFrame({"line": ["a b", "a"]}))
    k, v = fm.per_key(total)(k, v)
    assert dict(zip(k["key"], v["val"], strict=True)) == {"a": 2, "b": 1}


def test_print_and_breakpoint_work_on_the_serial_backend():
    script = """
import framemr as fm
def look(key, value):
    print("seen", value)
    breakpoint()
    yield key, value
fm.options(backend="serial")
fm.mapreduce(fm.to_dfs([21]), map=fm.per_record(look))
"""
    run = subprocess.run(
        [sys.executable, "-c", script], input="p value * 2\nc\n", capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert "seen 21" in run.stdout and "(Pdb) 42" in run.stdout
