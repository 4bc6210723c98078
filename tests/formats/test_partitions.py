import datetime as dt
import random
from decimal import Decimal
from urllib.parse import quote

import pyarrow as pa
import pytest
from format_files import every_type, read, write

from io_formats import FormatError, SchemaError, list_files
from io_formats.partitions import NULL, partition_columns, partition_folders, partition_markers

TEXTS = ["007", "1", "a/b", "..", ".", "50%", "%41", "", None, NULL, "NULL", "a=b", " x ", "é東"]
TEXTS += ["a\nb", "\0", "\\", "\x1b[2J", "\u202e", "#?*", "_a"]


def write_partitioned(folder, table, by):
    for relative, rows in partition_folders(table, by):
        assert relative.isprintable()
        assert relative.count("/") == len(by) - 1
        write(folder / relative / "part.parquet", rows)
    for marker in partition_markers(table.schema, by):
        (folder / marker).touch()


@pytest.mark.parametrize(
    "column",
    [
        pa.array(TEXTS),
        pa.array(["1", "2"]),
        pa.array([None], "int32"),
        pa.array([0.1, 1e300, 1.0, float("-inf"), None]),
        pa.array([0.1, 3], "float32"),
        pa.array([Decimal("1E-10"), Decimal(100)]),
        pa.array([10, 100, 1000, -1], pa.timestamp("ms", "+05:30")),
        pa.array(["b", None, "a", "b"]).dictionary_encode(),
        pa.array([3, 1]).dictionary_encode(),
        *every_type().select(["int8", "huge", "flag", "day", "day64", "wide", "nothing"]).columns,
        *every_type().select(["stamp_s", "stamp_ns", "zoned_us", "large_string"]).columns,
    ],
    ids=lambda column: str(column.type),
)
def test_values_and_types_come_back(tmp_path, column):
    table = pa.table({"row": range(len(column)), "p": column})
    write_partitioned(tmp_path, table, ["p"])
    for path in (tmp_path, tmp_path / "*/*.parquet"):
        found = read(path).sort_by("row")
        assert found.schema == table.schema
        assert found.to_pylist() == table.to_pylist()


@pytest.mark.parametrize("name", ["_p", ".p", "a=b", "a/b", "..", "50%", "é p."])
def test_column_names_come_back(tmp_path, name):
    table = pa.table({"x": [1], name: ["1"]})
    write_partitioned(tmp_path, table, [name])
    assert read(tmp_path).equals(table)
    assert partition_columns(str(p.relative_to(tmp_path)) for p in tmp_path.rglob("*")) == [name]


def test_rows_keep_their_order_in_each_folder():
    draw = random.Random(0)
    rows = [{"a": draw.randrange(70), "b": draw.randrange(70), "row": n} for n in range(9000)]
    table = pa.Table.from_pylist(rows)
    expected = {}
    for row in rows:
        expected.setdefault(f"b={row['b']}/a={row['a']}", []).append({"row": row["row"]})
    folders = partition_folders(pa.concat_tables([table[:5], table[5:]]), ["b", "a"])
    assert [(name, part.to_pylist()) for name, part in folders] == list(expected.items())


def test_equal_values_share_a_folder():
    def folders(*columns):
        tables = (pa.table({"p": column, "x": column}) for column in columns)
        return [name for table in tables for name, _ in partition_folders(table, "p")]

    assert folders([0.0, -0.0, None, float("nan")], [0]) == ["p=0", f"p={NULL}", "p=0"]
    one_instant = (
        pa.array([1], pa.timestamp("s", "CET")),
        pa.array([1000], pa.timestamp("ms", "UTC")),
    )
    assert len(set(folders(*one_instant))) == 1


def test_one_partition_keeps_the_types_and_places_of_the_levels_below(tmp_path):
    write_partitioned(tmp_path, pa.table({"a": [1], "b": ["2"], "x": [3]}), ["a", "b"])
    assert list_files(tmp_path)[0].partition_positions == {"a": 0, "b": 1}
    [file] = list_files(tmp_path / "a=1")
    assert (dict(file.partition), file.partition_positions) == ({"b": pa.scalar("2")}, {"b": 0})


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["-1", "2", "NULL"], [-1, 2, None]),
        (["1", "2.5"], [1.0, 2.5]),
        (["False", "True"], [False, True]),
        (["2024-02-29", NULL], [dt.date(2024, 2, 29), None]),
        (["2024-02-29 12:00:00.000000"], [dt.datetime(2024, 2, 29, 12)]),
        (["1", "007"], None),
        (["1.1", "1.10"], None),
        (["1", "1.0"], None),
        (["2023-02-29"], None),
        (["1", "9" * 20], None),
        (["NULL", "NA", "US"], None),
        (["1e5", "0x1F"], None),
    ],
)
def test_foreign_folders_get_a_type_only_if_no_value_is_altered(tmp_path, texts, values):
    for row, text in enumerate(texts):
        write(tmp_path / f"p={quote(text)}/a.parquet", pa.table({"row": [row]}))
    assert read(tmp_path).sort_by("row")["p"].equals(pa.chunked_array([values or texts]))


@pytest.mark.parametrize(
    ("by", "message"),
    [
        (["lnog"], "Did you mean 'long'"),
        (["long"], "longer than the 255 bytes"),
        (["list"], "cannot hold list"),
        (["x", "x"], "distinct"),
    ],
)
def test_refusals(by, message):
    table = pa.table({"long": ["é" * 126], "list": [[1]], "x": [1]})
    with pytest.raises(FormatError, match=message):
        list(partition_folders(table, by))


def test_files_need_a_column_of_their_own():
    with pytest.raises(SchemaError, match="every column"):
        partition_markers(pa.schema({"a": pa.int8()}), "a")


def test_a_folder_that_contradicts_its_marker(tmp_path):
    write_partitioned(tmp_path, pa.table({"p": [1], "x": [1]}), ["p"])
    (tmp_path / "p=1").rename(tmp_path / "p=one")
    with pytest.raises(SchemaError, match=r"'p'.* is not int64"):
        list_files(tmp_path)
