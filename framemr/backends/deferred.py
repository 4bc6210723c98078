"""Annotations, type aliases, lazy imports and sentinels, which cloudpickle cannot copy."""

import builtins
import sys
import types
from annotationlib import Format, ForwardRef, call_evaluate_function, get_annotations
from typing import Any, TypeAliasType

# Both came with Python 3.15.
LAZY_IMPORT: Any = getattr(types, "LazyImportType", ())
_SENTINEL: Any = getattr(builtins, "sentinel", ())


def has_unreachable_name(obj: Any) -> bool:
    """Whether it pickles by a name that another process could not import."""
    if not isinstance(obj, (TypeAliasType, _SENTINEL)):
        return False
    found = getattr(sys.modules.get(obj.__module__ or ""), obj.__name__, None)
    return found is not obj or obj.__module__ == "__main__"


def reduced(obj: Any) -> Any:
    """For `reducer_override`. None for all other objects."""
    if isinstance(obj, LAZY_IMPORT):
        return _itself, (obj.resolve(),)
    if isinstance(obj, ForwardRef):
        return ForwardRef, (obj.__forward_arg__,)
    if not has_unreachable_name(obj):
        return None
    if isinstance(obj, TypeAliasType):
        value = call_evaluate_function(obj.evaluate_value, Format.STRING)
        return _alias, (obj.__name__, value, obj.__type_params__)
    return _SENTINEL, (obj.__name__,)


def annotations_of(function: types.FunctionType) -> dict[str, Any]:
    """As text if they name what only a type checker imports."""
    try:
        return get_annotations(function)
    except Exception:
        return get_annotations(function, format=Format.STRING)


def _itself(value: Any) -> Any:
    return value


def _alias(name: str, value: str, parameters: tuple[Any, ...]) -> Any:
    return TypeAliasType(name, value, type_params=parameters)
