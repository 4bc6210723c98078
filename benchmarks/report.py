"""The results as Markdown."""

import platform
import re
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

import psutil

from benchmarks.engines import CORES, ENGINES
from benchmarks.jobs import Job, Results, Suite, Timing

# A column's heading, and its cell for a job.
Columns = dict[str, Callable[[Job], str]]


def report(name: str, suite: Suite, jobs: list[Job], results: Results) -> str:
    engines = [e for e in suite.engines if any((job.name, e) in results for job in jobs)]

    def figures(show: Callable[[Timing], str]) -> Columns:
        def cell(job: Job, engine: str) -> str:
            result = results.get((job.name, engine))
            if result is None:
                return ""
            if result.wrong:
                return "WRONG"
            return show(result.best) if result.best else result.problems[0][0]

        return {engine: lambda job, engine=engine: cell(job, engine) for engine in engines}  # type: ignore[misc]

    rows: Columns = {"rows": lambda job: f"{job.inputs[0].rows:,}"}
    sections = [
        f"## {name}",
        "Seconds",
        table(jobs, rows | figures(lambda timing: f"{timing.seconds:.3f}")),
        *ratio_sections(engines, jobs, results),
        "Peak memory of all the engine's processes, MB",
        table(jobs, figures(lambda timing: f"{timing.peak_bytes / 1e6:,.0f}")),
        "\n".join(notes(jobs, results)),
        f"Best of up to {suite.repeat} warm runs. {machine(results)}",
    ]
    return "\n\n".join(section for section in sections if section)


def table(jobs: list[Job], columns: Columns, footer: Sequence[str] = ()) -> str:
    lines = [["job", *columns], ["---", *["---:"] * len(columns)]]
    lines += [[job.name, *(cell(job) for cell in columns.values())] for job in jobs]
    return "\n".join(f"| {' | '.join(line)} |" for line in [*lines, footer] if line)


def ratio_sections(engines: list[str], jobs: list[Job], results: Results) -> list[str]:
    def fastest(job: Job, among: list[str]) -> float | None:
        found = [results[job.name, engine] for engine in among if (job.name, engine) in results]
        return min((r.best.seconds for r in found if r.best and not r.wrong), default=None)

    ours = [engine for engine in engines if ENGINES[engine].library == "framemr"]
    peers = [engine for engine in engines if engine not in (*ours, "floor")]
    sides = [
        [peer for peer in peers if ENGINES[peer].runs_pandas],
        [peer for peer in peers if not ENGINES[peer].runs_pandas],
        [engine for engine in engines if engine == "floor"],
    ]
    sections = []
    for engine in ours:
        timed = [job for job in jobs if fastest(job, [engine])]
        seconds = {job.name: fastest(job, [engine]) or 0.0 for job in timed}
        columns: Columns = {
            "ns per row": lambda job, seconds=seconds: (  # type: ignore[misc]
                f"{seconds[job.name] / job.inputs[0].rows * 1e9:,.0f}"
            )
        }
        footer = ["**geometric mean**", ""]
        for side in sides:
            ratios = {j.name: t / seconds[j.name] for j in timed if (t := fastest(j, side))}
            if ratios:
                heading = f"fastest of {', '.join(side)}" if len(side) > 1 else side[0]
                columns[heading] = lambda job, ratios=ratios: (  # type: ignore[misc]
                    f"{ratios[job.name]:.2f}" if job.name in ratios else ""
                )
                footer.append(f"**{geometric_mean(ratios.values()):.2f}**")
        if timed:
            title = f"{engine}: its time per row, and the others' time over its own"
            sections += [f"{title} (above 1, it is faster)", table(timed, columns, footer)]
    return sections


def notes(jobs: list[Job], results: Results) -> list[str]:
    lines = []
    for (job, engine), result in results.items():
        for kind, reason in result.problems:
            subject = engine if kind == "not run" else f"{job}, {engine}"
            lines.append(f"- {subject}: {kind}: {reason}")
        if result.best and result.best.note:
            lines.append(f"- {job}, {engine}: {result.best.note}")
    for name in (job.name for job in jobs):
        if sum(bool(r.timings) or r.wrong for (job, _), r in results.items() if job == name) == 1:
            lines.append(f"- {name}: only one engine finished, so its result is unchecked")
    return list(dict.fromkeys(lines))


def machine(results: Results) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    packages = {"framemr", "pandas", "pyarrow", "dask"}.union(
        *(ENGINES[engine].packages for (_, engine), result in results.items() if result.timings)
    )
    return (
        f"{CORES} cores of {model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}. "
        f"Python {platform.python_version()}, "
        f"{', '.join(f'{package} {version(package)}' for package in sorted(packages))}."
    )
