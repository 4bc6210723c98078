import datetime
import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import framemr as fm
from tests.storage.places import frame, ids, only_local, output

AWKWARD = ["007", "a/b", "..", "50%", "", None, "a=b", "_x", "#?;", "né 東", "NULL", "%2F", "*"]


def by_id(source):
    return fm.mapreduce(source).to_arrow().sort_by("id")


@pytest.mark.parametrize(
    ("place", "format"),
    [("local", "native"), ("local", "csv"), *((k, "parquet") for k in ("local", "s3", "hdfs"))],
    indirect=["place"],
)
def test_awkward_values_stay_inside_the_folder_and_come_back(place, format):
    table = pa.table({"day": AWKWARD, "id": range(len(AWKWARD))})
    by_day = output(format, partition_by="day")
    for _ in range(2):
        fm.mapreduce(table, place / "out", output_format=by_day, mode="overwrite_partitions")
    assert all(name.startswith("out/") for name in place.files())
    assert [part.count("/") for part in place.parts()] == [2] * len(AWKWARD)
    assert by_id(place / "out").to_pydict() == table.to_pydict()


@only_local
@pytest.mark.parametrize(
    "values",
    [
        pa.array(["1", "2", None]),
        pa.array([1, -2, None], pa.int16()),
        pa.array([0.5, 2.0, None]),
        pa.array([True, False, None]),
        pa.array([datetime.date(2024, 2, 29), datetime.date(1, 1, 1), None]),
        pa.array([0, 1500, None], pa.timestamp("ms", "Europe/Paris")),
        pa.array([decimal.Decimal("1.50"), decimal.Decimal("-2.00"), None]),
        pa.array(["x", "y", None]).dictionary_encode(),
    ],
    ids=lambda values: str(values.type),
)
def test_partition_columns_keep_their_type_through_every_mode(place, values):
    table = pa.table({"id": range(3), "day": values, "x": 3 * [0.5]})
    fm.mapreduce(table[:1], place / "out", output_format=output("parquet", partition_by="day"))
    fm.mapreduce(table[1:], place / "out", mode="append")
    fm.mapreduce(table, place / "out", mode="overwrite_partitions")
    found = by_id(place / "out")
    assert (found.to_pylist(), found["day"].type) == (table.to_pylist(), values.type)


@only_local
@pytest.mark.parametrize("memory_limit", [None, "200kB"])
def test_each_partition_holds_its_rows_in_order(place, backend, memory_limit):
    random = np.random.default_rng(1)
    rows = frame(range(20_000), random.choice(list("abc"), 20_000, p=[0.9, 0.09, 0.01]))
    rows["hour"] = random.integers(3, size=len(rows))
    format = output("parquet", partition_by=["day", "hour"], max_rows_per_file=4000)
    with fm.options(memory_limit=memory_limit, chunk_rows=3000):
        fm.mapreduce([rows[:7000], rows[7000:]], place / "out", output_format=format)
    for (day, hour), group in rows.groupby(["day", "hour"]):
        parts = [p for p in place.parts() if p.startswith(f"out/day={day}/hour={hour}/")]
        found = [pq.ParquetFile(place / part).read()["id"].to_pylist() for part in parts]
        assert [n for part in found for n in part] == group["id"].tolist()
        assert len(found) == -(-len(group) // 4000)


@only_local
def test_equal_values_of_different_types_share_a_folder(place):
    def mixed(k, v):
        return v.assign(day=1 if v["id"].iloc[0] else 1.0)

    with fm.options(chunk_rows=1):
        fm.mapreduce(
            frame([0, 1]), place / "out", mixed, output_format=output("csv", partition_by="day")
        )
    assert (len(place.parts()), ids(place / "out")) == (1, [0, 1])


@only_local
@pytest.mark.parametrize(
    ("name", "format"), [("out", None), ("out.arrow", None), ("out", "parquet")]
)
def test_categories_that_differ_from_call_to_call_and_job_to_job(place, name, format):
    def label(k, v):
        return v.assign(day=pd.Categorical(v["id"].astype(str)))

    with fm.options(chunk_rows=50):
        fm.mapreduce(frame(range(100)), place / name, label, output_format=format)
        found = fm.mapreduce(frame(range(100, 400)), place / name, label, mode="append").to_pandas()
    assert found["day"].dtype == "category"
    assert found["day"].tolist() == list(map(str, range(400)))
