"""A job, as a frozen description."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from framemr.engine.scout import Scout
from framemr.inputs.input import Location
from framemr.settings import Options
from framemr.steps.step import Identity, Map, Reducer
from io_formats import OutputFormat


@dataclass(frozen=True)
class Source:
    items: Sequence[Location | pa.Table]
    map: Map = field(default_factory=Identity)
    whole: bool = False
    """Whether mode "append_new" reads it all and does not remember it, as for a look-up table."""
    name: str = ""
    """Tells it from the others in errors."""


@dataclass(frozen=True)
class Output:
    path: str | None = field(repr=False)
    """None for a temporary dataset."""
    format: str | OutputFormat | None = None
    mode: str = "error"


@dataclass(frozen=True, kw_only=True)
class Job:
    sources: Sequence[Source]
    """A reducer gets the rows of each apart; without one, they follow each other."""
    outputs: Mapping[str | None, Output]
    """By the names that `route` uses, or the only one under None."""
    reducer: Reducer | None = None
    combiner: Reducer | None = None
    combine_each_call: bool = False
    parts: int | None = None
    """The tasks of the last stage: each gets as many of the reducer's ranges. With none, 1."""
    planner: Callable[[Job, Scout], Job] | None = field(default=None, repr=False)
    """Gives the job its real steps, once the outputs are claimed and the inputs are cut."""
    parameters: Mapping[str, Options] | None = field(default=None, repr=False)
    verbose: bool = True
    checkpoint: str | None = field(default=None, repr=False)
