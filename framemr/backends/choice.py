"""The backend that the settings ask for."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

from framemr.backends.backend import Backend
from framemr.backends.local import LocalBackend
from framemr.settings import Options, Settings, current

_LOCAL = ("serial", "local")


def settings_for(parameters: Mapping[str, Options] | None) -> Settings:
    """The settings of a job with these `backend_parameters`, its backend decided."""
    choice = current().backend or _active_client() or "local"
    settings = replace(current(), backend=choice)
    if choice == "distributed":
        settings = replace(settings, backend=_active_client() or choice)
    return settings.for_backend(choice if choice in _LOCAL else "distributed", parameters)


@contextmanager
def open_backend(parameters: Mapping[str, Options] | None) -> Iterator[Backend]:
    settings = settings_for(parameters)
    if settings.backend in _LOCAL:
        yield LocalBackend(settings)
        return
    from framemr.backends.cluster.connection import open_cluster

    with open_cluster(settings) as backend:
        yield backend


def _active_client() -> object | None:
    """There is none unless the user has imported distributed, and a task does not use its own."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    with suppress(ValueError):
        distributed.get_worker()
        return None
    with suppress(ValueError):
        client: object = distributed.default_client()
        return client
    return None
