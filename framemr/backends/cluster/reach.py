"""Finding out before any work whether the workers have what a job needs."""

import sys
from collections.abc import Collection, Sequence
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from framemr.backends.backend import Place
from framemr.errors import WorkerError
from framemr.shuffle.digest import Digest
from io_formats.files import describe
from io_formats.pickling import Pickler

_SHARED = "a path that all machines share, or a URL such as s3://bucket/folder"
_REMEDIES = {
    "temp_dir": f"Temporary datasets go there. Set options(temp_dir=...) to {_SHARED}.",
    "input": f"Put the input on {_SHARED}.",
}


def check_modules(client: Any, steps: object) -> None:
    # Nested, so that it travels by value to a process that lacks framemr.
    def lacking(names: Collection[str]) -> list[str]:
        import importlib.util
        import sys

        importlib.invalidate_caches()
        return [n for n in names if n not in sys.modules and not importlib.util.find_spec(n)]

    finder = _ModuleFinder()
    finder.dump(steps)
    answers = client.run(lacking, ["framemr", *sorted(finder.names)])
    answers["the scheduler"] = client.run_on_scheduler(lacking, ["framemr"])
    for process, names in answers.items():
        if "framemr" in names:
            raise WorkerError(
                f"The cluster lacks framemr ({process}). Install it beside the scheduler and every "
                "worker: pip install 'framemr[distributed]'"
            )
        if names:
            raise WorkerError(
                f"The job needs the module {names[0]!r}, which the worker {process} lacks. Install "
                "it there, or send a file of your own with client.upload_file(...)."
            )


class _ModuleFinder(Pickler):
    """The packages that a pickle would import."""

    def __init__(self) -> None:
        super().__init__(Digest())
        self.names: set[str] = set()
        self._by_value = {
            name.partition(".")[0] for name in cloudpickle.list_registry_pickle_by_value()
        }

    def reducer_override(self, obj: Any) -> Any:
        reduced = super().reducer_override(obj)
        if isinstance(obj, ModuleType):
            self._need(obj.__name__)
        elif reduced is NotImplemented and isinstance(obj, type | FunctionType):
            self._need(obj.__module__ or "")
        return reduced

    def _need(self, module: str) -> None:
        package = module.partition(".")[0]
        if package in sys.modules and package not in self._by_value:
            self.names.add(package)


def check_places(client: Any, places: Sequence[Place]) -> None:
    for worker, (number, reason) in client.run(_first_unseen, cloudpickle.dumps(places)).items():
        if number is not None:
            place = places[number]
            remedy = _REMEDIES.get(place.role, f"Choose {_SHARED}.")
            raise WorkerError(
                f"The worker {worker} cannot see the {place.role} "
                f"({describe(place.fs, place.path)}: {reason}). {remedy}"
            )


async def _first_unseen(pickled: bytes) -> tuple[int | None, str]:
    import asyncio

    def look() -> tuple[int | None, str]:
        for number, place in enumerate(cloudpickle.loads(pickled)):
            try:
                place.fs.info(place.path)
            except Exception as error:
                # Only its kind, since the text may hold credentials.
                return number, type(error).__name__
        return None, ""

    # Not on the worker's event loop, which must go on answering the scheduler.
    return await asyncio.to_thread(look)
