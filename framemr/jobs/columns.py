"""Arguments that name columns."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from framemr.errors import KeyValError
from io_formats.errors import nearest


def column_names(on: str | Sequence[str]) -> tuple[str, ...]:
    is_list = isinstance(on, Iterable) and not isinstance(on, str | Mapping)
    names = list(on) if is_list else [on]
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"on is a column name or a list of them, not {on!r:.100}.")
    return tuple(dict.fromkeys(map(str, names)))


def check_present(on: Sequence[str], present: Collection[str], owner: str) -> None:
    """A job that gave no rows may have left no columns either, which is no mistake."""
    for name in on:
        if present and name not in present:
            raise KeyValError(f"{owner} has no column {name!r}. {nearest(name, present)}")
