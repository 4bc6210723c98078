import datetime as dt
import random
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from format_files import plan, read, write

from io_formats import SchemaError, make_input_format

VALUES = {
    "int": [-5, 0, 3, 2**53 + 1],
    "float": [-1.5, 0.0, 2.0, float("nan")],
    "text": ["", "a", "b" * 5000, "é"],
    "day": [dt.date(1960, 1, 1), dt.date(2024, 2, 29), dt.date(2024, 3, 1)],
    "stamp": [dt.datetime(2024, 1, day, tzinfo=dt.UTC) for day in (1, 2, 3)],
    "money": [Decimal("-1.50"), Decimal("0.25"), Decimal("7.00")],
    "flag": [False, True],
}


@pytest.mark.parametrize("seed", range(3))
def test_skipping_row_groups_never_changes_the_rows(tmp_path, seed):
    draw = random.Random(seed)
    columns = {name: draw.choices([*values, None], k=40) for name, values in VALUES.items()}
    table = pa.table({"row": range(40), **columns})
    path = write(tmp_path / "a.parquet", table, row_group_size=2)

    def term():
        name = draw.choice(list(VALUES))
        sign = draw.choice(["=", "!=", "<", "<=", ">", ">=", "in", "not in"])
        return (
            name,
            sign,
            draw.sample(VALUES[name], 2) if "in" in sign else draw.choice(VALUES[name]),
        )

    for _ in range(50):
        filters = [[term() for _ in range(draw.randint(1, 2))] for _ in range(draw.randint(1, 2))]
        expression = pq.filters_to_expression(filters)
        for given, oracle in [(filters, expression), (~expression, ~expression)]:
            found = read(path, columns=["row"], filters=given)
            assert found["row"].to_pylist() == table.filter(oracle)["row"].to_pylist(), given


@pytest.mark.parametrize(
    "filters",
    [
        [("x", ">=", 95)],
        pc.field("x") >= 95,
        [("x", "in", {95, 96, 97, 98, 99})],
        [("share", ">", 9.45)],
        [("name", ">=", "n095")],
        [("at", ">=", "1970-01-01 00:01:35")],
    ],
)
def test_row_groups_are_skipped(tmp_path, filters):
    x = pa.array(range(100))
    names = pa.array([f"n{n:03}" for n in range(100)]).dictionary_encode()
    table = pa.table(
        {"x": x, "share": pc.divide(x, 10.0), "name": names, "at": x.cast(pa.timestamp("s"))}
    )
    path = write(tmp_path / "a.parquet", table, row_group_size=10)
    assert read(path, filters=filters)["x"].to_pylist() == [95, 96, 97, 98, 99]
    assert len(plan(path, filters=filters).splits(1)) == 1


@pytest.fixture
def years(tmp_path):
    for year in ("2023", "2024", "__HIVE_DEFAULT_PARTITION__"):
        for day in ("2000-01-01", "2000-01-02"):
            write(tmp_path / f"year={year}/day={day}/a.parquet", pa.table({"x": [1, 2]}))
    return tmp_path


@pytest.mark.parametrize(
    ("filters", "files", "rows"),
    [
        ([("year", "=", 2024)], 2, 4),
        ([("YEAR", "in", ["2024"]), ("x", ">", 1)], 2, 2),
        ([("year", "is", None), ("day", ">", "2000-01-01")], 1, 2),
        ([[("year", "=", 2024)], [("x", "=", 1)]], 6, 8),
        ((pc.field("year") == 2023) & (pc.field("x") > 1), 2, 2),
        ((pc.field("year") == 2023) | (pc.field("x") > 1), 6, 8),
        ((pc.field("year") == 2023) & pc.field("x").isin([1]), 2, 2),
        ((pc.field("year") == 2023) | pc.field("x").is_valid(), 6, 12),
        (pc.field("year") + pc.field("x") == 2025, 4, 4),
        ([("year", "=", 1999)], 0, 0),
    ],
)
def test_partitions_are_pruned(years, filters, files, rows):
    assert len(read(years, filters=filters)) == rows
    assert len(read(years, filters=filters, columns=["day"])) == rows
    assert len(plan(years, filters=filters).files) == files


def test_pruned_files_are_not_opened(years):
    (years / "year=2023/day=2000-01-01/a.parquet").write_text("damaged")
    assert len(read(years, filters=pc.field("year") == 2024)) == 4


def test_a_column_that_files_lack_or_spell_otherwise(tmp_path):
    write(tmp_path / "1.parquet", pa.table({"a": [1]}))
    write(tmp_path / "2.parquet", pa.table({"a": [2, 3], "b": pa.array([1, 5], pa.int8())}))
    write(tmp_path / "3.parquet", pa.table({"a": [4], "B": [7.5]}))
    assert read(tmp_path, columns=["a"], filters=[("b", ">", 2)])["a"].to_pylist() == [3, 4]
    assert read(tmp_path, filters=pc.field("b").is_null())["a"].to_pylist() == [1]


def test_a_member_of_a_struct(tmp_path):
    path = write(tmp_path / "a.parquet", pa.table({"s (x)": [{"x": 1}, {"x": 2}], "n": [1, 2]}))
    assert read(path, filters=pc.field("s (x)", "x") == 2)["n"].to_pylist() == [2]


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ([("yaer", "=", 1)], "Did you mean 'year'"),
        (pc.field("yaer") == 1, "Did you mean 'year'"),
        ([("x", "=", "one")], "does not fit"),
        (pc.field("x") + 1, "does not fit"),
    ],
)
def test_filters_that_do_not_fit(years, filters, message):
    with pytest.raises(SchemaError, match=message):
        read(years, filters=filters)


@pytest.mark.parametrize(
    "filters",
    ["x > 1", ("x", ">", 1), [], [("x", "=>", 1)], [("x", "in", "ab")], [("x", "=", None)]],
)
def test_malformed_filters(filters):
    with pytest.raises(ValueError, match=r"(?i)filter"):
        make_input_format("parquet", filters=filters)


@pytest.mark.parametrize(
    "midnight",
    [
        "2024-01-02",
        "2024-01-02 00:00:00",
        "2024-01-01T23:00:00Z",
        "2024-01-02 00:00+01:00",
        dt.date(2024, 1, 2),
        dt.datetime(2024, 1, 2),
        dt.datetime(2024, 1, 1, 23, tzinfo=dt.UTC),
    ],
)
def test_a_time_without_a_zone_is_on_the_columns_clock(tmp_path, midnight):
    hours = [dt.datetime(2024, 1, 1, 22, tzinfo=dt.UTC) + dt.timedelta(hours=n) for n in range(3)]
    table = pa.table({"n": range(3), "at": pa.array(hours, pa.timestamp("ms", "Europe/Oslo"))})
    path = write(tmp_path / "a.parquet", table, row_group_size=1)
    assert read(path, filters=[("at", ">=", midnight)])["n"].to_pylist() == [1, 2]
    assert read(path, filters=[("at", "in", [midnight])])["n"].to_pylist() == [1]


def test_nanoseconds_count(tmp_path):
    path = write(tmp_path / "a.parquet", pa.table({"at": pa.array([0, 1], pa.timestamp("ns"))}))
    assert read(path, filters=[("at", "=", pd.Timestamp(1))])["at"].cast("int64").to_pylist() == [1]


def test_a_zone_does_not_fit_a_column_without_one(tmp_path):
    path = write(tmp_path / "a.parquet", pa.table({"at": [dt.datetime(2024, 1, 1)]}))
    with pytest.raises(SchemaError, match="does not fit"):
        read(path, filters=[("at", ">", dt.datetime(2024, 1, 1, tzinfo=dt.UTC))])


def test_values_that_can_be_gone_through_only_once_are_refused():
    with pytest.raises(ValueError, match="takes a list"):
        make_input_format("parquet", filters=[("x", "in", iter([1]))])
