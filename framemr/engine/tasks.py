"""What map and reduce tasks do. Each can run twice without harm, and returns a receipt."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from framemr.engine.checkpoint import Saved
from framemr.engine.combining import Gatherer, origin_of
from framemr.engine.reading import ReadTask
from framemr.engine.receipt import Receipt
from framemr.errors import KeyValError, LostDataError
from framemr.inputs.input import Input, Piece
from framemr.reporting.progress import Watch
from framemr.reporting.tally import Tally
from framemr.shuffle.batches import Batcher
from framemr.shuffle.blocks import Block, MemoryBlock
from framemr.shuffle.budget import Budget
from framemr.shuffle.plan import Share, buckets_by_hash
from framemr.shuffle.store import Store
from framemr.steps.caller import Caller
from framemr.steps.step import Chunk, Result, Rows, masked_columns
from framemr.storage.destination import Staging
from framemr.tables.grouping import Codes
from framemr.tables.layout import Layout, key_table
from io_formats import Report
from io_formats.errors import nearest

_MANY_FILES = 32


@dataclass(frozen=True)
class Writing:
    """The end of a job's last stage."""

    stagings: Mapping[str | None, Staging]
    buffer_bytes: int

    def write(self, task: int, results: Iterable[Result], receipt: Receipt, watch: Watch) -> None:
        tally = receipt.tally
        writers: dict[str | None, Any] = {}
        with ExitStack() as open_writers:
            for table, output, _ in results:
                watch.check()
                with tally.timing("write"):
                    if output not in writers:
                        writer = self._staging(output).writer(task, self.buffer_bytes)
                        writers[output] = open_writers.enter_context(writer)
                    writers[output].write(table)
                del table
            with tally.timing("write"):
                open_writers.close()
        receipt.written = {output: writer.written for output, writer in writers.items()}

    def _staging(self, output: str | None) -> Staging:
        if output in self.stagings:
            return self.stagings[output]
        names = [name for name in self.stagings if name is not None]
        if output is None:
            raise KeyValError(
                f"The outputs are {names}, so the last function must return route(...)."
            )
        if not names:
            raise KeyValError(f"route needs a dict as output, such as {{{output!r}: 'some/path'}}.")
        raise KeyValError(
            f"route names {output!r}, which is not an output. {nearest(output, names)}"
        )


@dataclass(frozen=True)
class Mapper:
    """Reads a task's splits and calls the map."""

    inputs: Sequence[Input]
    callers: Sequence[Caller]
    budget: Budget
    watch: Watch

    def results(self, task: ReadTask, receipt: Receipt) -> Iterator[Result]:
        tally = receipt.tally
        chunks: Iterator[Chunk] = (
            chunk for piece in task.pieces for chunk in self._chunks(task, piece, receipt)
        )
        if len(task.pieces) >= _MANY_FILES:
            chunks = _joining_small(chunks, self.callers[task.source], self.budget.chunk // 8)
        for result in self.callers[task.source].results(chunks, tally, self.watch):
            tally.totals["rows_out"] += len(result.table)
            tally.most["columns_out"] = max(tally.most["columns_out"], result.table.num_columns)
            yield result

    def _chunks(self, task: ReadTask, piece: Piece, receipt: Receipt) -> Iterator[Chunk]:
        input, pace, totals = (
            self.inputs[task.source],
            self.callers[task.source].pace,
            receipt.tally.totals,
        )
        file = piece.file
        masked = masked_columns(input.layouts[piece.scan])
        receipt.tally.most["columns_in"] = len(input.layouts[piece.scan].schema)
        receipt.reports.append(report := Report())
        tables = receipt.tally.timed("read", input.read(piece, report, self.budget.chunk))
        offset = 0
        for table in _coalesced(tables, self.budget.chunk // 8):
            row_bytes = max(table.nbytes / len(table), 1)
            while len(table):
                rows = pace.chunk_rows(row_bytes)
                # Equal chunks, so that no sliver is left over.
                rows = -(-len(table) // -(-len(table) // rows))
                yield Chunk([Rows(table.slice(0, rows), masked)], file, piece.number, offset)
                table, offset = table.slice(rows), offset + rows
                totals.update(rows_in=rows, bytes_in=int(rows * row_bytes))
                self.watch.advance(task.number, totals["rows_in"], totals["bytes_in"])


def _joining_small(chunks: Iterable[Chunk], caller: Caller, most_bytes: int) -> Iterator[Chunk]:
    held: list[Chunk] = []
    rows = size = 0
    for chunk in chunks:
        table, own_size = chunk.rows.table, chunk.rows.table.get_total_buffer_size()
        rows, size = rows + len(table), size + own_size
        fits = (
            caller.joins_files
            and size <= most_bytes
            and rows <= caller.pace.chunk_rows(size / rows)
        )
        if held and not (fits and table.schema.equals(held[0].rows.table.schema, True)):
            yield _joined(held)
            held, rows, size = [], len(table), own_size
        held.append(chunk)
    if held:
        yield _joined(held)


def _joined(chunks: Sequence[Chunk]) -> Chunk:
    first, *others = chunks
    if not others:
        return first
    rows = Rows(pa.concat_tables(chunk.rows.table for chunk in chunks), first.rows.masked)
    files = [(chunk.file, len(chunk.rows.table)) for chunk in chunks]
    return Chunk([rows], f"{first.file} and {len(others):,} more", files=files)


def _coalesced(tables: Iterable[pa.Table], least_bytes: int) -> Iterator[pa.Table]:
    held, size = [], 0
    for table in tables:
        held.append(table)
        if (size := size + table.nbytes) >= least_bytes:
            table, held, size = pa.concat_tables(held), [], 0
            yield table
    if held:
        yield pa.concat_tables(held)


@dataclass(frozen=True)
class MapToOutput:
    mapper: Mapper
    writing: Writing
    saved: Saved

    def __call__(self, task: ReadTask) -> Receipt:
        mapper, receipt = self.mapper, Receipt()
        results = self.saved.results(task.number, receipt, mapper.results(task, receipt))
        with closing(results):
            self.writing.write(task.number, results, receipt, mapper.watch)
        mapper.watch.advance(task.number, receipt.tally.totals["rows_in"])
        return receipt


@dataclass(frozen=True)
class MapToBlocks:
    mapper: Mapper
    gatherer: Gatherer
    store: Store
    buckets: int
    by_range: bool
    saved: Saved

    def __call__(self, task: ReadTask) -> tuple[Receipt, list[Block]]:
        mapper, receipt = self.mapper, Receipt()
        tally, blocks = receipt.tally, []
        gathered = self.gatherer.tables(mapper.results(task, receipt), tally, mapper.watch)
        with closing(self.saved.results(task.number, receipt, gathered)) as results:
            for result in results:
                if not len(result.table):
                    receipt.empty = result
                    continue
                with tally.timing("shuffle"):
                    receipt.layouts.append((origin_of(result), Layout.of(result.table)))
                    block = MemoryBlock.cut(task.source, result.table, self._buckets(result.table))
                    blocks.append(self.store.keep(block))
                tally.totals["spilled_bytes"] += 0 if blocks[-1] is block else block.size
                del result, block
        mapper.watch.advance(task.number, tally.totals["rows_in"])
        return receipt, blocks

    def _buckets(self, table: pa.Table) -> Codes:
        if self.by_range:
            return Codes(key_table(table)[0].to_numpy().astype(np.int64), self.buckets)
        return buckets_by_hash(table, self.buckets)


@dataclass(frozen=True)
class ReduceToOutput:
    batcher: Batcher
    caller: Caller
    writing: Writing
    saved: Saved
    watch: Watch

    def __call__(self, task: tuple[Share, list[Block]]) -> Receipt:
        (share, blocks), receipt = task, Receipt()
        results = self.saved.results(
            share.number, receipt, self._results(share, blocks, receipt.tally)
        )
        with closing(results):
            self.writing.write(share.number, results, receipt, self.watch)
        self.watch.advance(share.number, share.rows)
        return receipt

    def _results(self, share: Share, blocks: list[Block], tally: Tally) -> Iterator[Result]:
        for result in self.caller.reduce(self._batches(share, blocks, tally), tally, self.watch):
            tally.totals["rows_out"] += len(result.table)
            yield result

    def _batches(self, share: Share, blocks: list[Block], tally: Tally) -> Iterator[list[Rows]]:
        masked = [masked_columns(layout) for layout in self.batcher.layouts]
        totals = tally.totals
        for tables in self.batcher.batches(blocks, share.start, share.stop, totals):
            totals["rows_in"] += sum(map(len, tables))
            yield [Rows(*side) for side in zip(tables, masked, strict=True)]
            self.watch.advance(
                share.number, totals["rows_in"], share.size * totals["rows_in"] // share.rows
            )
        if totals["rows_in"] != share.rows:
            raise LostDataError(
                f"{share.rows:,} rows went into the shuffle for a reduce task, "
                f"but {totals['rows_in']:,} came out."
            )
