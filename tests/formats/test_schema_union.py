import datetime as dt
import itertools
from decimal import Decimal

import pyarrow as pa
import pytest
from format_files import every_type

from io_formats import SchemaError
from io_formats.pickled import PICKLED, pickle_cells, unpickle_cells
from io_formats.schema import cast, conform, unite_names, unite_types
from io_formats.shape import Shape


def united(*columns):
    tables = [pa.table({"x": column}) for column in columns]
    shape = Shape.unite((f"table {n}", Shape.of(table)) for n, table in enumerate(tables))
    return pa.concat_tables(map(shape.conform, tables))["x"]


def categories(codes, labels, index="int8"):
    return pa.DictionaryArray.from_arrays(pa.array(codes, index), labels)


def test_any_two_types_unite_alike_in_either_order():
    for a, b in itertools.combinations(every_type().schema.types, 2):
        assert unite_types(a, b) == unite_types(b, a), (a, b)


def test_any_two_columns_unite_without_loss_or_with_an_error():
    def comparable(value):
        is_day = type(value) is dt.date
        return dt.datetime(value.year, value.month, value.day) if is_day else value

    outcomes = []
    for a, b in itertools.permutations(every_type().columns, 2):
        try:
            found = united(a, b).to_pylist()
        except SchemaError:
            continue
        outcomes.append(found)
        assert [*map(comparable, found)] == [*map(comparable, a.to_pylist() + b.to_pylist())]
    assert len(outcomes) > 200


@pytest.mark.parametrize(
    ("a", "b", "type_"),
    [
        (pa.array([1], "int8"), pa.array([255], "uint8"), pa.int16()),
        ([1], [1.5], pa.float64()),
        ([2**53 + 1], [2.0], pa.int64()),
        ([1], pa.array([2**64 - 1], "uint64"), pa.uint64()),
        (pa.array([None], "float64"), ["a"], pa.string()),
        (categories([0], ["a"]), ["b"], pa.string()),
        ([[1]], [[1.5], []], pa.list_(pa.float64())),
        ([Decimal("1.5")], [Decimal("100")], pa.decimal128(4, 1)),
    ],
)
def test_united_types(a, b, type_):
    column = united(a, b)
    assert column.type == type_
    assert column.to_pylist() == pa.array(a).to_pylist() + pa.array(b).to_pylist()


def test_structs_unite_by_member():
    found = united([{"a": 1, "b": "x"}], [{"c": True, "a": 1.5}]).to_pylist()
    assert found == [{"a": 1, "b": "x", "c": None}, {"a": 1.5, "b": None, "c": True}]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([1], ["1"]),
        ([True], [1]),
        ([2**53 + 1], [0.5]),
        ([-1], pa.array([2**64 - 1], "uint64")),
        ([dt.datetime(2024, 1, 1)], [dt.datetime(2024, 1, 1, tzinfo=dt.UTC)]),
        ([Decimal("0.12345678901234567891")], [0.5]),
        ([[Decimal("0.12345678901234567891")]], [[0.5]]),
        ([[2**53 + 1]], [[0.5]]),
        ([[dt.date(9999, 1, 1)]], pa.array([[1]], pa.list_(pa.timestamp("ns")))),
    ],
)
def test_columns_that_do_not_unite(a, b):
    with pytest.raises(SchemaError, match="'x'"):
        united(a, b)


def test_categories_unite_and_outgrow_their_codes():
    first, second = ([f"{letter}{n:03}" for n in range(100)] for letter in "ba")
    column = united(categories([99, None], first), categories([0], second))
    assert column.to_pylist() == ["b099", None, "a000"]
    assert all(chunk.dictionary.to_pylist() == second + first for chunk in column.chunks)


def test_python_objects_take_in_other_values():
    column = united(pickle_cells([{1}, None]), [2], pa.nulls(1))
    assert column.type == PICKLED
    assert unpickle_cells(column) == [{1}, None, 2, None]


@pytest.mark.parametrize(
    ("values", "to"),
    [
        ([0.1], pa.float32()),
        ([1.5], pa.int64()),
        ([300], pa.int8()),
        ([2], pa.bool_()),
        ([1.234], pa.decimal128(5, 2)),
        ([dt.datetime(2024, 1, 1, 12)], pa.date32()),
        ([dt.datetime(2024, 1, 1)], pa.timestamp("us", "UTC")),
        ([{"a": 1, "b": 2}], pa.struct({"a": pa.int64()})),
        (range(300), pa.dictionary(pa.int8(), pa.int64())),
        (categories([0], [0.1]), pa.dictionary(pa.int8(), pa.float32())),
    ],
)
def test_casts_that_would_lose_something(values, to):
    with pytest.raises(SchemaError, match="'x' cannot go"):
        cast(pa.chunked_array([pa.array(values)]), to, "x")


def test_cents_go_between_floats_and_decimals():
    floats = pa.chunked_array([[cents / 100 for cents in range(-999, 999)]])
    decimals = cast(floats, pa.decimal128(5, 2), "x")
    assert decimals.to_pylist() == [Decimal(cents) / 100 for cents in range(-999, 999)]
    assert cast(decimals, pa.float64(), "x").equals(floats)


def test_rows_outlive_their_columns():
    bare = conform(pa.table({"a": [1, 2]}), pa.schema([]))
    assert conform(bare, pa.schema({"b": pa.int8()})).to_pydict() == {"b": [None, None]}


def test_names_differ_by_case_only_where_one_file_has_both():
    assert unite_names([["a", "Id"], ["A", "a", " id"]]) == [["a", "Id"], ["A", "a", "Id"]]


def test_a_shape_notices_new_nulls_and_categories():
    shape = Shape.of(pa.table({"n": [1], "c": categories([0], ["a", "b"])}))
    assert shape.fits(pa.table({"n": [2], "c": categories([0], ["b"])}))
    assert not shape.fits(pa.table({"n": pa.array([None], "int64"), "c": categories([0], ["b"])}))
    assert not shape.fits(pa.table({"n": [2], "c": categories([0], ["z"])}))
