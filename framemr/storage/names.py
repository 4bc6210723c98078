"""The names of the files in an output.

A part's name is used by one commit only. So a commit can put new parts beside old ones, and a
reader that listed the old ones can never be handed a new one in their place.
"""

import posixpath
import re
import secrets

from io_formats.listing import natural_order

SUCCESS = "_SUCCESS"
_PART = re.compile(r"(.*)part-(\d{5,})-[0-9a-f]{8}(-empty)?(\..*)?")


def new_token() -> str:
    return secrets.token_hex(4)


def is_hidden(relative_path: str) -> bool:
    return any(name.startswith(("_", ".")) for name in relative_path.split("/"))


def is_own_part(path: str) -> bool:
    return _PART.fullmatch(posixpath.basename(path)) is not None


def is_placeholder(path: str) -> bool:
    """Whether this is the part without rows that keeps the columns of an empty output."""
    match = _PART.fullmatch(posixpath.basename(path))
    return bool(match and match[3])


def placeholder_name(token: str, suffix: str) -> str:
    return f"part-00000-{token}-empty{suffix}"


def name_after(last: str | None, token: str, suffix: str) -> str:
    """The name of a part that comes after `last` in natural order.

    >>> name_after("part-00009-0123abcd.csv", "ffff0000", ".csv")
    'part-00010-ffff0000.csv'
    >>> name_after("z.csv", "ffff0000", ".csv")
    'z_part-00000-ffff0000.csv'
    """
    if last and (match := _PART.fullmatch(last)):
        return f"{match[1]}part-{int(match[2]) + 1:05}-{token}{suffix}"
    name = f"part-00000-{token}{suffix}"
    if last is None or natural_order(name) > natural_order(last):
        return name
    return f"{posixpath.splitext(last)[0]}_{name}"


def table_of(folder: str) -> str:
    """The folder that this one is a Hive partition of, or else itself."""
    while "=" in posixpath.basename(folder) and posixpath.dirname(folder).strip("/"):
        folder = posixpath.dirname(folder)
    return folder


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder.rstrip('/')}/")
