"""The manifest of a native folder, by which a missing, replaced or stray part is noticed."""

import json
import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

from io_formats.binary.native_part import VERSION, Index, damaged, refuse_newer
from io_formats.errors import FormatError
from io_formats.files import File, describe

NAME = "_manifest.json"
_FORMAT = "framemr-native"
_BY_GLOB = "To read the parts as they are, name them with a glob such as *.arrow."


def entry(part: File, index: Index) -> dict[str, Any]:
    return {"bytes": part.size, "rows": index.rows, "checksum": index.checksum}


def dump(parts: Mapping[str, Any]) -> bytes:
    return json.dumps({"format": _FORMAT, "version": VERSION, "parts": parts}).encode()


def load(manifest: File) -> dict[str, Any]:
    try:
        content = json.loads(manifest.read_range(0, manifest.size))
        version, parts = content["version"], dict(content["parts"])
    except ValueError, KeyError, TypeError:
        raise damaged(manifest, "it is not the JSON of a manifest") from None
    refuse_newer(version, manifest)
    return parts


def check(indexes: Mapping[File, Index | None]) -> None:
    """Compare the files that came from listing a whole folder with their manifests."""
    manifests: dict[str, dict[str, Any] | None] = {}
    wholes: dict[tuple[str, str], File] = {}
    for file, index in indexes.items():
        if file.folder is None:
            continue
        tops = []
        for top in _possible_tops(file):
            if top not in manifests:
                manifests[top] = _manifest_in(top, file)
            if (parts := manifests[top]) is None:
                continue
            tops.append(top)
            if (listed := parts.get(file.path[len(top) + 1 :])) is not None:
                if index is None or listed != entry(file, index):
                    raise damaged(file, f"it is not the part that {NAME} describes")
                wholes[top, file.folder] = file
                break
        else:
            _check_unlisted(file, index, tops)
    present = {file.path for file in indexes}
    for (top, folder), file in wholes.items():
        # A partition that was overwritten by itself has a manifest of its own.
        own = tuple(f"{other}/" for other, _ in wholes if other.startswith(f"{top}/"))
        for path in (f"{top}/{name}" for name in manifests[top] or ()):
            wanted = path.startswith(f"{folder}/") and not path.startswith(own)
            # A part that exists may have been appended since the listing, or left out on purpose.
            if wanted and path not in present and not file.fs.exists(path):
                raise FormatError(
                    f"{describe(file.fs, path)} is missing, though {NAME} lists it. {_BY_GLOB}"
                )


def _possible_tops(file: File) -> Iterator[str]:
    """The folders that may be the output which holds a part, outermost first."""
    folders = [posixpath.dirname(file.path)]
    while "=" in posixpath.basename(folders[-1]):
        folders.append(posixpath.dirname(folders[-1]))
    return reversed(folders)


def _manifest_in(folder: str, near: File) -> dict[str, Any] | None:
    path = f"{folder}/{NAME}"
    try:
        return load(File(near.fs, path, near.fs.size(path)))
    except FileNotFoundError:
        return None


def _check_unlisted(file: File, index: Index | None, tops: list[str]) -> None:
    if tops:
        raise FormatError(
            f"{file} is not in {describe(file.fs, tops[-1])}/{NAME}: it was added by hand, or the "
            f"folder was overwritten while it was read. {_BY_GLOB}"
        )
    for top in _possible_tops(file) if index is not None else ():
        if file.fs.exists(f"{top}/_SUCCESS"):
            raise FormatError(f"{describe(file.fs, top)}/{NAME} is missing. {_BY_GLOB}")
