"""Settings: the defaults that `options` sets, and those of one job."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Integral
from typing import Any, Literal, TypedDict, Unpack

from io_formats.errors import nearest

BACKENDS = ("serial", "local", "distributed")
EXECUTORS = ("auto", "threads", "processes")


class Options(TypedDict, total=False):
    """The names that `options` and `backend_parameters` take."""

    backend: Any
    workers: int | None
    executor: Literal["auto", "threads", "processes"]
    chunk_rows: int | None
    reducers: int | None
    memory_limit: str | int | None
    temp_dir: str | os.PathLike[str] | None
    retries: int
    storage_options: Mapping[str, Any] | None


@dataclass(frozen=True)
class Settings:
    """None stands for a value that each job chooses."""

    backend: Any = None
    workers: int | None = None
    executor: str = "auto"
    chunk_rows: int | None = None
    reducers: int | None = None
    memory_limit: int | None = None
    temp_dir: str | None = None
    retries: int = 2
    storage_options: Mapping[str, Any] | None = field(default=None, repr=False)

    def for_backend(self, name: str, parameters: Mapping[str, Options] | None) -> Settings:
        """These settings under a job's `backend_parameters`. All sections are checked."""
        if not isinstance(parameters, Mapping | None):
            raise TypeError("backend_parameters is a dict such as {'local': {'reducers': 15}}.")
        sections = {}
        for backend, section in (parameters or {}).items():
            if backend not in BACKENDS or not isinstance(section, Mapping):
                hint = "" if backend in (*_NAMES, *BACKENDS) else f" {nearest(backend, BACKENDS)}"
                raise ValueError(
                    "backend_parameters nests settings by backend, as in "
                    f"{{'local': {{'reducers': 15}}}}; the entry {backend!r} does not.{hint}"
                )
            if "backend" in section:
                raise ValueError("Choose the backend with options(backend=...).")
            sections[backend] = _checked(section)
        return replace(self, **sections.get(name, {}))


_NAMES = tuple(setting.name for setting in fields(Settings))
_defaults = Settings()


def current() -> Settings:
    return _defaults


class options:
    """Set defaults for all jobs in this process: for good, or within a `with` block.

    backend: "local" (all cores), "serial" (one thread, for debuggers), "distributed", a Dask
        `Client` or a scheduler address. Default: the active `Client`, else "local".
    workers: How many cores the local backend uses.
    executor: Where local functions run: "auto", "threads" or "processes".
    chunk_rows: The most rows in one call.
    reducers: The number of reduce tasks.
    memory_limit: Such as "1GB". Data beyond it goes to disk.
    temp_dir: The folder or URL for temporary datasets and spills.
    retries: Tries after a lost worker or an I/O error.
    storage_options: Passed to fsspec.

    >>> with options(backend="serial", chunk_rows=7):
    ...     current().chunk_rows
    7
    """

    def __init__(self, **settings: Unpack[Options]) -> None:
        global _defaults
        changes = _checked(settings)
        self._before = {name: getattr(_defaults, name) for name in changes}
        _defaults = replace(_defaults, **changes)

    def __enter__(self) -> Settings:
        return _defaults

    def __exit__(self, *exception: object) -> None:
        global _defaults
        _defaults = replace(_defaults, **self._before)

    def __repr__(self) -> str:
        return repr(_defaults)


def _checked(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _checked_value(name, value) for name, value in settings.items()}


def _checked_value(name: str, value: Any) -> Any:
    if name not in _NAMES:
        raise ValueError(f"There is no setting {name!r}. {nearest(name, _NAMES)}")
    if value is None:
        return getattr(Settings, name)
    match name:
        case "backend" if isinstance(value, str) and ":" not in value:
            return one_of(name, value, BACKENDS)
        case "backend" if not isinstance(value, str) and not hasattr(value, "scheduler_info"):
            raise TypeError(f"backend is one of {BACKENDS}, a Dask Client or a scheduler address.")
        case "executor":
            return one_of(name, value, EXECUTORS)
        case "workers" | "chunk_rows" | "reducers":
            return whole_number(name, value, least=1)
        case "retries":
            return whole_number(name, value, least=0)
        case "memory_limit":
            return _bytes(value)
        case "temp_dir":
            return os.fspath(value)
        case "storage_options" if not isinstance(value, Mapping):
            raise TypeError("storage_options is a dict of options for fsspec.")
    return value


def one_of(name: str, value: Any, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise ValueError(f"{name} cannot be {value!r}. {nearest(value, choices)}")
    return str(value)


def whole_number(name: str, value: Any, *, least: int) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def _bytes(limit: Any) -> int:
    from dask.utils import parse_bytes

    try:
        return whole_number("memory_limit", parse_bytes(limit), least=1)
    except ValueError, TypeError, AttributeError:
        raise ValueError(f"memory_limit is a size such as '1GB', not {limit!r}.") from None
