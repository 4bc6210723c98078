"""From what was found in JSON files to one type for each column."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from io_formats.errors import FormatError
from io_formats.schema import leaf_types, unite_names
from io_formats.text.cells.dtypes import by_column, declared_types, refuse_unknown
from io_formats.text.lines.blocks import Unreadable
from io_formats.text.lines.line_input import Seen, Verdict
from io_formats.text.objects.row_parser import Evidence, ObjectColumns
from io_formats.text.objects.values import check_width, stored


def judge(seen: Sequence[Seen], complete: bool, dtype: Any, selected: Sequence[str]) -> Verdict:
    examined = [(file, finding) for file, _, finding in seen if finding]
    dtype = declared_types(dtype)
    asked = [*(dtype if isinstance(dtype, dict) else ()), *selected]
    asked = [name for name in dict.fromkeys(asked) if name not in seen[0].file.partition]
    *spelt, asked = unite_names([*(list(finding.evidence) for _, finding in examined), asked])
    merged: dict[str, Evidence] = {}
    strays: dict[str, dict[str, Any]] = {}
    for (file, finding), names in zip(examined, spelt, strict=True):
        try:
            for name, evidence in zip(names, finding.evidence.values(), strict=True):
                merged[name] = merged.get(name, Evidence()).followed_by(evidence, 0)
                if cell := merged[name].stray:
                    strays.setdefault(
                        name, {"file": str(file), "line": cell.line, "text": cell.text}
                    )
            check_width(len(merged))
        except Unreadable as fault:
            raise FormatError(f"{file}, line 1: {fault}.") from None
    rows = sum(finding.rows for _, finding in examined)
    # A key that the user names may first turn up after the sample.
    unseen = [name for name in asked if name not in merged]
    if complete and rows:
        refuse_unknown("dtype", dtype, [*merged, *seen[0].file.partition])
    else:
        merged |= dict.fromkeys(unseen, Evidence())
    declared = by_column(dtype, tuple(merged))

    width = sum(len(leaf_types(evidence.type)) for evidence in merged.values())
    growth = max(1, 8 * rows * width // max(1, sum(finding.size for _, finding in examined)))

    def columns(spelling: dict[str, str]) -> ObjectColumns:
        own = {name: spelling.get(name, name) for name in merged}
        return ObjectColumns(
            schema=pa.schema((own[n], declared.get(n, stored(e.type))) for n, e in merged.items()),
            nulls=frozenset(own[name] for name, found in merged.items() if found.values < rows),
            growth=growth,
            types={own[name]: found.type for name, found in merged.items() if name not in declared},
        )

    usual = columns({})
    by_path = dict.fromkeys((one.file.path for one in seen), usual)
    for (file, finding), names in zip(examined, spelt, strict=True):
        if names != list(finding.evidence):
            by_path[file.path] = columns(dict(zip(names, finding.evidence, strict=True)))
    notes = [
        f"Column {name!r} is text, since no other type holds all its values: see {stray['text']!r} "
        f"in {stray['file']}, line {stray['line']}. To change that, give dtype."
        for name, stray in strays.items()
    ]
    types = {field.name: str(field.type) for field in usual.schema}
    return Verdict(by_path, bool(unseen), notes, {"types": types, "stray_cells": strays})
