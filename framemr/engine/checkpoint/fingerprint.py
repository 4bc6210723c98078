"""A hash of values and of the user's code behind them, the same in every process.

Users' functions count by their bytecode and by what they refer to, not by their file, so mending
a reduce leaves the map beside it unchanged. Installed code counts by its name and version. What
cannot be pickled raises an error; equal things may hash apart, which only costs a redo.
"""

import dis
import importlib
import importlib.util
import os
import sys
import threading
from annotationlib import ForwardRef
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, ParamSpec, TypeAliasType, TypeVar, TypeVarTuple

import cloudpickle
import pyarrow as pa
from fsspec import AbstractFileSystem

from framemr.backends.user_code import is_users, is_users_file, queried_names, shared_generator
from framemr.dataset import Dataset, location_of
from framemr.inputs.memory import Slice
from framemr.shuffle.digest import Digest, digest
from framemr.storage.reading import list_input
from io_formats import pickling

_CACHED_FUNCTION = type(cache(len))
_LOCKS = type(threading.Lock()), type(threading.RLock())
_LOADS_CODE = frozenset(
    {"import_module", "__import__", "spec_from_file_location", "exec", "globals"}
)
_ALWAYS_USED = ("framemr", "numpy", "pandas", "pyarrow")
_NOT_CONTENT = frozenset(
    {"__builtins__", "__cached__", "__file__", "__loader__", "__path__", "__spec__", "__doc__"}
    | {"__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"}
    | {"__warningregistry__", "__dataclass_fields__", "__dataclass_params__"}
    | {"__annotations__", "__annotations_cache__", "__conditional_annotations__"}
    | {"__annotate__", "__annotate_func__", "__classdictcell__"}
)


def fingerprint(value: object) -> str:
    return _hashed((sys.version, [_installed(name) for name in _ALWAYS_USED], value), {})


def _hashed(value: object, seen: dict[int, tuple[int, object]]) -> str:
    sink = Digest()
    _Describer(sink, seen).dump(value)
    return sink.hash.hexdigest()


class _Describer(cloudpickle.Pickler):
    """Its pickles are never loaded."""

    def __init__(self, sink: Digest, seen: dict[int, tuple[int, object]]) -> None:
        super().__init__(sink)
        # No memo, or it would matter whether two equal texts are one object.
        self.fast = True
        self._seen = seen

    def persistent_id(self, obj: Any) -> Any:
        if isinstance(obj, pickling.LAZY_IMPORT):
            return "lazy", pickling.resolved(obj)
        if isinstance(obj, FunctionType | type | ModuleType | TypeAliasType):
            if id(obj) in self._seen:
                return f"as number {self._seen[id(obj)][0]}"
            self._seen[id(obj)] = len(self._seen), obj
            return self._definition(obj)
        if type(obj) in (set, frozenset):
            return type(obj).__name__, sorted(_hashed(item, dict(self._seen)) for item in obj)
        return _stand_in(obj)

    def _definition(self, obj: Any) -> Any:
        if isinstance(obj, ModuleType):
            return _members(obj) if _is_editable(obj.__name__) else _installed(obj.__name__)
        if isinstance(obj, type | TypeAliasType) and not _is_editable(obj.__module__):
            return _installed(obj.__module__ or ""), getattr(obj, "__qualname__", obj.__name__)
        if isinstance(obj, type):
            return obj.__qualname__, obj.__bases__, _members(obj), pickling.annotations_of(obj)
        if isinstance(obj, TypeAliasType):
            return obj.__name__, pickling.value_of(obj)
        if pickling.is_annotator(obj):
            return obj.__name__
        captured = [_cell_content(cell) for cell in obj.__closure__ or ()]
        module = obj.__globals__.get("__name__")
        if not _is_editable(module):
            # A decorator's wrapper holds the user's function. Other closures hold mere caches.
            is_made = "<locals>" in obj.__code__.co_qualname
            return _installed(module), obj.__qualname__, captured if is_made else ()
        named = {s.argval for s in _instructions(obj.__code__) if s.opcode in dis.hasname}
        if loaders := named & _LOADS_CODE:
            raise ValueError(f"{obj.__qualname__} finds its code with {min(loaders)}")
        if {"sys", "modules"} <= named:
            raise ValueError(f"{obj.__qualname__} finds its code in sys.modules")
        used = {
            name: obj.__globals__[name]
            for name in _globals(obj.__code__)
            if name in obj.__globals__
        }
        imported = list(_imported(obj.__code__, obj.__globals__.get("__package__"), set()))
        own = obj.__code__, obj.__defaults__, obj.__kwdefaults__, vars(obj)
        return own, captured, used, imported, list(map(_loaded, imported))


def _stand_in(obj: Any) -> Any:
    """For what pickles by name, or with more than its content. None for all else."""
    if isinstance(obj, CodeType):
        arguments = obj.co_argcount, obj.co_posonlyargcount, obj.co_kwonlyargcount, obj.co_flags
        names = obj.co_names, obj.co_varnames, obj.co_freevars, obj.co_cellvars
        return obj.co_code, obj.co_consts, obj.co_exceptiontable, arguments, names
    if isinstance(obj, TypeVar | ParamSpec | TypeVarTuple | ForwardRef):
        return repr(obj)
    if isinstance(obj, _CACHED_FUNCTION):
        return "cached", obj.__wrapped__
    if isinstance(obj, cached_property):
        return "cached", obj.func
    if isinstance(obj, pa.Table | Slice):
        return digest([obj.table if isinstance(obj, Slice) else obj])
    if isinstance(obj, AbstractFileSystem):
        return obj.protocol
    if isinstance(obj, Dataset):
        location = location_of(obj)
        return list_input(location.path, location.storage_options)
    return "lock" if isinstance(obj, _LOCKS) else shared_generator(obj)


def _is_editable(module: str | None) -> bool:
    return module == "__main__" or module not in sys.modules or is_users(sys.modules[module])


def _installed(name: str) -> str:
    package = sys.modules[name].__name__.partition(".")[0]
    version = vars(sys.modules.get(package, sys)).get("__version__")
    changed = None
    with suppress(OSError):
        changed = os.stat(vars(sys.modules[name]).get("__file__") or "").st_mtime_ns
    return f"{name} {version} {changed}"


def _members(owner: object) -> list[tuple[str, Any]]:
    return sorted((name, value) for name, value in vars(owner).items() if name not in _NOT_CONTENT)


def _cell_content(cell: Any) -> Any:
    with suppress(ValueError):
        return [cell.cell_contents]
    return []


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _globals(code: CodeType) -> list[str]:
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    return sorted(
        queried_names(code) | {s.argval for s in _instructions(code) if s.opname in loads}
    )


def _imported(code: CodeType, package: str | None, found: set[str]) -> Iterator[tuple[str, bytes]]:
    """The name and source of each module of the user's that the code imports, even indirectly."""
    steps = [step for step in _instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname != "IMPORT_NAME":
            continue
        parts = importlib.util.resolve_name("." * level.argval + step.argval, package).split(".")
        parents = [".".join(parts[: count + 1]) for count in range(len(parts))]
        for name in [*parents, *(f"{parents[-1]}.{member}" for member in members.argval or ())]:
            try:
                spec = importlib.util.find_spec(name)
            except ImportError, ValueError:
                continue
            if spec and spec.origin and not is_users_file(name, spec.origin):
                break
            if spec and spec.origin and name not in found:
                found.add(name)
                source = Path(spec.origin).read_bytes()
                yield name, source
                yield from _imported(compile(source, name, "exec"), spec.parent, found)


def _loaded(module: tuple[str, bytes]) -> ModuleType:
    """Threads use the module in memory, which may be older than its source."""
    return importlib.import_module(module[0])
