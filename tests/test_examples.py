"""Each example against an answer computed without framemr, and as a script."""

import importlib
import re
import runpy
import subprocess
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path
from pydoc_data.topics import topics

import duckdb
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import framemr as fm

EXAMPLES = Path(__file__).parents[1] / "examples"
LINES = [
    (title, re.findall("[a-z]+", line.lower()))
    for title, text in topics.items()
    for line in text.split("\n")
]
WORDS = Counter(word for _, words in LINES for word in words)


@pytest.fixture
def example(monkeypatch, tmp_path):
    """Imports one. The first job that it runs has to pass `check` too."""

    def checked(input, output=None, **job):
        monkeypatch.setattr(fm, "mapreduce", mapreduce)
        fm.check(input, output=output, rows=500, **job)
        return mapreduce(input, output, **job)

    mapreduce = fm.mapreduce
    monkeypatch.setattr(fm, "mapreduce", checked)
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    return importlib.import_module


@pytest.fixture
def data(example):
    return example("example_data")


def as_dict(dataset):
    return dict(zip(*dataset.to_arrow().to_pydict().values(), strict=True))


def assert_same_rows(found, expected, by):
    assert_frame_equal(
        found.sort_values(by, ignore_index=True),
        expected.sort_values(by, ignore_index=True),
        check_dtype=False,
    )


def test_flights(example):
    flights = pd.read_csv(example("flights").flights_csv())
    assert len(flights) == 336_776
    done = flights[flights.arr_delay.notna()].eval("made_up = dep_delay - arr_delay")
    planes = done.groupby("tailnum")
    expected = {
        "flights": planes.size(),
        "airports": planes.dest.nunique(),
        "miles": planes.distance.sum(),
        "minutes_made_up": planes.made_up.sum(),
    }
    example("flights").main()
    printed = subprocess.check_output([sys.executable, EXAMPLES / "flights.py"], text=True)
    assert printed.splitlines()[2].split()[0] == expected["minutes_made_up"].idxmax()
    found = pd.read_parquet("planes.parquet")
    assert_same_rows(found, pd.DataFrame(expected).reset_index(), "tailnum")


@pytest.mark.parametrize("chunks, reducers", [(10, 2), (40, 15)])
def test_word_count_in_memory(example, chunks, reducers):
    words = topics["types"].split()[:400]
    counts = example("word_count").count_in_memory(words, chunks, reducers)
    assert as_dict(counts) == Counter(words)


@pytest.mark.parametrize("chunks, reducers", [(10, 2), (40, 15)])
def test_word_count_in_files(example, data, tmp_path, chunks, reducers):
    (tmp_path / "manual.txt").write_text("\n".join(topics.values()), encoding="utf-8")
    with fm.options(chunk_rows=len(LINES) // chunks, reducers=reducers):
        assert as_dict(example("word_count").count_in_files("manual.txt")) == WORDS


def test_hashtags(example):
    hashtags = example("hashtags")
    counts = hashtags.count_hashtags(fm.to_dfs(hashtags.POSTS))
    assert as_dict(counts) == {"#nyc": 3, "#delayed": 2, "#highline": 1}


def test_word_count_of_articles(example, data):
    assert as_dict(example("articles").word_count(data.manual_as_json("."))) == WORDS


def test_inverted_index(example, data):
    expected = {word: set() for word in WORDS}
    for title, words in LINES:
        for word in words:
            expected[word].add(title)
    index = as_dict(example("articles").inverted_index(data.manual_as_json(".")))
    assert index == {word: sorted(titles) for word, titles in expected.items()}


def test_collocations(example, data):
    pairs = Counter(pair for _, words in LINES for pair in pairwise(words))
    firsts = Counter(word for _, words in LINES for word in words[:-1])
    expected = [
        (word, firsts[word], follower, n)
        for (word, follower), n in pairs.items()
        if n >= max(10, firsts[word] / 2)
    ]
    found = example("collocations").collocations(data.manual_as_text(".")).to_pandas()
    assert sorted(found.itertuples(index=False, name=None)) == sorted(expected) != []


def test_kmeans(example, data):
    positions = pd.read_csv(data.AIRPORTS)[["lat", "lon"]]
    points = positions.to_numpy()
    centres = points[:4]
    for _ in range(50):
        nearest = np.argmin([np.linalg.norm(points - centre, axis=1) for centre in centres], 0)
        centres = np.array([points[nearest == number].mean(0) for number in range(4)])
    np.testing.assert_allclose(example("kmeans").kmeans(positions, points[:4]), centres)


def test_least_squares(example, data):
    hours = pd.read_csv(data.WEATHER).dropna(subset=["temp", "humid", "dewp"]).assign(one=1)
    expected = np.linalg.lstsq(hours[["one", "temp", "humid"]], hours.dewp)[0]
    with fm.options(chunk_rows=5000):
        found = example("least_squares").least_squares(data.WEATHER, ["temp", "humid"], "dewp")
    np.testing.assert_allclose(found, expected)


def test_logistic_regression_finds_the_greatest_likelihood(example, data):
    hours = pd.read_csv(data.WEATHER).eval("rain = precip > 0")[["humid", "visib", "rain"]]
    with fm.options(chunk_rows=5000):
        fit = example("logistic_regression").logistic_regression
        weights = fit(hours, ["humid", "visib"], "rain")
    hours = hours.dropna()

    def loss(weights):
        odds = weights[0] + weights[1] * hours.humid + weights[2] * hours.visib
        return np.logaddexp(0, odds.where(~hours.rain, -odds)).sum()

    # The loss is convex, so the lowest point around is the lowest of all.
    steps = np.random.default_rng(0).normal(0, 1e-4, (30, 3)) * weights
    assert all(loss(weights) < loss(weights + step) for step in [*steps, *-steps])


def test_daily_load(example):
    daily_load = example("daily_load")
    Path("inbox").mkdir()
    for name, text in daily_load.DELIVERIES.items():
        Path("inbox", name).write_text(text)
        daily_load.load("inbox", "warehouse")
        daily_load.load("inbox", "warehouse")
    sales = "SELECT day::text, shop, qty FROM 'warehouse/sales/*/*.parquet' ORDER BY ALL"
    assert duckdb.sql(sales).fetchall() == [
        ("2024-05-06", "Queens", 1),
        ("2024-05-06", "Soho", 3),
        ("2024-05-07", "Bronx", 5),
    ]
    rejects = "SELECT day, qty, parse_filename(file) FROM read_csv(?, all_varchar=1) ORDER BY ALL"
    assert duckdb.execute(rejects, ["warehouse/rejects/*.csv"]).fetchall() == [
        ("2024-05-06", "two", "monday.csv"),
        ("soon", "4", "tuesday.csv"),
    ]
    bad_lines = pd.concat(map(pd.read_csv, Path("warehouse/bad-lines").iterdir()))
    assert bad_lines[["line", "text"]].values.tolist() == [[4, "2024-05-06,Bronx"]]


def test_latest(example, data):
    reports = pd.read_csv(data.WEATHER, parse_dates=["time_hour"]).sample(frac=1, random_state=0)
    reports = reports.reset_index(drop=True)
    with fm.options(chunk_rows=5000):
        found = example("latest").latest(reports, "origin", "time_hour").to_pandas()
    assert_same_rows(found, reports.loc[reports.groupby("origin").time_hour.idxmax()], "origin")


def test_sessions(example):
    clicks = example("sessions").random_clicks(2000)
    expected = []
    for user, ts in sorted(clicks.itertuples(index=False)):
        if not expected or expected[-1][0] != user or (ts - expected[-1][2]).seconds > 1800:
            expected.append([user, ts, ts, 0])
        expected[-1][2:] = ts, expected[-1][3] + 1
    assert sorted(example("sessions").sessions(clicks).to_pandas().values.tolist()) == expected


def test_compaction(example, data):
    Path("weather").mkdir()
    example("compaction").write_daily_files("weather")
    example("compaction").compact("weather", rows_per_file=10_000)
    assert len(list(Path("weather").glob("*.parquet"))) == 3
    expected = pd.read_csv(data.WEATHER)
    assert_same_rows(pd.read_parquet("weather"), expected, ["origin", "time_hour"])


@pytest.mark.parametrize(
    "name", sorted({path.stem for path in EXAMPLES.glob("*.py")} - {"example_data", "flights"})
)
def test_it_runs_as_a_script_and_leaves_nothing_behind(name, monkeypatch, tmp_path, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert capsys.readouterr().out.strip()
    assert not list(tmp_path.iterdir())
