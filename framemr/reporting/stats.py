"""The figures of a finished job, as data and as a summary with advice."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from framemr.preview import printable
from framemr.reporting.tally import Tally

_WORTH_ADVICE_SECONDS = 2.0


class Stats(dict[str, Any]):
    """Plain data about a job. Printing it gives a summary."""

    def __str__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _lines(self) -> Iterator[str]:
        workers = f"{self['workers']} worker{'s' * (self['workers'] != 1)}"
        yield f"Finished in {self['seconds']:.1f} s ({self['backend']} backend, {workers})"
        for name in ("map", "reduce"):
            if stage := self.get(name):
                groups = f" ({stage['groups']:,} groups)" if stage.get("groups") else ""
                rows = f"{stage['rows_in']:,} rows in{groups}, {stage['rows_out']:,} out"
                spent = ", ".join(
                    f"{'function' if what == name else what} {seconds:.1f} s"
                    for what, seconds in stage["seconds"].items()
                )
                yield f"  {name:7} {rows}; {spent}".rstrip("; ")
        if resumed := sum(
            self[name]["resumed_tasks"] for name in ("map", "reduce") if name in self
        ):
            yield f"  resumed {resumed:,} tasks from the checkpoint"
        if self["spilled_bytes"]:
            yield f"  spilled {self['spilled_bytes'] / 1e6:,.0f} MB to disk"
        if self["largest_groups"]:
            groups = "; ".join(f"{g['key']} ({g['rows']:,} rows)" for g in self["largest_groups"])
            yield f"  largest {groups}"
        for name, count in self["counters"].items():
            yield f"  counter {name}: {count:,}"
        yield from (
            f"  note    {note}" for read in self["inputs"] for note in read.get("notes", ())
        )
        yield from (f"  advice  {advice}" for advice in self["advice"])


def job_stats(
    known: Mapping[str, Any],
    stages: Mapping[str, tuple[int, Tally]],
    *,
    per_key: bool,
    could_combine: bool,
) -> Stats:
    """`stages` holds the number of tasks and their summed tally. Seconds add up over tasks."""
    stats = Stats(known)
    for name, (tasks, tally) in stages.items():
        always = {"rows_in": 0, "rows_out": 0, "resumed_tasks": 0}
        stats[name] = {"tasks": tasks, **always, **tally.totals, "seconds": dict(tally.seconds)}
        stats[name].update(tally.most)
    whole = Tally.sum(tally for _, tally in stages.values())
    stats["spilled_bytes"] = whole.totals["spilled_bytes"]
    stats["largest_groups"] = [{"key": key, "rows": rows} for rows, key in whole.largest]
    stats["counters"] = dict(whole.counters)
    stats["advice"] = list(_advice(stats, whole.seconds, per_key, could_combine))
    return stats


def _advice(
    stats: Stats, seconds: Counter[str], per_key: bool, could_combine: bool
) -> Iterator[str]:
    total = sum(seconds.values())
    if total < _WORTH_ADVICE_SECONDS:
        return
    reduce = stats.get("reduce", {})
    groups, rows = reduce.get("groups", 0), reduce.get("rows_in", 0)
    if per_key and groups > 10_000 and rows < 1000 * groups and seconds["reduce"] > total / 2:
        yield (
            f"The reduce was called {groups:,} times on small groups. With vectorized_reduce=True "
            "one call takes many, which is often ten times faster."
        )
    if (
        could_combine
        and rows > 20 * groups >= 20 * reduce["rows_out"]
        and seconds["shuffle"] > total / 4
    ):
        yield (
            f"The reduce makes one row of {rows // groups:,}. "
            "aggregate or a combiner would shrink the shuffle."
        )
    widest, made = (stats["map"].get(name, 0) for name in ("columns_in", "columns_out"))
    if seconds["read"] > total / 2 and widest >= 3 * made > 0:
        yield (
            f"Most time went into reading {widest} columns, and the map gives {made}. "
            "make_input_format(..., columns=[...]) reads only those that it needs."
        )
