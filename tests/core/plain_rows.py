"""Results as plain Python values, for comparing with what is written out by hand."""

import pandas as pd

import framemr as fm


def columns(frame):
    """Lists by column name, with None for every kind of null."""
    return {
        name: [None if pd.api.types.is_scalar(c) and pd.isna(c) else c for c in column.tolist()]
        for name, column in frame.items()
    }


def both(kv):
    return None if kv.key is None else columns(kv.key), columns(kv.val)


def rows(data):
    """The rows of a Dataset or a frame, in an order that does not depend on the job."""
    frame = data.to_pandas() if isinstance(data, fm.Dataset) else data
    found = zip(*columns(frame).values(), strict=True)
    return sorted(found, key=lambda row: [(cell is None, str(cell)) for cell in row])


def job_of_calls(results, *args, **arguments):
    """A job whose map is called once for each of these results, and returns it."""
    with fm.options(chunk_rows=1):
        numbers = pd.DataFrame({"call": range(len(results))})
        return fm.mapreduce(numbers, *args, map=lambda k, v: results[v["call"][0]], **arguments)
