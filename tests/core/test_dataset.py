import os
import pickle
import shutil
from html.parser import HTMLParser

import pandas as pd
import pyarrow as pa
import pytest
from plain_rows import columns

import framemr as fm

FRAME = pd.DataFrame({"u": list("abcdefg"), "n": pd.array([1, 2, 3, 4, 5, 6, None])})
PAIR = fm.keyval(FRAME[["u"]], FRAME[["n"]])


@pytest.mark.parametrize("name", [None, "folder", "one.parquet", "one.csv", "one.jsonl"])
def test_every_way_out_gives_the_same_rows(tmp_path, name):
    dataset = fm.to_dfs(PAIR, name and tmp_path / name)
    frames = [
        dataset.to_pandas(),
        dataset.head(99),
        pd.concat(dataset.chunks()),
        dataset.to_dask().compute(),
    ]
    for frame in frames:
        pd.testing.assert_frame_equal(frame, FRAME)
    for table in (dataset.to_arrow(), pa.table(dataset)):
        assert (table.to_pydict(), table.schema) == (columns(FRAME), dataset.schema)
    assert dataset.num_rows == 7
    assert name is None or os.fspath(dataset) == str(tmp_path / name)


def test_parts_of_a_dataset_share_their_dtypes():
    with fm.options(reducers=4):
        dataset = fm.mapreduce(PAIR, reduce=lambda k, v: v)
    chunks = [*dataset.chunks(), dataset.head(1), dataset.head(0)]
    assert len(chunks) > 3 and {str(chunk["n"].dtype) for chunk in chunks} == {"Int64"}
    assert [len(dataset.head(n)) for n in (0, 3)] == [0, 3] and len(dataset.head()) == 5


def test_frames_that_come_out_may_be_changed():
    dataset = fm.to_dfs({"x": [1.5], "n": [1]})
    for frame in (dataset.to_pandas(), dataset.head(), *dataset.chunks(), fm.from_dfs(dataset).val):
        frame.iloc[0] = 0
    assert columns(dataset.to_pandas()) == {"x": [1.5], "n": [1]}


def test_to_dfs_takes_a_format_and_a_mode(tmp_path):
    fm.to_dfs(FRAME, tmp_path / "out", "parquet")
    with pytest.raises(FileExistsError):
        fm.to_dfs(FRAME, tmp_path / "out", "parquet")
    appended = fm.to_dfs(FRAME, tmp_path / "out", mode="append")
    assert appended.num_rows == len(pd.read_parquet(tmp_path / "out")) == 14
    assert appended.job_id != fm.to_dfs(FRAME).job_id


def test_from_dfs_takes_a_format(tmp_path):
    (tmp_path / "data").write_text("1;2\n")
    format = fm.make_input_format("csv", sep=";", header=None, names=["a", "b"])
    assert columns(fm.from_dfs(tmp_path / "data", format).val) == {"a": [1], "b": [2]}


def test_a_function_may_read_a_dataset_that_it_captured(backend):
    lookup = fm.to_dfs(FRAME)
    result = fm.mapreduce(FRAME[["u"]], map=lambda k, v: v.merge(lookup.to_pandas()))
    pd.testing.assert_frame_equal(result.to_pandas(), FRAME)
    assert pickle.loads(pickle.dumps(lookup)).num_rows == len(lookup.to_pandas())


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


each_kind = pytest.mark.parametrize("make", [fm.keyval, fm.to_dfs])


@each_kind
def test_a_repr_shows_size_keys_types_and_first_rows(make):
    caption, *lines = repr(make(PAIR)).splitlines()
    assert caption.endswith(": 7 rows, 2 columns, keyed by u")
    cells = [line.split() for line in lines]
    assert cells[:3] == [["u", "n"], ["string", "int64"], ["a", "1"]]
    assert cells[6:] == [["e", "5"], ["...", "..."]]
    assert Page(make(PAIR)._repr_html_()).texts == [caption, *(c for row in cells for c in row)]


@each_kind
def test_data_stays_text(make):
    attack = "<script>&\x1b[2J\n\u202e"
    shown = make(fm.keyval({attack: attack}, {"x": attack}))
    spelt = "<script>&\\x1b[2J\\n\\u202e"
    assert repr(shown).count(spelt) == 4
    page = Page(shown._repr_html_())
    assert page.tags == {"div", "p", "table", "tr", "th", "td"} and page.texts.count(spelt) == 3


def test_a_path_stays_text(tmp_path):
    dataset = fm.to_dfs(FRAME, tmp_path / "<b>\x1b")
    assert "<b>\\x1b" in repr(dataset) and "b" not in Page(dataset._repr_html_()).tags


@each_kind
def test_a_repr_stays_small(make):
    wide = make({f"column {n}": "x" * 10_000 for n in range(500)})
    assert "500 columns" in repr(wide) and len(repr(wide)) < 1500


@each_kind
def test_any_value_can_be_shown(make):
    data = {
        "period": pd.Period("2020-03"),
        "bins": pd.cut([1], [0, 2]),
        "far": pa.array([2**60], pa.timestamp("us")),
        "list": [[1]],
        "object": [{1}],
        "none": None,
    }
    text = repr(make(data))
    assert all(cell in text for cell in ("2020-03", "(0, 2]", "[1]", "(object)", "null"))


def test_the_repr_of_a_dataset_that_is_gone(tmp_path):
    dataset = fm.to_dfs(FRAME, tmp_path / "out")
    shutil.rmtree(tmp_path / "out")
    assert "cannot be read" in repr(dataset)
