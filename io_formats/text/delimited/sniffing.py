"""A file's separator, title and header, from its first records."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, NamedTuple

from io_formats.compression import split_compression
from io_formats.errors import FormatError
from io_formats.files import File
from io_formats.text.cells.dtypes import default_names
from io_formats.text.cells.reading import MISSING
from io_formats.text.delimited.grammar import Grammar
from io_formats.text.delimited.options import DelimitedOptions
from io_formats.text.lines.bad_lines import BadLine
from io_formats.text.lines.blocks import LINE_END, Unreadable, count_lines
from io_formats.text.lines.encoding import is_utf8, undecodable
from io_formats.text.lines.parser import MAX_COLUMNS, Layout

_SEPARATORS = ",;\t|"
_RECORDS = 60
_TITLE_LINES = 3
_SAMPLE_BYTES = 1 << 13
_TAIL_BYTES = 1 << 22
_MOST_BLANK_LINES = 100_000
_OTHER_KINDS = {
    re.compile(rb"(?i)\s*<(?:!doctype html|html|\?xml)"): "a web page or XML, not a table",
    re.compile(rb'\s*\[?\s*\{\s*"[^"\n]*"\s*:'): "JSON. Give the input format 'json'",
}
_METADATA = re.compile(r"#.*: ")
_EXCEL_HINT = re.compile(rb'"?sep=([^\r\n"])"?[,;\t]*(?:\r\n?|\n)')
_NUMBER_OR_DATE = re.compile(r"[-+]?[.,]?\d[\d.,:/ T+-]*(?:[eE][-+]?\d+|Z)?")


@dataclass(frozen=True, kw_only=True)
class Table(Layout):
    grammar: Grammar
    names: tuple[str, ...] = ()
    unnamed_tail: int = 0
    """How many of the last columns have no name in the header."""
    header_line: int | None = None
    double_spaced: bool = False
    """Lines end in CR CR LF, as Python's csv module writes them in text mode on Windows."""
    remark: str | None = None
    """What the user should know of how the header was chosen; {file} stands for the file."""

    def described(self) -> dict[str, Any]:
        return super().described() | {"sep": self.grammar.sep, "header_line": self.header_line}


class _Row(NamedTuple):
    start: int
    end: int
    cells: list[str]
    """Unquoted, and empty for a blank row."""
    fault: str | None

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


def separator_by_name(path: str) -> str:
    name = split_compression(path)[0].lower()
    return "\t" if name.endswith(".tsv") else "|" if name.endswith(".psv") else ","


def sniff(options: DelimitedOptions, file: File, lines: Iterator[bytes], plain: Layout) -> Table:
    data, start = _first_lines(lines, options.skiprows or 0, options.header_row)
    sep = options.sep
    for opening, kind in _OTHER_KINDS.items() if sep is None else ():
        if opening.match(data, start):
            raise FormatError(f"{file}, line {count_lines(data[:start]) + 1}: this is {kind}.")
    if options.header_row == "infer" and (hint := _EXCEL_HINT.match(data, start)):
        sep, start = sep or hint[1].decode(errors="replace"), hint.end()
    if sep is None or not sep.isascii():
        sep = _separator(options, data[start:], separator_by_name(str(file)))
    grammar = _grammar(options, sep, data[start:])
    # Read on where a quote is still open at the end of the lines at hand.
    records = grammar.whole_records(chain([data[start:]], lines), last=True)
    data = data[:start] + next((block.data for block in records), b"")
    rows = _rows(grammar, data, start, _RECORDS + _position(options.header_row))
    layout = Table(encoding=plain.encoding, assumed=plain.assumed, grammar=grammar)
    if options.header_row is None:
        width = next((len(row.cells) for row in rows if row.cells), 0)
        layout = replace(layout, names=tuple(options.names or default_names(width)))
        end = start
    elif header := _header(rows, options.header_row):
        _refuse_faulty(header, data, file, plain)
        if options.sep is None and options.header_row == "infer" and options.names is None:
            _refuse_title_over_table(options, header, data, file)
        layout, end = _with_header(layout, header, rows, data, options), header.end
        if options.names is not None and len(options.names) != len(header.cells):
            raise FormatError(
                f"{file}, line {layout.header_line}: the header has {len(header.cells)} fields, "
                f"but names has {len(options.names)}."
            )
    elif rows and _position(options.header_row):
        raise FormatError(f"{file} has too few rows for header={options.header}.")
    else:
        return replace(layout, names=tuple(options.names or ()), head_lines=count_lines(data))
    if len(layout.names) > MAX_COLUMNS:
        raise FormatError(
            f"{file}, line {layout.header_line or 1}: there are more columns than the limit of "
            f"{MAX_COLUMNS:,}."
        )
    needs_tail = options.skipfooter or len(layout.names) == 1
    double_spaced = b"\r\r\n" in data[: end + 2]
    return replace(
        layout,
        double_spaced=double_spaced,
        head_lines=count_lines(data[:end]),
        head=data[:end],
        repeats=options.header_row is not None and not double_spaced,
        tail_bytes=_TAIL_BYTES if needs_tail else 0,
    )


def _position(header_row: int | str | None) -> int:
    return header_row if isinstance(header_row, int) else 0


def _first_lines(lines: Iterator[bytes], skip: int, header: int | str | None) -> tuple[bytes, int]:
    """Enough lines to hold the header, and the offset after the first `skip` of them."""
    held, count, blank = [], 0, 0
    try:
        for block in lines:
            held.append(block)
            if count or header is None or not block.isspace():
                count += count_lines(block)
            elif (blank := blank + count_lines(block)) > _MOST_BLANK_LINES:
                raise Unreadable(f"there is no header in the first {_MOST_BLANK_LINES:,} lines")
            if count > skip + _position(header) + 1:
                break
    except Unreadable as fault:
        raise Unreadable(str(fault), count + blank) from None
    data = b"".join(held)
    ends = [found.end() for found in islice(LINE_END.finditer(data), skip)]
    return data, ends[-1] if ends else 0


def _separator(options: DelimitedOptions, data: bytes, usual: str) -> str:
    taken = (options.quotechar, options.escapechar, options.comment)
    found = LINE_END.search(data, _SAMPLE_BYTES)
    sample = data[: found.end()] if found else data
    present = [sep for sep in _SEPARATORS if sep not in taken and sep.encode() in sample]
    tables = {sep: _rows(_grammar(options, sep, sample), sample, 0, _RECORDS) for sep in present}
    # A separator is in the header, and in all of the first rows unless there is a title.
    possible = [sep for sep, rows in tables.items() if _header_width(rows, options) > 1]
    if len(possible) > 1:
        possible = [sep for sep in possible if _is_even(tables[sep])] or possible
    if len(possible) <= 1:
        return possible[0] if possible else usual
    import clevercsv

    text = sample[: 2 * _SAMPLE_BYTES].decode(errors="replace")
    dialect = clevercsv.Detector().detect(text, delimiters=possible)
    if dialect and dialect.delimiter in possible:
        return str(dialect.delimiter)
    return usual if usual in possible else possible[0]


def _header_width(rows: Sequence[_Row], options: DelimitedOptions) -> int:
    header = _header(rows, options.header_row or 0)
    return len(header.cells) if header and not header.fault else 0


def _is_even(rows: Sequence[_Row]) -> bool:
    """The last row may be one that the sample cut."""
    rows = [row for row in rows if row.cells]
    return len({0 if row.fault else len(row.cells) for row in rows[: max(2, len(rows) - 1)]}) == 1


def _grammar(options: DelimitedOptions, sep: str, data: bytes) -> Grammar:
    grammar = Grammar(sep, options.quotechar, options.escapechar, options.comment)
    spaced = options.skipinitialspace
    if spaced is None:
        # Only if it is the rule, and not a value that happens to start with a space.
        mark = sep.encode()
        lines = data[:_SAMPLE_BYTES].splitlines()[: _RECORDS // 3]
        sample = b"\n".join(re.sub(rb'"[^"]*"', b'"', line).rstrip(mark) for line in lines)
        # Writers that add the space leave it out before a quote, where it would be text.
        spaces, quotes = sample.count(mark + b" "), sample.count(mark + b'"')
        spaced = len(lines) > 1 and spaces > quotes and spaces + quotes == sample.count(mark)
    return replace(grammar, skip_spaces=spaced and sep != " ")


def _rows(grammar: Grammar, data: bytes, start: int, most: int) -> list[_Row]:
    """The first records but comments; a run of blank ones counts as one."""
    rows: list[_Row] = []
    cells_seen = 0
    for span in grammar.spans(data[start:]):
        first, end = start + span.start, start + span.end
        record = data[first:end]
        if span.fault:
            rows.append(_Row(first, end, [record.decode(errors="replace")], span.fault))
        elif grammar.is_blank(record):
            if not rows or rows[-1].cells:
                rows.append(_Row(first, end, [], None))
        elif fields := grammar.fields(record):
            rows.append(_Row(first, end, list(map(grammar.unquoted, fields)), None))
            cells_seen += len(fields)
        if len(rows) >= most or (cells_seen > 100 * most and len(rows) > most - _RECORDS + 5):
            break
    return rows


def _header(rows: Sequence[_Row], header_row: int | str) -> _Row | None:
    filled = [row for row in rows if row.cells]
    if isinstance(header_row, int):
        return filled[header_row] if header_row < len(filled) else None
    if not filled:
        return None
    width = Counter(len(row.cells) for row in filled[len(filled) // 2 :]).most_common(1)[0][0]
    if width == 1 and (header := _header_of_values(rows)):
        return header
    for position, row in enumerate(rows):
        if row.cells and not _is_title(row, width):
            if _spans_columns(row, below := [one for one in rows[position + 1 :] if one.cells]):
                return below[0]
            return row if _is_header_below_title(rows, position, width) else filled[0]
    return filled[0]


def _header_of_values(rows: Sequence[_Row]) -> _Row | None:
    """In one column: the name that stands between a title's blank line and numbers or dates."""
    position = next((n for n, row in enumerate(rows) if any(map(_is_value, row.filled))), 0) - 1
    if position < 2 or rows[position - 1].cells or not any(row.cells for row in rows[:position]):
        return None
    name, *below = (row for row in rows[position:] if row.cells)
    if name is not rows[position] or name.fault or len(name.cells) > 1 or _is_missing(name):
        return None
    values = all(_is_missing(row) or _is_value(row.filled[0]) for row in below)
    above = sum(bool(row.cells) for row in rows[:position])
    return name if values and above <= _TITLE_LINES else None


def _is_missing(row: _Row) -> bool:
    return all(cell in MISSING for cell in row.filled)


def _hidden_separator(options: DelimitedOptions, header: _Row, data: bytes) -> str | None:
    """One that a lone name lacks, and that cuts all rows below it into as many fields."""
    sample = data[header.end : header.end + _SAMPLE_BYTES]
    for sep in _SEPARATORS if len(header.cells) == 1 else ():
        if sep.encode() in sample and sep not in (options.quotechar, options.escapechar):
            rows = _rows(_grammar(options, sep, sample), sample + b"\n", 0, _RECORDS)
            filled = [row for row in rows if row.cells]
            if len(filled) > 1 and len(filled[0].cells) > 1 and _is_even(filled):
                return sep
    return None


def _refuse_title_over_table(
    options: DelimitedOptions, header: _Row, data: bytes, file: File
) -> None:
    """Words over `a;b` are rather a title than the name of a column of lists, but may be either."""
    words = len(header.cells[0].split()) > 1
    if words and (sep := _hidden_separator(options, header, data)) not in (None, ","):
        line = count_lines(data[: header.start]) + 1
        raise FormatError(
            f"{file}, line {line}: this is either a title over fields separated by {sep!r}, or the "
            f"name of one column. For a title give skiprows={line}; for one column give header=0."
        )


def _may_be_title(
    options: DelimitedOptions, header: _Row, rows: Sequence[_Row], data: bytes
) -> bool:
    """For a lone name: whether what follows it looks like the start of a table."""
    below = [row for row in rows if row.start > header.start]
    if len(header.cells) > 1 or len(below) < 2 or b"\r\r\n" in data[: header.end + 2]:
        return False
    first, *others = below
    if not first.cells:
        return not (_is_missing(others[0]) or _is_value(others[0].filled[0]))
    if _is_missing(first) or _is_value(first.filled[0]):
        return False
    if all(_is_missing(row) or _is_value(row.filled[0]) for row in others):
        return not all(map(_is_missing, others))
    return len(header.cells[0].split()) > 2 or bool(_hidden_separator(options, header, data))


def _is_title(row: _Row, width: int) -> bool:
    if len(row.cells) < width or row.cells[0].rstrip().endswith(":") or _is_metadata(row):
        return True
    return 2 * len(row.filled) <= width and (bool(row.cells[0]) or width > 2)


def _is_metadata(row: _Row) -> bool:
    return len(row.filled) == 1 and bool(_METADATA.match(row.cells[0]))


def _spans_columns(row: _Row, below: Sequence[_Row]) -> bool:
    """Whether it is the upper row of a header of two: merged cells, over names, over values."""
    if len(below) < 2 or any(len(other.cells) != len(row.cells) for other in below):
        return False
    names, *records = below
    if all(row.cells[1:]) or len(set(names.filled)) < len(row.cells):
        return False
    if any(_is_value(cell) or cell in MISSING for cell in names.filled):
        return False
    columns = zip(*(record.cells for record in records), strict=True)
    return sum(all(map(_is_value, column)) for column in columns) > 1


def _is_header_below_title(rows: Sequence[_Row], position: int, width: int) -> bool:
    """Rows are given up as a title only on good evidence that this one is the header."""
    row, above = rows[position], [row for row in rows[:position] if row.cells]
    if not above or len(row.cells) != width or _is_value(row.filled[0]):
        return False
    if not rows[position - 1].cells or all(map(_is_metadata, above)):
        return True
    if len(above[-1].filled) == width - 1 > 1 and not above[-1].cells[0].endswith(":"):
        return False  # Rather a header that lacks a name, as R writes it.
    if any(map(_is_value, row.filled)) or any(cell in MISSING for cell in row.filled):
        return False
    below = [other for other in rows[position + 1 :] if other.cells]
    if any(_is_value(cell) for other in below[:3] for cell in other.filled):
        return True
    return width > 2 and all(len(other.filled) == 1 and other.cells[0] for other in above)


def _is_value(cell: str) -> bool:
    return bool(_NUMBER_OR_DATE.fullmatch(cell))


def _refuse_faulty(header: _Row, data: bytes, file: File, layout: Layout) -> None:
    record = data[header.start : header.end]
    if cause := header.fault or (not is_utf8(record) and undecodable(layout.encoding)):
        line = count_lines(data[: header.start]) + 1
        raise BadLine.of(line, cause, record).error(file, skippable=False)


def _with_header(
    layout: Table, header: _Row, rows: Sequence[_Row], data: bytes, options: DelimitedOptions
) -> Table:
    line = count_lines(data[: header.start]) + 1
    layout = replace(layout, header_line=line)
    if options.names is not None:
        return replace(layout, names=tuple(options.names))
    cells = [cell.strip() for cell in header.cells]
    remark = None
    if options.header_row == "infer":
        if any(row.cells and row.start < header.start for row in rows):
            remark = (
                f"The header of {{file}} is in line {line}; what stands above it was taken for a "
                "title. To change that, give header or skiprows."
            )
        elif all(map(_is_value, header.filled)):
            remark = "The header of {file} looks like data. If it is, give header=None or names."
        elif _may_be_title(options, header, rows, data):
            remark = "The first line of {file} was taken for a name. For a title, give header=1."
        elif any(_has_unnamed_value(cells, row) for row in rows[:3]):
            remark = (
                "The header of {file} leaves a column unnamed. If it is a title, give header=1."
            )
    named = max((position + 1 for position, cell in enumerate(cells) if cell), default=len(cells))
    return replace(layout, names=_distinct(cells), unnamed_tail=len(cells) - named, remark=remark)


def _has_unnamed_value(names: Sequence[str], row: _Row) -> bool:
    """The first column does not count: pandas and R leave the index unnamed."""
    return any(cell and not name for name, cell in zip(names[1:], row.cells[1:], strict=False))


def _distinct(cells: Sequence[str]) -> tuple[str, ...]:
    """Empty and repeated names as pandas mends them.

    >>> _distinct(["a", "", "a", "a.1"])
    ('a', 'Unnamed: 1', 'a.2', 'a.1')
    """
    written, repeats = set(cells), Counter[str]()
    names: dict[str, None] = {}
    for position, cell in enumerate(cells):
        name = stem = cell or f"Unnamed: {position}"
        while name in names or (name != cell and name in written):
            repeats[stem] += 1
            name = f"{stem}.{repeats[stem]}"
        names[name] = None
    return tuple(names)
