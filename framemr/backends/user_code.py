"""Telling the user's own modules from installed ones, and pickling them as they are now."""

import io
import marshal
import os
import pkgutil
import re
import site
import sys
import sysconfig
import threading
from contextlib import suppress
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from framemr.backends import deferred

_OWN_PACKAGES = ("framemr", "io_formats")
_registry_lock = threading.Lock()


@cache
def _installed_folders() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    folders = [
        paths["stdlib"],
        paths["platstdlib"],
        *site.getsitepackages(),
        site.getusersitepackages(),
    ]
    return tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)


@cache
def is_users_file(name: str, path: str) -> bool:
    """Whether the module of this name and source file is one that the user may be editing."""
    return (
        path.endswith(".py")
        and name.partition(".")[0] not in _OWN_PACKAGES
        and "site-packages" not in path.split(os.sep)
        and not os.path.realpath(path).startswith(_installed_folders())
    )


def is_users(module: object) -> bool:
    # By way of vars, since a lazy module loads when an attribute is missing.
    namespace = (
        object.__getattribute__(module, "__dict__") if isinstance(module, ModuleType) else {}
    )
    name, path = namespace.get("__name__"), namespace.get("__file__")
    if path is None and isinstance(name, str) and "__path__" in namespace:
        # A package without __init__.py.
        files = [os.path.join(folder, "__init__.py") for folder in namespace["__path__"]]
        return bool(files) and all(is_users_file(name, file) for file in files)
    return isinstance(name, str) and isinstance(path, str) and is_users_file(name, path)


def users_modules() -> dict[str, ModuleType]:
    return {
        name: module
        for name, module in list(sys.modules.items())
        if is_users(module) and name == module.__name__ != "__main__"
    }


class CodePickler(cloudpickle.Pickler):
    """Also keeps what cloudpickle drops of a function: its file, and globals named in queries."""

    def reducer_override(self, obj: Any) -> Any:
        if name := shared_generator(obj):
            return pkgutil.resolve_name, (name,)
        if isinstance(obj, CodeType):
            return marshal.loads, (marshal.dumps(obj),)
        if not isinstance(obj, FunctionType):
            return deferred.reduced(obj) or super().reducer_override(obj)
        # An annotation may fail when cloudpickle reads it. Any other error comes again below.
        with suppress(Exception):
            reduced = super().reducer_override(obj)
            if reduced is NotImplemented or not _queried_globals(obj):
                return reduced
        return super().reducer_override(_fit_to_travel(obj))


def shared_generator(obj: object) -> str | None:
    """`from random import random` names a method of one. Copies would repeat each other's draws."""
    for module, function in (("random", "random"), ("numpy.random", "rand")):
        if module in sys.modules and obj is getattr(sys.modules[module], function).__self__:
            return f"{module}:{function}.__self__"
    return None


def queried_names(code: CodeType) -> set[str]:
    """Such as `limit` in `v.query("n > @limit")`, which pandas looks up among the globals."""
    names = set()
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= queried_names(constant)
        elif isinstance(constant, str) and {"query", "eval"} & set(code.co_names):
            names.update(re.findall(r"@([^\W\d]\w*)", constant))
    return names


def _queried_globals(function: FunctionType) -> list[str]:
    return sorted(queried_names(function.__code__) & function.__globals__.keys())


def _fit_to_travel(function: FunctionType) -> FunctionType:
    """A copy with readable annotations, and an inner function that loads the queried globals."""
    user = compile(f"lambda: [{', '.join(_queried_globals(function))}]", "", "eval")
    code = function.__code__.replace(co_consts=(*function.__code__.co_consts, user))
    copy = FunctionType(
        code, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    copy.__annotations__ = deferred.annotations_of(function)
    vars(copy).update(vars(function))
    return copy


def dumps(content: Any) -> bytes:
    stream = io.BytesIO()
    CodePickler(stream).dump(content)
    return stream.getvalue()


def dumps_with_modules(content: Any) -> bytes:
    """A pickle that holds the user's modules as they are in memory, whatever is now on disk."""
    stream = io.BytesIO()
    with _registry_lock:
        already = cloudpickle.list_registry_pickle_by_value()
        added = [module for name, module in users_modules().items() if name not in already]
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        try:
            _ModulePickler(stream).dump(content)
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)
    return stream.getvalue()


class _ModulePickler(CodePickler):
    """Gives a module and its functions one namespace; cloudpickle would give them two."""

    def reducer_override(self, obj: Any) -> Any:
        if not is_users(obj):
            return super().reducer_override(obj)
        namespace = self.globals_ref.setdefault(id(vars(obj)), {})
        machinery = ("__builtins__", "__loader__", "__spec__", "__path__")
        state = {name: value for name, value in vars(obj).items() if name not in machinery}
        return _ModuleCopy, (namespace,), state


class _ModuleCopy:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self.__dict__ = namespace
