"""Dask warns of the start and the end of every shuffle. For framemr's own, that is no news."""

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager


class _OwnShuffles(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self.stages: list[None] = []
        # The end may be logged after the stage.
        self._known: deque[object] = deque(maxlen=64)

    def filter(self, record: logging.LogRecord) -> bool:
        if not isinstance(record.args, tuple) or not record.args:
            return True
        if self.stages and "initialized" in record.msg:
            self._known.append(record.args[0])
        return record.args[0] not in self._known


_own = _OwnShuffles()
logging.getLogger("distributed.shuffle._scheduler_plugin").addFilter(_own)


@contextmanager
def quiet_shuffle() -> Iterator[None]:
    """It matters where the scheduler runs in the caller's process, as a LocalCluster's does."""
    _own.stages.append(None)
    try:
        yield
    finally:
        _own.stages.pop()
