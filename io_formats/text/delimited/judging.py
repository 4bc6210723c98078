"""From what was found in the files to one type for each column, and its reading in each file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from io_formats.schema import unite_names
from io_formats.text.cells.decision import Decision, Witness, infer, proven_mark, spell_declared
from io_formats.text.cells.dtypes import declared_types, refuse_unknown
from io_formats.text.cells.evidence import Evidence
from io_formats.text.cells.numbers import Numbers
from io_formats.text.cells.reading import Reading
from io_formats.text.delimited.options import DelimitedOptions
from io_formats.text.delimited.sniffing import Table
from io_formats.text.delimited.table_parser import TableColumns, TableParser
from io_formats.text.lines.finding import Finding
from io_formats.text.lines.line_input import Seen, Verdict

_NOTHING = Evidence()


@dataclass
class _Draft:
    """One examined file while its columns are decided."""

    name: str
    layout: Table
    finding: Finding
    parser: TableParser
    mark: str | None
    readings: dict[str, Reading] = field(default_factory=dict)
    undecided: dict[str, frozenset[Reading] | None] = field(default_factory=dict)

    def evidence(self, column: str) -> Evidence:
        found: Evidence = self.finding.evidence.get(column, _NOTHING)
        return found

    def witness(self, column: str) -> Witness:
        readings = self.parser.readings(column)
        return Witness(self.name, self.evidence(column), readings, self.parser.sep, self.mark)

    def columns(self, left_out: set[str]) -> TableColumns:
        types = {name: self.readings[name].type for name in self.layout.names}
        types |= self.parser.declared
        return TableColumns(
            schema=pa.schema(item for item in types.items() if item[0] not in left_out),
            nulls=frozenset(n for n in types if self.evidence(n).values < self.finding.rows),
            readings=self.readings,
            undecided=self.undecided,
            left_out=tuple(name for name in types if name in left_out),
        )


def judge(options: DelimitedOptions, seen: Sequence[Seen], complete: bool) -> Verdict:
    drafts = _drafts(options, seen)
    places: dict[str, list[tuple[_Draft, str]]] = {}
    united = unite_names(draft.layout.names for draft in drafts.values())
    for draft, names in zip(drafts.values(), united, strict=True):
        for name, own in zip(names, draft.layout.names, strict=True):
            places.setdefault(name, []).append((draft, own))
    known = [*places, *seen[0].file.partition] if places else []
    refuse_unknown("dtype", declared_types(options.dtype), known)
    refuse_unknown("na_values", options.na_values, known)
    refuse_unknown("date_format", options.date_format, known)
    decisions = {name: _decide(name, found, complete) for name, found in places.items()}
    left_out = {name for name, found in places.items() if _is_padding(found)}
    columns = {path: draft.columns(left_out) for path, draft in drafts.items()}
    by_layout = {id(draft.layout): columns[path] for path, draft in drafts.items()}
    # A file with nothing in it must not make the columns of the others nullable.
    model = next((one for one in columns.values() if one.schema), None)
    for file, layout, _ in seen:
        own_columns = columns.get(file.path) or by_layout[id(layout)]
        empty = model is not None and not own_columns.schema
        columns[file.path] = replace(model, nulls=frozenset()) if model and empty else own_columns
    notes = [decision.note for decision in decisions.values() if decision.note]
    return Verdict(
        columns,
        doubtful=any(decision.doubtful for decision in decisions.values()),
        notes=[*_remarks(seen), *notes],
        stats=_stats({name: one for name, one in decisions.items() if name not in left_out}),
    )


def _drafts(options: DelimitedOptions, seen: Sequence[Seen]) -> dict[str, _Draft]:
    parsers: dict[int, TableParser] = {}
    examined = {id(layout) for _, layout, finding in seen if finding}
    drafts = {}
    for file, layout, finding in seen:
        assert isinstance(layout, Table)
        if finding is None and id(layout) in examined:
            continue
        finding = finding or Finding()
        parser = parsers.get(id(layout)) or TableParser(options, layout)
        parsers[id(layout)] = parser
        mark = proven_mark(finding.evidence.values())
        drafts[file.path] = _Draft(str(file), layout, finding, parser, mark)
    return drafts


def _decide(name: str, places: Sequence[tuple[_Draft, str]], complete: bool) -> Decision:
    witnesses = [draft.witness(own) for draft, own in places]
    if any(own in draft.parser.declared for draft, own in places):
        decision = spell_declared(name, witnesses, complete)
    else:
        decision = infer(name, witnesses)
    for (draft, own), witness, reading in zip(places, witnesses, decision.readings, strict=True):
        draft.readings[own] = reading
        if decision.undecided:
            draft.undecided[own] = witness.evidence.survivors if witness.evidence.values else None
    return decision


def _is_padding(places: Sequence[tuple[_Draft, str]]) -> bool:
    """Whether a column is only what a separator at the end of each line leaves."""
    return all(
        (tail := draft.layout.unnamed_tail)
        and own in draft.layout.names[-tail:]
        and own not in draft.parser.declared
        and not draft.evidence(own).values
        for draft, own in places
    )


def _remarks(seen: Sequence[Seen]) -> list[str]:
    files: dict[str, list[str]] = {}
    for file, layout, _ in seen:
        assert isinstance(layout, Table)
        if remark := layout.remark if layout.names else "There is nothing in {file}.":
            files.setdefault(remark, []).append(str(file))
    return [
        remark.format(file=first + (f" and {len(others):,} more" if others else ""))
        for remark, (first, *others) in files.items()
    ]


def _stats(decisions: Mapping[str, Decision]) -> dict[str, Any]:
    spellings = {
        name: sorted(styles)
        for name, decision in decisions.items()
        if (styles := {one.style for one in decision.readings if _has_spellings(one)})
    }
    return {
        "types": {name: str(decision.readings[0].type) for name, decision in decisions.items()},
        "spellings": spellings,
        "stray_cells": {name: one.stray for name, one in decisions.items() if one.stray},
    }


def _has_spellings(reading: Reading) -> bool:
    return isinstance(reading, Numbers) or pa.types.is_temporal(reading.type)
