"""Click sessions: a user's session ends after 30 minutes without a click."""

import numpy as np
import pandas as pd

import framemr as fm

PAUSE = pd.Timedelta(minutes=30)


def cut_at_pauses(k, v):
    """Each user's clicks are consecutive, and in order of time."""
    starts = (fm.groups(k).positions == 0) | (v["ts"].diff() > PAUSE)
    return v.groupby(starts.cumsum().to_numpy()).agg(
        user=("user", "first"), start=("ts", "min"), end=("ts", "max"), clicks=("ts", "size")
    )


def sessions(clicks):
    return fm.mapreduce(
        clicks, map=fm.key_by("user"), reduce=cut_at_pauses, vectorized_reduce=True, sort_by="ts"
    )


def random_clicks(rows):
    rng = np.random.default_rng(0)
    seconds = pd.to_timedelta(rng.integers(0, 86_400, rows), unit="s")
    users = rng.integers(0, rows // 50, rows)
    return pd.DataFrame({"user": users, "ts": pd.Timestamp("2024-05-06") + seconds})


if __name__ == "__main__":
    print(sessions(random_clicks(100_000)).head())
