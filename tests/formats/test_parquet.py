import datetime as dt
import gzip
import pickle
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from format_files import batches, every_type, plan, read, write

from io_formats import FormatError, SchemaError, make_output_format
from io_formats.pickled import pickle_cells


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.parquet"


@pytest.mark.parametrize("copies", [0, 1, 6000])
def test_types_come_back(path, copies):
    table = every_type().take(pa.array([0, 1, 2] * copies, pa.int64()))
    assert read(write(path, table)).equals(table)
    assert b"pandas" not in pq.read_metadata(path).metadata


@pytest.mark.parametrize(
    "labels",
    [["low", "mid", "unused", "high"], [30, 10, 40, 20], pd.to_datetime([3, 1, 4, 2], unit="D")],
)
@pytest.mark.parametrize("codes", [[3, 3, -1, 0, 1], [-1, -1, 1, 1, 0], [-1] * 5])
def test_categories_keep_their_order(path, labels, codes):
    frame = pd.DataFrame({"c": pd.Categorical.from_codes(codes, labels, ordered=True)})
    write(path, pa.Table.from_pandas(frame), row_group_size=2)
    pd.testing.assert_frame_equal(read(path, size=1).to_pandas(), frame)


def test_categories_inside_lists_over_several_row_groups(path):
    table = pa.table(
        {"c": pa.array([["a"], ["b"], ["c"]], pa.list_(pa.dictionary("int32", "string")))}
    )
    assert read(write(path, table, row_group_size=1)).to_pylist() == table.to_pylist()


@pytest.mark.parametrize(
    "stamps",
    [
        pa.array([dt.datetime(9999, 12, 31), None, dt.datetime(1, 1, 1)]),
        pa.array([1_700_000_000_123_456_789, None, 1], pa.timestamp("ns")),
    ],
)
def test_int96_is_exact(path, stamps):
    table = pa.table({"t": stamps, "s": pa.StructArray.from_arrays([stamps], ["t"])})
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(path).equals(table)


def test_int96_that_no_unit_holds_is_refused(path):
    table = pa.table({"far": [dt.datetime(9999, 1, 1)], "fine": pa.array([1], pa.timestamp("ns"))})
    pq.write_table(table, path, use_deprecated_int96_timestamps=True)
    with pytest.raises(FormatError, match="nanoseconds and years"):
        read(path)


@pytest.mark.parametrize(
    ("index", "columns"),
    [
        (pd.RangeIndex(3), {}),
        (pd.Index([7, 1, 4]), {}),
        (pd.Index(["a", "b", "c"]), {"index": ["a", "b", "c"]}),
        (pd.Index([7, 1, 4], name="id"), {"id": [7, 1, 4]}),
        (pd.RangeIndex(10, 4, -2, name="id"), {"id": [10, 8, 6]}),
        (
            pd.MultiIndex.from_arrays([[1, 1, 2], [5, 6, 7]], names=["a", None]),
            {"a": [1, 1, 2], "level_1": [5, 6, 7]},
        ),
    ],
)
def test_pandas_index_is_data_unless_it_numbers_rows(path, index, columns):
    pd.DataFrame({"x": [1, 2, 3]}, index).to_parquet(path, row_group_size=2)
    assert read(path).to_pydict() == {"x": [1, 2, 3], **columns}
    for name, values in columns.items():
        only = read(path, columns=[name], filters=[("x", ">", 2)])
        assert only.to_pydict() == {name: values[2:]}


def test_schemas_unite(tmp_path):
    write(tmp_path / "1.parquet", pa.table({"a": pa.array([1], pa.int32())}))
    write(tmp_path / "2.parquet", pa.table({"a": [2], "b": [None]}))
    write(tmp_path / "3.parquet", pa.table({"b": ["x"], "A": [3]}))
    assert read(tmp_path).to_pydict() == {"a": [1, 2, 3], "b": [None, None, "x"]}
    assert read(tmp_path, columns=["b"]).to_pydict() == {"b": [None, None, "x"]}


@pytest.mark.parametrize("statistics", [True, False])
def test_nulls_are_known_from_statistics(path, statistics):
    table = pa.table({"s": [{"x": None, "y": 1}] * 2, "full": [1, 2], "late": [True, None]})
    pq.write_table(table, path, row_group_size=1, write_statistics=statistics)
    scan = plan(path)
    assert scan.format.nulls(scan.files[0]) == ({"late"} if statistics else None)
    assert read(path).equals(table)


def test_splits_are_runs_of_row_groups(path):
    table = pa.table({"x": np.arange(10_000)})
    scan = plan(write(path, table, row_group_size=1000))
    splits = pickle.loads(pickle.dumps(scan.splits(16_000)))
    assert [split.size for split in splits] == [16_000] * 5


@pytest.mark.parametrize("kind", ["numbers", "one long label", "long labels", "long text"])
def test_a_huge_row_group_is_read_in_small_batches(path, kind):
    rows = np.arange(20_000)
    column = {
        "numbers": lambda: np.arange(2_000_000),
        "one long label": lambda: pa.array(["a", "m" * 2000, "z"]).take(
            rows.clip(0, 1) + (rows == 5)
        ),
        "long labels": lambda: pa.array([f"{n:5000}" for n in range(50)]).take(rows[:4000] % 50),
        "long text": lambda: [f"{n:1000}" for n in rows],
    }[kind]()
    table = pa.table({"x": column})
    pq.write_table(table, path, row_group_size=len(table))
    tables = batches(plan(path), 1 << 20)
    assert max(piece.nbytes for piece in tables) < 2 << 20
    assert pa.concat_tables(tables).equals(table)


def group_rows(path):
    footer = pq.read_metadata(path)
    return [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]


def test_row_groups_do_not_follow_the_tables(path):
    table = pa.table({"x": np.arange(2_400_000)})
    small = [table.slice(row, 7) for row in range(0, 2100, 7)]
    assert group_rows(write(path, *small)) == [2100]
    assert group_rows(write(path, *small, row_group_size=1000)) == [1000, 1000, 100]
    assert read(path).equals(table.slice(0, 2100))
    assert group_rows(write(path, table)) == [800_000] * 3
    wide = pa.table({"x": ["x" * 2**20] * 16})
    assert group_rows(write(path, *[wide] * 5)) == [32, 32, 16]


def test_row_groups_grow_when_their_dictionaries_are_heavy(path):
    labels = pa.array([f"{n:100}" for n in range(8000)])
    column = labels.take(np.random.default_rng(0).integers(0, len(labels), 60_000))
    heavy = pa.table({"a": column, "b": column})
    assert group_rows(write(path, *[heavy] * 5)) == [240_000, 60_000]
    assert group_rows(write(path, *[heavy.take([0] * 60_000)] * 5)) == [180_000, 120_000]


def test_metadata_that_pandas_did_not_write(path):
    pq.write_table(pa.table({"x": [1]}, metadata={"pandas": "no JSON"}), path)
    assert read(path).to_pydict() == {"x": [1]}


def varied_columns(rows=60_000):
    random = np.random.default_rng(0)

    def whole(high):
        return random.integers(0, high, rows)

    return {
        "counter": np.arange(rows),
        "few": whole(20),
        "some": whole(20_000),
        "many": pa.array(whole(10**7), mask=whole(10) == 0),
        "extremes": random.integers(-(2**63), 2**63 - 1, rows),
        "unsigned": np.uint64(2**63 - 30_000) + np.arange(rows, dtype="uint64"),
        "unsigned32": (2**31 - 30_000 + np.arange(rows)).astype("uint32"),
        "wrapping": (2**31 - 30_000 + np.arange(rows)).astype("int32"),
        "small": np.sort(whole(60_000)).astype("int16"),
        "runs": np.repeat(whole(2**62)[: rows // 4], 4),
        "outliers": np.where(whole(50) == 0, 2**62, whole(10**6)),
        "cycle": np.tile(random.random(rows // 6), 6),
        "floats": random.random(rows),
        "cents": whole(10_000) / 100,
        "stamps": pa.array(1_700_000_000_000_000 + whole(10**7) * 10**6, pa.timestamp("us")),
        "days": pa.array(np.sort(whole(50_000)).astype("int32"), pa.date32()),
        "country": [f"country {n}" for n in whole(20)],
        "user": [f"user {n}" for n in whole(30_000)],
        "order": [f"order {n}" for n in whole(10**12)],
        "list": [[n % 5] for n in range(rows)],
    }


def test_no_column_is_larger_than_by_default_and_all_tools_read_it(path, tmp_path):
    table = pa.table(varied_columns())
    pq.write_table(table, tmp_path / "default")
    ours = pq.read_metadata(write(path, table)).row_group(0)
    default = pq.read_metadata(tmp_path / "default").row_group(0)
    for position, name in enumerate(table.column_names):
        chunk = ours.column(position)
        assert chunk.total_compressed_size <= default.column(position).total_compressed_size, name
        assert chunk.statistics.has_min_max
    assert ours.total_byte_size < 0.8 * default.total_byte_size
    assert read(path).equals(table)
    assert pl.read_parquet(path).to_arrow().cast(table.schema).equals(table)
    assert duckdb.read_parquet(str(path)).to_arrow_table().cast(table.schema).equals(table)


@pytest.mark.parametrize("codec", ["zstd", "gzip", "lz4", "brotli", None])
def test_codecs(path, codec):
    table = pa.table({"x": [1, 2]})
    assert read(write(path, table, compression=codec)).equals(table)
    used = pq.read_metadata(path).row_group(0).column(0).compression
    assert used.startswith((codec or "uncompressed").upper())


def test_gzip_inside_the_file_or_around_it(tmp_path):
    pd.DataFrame({"x": [1]}).to_parquet(tmp_path / "a.parquet.gzip", compression="gzip")
    whole = write(tmp_path / "_b.parquet", pa.table({"x": [2]})).read_bytes()
    (tmp_path / "b.parquet.gz").write_bytes(gzip.compress(whole))
    assert read(tmp_path).to_pydict() == {"x": [1, 2]}
    with pytest.raises(FormatError, match="compresses inside"):
        make_output_format("parquet").for_path("a.parquet.gz")


@pytest.mark.parametrize("column", [pickle_cells([object]), pa.array([{}])])
def test_columns_that_parquet_cannot_hold(path, column):
    with pytest.raises(SchemaError, match="'odd'"):
        write(path, pa.table({"odd": column}))


@pytest.mark.parametrize("damage", ["empty", "csv", "cut", "flipped"])
def test_damage_names_the_file(path, damage):
    table = pa.table({"x": np.random.default_rng(0).random(1000)})
    pq.write_table(table, path, write_page_checksum=True)
    data = path.read_bytes()
    flipped = data[:500] + bytes([data[500] ^ 1]) + data[501:]
    contents = {"empty": b"", "csv": b"a,b\n1,2\n3,4\n", "cut": data[:-9], "flipped": flipped}
    path.write_bytes(contents[damage])
    with pytest.raises(FormatError, match=r"a\.parquet is cut off, damaged or not Parquet"):
        read(path)


def test_a_file_that_changes_after_planning(path):
    scan = plan(write(path, pa.table({"x": [1]})))
    write(path, pa.table({"x": [7, 8, 9]}))
    with pytest.raises(FormatError, match="changed"):
        batches(scan)


def test_nesting_limit(path):
    def nested(depth):
        value = 1
        for _ in range(depth):
            value = [value]
        return pa.table({"deep": [value]})

    assert read(write(path, nested(40))).equals(nested(40))
    with pytest.raises(SchemaError, match=r"'deep'.*40 levels"):
        write(path, nested(41))
    pq.write_table(nested(41), path)
    with pytest.raises(SchemaError, match=r"a\.parquet.*'deep'.*40 levels"):
        read(path)


def test_reading_without_filters_leaves_out_arrow_datasets(path):
    write(path, pa.table({"x": ["a"]}))
    code = f"""if True:
        import sys, io_formats as f, io_formats.scan
        scan = io_formats.scan.Scan.of(f.list_files({str(path)!r}), f.make_input_format("parquet"))
        print(len(next(scan.read(scan.splits(99)[0], f.Report(), 99))))
        print("pyarrow.dataset" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"1", b"False"]
