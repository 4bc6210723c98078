import logging
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import dask
import pytest

import framemr as fm
from framemr.backends.cluster.connection import PATIENT_WITH_RESTARTS

pytest_plugins = ["tests.servers"]

# A shell's background job starts with Ctrl-C ignored, and would pass that on to its scripts.
signal.signal(signal.SIGINT, signal.default_int_handler)

CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus"
LOCAL_BACKENDS = {
    "serial": {"backend": "serial"},
    "threads": {"backend": "local", "executor": "threads", "workers": 2},
    "processes": {"backend": "local", "executor": "processes", "workers": 2},
}


@pytest.fixture(scope="session")
def cluster():
    """The client of two worker processes on loopback. It is not Dask's default client."""
    from distributed import Client, LocalCluster

    quiet = {"dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    with (
        dask.config.set(PATIENT_WITH_RESTARTS),
        LocalCluster(n_workers=2, threads_per_worker=1, **quiet) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(params=[*LOCAL_BACKENDS, "cluster"])
def backend(request):
    """Runs the test under each backend, and gives its name."""
    settings = LOCAL_BACKENDS.get(request.param) or {"backend": request.getfixturevalue("cluster")}
    with fm.options(**settings):
        yield request.param


@pytest.fixture(scope="session")
def corpus():
    if not CORPUS.is_dir():
        pytest.skip("the public test files are not in ../shared/corpus")
    return CORPUS


@pytest.fixture
def start_script(tmp_path):
    """Starts a script in `tmp_path`, with `tmp` there as its temporary folder."""
    started = []

    def start(code, *arguments):
        (tmp_path / "tmp").mkdir(exist_ok=True)
        (tmp_path / "script.py").write_text(textwrap.dedent(code))
        environment = {**os.environ, "TMPDIR": str(tmp_path / "tmp")}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "script.py", *arguments]
        started.append(
            subprocess.Popen(
                command, cwd=tmp_path, env=environment, start_new_session=True, **pipes
            )
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
