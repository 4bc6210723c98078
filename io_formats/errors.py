"""What can go wrong while reading or writing, and the hint for a misspelt name."""

from collections.abc import Iterable


class FormatError(ValueError):
    """A file cannot be read or written as its format says."""


class SchemaError(FormatError):
    """Columns or types do not fit together without loss."""


class WrongGuess(Exception):
    """A split contradicts what was guessed from samples. Survey the input and read it again."""


class LateNulls(WrongGuess):
    """Only nulls were unexpected, so `Scan.amended` can stand in for a survey."""

    def __init__(self, message: str, source: object = None, columns: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.source, self.columns = source, frozenset(columns)


def is_storage_failure(error: Exception) -> bool:
    """Whether the machine is at fault rather than the file. Codecs raise a bare OSError."""
    if isinstance(error, OSError):
        return type(error) is not OSError or bool(error.errno)
    return isinstance(error, MemoryError)


def nearest(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or else lists them.

    >>> nearest("chunkrows", ["chunk_rows", "workers"])
    "Did you mean 'chunk_rows'?"
    """
    import difflib

    names = list(known)
    by_folded = {known_name.casefold(): known_name for known_name in names}
    if close := difflib.get_close_matches(str(name).casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    shown = ", ".join(map(repr, names[:30])) + (", ..." if len(names) > 30 else "")
    return f"Known: {shown}." if names else "There are none."
