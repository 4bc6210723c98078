"""What is written reads back the same, here and in other tools."""

import csv
import io
import json
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from io_formats import FormatError, SchemaError, make_output_format
from io_formats.pickled import pickle_cells

TEXTS = ["007", "1", "", " a ", "NA", "=1+1", "'=x", "é", "\ufeffx", "sep=;"]
AWKWARD = ['"', "a,b;c", "x\r\ny", "\n", "\\N", "\t", "\x00\x01\\"]
VALUES = {
    pa.int8(): [-128, 0, 127],
    pa.uint64(): [0, 2**64 - 1],
    pa.float32(): [0.1, 1.0, 3e38, 16777216.0, 2e10],
    pa.float64(): [0.1, -0.0, 1.0, 1e10, -123456789012.5, 1e22, 5e-324, float("inf")],
    pa.bool_(): [True, False],
    pa.decimal128(30, 10): [Decimal("0"), Decimal("-12345678901234567890.0000000001")],
    pa.date32(): [date(1, 1, 1), date(2024, 2, 29)],
    pa.timestamp("s"): [0, 253402300799],
    pa.timestamp("ns"): [-1, 1_000, 10**18],
    pa.timestamp("ms", "UTC"): [1, 10**12],
    pa.timestamp("us", "America/St_Johns"): [17 * 10**14, 172 * 10**13],
    pa.timestamp("s", "Europe/Amsterdam"): [-3 * 10**9, 0],
    pa.time32("s"): [time(0), time(23, 59, 59)],
    pa.time64("ns"): [1, 10**12],
    pa.duration("ns"): [0, -1, 9 * 10**18],
    pa.binary(): [b"\xff\x00", b"abc"],
    pa.null(): [None],
    pa.dictionary(pa.int8(), pa.string()): ["b", "1"],
    pa.list_(pa.float64()): [[], [1.5, None]],
    pa.large_list(pa.timestamp("ms")): [[1, None]],
    pa.list_(pa.int8(), 2): [[1, 2]],
    pa.struct({"s": pa.string(), "l": pa.list_(pa.string())}): [{"s": '"\n', "l": ["NA"]}, {}],
    pa.map_(pa.string(), pa.int64()): [[("a", 1), ("b", None)], []],
    pa.map_(pa.int64(), pa.bool_()): [[(1, True)]],
}
FORMATS = [
    ("csv", {}),
    ("csv", {"sep": ";", "decimal": ",", "header": False}),
    ("csv", {"decimal": ","}),
    ("excel_csv", {}),
    ("hive_text", {}),
    ("json", {}),
]


@pytest.mark.parametrize(("name", "options"), FORMATS, ids=str)
def test_every_type_reads_back_from_joined_parts(read, written, name, options):
    rng = random.Random(0)
    format = make_output_format(name, **options)
    pools = VALUES | {pa.large_string(): TEXTS + AWKWARD * (name != "hive_text")}
    everything = list(pools)
    for types in [everything, *([one] for one in everything), *(rng.sample(everything, 2),) * 3]:
        columns = [[*pools[t], None, *rng.choices([*pools[t], None], k=30)][:29] for t in types]
        arrays = [pa.array([*cells, None], t) for cells, t in zip(columns, types, strict=True)]
        table = pa.table(arrays, names=[f" c{n}" for n in range(len(types))])
        data = written(table[:9], format) + written(table[9:], format.continuation())
        back = read(data, format=format.reader(table.schema)).table
        assert back.schema == table.schema
        for found, wanted in zip(back.columns, table.columns, strict=True):
            plain = getattr(wanted.type, "value_type", None) == pa.string()
            assert found.to_pylist() == wanted.to_pylist() if plain else found.equals(wanted), types


@pytest.mark.parametrize("name", ["csv", "excel_csv", "hive_text", "json", "text"])
def test_no_rows(read, written, name):
    table = pa.table({"a": [1], "b": ["x"]})[:0]
    format = make_output_format(name)
    assert read(written(table, format), format=format.reader(table.schema)).table.equals(table)


def test_csv_is_spelt_as_people_expect(written):
    table = pa.table(
        {
            "f": [1.0, 12345678901.5, float("nan")],
            "s": ["a b", 'x,"y"', ""],
            "t": [datetime(2024, 1, 31, 10), None, None],
            "z": pa.array([0, None, None], pa.timestamp("us", "Asia/Kolkata")),
        }
    )
    assert written(table).decode().splitlines() == [
        "f,s,t,z",
        "1.0,a b,2024-01-31 10:00:00,1970-01-01 05:30:00+05:30",
        '12345678901.5,"x,""y""",,',
        ',"",,',
    ]


def test_floats_keep_every_bit(read, written):
    rng = np.random.default_rng(0)
    anything = rng.integers(0, 2**64, 5000, dtype=np.uint64).view(float)
    scaled = rng.normal(size=5000) * 10.0 ** rng.integers(-8, 18, 5000)
    rounded = [np.round(scaled[:2000] % 1e5, places) - 50 for places in range(7)]
    for floats in (anything[np.isfinite(anything)], scaled, np.round(scaled), *rounded):
        data = written(pa.table({"x": floats}))
        assert [float(line) for line in data.split()[1:]] == floats.tolist()
        assert read(data).table.equals(pa.table({"x": floats}))


def test_other_tools_and_ours_read_each_other(read_path, written, tmp_path):
    table = pa.table(
        {
            "n": [1, None, 2**53 + 1],
            "f": [1.0, 2.0, None],
            "s": ['a,"b"', "x\ny", "é"],
            "b": [True, False, None],
            "t": [datetime(2024, 1, 31, 10, tzinfo=UTC)] * 3,
        }
    )
    (path := tmp_path / "ours.csv").write_bytes(written(table))
    by_pandas = pd.read_csv(path, dtype_backend="numpy_nullable", parse_dates=["t"])
    by_polars = pl.read_csv(path, try_parse_dates=True)
    by_duckdb = duckdb.read_csv(str(path))
    for theirs in (by_pandas, by_polars, by_duckdb):
        assert pa.table(theirs).to_pylist() == table.to_pylist()
    by_pandas.to_csv(tmp_path / "pandas.csv", index=False)
    by_polars.write_csv(tmp_path / "polars.csv")
    by_duckdb.write_csv(str(tmp_path / "duckdb.csv"))
    for tool in ("ours", "pandas", "polars", "duckdb"):
        assert read_path(tmp_path / f"{tool}.csv").table.equals(table), tool


def test_json_lines_are_json(written):
    rows = [{"s": text, "l": [{"x": 1.0}], 'k"': None} for text in TEXTS + AWKWARD]
    data = written(pa.Table.from_pylist(rows), "json")
    assert [json.loads(line) for line in data.splitlines()] == rows


def test_a_spreadsheet_gets_no_formula(written):
    table = pa.table({"=h": ["=1+1", "+1", "-1", "@a", "\t=1", " =1", "a=1"], "n": [-1] * 7})
    data = written(table, "excel_csv")
    assert data.startswith(b"\xef\xbb\xbf")
    rows = list(csv.reader(io.StringIO(data.decode("utf-8-sig"))))
    assert [row[0] for row in rows] == ["'=h", "'=1+1", "'+1", "'-1", "'@a", "'\t=1", "' =1", "a=1"]
    assert rows[1][1] == "-1"


def test_text_is_one_line_a_row(written):
    assert written(pa.table({"val": ['a\t"b"', "", None]}), "text") == b'a\t"b"\n\n\n'
    assert written(pa.table({"key": ["a"], "val": [1.0]}), "text") == b"a\t1.0\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [("text", "a\nb"), ("text", "a\tb"), ("hive_text", "\x01"), ("hive_text", "\\N")],
)
def test_text_that_a_format_cannot_hold_is_refused(written, name, text):
    with pytest.raises(FormatError, match="Column 's' holds"):
        written(pa.table({"n": [1], "s": [text]}), name)


@pytest.mark.parametrize("name", ["csv", "json", "text"])
def test_python_objects_are_refused(written, name):
    with pytest.raises(SchemaError, match="'o' holds Python objects"):
        written(pa.table({"o": pickle_cells([{1}])}), name)


def test_names_imply_separators_and_compression(written):
    table = pa.table({"a": [1], "b": [2]})
    assert written(table, make_output_format("csv").for_path("x.TSV.gz")) == b"a\tb\n1\t2\n"
    assert make_output_format("csv", compression="zstd").suffix == ".csv.zst"
    with pytest.raises(ValueError, match=r"must end in \.gz"):
        make_output_format("csv", compression="gzip").for_path("x.csv")


@pytest.mark.parametrize("places", range(6))
@pytest.mark.parametrize("size", [1, 1e3, 1e10, 1e15])
def test_rounded_floats_are_spelt_as_python_spells_them(written, places, size):
    rng = random.Random(places)
    numbers = [round(rng.uniform(-size, size), places) for _ in range(500)]
    numbers += [0.0, -0.0, -0.5, 0.0001, -1.0, 9999999999.9999]
    table = pa.table({"x": [None, float("nan"), *numbers], "y": [1] * (len(numbers) + 2)})
    cells = [line.split(",")[0] for line in written(table).decode().splitlines()[1:]]
    assert cells == ["", "", *map(repr, numbers)]
