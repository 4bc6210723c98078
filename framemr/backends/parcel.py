"""A user's function with all that it captured, ready to be copied."""

import inspect
import io
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, ModuleType
from typing import Any

from framemr.backends.user_code import CodePickler, dumps
from io_formats.pickling import has_unreachable_name


class Parcel[T]:
    """Each thread that opens it gets its own copy, so that captured values are never shared."""

    def __init__(self, content: T) -> None:
        self._idle: list[T] = []
        self._kept: list[Any] = []
        stream = io.BytesIO()
        _LocalPickler(stream, self._kept).dump(content)
        self._pickled = stream.getvalue()

    @contextmanager
    def opened(self) -> Iterator[T]:
        try:
            copy = self._idle.pop()
        except IndexError:
            copy = _LocalUnpickler(io.BytesIO(self._pickled), self._kept).load()
        try:
            yield copy
        finally:
            self._idle.append(copy)


class _LocalPickler(CodePickler):
    """Keeps classes, modules and code as they are: loading a class would rewrite the original."""

    def __init__(self, stream: io.BytesIO, kept: list[Any]) -> None:
        super().__init__(stream)
        self._kept = kept

    def reducer_override(self, obj: Any) -> Any:
        is_definition = isinstance(obj, type | ModuleType | CodeType) or has_unreachable_name(obj)
        if is_definition and obj is not _Kept:
            self._kept.append(obj)
            return _Kept, (len(self._kept) - 1,)
        return super().reducer_override(obj)


class _Kept:
    """Stands in the pickle for the look-up of a kept object."""


class _LocalUnpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, kept: list[Any]) -> None:
        super().__init__(stream)
        self._kept = kept

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _Kept.__name__):
            return self._kept.__getitem__
        return super().find_class(module, name)


def cannot_travel(function: Any, role: str, error: Exception) -> TypeError:
    """The error for a function that could not be pickled, naming what it captured if it can."""
    captured: dict[str, Any] = {}
    if inspect.isfunction(function):
        variables = inspect.getclosurevars(function)
        captured = {**variables.nonlocals, **variables.globals}
    culprit = next((name for name, value in captured.items() if not _pickles(value)), None)
    what = f"{culprit!r}, which" if culprit else "a value that"
    return TypeError(
        f"The {role} function uses {what} cannot be copied to workers ({error}). Create such "
        "things as files, locks and connections inside the function, or in a module that it "
        "imports."
    )


def _pickles(value: Any) -> bool:
    try:
        dumps(value)
    except Exception:
        return False
    return True
