"""Every format in and out, and inputs of awkward shapes. The other side is always Parquet."""

from benchmarks.columns import SALES, many, sentences
from benchmarks.data import Table
from benchmarks.jobs import Job, Suite
from benchmarks.suites.core import clean
from benchmarks.suites.shapes import at_two_sizes, map_job, unchanged

# No timestamps: in JSON and Avro each library has its own idea of them.
COLUMNS = {name: SALES[name] for name in ("id", "qty", "price", "category", "sku")}
NUMBERED = {f"val_{number}": column for number, column in enumerate(COLUMNS.values())}
SPECIAL_COLUMNS = {"text": {"val": sentences(10)}, "hive_text": NUMBERED}
FORMATS = ["native", "csv", "csv.gz", "json", "text", "hive_text", "avro"]


def jobs(rows: int) -> list[Job]:
    def table(format: str, stored_as: str) -> Table:
        return Table(SPECIAL_COLUMNS.get(format, COLUMNS), rows, format=stored_as)

    wide_rows = max(rows // 50, 10)
    return [
        *(map_job(f"read-{f}", table(f, f), unchanged) for f in ["parquet", *FORMATS]),
        *(
            map_job(f"write-{f}", table(f, "parquet"), unchanged, f)
            for f in [*FORMATS, "excel_csv"]
        ),
        *(
            map_job(f"small-{f}-files", Table(COLUMNS, rows, max(rows // 100, 1), f), clean)
            for f in ("csv", "parquet")
        ),
        *(
            map_job(f"1000-{f}-columns", Table(many(1000), wide_rows, 2, f), unchanged)
            for f in ("csv", "parquet")
        ),
        map_job("one-large-csv", Table(SALES, rows * 60, 1, "csv"), clean),
    ]


# At this size there are 5,000 small files, and the large CSV has 2 GB.
SUITE = Suite(at_two_sizes(jobs), 500_000, ["framemr", "pandas", "dask-threads"], patience=0.7)
