"""Reading Parquet."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from io_formats.binary.parquet import int96
from io_formats.binary.parquet.columns import Columns
from io_formats.binary.parquet.footer import Footer, Footers, opened
from io_formats.binary.parquet.kept_types import restored
from io_formats.errors import FormatError, SchemaError, nearest
from io_formats.files import File, for_each
from io_formats.input_format import InputFormat, Request, Split
from io_formats.schema import unite_names
from io_formats.shape import Shape

if TYPE_CHECKING:
    from io_formats.binary.parquet.filters import Filter


class _RowGroups(NamedTuple):
    positions: Sequence[int]
    int96_unit: str


@dataclass(frozen=True, kw_only=True)
class ParquetInput(InputFormat):
    name = "parquet"
    suffixes = (".parquet", ".pq")

    filters: Any = None
    """Terms like `[("year", ">=", 2024)]`, a list of such lists, or an Arrow expression."""
    _filter: Filter | None = field(default=None, repr=False, compare=False)
    _footers: Footers | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        # The module of filters imports pyarrow.dataset, which is slow.
        if self.filters is not None and not isinstance(self.filters, pc.Expression):
            from io_formats.binary.parquet.filters import alternatives

            alternatives(self.filters)

    def wants(self, file: File) -> bool:
        if self.filters is None or not file.partition:
            return True
        from io_formats.binary.parquet.filters import partition_filter

        columns = tuple((name, value.type) for name, value in file.partition.items())
        if columns not in self._partition_filters:
            self._partition_filters[columns] = partition_filter(self.filters, pa.schema(columns))
        known = self._partition_filters[columns]
        return known is None or known.allows(file.partition)

    @cached_property
    def _partition_filters(self) -> dict[tuple[Any, ...], Filter | None]:
        return {}

    def for_input(self, files: Sequence[File]) -> Self:
        ready = replace(self, _footers=Footers())
        if self.filters is None:
            return ready
        from io_formats.binary.parquet.filters import Filter, spelling

        schemas = for_each(files, ready.schema)
        distinct: dict[tuple[Any, ...], File] = {}
        for file, schema in zip(files, schemas, strict=True):
            own = {name: value.type for name, value in file.partition.items()}
            own.update(zip(schema.names, schema.types, strict=True))
            distinct.setdefault(tuple(own.items()), file)

        def type_of(name: str) -> pa.DataType:
            shapes = []
            for columns, file in distinct.items():
                own = spelling(name, [own for own, _ in columns])
                found = pa.schema((name, type_) for column, type_ in columns if column == own)
                shapes.append((str(file), Shape.declared(found)))
            if united := Shape.unite(shapes).columns:
                return united[name].type
            known = dict.fromkeys(own for columns in distinct for own, _ in columns)
            raise SchemaError(
                f"{files[0]} has no column {name!r} to filter. {nearest(name, known)}"
            )

        return replace(ready, _filter=Filter.of(self.filters, type_of))

    def _footer(self, file: File) -> Footer:
        return Footer(file) if self._footers is None else self._footers[file]

    def schema(self, file: File) -> pa.Schema:
        footer = self._footer(file)
        if int96.unit_of(file, footer) == "ns":
            return footer.columns_as(footer.metadata.schema.to_arrow_schema()).schema
        return footer.columns.schema

    def nulls(self, file: File) -> Collection[str] | None:
        return self._footer(file).nulls()

    def splits(self, file: File, size: int) -> Iterable[Split]:
        footer = self._footer(file)
        unit = int96.unit_of(file, footer)
        names = footer.columns.names
        wanted = names if self.columns is None else unite_names([list(names), self.columns])[1]
        columns = [names[name] for name in wanted if name in names]
        groups: Iterable[int] = range(len(footer.group_rows))
        if self._filter is not None:
            groups = self._filter.row_groups(footer, file.partition)
        run: list[int] = []
        run_bytes = 0
        for group in filter(footer.group_rows.__getitem__, groups):
            group_bytes = max(footer.extent([group], columns).decoded, footer.group_rows[group])
            if run and run_bytes + group_bytes > size:
                yield Split(file, run_bytes, _RowGroups(run, unit))
                run, run_bytes = [], 0
            run.append(group)
            run_bytes += group_bytes
        if run:
            yield Split(file, run_bytes, _RowGroups(run, unit))

    def read(self, split: Split, request: Request) -> Iterator[pa.Table]:
        if self.filters is not None and self._filter is None:
            raise FormatError("A Parquet format with filters must first be given `for_input`")
        file, footer = split.file, self._footer(split.file)
        names = request.schema.names
        if self._filter is not None:
            own = self._filter.own_names(footer.columns.schema.names)
            names = list(dict.fromkeys([*names, *own.values()]))
        for table in _named_tables(split, footer, names, request.batch_bytes):
            if self._filter is not None:
                table = self._filter.passing(table, file.partition)
            yield table


def _named_tables(
    split: Split, footer: Footer, names: Sequence[str], batch_bytes: int
) -> Iterator[pa.Table]:
    """Those of the columns that the file has, as its schema shows them."""
    columns = footer.columns
    stored = {columns.names[name]: name for name in names if name in columns.names}
    ranges = {name: footer.ranges[name] for name in names if name in footer.ranges}
    groups, unit = split.detail
    # Arrow cannot join the categories of several row groups inside a list or struct.
    apart = ranges or not columns.with_inner_categories.isdisjoint(stored)
    with opened(split.file) as source:
        if not split.file.compression and source.size() != split.file.size:
            raise FormatError(f"{split.file} changed while it was read")
        for run in [[group] for group in groups] if apart else [groups]:
            start = sum(footer.group_rows[: run[0]])
            wanted = _RowGroups(run, unit), list(stored)
            for batch in _batches(source, footer, *wanted, batch_bytes, split.file.is_local):
                int96.check_years(batch, split.file, footer)
                shown = {
                    stored[own]: _decoded(own, values, columns)
                    for own, values in zip(batch.schema.names, batch.columns, strict=True)
                    if own in stored
                }
                for name, index in ranges.items():
                    part = index[start : start + len(batch)]
                    shown[name] = np.arange(part.start, part.stop, part.step)
                start += len(batch)
                yield pa.table(shown) if shown else pa.Table.from_batches([batch])


def _decoded(name: str, values: pa.Array, columns: Columns) -> pa.Array | pa.ChunkedArray:
    if name in columns.variable and isinstance(values, pa.DictionaryArray):
        values = values.dictionary.cast(columns.stored.field(name).type).take(values.indices)
    return restored(name, values, columns.kept[name]) if name in columns.kept else values


def _batches(
    source: pa.NativeFile,
    footer: Footer,
    groups: _RowGroups,
    columns: list[str],
    batch_bytes: int,
    local: bool,
) -> Iterator[pa.RecordBatch]:
    extent = footer.extent(groups.positions, columns)
    small = extent.stored <= batch_bytes
    parquet = pq.ParquetFile(
        source,
        metadata=footer.metadata,
        read_dictionary=extent.coded,
        coerce_int96_timestamp_unit=groups.int96_unit,
        page_checksum_verification=True,
        # Either way a byte is fetched once: in few requests, or a little of each column at a time.
        pre_buffer=small and not local,
        buffer_size=0 if small else max(1 << 16, batch_bytes // (2 * len(columns))),
    )
    rows = max(1, int(batch_bytes / max(extent.row_bytes, 1)))
    for batch in parquet.iter_batches(rows, groups.positions, columns, use_threads=False):
        yield from _pieces(batch, extent.coded, batch_bytes)


def _pieces(batch: pa.RecordBatch, coded: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
    """Slices whose codes stand for about `size` bytes: one long label may be in every row."""
    lengths = {name: pc.binary_length(batch[name].dictionary) for name in coded}
    if len(batch) * sum(pc.max(each).as_py() or 0 for each in lengths.values()) <= size:
        yield batch
        return
    row_bytes = np.zeros(len(batch), np.int64)
    for name, each in lengths.items():
        row_bytes += each.take(batch[name].indices).fill_null(0).to_numpy()
    starts = np.flatnonzero(np.diff(row_bytes.cumsum() // size, prepend=-1)).tolist()
    for start, stop in zip(starts, [*starts[1:], len(batch)], strict=True):
        yield batch.slice(start, stop - start)
