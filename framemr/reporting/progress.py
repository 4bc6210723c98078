"""Progress on stderr: a bar in a terminal or notebook, a few plain lines in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from framemr.preview import printable

QUIET_SECONDS = 2.0
"""A job that ends sooner shows nothing."""
_RELAY_SECONDS = 0.25
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {n_fmt}B [{elapsed}<{remaining}, {rate_fmt}{postfix}]"
_LINE = "{desc}: {percentage:.0f}% {n_fmt}B [{elapsed}<{remaining}, {rate_fmt}{postfix}]"


class Cancelled(Exception):
    """Ends a task whose stage has failed or was interrupted."""


class Watch:
    """One running stage: its tasks tell how far they are, and learn whether to stop."""

    def __init__(self, name: str, sizes: Sequence[int] = ()) -> None:
        self.name, self._sizes = name, sizes
        self.total = sum(sizes)
        self.started = time.monotonic()
        self.status = ""
        self.relay: Callable[[dict[int, tuple[int, int]], str], None] | None = None
        """In a copy on a cluster's worker, what passes its news on to the original."""
        self._done: dict[int, tuple[int, int]] = {}
        self._cancelled = False
        self._relayed = self.started

    def advance(self, task: int, rows: int, size: int | None = None) -> None:
        """How much of a task is done; with no `size`, all of it."""
        if not self._sizes:
            return
        whole = self._sizes[task]
        self._done[task] = rows, whole if size is None else min(size, whole)
        if self.relay and (size is None or time.monotonic() - self._relayed > _RELAY_SECONDS):
            self._relayed = time.monotonic()
            self.relay({task: self._done[task]}, self.status)

    def hear(self, done: Mapping[int, tuple[int, int]], status: str) -> None:
        self._done.update(done)
        self.status = status or self.status

    def set_status(self, text: str) -> None:
        self.status = text

    def done(self) -> tuple[int, int]:
        """Rows and bytes."""
        tasks = list(self._done.values())
        return sum(rows for rows, _ in tasks), sum(size for _, size in tasks)

    def cancel(self) -> None:
        self._cancelled = True

    def check(self) -> None:
        if self._cancelled:
            raise Cancelled

    def __reduce__(self) -> tuple[Any, ...]:
        return Watch, (self.name, self._sizes)


class Progress:
    def __init__(self, verbose: bool) -> None:
        self._verbose = verbose
        self._started = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @contextmanager
    def stage(self, name: str, sizes: Sequence[int] = ()) -> Iterator[Watch]:
        """`sizes` are the bytes that each task will read."""
        watch = Watch(name, sizes)
        over = threading.Event()
        display = threading.Thread(target=self._display, args=(watch, over), daemon=True)
        if shown := self._verbose and watch.total:
            display.start()
        try:
            yield watch
        finally:
            over.set()
            if shown:
                display.join()

    def say(self, text: str) -> None:
        if self._verbose and self.seconds > QUIET_SECONDS:
            print(text, file=sys.stderr, flush=True)

    def _display(self, watch: Watch, over: threading.Event) -> None:
        if over.wait(max(QUIET_SECONDS - self.seconds, 0.2)):
            return
        from tqdm import tqdm

        live = sys.stderr.isatty() or "ipykernel" in sys.modules
        pause, width = 0.2 if live else 5.0, 0
        while True:
            rows, size = watch.done()
            line = tqdm.format_meter(
                size,
                watch.total,
                time.monotonic() - watch.started,
                ncols=_columns() if live else None,
                prefix=watch.name,
                unit="B",
                unit_scale=True,
                bar_format=_BAR if live else _LINE,
                postfix=f"{rows:,} rows"
                + (f", {printable(watch.status[:60])}" if watch.status else ""),
            )
            width = max(width, len(line))
            sys.stderr.write(f"\r{line:{width}}" if live else f"{line}\n")
            sys.stderr.flush()
            if over.wait(pause):
                break
            if not live:
                pause = min(pause * 2, 300)
        if live:
            sys.stderr.write(f"\r{'':{width}}\r")
            sys.stderr.flush()


def _columns() -> int:
    import shutil

    return min(shutil.get_terminal_size((100, 0)).columns - 1, 120)
