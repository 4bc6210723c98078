"""What a sample or a survey found in consecutive lines."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from io_formats.text.lines.bad_lines import BadLine
from io_formats.text.lines.encoding import SAMPLE_BYTES


@dataclass(frozen=True)
class Finding:
    lines: int = 0
    rows: int = 0
    size: int = 0
    """Of these lines, in bytes."""
    evidence: Mapping[str, Any] = field(default_factory=dict)
    foreign: bytes = b""
    """The first lines that are not ASCII, while the encoding is only assumed."""
    undecodable: bool = False
    error: BadLine | None = None
    wrong_edge: bool = False
    complete: bool = True
    """False if the lines after these were left out."""

    def followed_by(self, later: Finding) -> Finding:
        """Nothing counts after an error or a wrong edge: it may have been misread."""
        if self.error or self.wrong_edge:
            return self
        evidence = dict(self.evidence)
        for name, more in later.evidence.items():
            evidence[name] = evidence.get(name, type(more)()).followed_by(more, self.lines)
        return Finding(
            lines=self.lines + later.lines,
            rows=self.rows + later.rows,
            size=self.size + later.size,
            evidence=evidence,
            foreign=self.foreign + later.foreign * (len(self.foreign) < SAMPLE_BYTES),
            undecodable=self.undecodable or later.undecodable,
            error=later.error and later.error.after(self.lines),
            wrong_edge=later.wrong_edge,
            complete=self.complete and later.complete,
        )
