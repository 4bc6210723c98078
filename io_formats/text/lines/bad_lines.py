"""Lines that cannot be rows: the error that names one, and the file that receives them all."""

import csv
import json
import os
import shutil
import uuid
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import infer_compression

from io_formats.errors import FormatError
from io_formats.files import describe

_SHOWN = 100
_HEADER = ("file", "line", "cause", "text")


class BadLine(NamedTuple):
    line: int
    cause: str
    text: str = ""
    fatal: bool = False
    """It cannot be skipped."""

    @classmethod
    def of(cls, line: int, cause: str, data: bytes) -> BadLine:
        return cls(line, cause, data.rstrip(b"\r\n").decode(errors="backslashreplace"))

    def after(self, lines: int) -> BadLine:
        return self._replace(line=self.line + lines)

    def error(self, file: object, skippable: bool) -> FormatError:
        message = f"{file}, line {self.line}: {self.cause}."
        if self.text:
            message += f" The line: {self.text[:_SHOWN]!r}{'...' * (len(self.text) > _SHOWN)}."
        if skippable and not self.fatal:
            message += " To go on without such lines, set on_bad_lines to 'skip' or to a path."
        return FormatError(message)


def check_policy(on_bad_lines: object) -> None:
    others = ("warn", "ignore", "raise", "drop", "")
    if not isinstance(on_bad_lines, str | os.PathLike) or on_bad_lines in others:
        raise ValueError(
            f"on_bad_lines must be 'error', 'skip' or a file's path, not {on_bad_lines!r}"
        )


def version(fs: AbstractFileSystem, path: str) -> str | None:
    if fs.isdir(path):
        raise ValueError(f"on_bad_lines must name a file, but {describe(fs, path)} is a folder.")
    return fs.ukey(path) if fs.exists(path) else None


def save(
    lines: Iterable[tuple[str, BadLine]], fs: AbstractFileSystem, path: str, stale: str | None
) -> None:
    """Writes CSV, or JSON Lines if the name says so, all or nothing.

    It replaces the `stale` version. A newer one is from another input of the job, and is added to.
    """
    folder, _, name = path.rpartition("/")
    draft = f"{folder}/.bad-lines-{uuid.uuid4().hex}"
    fs.makedirs(folder or "/", exist_ok=True)
    rows = ((file, bad.line, bad.cause, bad.text) for file, bad in lines)
    text = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
    codec, adding = infer_compression(name), version(fs, path) not in (stale, None)
    try:
        with fs.open(draft, "wt", compression=codec, **text) as sink:
            if adding:
                with fs.open(path, "rt", compression=codec, **text) as earlier:
                    shutil.copyfileobj(earlier, sink)
            if {"json", "jsonl", "ndjson"} & set(name.lower().split(".")[1:]):
                sink.writelines(json.dumps(dict(zip(_HEADER, r, strict=True))) + "\n" for r in rows)
            else:
                csv.writer(sink).writerows(rows if adding else chain([_HEADER], rows))
        if isinstance(fs, LocalFileSystem):
            os.replace(draft, path)
        else:
            fs.mv(draft, path)
    finally:
        if fs.exists(draft):
            fs.rm_file(draft)
