"""The files that an output holds before a job, and which of them a job may delete."""

import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from framemr.storage.committing.workspace import INNER
from framemr.storage.names import is_hidden, is_own_part
from framemr.storage.store import Store
from io_formats import FormatError, OutputFormat, output_format_for
from io_formats.compression import split_compression
from io_formats.listing import natural_order

_NAMED_AS_PART = re.compile(r"(part|data)([-_.][mr])?[-_.]?\d|\d+_\d+$|[0-9a-f]{32}-\d")
_BOOKKEEPING = re.compile(
    r"_manifest\.json|_metadata|_common_metadata|_SUCCESS|_(started|committed)_\w+"
    r"|\..*\.crc|\.DS_Store|\._.*"
)


@dataclass(frozen=True)
class Contents:
    sizes: dict[str, int]
    """By path inside the output's folder."""

    @classmethod
    def of(cls, store: Store, folder: str) -> Contents:
        files = store.files(folder).items()
        return cls({name: size for name, size in files if not name.startswith(f"{INNER}/")})

    @cached_property
    def parts(self) -> list[str]:
        return [name for name in self.sizes if not is_hidden(name)]

    def markers(self, start: str) -> list[str]:
        return [name for name in self.sizes if name.startswith(start) and "/" not in name]

    def named(self, base: str) -> list[str]:
        """In the output's own folder and in those of its parts."""
        pairs = ((name, *posixpath.split(name)) for name in self.sizes)
        return [name for name, folder, own in pairs if own == base and not is_hidden(folder)]

    def last_names(self, without: Collection[str]) -> dict[str, str]:
        """By folder, the part that comes last."""
        pairs = (posixpath.split(name) for name in self.parts if name not in without)
        return dict(sorted(pairs, key=lambda pair: natural_order(pair[1])))

    def strangers(self, format: OutputFormat, inputs: Collection[str] | None) -> list[str]:
        """The files that are not an earlier output, nor the input that it is made from.

        While `inputs` is not known, any file that could be one passes.
        """
        has_own_parts = any(map(is_own_part, self.parts))

        def may_go(name: str) -> bool:
            *folders, base = name.split("/")
            in_place = all("=" in folder for folder in folders)
            if is_hidden(name):
                return base == format.manifest_name or self._is_bookkeeping(name)
            if in_place and is_own_part(base):
                return True
            suffix = _suffix(base)
            is_data = not suffix or suffix in format.suffixes or _has_known_suffix(suffix)
            if inputs is None or name in inputs:
                return is_data or inputs is not None
            if in_place and is_data and _NAMED_AS_PART.match(base):
                return True
            return in_place and suffix in format.suffixes and not has_own_parts

        return [name for name in self.sizes if not may_go(name)]

    def non_data(self) -> list[str]:
        """The files that are neither parts, nor of a known format, nor notes on those."""

        def is_data(name: str) -> bool:
            if is_hidden(name):
                return self._is_bookkeeping(name)
            base = posixpath.basename(name)
            return bool(_NAMED_AS_PART.match(base)) or _has_known_suffix(_suffix(base))

        return [name for name in self.sizes if not is_data(name)]

    def _is_bookkeeping(self, name: str) -> bool:
        base = posixpath.basename(name)
        is_marker = base.startswith("_") and not self.sizes[name]
        return is_marker or bool(_BOOKKEEPING.fullmatch(base))


def some_of(names: Collection[str]) -> str:
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return ", ".join(map(repr, sorted(names)[:3])) + more


def _suffix(name: str) -> str:
    return posixpath.splitext(split_compression(name)[0])[1].lower()


def _has_known_suffix(suffix: str) -> bool:
    try:
        return output_format_for(f"part{suffix}", None)[1]
    except FormatError:
        return False
