"""Apache Avro's object container files."""

from importlib.util import find_spec

if find_spec("fastavro") is None:
    raise ImportError("The avro format needs more packages: pip install 'framemr[avro]'")

from io_formats.binary.avro.reading import AvroInput
from io_formats.binary.avro.writing import AvroOutput

__all__ = ["AvroInput", "AvroOutput"]
