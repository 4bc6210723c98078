"""From a file's bytes to UTF-8."""

import codecs
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from io_formats.errors import FormatError

UTF8 = "utf-8"
SAMPLE_BYTES = 1 << 16
_OTHER_KINDS = {
    b"PAR1\x15": "a Parquet file",
    b"ARROW1\0": "an Arrow file",
    b"Obj\x01": "an Avro file",
    b"PK\x03\x04": "a ZIP archive or a workbook (.xlsx)",
    b"\xd0\xcf\x11\xe0": "a workbook (.xls)",
    b"%PDF-": "a PDF document",
    b"\x1f\x8b": "compressed, so its name must end in .gz",
    b"BZh91AY": "compressed, so its name must end in .bz2",
    b"\xfd7zXZ": "compressed, so its name must end in .xz",
    b"\x28\xb5\x2f\xfd": "compressed, so its name must end in .zst",
}
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_ODDS: dict[Any, float] = {
    **{f"utf-{bits}{order}": 1 for bits in (16, 32) for order in ("", "-le", "-be")},
    **{f"cp{page}": 1 for page in (874, 932, 949, 1250, 1251, 1253, 1254, 1255, 1256, 1258)},
    **dict.fromkeys(("gb18030", "big5hkscs", "euc_jis_2004", "koi8-r", "iso8859-2"), 1),
    "cp1252": 3,
    "cp1257": 0.3,
    "mac-roman": 0.2,
    "cp850": 0.02,
}
"""The encodings in which files are saved, and how likely each is before its bytes are seen."""
_KEEP_INVALID = "io_formats.keep_invalid"
# A lone surrogate is not UTF-8 either, so the fault is met later, where its line is known.
codecs.register_error(_KEEP_INVALID, lambda error: ("\udcff", error.end))


def codec_name(encoding: str) -> str:
    try:
        "".encode(encoding)
        name = codecs.lookup(encoding).name
    except LookupError:
        raise ValueError(f"encoding {encoding!r} is not known. Try 'utf-8' or 'cp1252'.") from None
    return UTF8 if name == "utf-8-sig" else name


def refuse_other_kinds(head: bytes, file: object) -> None:
    for magic, kind in _OTHER_KINDS.items():
        if head.startswith(magic):
            raise FormatError(f"{file}, line 1: this is not text. It is {kind}.")


def detect(sample: bytes, file: object) -> str:
    """The encoding of some whole lines."""
    if 20 * sample.count(0) <= len(sample) and not sample.startswith(_WIDE_MARKS):
        lines = [] if is_utf8(sample) else foreign_lines(sample)
        # Other encodings are hardly ever valid UTF-8: such a file is damaged, not foreign.
        if 4 * sum(map(is_utf8, lines)) >= len(lines):
            return UTF8
        # All encodings agree on ASCII, which would drown the few fields that tell them apart.
        fields = re.split(rb'[,;\t"\r\n]', b"".join(lines))
        sample = b"".join(field + b" " for field in dict.fromkeys(fields) if not field.isascii())
    import chardet

    guesses = chardet.detect_all(
        sample, ignore_threshold=True, compat_names=False, include_encodings=_ODDS
    )
    found = max(guesses, key=lambda g: g["confidence"] * _ODDS.get(g["encoding"], 1))["encoding"]
    if found is None:
        raise FormatError(f"{file}, line 1: this is not text. If it is, give its encoding.")
    return codec_name(found)


def foreign_lines(data: bytes) -> list[bytes]:
    """The first lines that are not ASCII."""
    first = re.search(rb"[\x80-\xff]", data)
    if first is None:
        return []
    start = max(data.rfind(end, 0, first.start()) for end in (b"\n", b"\r")) + 1
    lines = data[start : first.start() + SAMPLE_BYTES].splitlines(keepends=True)
    return [line for line in lines if not line.isascii() and line.endswith((b"\n", b"\r"))]


def is_utf8(data: bytes) -> bool:
    if data.isascii():
        return True
    bounds = pa.py_buffer(np.array([0, len(data)], np.int64))
    text = pa.Array.from_buffers(pa.large_string(), 1, [None, bounds, pa.py_buffer(data)])
    try:
        text.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def undecodable(encoding: str) -> str:
    return f"the line is not valid {encoding}. If the whole file is something else, give encoding"


@lru_cache
def can_start_anywhere(encoding: str) -> bool:
    """Whether each line can be decoded on its own, with its ASCII as it is."""
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    if encoding == UTF8 or encoding.startswith(("utf", "iso2022", "hz")):
        return encoding == UTF8
    characters = [decoder.decode(bytes([code])) for code in range(256)]
    return all(characters) and characters[:128] == [chr(code) for code in range(128)]


def as_utf8(chunks: Iterable[bytes], encoding: str, file: object) -> Iterator[bytes]:
    if encoding == UTF8:
        yield from chunks
        return
    try:
        for text in codecs.iterdecode(chunks, encoding, _KEEP_INVALID):
            yield text.encode(UTF8, "surrogatepass")
    except UnicodeError as error:
        raise FormatError(f"{file}, line 1: this is not {encoding} ({error}).") from None
