import functools
import http.server
import io
import os
import pickle
import random
import sys
import threading
import traceback
import zipfile

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from format_files import read, write
from fsspec.implementations.memory import MemoryFileSystem

from io_formats import FormatError, list_files
from io_formats.compression import compressed
from io_formats.files import locate, redacted

SUFFIXES = ["gz", "GZ", "bz2", "xz", "zst", "zip"]
CONTENT = random.Random(0).randbytes(100_000).hex().encode()


def packed(name, content=CONTENT):
    sink = io.BytesIO()
    with compressed(sink, name) as stream:
        stream.write(content)
    return sink.getvalue()


def content(path):
    with list_files(path)[0].open() as stream:
        return stream.read()


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def listed(folder, pattern=""):
    return [os.path.relpath(file.path, folder) for file in list_files(f"{folder}/{pattern}")]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_compression_both_ways_with_pandas(tmp_path, suffix):
    path = tmp_path / f"a.csv.{suffix}"
    path.write_bytes(packed(path.name, b"a\n1\n"))
    assert content(path) == b"a\n1\n"
    if suffix == "zst":  # pandas needs a further package for it.
        assert pa.input_stream(path).read() == b"a\n1\n"
    else:
        assert pd.read_csv(path)["a"].tolist() == [1]
        pd.DataFrame({"b": [2]}).to_csv(path, index=False)
        assert content(path) == b"b\n2\n"


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_joined_archives_are_read_whole(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    path.write_bytes(packed(path.name) + packed(path.name, b"") + packed(path.name, b"more"))
    assert content(path) == CONTENT + b"more"


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("damage", ["empty", "half", "last byte", "plain", "second member"])
def test_damaged_archives(tmp_path, suffix, damage):
    path = tmp_path / f"a.{suffix}"
    data = packed(path.name)
    second = b"PK" if suffix == "zip" else data + b"junk" + data[4:]
    contents = {"empty": b"", "half": data[: len(data) // 2], "last byte": data[:-1]}
    path.write_bytes({**contents, "plain": CONTENT, "second member": second}[damage])
    with pytest.raises(FormatError, match=f"a.{suffix} is cut off, damaged"):
        content(path)


def test_a_zip_holds_one_file(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("folder/a.csv", "a")
        archive.writestr("__MACOSX/folder/._a.csv", "resource fork")
    assert content(path) == b"a"
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b.csv", "b")
    with pytest.raises(FormatError, match="holds 2 files"):
        content(path)


@pytest.mark.parametrize(
    "name", ["a b", "a[1]", "a#1?", "a::b", "~", "~x", "né", "50%20", "a*", "_a"]
)
def test_names_are_read_as_named(tmp_path, monkeypatch, name):
    make(tmp_path, f"{name}/{name}.csv", "a1/a1.csv")
    monkeypatch.chdir(tmp_path)
    assert content(f"{name}/{name}.csv") == f"{name}/{name}.csv".encode()
    assert list_files(f"{name}/{name}.csv")[0].path == f"{tmp_path}/{name}/{name}.csv"
    if name != "_a":
        assert listed(tmp_path, name) == listed(tmp_path, f"{name}/*") == [f"{name}/{name}.csv"]


def test_home_and_file_urls(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert locate("~/a")[1] == locate(f"file://{tmp_path}/a")[1] == f"{tmp_path}/a"


def test_folders_and_globs(tmp_path):
    make(tmp_path, "p10.csv", "p2.csv", "p2.txt", "d/p1.csv", "d/e/p3.csv", "d/_x/p.csv", ".p.csv")
    make(tmp_path, "_SUCCESS")
    assert listed(tmp_path) == ["d/e/p3.csv", "d/p1.csv", "p2.csv", "p2.txt", "p10.csv"]
    assert listed(tmp_path, "*.csv") == ["p2.csv", "p10.csv"]
    assert listed(tmp_path, "p?.[ct]*") == ["p2.csv", "p2.txt"]
    assert listed(tmp_path, "**/**/*.csv") == ["d/e/p3.csv", "d/p1.csv", "p2.csv", "p10.csv"]
    assert listed(tmp_path, "d/*") == listed(tmp_path, "d/**") == ["d/e/p3.csv", "d/p1.csv"]
    assert listed(tmp_path, "d/_*") == ["d/_x/p.csv"]
    assert [file.folder for file in list_files(tmp_path / "d/*")] == [f"{tmp_path}/d/e", None]
    assert {file.folder for file in list_files(tmp_path)} == {str(tmp_path)}


@pytest.mark.parametrize("pattern", ["missing", "*.json", "hidden", "missing/*", "a.csv/b"])
def test_nothing_matched(tmp_path, pattern):
    make(tmp_path, "a.csv", "hidden/_SUCCESS")
    with pytest.raises(FileNotFoundError, match=str(tmp_path)):
        list_files(tmp_path / pattern)


def test_links_are_followed_and_give_each_file_once(tmp_path):
    make(tmp_path, "in/2024/a.csv", "elsewhere/b.csv", "beside.csv")
    links = {"0latest": "2024", "more": "../elsewhere", "2024/loop": "..", "up": ".."}
    for name, target in links.items():
        (tmp_path / "in" / name).symlink_to(target)
    assert listed(tmp_path / "in") == ["2024/a.csv", "more/b.csv"]
    assert content(tmp_path / "in/more/../beside.csv") == b"beside.csv"
    (tmp_path / "in/gone.csv").symlink_to("nowhere")
    with pytest.raises(FormatError, match=r"gone\.csv is a broken link"):
        list_files(tmp_path / "in")


def test_a_pipe_is_refused_rather_than_waited_for(tmp_path):
    os.mkfifo(tmp_path / "a.csv")
    with pytest.raises(FormatError, match="pipe"):
        list_files(tmp_path / "a.csv")


def test_versions_and_ranges(tmp_path):
    make(tmp_path, "abcdef")
    [file] = pickle.loads(pickle.dumps(list_files(tmp_path)))
    assert [file.read_range(*span) for span in [(1, 3), (4, 99), (50, 99)]] == [b"bc", b"ef", b""]
    os.utime(file.path, (1, 1))
    assert list_files(tmp_path)[0].version != file.version


class Counting(MemoryFileSystem):
    protocol = "counting"
    fetched = []  # noqa: RUF012

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("counting://"))

    def cat_file(self, path, start=None, end=None):
        self.fetched.append(end - start)
        return super().cat_file(path, start, end)


def test_parquet_fetches_its_footer_once_and_only_the_wanted_chunks(tmp_path):
    fsspec.register_implementation("counting", Counting, clobber=True)
    noise = np.random.default_rng(0).random((4, 100_000))
    table = pa.table({"n": np.arange(100_000), **dict(zip("abcd", noise, strict=True))})
    data = write(tmp_path / "a.parquet", table, row_group_size=25_000).read_bytes()
    Counting().pipe(f"{tmp_path}/a.parquet", data)
    found = read(f"counting://{tmp_path}", columns=["b"], filters=[("n", ">=", 75_000)])
    assert found.equals(table.select(["b"])[75_000:])
    assert len(Counting.fetched) <= 3
    assert sum(Counting.fetched) < len(data) / 10


@pytest.fixture
def web_server(tmp_path):
    pytest.importorskip("aiohttp")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_credentials_in_a_url_are_never_shown(tmp_path, web_server):
    table = pa.table({"x": np.random.default_rng(0).random(20_000)})
    path = write(tmp_path / "a.parquet", table)
    url = f"http://me:hunter2@{web_server}/a.parquet?token=hunter2"
    assert read(url).equals(table)
    [file] = list_files(url)
    assert str(file) == f"http://{web_server}/a.parquet"
    path.unlink()
    shown = [repr(file)]
    for action in (lambda: file.read_range(0, 9), lambda: list_files(url)):
        with pytest.raises(FileNotFoundError) as caught:
            action()
        shown += traceback.format_exception(caught.value, limit=0)
    assert "hunter2" not in "".join(shown)


def test_s3_keys_belong_in_storage_options():
    with pytest.raises(ValueError, match=r"^The URL of s3://bucket/a holds credentials"):
        locate("s3://key:hun/ter2@bucket/a")
    assert redacted("hdfs://node:8020/mail/a@b.csv") == "hdfs://node:8020/mail/a@b.csv"
    assert redacted("s3://bucket/at=12:30/a@b.csv") == "s3://bucket/at=12:30/a@b.csv"


def test_hdfs_without_its_package_or_with_a_name_that_it_would_cut(monkeypatch):
    monkeypatch.setitem(sys.modules, "hdfs_native", None)
    with pytest.raises(ImportError, match=r"framemr\[hdfs\]"):
        locate("hdfs://127.0.0.1:1/a")
    for name in ("a#1", "a?", "a; b", "a\tb"):
        with pytest.raises(ValueError, match="cuts a path short"):
            locate(f"hdfs://127.0.0.1:1/{name}")
