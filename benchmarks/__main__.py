"""The command line: python -m benchmarks SUITE."""

import argparse
import sys
import tempfile
from dataclasses import replace
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path

from benchmarks.engines import ENGINES
from benchmarks.measure import measure, passed
from benchmarks.report import report

SUITES = ["core", "startup", "formats", "memory", "cluster", "sizing", "toolbox", "width"]


def comma_separated(text: str) -> list[str]:
    return text.split(",")


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--rows", type=int, help="the size that the suite's jobs scale with")
    parser.add_argument("--jobs", type=comma_separated, help="names or patterns such as 'h2o-*'")
    parser.add_argument("--engines", type=comma_separated, help=", ".join(ENGINES))
    parser.add_argument("--repeat", type=int, help="most timed runs of a job; the best counts")
    parser.add_argument("--patience", type=float, help="seconds after which repeats are skipped")
    parser.add_argument("--timeout", type=float, help="seconds that one run may take")
    parser.add_argument(
        "--data", type=Path, default=Path(tempfile.gettempdir(), "framemr-benchmarks")
    )
    given = vars(parser.parse_args(argv))
    name, patterns, data = given.pop("suite"), given.pop("jobs") or ["*"], given.pop("data")
    suite = import_module(f"benchmarks.suites.{name}").SUITE
    suite = replace(suite, **{key: value for key, value in given.items() if value is not None})

    if unknown := set(suite.engines) - set(ENGINES):
        parser.error(f"no engine {', '.join(unknown)}; there are {', '.join(ENGINES)}")
    jobs = suite.jobs(suite.rows)
    for pattern in patterns:
        if not any(fnmatch(job.name, pattern) for job in jobs):
            parser.error(f"no job {pattern}; there are {', '.join(job.name for job in jobs)}")
    jobs = [job for job in jobs if any(fnmatch(job.name, pattern) for pattern in patterns)]

    results = measure(suite, jobs, data.resolve())
    print(report(name, suite, jobs, results))
    return 0 if passed(results) else 1


if __name__ == "__main__":
    sys.exit(main())
