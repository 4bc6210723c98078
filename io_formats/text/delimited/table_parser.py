"""From blocks of separated fields to typed rows, or to the evidence for their types."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property, reduce
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from io_formats.errors import WrongGuess
from io_formats.schema import is_text
from io_formats.text.cells.buffers import flags, holds_any, with_nulls
from io_formats.text.cells.choices import TEXT, Spelling, inferred_readings
from io_formats.text.cells.dtypes import by_column, declared_types
from io_formats.text.cells.evidence import Evidence
from io_formats.text.cells.reading import Reading, read_columns
from io_formats.text.delimited.formulas import unguarded
from io_formats.text.delimited.options import DelimitedOptions
from io_formats.text.delimited.records import Records
from io_formats.text.delimited.sniffing import Table
from io_formats.text.lines.blocks import LINE_END, count_lines
from io_formats.text.lines.parser import Block, Columns, Parsed, Parser
from io_formats.text.objects.building import readings_for

_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?")
_FILLED_LINE = re.compile(rb"\S[^\r\n]*")


@dataclass(frozen=True, kw_only=True)
class TableColumns(Columns):
    readings: Mapping[str, Reading]
    undecided: Mapping[str, frozenset[Reading] | None] = field(default_factory=dict)
    """Text for want of a deciding cell, with the readings that all values so far allow."""
    left_out: tuple[str, ...] = ()
    """They have no name and, so far, no value."""


class TableParser(Parser):
    def __init__(self, options: DelimitedOptions, layout: Table) -> None:
        self._options, self._layout = options, layout
        self.declared = by_column(declared_types(options.dtype), layout.names)
        self._null_markers = {
            name: _null_markers(given, options.null)
            for name, given in (
                dict.fromkeys(layout.names if options.null else ())
                | by_column(options.na_values, layout.names)
            ).items()
        }
        self._date_formats = by_column(options.date_format, layout.names)
        one_column = len(layout.names) == 1 and not layout.double_spaced
        blank_is_null = one_column and options.skip_blank_lines is None
        self._drop_blank = options.skip_blank_lines is not False and not blank_is_null
        self._trim_end = blank_is_null or options.skipfooter > 0
        self._trimmed = 0

    @cached_property
    def sep(self) -> str | None:
        return self._layout.grammar.sep if len(self._layout.names) > 1 else None

    def readings(self, name: str) -> Sequence[Reading]:
        """All that come into question for a column."""
        options = self._options
        spelling = Spelling(
            options.decimal, options.thousands, self._date_formats.get(name), self.sep
        )
        if name in self.declared:
            return readings_for(self.declared[name], spelling)
        return inferred_readings(spelling)

    def edge(self, lines: bytes) -> int:
        return self._layout.grammar.likely_start(lines, len(self._layout.names))

    def blocks(self, lines: Iterator[bytes], last: bool) -> Iterator[Block]:
        if not self._layout.names:
            return iter(())
        records = self._layout.grammar.whole_records(lines, last)
        return self._without_footer(records) if last and self._trim_end else records

    def examine(self, block: Block) -> Parsed:
        records = self._records(block, self._layout.names)
        self._reject(
            records,
            {name: self._unreadable(name, records.cells[name]) for name in self.declared},
        )
        evidence = {
            name: Evidence.of(cells, self.readings(name), records.line)
            for name, cells in records.cells.items()
        }
        return Parsed(records.lines, bad=records.bad, rows=records.rows, evidence=evidence)

    def parse(
        self, block: Block, columns: TableColumns, wanted: Sequence[str], guessing: bool
    ) -> Parsed:
        wanted = [name for name in wanted if name in columns.readings]
        # Which rows are bad must not depend on the columns that a job asks for.
        checked = [name for name, type_ in self.declared.items() if type_ != TEXT.type]
        typed = list(dict.fromkeys([*wanted, *checked]))
        left_out = columns.left_out if guessing else ()
        records = self._records(block, [*typed, *left_out])
        readings = {name: columns.readings[name] for name in typed}
        values = read_columns(records.cells, readings, records.rows)
        misfits = {name: values[name].misfits for name in checked}
        for name, rows in misfits.items():
            if not (guessing and len(rows)):
                continue
            if len(self._unreadable(name, records.cells[name].take(rows))) < len(rows):
                raise WrongGuess(f"column {name!r} is spelt otherwise than its sample")
        bad = self._reject(records, misfits)
        for name in wanted:
            rows = values[name].misfits
            if len(rows) and name not in misfits and not bad[rows].all():
                raise WrongGuess(f"column {name!r} is not all {values[name].array.type}")
        for name in (*wanted, *left_out) if guessing else ():
            if name in left_out or name in columns.undecided:
                self._confirm_undecided(name, records.cells[name], columns)
        arrays = {name: self._finished(values[name].array) for name in wanted}
        table = pa.table(arrays or {"": pa.nulls(len(bad))})
        table = table.filter(pa.array(~bad)) if bad.any() else table
        blank, self._trimmed = records.blank + self._trimmed, 0
        return Parsed(records.lines, table if wanted else table.select([]), records.bad, blank)

    def _records(self, block: Block, names: Sequence[str]) -> Records:
        strict = self._options.on_bad_lines == "error"
        records = Records(block, self._layout, names, self._drop_blank, strict)
        for name in self._null_markers.keys() & records.cells.keys():
            cells = records.cells[name].fill_null("") if self._options.null else records.cells[name]
            marked = pc.is_in(cells, self._null_markers[name])
            records.cells[name] = with_nulls(cells, flags(marked))
        return records

    def _unreadable(self, name: str, cells: pa.Array) -> np.ndarray:
        """The positions of cells that are not of the declared type, however they are read."""
        first, *others = self.readings(name)
        rows = first.read(cells).misfits
        return reduce(lambda rows, other: rows[other.read(cells.take(rows)).misfits], others, rows)

    def _reject(self, records: Records, misfits: Mapping[str, np.ndarray]) -> np.ndarray:
        """Turns the rows with these cells into bad lines, and returns their mask."""
        bad = np.zeros(records.rows, bool)
        for name, rows in misfits.items():
            for row in rows[~bad[rows]].tolist():
                cell = records.cells[name][row].as_py()[:80]
                records.reject(row, f"{cell!r} in column {name!r} is not {self.declared[name]}")
            bad[rows] = True
        if bad.any():
            records.bad.sort()
            records.drop(bad)
        return bad

    def _confirm_undecided(self, name: str, cells: pa.Array, columns: TableColumns) -> None:
        if cells.null_count == len(cells):
            return
        found = Evidence.of(cells, self.readings(name), line_of=int)
        before = columns.undecided.get(name)
        after = found.survivors if before is None else found.survivors & before
        if found.values and (name in columns.left_out or (after and after != before)):
            raise WrongGuess(f"column {name!r} has values of a kind that its sample lacked")

    def _finished(self, array: pa.Array) -> pa.Array:
        if self._options.guards_formulas and is_text(array.type) and holds_any(array, "'"):
            return unguarded(array)
        return array

    def _without_footer(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Without the last `skipfooter` records, and the empty lines around them."""
        grammar, count = self._layout.grammar, self._options.skipfooter
        held: list[Block] = []
        for block in blocks:
            filled = (s for s in grammar.spans(block.data) if block.data[s.start : s.end].strip())
            if block.data.strip() and len(list(islice(filled, count + 1))) > count:
                yield from held
                held = []
            held.append(block)
        data = b"".join(block.data for block in held)
        end = len(data.rstrip())
        if count:
            starts = [span.start for span in grammar.spans(data) if span.start < end]
            end = len(data[: starts[-count]].rstrip()) if len(starts) > count else 0
        if end and (line_end := LINE_END.search(data, end)):
            end = line_end.end()
        self._trimmed = count_lines(data[end:]) - len(_FILLED_LINE.findall(data, end))
        yield Block(data[:end], all(block.regular for block in held))


def _null_markers(na_values: Any, null: str) -> pa.Array:
    """A number stands for all its spellings: -999 for -999.0 and -999,00 too."""
    several = isinstance(na_values, Iterable) and not isinstance(na_values, str)
    texts = {str(one) for one in (na_values if several else [na_values]) if one is not None}
    for number in [Decimal(text) for text in texts if _PLAIN_NUMBER.fullmatch(text)]:
        spellings = (f"{number:.{places}f}" for places in range(10))
        texts |= {s.replace(".", mark) for s in spellings if Decimal(s) == number for mark in ".,"}
    return pa.array([*texts, *filter(None, [null])], pa.string())
