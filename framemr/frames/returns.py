"""What a function may return, and what each kind of result means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from framemr.frames.keyval import KeyVal, keyval_of
from framemr.frames.sides import data_levels, names_of, to_side


@dataclass(frozen=True)
class Route:
    """Results by the name of their output. Made by `route`."""

    results: Mapping[str, Any]


def route(**results: Any) -> Route:
    """Send results to several outputs, from the last function of a job whose `output` is a dict.

    Each is whatever the function could return on its own, as in `route(good=v[ok], bad=v[~ok])`.
    """
    return Route(results)


def by_output(result: Any) -> list[tuple[str | None, Any]]:
    """Each result that is not None, with the name of its output if it was routed."""
    named = result.results.items() if isinstance(result, Route) else [(None, result)]
    return [(name, value) for name, value in named if value is not None]


def pair_for_key(result: Any, k: pd.DataFrame) -> KeyVal:
    """From a per-key call: a bare value keeps the key."""
    return result if isinstance(result, KeyVal) else keyval_of(k, _bare(result))


def pair_for_chunk(result: Any, key_names: Sequence[str] = ()) -> KeyVal:
    """From a map, or a vectorized call with these key columns."""
    if isinstance(result, KeyVal):
        return result
    if not isinstance(_bare(result), pd.Series) or any(n is not None for n in result.index.names):
        result = to_side(result, "val")
    levels = data_levels(result.index) if isinstance(result, pd.DataFrame) else []
    if named := [level for level in levels if level.name is not None]:
        columns = [level.to_frame(index=False, name=str(level.name)) for level in named]
        return keyval_of(pd.concat(columns, axis=1), result)
    pair = keyval_of(None, result)
    if key_names and set(key_names) <= set(names := names_of(pair.val)):
        # By position, since pandas takes half a millisecond to look up a list of names.
        key = pair.val.take([names.index(name) for name in key_names], axis=1)
        return keyval_of(key, pair.val)
    return pair


def _bare(result: Any) -> Any:
    if isinstance(result, tuple):
        raise TypeError(
            "The function returned a tuple. For keys and values return keyval(key, val); for one "
            "row, a dict."
        )
    return result
