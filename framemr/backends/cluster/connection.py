"""From the `backend` setting to a Dask client, starting a cluster on this machine if need be."""

import importlib.util
import logging
import multiprocessing
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from framemr.backends.backend import Backend
from framemr.backends.local import cores
from framemr.backends.processes import start_processes
from framemr.settings import Settings

PATIENT_WITH_RESTARTS = {"distributed.deploy.lost-worker-timeout": "10m"}
"""Or a LocalCluster gives up for good on a worker that a busy machine restarts slowly."""


@contextmanager
def open_cluster(settings: Settings) -> Iterator[Backend]:
    if importlib.util.find_spec("distributed") is None:
        raise ImportError("A cluster needs Dask's scheduler: pip install 'framemr[distributed]'")
    from distributed import Client

    from framemr.backends.cluster.scheduling import ClusterBackend

    if not isinstance(settings.backend, str):
        yield ClusterBackend(settings.backend, settings, is_own=False)
        return
    is_own = settings.backend == "distributed"
    address = _own.address(settings.workers or cores()) if is_own else settings.backend
    with Client(address, set_as_default=False) as client:
        yield ClusterBackend(client, settings, is_own=is_own)


class _OwnCluster:
    """Stays warm for as long as this process lives.

    A loky process holds it. Dask's workers import the main module of the process that starts them,
    which would run a script with no `__main__` guard again.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._host: Any = None

    def address(self, workers: int) -> str:
        with self._lock:
            host, self._host = self._host, None
            host = host or start_processes(1)
            try:
                address: str = host.submit(_scaled_cluster, workers).result()
            except BaseException:
                host.shutdown(kill_workers=True)
                raise
            self._host = host
            return address


_own = _OwnCluster()
_hosted: list[Any] = []
"""In the host: its one cluster."""


def _scaled_cluster(workers: int) -> str:
    import dask
    from distributed import LocalCluster

    if _hosted and len(_hosted[0].worker_spec) != workers:
        _hosted.pop().close()
    if not _hosted:
        multiprocessing.set_start_method("spawn", force=True)  # Workers do not know loky's.
        dask.config.set(PATIENT_WITH_RESTARTS)
        quiet = {"silence_logs": logging.CRITICAL, "dashboard_address": "127.0.0.1:0"}
        _hosted.append(LocalCluster(n_workers=workers, threads_per_worker=1, **quiet))
    return str(_hosted[0].scheduler_address)
