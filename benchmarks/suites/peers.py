"""The six main jobs for PySpark, Ray Data, DuckDB and Polars."""

from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.engines import CORES
from benchmarks.jobs import Way
from benchmarks.suites.shapes import Function

TYPES = dict.fromkeys(["id", "customer", "store", "qty"], "long") | {
    "price": "double",
    "category": "string",
    "sku": "string",
    "ts": "timestamp",
}
SPARK_SALES = ", ".join(f"{name} {type}" for name, type in TYPES.items())
# A call from Spark or Ray costs far more than a small group's work, so each call
# gets a bucket of many groups.
BUCKETS = 8 * CORES


def duckdb_way(query: str, format: str = "parquet", output: str = "parquet") -> Way:
    # Left to itself, DuckDB sniffs every CSV file.
    options = f", header = true, auto_detect = false, columns = {TYPES}" if format == "csv" else ""
    return lambda db, source, out: db.execute(
        f"COPY (WITH source AS (FROM read_{format}('{source}/*.{format}'{options})) {query})"
        f" TO '{out}' (FORMAT {output}, PER_THREAD_OUTPUT)"
    )


def polars_ways(query: Any, format: str = "parquet", output: str = "parquet") -> dict[str, Way]:
    def on(engine: str) -> Way:
        def way(pl: Any, source: str, out: str) -> None:
            Path(out).mkdir()
            files, target = f"{source}/*.{format}", f"{out}/0.{output}"
            if format == "csv":
                rows = pl.scan_csv(files, schema_overrides={"ts": pl.Datetime, "price": pl.Float64})
            else:
                rows = pl.scan_parquet(files)
            if output == "csv":
                query(pl, rows).sink_csv(target, engine=engine)
            else:
                query(pl, rows).sink_parquet(target, compression="snappy", engine=engine)

        return way

    return {f"polars: {engine}": on(engine) for engine in ("streaming", "in-memory")}


def ray_ways(way: Way, format: str = "parquet") -> dict[str, Way]:
    """Ray's older reader of Parquet has much less fixed cost than its default one."""

    def with_older_reader(data: Any, source: str, out: str) -> None:
        context = data.DataContext.get_current()
        context.use_datasource_v2 = False
        try:
            way(data, source, out)
        finally:
            context.use_datasource_v2 = True

    return {"ray": way} | ({"ray: older reader": with_older_reader} if format == "parquet" else {})


def etl(clean: Function, format: str, output: str) -> dict[str, Way]:
    def spark(session: Any, source: str, out: str) -> None:
        rows = session.read.load(source, format, SPARK_SALES, header=True)
        rows = rows.mapInPandas(lambda frames: map(clean, frames), f"{SPARK_SALES}, total double")
        rows.write.save(out, output, header=True)

    def ray(data: Any, source: str, out: str) -> None:
        rows = getattr(data, f"read_{format}")(source)
        rows = rows.map_batches(clean, batch_format="pandas", batch_size=None)
        getattr(rows, f"write_{output}")(out)

    def polars(pl: Any, rows: Any) -> Any:
        return rows.filter(pl.col("qty") > 0).with_columns(total=pl.col("qty") * pl.col("price"))

    query = "SELECT *, qty * price AS total FROM source WHERE qty > 0"
    ways = {"spark": spark, "duckdb": duckdb_way(query, format, output)}
    return ways | ray_ways(ray, format) | polars_ways(polars, format, output)


def by_bucket(function: Function, columns: list[str], spark_schema: str) -> dict[str, Way]:
    """Spark and Ray, with the first of `columns` as the key."""
    key = columns[0]

    def spark(session: Any, source: str, out: str) -> None:
        rows = session.read.parquet(source).selectExpr(*columns, f"{key} % {BUCKETS} AS bucket")
        rows = rows.groupBy("bucket").applyInPandas(lambda v: function(v[columns]), spark_schema)
        rows.write.parquet(out)

    def ray(data: Any, source: str, out: str) -> None:
        rows = data.read_parquet(source, columns=columns).map_batches(
            lambda v: v.assign(bucket=v[key] % BUCKETS), batch_format="pandas", batch_size=None
        )
        groups = rows.groupby("bucket", num_partitions=2 * CORES)
        groups.map_groups(lambda v: function(v[columns]), batch_format="pandas").write_parquet(out)

    return {"spark": spark, "ray": ray}


def top_two(function: Function, columns: list[str]) -> dict[str, Way]:
    def polars(pl: Any, rows: Any) -> Any:
        latest = pl.col("ts", "price").top_k_by("ts", 2)
        return rows.group_by("customer").agg(latest).explode("ts", "price")

    def polars_rank(pl: Any, rows: Any) -> Any:
        place = pl.col("ts").rank("ordinal", descending=True).over("customer")
        return rows.select(columns).filter(place <= 2)

    query = (
        "SELECT customer, ts, price FROM source"
        " QUALIFY row_number() OVER (PARTITION BY customer ORDER BY ts DESC) <= 2"
    )
    return (
        by_bucket(function, columns, "customer long, ts timestamp, price double")
        | {"duckdb": duckdb_way(query)}
        | polars_ways(polars)
        | {f"{name}, by rank": way for name, way in polars_ways(polars_rank).items()}
    )


def per_group(function: Function, columns: list[str]) -> dict[str, Way]:
    def polars(pl: Any, rows: Any) -> Any:
        spread = pl.col("price").max() - pl.col("price").median()
        return rows.group_by("store").agg(spread=spread, units=pl.col("qty").sum())

    query = (
        "SELECT store, max(price) - median(price) AS spread, sum(qty)::BIGINT AS units"
        " FROM source GROUP BY store"
    )
    return (
        by_bucket(function, columns, "store long, spread double, units long")
        | {"duckdb": duckdb_way(query)}
        | polars_ways(polars)
    )


def partial_sums(v: pd.DataFrame) -> pd.DataFrame:
    groups = v.groupby("store", sort=False, as_index=False)
    return groups.agg(units=("qty", "sum"), price=("price", "sum"), rows=("price", "count"))


def final_sums(v: pd.DataFrame) -> pd.DataFrame:
    v = v.groupby("store", sort=False, as_index=False).sum()
    return v[["store", "units"]].assign(mean_price=v["price"] / v["rows"])


def sum_and_mean(columns: list[str]) -> dict[str, Way]:
    query = (
        "SELECT store, CAST(sum(qty) AS BIGINT) AS units, avg(price) AS mean_price"
        " FROM source GROUP BY store"
    )

    def spark(session: Any, source: str, out: str) -> None:
        session.read.parquet(source).createOrReplaceTempView("source")
        session.sql(query).write.parquet(out)

    def ray(data: Any, source: str, out: str) -> None:
        whole_blocks = {"batch_format": "pandas", "batch_size": None}
        sums = data.read_parquet(source, columns=columns).map_batches(partial_sums, **whole_blocks)
        sums.repartition(1).map_batches(final_sums, **whole_blocks).write_parquet(out)

    def polars(pl: Any, rows: Any) -> Any:
        return rows.group_by("store").agg(
            units=pl.col("qty").sum(), mean_price=pl.col("price").mean()
        )

    return {"spark": spark, "duckdb": duckdb_way(query)} | ray_ways(ray) | polars_ways(polars)
