"""DuckDB, Polars, pyarrow and Dask as the source and as the reader of a job."""

import datetime as dt
from decimal import Decimal

import dask
import dask.dataframe as dd
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from plain_rows import both, columns, rows

import framemr as fm

TABLE = pa.table(
    {
        "u": ["a", None, "a"],
        "n": [2**53 + 1, None, 1],
        "kind": pa.array(["x", "y", None]).dictionary_encode(),
        "price": [Decimal("1.10"), None, Decimal("2.00")],
        "day": [dt.date(2020, 1, 2), None, dt.date(1960, 1, 1)],
        "tags": [["t"], None, []],
        "point": [{"name": "p"}, None, {"name": None}],
    }
)
SOURCES = {
    "arrow table": lambda table: table,
    "arrow batch": lambda table: pa.RecordBatch.from_pylist(table.to_pylist(), table.schema),
    "arrow stream": lambda table: table.to_reader(1),
    "arrow dataset": ds.dataset,
    "arrow scanner": lambda table: ds.dataset(table).scanner(),
    "duckdb": lambda table: duckdb.connect().from_arrow(table),
    "polars": pl.DataFrame,
    "lazy polars": pl.LazyFrame,
    "dask": lambda table: dd.from_pandas(fm.keyval(table).val, npartitions=2),
}
each_source = pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)


@each_source
def test_their_tables_are_input(source):
    assert fm.to_dfs(source(TABLE)).to_arrow().to_pydict() == TABLE.to_pydict()
    assert both(fm.from_dfs(source(TABLE))) == both(fm.keyval(TABLE))
    result = fm.mapreduce(source(TABLE), map=fm.key_by("u"), reduce=lambda k, v: v["n"].sum())
    assert rows(result) == [("a", 2**53 + 2), (None, 0)]


@each_source
def test_without_rows_they_keep_their_columns(source):
    assert fm.mapreduce(source(TABLE.slice(0, 0))).schema.names == TABLE.column_names


def test_they_mix_with_other_inputs(backend):
    inputs = [pl.LazyFrame({"n": [1]}), pd.DataFrame({"n": [2]}), duckdb.sql("select 3 as n")]
    assert columns(fm.mapreduce(inputs, map=lambda k, v: v).to_pandas()) == {"n": [1, 2, 3]}


def test_the_index_of_a_dask_frame_is_data():
    frame = dd.from_pandas(pd.DataFrame({"n": [1, 2]}, pd.Index(["a", "b"], name="u")), 2)
    assert columns(fm.to_dfs(frame).to_pandas()) == {"u": ["a", "b"], "n": [1, 2]}


def test_a_result_goes_straight_into_them():
    result = fm.mapreduce(TABLE, map=lambda k, v: fm.keyval(v["u"], v.drop(columns="u")))
    expected = TABLE.to_pydict()
    assert pa.table(result).to_pydict() == expected
    assert pl.DataFrame(result).to_dict(as_series=False) == expected
    assert duckdb.sql("select * from result").to_arrow_table().to_pydict() == expected
    assert duckdb.sql("select count(*) from result a, result b").fetchall() == [(9,)]
    assert result.to_dask()["n"].sum().compute() == 2**53 + 2


BATCH_BYTES, BATCHES = 8 * 2**20, 16


@pytest.mark.parametrize("kind", ["stream", "dask"])
def test_lazy_input_is_not_collected_whole(kind):
    before, held = pa.total_allocated_bytes(), []

    def batch(number):
        held.append(pa.total_allocated_bytes() - before)
        return pa.record_batch({"text": pa.repeat("x" * 1020, BATCH_BYTES // 1024)})

    stream = pa.RecordBatchReader.from_batches(batch(0).schema, map(batch, range(BATCHES)))
    if kind == "dask":
        source = dd.from_map(lambda number: batch(number).to_pandas(), range(BATCHES))
    else:
        source = stream
    with dask.config.set(scheduler="sync"):
        assert fm.to_dfs(source).num_rows == BATCHES * BATCH_BYTES // 1024
    assert max(held) < BATCHES * BATCH_BYTES / 2


def test_a_filtered_and_partitioned_arrow_dataset(tmp_path):
    table = pa.table({"n": [1, 2, 3], "p": ["a", "b", "b"]})
    ds.write_dataset(
        table, tmp_path, format="parquet", partitioning=["p"], partitioning_flavor="hive"
    )
    source = ds.dataset(tmp_path, partitioning="hive").filter(ds.field("n") != 2)
    assert rows(fm.mapreduce(source)) == [(1, "a"), (3, "b")]


def test_a_stream_reads_parts_as_they_are_asked_for():
    with fm.options(reducers=4):
        result = fm.mapreduce(fm.keyval(range(100), 0), reduce=lambda k, v: v)
    stream = pa.RecordBatchReader.from_stream(result)
    assert 0 < len(stream.read_next_batch()) < 100


def test_a_stream_is_left_unread_if_the_output_exists(tmp_path):
    fm.to_dfs(1, tmp_path / "out")
    stream = TABLE.to_reader()
    with pytest.raises(FileExistsError):
        fm.mapreduce(stream, tmp_path / "out")
    assert stream.read_all() == TABLE


def test_append_new_refuses_what_has_no_files_to_remember(tmp_path):
    with pytest.raises(ValueError, match="append_new"):
        fm.mapreduce(pl.LazyFrame({"n": [1]}), tmp_path / "out", mode="append_new")
