"""What a user's function can learn from, and tell, the job that is calling it."""

from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np


@dataclass
class Call:
    """The calls of a function on one chunk."""

    file: str | None = None
    on_status: Callable[[str], None] | None = None
    counters: Counter[str] = field(default_factory=Counter)
    many_keys: bool = False
    """True in a map or a vectorized call, where a one-row key is an accident."""
    keys: Any = None
    starts: Any = None
    """In a vectorized call, the `k` that the function was given, and where its groups start."""
    key: Any = None
    """In a per-key call, the `k` that the function was given."""


current_call: ContextVar[Call | None] = ContextVar("framemr_call", default=None)


def increment_counter(name: str, n: float = 1) -> None:
    """Add `n` to the job's counter `name`; see `Dataset.counters`. Outside a job, do nothing.

    A task that runs twice counts once.
    """
    if not isinstance(name, str) or not isinstance(n, Real | np.bool_):
        raise TypeError("increment_counter takes a name and a number, as in ('bad rows', 3).")
    if call := current_call.get():
        call.counters[name] += n.item() if isinstance(n, np.generic) else n


def status(text: str) -> None:
    """Show `text` beside the job's progress. Outside a job, do nothing."""
    if (call := current_call.get()) and call.on_status:
        call.on_status(str(text))


def current_file() -> str | None:
    """In a map, the file that the chunk came from. Anywhere else, None."""
    call = current_call.get()
    return call.file if call else None
