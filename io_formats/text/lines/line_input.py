"""The course of reading that all text formats share: guess from samples, check, survey, revise."""

import os
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import pyarrow as pa

from io_formats.errors import FormatError, WrongGuess
from io_formats.files import File, describe, locate
from io_formats.input_format import InputFormat, Report, Request, Split
from io_formats.text.lines import bad_lines
from io_formats.text.lines.bad_lines import BadLine
from io_formats.text.lines.blocks import WrongEdge
from io_formats.text.lines.encoding import codec_name, undecodable
from io_formats.text.lines.finding import Finding
from io_formats.text.lines.heads import Heads, with_encoding_of
from io_formats.text.lines.parser import Columns, Layout, Parsed, Parser
from io_formats.text.lines.source import Source

SAMPLE_BYTES = 1 << 20
"""The most for all files together."""
_SAMPLED_FILES = 4
_SMALL_INPUT_FILES = 32
_BLOCK_BYTES = 1 << 23
_COMPRESSION_RATIO = 5
_KEPT_BAD_BYTES = 1 << 15


class Seen(NamedTuple):
    """One file, and what was found in it unless the sample passed it over."""

    file: File
    layout: Layout
    finding: Finding | None


@dataclass(frozen=True)
class Verdict:
    """What a format makes of the findings."""

    columns: Mapping[str, Columns]
    """By path."""
    doubtful: bool = False
    """Reading cannot confirm it, so a survey must."""
    notes: Sequence[str] = ()
    stats: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    layouts: Mapping[str, Layout]
    verdict: Verdict
    edges: Mapping[str, tuple[int, ...]]
    """By path: the only edges to use, once they are proven."""
    guessing: bool


@dataclass
class _Tally:
    """The lines of one split, and its bad lines while they are few."""

    lines: int = 0
    bad: list[BadLine] | None = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class LineInput(InputFormat):
    encoding: str | None = None
    storage_options: Mapping[str, Any] | None = field(default=None, repr=False)
    plan: Plan | None = field(default=None, repr=False, compare=False)
    stale_bad_lines: str | None = field(default=None, repr=False, compare=False)
    """The version that the file for bad lines had before the job."""

    def __post_init__(self) -> None:
        if self.encoding is not None:
            codec_name(self.encoding)
        bad_lines.check_policy(self._policy)

    @abstractmethod
    def _sniff(self, file: File, text: Iterator[bytes], layout: Layout) -> Layout:
        """The file's layout, given its encoding and as much of its text as is needed."""

    @abstractmethod
    def _parser(self, layout: Any) -> Parser: ...

    @abstractmethod
    def _judge(self, seen: Sequence[Seen], complete: bool) -> Verdict:
        """`complete`: the findings cover every row."""

    @property
    def _policy(self) -> str | os.PathLike[str]:
        return getattr(self, "on_bad_lines", "error")

    @property
    def _plan(self) -> Plan:
        if self.plan is None:
            raise RuntimeError(f"Call for_input on the {self.name} format before reading with it")
        return self.plan

    def for_input(self, files: Sequence[File]) -> Self:
        stale = self._bad_lines_version(files)
        layouts = Heads(self.encoding and codec_name(self.encoding), self._sniff).layouts(files)
        sampled = _to_sample(files, layouts)
        most = SAMPLE_BYTES
        if _text_bytes(sampled) > SAMPLE_BYTES:
            # The less there is to read again after a wrong guess, the less a sample may cost.
            most = min(max(_text_bytes(files) // 128, most // 4), most) // len(sampled)
        found = {}
        for file in sampled:
            source = self._source(file, layouts[file.path])
            found[file.path] = source.examine((0, file.size), most, self._strict, most // 2)
        whole = {path: () for path, finding in found.items() if finding.complete}
        planned = self._planned(files, layouts, found, whole if len(whole) == len(files) else {})
        return replace(planned, stale_bad_lines=stale)

    @property
    def guessing(self) -> bool:
        return self._plan.guessing

    def schema(self, file: File) -> pa.Schema:
        return self._plan.verdict.columns[file.path].schema

    def nulls(self, file: File) -> Collection[str]:
        return self._plan.verdict.columns[file.path].nulls

    def splits(self, file: File, size: int) -> Iterable[Split]:
        edges = self._plan.edges.get(file.path)
        if edges is None:
            edges = self._source(file).edges(size) if file.size > size else ()
        ratio = _text_ratio(file)
        return [Split(file, (b - a) * ratio, (a, b)) for a, b in pairwise((0, *edges, file.size))]

    def read(self, split: Split, request: Request) -> Iterator[pa.Table]:
        if self.guessing and self._plan.verdict.doubtful:
            raise WrongGuess("The samples do not settle how to read the input")
        tally, counts, kept = _Tally(), request.report.counts, 0
        request.report.notes.append(tally)
        for parsed in self._parsed(split, request.schema.names, request.batch_bytes):
            bad = [line.after(tally.lines) for line in parsed.bad]
            self._refuse(bad, split)
            counts.update(bad_lines=len(bad), blank_rows=parsed.blank)
            kept += sum(len(line.text) + len(line.cause) for line in bad)
            few = tally.bad is not None and kept <= _KEPT_BAD_BYTES
            tally.bad = [*(tally.bad or ()), *bad] if few else None
            tally.lines += parsed.lines
            if parsed.table is not None:
                yield parsed.table

    def survey(self, split: Split, batch_bytes: int) -> Finding:
        return self._source(split.file).examine(split.detail, _block(batch_bytes), self._strict)

    def revised(self, findings: Sequence[tuple[Split, Finding]]) -> Self:
        files: dict[str, File] = {}
        found: dict[str, Finding] = {}
        edges: dict[str, tuple[int, ...]] = {}
        for split, finding in findings:
            path, start = split.file.path, split.detail[0]
            files[path] = split.file
            # A file that is listed twice starts afresh.
            found[path] = found[path].followed_by(finding) if start else finding
            edges[path] = (*edges[path], start) if start else ()
        edges |= {path: () for path, finding in found.items() if finding.wrong_edge}
        return self._planned(list(files.values()), self._plan.layouts, found, edges)

    def conclude(self, reports: Sequence[tuple[Split, Report]]) -> dict[str, Any]:
        plan = self._plan
        stats, notes = dict(plan.verdict.stats), list(plan.verdict.notes)
        bad = sum(report.counts["bad_lines"] for _, report in reports)
        where = ""
        if self._policy not in ("error", "skip"):
            fs, path = locate(self._policy, self.storage_options)
            bad_lines.save(self._bad_lines(reports), fs, path, self.stale_bad_lines)
            stats["bad_lines_file"] = describe(fs, path)
            where = f"; see {describe(fs, path)}"
        if bad:
            notes.append(f"Skipped {bad:,} bad line{'s' * (bad > 1)}{where}.")
        used = {layout.encoding for layout in plan.layouts.values()}
        guessed = sorted(name for name in used if not name.startswith("utf"))
        if guessed and self.encoding is None:
            notes.append(
                f"Text that is not UTF-8 was read as {' or '.join(guessed)}. If its letters come "
                "out wrong, give encoding."
            )
        dialects = Counter(tuple(one.described().items()) for one in plan.layouts.values())
        stats["dialects"] = [{**dict(one), "files": n} for one, n in dialects.most_common(20)]
        return stats | {"notes": notes}

    @property
    def _strict(self) -> bool:
        return self._policy == "error"

    def _source(self, file: File, layout: Layout | None = None) -> Source:
        layout = layout or self._plan.layouts[file.path]
        return Source(file, layout, self._parser(layout))

    def _planned(
        self,
        files: Sequence[File],
        layouts: Mapping[str, Layout],
        found: Mapping[str, Finding],
        edges: Mapping[str, tuple[int, ...]],
    ) -> Self:
        seen, complete = [], True
        for file in files:
            layout, finding = layouts[file.path], found.get(file.path)
            if finding is not None:
                finding = Finding(lines=layout.head_lines).followed_by(finding)
                if finding.undecodable:
                    layout = with_encoding_of(finding.foreign, layout, file)
                    finding = replace(finding, complete=False, error=None)
                elif finding.error:
                    raise self._error(finding.error, file)
            complete &= finding is not None and finding.complete
            seen.append(Seen(file, layout, finding))
        layouts = {one.file.path: one.layout for one in seen}
        return replace(self, plan=Plan(layouts, self._judge(seen, complete), edges, not complete))

    def _parsed(self, split: Split, names: Sequence[str], batch_bytes: int) -> Iterator[Parsed]:
        source, columns = self._source(split.file), self._plan.verdict.columns[split.file.path]
        try:
            yield from source.walk(
                split.detail,
                _block(batch_bytes // columns.growth),
                lambda block: source.parser.parse(block, columns, names, self.guessing),
            )
        except (WrongEdge, WrongGuess) as contradiction:
            if not self.guessing:
                raise FormatError(f"{split.file} changed while it was read") from None
            cause = str(contradiction) or "a split ends inside quotes"
            raise WrongGuess(f"{split.file}: {cause}") from None

    def _refuse(self, bad: Sequence[BadLine], split: Split) -> None:
        if not bad:
            return
        source = self._source(split.file)
        encoding_fault = undecodable(source.layout.encoding)
        if self.guessing and source.layout.assumed and any(b.cause == encoding_fault for b in bad):
            raise WrongGuess(f"{split.file} is not all UTF-8")
        if fault := next((line for line in bad if self._strict or line.fatal), None):
            if self.guessing and split.detail[0]:
                raise WrongGuess(f"{split.file} has a bad line, or a split starts inside quotes")
            raise self._error(fault.after(source.first_line(split.detail)), split.file)

    def _error(self, bad: BadLine, file: File) -> FormatError:
        return bad.error(file, skippable=hasattr(self, "on_bad_lines"))

    def _bad_lines(self, reports: Sequence[tuple[Split, Report]]) -> Iterator[tuple[str, BadLine]]:
        before = 0
        for split, report in reports:
            if not split.detail[0]:
                before = self._plan.layouts[split.file.path].head_lines
            tally = report.notes[-1]
            for bad in self._found_again(split) if tally.bad is None else tally.bad:
                yield str(split.file), bad.after(before)
            before += tally.lines

    def _found_again(self, split: Split) -> Iterator[BadLine]:
        """Bad lines that were too many to keep."""
        lines = 0
        for parsed in self._parsed(split, (), SAMPLE_BYTES):
            yield from (bad.after(lines) for bad in parsed.bad)
            lines += parsed.lines

    def _bad_lines_version(self, files: Sequence[File]) -> str | None:
        if self._policy in ("error", "skip"):
            return None
        fs, path = locate(self._policy, self.storage_options)
        if (name := describe(fs, path)) in map(str, files):
            raise ValueError(f"on_bad_lines names {name}, which is part of the input.")
        return bad_lines.version(fs, path)


def _block(batch_bytes: int) -> int:
    """A block is held as bytes, as cells and as values at once."""
    return max(16, min(batch_bytes // 2, _BLOCK_BYTES))


def _text_ratio(file: File) -> int:
    return _COMPRESSION_RATIO if file.compression else 1


def _text_bytes(files: Sequence[File]) -> int:
    return sum(file.size * _text_ratio(file) for file in files)


def _to_sample(files: Sequence[File], layouts: Mapping[str, Layout]) -> list[File]:
    """All of a small input; else a few files spread over it, and one of every layout."""
    if len(files) <= _SMALL_INPUT_FILES and _text_bytes(files) <= SAMPLE_BYTES // 2:
        return list(files)
    last = len(files) - 1
    picked = {last * step // (_SAMPLED_FILES - 1) for step in range(_SAMPLED_FILES)}
    first_of_layout: dict[int, int] = {}
    for position, file in enumerate(files):
        first_of_layout.setdefault(id(layouts[file.path]), position)
    return [files[position] for position in sorted({*picked, *first_of_layout.values()})]
