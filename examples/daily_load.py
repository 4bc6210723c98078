"""A daily load of messy CSV into Parquet, partitioned by day, with rejects set aside.

It is safe to run twice, or again after a crash: each file of the inbox is taken in once.
"""

import tempfile
from pathlib import Path

import pandas as pd

import framemr as fm

DELIVERIES = {
    "monday.csv": "day,shop,qty\n2024-05-06, Soho ,3\n2024-05-06,soho,two\n2024-05-06,Bronx\n",
    "tuesday.csv": "QTY;Day;Shop\n5;2024-05-07;bronx\n1;2024-05-06;Queens\n4;soon;Soho\n",
}


def validate(k, v):
    v.columns = v.columns.str.lower()
    day = pd.to_datetime(v["day"], format="%Y-%m-%d", errors="coerce")
    good = day.notna() & v["qty"].str.fullmatch(r"[0-9]{1,9}")
    fm.increment_counter("rejected", (~good).sum())
    sales = v.assign(day=day.dt.date, shop=v["shop"].str.strip().str.title())[good]
    return fm.route(
        sales=sales.astype({"qty": "int64"}),
        rejects=v[~good].assign(file=fm.current_file()),
    )


def load(inbox, warehouse):
    # Lines with too many or too few fields never reach the map. Each day's get a file.
    bad_lines = f"{warehouse}/bad-lines/{pd.Timestamp.now():%Y%m%dT%H%M%S%f}.csv"
    return fm.mapreduce(
        inbox,
        {"sales": f"{warehouse}/sales", "rejects": f"{warehouse}/rejects"},
        map=validate,
        input_format=fm.make_input_format("csv", dtype=str, on_bad_lines=bad_lines),
        output_format={
            "sales": fm.make_output_format("parquet", partition_by="day"),
            "rejects": "csv",
        },
        mode="append_new",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as inbox, tempfile.TemporaryDirectory() as warehouse:
        for name, text in DELIVERIES.items():
            Path(inbox, name).write_text(text)
            load(inbox, warehouse)
        outputs = load(inbox, warehouse)  # Nothing is new, so nothing changes.
        print(outputs["sales"].to_pandas(), outputs["rejects"].to_pandas(), sep="\n\n")
