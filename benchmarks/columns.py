"""Seeded columns. Each is a function of a generator, the row numbers and the table's length."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Column = Callable[[np.random.Generator, np.ndarray, int], Any]


def row_number(rng: np.random.Generator, ids: np.ndarray, rows: int) -> np.ndarray:
    return ids


def scrambled(rng: np.random.Generator, ids: np.ndarray, rows: int) -> np.ndarray:
    """Integers in no order and with no repeats, so that no result hangs on a tie."""
    return ids * 2654435761 % 2**28


def integers(low: int, high: int) -> Column:
    return lambda rng, ids, rows: rng.integers(low, high, len(ids))


def groups_of(size: int) -> Column:
    """Shuffled keys, with `size` rows to a key on average."""
    return lambda rng, ids, rows: rng.integers(0, max(rows // size, 1), len(ids))


def floats(decimals: int) -> Column:
    return lambda rng, ids, rows: (rng.random(len(ids)) * 100).round(decimals)


def changed(column: Column, change: Callable[[Any], Any]) -> Column:
    return lambda rng, ids, rows: change(column(rng, ids, rows))


def text(column: Column, prefix: str) -> Column:
    return changed(
        column, lambda numbers: pc.binary_join_element_wise(prefix, pc.cast(numbers, "string"), "")
    )


def timestamps(column: Column) -> Column:
    return changed(
        column, lambda seconds: np.datetime64("2020-01-01", "us") + seconds.astype("m8[s]")
    )


def with_nulls(column: Column) -> Column:
    return lambda rng, ids, rows: pc.if_else(
        rng.random(len(ids)) < 0.2, None, column(rng, ids, rows)
    )


def lists(column: Column, length: int) -> Column:
    return lambda rng, ids, rows: pa.ListArray.from_arrays(
        np.arange(len(ids) + 1) * length, column(rng, ids.repeat(length), rows)
    )


def skewed(rng: np.random.Generator, ids: np.ndarray, rows: int) -> np.ndarray:
    """Up to 50,000 keys, each about as common as the inverse of its rank, like words."""
    return (50_000 ** rng.random(len(ids))).astype("int64")


def sentences(words: int) -> Column:
    return changed(lists(text(skewed, "w"), words), lambda parts: pc.binary_join(parts, " "))


def many(count: int) -> dict[str, Column]:
    """Integers, floats and text in turn."""
    kinds = [integers(0, 1000), floats(2), text(integers(0, 1000), "t")]
    return {f"c{n}": kinds[n % 3] for n in range(count)}


SALES: dict[str, Column] = {
    "id": row_number,
    "customer": groups_of(5),
    "store": groups_of(100),
    "qty": integers(-1, 9),
    "price": floats(2),
    "category": text(integers(0, 20), "category-"),
    "sku": text(groups_of(10), "sku-"),
    "ts": timestamps(scrambled),
}
