"""Writing and reading whole files through the format protocol."""

import pyarrow as pa

from io_formats import Report, input_format_for, list_files, make_input_format, make_output_format
from io_formats.errors import WrongGuess
from io_formats.scan import Scan


def write(path, *tables, schema=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    format = make_output_format(path.suffix[1:], **options)
    with path.open("wb") as sink, format.writer(sink, schema or tables[0].schema) as add:
        for table in tables:
            add(table)
    return path


def plan(path, **options):
    [(format, files)] = input_format_for(list_files(path), None)
    return Scan.of(files, make_input_format(format.name, **options))


def batches(scan, size=1 << 26):
    splits = scan.splits(size)
    try:
        return [table for split in splits for table in scan.read(split, Report(), size)]
    except WrongGuess:
        return batches(scan.revised([(split, scan.survey(split, size)) for split in splits]), size)


def read(path, size=1 << 26, **options):
    scan = plan(path, **options)
    return pa.concat_tables(batches(scan, size) or [scan.shape.schema.empty_table()])


def every_type():
    """Three rows, the second null, of each type that typed formats keep."""
    numbers = pa.array([1, None, 86_399])
    by_cast = ["int32", "int64", "uint32", "uint64", "float32", "float64", "string", "large_string"]
    columns = {name: numbers.cast(name) for name in by_cast}
    for unit in ("s", "ms", "us", "ns"):
        columns[f"stamp_{unit}"] = numbers.cast(pa.timestamp(unit))
        columns[f"zoned_{unit}"] = numbers.cast(pa.timestamp(unit, "Asia/Kolkata"))
        columns[f"duration_{unit}"] = numbers.cast(pa.duration(unit))
    nested = pa.struct({"at": pa.timestamp("s", "UTC"), "tags": pa.list_(pa.string())})
    columns |= {
        "int8": pa.array([-128, None, 127], pa.int8()),
        "huge": pa.array([2**64 - 1, None, 0], pa.uint64()),
        "flag": [True, None, False],
        "bytes": [b"\xff\0", None, b""],
        "pair": pa.array([b"ab", None, b"cd"], pa.binary(2)),
        "day": pa.array([-719162, None, 2932896], pa.date32()),
        "day64": pa.array([0, None, 86_400_000], pa.date64()),
        "time_s": pa.array([0, None, 86_399], pa.time32("s")),
        "time_us": numbers.cast(pa.time64("us")),
        "money": pa.array(["-1.10", None, "9" * 30]).cast(pa.decimal128(32, 2)),
        "wide": pa.array(["-1.10", None, "9" * 50]).cast(pa.decimal256(60, 2)),
        "nothing": pa.nulls(3),
        "list": [[1, None], None, []],
        "vector": pa.array([[1, 2], None, [3, 4]], pa.list_(pa.float32(), 2)),
        "struct": pa.array([{"at": 1, "tags": ["a"]}, None, {}], nested),
        "map": pa.array([[("k", 1)], None, []], pa.map_(pa.string(), pa.int64())),
        "struct.at": ["not", None, "a member"],
        "unit price €": [1.5, None, float("inf")],
    }
    return pa.table(columns)
