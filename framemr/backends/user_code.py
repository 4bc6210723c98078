"""Telling the user's own modules from installed ones, and pickling them as they are now."""

import marshal
import os
import pkgutil
import re
import site
import sys
import sysconfig
import threading
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from io_formats import pickling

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


class CodePickler(pickling.Pickler):
    """Also keeps what cloudpickle drops of a function: its file, and globals named in queries."""

    def reducer_override(self, obj: Any) -> Any:
        if name := shared_generator(obj):
            return pkgutil.resolve_name, (name,)
        if isinstance(obj, CodeType):
            return marshal.loads, (marshal.dumps(obj),)
        reduced = super().reducer_override(obj)
        if reduced is NotImplemented or not isinstance(obj, FunctionType):
            return reduced
        names = queried_names(obj.__code__) & obj.__globals__.keys()
        return super().reducer_override(_using_globals(obj, names)) if names else reduced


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


def _using_globals(function: FunctionType, names: set[str]) -> FunctionType:
    """A copy with an inner function that is never called, but loads these."""
    user = compile(f"lambda: [{', '.join(sorted(names))}]", "", "eval")
    code = function.__code__.replace(co_consts=(*function.__code__.co_consts, user))
    return pickling.with_code(function, code)


def dumps(content: Any) -> bytes:
    return pickling.dumps(content, CodePickler)


def dumps_with_modules(content: Any) -> bytes:
    """A pickle that holds the user's modules as they are in memory, whatever is now on disk."""
    with _registry_lock:
        already = cloudpickle.list_registry_pickle_by_value()
        added = [module for name, module in users_modules().items() if name not in already]
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        try:
            return pickling.dumps(content, _ModulePickler)
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)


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
