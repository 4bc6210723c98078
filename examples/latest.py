"""The latest row per key: the last weather report of each airport."""

from example_data import WEATHER

import framemr as fm


def latest(data, key, time):
    """The latest of the latest rows is the latest, so the reduce is its own combiner."""
    return fm.mapreduce(
        data,
        map=fm.key_by(key),
        reduce=lambda k, v: fm.groups(k).by(v).head(1),
        vectorized_reduce=True,
        sort_by={time: "desc"},
        combine=True,
    )


if __name__ == "__main__":
    print(latest(WEATHER, "origin", "time_hour").to_pandas()[["origin", "time_hour", "temp"]])
