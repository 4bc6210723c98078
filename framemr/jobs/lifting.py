"""`to_map` and `to_reduce`: functions of one argument as maps and reduces."""

from collections.abc import Callable
from typing import Any

from framemr.frames.keyval import keyval, keyval_of
from framemr.frames.returns import Route, pair_for_key
from framemr.steps.functions import Function, check_function

OfOne = Callable[[Any], Any]


def to_map(f: OfOne, g: OfOne | None = None) -> Function:
    """A map that applies `f` to each chunk's keyval, or else `f` to the keys and `g` to the values.

    >>> import pandas as pd
    >>> double = to_map(lambda k: k, lambda v: v * 2)
    >>> double(None, pd.DataFrame({"n": [1, 2]})).val["n"].tolist()
    [2, 4]
    """
    if g is not None:
        return _to_both_sides(f, g)
    check_function(f, "f", ["kv"])
    return lambda k, v: f(keyval_of(k, v))


def to_reduce(f: OfOne, g: OfOne | None = None) -> Function:
    """A reduce that applies `f` to the values and keeps the key, or else is as `to_map(f, g)`.

    >>> import pandas as pd
    >>> k, v = to_reduce(len)(pd.DataFrame({"key": ["a"]}), pd.DataFrame({"n": [1, 2]}))
    >>> k["key"].tolist(), v["val"].tolist()
    (['a'], [2])
    """
    if g is not None:
        return _to_both_sides(f, g)
    check_function(f, "f", ["v"])

    def reduce(k: Any, v: Any) -> Any:
        result = f(v)
        return result if result is None or isinstance(result, Route) else pair_for_key(result, k)

    return reduce


def _to_both_sides(f: OfOne, g: OfOne) -> Function:
    check_function(f, "f", ["k"])
    check_function(g, "g", ["v"])
    return lambda k, v: keyval(f(k), g(v))
