"""MapReduce for data frames, on pandas, pyarrow and Dask."""

from framemr import dfs
from framemr.context import current_file, increment_counter, status
from framemr.dataset import Dataset
from framemr.errors import GroupTooLargeError, KeyValError, LostDataError, WorkerError
from framemr.frames.groups import Groups, groups
from framemr.frames.keyval import KeyVal, concat, keys, keyval, values
from framemr.frames.returns import route
from framemr.jobs.aggregate import aggregate
from framemr.jobs.check import CheckError, check
from framemr.jobs.join import equijoin
from framemr.jobs.key_by import key_by
from framemr.jobs.lifting import to_map, to_reduce
from framemr.jobs.mapreduce import mapreduce
from framemr.jobs.records import per_key, per_record
from framemr.jobs.rows.distinct import distinct
from framemr.jobs.rows.parts import gather, scatter
from framemr.jobs.rows.sample import sample
from framemr.jobs.rows.sort import sort
from framemr.jobs.transfer import from_dfs, to_dfs
from framemr.settings import options
from io_formats import FormatError, SchemaError, make_input_format, make_output_format

__all__ = [
    "CheckError",
    "Dataset",
    "FormatError",
    "GroupTooLargeError",
    "Groups",
    "KeyVal",
    "KeyValError",
    "LostDataError",
    "SchemaError",
    "WorkerError",
    "aggregate",
    "check",
    "concat",
    "current_file",
    "dfs",
    "distinct",
    "equijoin",
    "from_dfs",
    "gather",
    "groups",
    "increment_counter",
    "key_by",
    "keys",
    "keyval",
    "make_input_format",
    "make_output_format",
    "mapreduce",
    "options",
    "per_key",
    "per_record",
    "route",
    "sample",
    "scatter",
    "sort",
    "status",
    "to_dfs",
    "to_map",
    "to_reduce",
    "values",
]
