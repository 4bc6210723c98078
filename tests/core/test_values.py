"""Values survive a map, the shuffle and an output."""

import datetime as dt
import subprocess
import sys
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from plain_rows import columns, job_of_calls, rows

import framemr as fm

BIG = 2**53 + 1
ARROW = pa.table(
    {
        "k": [0, 1, 0],
        "int64": [BIG, None, -1],
        "int8": pa.array([1, 2, None], pa.int8()),
        "uint64": pa.array([2**64 - 1, None, 0], pa.uint64()),
        "bool": [True, None, False],
        "float32": pa.array([0.1, None, -np.inf], pa.float32()),
        "string": ["é", None, ""],
        "large_string": pa.array(["a", None, "NA"], pa.large_string()),
        "binary": [b"\xff", None, b""],
        "decimal": pa.array([Decimal("1.10"), None, Decimal("-0.01")], pa.decimal128(30, 2)),
        "date": [dt.date(1, 1, 1), None, dt.date(9999, 12, 31)],
        "time": [dt.time(1, 2, 3, 4), None, dt.time()],
        "zoned": pa.array([1, None, -1], pa.timestamp("ns", "America/New_York")),
        "naive": pa.array([10**14, None, 0], pa.timestamp("ms")),
        "duration": pa.array([1, None, -5], pa.duration("us")),
        "category": pa.DictionaryArray.from_arrays(
            pa.array([2, None, 0], pa.int32()), ["z", "unused", "a"], ordered=True
        ),
        "list": [[BIG, None], None, []],
        "struct": [{"a": BIG, "b": ["x"]}, None, {"a": None, "b": None}],
        "map": pa.array([[("a", 1)], None, []], pa.map_(pa.string(), pa.int64())),
        "null": pa.nulls(3),
    }
)
PANDAS = pd.DataFrame(
    {
        "k": [0, 1, 0],
        "period": pd.PeriodIndex(["2020-01", None, "1960-05"], freq="M"),
        "interval": pd.IntervalIndex.from_breaks([0.0, 1, 2, 3]),
        "bins": pd.cut([1, 99, 7], [0, 2, 5, 10]),
        "numbered": pd.Categorical([3, None, 1], [3, 2, 1]),
        "objects": [Fraction(1, 3), None, {1, 2}],
        "mixed": [1, "1", (1,)],
        "complex": pd.Series([1j, 2**70, None], dtype=object),
    }
)
JOBS = {
    "map": {"map": lambda k, v: v},
    "per key": {"map": lambda k, v: fm.keyval(v["k"], v), "reduce": lambda k, v: v},
    "vectorized": {"map": fm.key_by("k"), "reduce": lambda k, v: v, "vectorized_reduce": True},
    "combined": {"map": fm.key_by("k"), "reduce": lambda k, v: v, "combine": True},
}
each_job = pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)


@each_job
def test_arrow_types_come_out_as_they_went_in(backend, job):
    with fm.options(chunk_rows=2):
        result = fm.mapreduce(ARROW, **job).to_arrow()
    assert result.schema == ARROW.schema
    assert result.sort_by("k").equals(ARROW.sort_by("k"))


@each_job
def test_pandas_types_and_objects_come_out_as_they_went_in(backend, job):
    with fm.options(chunk_rows=2):
        result = fm.mapreduce(PANDAS, **job).to_pandas()
    found, expected = (
        frame.sort_values("k", kind="stable", ignore_index=True) for frame in (result, PANDAS)
    )
    pd.testing.assert_frame_equal(found, expected)


def test_periods_and_bins_are_read_by_a_process_that_has_made_none(tmp_path):
    data = PANDAS[["period", "bins"]]
    fm.to_dfs(data, tmp_path / "out")
    script = "import sys, framemr; print(framemr.from_dfs(sys.argv[1]).val)"
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "out"], text=True)
    assert printed == f"{data}\n"


def test_flat_files_show_periods_and_bins_as_pandas_writes_them(tmp_path):
    data = PANDAS[["period", "interval", "bins", "k"]]
    fm.to_dfs(data, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == data.to_csv(index=False)


def test_bins_that_differ_between_chunks_are_an_error():
    with pytest.raises(ValueError, match=r"'val' is bins\[\(0, 2\]\].*\(0, 3\]"):
        job_of_calls([pd.cut([1], [0, 2]), pd.cut([1], [0, 3])])


@pytest.mark.parametrize("name", ["out", "out.csv"])
def test_large_integers_beside_nulls_keep_their_digits(backend, tmp_path, name):
    data = pa.table({"k": [0, 1], "n": [BIG, None]})
    fm.mapreduce(data, tmp_path / name, **JOBS["per key"])
    assert rows(fm.from_dfs(tmp_path / name).val) == [(0, BIG), (1, None)]


@pytest.mark.parametrize("stage", ["map", "reduce"])
def test_a_column_has_one_dtype_in_every_call(backend, tmp_path, stage):
    for n, (i, b, c) in enumerate([(1, True, "x"), (None, None, "y")]):
        part = {"k": [n], "i": pa.array([i], pa.int64()), "b": pa.array([b], pa.bool_())}
        part |= {"c": pa.array([c]).dictionary_encode(), "w": [1.5 if n else 1]}
        pq.write_table(pa.table(part), tmp_path / f"{n}.parquet")

    def dtypes(k, v):
        return {"seen": " ".join(map(str, [*v.dtypes, *v["c"].cat.categories]))}

    result = fm.mapreduce(tmp_path, **{"map": fm.key_by("k"), stage: dtypes}).to_pandas()
    assert result["seen"].tolist() == ["int64 Int64 boolean category float64 x y"] * 2


def test_nan_through_pandas_is_null():
    result = fm.mapreduce(pa.table({"x": [np.nan, 1]}), map=lambda k, v: v)
    assert result.to_arrow()["x"].to_pylist() == [None, 1]


@pytest.mark.parametrize(("reduce", "format"), [(None, "parquet"), (lambda k, v: v, "native")])
@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ([{"a": 1, "b": 2}, {"b": 4, "a": 3}, {"a": 5}], {"a": [1, 3, 5], "b": [2, 4, None]}),
        ([{"a": [None]}, {"a": np.array([np.nan])}, {"a": "x"}], {"a": [None, None, "x"]}),
        ([{"a": BIG}, {"a": np.array([np.nan])}, {"a": 1.0}], {"a": [BIG, None, 1]}),
        ([{"a": [[]]}, {"a": [[1]]}, {"a": [[0.5]]}], {"a": [[], [1], [0.5]]}),
    ],
)
def test_results_unite_by_name(backend, tmp_path, format, reduce, results, expected):
    pairs = [fm.keyval(0, result) for result in results]
    found = job_of_calls(pairs, tmp_path / "out", reduce=reduce, output_format=format)
    assert found.to_arrow().drop_columns("key").to_pydict() == expected


def test_all_parts_have_one_schema(backend, tmp_path):
    result = fm.mapreduce(
        pd.DataFrame({"k": range(20)}),
        tmp_path / "out",
        map=fm.key_by("k"),
        reduce=lambda k, v: {"note": "seven" if k["k"][0] == 7 else None},
        output_format="parquet",
        backend_parameters={name: {"reducers": 3} for name in ("serial", "local", "distributed")},
    )
    schemas = [pq.read_schema(part) for part in (tmp_path / "out").glob("*.parquet")]
    assert schemas == [result.schema] * 3
    assert pa.types.is_large_string(result.schema.field("note").type)


@pytest.mark.parametrize("pair", [(BIG, 0.5), (1, "x"), ([1], 1)])
def test_results_that_cannot_unite_without_loss_are_an_error(pair):
    with pytest.raises(ValueError, match="'a'"):
        job_of_calls([{"a": [cell]} for cell in pair])


def test_a_filtered_frame_is_keyed_by_position(backend):
    def keep(k, v):
        v = v[v["q"] > 1]
        return fm.keyval(v["u"], v[["q"]])

    data = pd.DataFrame({"u": list("abc"), "q": [1, 2, 3]})
    assert rows(fm.mapreduce(data, map=keep)) == [("b", 2), ("c", 3)]


@pytest.mark.parametrize(
    ("map", "message"),
    [
        (lambda k, v: fm.keyval(v[["u"]], v.loc[v["q"] > 2, ["q"]]), "3 rows and the values 1"),
        (lambda k, v: fm.keyval(v.loc[v["q"] > 2, ["u"]], v[["q"]]), "1 rows and the values 3"),
    ],
)
def test_one_row_that_passed_a_filter_is_not_repeated(backend, map, message):
    with pytest.raises(ValueError, match=message):
        fm.mapreduce(pd.DataFrame({"u": list("abc"), "q": [1, 2, 3]}), map=map)


def test_labels_of_describe_are_kept(backend):
    data = pd.DataFrame({"u": "a", "q": [1, 2]})
    result = fm.mapreduce(data, map=fm.key_by("u"), reduce=lambda k, v: v[["q"]].describe())
    expected = data[["q"]].describe().reset_index()
    assert columns(result.to_pandas()) == {"u": ["a"] * 8, **columns(expected)}


def test_over_two_gigabytes_of_text_under_one_key():
    piece = pa.table({"k": [0] * 2**10, "text": pa.repeat("x" * 2**15, 2**10)})
    with fm.options(memory_limit="24GB"):
        result = fm.mapreduce(
            pa.concat_tables([piece] * 66),
            map=fm.key_by("k"),
            reduce=lambda k, v: {"rows": len(v), "last": v["text"].iloc[-1]},
        )
    assert rows(result) == [(0, 66 * 2**10, "x" * 2**15)]


def test_stored_objects_are_read_only_on_request(tmp_path):
    stored = fm.to_dfs([Fraction(1, 3)], tmp_path / "out")
    assert fm.from_dfs(stored).val["val"][0] == Fraction(1, 3)
    with pytest.raises(ValueError, match="allow_pickle"):
        fm.from_dfs(tmp_path / "out")
    trusting = fm.make_input_format("native", allow_pickle=True)
    assert fm.from_dfs(tmp_path / "out", trusting).val["val"][0] == Fraction(1, 3)


@each_job
def test_unordered_categories_of_periods_and_intervals_keep_their_values(job):
    plain = PANDAS[["k", "period", "interval"]]
    categories = plain.astype({"period": "category", "interval": "category"})
    result = fm.mapreduce(categories, **job).to_pandas()
    pd.testing.assert_frame_equal(result.sort_values("interval", ignore_index=True), plain)


def test_periods_and_other_objects_do_not_unite_as_numbers():
    months = pd.DataFrame({"p": pd.PeriodIndex(["2020-01"], freq="M")})
    with pytest.raises(fm.SchemaError, match="'p'"):
        fm.mapreduce([months, pd.DataFrame({"p": [{1}]})])
