"""Runs each engine through the jobs: warm-up, timed runs, and the check of its result."""

import os
import sys
import tempfile
from dataclasses import dataclass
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
    results: Results = {}
    for name in suite.engines:
        engine = ENGINES[name]
        reason = obstacle(engine)
        process = EngineProcess(engine, suite.timeout)
        try:
            for trial in trials:
                ways = [
                    way for way in trial.job.ways if way.split(":")[0] in (name, engine.library)
                ]
                if ways:
                    results[trial.job.name, name] = (
                        Result(problems=[("not run", reason)])
                        if reason
                        else time_ways(suite, trial, name, process, ways)
                    )
                if suite.process_per_job and not engine.isolated:
                    process.stop()
        finally:
            process.stop()
    return results


def time_ways(
    suite: Suite, trial: Trial, engine: str, process: EngineProcess, ways: list[str]
) -> Result:
    """Runs and checks every way once, then repeats the fastest while that is cheap."""
    result = Result()

    def attempt(way: str) -> None:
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

    for way in ways:
        attempt(way)
    if result.timings:
        way = result.fastest_way
        for _ in range(suite.repeat - 1):
            if sum(timing.seconds for timing in result.timings[way]) < suite.patience:
                attempt(way)
    return result


def passed(results: Results) -> bool:
    """A peer may fail to finish. framemr may not, and no result may differ."""
    return not any(
        result.wrong or (result.problems and ENGINES[engine].library == "framemr")
        for (_, engine), result in results.items()
    )


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
