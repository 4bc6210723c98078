"""What a suite describes, and what the harness finds out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from benchmarks.data import Table

# Called in the engine's process as way(library, *input_folders, output_folder).
Way = Callable[..., Any]


@contextmanager
def on_local_disk(inputs: list[str], out: str) -> Iterator[list[Any]]:
    yield [*inputs, out]


@dataclass(frozen=True)
class Job:
    """One task, and each library's ways to do it.

    `ways` is keyed by a library or an engine. Where the fastest idiom is in doubt there are
    several, as "dask: tree" and "dask: shuffle first": all are run, and the fastest counts.
    """

    name: str
    inputs: Sequence[Table]
    ways: dict[str, Way]
    output: str = "parquet"
    # What must agree between engines: SQL on `result`, which also has a column `filename`.
    compared: str = "FROM result"
    # Wraps each run, untimed, and yields the way's arguments.
    stage: Callable[[list[str], str], AbstractContextManager[list[Any]]] = on_local_disk

    def also(self, ways: dict[str, Way]) -> Job:
        return replace(self, ways=self.ways | ways)


@dataclass(frozen=True)
class Suite:
    jobs: Callable[[int], list[Job]]
    rows: int
    engines: Sequence[str]
    repeat: int = 2
    patience: float = 1.5
    timeout: float = 120
    # A process keeps some of an earlier job's memory, which would blur the next one's peak.
    process_per_job: bool = False


@dataclass(frozen=True)
class Measured:
    """Returned by a way that times itself, or has more to tell."""

    seconds: float | None = None
    note: str = ""


@dataclass(order=True, frozen=True)
class Timing:
    seconds: float
    peak_bytes: int
    note: str = ""


@dataclass
class Result:
    """One engine on one job."""

    timings: dict[str, list[Timing]] = field(default_factory=dict)
    # One of "not run", "failed" and "WRONG", with the reason.
    problems: list[tuple[str, str]] = field(default_factory=list)

    @property
    def fastest_way(self) -> str:
        return min(self.timings, key=lambda way: min(self.timings[way]))

    @property
    def seconds_spent(self) -> float:
        return sum(timing.seconds for timing in self.timings[self.fastest_way])

    @property
    def best(self) -> Timing | None:
        return min(self.timings[self.fastest_way]) if self.timings else None

    @property
    def wrong(self) -> bool:
        return any(kind == "WRONG" for kind, _ in self.problems)


# Keyed by the names of a job and an engine.
Results = dict[tuple[str, str], Result]
