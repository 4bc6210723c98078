"""What can go wrong while reading or writing, and the hint for a misspelt name."""

import difflib
from collections.abc import Iterable


class FormatError(ValueError):
    """A file cannot be read or written as its format says."""


class SchemaError(FormatError):
    """Columns or types do not fit together without loss."""


class WrongGuess(Exception):
    """A split contradicts what was guessed from samples. Survey the input and read it again."""


def nearest(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or else lists them.

    >>> nearest("chunkrows", ["chunk_rows", "workers"])
    "Did you mean 'chunk_rows'?"
    """
    names = list(known)
    by_folded = {known_name.casefold(): known_name for known_name in names}
    if close := difflib.get_close_matches(str(name).casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    shown = ", ".join(map(repr, names[:30])) + (", ..." if len(names) > 30 else "")
    return f"Known: {shown}." if names else "There are none."
