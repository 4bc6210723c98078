"""k-means of the airports of the United States by position: one job per step."""

import numpy as np
from example_data import AIRPORTS

import framemr as fm


def step(points, centres):
    """Moves each centre to the mean of the points that are nearest to it."""

    def nearest(k, v):
        distances = ((v.to_numpy()[:, None, :] - centres) ** 2).sum(axis=2)
        return fm.keyval({"centre": distances.argmin(axis=1)}, v.assign(n=1))

    sums = fm.mapreduce(points, map=nearest, reduce=lambda k, v: v.sum(), combine=True)
    k, v = fm.from_dfs(sums)
    moved = centres.copy()
    moved[k["centre"]] = v.drop(columns="n").div(v["n"], axis=0)
    return moved


def kmeans(points, centres, most_steps=50):
    for _ in range(most_steps):
        before, centres = centres, step(points, centres)
        if np.allclose(before, centres):
            break
    return centres


if __name__ == "__main__":
    positions = fm.mapreduce(AIRPORTS, map=lambda k, v: v[["lat", "lon"]])
    print(kmeans(positions, positions.head(4).to_numpy()).round(1))
