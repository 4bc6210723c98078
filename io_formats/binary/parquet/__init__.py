"""Apache Parquet."""

from io_formats.binary.parquet.reading import ParquetInput
from io_formats.binary.parquet.writing import ParquetOutput

__all__ = ["ParquetInput", "ParquetOutput"]
