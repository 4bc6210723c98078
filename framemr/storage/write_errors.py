"""The errors of a disk or a server, told so that they name the output."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from io_formats.files import is_from_client, redacted


@contextmanager
def while_writing(output: str) -> Iterator[None]:
    """Errors of a disk or a server are OSErrors, which tasks retry, and they name the output."""
    try:
        with naming_full_disk(output):
            yield
    except OSError as error:
        note = f"This happened while writing {output}."
        if output not in str(error) and note not in getattr(error, "__notes__", ()):
            error.add_note(note)
        raise
    except Exception as error:
        if not is_from_client(error):
            raise
        raise OSError(f"Cannot write {output}: {redacted(str(error))}") from None


@contextmanager
def naming_full_disk(output: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(
            error.errno,
            f"{os.strerror(error.errno)} while writing {output}. Earlier output is unchanged. "
            "Free some space, or write elsewhere: old and new rows need room side by side.",
        ) from None
