"""Exceptions on their way back from a worker, with type, notes, causes and traceback."""

from dataclasses import dataclass
from typing import Any

import cloudpickle
from tblib import Traceback

from io_formats.pickling import dumps

_MOST_CAUSES = 8


class FunctionFailed(Exception):
    """Carries an exception of a user's function, as its cause, past all that retries or catches."""


@dataclass
class Failure:
    """An exception as a result. Unlike many exceptions, it always survives pickling."""

    error: BaseException

    def __reduce__(self) -> tuple[Any, ...]:
        chain: list[BaseException] = []
        error: BaseException | None = self.error
        while error is not None and len(chain) < _MOST_CAUSES:
            chain.append(error)
            error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
        return _restore, ([_Packed.of(error) for error in chain],)


@dataclass(frozen=True)
class _Packed:
    pickled: bytes | None
    summary: str
    notes: list[str]
    traceback: dict[str, Any] | None
    has_cause: bool

    @classmethod
    def of(cls, error: BaseException) -> _Packed:
        trace = error.__traceback__
        return cls(
            _faithful_pickle(error),
            f"{type(error).__qualname__}: {error}",
            [str(note) for note in getattr(error, "__notes__", ())],
            Traceback(trace).to_dict() if trace else None,
            error.__cause__ is not None,
        )

    def unpack(self) -> BaseException:
        try:
            error: BaseException = cloudpickle.loads(self.pickled)
        except Exception:
            error = RuntimeError(self.summary)
        if self.notes:
            error.__notes__ = self.notes
        trace = Traceback.from_dict(self.traceback).as_traceback() if self.traceback else None
        return error.with_traceback(trace)


def _restore(chain: list[_Packed]) -> Failure:
    errors = [packed.unpack() for packed in chain]
    for packed, error, earlier in zip(chain, errors, errors[1:], strict=False):
        setattr(error, "__cause__" if packed.has_cause else "__context__", earlier)
    return Failure(errors[0])


def _faithful_pickle(error: BaseException) -> bytes | None:
    """Pickle calls `__init__` with `args`, which goes wrong for most classes that define one."""
    kind = type(error)
    for candidate in (error, _Bare(kind, error.args, vars(error)), _Bare(kind, (str(error),), {})):
        try:
            data = dumps(candidate)
            copy = cloudpickle.loads(data)
            if type(copy) is kind and str(copy) == str(error):
                return data
        except Exception:
            continue
    return None


@dataclass
class _Bare:
    kind: type[BaseException]
    args: tuple[Any, ...]
    attributes: dict[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return _without_init, (self.kind, self.args), self.attributes


def _without_init(kind: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    return kind.__new__(kind, *args)
