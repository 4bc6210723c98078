"""How each engine starts. A start yields the handle that the jobs' ways receive."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import psutil
from loky import cpu_count

CORES = cpu_count()


@dataclass(frozen=True)
class Engine:
    library: str
    start: Callable[[], AbstractContextManager[Any]]
    packages: tuple[str, ...]
    # Runs only in a network namespace with nothing but loopback, and once for all jobs.
    isolated: bool = False
    runs_pandas: bool = True


def module(name: str) -> AbstractContextManager[Any]:
    return nullcontext(import_module(name))


def local_cluster(**settings: Any) -> AbstractContextManager[Any]:
    from distributed import Client

    settings = {"n_workers": CORES, "threads_per_worker": 1} | settings
    return Client(host="127.0.0.1", dashboard_address="127.0.0.1:0", **settings)


@contextmanager
def framemr(cluster: Callable[[], Any] = nullcontext, **settings: Any) -> Iterator[Any]:
    import framemr as fm

    with cluster(), fm.options(**settings):
        yield fm


@contextmanager
def dask(cluster: Callable[[], Any] = nullcontext) -> Iterator[Any]:
    import dask.config
    import dask.dataframe as dd

    # pandas already holds text in Arrow, so the conversion would only cost time.
    with dask.config.set({"dataframe.convert-string": False}), cluster():
        yield dd


def spark() -> AbstractContextManager[Any]:
    from pyspark.sql import SparkSession

    settings = {
        "spark.master": f"local[{CORES}]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": f"{psutil.virtual_memory().total // 4 >> 20}m",
        "spark.ui.enabled": False,
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.timestampType": "TIMESTAMP_NTZ",
        "spark.sql.shuffle.partitions": 2 * CORES,
        "spark.sql.execution.arrow.maxRecordsPerBatch": 100_000,
    }
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost")
    return SparkSession.builder.config(map=settings).getOrCreate()


@contextmanager
def ray() -> Iterator[Any]:
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_UV_RUN_RUNTIME_ENV="0")
    import ray
    import ray.data

    with ray.init("local", num_cpus=CORES, include_dashboard=False, _node_ip_address="127.0.0.1"):
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = False
        # NumPy columns, as the other engines give, on which pandas is faster.
        context.enable_arrow_backed_pandas_conversion = False
        yield ray.data


def duckdb() -> AbstractContextManager[Any]:
    import duckdb

    return duckdb.connect(config={"preserve_insertion_order": False, "threads": CORES})


def floor() -> AbstractContextManager[Any]:
    import pyarrow as pa

    pa.set_cpu_count(1)
    return nullcontext()


# One worker with many threads spends the least of the limit on imported libraries.
cluster_in_1gb = partial(local_cluster, n_workers=1, threads_per_worker=CORES, memory_limit="1GB")

ENGINES = {
    "framemr": Engine("framemr", framemr, ("framemr",)),
    "framemr-threads": Engine("framemr", partial(framemr, executor="threads"), ("framemr",)),
    "framemr-processes": Engine("framemr", partial(framemr, executor="processes"), ("framemr",)),
    "framemr-cluster": Engine("framemr", partial(framemr, local_cluster), ("distributed",)),
    "framemr-1GB": Engine("framemr", partial(framemr, memory_limit="1GB"), ("framemr",)),
    "pandas": Engine("pandas", partial(module, "pandas"), ("pandas",)),
    "dask-threads": Engine("dask", dask, ("dask",)),
    "dask-cluster": Engine("dask", partial(dask, local_cluster), ("dask", "distributed")),
    "dask-1GB": Engine("dask", partial(dask, cluster_in_1gb), ("dask", "distributed")),
    "spark": Engine("spark", spark, ("pyspark",), isolated=True),
    "ray": Engine("ray", ray, ("ray",), isolated=True),
    "mrjob": Engine("mrjob", partial(module, "benchmarks.suites.mrjob_count"), ("mrjob",)),
    "duckdb": Engine("duckdb", duckdb, ("duckdb",), runs_pandas=False),
    "polars": Engine("polars", partial(module, "polars"), ("polars",), runs_pandas=False),
    "floor": Engine("floor", floor, ("pyarrow",)),
}
