"""Text that a spreadsheet would run as a formula gets an apostrophe in front."""

import pyarrow as pa
import pyarrow.compute as pc

# Text that already looks guarded gets one more, so that taking one off is always right.
_FORMULA = r"'*(?:[\t\r]|[\s\x{A0}\x{3000}]*[-=+@\x{FF0D}\x{FF1D}\x{FF0B}\x{FF20}])"


def guarded(cells: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(cells, f"^({_FORMULA})", r"'\1")


def unguarded(cells: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(cells, f"^'({_FORMULA})", r"\1")
