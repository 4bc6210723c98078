"""Tables of Dask, Polars, DuckDB and their kin as input, streamed into a temporary dataset."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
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
from framemr.tables.arrays import WITHOUT_VIEWS
from io_formats import make_input_format
from io_formats.schema import is_list

_BUFFER_BYTES = 32 * 2**20
_BATCH_ROWS = 2**17


def is_neighbour(item: Any) -> bool:
    """Whether it is another library's table. A single column is none."""
    if isinstance(item, pd.DataFrame | pa.Table | pa.ChunkedArray | Dataset):
        return False
    if any(kind.__name__ == "Series" for kind in type(item).__mro__):
        return False
    lazy = _loaded("dask.dataframe", "DataFrame") + _loaded("pyarrow.dataset", "Dataset", "Scanner")
    streams = ("__arrow_c_stream__", "collect_batches")
    return isinstance(item, lazy) or any(hasattr(type(item), name) for name in streams)


def _loaded(module: str, *classes: str) -> Any:
    """These modules are slow to import, and nobody has their tables without doing so."""
    found = (getattr(sys.modules.get(module), name, None) for name in classes)
    return tuple(kind for kind in found if kind is not None)


def neighbour_location(item: Any, parameters: Mapping[str, Options] | None) -> Location:
    settings = settings_for(parameters)
    scratch = Scratch(settings.temp_dir, settings.storage_options)
    path = f"{scratch.url}/dataset"
    fill = cache(partial(_store, item, path, settings.storage_options))
    format = trusting(make_input_format("native"))
    return Location(path, format, settings.storage_options, scratch, fill)


def _store(item: Any, path: str, storage_options: Mapping[str, Any] | None) -> None:
    with Destination(path, None, "error", storage_options, temporary=True) as destination:
        write = _Write(destination.staging)
        if isinstance(item, _loaded("dask.dataframe", "DataFrame")):
            import dask

            # Dask computes the partitions wherever it would, and each is written where it is.
            parts = [dask.delayed(write.frame)(n, part) for n, part in enumerate(item.to_delayed())]
            receipts = list(dask.compute(*parts))
        else:
            receipts = [write.tables(0, map(plain_table, _tables(item)))]
        destination.prepare(receipts, _one_by_one)
        destination.commit()


def plain_table(table: pa.Table) -> pa.Table:
    """Another library's table without its metadata, and with text that Arrow can compute on."""
    if len(set(table.column_names)) < table.num_columns:
        raise ValueError(f"The table has two columns of one name: {table.column_names}.")
    schema = pa.schema([(column.name, _without_views(column.type)) for column in table.schema])
    return table.replace_schema_metadata(None).cast(schema)


def _without_views(type_: pa.DataType) -> pa.DataType:
    types = pa.types
    if types.is_dictionary(type_):
        codes = type_.index_type if types.is_signed_integer(type_.index_type) else pa.int32()
        return pa.dictionary(codes, _without_views(type_.value_type), type_.ordered)
    if types.is_struct(type_):
        return pa.struct([member.with_type(_without_views(member.type)) for member in type_])
    if is_list(type_):
        items = type_.value_field.with_type(_without_views(type_.value_type))
        if types.is_large_list(type_):
            return pa.large_list(items)
        return pa.list_(items, getattr(type_, "list_size", -1))
    return WITHOUT_VIEWS.get(type_, type_)


def _tables(item: Any) -> Iterator[pa.Table]:
    """An empty one first, for the columns."""
    if hasattr(type(item), "collect_batches"):
        yield item.head(0).collect().to_arrow()
        yield from (frame.to_arrow() for frame in item.collect_batches(chunk_size=_BATCH_ROWS))
        return
    if isinstance(item, _loaded("pyarrow.dataset", "Dataset")):
        # With its defaults a scanner reads ahead without bound.
        item = item.scanner(batch_readahead=0, fragment_readahead=0, use_threads=False)
    if isinstance(item, _loaded("pyarrow.dataset", "Scanner")):
        item = item.to_reader()
    batches = pa.RecordBatchReader.from_stream(item)
    yield batches.schema.empty_table()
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
