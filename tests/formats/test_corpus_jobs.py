"""Every public Parquet and Avro file, as jobs read it."""

import json

import fastavro
import format_files
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import framemr as fm
from io_formats import FormatError
from tests.conftest import CORPUS

ROW = "row number"


def entries(folder):
    manifest = CORPUS / folder / "manifest.json"
    files = json.loads(manifest.read_text())["files"] if manifest.exists() else []
    return [pytest.param(entry, id=entry["file"]) for entry in files]


def numbered(k, v):
    return fm.keyval(v.index % 3, v.assign(**{ROW: v.index}))


def three_ways(path):
    """Read in small splits, through pandas, and through a shuffle."""
    read = format_files.read(path, size=max(path.stat().st_size // 4, 300))
    with fm.options(backend="serial", chunk_rows=10**6):
        if not len(read):
            return [read]  # No function is called, so none gives any columns.
        mapped = fm.mapreduce(path, map=lambda k, v: v, verbose=False).to_arrow()
        shuffled = fm.mapreduce(path, map=numbered, reduce=lambda k, v: v, verbose=False).to_arrow()
    return [read, mapped, shuffled.sort_by(ROW).drop_columns([ROW, "key"])]


def without_nan(column):
    """pandas takes NaN for null."""
    if not pa.types.is_floating(column.type):
        return column
    return pc.if_else(pc.is_nan(column.cast("double")), None, column.cast("double"))


@pytest.mark.parametrize("entry", entries("parquet-testing"))
def test_parquet(corpus, entry):
    path = corpus / "parquet-testing" / entry["file"]
    if "expected_microseconds" in entry:
        with pytest.raises(FormatError, match=r"int96_from_spark.*INT96"):
            fm.from_dfs(path)
        return
    assert fm.from_dfs(path).val.shape == (entry["rows"], len(entry["columns"]))
    expected = pq.read_table(path, coerce_int96_timestamp_unit="us")
    for table in three_ways(path):
        assert (len(table), table.column_names) == (entry["rows"], entry["columns"])
        assert table.schema.types == expected.schema.types
        for name in entry["columns"]:
            assert without_nan(table[name]).equals(without_nan(expected[name])), name


@pytest.mark.parametrize("entry", entries("avro"))
def test_avro(corpus, entry):
    path = corpus / "avro" / entry["file"]
    assert fm.from_dfs(path).val.shape == (entry["rows"], len(entry["fields"]))
    with path.open("rb") as stream:
        expected = list(fastavro.reader(stream))
    for table in three_ways(path):
        assert (len(table), table.column_names) == (entry["rows"], entry["fields"])
        # fastavro leaves nanoseconds as integers.
        for name in {"ts_nanos", "local_ts_nanos"}.intersection(table.column_names):
            table = table.drop_columns(name).append_column(name, table[name].cast(pa.int64()))
        rows = table.to_pylist(maps_as_pydicts="strict")
        if entry["file"] == "withUnion.avro":
            for row in rows:
                row["data1"] = filled(row["data1"])
                row["data2"] = row["data2"] and {"d1": filled(row["data2"]["d1"])}
        assert rows == expected


def filled(union):
    return union and next(value for value in union.values() if value is not None)
