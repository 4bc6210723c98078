"""From the evidence of all files to one type for a column, and one reading in each file."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from io_formats.errors import FormatError
from io_formats.text.cells.choices import AS_GIVEN, INFERRED_TYPES, INTEGERS, TEXT
from io_formats.text.cells.dates import DAY_FIRST, MONTH_FIRST
from io_formats.text.cells.evidence import Evidence
from io_formats.text.cells.numbers import COMMA, DIGITS, POINT, Numbers
from io_formats.text.cells.reading import Reading

_MARKS, _ORDERS = {POINT, COMMA}, {DAY_FIRST, MONTH_FIRST}


@dataclass(frozen=True)
class Witness:
    """One column in one file."""

    file: str
    evidence: Evidence
    readings: Sequence[Reading]
    """All that came into question."""
    sep: str | None
    mark: str | None
    """The decimal mark that the file's columns prove."""


@dataclass(frozen=True)
class Decision:
    readings: Sequence[Reading]
    """One for each witness."""
    undecided: bool = False
    """It is text only for want of a deciding cell."""
    doubtful: bool = False
    """Cells that were not seen could change it without breaking its readings."""
    note: str | None = None
    stray: dict[str, Any] | None = None


def proven_mark(columns: Iterable[Evidence]) -> str | None:
    """The decimal mark of a file, if its columns of fractions agree on one."""
    marks = set()
    for evidence in columns:
        styles = _styles(evidence)
        # 1.234.567 may be a code as well, so only a fraction proves a decimal comma.
        grouped = styles == {COMMA} and COMMA in _whole_styles(evidence)
        if len(styles & _MARKS) == 1 and DIGITS not in styles and not grouped:
            marks |= styles & _MARKS
    return _only(marks)


def infer(name: str, witnesses: Sequence[Witness]) -> Decision:
    as_text = [TEXT] * len(witnesses)
    valued = [witness for witness in witnesses if witness.evidence.values]
    if not valued:
        return Decision(as_text, undecided=True)
    if not all(witness.evidence.survivors for witness in valued):
        return _kept_as_text(name, witnesses)
    proven = {(_only(_styles(witness.evidence)), witness.sep) for witness in valued}
    styles = {witness.file: _style(witness, proven) for witness in valued}
    doubtful = {style for style, _ in proven} >= _ORDERS
    if unclear := next((witness for witness in valued if not styles[witness.file]), None):
        note = _ambiguity(name, unclear, "stays text")
        return Decision(as_text, undecided=True, doubtful=doubtful, note=note)
    for type_ in INFERRED_TYPES:
        found = {w.file: _survivor(w, styles[w.file], type_) for w in valued}
        if all(found.values()):
            used = [reading.style for reading in found.values() if reading]
            readings = [found.get(w.file) or _without_values(w, used, type_) for w in witnesses]
            return Decision(readings, doubtful=doubtful)
    return _kept_as_text(name, witnesses)


def _styles(evidence: Evidence) -> set[str]:
    return {reading.style for reading in evidence.survivors}


def _whole_styles(evidence: Evidence) -> set[str]:
    return {reading.style for reading in evidence.survivors if reading.type == pa.int64()}


def _only(things: set[Any]) -> Any:
    return next(iter(things)) if len(things) == 1 else None


def _style(witness: Witness, proven: set[tuple[str | None, str | None]]) -> str | None:
    """How this file spells the column, or None if nothing decides it."""
    styles = _styles(witness.evidence)
    if certain := next((style for style in (AS_GIVEN, DIGITS) if style in styles), None):
        return certain
    if styles == _ORDERS:
        return _only({style for style, _ in proven} & _ORDERS)
    unlikely = styles == {COMMA} and witness.sep == "," and witness.mark != COMMA
    if unlikely and any(reading.style == POINT for reading in witness.readings):
        return None  # Beside decimal points, "1,5" is rather a list.
    if styles != _MARKS:
        return _only(styles)
    elsewhere = _only({style for style, sep in proven if sep == witness.sep} & _MARKS)
    if mark := witness.mark or elsewhere:
        return mark
    grouped = witness.sep == "," and POINT in _whole_styles(witness.evidence)
    return POINT if grouped or not witness.evidence.commas else None


def _survivor(witness: Witness, style: str | None, type_: pa.DataType) -> Reading | None:
    styles = [style, witness.mark, POINT, COMMA] if style == DIGITS else [style]
    by_style = {one.style: one for one in witness.evidence.survivors if one.type == type_}
    reading = next((by_style[style] for style in styles if style in by_style), None)
    unproven = _styles(witness.evidence) == _MARKS and not witness.evidence.commas
    if unproven and isinstance(reading, Numbers) and reading.style == POINT:
        # A later 1,234 would leave 1.234 open again, so it must break the guess.
        return replace(reading, thousands=reading.thousands.replace(",", ""))
    return reading


def _without_values(witness: Witness, used: Sequence[str], type_: pa.DataType) -> Reading:
    """The likeliest reading for rows of this file that were not seen."""
    by_style = {reading.style: reading for reading in witness.readings if reading.type == type_}
    styles = [DIGITS, witness.mark, *used, *by_style]
    return next(by_style[style] for style in styles if style in by_style)


def _kept_as_text(name: str, witnesses: Sequence[Witness]) -> Decision:
    """Text for good. If most values are numbers or dates, say which one is not."""
    as_text = [TEXT] * len(witnesses)
    fits: Counter[tuple[str, pa.DataType]] = Counter()
    for witness in witnesses:
        fits.update({(one.style, one.type): n for one, n in witness.evidence.fits.items()})
    fits.pop((INTEGERS.style, INTEGERS.type), None)
    if not fits or 2 * max(fits.values()) < sum(w.evidence.values for w in witnesses):
        return Decision(as_text)
    best = max(fits, key=fits.__getitem__)
    for witness in witnesses:
        reading = next((one for one in witness.readings if (one.style, one.type) == best), TEXT)
        if cell := witness.evidence.stray(reading):
            kind = "numbers" if isinstance(reading, Numbers) else f"{best[1]} values"
            note = (
                f"Column {name!r} is text, not {kind}, because of {cell.text!r} in {witness.file}, "
                f"line {cell.line}. To change that, give na_values or dtype."
            )
            stray = {"file": witness.file, "line": cell.line, "text": cell.text}
            return Decision(as_text, note=note, stray=stray)
    return Decision(as_text)


def _ambiguity(name: str, witness: Witness, outcome: str) -> str:
    dates = _ORDERS & {reading.style for reading in witness.evidence.fits}
    question, option = (
        ("the day or the month comes first", "date_format, such as '%d/%m/%Y'")
        if dates
        else ("a comma is the decimal mark", "decimal or thousands")
    )
    cell = witness.evidence.strays.get(INTEGERS) or witness.evidence.first
    assert cell is not None
    return (
        f"Column {name!r} {outcome}: nothing shows whether {question} in {cell.text!r} "
        f"({witness.file}, line {cell.line}). Give {option}."
    )


def spell_declared(name: str, witnesses: Sequence[Witness], complete: bool) -> Decision:
    """For a column of a given type: in each file, the reading that takes the most cells."""
    leaders = [_leaders(witness) for witness in witnesses]
    orders = {best[0].style for best in leaders if len(best) == 1} & _ORDERS
    readings, doubtful = [], orders == _ORDERS
    for witness, best in zip(witnesses, leaders, strict=True):
        wanted = witness.mark or _only(orders)
        if {reading.style for reading in best} == _ORDERS:
            wanted = _only(orders)
            if not wanted and complete:
                raise FormatError(_ambiguity(name, witness, "cannot be read"))
            doubtful |= not wanted
        readings.append(next((one for one in best if one.style == wanted), best[0]))
    return Decision(readings, doubtful=doubtful)


def _leaders(witness: Witness) -> list[Reading]:
    fits = witness.evidence.fits
    most = max(fits.values(), default=0)
    return [reading for reading in witness.readings if fits.get(reading, 0) == most]
