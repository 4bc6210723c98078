"""What is particular to servers: traffic, outages, credentials and extras."""

import logging
import socket
import sys
import threading
import traceback
from contextlib import suppress
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import pytest

import framemr as fm
from io_formats.conformance import check_format
from tests.storage.places import csv_bytes, frame, ids, only_remote, only_s3, output


@only_remote
@pytest.mark.parametrize("format", ["native", "parquet", "csv", "json", "avro"])
def test_formats_conform(place, format):
    check_format(output(format), place.url, storage_options=place.storage_options)


@only_remote
def test_every_backend_reads_and_writes_there(place, backend):
    sources = [place.write(f"in/{n}.csv", csv_bytes([n, n + 2], ["a", "b"])) for n in (1, 2)]
    with fm.options(reducers=2, temp_dir=place / "temp"):
        keyed = fm.mapreduce(sources, map=fm.key_by("day"))
        fm.mapreduce(keyed, place / "out.parquet", reduce=lambda k, v: v[["id"]].sum())
    assert sorted(ids(place / "out.parquet")) == [3, 7]


@pytest.fixture
def requests(monkeypatch):
    """Each request to S3 from now on: its name, its key or prefix, and the bytes it fetched."""
    client = pytest.importorskip("aiobotocore.client").AioBaseClient
    call, made = client._make_api_call, []

    async def recorded(self, name, parameters):
        answer = await call(self, name, parameters)
        size = answer["ContentLength"] if name == "GetObject" else 0
        made.append((name, parameters.get("Key") or parameters.get("Prefix"), size, parameters))
        return answer

    monkeypatch.setattr(client, "_make_api_call", recorded)
    return made


@only_s3
def test_a_prefix_of_over_a_thousand_objects_is_listed_once_and_replaced_whole(place, requests):
    fs, root = place.open()
    fs.pipe({f"{root}/out/part-{n}.txt": b"%d\n" % n * (n % 100 == 0) for n in range(1101)})
    requests.clear()
    assert fm.from_dfs(place / "out").val["val"].tolist() == [str(n) for n in range(0, 1101, 100)]
    listings = [r for r in requests if r[0].startswith("List") and r[1].endswith("/out/")]
    assert len([r for r in listings if r[3].get("MaxKeys") != 1]) == 2  # Its two pages.
    fm.mapreduce(frame([1]), place / "out", mode="overwrite")
    assert len(place.parts()) == 1


@only_s3
def test_only_the_needed_bytes_are_fetched(place, requests):
    random = np.random.default_rng(0)
    table = pa.table({name: random.random(200_000) for name in ("id", "b", "c", "d", "e", "f")})

    def fetched(read):
        requests.clear()
        read()
        return sum(size for _, _, size, _ in requests)

    parquet, native = (fm.to_dfs(table, place / name) for name in ("a.parquet", "native"))
    one_column = fm.make_input_format("parquet", columns=["id"])
    assert fetched(lambda: fm.from_dfs(str(parquet), one_column)) < 0.2 * fm.dfs.size(parquet)
    assert fetched(lambda: fm.from_dfs(native)) < 1.02 * fm.dfs.size(native)
    assert fetched(lambda: fm.to_dfs(table[:5], native, mode="append")) < 0.02 * table.nbytes


class Relay:
    """A port on loopback that leads to a test's server until it is cut."""

    current = None

    def __init__(self, port):
        self._server = ("127.0.0.1", port)
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        self.port = self._sockets[0].getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = self._sockets[0].accept()[0], socket.create_connection(self._server)
                self._sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._pass_on, args=pair, daemon=True).start()

    @staticmethod
    def _pass_on(source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)

    def cut(self):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()


def outage(k, v):
    Relay.current.cut()
    return v


@only_remote
def test_a_server_that_goes_away_leaves_the_earlier_output(place, monkeypatch):
    fm.mapreduce(frame([1]), place / "out")
    out, options = place / "out", dict(place.storage_options)
    port = urlsplit(options.get("endpoint_url", out)).port
    relay = Relay(port)
    if place.kind == "s3":
        options["endpoint_url"] = f"http://127.0.0.1:{relay.port}"
        options["config_kwargs"] = {"retries": {"max_attempts": 0}}
    else:
        out = out.replace(f":{port}/", f":{relay.port}/")
        options["dfs.client.failover.max.attempts"] = "1"

    monkeypatch.setattr(Relay, "current", relay)
    with fm.options(storage_options=options, retries=0), pytest.raises(OSError, match=out):
        fm.mapreduce(frame([2]), out, map=outage, mode="overwrite")
    assert ids(place / "out") == [1]
    assert ids(fm.mapreduce(frame([3]), place / "out", mode="append")) == [1, 3]
    assert place.leftovers() == []


@only_s3
def test_a_server_that_goes_away_during_a_read_is_an_os_error_that_names_the_file(
    place, monkeypatch
):
    for name in ("a", "b"):
        fm.mapreduce(frame([1]), place / f"in/{name}.parquet")
    relay = Relay(urlsplit(place.storage_options["endpoint_url"]).port)
    options = place.storage_options | {
        "endpoint_url": f"http://127.0.0.1:{relay.port}",
        "config_kwargs": {"retries": {"max_attempts": 0}},
    }
    monkeypatch.setattr(Relay, "current", relay)
    settings = fm.options(storage_options=options, retries=0, backend="serial")
    with settings, pytest.raises(OSError, match=r"in/b\.parquet"):
        fm.mapreduce(place / "in", map=outage)


def failure_of(function, *arguments, **options):
    with pytest.raises(Exception) as caught:
        function(*arguments, **options)
    return "".join(traceback.format_exception(caught.value)) + repr(caught.value)


@only_s3
def test_credentials_appear_nowhere(place, caplog, capfd):
    for name in ("framemr", "io_formats"):
        caplog.set_level(logging.DEBUG, name)
    secret, source = place.storage_options["secret"], place.write("in.csv", csv_bytes([1]))

    def look(k, v):
        assert secret not in repr(place.snapshot())
        return fm.keyval(v["day"], v)

    with fm.options(temp_dir=place / "temp") as settings:
        datasets = [fm.mapreduce(source, out, look) for out in (None, place / "a", place / "b.csv")]
    shown = [settings, place.snapshot(), *((d, d._repr_html_(), d.stats) for d in datasets)]
    shown.append(failure_of(fm.mapreduce, source, map=lambda k, v: 1 / 0))
    in_url = place.url.replace("://", f"://id:{secret}@")
    with fm.options(storage_options=place.storage_options | {"secret": f"{secret}-wrong"}):
        for url in (place.url, in_url, f"http://id:{secret}@127.0.0.1:{{port}}"):
            url = url.format(port=urlsplit(place.storage_options["endpoint_url"]).port)
            shown += [failure_of(fm.to_dfs, [1], f"{url}/c"), failure_of(fm.from_dfs, f"{url}/a")]
            shown += [failure_of(f, f"{url}/a") for f in (fm.dfs.ls, fm.dfs.size, fm.dfs.rm)]
            with fm.options(temp_dir=url):
                shown.append(failure_of(fm.to_dfs, [1]))
    assert secret not in repr([*shown, caplog.text, capfd.readouterr()])


@only_s3
def test_a_whole_bucket_may_be_the_output(place):
    place.open()[0].mkdir("whole")
    for rows in ([1], [2]):
        fm.to_dfs(frame(rows), "s3://whole", mode="overwrite")
    assert ids("s3://whole") == [2]
    with pytest.raises(PermissionError, match="bucket"):
        fm.dfs.rm("s3://whole")


@pytest.mark.parametrize(("extra", "module"), [("s3", "s3fs"), ("hdfs", "hdfs_native")])
def test_a_missing_extra_is_named(extra, module, victims):
    def without_it():
        sys.modules[module] = None
        url = f"{extra}://127.0.0.1:1/data"
        for use in (fm.from_dfs, fm.dfs.exists, lambda url: fm.to_dfs([1], url)):
            try:
                use(url)
            except ImportError as error:
                assert f"pip install 'framemr[{extra}]'" in str(error)
            else:
                raise AssertionError

    assert victims.run(without_it)
