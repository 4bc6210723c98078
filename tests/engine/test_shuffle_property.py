"""Any table, cut and shuffled in any way, reaches the reduce as a dict of lists would group it."""

import random
import uuid
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import framemr as fm
from framemr.shuffle import batches, blocks, plan
from framemr.tables.keys import hash_keys

NOON = pd.Timestamp("2021-03-04 12:00", tz="UTC")
KINDS = {
    # The values of a kind, and the dtypes that different map calls may give them.
    "small": (list(range(-3, 40)), ["Int8", "Int64", "float64", "float32"]),
    "huge": ([2**53, 2**53 + 1, -(2**63), 2**63 - 1, 0], ["Int64"]),
    "float": ([0.0, -0.0, 0.5, -1.25, 3.0, float("inf")], ["float64", "float32"]),
    "bool": ([True, False], ["boolean", object]),
    "text": (
        ["", "a", "A", "é", "a ", "eight by", "eight byt", "x" * 200],
        ["str", "category", object],
    ),
    "instant": (
        [NOON + pd.Timedelta(hours=n) for n in range(5)],
        ["datetime64[s, UTC]", "datetime64[ns, UTC]", "datetime64[us, Asia/Tokyo]"],
    ),
    "span": ([pd.Timedelta(seconds=n) for n in range(4)], ["timedelta64[s]", "timedelta64[ns]"]),
    "date": ([NOON.date(), NOON.date().replace(day=5)], [object]),
    "decimal": ([Decimal("1.50"), Decimal("1.5"), Decimal("-2"), Decimal("0.001")], [object]),
    "bytes": ([b"", b"\x00", b"\x00\x00", b"ab"], [object]),
    "tuple": ([(1, "a"), (1, "b"), (2, "a")], [object]),
}


@dataclass
class Case:
    seed: int
    keys: list[dict]
    """For each row, its key as plain Python values."""
    kinds: dict
    settings: dict
    inputs: int
    vectorized: bool
    combine: dict
    padding: int


def make_case(seed, rows=None, padding=0):
    draw = random.Random(seed)
    names = draw.sample(list(KINDS), draw.choice([1, 1, 2, 3]))
    kinds = {f"k{number}": kind for number, kind in enumerate(names)}
    nulls, skew = draw.choice([0, 0.2]), draw.choice([0, 0.5])

    def key():
        return {
            n: None if draw.random() < nulls else draw.choice(KINDS[k][0]) for n, k in kinds.items()
        }

    hot, rows = key(), rows or draw.choice([1, 2, 30, 200])
    settings = {
        "chunk_rows": draw.choice([None, rows // 9 + 1, rows // 2 + 1]),
        "reducers": draw.choice([None, 1, 2, 3, 7]),
        "memory_limit": 1 if padding else draw.choice([None, 1]),
    }
    combine = draw.choice([{}, {}, {"combine": True}, {"combine": True, "in_memory_combine": True}])
    keys = [hot if draw.random() < skew else key() for _ in range(rows)]
    return Case(
        seed, keys, kinds, settings, draw.randint(1, 4), draw.random() < 0.5, combine, padding
    )


def make_large_case(seed):
    """Of many blocks, with buckets that must be split again."""
    return replace(make_case(seed, rows=600, padding=20_000), combine={})


def run(case):
    def key_rows(k, v):
        assert len(v)
        draw = random.Random(case.seed + int(v["row"].iloc[0]))
        names = draw.sample(list(case.kinds), len(case.kinds))
        columns = {
            name: pd.Series([case.keys[row][name] for row in v["row"]], dtype=object).astype(
                draw.choice(KINDS[case.kinds[name]][1])
            )
            for name in names
        }
        values = {"rows": v["row"].astype(str), "call": "", "padding": "x" * case.padding}
        return fm.keyval(pd.DataFrame(columns), values)

    def list_rows(k, v):
        assert len(v)
        values = {"call": uuid.uuid4().hex, "padding": ""}
        if not case.vectorized:
            return {"rows": ",".join(v["rows"]), **values}
        # Runs found without framemr: a key that came twice would give two results.
        plain = plain_keys(k)
        starts = [0, *(row for row in range(1, len(k)) if plain[row] != plain[row - 1])]
        assert len(starts) == 1 or len(k) <= (case.settings["chunk_rows"] or len(k))
        runs = [",".join(run) for run in np.split(v["rows"].to_numpy(), starts[1:])]
        return fm.keyval(k.iloc[starts].reset_index(drop=True), {"rows": runs, **values})

    numbers = np.array_split(np.arange(len(case.keys)), case.inputs)
    inputs = [pd.DataFrame({"row": part}) for part in numbers]
    with fm.options(**case.settings):
        return fm.mapreduce(
            inputs, None, key_rows, list_rows, vectorized_reduce=case.vectorized, **case.combine
        )


def plain_keys(k):
    columns = [k[name].tolist() for name in sorted(k.columns)]
    return [
        tuple(None if not isinstance(cell, tuple) and pd.isna(cell) else cell for cell in row)
        for row in zip(*columns, strict=True)
    ]


def check(case):
    expected = {}
    for row, key in enumerate(case.keys):
        expected.setdefault(tuple(key[name] for name in sorted(key)), []).append(str(row))
    result = run(case)
    k, v = fm.from_dfs(result)
    assert len(k) == len(expected), case.seed
    found = dict(zip(plain_keys(k), v["rows"].str.split(","), strict=True))
    assert found == expected, case.seed
    assert case.vectorized or v["call"].is_unique
    return result


def test_each_key_reaches_one_call_whole_and_in_input_order(backend):
    first, count = {
        "serial": (0, 120),
        "threads": (200, 30),
        "processes": (300, 20),
        "cluster": (400, 20),
    }[backend]
    for seed in range(first, first + count):
        check(make_case(seed))


def test_the_same_with_buckets_too_large_for_memory(backend):
    spilled = 0
    for seed in range(3):
        spilled += check(make_large_case(seed)).stats["spilled_bytes"]
    # On a cluster it is Dask that spills.
    assert spilled > 30e6 or backend == "cluster"


def _hash_by_dtype(monkeypatch):
    def hashes(keys, salt=0):
        return hash_keys(keys, salt + len(str(keys.schema)))

    monkeypatch.setattr(plan, "hash_keys", hashes)


def _unstable_buckets(monkeypatch):
    def order(codes):
        return np.lexsort((-np.arange(len(codes.values)), codes.values))

    monkeypatch.setattr(blocks, "stable_order", order)


def _blocks_in_reverse(monkeypatch):
    gather = batches.Batcher._gather
    monkeypatch.setattr(
        batches.Batcher, "_gather", lambda s, source, b, *span: gather(s, source, b[::-1], *span)
    )


def _a_lost_row(monkeypatch):
    def drop_first(table):
        return table.slice(min(len(table) - 1, 1))

    read = blocks.SpilledBlock.read
    monkeypatch.setattr(blocks.SpilledBlock, "read", lambda *call: drop_first(read(*call)))


@pytest.mark.parametrize(
    "sabotage", [_hash_by_dtype, _unstable_buckets, _blocks_in_reverse, _a_lost_row]
)
def test_the_property_fails_on_a_broken_engine(sabotage, monkeypatch):
    sabotage(monkeypatch)
    with fm.options(backend="serial"), pytest.raises((AssertionError, fm.LostDataError)):
        check(make_large_case(0))
        for seed in range(120):
            check(make_case(seed))


@pytest.mark.parametrize("label_type", ["str", "category"])
def test_groups_from_many_spilled_blocks_of_changing_types_are_whole(label_type, tmp_path):
    frames = [
        pd.DataFrame({"n": np.arange(30_000) + file * 30_000, "padding": "x" * 30})
        .assign(g=lambda d: d["n"] % 5000, label=f"file {file}")
        .astype({"label": label_type})
        for file in range(40)
    ]
    for number, frame in enumerate(frames):
        frame.to_parquet(tmp_path / f"{number}.parquet")

    def narrowed(k, v):
        return fm.keyval(v["g"], v.astype({"n": "float64" if v["n"].iloc[0] > 6e5 else "int32"}))

    with fm.options(memory_limit="16MB"):
        result = fm.mapreduce(tmp_path, None, narrowed, lambda k, v: v, vectorized_reduce=True)
    found, expected = (
        frame.astype({"label": "str"}).sort_values("g", kind="stable", ignore_index=True)
        for frame in (result.to_pandas(), pd.concat(frames).astype({"n": "float64"}))
    )
    pd.testing.assert_frame_equal(found, expected)
