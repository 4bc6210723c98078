"""What a task returns."""

from dataclasses import dataclass, field

from framemr.reporting.tally import Tally
from framemr.steps.step import Result
from framemr.storage.destination import Written
from framemr.tables.layout import Layout
from io_formats import Report


@dataclass
class Receipt:
    tally: Tally = field(default_factory=Tally)
    reports: list[Report] = field(default_factory=list)
    """One for each split that was read."""
    saved_as: str = ""
    """Names a map task's checkpointed results, on which those of reduce tasks depend."""
    written: dict[str | None, Written] = field(default_factory=dict)
    layouts: list[tuple[str, Layout]] = field(default_factory=list)
    """Of what went into the shuffle, each with its origin."""
    empty: Result | None = None
    """The columns of a map that gave no rows."""
