"""The dask.distributed backend."""
