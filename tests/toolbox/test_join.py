import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import framemr as fm
from tests.toolbox.toolbox_tables import TINY, as_files, assert_same_rows, column, rows_of, sql

HOWS = ["inner", "left", "right", "outer", "semi", "anti"]
NO_BROADCAST = {"memory_limit": 1}
KEY_TYPES = [
    ("int64", "int64"),
    ("int8", "int64"),
    ("uint32", "int8"),
    ("int64", "float"),
    ("float", "float"),
    ("decimal", "int64"),
    ("float", "decimal"),
    ("huge", "huge"),
    ("far apart", "far apart"),
    ("bool", "bool"),
    ("text", "large text"),
    ("category", "text"),
    ("category", "category"),
    ("ms", "us"),
    ("date", "date"),
]
WATCHED_POOLS = []
"""A pool must outlive its buffers."""
ORDERS = pd.DataFrame({"user": pd.array([1, 1, 2, None], "Int64"), "x": [10, 11, 12, 13]})
USERS = pd.DataFrame({"user": pd.array([1, 3, None], "Int64"), "x": ["a", "b", "c"]})


def joined_by_duckdb(left, right, on, how):
    """Both sides have the columns `on` and x, and one of their own."""
    condition = " AND ".join(f"l.{name} = r.{name}" for name in on)
    columns = "l.*"
    if how not in ("semi", "anti"):
        keys = ", ".join(f"coalesce(l.{name}, r.{name}) AS {name}" for name in on)
        columns = f"{keys}, l.x AS x_l, a, r.x AS x_r, b"
    kind = "full" if how == "outer" else how
    return sql(f"SELECT {columns} FROM l {kind} JOIN r ON {condition}", l=left, r=right)


def was_shuffled(result):
    return "reduce" in result.stats


@pytest.mark.parametrize("how", HOWS)
@pytest.mark.parametrize("case", range(len(KEY_TYPES)))
def test_random_joins_agree_with_duckdb(case, how, tmp_path):
    random = np.random.default_rng([case, HOWS.index(how)])
    types = [KEY_TYPES[case], KEY_TYPES[random.integers(len(KEY_TYPES))]][: random.integers(1, 3)]
    on = ["k", "j"][: len(types)]
    tables = []
    for side, own in enumerate("ab"):
        rows = random.choice([0, 1, 30, 120], p=[0.1, 0.1, 0.4, 0.4])
        keys = {
            name: column(random, pair[side], rows) for name, pair in zip(on, types, strict=True)
        }
        tables.append(pa.table({**keys, "x": column(random, "text", rows), own: np.arange(rows)}))
    expected = joined_by_duckdb(*tables, on, how)
    left = as_files(tables[0], tmp_path / "left", random.integers(1, 4))
    with fm.options(chunk_rows=int(random.choice([17, 1000])), reducers=int(random.choice([1, 3]))):
        as_planned = fm.equijoin(left, tables[1], on=on, how=how)
        with fm.options(**NO_BROADCAST):
            shuffled = fm.equijoin(left, tables[1], on=on, how=how)
    assert was_shuffled(as_planned) == (how == "outer")
    assert was_shuffled(shuffled) or not all(map(len, tables))
    assert_same_rows(as_planned.to_arrow(), expected)
    assert_same_rows(shuffled.to_arrow(), expected)
    if len(expected):
        assert as_planned.schema == shuffled.schema


@pytest.mark.parametrize("how", ["inner", "outer", "anti"])
def test_sides_beyond_the_memory_limit(how):
    random, rows = np.random.default_rng(1), 60_000
    left, right = (
        pa.table(
            {
                "k": pa.array(random.integers(0, rows, rows), mask=random.random(rows) < 0.3),
                "x": random.random(rows),
                own: np.arange(rows),
            }
        )
        for own in "ab"
    )
    with fm.options(**TINY):
        result = fm.equijoin(left, right, on="k", how=how)
    assert result.stats["spilled_bytes"]
    assert_same_rows(result.to_arrow(), joined_by_duckdb(left, right, ["k"], how))


def test_null_keys_are_not_one_group_that_must_fit_in_memory():
    rows = 40_000
    left = pa.table({"k": pa.nulls(rows, pa.int64()), "text": pa.repeat("x" * 1000, rows)})
    with fm.options(**TINY):
        assert (
            fm.equijoin(left, pa.table({"k": [1, None]}), on="k", how="outer").num_rows == rows + 2
        )


@pytest.mark.parametrize("settings", [{"memory_limit": "20MB"}, NO_BROADCAST])
@pytest.mark.parametrize(("rows", "width"), [(1500, 1), (40, 30_000)])
def test_a_many_to_many_key_streams_its_pairs(settings, rows, width):
    left = pa.table({"k": np.zeros(rows, int), "a": np.arange(rows)})
    right = pa.table({"k": np.zeros(rows, int), "b": np.arange(rows), "text": ["x" * width] * rows})
    pool = pa.default_memory_pool()
    pa.set_memory_pool(watched := pa.proxy_memory_pool(pool))
    WATCHED_POOLS.append(watched)
    try:
        with fm.options(backend="serial", **settings):
            result = fm.equijoin(left, right, on="k")
    finally:
        pa.set_memory_pool(pool)
    pairs = result.to_arrow()
    numbers = pc.add(pc.multiply(pairs["a"], rows), pairs["b"]).to_numpy()
    assert np.array_equal(np.sort(numbers), np.arange(rows**2))
    assert 0 < watched.max_memory() < pairs.nbytes / 3


@pytest.mark.parametrize("how", ["left", "outer"])
def test_on_every_backend(backend, how, tmp_path):
    ORDERS.to_csv(tmp_path / "orders.csv", index=False)
    result = fm.equijoin(
        tmp_path / "orders.csv", USERS, tmp_path / "out.parquet", on="user", how=how
    )
    expected = [(1, 10, "a"), (1, 11, "a"), (2, 12, None), (None, 13, None)]
    expected += [(3, None, "b"), (None, None, "c")] * (how == "outer")
    assert sorted(rows_of(result.to_arrow()), key=str) == sorted(expected, key=str)
    assert result.to_pandas()["user"].dtype == "Int64"


@pytest.mark.parametrize("settings", [{}, NO_BROADCAST])
def test_keys_are_equal_by_value(settings):
    def matches(left, right):
        sides = (pa.table({"k": keys, "n": range(len(keys))}) for keys in (left, right))
        with fm.options(**settings):
            return sorted(rows_of(fm.equijoin(*sides, on="k").to_arrow().drop_columns("k")))

    assert matches([0.0, np.nan, None], [np.nan, -0.0, None]) == [(0, 1)]
    assert matches([2**53, 2**53 + 1], [float(2**53)]) == [(0, 0)]
    assert matches([[1, 2], [1], None], [[1], None, [2, 1]]) == [(1, 0)]
    paris, utc = pa.timestamp("s", "Europe/Paris"), pa.timestamp("ms", "UTC")
    assert matches(pa.array([1, 2], paris), pa.array([2000, 1], utc)) == [(1, 0)]
    # The hash takes a whole number's value and any other's bits, so these two share theirs.
    twins = [1.5, float(np.float64(1.5).view(np.int64))]
    assert matches(twins[:1], twins[1:]) == []
    assert matches(twins, twins) == [(0, 0), (1, 1)]
    with pytest.raises(fm.SchemaError, match=r"'k' is int64.*string"):
        matches([1], ["1"])


def test_keys_from_maps(backend):
    """One chunk's names equal their key, so only all chunks together tell that they differ."""
    left = pd.DataFrame({"name": ["ann", "Bob"], "a": [1, 2]})
    right = pd.DataFrame({"name": ["ANN", "bob"], "b": [3, 4]})

    def by_lower_case(k, v):
        fm.increment_counter("rows", len(v))
        return fm.keyval(v["name"].str.lower(), v)

    with fm.options(chunk_rows=1):
        result = fm.equijoin(left, right, map_left=by_lower_case, map_right=by_lower_case)
    assert result.schema.names == ["name", "name_l", "a", "name_r", "b"]
    assert sorted(rows_of(result.to_arrow())) == [
        ("ann", "ann", 1, "ANN", 3),
        ("bob", "Bob", 2, "bob", 4),
    ]
    assert result.counters == {"rows": 4}


def test_a_key_that_a_map_leaves_in_the_values_comes_once_whatever_its_types():
    def by_user(k, v):
        return fm.keyval(v[["user"]], v)

    result = fm.equijoin(
        ORDERS.astype({"user": "Int8"}), USERS, map_left=by_user, map_right=by_user
    )
    assert result.schema.names == ["user", "x_l", "x_r"]
    assert fm.from_dfs(result).key.columns.tolist() == ["user"]


@pytest.mark.parametrize("settings", [{}, NO_BROADCAST])
def test_inputs_that_have_keys(settings):
    left, right = fm.to_dfs(fm.keyval([1, 2], ["a", "b"])), fm.to_dfs(fm.keyval([2, 3], [0.5, 1.5]))
    by_two = fm.to_dfs(fm.keyval({"user": [1, 3], "day": [8, 9]}, {"n": [5, 6]}))
    with fm.options(**settings):
        key, val = fm.from_dfs(fm.equijoin(left, right))
        on_one = fm.equijoin(by_two, USERS, on="user").to_pandas().sort_values("user")
    assert key.to_dict("list") == {"key": [2]}
    assert val.to_dict("list") == {"val_l": ["b"], "val_r": [0.5]}
    assert on_one.to_dict("list") == {"user": [1, 3], "day": [8, 9], "n": [5, 6], "x": ["a", "b"]}


def test_on_follows_a_map():
    renamed = USERS.rename(columns={"user": "id"})
    result = fm.equijoin(
        ORDERS, renamed, on="user", map_right=lambda k, v: v.rename(columns={"id": "user"})
    )
    assert sorted(rows_of(result.to_arrow())) == [(1, 10, "a"), (1, 11, "a")]


def test_a_map_that_gives_no_rows():
    nothing = fm.equijoin(ORDERS, USERS, on="user", how="left", map_right=lambda k, v: None)
    no_rows = fm.equijoin(ORDERS, USERS, on="user", how="left", map_right=lambda k, v: v[:0])
    assert (nothing.num_rows, nothing.schema.names) == (4, ["user", "x"])
    assert (no_rows.num_rows, no_rows.schema.names) == (4, ["user", "x_l", "x_r"])


def test_a_suffix_never_hides_another_column():
    left = pd.DataFrame({"x": [1], "k": [0], "x_l": [2]})
    result = fm.equijoin(left, pd.DataFrame({"k": [0], "x": [3]}), on="k").to_pandas()
    assert result.to_dict("list") == {"x_l_l": [1], "k": [0], "x_l": [2], "x_r": [3]}


def test_values_survive_beside_nulls():
    right = pa.table(
        {
            "k": [1],
            "big": [2**53 + 1],
            "list": [[1, 2]],
            "struct": [{"a": 1}],
            "category": pa.array(["c"]).dictionary_encode(),
        }
    )
    for how in ("left", "outer"):
        result = fm.equijoin(pa.table({"k": [1, 2]}), right, on="k", how=how).to_arrow()
        assert result.schema == right.schema
        assert rows_of(result.sort_by("k")) == [*rows_of(right), (2, None, None, None, None)]


BOTH, LEFT_ALONE = [(1, "10 11", "a")], [(2, "12", ""), (None, "13", "")]
RIGHT_ALONE = [(3, "", "b"), (None, "", "c")]


def listed(k, left, right):
    assert k.columns.tolist() == ["user"] and len(k) == 1
    assert left.columns.tolist() == right.columns.tolist() == ["user", "x"]
    assert left["x"].dtype == "int64"
    return {"left": " ".join(map(str, left["x"])), "right": " ".join(right["x"])}


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ("inner", BOTH),
        ("left", BOTH + LEFT_ALONE),
        ("right", BOTH + RIGHT_ALONE),
        ("outer", BOTH + LEFT_ALONE + RIGHT_ALONE),
        ("semi", BOTH),
        ("anti", LEFT_ALONE),
    ],
)
def test_a_reduce_gets_the_keys_that_the_kind_keeps(how, expected):
    result = fm.equijoin(ORDERS, USERS, on="user", how=how, reduce=listed).to_arrow()
    assert result.column_names == ["user", "left", "right"]
    assert sorted(rows_of(result), key=str) == sorted(expected, key=str)


@pytest.mark.parametrize("reducers", [1, 2])
@pytest.mark.parametrize(
    ("how", "kept"),
    [
        ("inner", "lefts > 0 AND rights > 0"),
        ("left", "lefts > 0"),
        ("right", "rights > 0"),
        ("outer", "true"),
        ("semi", "lefts > 0 AND rights > 0"),
        ("anti", "rights = 0"),
    ],
)
def test_a_reduce_over_many_keys_with_gaps_between_them(backend, how, kept, reducers):
    random = np.random.default_rng(0)
    left, right = (pa.table({"k": random.integers(0, 150, 200), "x": range(200)}) for _ in "lr")
    with fm.options(chunk_rows=40, reducers=reducers):
        result = fm.equijoin(
            left,
            right,
            on="k",
            how=how,
            reduce=lambda k, a, b: {"a": a["x"].sum(), "b": b["x"].sum()},
        )
    query = f"""SELECT k, a, b FROM (
        SELECT k, sum(a)::BIGINT AS a, sum(b)::BIGINT AS b, sum(is_left) AS lefts,
            sum(1 - is_left) AS rights
        FROM (SELECT k, x AS a, 0 AS b, 1 AS is_left FROM l UNION ALL SELECT k, 0, x, 0 FROM r)
        GROUP BY k) WHERE {kept}"""
    assert_same_rows(result.to_arrow(), sql(query, l=left, r=right))


def test_an_error_in_a_reduce_names_its_key():
    with pytest.raises(ZeroDivisionError) as caught:
        fm.equijoin(ORDERS, USERS, on="user", how="right", reduce=lambda k, a, b: 1 // (k is None))
    assert "the reduce of key user=" in caught.value.__notes__[0]


@pytest.mark.parametrize("settings", [{}, NO_BROADCAST])
def test_append_new_joins_new_left_files_with_all_of_the_right(settings, tmp_path):
    (tmp_path / "days").mkdir()
    USERS.to_parquet(tmp_path / "users.parquet")

    def load():
        with fm.options(**settings):
            result = fm.equijoin(
                tmp_path / "days",
                tmp_path / "users.parquet",
                tmp_path / "out",
                on="user",
                mode="append_new",
                output_format="parquet",
            )
        return rows_of(result.to_arrow())

    ORDERS[:1].to_parquet(tmp_path / "days/1.parquet")
    assert load() == [(1, 10, "a")]
    ORDERS[1:].to_parquet(tmp_path / "days/2.parquet")
    assert load() == load() == [(1, 10, "a"), (1, 11, "a")]


def test_bad_lines_of_a_broadcast_side_are_reported_once(tmp_path):
    (tmp_path / "users.csv").write_text("user,name\n1,a\n2,b,surplus\n3,c\n")
    format = fm.make_input_format("csv", on_bad_lines=tmp_path / "bad.csv")
    many = pd.concat([ORDERS] * 100, ignore_index=True)
    result = fm.equijoin(many, tmp_path / "users.csv", on="user", input_format=format)
    assert not was_shuffled(result) and result.num_rows == 200
    assert (tmp_path / "bad.csv").read_text().count("surplus") == 1


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"on": "user", "how": "outter"}, ValueError, "Did you mean 'outer'"),
        ({"on": "users"}, fm.KeyValError, "side has no column 'users'. Did you mean 'user'"),
        ({"on": "users", "how": "outer"}, fm.KeyValError, "side has no column 'users'"),
        ({"on": []}, TypeError, "on is a column name or a list"),
        ({"on": {"user": "id"}}, TypeError, "on is a column name or a list"),
        ({}, fm.KeyValError, "side has no keys to join on"),
        (
            {"map_left": fm.key_by("user"), "map_right": fm.key_by("x")},
            fm.KeyValError,
            "'user'.*'x'",
        ),
        ({"on": "user", "map_left": 1}, TypeError, "map_left must be a function"),
        ({"on": "user", "reduce": lambda k, v: v}, TypeError, r"reduce\(k, left, right\)"),
        ({"on": "user", "how": "outer", "mode": "append_new"}, ValueError, "in every run"),
        ({"on": "user", "left_on": "x"}, TypeError, "no argument 'left_on'"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        fm.equijoin(ORDERS, USERS, **arguments)


@pytest.mark.parametrize("how", ["inner", "left", "outer"])
def test_other_key_columns_are_named_with_their_sides(how):
    maps = {f"map_{s}": lambda k, v, s=s: fm.keyval({s[0]: v["n"]}, 1) for s in ("left", "right")}
    numbers = pd.DataFrame({"n": [1]})
    with pytest.raises(fm.KeyValError, match=r"\['l'\] in the left side.*\['r'\] in the right"):
        fm.equijoin(numbers, numbers, how=how, **maps)
