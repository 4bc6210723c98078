"""Log lines such as `level=info msg="disk full"`. Every column is text."""

import itertools
import json
import re
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from io_formats import FormatError, InputFormat, OutputFormat

PAIR = re.compile(r'\s*([^\s="]+)=(?:("(?:[^"\\]|\\.)*")|([^\s"]*))')


def records(file):
    with file.open() as lines:
        for number, line in enumerate(map(bytes.decode, lines), 1):
            if PAIR.sub("", line).strip():
                raise FormatError(f"{file}, line {number}: not key=value pairs")
            yield {k: json.loads(quoted) if quoted else v for k, quoted, v in PAIR.findall(line)}


@dataclass(frozen=True, kw_only=True)
class LogfmtInput(InputFormat):
    name, suffixes = "logfmt", (".logfmt",)

    def schema(self, file):
        return pa.schema({key: pa.string() for record in records(file) for key in record})

    def read(self, split, request):
        rows = records(split.file)
        while batch := list(itertools.islice(rows, 10_000)):
            yield pa.Table.from_struct_array(pa.array(batch, pa.struct(request.schema)))


@dataclass(frozen=True, kw_only=True)
class LogfmtOutput(OutputFormat):
    name, suffixes = "logfmt", (".logfmt",)

    @contextmanager
    def writer(self, sink, schema):
        def write(table):
            for row in table.to_pylist():
                pairs = (f"{k}={json.dumps(str(v))}" for k, v in row.items() if v is not None)
                sink.write(f"{' '.join(pairs)}\n".encode())

        yield write
