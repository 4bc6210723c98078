"""Least squares in one pass: the dew point at New York's airports, by temperature and humidity.

Each chunk gives its share of the small matrix X'[X y], and the reduce adds them up row by row.
"""

import numpy as np
from example_data import WEATHER

import framemr as fm


def sum_over_chunks(data, matrix_of):
    """The sum of matrix_of(chunk) over all chunks."""

    def numbered_rows(k, v):
        matrix = matrix_of(v)
        return fm.keyval(range(len(matrix)), matrix)

    sums = fm.mapreduce(data, map=numbered_rows, reduce=lambda k, v: v.sum())
    return sums.to_pandas().set_index("key").sort_index().to_numpy()


def design(v, features, target):
    """X, with a column of ones in front, and y, of the complete rows."""
    rows = v[[*features, target]].dropna().to_numpy(float)
    return np.column_stack([np.ones(len(rows)), rows[:, :-1]]), rows[:, -1]


def least_squares(data, features, target):
    def products(v):
        x, y = design(v, features, target)
        return x.T @ np.column_stack([x, y])

    sums = sum_over_chunks(data, products)
    return np.linalg.solve(sums[:, :-1], sums[:, -1])


if __name__ == "__main__":
    weights = least_squares(WEATHER, ["temp", "humid"], "dewp")
    print("dewp = {:.2f} {:+.3f} temp {:+.3f} humid".format(*weights))
