"""The harness's side of an engine's process: start, timeout, memory and end."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.util import find_spec
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import cloudpickle
import psutil

from benchmarks.engines import Engine
from benchmarks.jobs import Timing, Way

LOOPBACK_ONLY = [
    *("unshare", "--net", "--map-root-user"),
    *("sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
]
START_SECONDS = 120
SAMPLE_SECONDS = 0.02
# Listing descendants reads all of /proc, which is too dear to do for every sample.
SAMPLES_PER_LISTING = 12


class RunFailed(Exception):
    """The first line is the reason, the rest its details."""


def obstacle(engine: Engine) -> str | None:
    """Why the engine cannot run on this machine, if so."""
    for package in engine.packages:
        if find_spec(package) is None:
            return f"{package} is not installed"
    if engine.isolated:
        try:
            subprocess.run([*LOOPBACK_ONLY, "true"], check=True, capture_output=True)
        except OSError, subprocess.CalledProcessError:
            return "it needs `unshare` and `ip` to make a network namespace with only loopback"
    return None


class EngineProcess:
    """Starts with the first run, and again after a stop."""

    def __init__(self, engine: Engine, timeout: float) -> None:
        self.engine = engine
        self.timeout = timeout
        self.child: psutil.Popen | None = None

    def run(self, way: Way, arguments: list[Any]) -> Timing:
        if self.child is None:
            self._start()
        return self._ask((way, arguments), self.timeout)

    def stop(self, grace: float = 10) -> None:
        if self.child is None:
            return
        family = self._family()
        with suppress(OSError, psutil.TimeoutExpired):
            self.pipe.send(None)
            self.child.wait(grace)
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.child.wait()
        self.child = None
        self.pipe.close()
        self.scratch.cleanup()

    def _start(self) -> None:
        self.scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.log = Path(self.scratch.name, "log")
        self.pipe, theirs = Pipe()
        command = [sys.executable, "-m", "benchmarks.worker", str(theirs.fileno())]
        environment = {
            "PYTHONPATH": str(Path(__file__).parent.parent),
            "PYSPARK_PYTHON": sys.executable,
            "TMPDIR": self.scratch.name,
            "SPARK_LOCAL_DIRS": self.scratch.name,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        with theirs, self.log.open("w") as log:
            self.child = psutil.Popen(
                LOOPBACK_ONLY + command if self.engine.isolated else command,
                cwd=self.scratch.name,
                env=os.environ | environment,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._ask(self.engine, START_SECONDS)

    def _ask(self, request: Any, timeout: float) -> Timing:
        try:
            self.pipe.send_bytes(cloudpickle.dumps(request))
            peak = self._peak_until_reply(time.monotonic() + timeout)
            reply = self.pipe.recv()
        except (EOFError, OSError) as error:
            timed_out = isinstance(error, TimeoutError)
            reason = f"no end after {timeout:g} s" if timed_out else "the process died"
            last_words = self.log.read_text(errors="replace")[-3000:]
            self.stop(grace=0)
            raise RunFailed(f"{reason}\n{last_words}") from None
        if isinstance(reply, str):
            raise RunFailed(reply)
        return Timing(reply.seconds, peak, reply.note)

    def _peak_until_reply(self, deadline: float) -> int:
        peak = 0
        while time.monotonic() < deadline:
            family = self._family()
            for _ in range(SAMPLES_PER_LISTING):
                replied = self.pipe.poll(SAMPLE_SECONDS)
                peak = max(peak, sum(map(resident_bytes, family)))
                if replied:
                    return peak
        raise TimeoutError

    def _family(self) -> list[psutil.Process]:
        assert self.child is not None
        return [psutil.Process(self.child.pid), *self.child.children(recursive=True)]


def resident_bytes(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.NoSuchProcess:
        return 0
