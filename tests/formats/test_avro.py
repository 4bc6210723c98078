import datetime as dt

import fastavro
import pyarrow as pa
import pytest
from format_files import every_type, plan, read, write

from io_formats import FormatError, SchemaError
from io_formats.pickled import pickle_cells


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.avro"


def foreign(path, schema, records, **options):
    with path.open("wb") as sink:
        fastavro.writer(sink, schema, records, **options)
    return path


def record(name="row", **fields):
    members = [{"name": member, "type": type_} for member, type_ in fields.items()]
    return {"type": "record", "name": name, "fields": members}


@pytest.mark.parametrize("codec", ["snappy", "deflate", "bzip2", "xz", "zstd", None])
def test_types_come_back(path, codec):
    assert read(write(path, every_type(), compression=codec)).equals(every_type())


def test_others_read_the_values(path):
    table = every_type().select(["huge", "money", "day", "zoned_s", "struct", "list", "time_s"])
    table = table.append_column("category", pa.array(["b", None, "a"]).dictionary_encode())
    with write(path, table).open("rb") as stream:
        assert list(fastavro.reader(stream)) == table.to_pylist()
    assert read(path)["category"].to_pylist() == ["b", None, "a"]


def test_every_split_edge(path):
    rows = [{"n": n, "text": "x" * (n % 9)} for n in range(40)]
    foreign(path, record(n="long", text="string"), rows, sync_interval=30)
    for size in (4, 28, 64, 68, 200, 404):
        assert len(plan(path).splits(size)) > 2
        assert read(path, size).to_pylist() == rows


def test_unions_and_types_used_twice(path):
    point = record("geo.point", x="int")
    stamp = {"type": "long", "logicalType": "timestamp-millis"}
    schema = record(wide=["int", "long"], a=point, b=["null", "geo.point"], any=[stamp, "string"])
    rows = [
        {"wide": 1, "a": {"x": 1}, "b": None, "any": 0},
        {"wide": 2**60, "a": {"x": 2}, "b": {"x": 3}, "any": "never"},
    ]
    start = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
    assert read(foreign(path, schema, rows)).to_pylist() == [
        rows[0] | {"any": {"long": start, "string": None}},
        rows[1] | {"any": {"long": None, "string": "never"}},
    ]


def test_values_that_are_not_records(path):
    assert read(foreign(path, "string", ["a", "b"])).to_pydict() == {"val": ["a", "b"]}


def test_a_file_cut_anywhere_is_refused_or_ends_with_a_block(path):
    rows = [{"n": n} for n in range(30)]
    data = foreign(path, record(n="long"), rows, sync_interval=10, codec="deflate").read_bytes()
    for length in range(len(data)):
        path.write_bytes(data[:length])
        if not data[:length].endswith(data[-16:]):
            with pytest.raises(FormatError, match=r"a\.avro"):
                read(path, size=120)


def test_a_damaged_marker_loses_no_rows_in_silence(path):
    data = foreign(path, "long", range(100), sync_interval=10).read_bytes()
    at = data.index(data[-16:], len(data) // 2)
    path.write_bytes(data[:at] + bytes(16) + data[at + 16 :])
    for size in (16, 100, 10_000):
        with pytest.raises(FormatError, match="damaged"):
            read(path, size)


def test_schemas_without_end_are_refused(path):
    with pytest.raises(FormatError, match="holds itself"):
        read(foreign(path, record("node", next=["null", "node"]), []))
    doubling = record("t0", x="int")
    for level in range(1, 30):
        doubling = record(f"t{level}", a=doubling, b=f"t{level - 1}")
    with pytest.raises(FormatError, match="unfolds"):
        read(foreign(path, doubling, []))


@pytest.mark.parametrize(
    "column",
    [
        pickle_cells([object]),
        pa.array([[(1, 2)]], pa.map_(pa.int8(), pa.int8())),
        pa.array([[("k", 1), ("k", 2)]], pa.map_(pa.string(), pa.int8())),
        pa.array([{"a b": 1}]),
        pa.array([1], pa.time64("ns")),
    ],
)
def test_columns_that_avro_cannot_hold(path, column):
    with pytest.raises(SchemaError, match="'odd'"):
        write(path, pa.table({"odd": column}))


def test_half_floats_are_written_as_floats(tmp_path):
    table = pa.table({"x": pa.array([1.5, None, -0.25]).cast(pa.float16())})
    path = write(tmp_path / "a.avro", table)
    assert read(path)["x"].to_pylist() == [1.5, None, -0.25]
