"""The warm pool of local processes that runs calls of slow functions.

Tasks stay on threads of the caller, where Arrow reads, shuffles and writes without the GIL. Only a
chunk and its results cross to a process and back.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from framemr.backends.envelope import Envelope
from framemr.backends.failure import Failure

_IDLE_SECONDS = 300
_ONE_THREAD_EACH = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)
_MOST_OPEN = 4


class WorkerLost(Exception):
    """A worker process died, and every call in the pool with it."""


class _Pool:
    """The one pool of this process, started on demand."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._executor: Any = None
        self._workers = 0
        self._last_use = float("-inf")

    @property
    def is_warm(self) -> bool:
        return time.monotonic() - self._last_use < _IDLE_SECONDS

    def submit(self, workers: int, *call: Any) -> Future[Any]:
        with self._lock:
            self._last_use = time.monotonic()
            if self._executor is not None:
                if self._workers == workers:
                    with suppress(BrokenExecutor):
                        return self._executor.submit(*call)
                self._executor.shutdown(wait=False)
            self._executor, self._workers = start_processes(workers, _IDLE_SECONDS), workers
            return self._executor.submit(*call)

    def kill(self) -> None:
        executor, self._executor, self._last_use = self._executor, None, float("-inf")
        if executor is not None:
            executor.shutdown(kill_workers=True)


pool = _Pool()


def start_processes(count: int, idle_seconds: float | None = None) -> Any:
    """An executor whose processes need no `__main__` guard and end with this one."""
    import loky

    return loky.ProcessPoolExecutor(
        count,
        timeout=idle_seconds,
        initializer=_start_worker,
        initargs=(os.getpid(),),
        env=_ONE_THREAD_EACH,
    )


def may_start_processes() -> bool:
    return not multiprocessing.current_process().daemon


class Remote:
    """A function that runs in the pool. Each worker receives it once."""

    def __init__(self, function: Callable[[Any], Any], workers: int, *, exactly: bool) -> None:
        self._envelope = Envelope.of(function, exactly=exactly)
        self._token = uuid.uuid4().hex
        self._workers = workers
        self._deliveries = workers

    def submit(self, argument: Any) -> Pending:
        self._deliveries -= 1
        return Pending(self, argument, self._send(argument, deliver=self._deliveries >= 0))

    def _send(self, argument: Any, deliver: bool) -> Future[Any]:
        envelope = self._envelope if deliver else None
        return pool.submit(self._workers, _call, self._token, envelope, argument)


@dataclass
class Pending:
    remote: Remote
    argument: Any
    future: Future[Any]

    def result(self) -> Any:
        try:
            outcome = self.future.result()
            if outcome is NotImplemented:
                outcome = self.remote._send(self.argument, deliver=True).result()
        except BrokenExecutor as error:
            raise WorkerLost(str(error)) from None
        if isinstance(outcome, Failure):
            raise outcome.error
        return outcome


_opened: dict[str, tuple[Envelope, Callable[[Any], Any]]] = {}
"""In a worker: the functions that it has received, the one that it ran last at the end."""


def _call(token: str, envelope: Envelope | None, argument: Any) -> Any:
    """Runs in a worker. NotImplemented asks for the envelope."""
    try:
        if token not in _opened:
            if envelope is None:
                return NotImplemented
            _opened[token] = envelope, envelope.open()
            if len(_opened) > _MOST_OPEN:
                del _opened[next(iter(_opened))]
        elif token != next(reversed(_opened)):
            _opened[token] = _opened.pop(token)
            _opened[token][0].enter()
        return _opened[token][1](argument)
    except Exception as error:
        return Failure(error)
    finally:
        sys.stdout.flush()


def _start_worker(parent: int) -> None:
    # Ctrl-C is the caller's to handle, and a killed caller must not leave workers behind.
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
