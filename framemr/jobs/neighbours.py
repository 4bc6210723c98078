"""Tables of Dask, Polars, DuckDB and their kin as input, streamed into a temporary dataset."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from framemr.backends.choice import settings_for
from framemr.dataset import Dataset
from framemr.frames.keyval import keyval, to_packed
from framemr.inputs.input import Location, trusting
from framemr.settings import Options
from framemr.storage.destination import Destination, Staging, Written
from framemr.storage.scratch import Scratch

_BUFFER_BYTES = 32 * 2**20
_BATCH_ROWS = 2**17


def is_neighbour(item: Any) -> bool:
    if isinstance(item, pd.DataFrame | pd.Series | pa.Table | pa.ChunkedArray | Dataset):
        return False
    kind = type(item)
    if kind.__name__ == "Series":
        return False
    streams = ("__arrow_c_stream__", "collect_batches", "to_batches")
    return _is_dask(item) or any(hasattr(kind, name) for name in streams)


def _is_dask(item: Any) -> bool:
    return isinstance(item, getattr(sys.modules.get("dask.dataframe"), "DataFrame", ()))


def store_neighbour(item: Any, parameters: Mapping[str, Options] | None) -> Location:
    settings = settings_for(parameters)
    scratch = Scratch(settings.temp_dir, settings.storage_options)
    path = f"{scratch.url}/dataset"
    with Destination(path, None, "error", settings.storage_options, temporary=True) as destination:
        write = _Write(destination.staging)
        if _is_dask(item):
            import dask

            # Dask computes the partitions wherever it would, and each is written where it is.
            parts = [dask.delayed(write.frame)(n, part) for n, part in enumerate(item.to_delayed())]
            receipts = list(dask.compute(*parts))
        else:
            receipts = [write.tables(0, map(plain_table, _tables(item)))]
        destination.prepare(receipts, _one_by_one)
        stored = destination.commit()
    return Location(stored.path, trusting(stored.reader), settings.storage_options, scratch)


def plain_table(table: pa.Table) -> pa.Table:
    """Another library's table without its metadata, and with text that Arrow can compute on."""
    if len(set(table.column_names)) < table.num_columns:
        raise ValueError(f"The table has two columns of one name: {table.column_names}.")
    schema = pa.schema([(column.name, _without_views(column.type)) for column in table.schema])
    return table.replace_schema_metadata(None).cast(schema)


def _without_views(type_: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(type_):
        return pa.dictionary(pa.int32(), _without_views(type_.value_type), type_.ordered)
    if (
        pa.types.is_large_list(type_)
        and (items := _without_views(type_.value_type)) != type_.value_type
    ):
        return pa.large_list(items)
    if pa.types.is_struct(type_):
        return pa.struct([member.with_type(_without_views(member.type)) for member in type_])
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(
        type_, type_
    )


def _tables(item: Any) -> Iterator[pa.Table]:
    if hasattr(type(item), "collect_batches"):
        yield item.head(0).collect().to_arrow()
        yield from (frame.to_arrow() for frame in item.collect_batches(chunk_size=_BATCH_ROWS))
        return
    streams = hasattr(type(item), "__arrow_c_stream__")
    batches = pa.RecordBatchReader.from_stream(item) if streams else item.to_batches()
    yield (batches if streams else item).schema.empty_table()
    yield from (pa.table(batch) for batch in batches)


@dataclass(frozen=True)
class _Write:
    staging: Staging

    def frame(self, number: int, frame: pd.DataFrame) -> Written:
        return self.tables(number, iter([to_packed(keyval(frame))]))

    def tables(self, number: int, tables: Iterator[pa.Table]) -> Written:
        with self.staging.writer(number, _BUFFER_BYTES) as writer:
            for table in tables:
                writer.write(table)
        return writer.written


def _one_by_one(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [function(item) for item in items]
