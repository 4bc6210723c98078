"""Logistic regression by Newton's method, one job per step: is it raining, given the humidity?"""

from functools import partial

import numpy as np
from example_data import WEATHER
from least_squares import design, sum_over_chunks

import framemr as fm


def hessian_and_gradient(v, features, target, weights):
    x, y = design(v, features, target)
    p = 1 / (1 + np.exp(-x @ weights))
    return x.T @ np.column_stack([x * (p * (1 - p))[:, None], y - p])


def logistic_regression(data, features, target, most_steps=25):
    weights = np.zeros(1 + len(features))
    for _ in range(most_steps):
        share = partial(hessian_and_gradient, features=features, target=target, weights=weights)
        sums = sum_over_chunks(data, share)
        change = np.linalg.solve(sums[:, :-1], sums[:, -1])
        weights = weights + change
        if np.abs(change).max() < 1e-6:
            break
    return weights


if __name__ == "__main__":
    # Parse the CSV once; every step then reads the native copy.
    hours = fm.mapreduce(WEATHER, map=lambda k, v: v[["humid", "visib"]].assign(rain=v.precip > 0))
    weights = logistic_regression(hours, ["humid", "visib"], "rain")
    print("log odds of rain = {:.2f} {:+.3f} humid {:+.3f} visib".format(*weights))
