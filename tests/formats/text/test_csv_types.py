"""A column has one type for the whole input, and no value is altered."""

import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from io_formats import FormatError, SchemaError


def column(cells, sep="\t"):
    return f"x{sep}y\n" + "".join(f"{cell}{sep}k\n" for cell in cells)


@pytest.mark.parametrize(
    ("cells", "type_", "values"),
    [
        (["1", "NA", "-3", "0", ""], "int64", [1, None, -3, 0, None]),
        ([" 1 ", '"2"', '""', "\N{MINUS SIGN}4"], "int64", [1, 2, None, -4]),
        (["9223372036854775807", "-9223372036854775808"], "int64", [2**63 - 1, -(2**63)]),
        (["1", "1.5", ".5", "2.", "1e3", "+0.25"], "double", [1, 1.5, 0.5, 2, 1000, 0.25]),
        (["inf", "-Infinity", "NaN", "1.5"], "double", [float("inf"), -float("inf"), None, 1.5]),
        (["1.000000000000000056e-01", "0.10000000000000000555"], "double", [0.1, 0.1]),
        (["1.234", "5.678"], "double", [1.234, 5.678]),
        (["1,234", "1,5"], "double", [1.234, 1.5]),
        (["1,234", "1,234,567", "12,34,567"], "int64", [1234, 1234567, 1234567]),
        (["1,234", "2.5"], "double", [1234, 2.5]),
        (["1.234", "1.234,5"], "double", [1234, 1234.5]),
        (["1\xa0234,5", "2 345,5"], "double", [1234.5, 2345.5]),
        (["1'234.5"], "double", [1234.5]),
        (["true", "FALSE", "tRue", "NA"], "bool", [True, False, True, None]),
        (
            ["2021-04-03", "2021/4/5", "NA"],
            "date32[day]",
            [date(2021, 4, 3), date(2021, 4, 5), None],
        ),
        (["03/04/2021", "25/04/2021"], "date32[day]", [date(2021, 4, 3), date(2021, 4, 25)]),
        (["3/4/2021", "4/25/2021"], "date32[day]", [date(2021, 3, 4), date(2021, 4, 25)]),
        (["31 Jan 2024", "1-SEP-2024"], "date32[day]", [date(2024, 1, 31), date(2024, 9, 1)]),
        (["March 5, 2024"], "date32[day]", [date(2024, 3, 5)]),
        (
            ["1/31/2024 12:05 AM", "1/31/2024 1:05:09 pm", "2/1/2024"],
            "timestamp[us]",
            [datetime(2024, 1, 31, 0, 5), datetime(2024, 1, 31, 13, 5, 9), datetime(2024, 2, 1)],
        ),
        (
            ["2024-01-31T10:00:00Z", "2024-01-31 11:00:00 +01:00", "2024-01-31 10:00:00 UTC"],
            "timestamp[us, tz=UTC]",
            [datetime(2024, 1, 31, 10, tzinfo=UTC)] * 3,
        ),
    ],
)
def test_cells_that_are_values(read, cells, type_, values):
    result = read(column(cells))
    assert (result.types[0], result.columns["x"]) == (type_, values)


@pytest.mark.parametrize(
    "cells",
    [
        ["00501", "10001"],
        ["1", "-007"],
        ["1.5", "01.5"],
        ["1", "0x1F"],
        ["+4412345678", "1"],
        ["1.5", "+44"],
        ["12345678901234567890", "2"],
        ["9007199254740993", "1.5"],
        ["1234567890123456789.25", "1.5"],
        ["0.12345678901234567890123", "1.5"],
        ["1e999", "1.5"],
        ["1e-999", "1.5"],
        ["NA", "US"],
        ["NA", "null"],
        ["1,234", "5,678"],
        ["192.168.100.200", "10.100.100.101"],
        ["123 456 789"],
        ["03/04/2021", "05/06/2021"],
        ["13/04/2021", "04/13/2021"],
        ["13/04/21"],
        ["2021-02-30", "2021-02-01"],
        ["2021-01-01 10:00:00", "2021-01-01 10:00:00Z"],
        ["2021-01-01 10:00:00.123456789", "9999-01-01 00:00:00"],
        ["true", "1"],
        [" padded ", "x"],
    ],
    ids=str,
)
def test_cells_that_stay_text(read, cells):
    assert read(column(cells)).columns["x"] == cells


def test_nanoseconds_are_kept(read):
    result = read("t\n1970-01-01 00:00:00.000000007\n1970-01-01 00:00:01\n")
    assert result.table["t"].cast(pa.int64()).to_pylist() == [7, 10**9]


def test_an_empty_field_is_null_and_empty_quotes_are_text(read):
    assert read('a,b\n,1\n"",2\nx,3\n').columns["a"] == [None, "", "x"]


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ('x,y\n"2,666",a\n', [2666]),
        ("x;y\n1.234;2,5\n", [1234]),
        ("x;y\n1,234;2,5\n", [1.234]),
        ("x;y\n1,234;2.5\n", [1234]),
        ("x;y\n1.234;a\n", [1.234]),
        ('x,y\n"1,5",a\n"2,25",b\n', [1.5, 2.25]),
        ('x,y\n"1,5",0.5\n', ["1,5"]),
    ],
)
def test_the_dialect_decides_what_a_mark_means(read, content, values):
    assert read(content).columns["x"] == values


@pytest.mark.parametrize(
    ("usual", "last", "type_", "value"),
    [
        ("7", "1.5", "double", 1.5),
        ("7", "n/a-7", "string", "n/a-7"),
        ("7", "00501", "string", "00501"),
        ("7", "12345678901234567890", "string", "12345678901234567890"),
        ("1.5", "9007199254740993", "string", "9007199254740993"),
        ("9007199254740993", "1.5", "string", "1.5"),
        ("", "7", "int64", 7),
        ("NA", "7", "int64", 7),
        ("1,234", "1,5", "double", 1.5),
        ("03/04/2021", "25/04/2021", "date32[day]", date(2021, 4, 25)),
        ("25/04/2021", "04/25/2021", "string", "04/25/2021"),
        ("2021-04-03", "2021-04-03 10:00", "timestamp[us]", datetime(2021, 4, 3, 10)),
        ("true", "maybe", "string", "maybe"),
        ("0001-01-01", "0000-01-01", "string", "0000-01-01"),
        ("25/04/2021", "01/01/0000", "string", "01/01/0000"),
        ("2021-04-03 10:00Z", "0000-12-31 00:00Z", "string", "0000-12-31 00:00Z"),
    ],
)
def test_the_last_cell_decides_after_one_survey(read, small_samples, usual, last, type_, value):
    result = read(column([usual] * 200 + [last]), split=300, batch=200)
    assert (result.types[0], result.columns["x"][-1], result.surveys) == (type_, value, 1)
    assert len(result.table) == 201


@pytest.mark.parametrize("null", ["", "NA"])
def test_late_nulls_need_no_survey_and_mark_only_their_columns(read, small_samples, null):
    rows = "1,2,true\n" * 100
    result = read(f"a,b,c\n{rows}{null},2,true\n{rows}1,2,{null}\n", split=300, batch=200)
    assert (result.types, result.surveys) == (["int64", "int64", "bool"], 0)
    assert result.nullable == {"a", "c"}
    assert result.columns["a"] == [1] * 100 + [None] + [1] * 101


def test_a_late_null_does_not_hide_a_later_fraction(read, small_samples):
    rows = "1,2\n" * 100
    result = read(f"a,b\n{rows},2\n{rows}1.5,2\n", split=300, batch=200)
    assert result.columns["a"] == [1] * 100 + [None] + [1] * 100 + [1.5]


def test_a_clean_large_file_is_read_once_and_a_late_stray_is_named(read):
    rows = "".join(f"{n},{n / 8},x{n},2021-01-01 00:00:00\n" for n in range(60_000))
    clean = read("a,b,c,d\n" + rows, split=1 << 19)
    assert (clean.surveys, clean.columns["a"]) == (0, list(range(60_000)))
    assert clean.splits > 3
    stray = read("a,b,c,d\n" + rows + "oops,1,x,\nworse,1,x,\n", split=1 << 19)
    found = stray.stats["stray_cells"]["a"]
    assert (found["line"], found["text"]) == (60_002, "oops")
    assert "'oops'" in stray.stats["notes"][0]


def test_the_result_does_not_depend_on_the_sample(read, monkeypatch):
    kinds = ["1", "22", "", "NA", "1.5", "1.234", "1,234", "2,5", "007", "true", "2021-03-04"]
    kinds += ["03/04/2021", "25/04/2021", "04/25/2021", "x", "9007199254740993", "1e5"]
    rng = random.Random(1)
    for pool in [["1.234", "1,234", "1"], *(rng.sample(kinds, 3) for _ in range(40))]:
        files = [
            column(sorted(rng.choices(pool, [30, 2, 1], k=12), key=pool.index))
            for _ in range(rng.choice([1, 2, 7]))
        ]
        expected = read(*files).table
        with monkeypatch.context() as patch:
            patch.setattr("io_formats.text.lines.line_input.SAMPLE_BYTES", 32)
            assert read(*files, split=40, batch=32).table.equals(expected), files


def test_files_unite_by_name_whatever_their_dialect(read):
    result = read("a,b\n1,2.5\n", "b;a\r\n4,5;3\r\n", "A, b\n5,6\n", "", "a,b\n")
    assert result.columns == {"a": [1, 3, 5], "b": [2.5, 4.5, 6.0]}


def test_another_file_decides_the_order_of_day_and_month(read):
    assert read("d\n03/04/2021\n", "d\n25/04/2021\n").columns["d"][0] == date(2021, 4, 3)
    result = read("d\n03/04/2021\n", "d\n25/04/2021\n", "d\n04/25/2021\n")
    assert result.types == ["string"]
    assert "date_format" in result.stats["notes"][0]


def test_dtype(read):
    dtype = {"zip": "int32", "ID": str, "p": "decimal(6, 2)", "ok": "boolean", "c": "category"}
    result = read("zip,id,p,ok,c\n00501,1,1.10,yes,u\n2.0,2,NA,0,v\n", dtype=dtype)
    assert result.columns == {
        "zip": [501, 2],
        "id": ["1", "2"],
        "p": [Decimal("1.10"), None],
        "ok": [True, False],
        "c": ["u", "v"],
    }
    assert read("a,b\n1,NA\n", dtype=str).columns == {"a": ["1"], "b": ["NA"]}
    assert read("a;b\n1,5;1.234,5\n", dtype=float).columns == {"a": [1.5], "b": [1234.5]}


@pytest.mark.parametrize(
    ("cell", "dtype"),
    [("1.5", int), ("1.234", int), ("300", "int8"), ("-1", "uint8"), ("1.234", "decimal(6, 2)")],
)
def test_a_cell_that_breaks_dtype_is_a_bad_line(read, cell, dtype):
    with pytest.raises(FormatError, match=f"f0.csv, line 3: '{cell}' in column 'x' is not"):
        read(column(["1", cell], ","), dtype={"x": dtype})


def test_a_declared_date_is_not_guessed_either(read, small_samples):
    cells = ["03/04/2021"] * 30
    with pytest.raises(FormatError, match="date_format"):
        read(column(cells), dtype={"x": "date"})
    decided = read(column([*cells, "04/25/2021"]), dtype={"x": "date"}, split=100)
    assert decided.columns["x"][0] == date(2021, 3, 4)


def test_options_override_inference(read):
    assert read("x\n1.234\n", thousands=".").columns["x"] == [1234]
    assert read("x;y\n1,234;a\n", decimal=",").columns["x"] == [1.234]
    assert read('x,y\n"1,234",a\n', thousands="").columns["x"] == ["1,234"]
    assert read("x\n3/4/21\n", date_format="%d/%m/%y").columns["x"] == [date(2021, 4, 3)]
    by_column = read("x,y\n20210403,20210403\n", date_format={"x": "%Y%m%d"})
    assert by_column.columns == {"x": [date(2021, 4, 3)], "y": [20210403]}
    assert read("x,y\n-9,-9\n1,a\n", na_values=[-9]).columns == {"x": [None, 1], "y": [None, "a"]}
    assert read("x,y\n?,?\n1,a\n", na_values={"x": "?"}).columns["y"] == ["?", "a"]


@pytest.mark.parametrize("option", ["dtype", "na_values"])
def test_an_option_for_a_missing_column_is_an_error(read, option):
    with pytest.raises(SchemaError, match="Did you mean 'price'"):
        read("price\n1\n", **{option: {"prise": "str"}})
