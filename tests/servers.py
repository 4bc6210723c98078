"""Real S3 and HDFS servers on loopback, as context managers and as the fixtures `s3` and `hdfs`.

`.ci/install-servers` installs them. Without them the fixtures skip, or fail if
FRAMEMR_REQUIRE_SERVERS=1.
"""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import fsspec
import pytest

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
INSTALLED = Path(os.environ.get("FRAMEMR_SERVERS") or _CACHE / "framemr-servers")
_START_SECONDS = 90
_SERVICES = ("master", "volume", "filer", "s3")
_KEY, _SECRET = "test-key-id", "test-secret-key"


class MissingServerError(RuntimeError):
    pass


@dataclass(frozen=True)
class Remote:
    """A folder on a running server."""

    url: str
    storage_options: dict[str, Any]
    processes: list[subprocess.Popen] = field(repr=False)

    @property
    def fs(self) -> fsspec.AbstractFileSystem:
        """A client of its own, which remembers no listing."""
        uncached = {"use_listings_cache": False} if self.url.startswith("s3") else {}
        return fsspec.url_to_fs(self.url, **self.storage_options, **uncached)[0]

    def fresh(self) -> Remote:
        """A folder inside this one that does not exist yet."""
        return replace(self, url=f"{self.url}/{uuid.uuid4().hex[:12]}")

    def kill(self) -> None:
        for process in self.processes:
            process.kill()
            process.communicate()


@contextmanager
def s3_server() -> Iterator[Remote]:
    """SeaweedFS with one empty bucket."""
    weed = INSTALLED / "seaweedfs" / "bin" / "weed"
    _require("SeaweedFS", weed.exists(), "s3fs")
    # Inherited by the server and by workers, so that no client ever looks for a cloud's keys.
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    names = [f"{s}.port{kind}" for s in _SERVICES for kind in ("", ".grpc")]
    ports = dict(zip(names, _free_ports(len(names)), strict=True))
    options = {
        "key": _KEY,
        "secret": _SECRET,
        "endpoint_url": f"http://127.0.0.1:{ports['s3.port']}",
        "client_kwargs": {"region_name": "us-east-1"},
    }
    with ExitStack() as ending, _running("s3://bucket", options) as (remote, folder):
        # SeaweedFS puts these in /tmp, whatever it is told.
        for service in _SERVICES:
            path = Path(f"/tmp/seaweedfs-{service}-grpc-{ports[f'{service}.port.grpc']}.sock")
            ending.callback(path.unlink, missing_ok=True)
        command = [
            *(weed, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=100"),
            *("-s3", "-s3.port.iceberg=0", "-volume.preStopSeconds=0"),
            *(f"-{service}.localSocket={folder}/{service}" for service in ("filer", "s3")),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        _start(remote, folder, command, AWS_ACCESS_KEY_ID=_KEY, AWS_SECRET_ACCESS_KEY=_SECRET)
        _wait(remote, folder, lambda: _connect(ports["s3.port"]))
        _wait(remote, folder, lambda: remote.fs.makedirs(remote.url, exist_ok=True))
        _wait(remote, folder, lambda: _write_once(remote))
        yield remote


@contextmanager
def hdfs_server() -> Iterator[Remote]:
    """One name node and one data node of Hadoop."""
    jars = INSTALLED / "hadoop-jars"
    java = shutil.which("java", path=INSTALLED / "java" / "bin") or shutil.which("java")
    _require("Hadoop", jars.is_dir() and java is not None, "hdfs_native")
    (port,) = _free_ports(1)
    with _running(f"hdfs://127.0.0.1:{port}/data", {}) as (remote, folder):
        for name in ("hdfs", "datanode", "static"):
            (folder / "webapps" / name).mkdir(parents=True)
        (folder / "hdfs-site.xml").write_text(_hdfs_site(port, folder))
        run = [java, "-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
        run += ["-Djava.net.preferIPv4Stack=true", "-cp", f"{folder}{os.pathsep}{jars}/*"]
        name_node = [*run, "org.apache.hadoop.hdfs.server.namenode.NameNode"]
        subprocess.run([*name_node, "-format", "-nonInteractive"], check=True, capture_output=True)
        _start(remote, folder, name_node)
        _wait(remote, folder, lambda: _connect(port))
        _start(remote, folder, [*run, "org.apache.hadoop.hdfs.server.datanode.DataNode"])
        _wait(remote, folder, lambda: _write_once(remote))
        yield remote


def _hdfs_site(port: int, folder: Path) -> str:
    listeners = ["datanode.address", "datanode.ipc.address", "datanode.http.address"]
    properties = {
        "fs.defaultFS": f"hdfs://127.0.0.1:{port}",
        "hadoop.tmp.dir": folder / "state",
        "dfs.replication": 1,
        "dfs.webhdfs.enabled": "false",
        "dfs.datanode.hostname": "127.0.0.1",
        **{f"dfs.{name}": "127.0.0.1:0" for name in ("namenode.http-address", *listeners)},
    }
    entries = (
        f"<property><name>{name}</name><value>{value}</value></property>"
        for name, value in properties.items()
    )
    return f"<configuration>{''.join(entries)}</configuration>"


def _require(server: str, is_installed: bool, client: str) -> None:
    if not is_installed:
        raise MissingServerError(f"{server} is not in {INSTALLED}. Run .ci/install-servers")
    if find_spec(client) is None:
        raise MissingServerError(f"{client} is missing. Run pip install 'framemr[all]'")


def _free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


@contextmanager
def _running(url: str, storage_options: dict[str, Any]) -> Iterator[tuple[Remote, Path]]:
    remote = Remote(url, storage_options, [])
    with tempfile.TemporaryDirectory(prefix="framemr-server-") as folder:
        try:
            yield remote, Path(folder)
        finally:
            remote.kill()


def _start(remote: Remote, folder: Path, command: list[Any], **environment: str) -> None:
    with open(folder / "log", "ab") as log:
        server = subprocess.Popen(
            command, cwd=folder, env=os.environ | environment, stdout=log, stderr=log
        )
    # If this process is killed, the pipe closes and the server goes too.
    guard = subprocess.Popen(["sh", "-c", f"read _; kill -9 {server.pid}"], stdin=subprocess.PIPE)
    remote.processes.extend([guard, server])


def _wait(remote: Remote, folder: Path, attempt: Callable[[], object]) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while True:
        try:
            attempt()
            return
        except Exception as error:
            if time.monotonic() > deadline or any(p.poll() is not None for p in remote.processes):
                log = (folder / "log").read_text(errors="replace")[-3000:]
                raise RuntimeError(f"The server of {remote.url} did not start:\n{log}") from error
        time.sleep(0.2)


def _connect(port: int) -> None:
    socket.create_connection(("127.0.0.1", port)).close()


def _write_once(remote: Remote) -> None:
    path = f"{remote.url}/probe"
    remote.fs.pipe_file(path, bytes(1 << 20))
    remote.fs.rm_file(path)


@contextmanager
def or_skip(server: Callable[[], Any]) -> Iterator[Remote]:
    """Runs `s3_server` or `hdfs_server` in a test."""
    with ExitStack() as running:
        try:
            remote = running.enter_context(server())
        except MissingServerError as error:
            required = os.environ.get("FRAMEMR_REQUIRE_SERVERS") == "1"
            (pytest.fail if required else pytest.skip)(str(error))
        yield remote


@pytest.fixture(scope="session")
def shared_s3() -> Iterator[Remote]:
    with or_skip(s3_server) as remote:
        yield remote


@pytest.fixture(scope="session")
def shared_hdfs() -> Iterator[Remote]:
    with or_skip(hdfs_server) as remote:
        yield remote


@pytest.fixture
def s3(shared_s3: Remote) -> Remote:
    return shared_s3.fresh()


@pytest.fixture
def hdfs(shared_hdfs: Remote) -> Remote:
    return shared_hdfs.fresh()
