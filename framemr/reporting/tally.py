"""What a task counts as it goes. Only the tally of the attempt that counts reaches the stats."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

LARGEST_GROUPS = 3


@dataclass
class Tally:
    totals: Counter[str] = field(default_factory=Counter)
    """Rows, bytes, calls and groups."""
    seconds: Counter[str] = field(default_factory=Counter)
    counters: Counter[str] = field(default_factory=Counter)
    """The user's own."""
    most: Counter[str] = field(default_factory=Counter)
    """What does not add up: the numbers of columns."""
    largest: list[tuple[int, str]] = field(default_factory=list)
    """The rows and the key of the largest groups, largest first."""

    def add(self, other: Tally) -> None:
        self.totals.update(other.totals)
        self.seconds.update(other.seconds)
        self.counters.update(other.counters)
        self.most |= other.most
        self.largest = sorted([*self.largest, *other.largest], reverse=True)[:LARGEST_GROUPS]

    @classmethod
    def sum(cls, tallies: Iterable[Tally]) -> Tally:
        total = cls()
        for tally in tallies:
            total.add(tally)
        return total

    @contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds.update({activity: time.perf_counter() - start})

    def timed[T](self, activity: str, items: Iterable[T]) -> Iterator[T]:
        """The items, with the time that it takes to make them counted."""
        iterator = iter(items)
        end: Any = object()
        while True:
            with self.timing(activity):
                held = [next(iterator, end)]
            if held[0] is end:
                return
            # Popped, so that this frame does not keep the item alive while the next is made.
            yield held.pop()
