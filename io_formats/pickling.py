"""cloudpickle, taught what Python evaluates late: annotations, type aliases and lazy imports."""

import builtins
import importlib
import io
import sys
import types
from annotationlib import Format, ForwardRef, get_annotations
from contextlib import suppress
from types import CodeType, FunctionType
from typing import (
    Any,
    NoReturn,
    ParamSpec,
    ParamSpecArgs,
    ParamSpecKwargs,
    TypeAliasType,
    TypeVar,
    TypeVarTuple,
)

import cloudpickle

# Both came with Python 3.15.
LAZY_IMPORT: Any = getattr(types, "LazyImportType", ())
_SENTINEL: Any = getattr(builtins, "sentinel", ())


class Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, FunctionType):
            return self._function(obj)
        if isinstance(obj, type):
            # A class keeps its annotations only if they have been read.
            with suppress(Exception):
                get_annotations(obj)
        return _reduced(obj) or super().reducer_override(obj)

    def _function(self, function: FunctionType) -> Any:
        if is_annotator(function):
            return _itself, (None,)
        if LAZY_IMPORT:
            _import_now(function)
        # An annotation may fail when cloudpickle reads it. Any other error comes again below.
        with suppress(Exception):
            return super().reducer_override(function)
        return super().reducer_override(with_code(function, function.__code__))


def dumps(content: Any, pickler: type[Pickler] = Pickler) -> bytes:
    stream = io.BytesIO()
    pickler(stream).dump(content)
    return stream.getvalue()


def with_code(function: FunctionType, code: CodeType) -> FunctionType:
    """A copy, whose annotations can be read."""
    copy = FunctionType(
        code, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    copy.__annotations__ = annotations_of(function)
    vars(copy).update(vars(function))
    return copy


def annotations_of(owner: FunctionType | type) -> dict[str, Any]:
    """As text if they name what only a type checker imports."""
    try:
        return get_annotations(owner)
    except Exception:
        return get_annotations(owner, format=Format.STRING)


def is_annotator(function: FunctionType) -> bool:
    """`update_wrapper` copies it to objects. It captures the whole namespace of its class."""
    return function.__name__ == "__annotate__"


def has_unreachable_name(obj: Any) -> bool:
    """Whether it pickles by a name that another process could not, or should not, import."""
    if not isinstance(obj, (TypeAliasType, ParamSpec, TypeVarTuple, _SENTINEL)):
        return False
    module = obj.__module__ or ""
    by_value = ("__main__", *cloudpickle.list_registry_pickle_by_value())
    return getattr(sys.modules.get(module), obj.__name__, None) is not obj or any(
        f"{module}.".startswith(f"{name}.") for name in by_value
    )


def value_of(alias: TypeAliasType) -> dict[str, Any]:
    """Under the name `value`, unless it names what only a type checker imports."""
    with suppress(Exception):
        return {"value": alias.__value__}
    return {}


def resolved(lazy: Any) -> Any:
    """An optional module may be missing, which is an error only if the function uses it."""
    try:
        return lazy.resolve()
    except ImportError as error:
        return _Missing(str(error))


class _Missing:
    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise ImportError(self._reason)

    __getattr__ = __bool__ = __call__

    def __reduce__(self) -> tuple[Any, ...]:
        return _Missing, (self._reason,)


def _import_now(function: FunctionType) -> None:
    """As a call would. cloudpickle sends a package's submodules only if they are loaded."""
    names, space = _names(function.__code__), function.__globals__
    for name in names:
        if isinstance(lazy := space.get(name), LAZY_IMPORT):
            with suppress(ImportError):
                space[name] = lazy.resolve()
    for module in list(getattr(sys, "lazy_modules", ())):
        package, *parts = module.split(".")
        if parts and package in space and names.issuperset([package, *parts]):
            with suppress(ImportError):
                importlib.import_module(module)


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _reduced(obj: Any) -> Any:
    """None for what cloudpickle handles."""
    if isinstance(obj, LAZY_IMPORT):
        return _itself, (resolved(obj),)
    if isinstance(obj, ForwardRef):
        return ForwardRef, (obj.__forward_arg__,)
    if isinstance(obj, ParamSpecArgs | ParamSpecKwargs):
        return type(obj), (obj.__origin__,)
    if isinstance(obj, TypeVar):
        with suppress(Exception):
            _ = obj.__bound__, obj.__constraints__
            return None
        return TypeVar, (obj.__name__,)
    if not has_unreachable_name(obj):
        return None
    if not isinstance(obj, TypeAliasType):
        return type(obj), (obj.__name__,)
    stars = {TypeVarTuple: "*", ParamSpec: "**"}
    parameters = [stars.get(type(each), "") + each.__name__ for each in obj.__type_params__]
    return _alias, (obj.__name__, parameters), value_of(obj), None, None, _give_value


def _itself(value: Any) -> Any:
    return value


def _alias(name: str, parameters: list[str]) -> Any:
    """Only the statement makes one whose value may come later, as a recursive one's must."""
    space: dict[str, Any] = {}
    brackets = f"[{', '.join(parameters)}]" if parameters else ""
    exec(f"type {name}{brackets} = _state['value']", space)
    return space[name]


def _give_value(alias: Any, state: dict[str, Any]) -> None:
    alias.evaluate_value.__globals__["_state"] = state
