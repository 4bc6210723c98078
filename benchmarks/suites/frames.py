"""The fastest way that pandas and Dask offer to read and write each format."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.data import files_of

HIVE_TEXT: dict[str, Any] = {"sep": "\x01", "header": None}
CSV_DIALECTS: dict[str, dict[str, Any]] = {
    "csv": {},
    "csv.gz": {"compression": {"method": "gzip", "compresslevel": 1}},
    "excel_csv": {"encoding": "utf-8-sig"},
    "hive_text": HIVE_TEXT | {"na_rep": r"\N"},
}


def read_file(path: str, format: str) -> pd.DataFrame:
    match format:
        case "parquet":
            return pd.read_parquet(path)
        case "native":
            return pd.read_feather(path)
        case "json":
            return pd.read_json(path, lines=True, engine="pyarrow")
        case "avro":
            import fastavro

            with open(path, "rb") as file:
                return pd.DataFrame(fastavro.reader(file))
        case "text":
            return pd.read_csv(path, engine="pyarrow", names=["val"], **HIVE_TEXT)
        case "hive_text":
            return pd.read_csv(path, engine="pyarrow", **HIVE_TEXT).add_prefix("val_")
        case _:
            return pd.read_csv(path, engine="pyarrow")


def write_file(frame: pd.DataFrame, path: str, format: str) -> None:
    match format:
        case "parquet":
            frame.to_parquet(path, index=False)
        case "native":
            frame.reset_index(drop=True).to_feather(path)
        case "json":
            frame.to_json(path, orient="records", lines=True, date_format="iso")
        case "avro":
            write_avro(frame, path)
        case "text":
            Path(path).write_text("\n".join([*frame["val"].tolist(), ""]))
        case _:
            frame.to_csv(path, index=False, **CSV_DIALECTS[format])


def write_avro(frame: pd.DataFrame, path: str) -> None:
    import fastavro

    types = {"i": "long", "f": "double", "O": "string"}
    fields = [{"name": name, "type": types[dtype.kind]} for name, dtype in frame.dtypes.items()]
    schema = {"type": "record", "name": "row", "fields": fields}
    with open(path, "wb") as file:
        fastavro.writer(file, schema, frame.to_dict("records"))


def pandas_write(frames: Iterable[pd.DataFrame], out: str, format: str = "parquet") -> None:
    Path(out).mkdir()
    for number, frame in enumerate(frames):
        write_file(frame, f"{out}/{number}.{format}", format)


def read_files(paths: list[str], format: str) -> pd.DataFrame:
    return pd.concat([read_file(path, format) for path in paths], ignore_index=True)


def file_batches(source: str) -> list[list[str]]:
    """Each file alone or, where there are many small ones, in about 20 batches."""
    paths = files_of(source)
    size = max(len(paths) // 20, 1) if Path(paths[0]).stat().st_size < 100_000 else 1
    return [paths[start : start + size] for start in range(0, len(paths), size)]


def dask_read(dd: Any, source: str, format: str, meta: pd.DataFrame) -> Any:
    batches = file_batches(source)
    if format == "parquet" and len(batches[0]) == 1:
        return dd.read_parquet(source, split_row_groups=len(batches) == 1)
    if format == "csv" and len(batches) == 1:
        return dd.read_csv(batches[0], engine="pyarrow")
    read = partial(read_files, format=format)
    return dd.from_map(read, batches, meta=meta, enforce_metadata=False)


def dask_write(frame: Any, out: str, format: str = "parquet", **options: Any) -> None:
    import dask

    if format == "parquet":
        frame.to_parquet(out, write_index=False, **options)
        return
    Path(out).mkdir()
    parts = enumerate(frame.to_delayed())
    dask.compute([dask.delayed(write_file)(p, f"{out}/{n}.{format}", format) for n, p in parts])
