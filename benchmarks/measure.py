"""Runs each engine through the jobs: warm-up, timed runs, and the check of its result."""

import os
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from benchmarks.compare import Mismatch, Referee
from benchmarks.engines import ENGINES
from benchmarks.jobs import Job, Result, Results, Suite, Timing
from benchmarks.process import EngineProcess, RunFailed, obstacle


@dataclass
class Trial:
    """A job with its inputs made."""

    job: Job
    data: Path

    def __post_init__(self) -> None:
        self.inputs = [table.made_in(self.data) for table in self.job.inputs]
        self.small_inputs = [table.for_warm_up().made_in(self.data) for table in self.job.inputs]
        self.referee = Referee(self.job)

    def ways_of(self, engine: str) -> list[str]:
        names = engine, ENGINES[engine].library
        return [way for way in self.job.ways if way.split(":")[0] in names]

    def run(
        self, process: EngineProcess, way: str, inputs: list[str], check_as: str | None = None
    ) -> Timing:
        with tempfile.TemporaryDirectory(dir=self.data, ignore_cleanup_errors=True) as scratch:
            out = f"{scratch}/out"
            with self.job.stage(inputs, out) as arguments:
                timing = process.run(self.job.ways[way], arguments)
            if check_as:
                self.referee.check(check_as, out)
        return timing


def measure(suite: Suite, jobs: list[Job], data: Path) -> Results:
    data.mkdir(parents=True, exist_ok=True)
    log(f"Making data in {data}")
    trials = [Trial(job, data) for job in jobs]
    os.sync()  # Else the first engine would share the disk with the new data.
    # The isolated engines take long to start and are never idle, so each has the machine to itself.
    alone = [name for name in suite.engines if ENGINES[name].isolated]
    results = in_turns(suite, trials, [name for name in suite.engines if name not in alone])
    for name in alone:
        results |= in_turns(replace(suite, process_per_job=False), trials, [name])
    return results


def in_turns(suite: Suite, trials: list[Trial], engines: list[str]) -> Results:
    """Engines alternate on each job, so that a slow spell of the machine hits them all."""
    processes = {name: EngineProcess(ENGINES[name], suite.timeout) for name in engines}
    obstacles = {name: obstacle(ENGINES[name]) for name in engines}
    results: Results = {}
    try:
        for trial in trials:
            for name, process in processes.items():
                for way in trial.ways_of(name):
                    result = results.setdefault((trial.job.name, name), Result())
                    if reason := obstacles[name]:
                        result.problems = [("not run", reason)]
                    else:
                        attempt(trial, name, process, way, result)
            for _, name in product(range(suite.repeat - 1), engines):
                result = results.get((trial.job.name, name), Result())
                if result.timings and result.seconds_spent < suite.patience:
                    attempt(trial, name, processes[name], result.fastest_way, result)
            if suite.process_per_job:
                stop(processes.values())
    finally:
        stop(processes.values())
    return results


def stop(processes: Iterable[EngineProcess]) -> None:
    for process in processes:
        process.stop()


def attempt(trial: Trial, engine: str, process: EngineProcess, way: str, result: Result) -> None:
    """One timed run. A way's first comes after a warm-up, and its result is checked."""
    first = way not in result.timings
    try:
        if first:
            trial.run(process, way, trial.small_inputs)
        timing = trial.run(process, way, trial.inputs, engine if first else None)
    except (RunFailed, Mismatch) as error:
        kind = "WRONG" if isinstance(error, Mismatch) else "failed"
        result.problems.append((kind, str(error).splitlines()[0][:200]))
        log(f"{trial.job.name}, {engine} ({way}) {kind}: {error}")
    else:
        result.timings.setdefault(way, []).append(timing)
        megabytes = timing.peak_bytes / 1e6
        log(f"{trial.job.name}, {engine} ({way}): {timing.seconds:.3f} s, {megabytes:.0f} MB")


def passed(results: Results) -> bool:
    """A peer may fail to finish. framemr may not, and no result may differ."""
    return not any(
        result.wrong or (result.problems and ENGINES[engine].library == "framemr")
        for (_, engine), result in results.items()
    )


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
