"""MapReduce for data frames, on pandas, pyarrow and Dask."""

from framemr.context import current_file, increment_counter, status
from framemr.dataset import Dataset
from framemr.errors import GroupTooLargeError, KeyValError, LostDataError, WorkerError
from framemr.frames.groups import Groups, groups
from framemr.frames.keyval import KeyVal, concat, keys, keyval, values
from framemr.frames.returns import route
from framemr.jobs.aggregate import aggregate
from framemr.jobs.key_by import key_by
from framemr.jobs.mapreduce import mapreduce
from framemr.jobs.transfer import from_dfs, to_dfs
from framemr.settings import options
from io_formats import FormatError, SchemaError, make_input_format, make_output_format

__all__ = [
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
    "concat",
    "current_file",
    "from_dfs",
    "groups",
    "increment_counter",
    "key_by",
    "keys",
    "keyval",
    "make_input_format",
    "make_output_format",
    "mapreduce",
    "options",
    "route",
    "status",
    "to_dfs",
    "values",
]
