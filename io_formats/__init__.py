"""File formats as Arrow tables, on any fsspec file system."""

from io_formats.errors import FormatError, SchemaError
from io_formats.files import File
from io_formats.input_format import InputFormat, Report, Request, Split
from io_formats.listing import list_files
from io_formats.output_format import OutputFormat
from io_formats.registry import (
    input_format_for,
    make_input_format,
    make_output_format,
    output_format_for,
    register,
)

__all__ = [
    "File",
    "FormatError",
    "InputFormat",
    "OutputFormat",
    "Report",
    "Request",
    "SchemaError",
    "Split",
    "input_format_for",
    "list_files",
    "make_input_format",
    "make_output_format",
    "output_format_for",
    "register",
]
