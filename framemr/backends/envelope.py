"""What a process on this machine needs to stand in for the caller."""

import importlib
import os
import sys
import time
from dataclasses import dataclass, field
from typing import Any

import cloudpickle

from framemr.backends.user_code import dumps, dumps_with_modules, users_modules


@dataclass(frozen=True)
class Envelope:
    """It is never stored: it may hold secrets."""

    pickled: bytes = field(repr=False)
    folder: str = field(default_factory=os.getcwd)
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)
    module_path: list[str] = field(default_factory=lambda: list(sys.path))

    @classmethod
    def of(cls, content: Any, *, exactly: bool) -> Envelope:
        """With `exactly`, fail rather than let workers import the user's modules from disk."""
        try:
            return cls(dumps_with_modules(content))
        except Exception:
            if exactly:
                raise
        return cls(dumps(content))

    def open(self) -> Any:
        self.enter()
        return cloudpickle.loads(self.pickled)

    def enter(self) -> None:
        os.chdir(self.folder)
        for name in os.environ.keys() - self.environment.keys():
            del os.environ[name]
        os.environ.update(self.environment)
        if hasattr(time, "tzset"):
            time.tzset()
        sys.path[:] = self.module_path
        # What a function imported in an earlier job may have been edited since.
        for name in users_modules():
            del sys.modules[name]
        importlib.invalidate_caches()
