"""The timestamps of Hive, Impala and Spark: any day, to the nanosecond.

No Arrow unit holds them all, and Arrow's reader wraps or cuts them without a word.
"""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types

from io_formats.binary.parquet.footer import Footer, opened
from io_formats.errors import FormatError
from io_formats.files import File

_MICROSECONDS = range(-62_135_769_600 * 10**6, 253_402_387_200 * 10**6)
"""The years 1 to 9999, in either calendar and any zone."""


def unit_of(file: File, footer: Footer) -> str:
    """Microseconds, which reach any year, unless the file holds finer digits."""
    footer.int96_unit = footer.int96_unit or _needed_unit(file, footer)
    return footer.int96_unit


def _needed_unit(file: File, footer: Footer) -> str:
    if not footer.int96 or b"org.apache.spark.version" in footer.properties:
        return "us"

    def numbers(source: pa.NativeFile, unit: str) -> Iterator[pa.Array]:
        parquet = pq.ParquetFile(
            source,
            metadata=footer.metadata,
            coerce_int96_timestamp_unit=unit,
            pre_buffer=False,
            buffer_size=1 << 20,
        )
        for batch in parquet.iter_batches(columns=footer.int96, use_threads=False):
            for column in batch.columns:
                yield from (leaf.cast(pa.int64()) for leaf in _timestamps(column))

    finer = farther = False
    with opened(file) as source:
        for micros, nanos in zip(numbers(source, "us"), numbers(source, "ns"), strict=True):
            if not micros.equals(nanos):  # Else a neighbour in a struct, of another encoding.
                finer |= not pc.multiply(micros, 1000).equals(nanos)
                farther |= (pc.max(pc.abs(micros)).as_py() or 0) >= 2**63 // 1000
    if finer and farther:
        raise FormatError(
            f"The INT96 timestamps {footer.int96} of {file} have both nanoseconds and years "
            "outside 1678 to 2261, and no type holds both. Write them again in microseconds."
        )
    return "ns" if finer else "us"


def check_years(batch: pa.RecordBatch, file: File, footer: Footer) -> None:
    for name in set(footer.int96).intersection(batch.schema.names):
        for leaf in _timestamps(batch[name]):
            bounds = pc.min_max(leaf.cast(pa.int64())).as_py().values()
            if leaf.type.unit == "us" and any(b and b not in _MICROSECONDS for b in bounds):
                raise FormatError(
                    f"Column {name!r} of {file} has an INT96 timestamp outside the years 1 to "
                    "9999, which cannot be decoded safely. Leave it out with `columns`."
                )


def _timestamps(array: pa.Array) -> Iterator[pa.Array]:
    if types.is_timestamp(array.type):
        yield array
    elif types.is_struct(array.type):
        for member in array.flatten():
            yield from _timestamps(member)
    elif types.is_nested(array.type):
        yield from _timestamps(array.values)
