"""Jobs in processes of their own, forked from a warm one, which can die at any file operation.

Run as a program, this is the warm process. It never talks to a server, since clients do not
survive a fork.
"""

import asyncio
import itertools
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import traceback
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import cloudpickle

import framemr as fm
from tests.storage.places import csv_bytes

_LOCAL_CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "ctypes.dlsym"}


class Victims:
    def __init__(self, process):
        self._process = process

    def run(self, function, storage_options=None):
        """Call `function` in a new process. False if that was killed."""
        pickle.dump(cloudpickle.dumps((function, storage_options)), self._process.stdin)
        self._process.stdin.flush()
        status = int(self._process.stdout.readline())
        assert status in (0, -signal.SIGKILL), "the function failed, as stderr shows"
        return status == 0


@contextmanager
def warm_process():
    with subprocess.Popen(
        [sys.executable, "-m", __name__],
        cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        yield Victims(process)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def before_each_change(kind, action):
    """Call `action` before anything is created, renamed or deleted in this kind of storage."""
    if kind == "local":

        def audit(event, arguments):
            if event in _LOCAL_CHANGES or (event == "open" and arguments[2] & os.O_CREAT):
                action()

        sys.addaudithook(audit)
    elif kind == "s3":
        from aiobotocore.client import AioBaseClient

        def unless_reading(_, name, *details):
            if not name.startswith(("Get", "Head", "List")):
                action()

        _precede(AioBaseClient, "_make_api_call", unless_reading)
    else:
        from hdfs_native import Client

        for name in ("create", "rename", "delete"):
            _precede(Client, name, lambda *_: action())


def at_change(number, kind, action):
    count = itertools.count()
    before_each_change(kind, lambda: next(count) == number and action())


def _precede(owner, name, action):
    method = getattr(owner, name)

    def preceded(*arguments, **options):
        action(*arguments)
        return method(*arguments, **options)

    setattr(owner, name, preceded)


async def _warm_s3_session():
    """Loading S3's description takes longer than a small job. This sends no request."""
    from aiobotocore.session import AioSession
    from s3fs import S3FileSystem  # noqa: F401

    session = AioSession()
    keys = {"aws_access_key_id": "none", "aws_secret_access_key": "none"}
    async with session.create_client("s3", "us-east-1", endpoint_url="http://127.0.0.1", **keys):
        return session


def _serve():
    fm.options(backend="serial")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.csv").write_bytes(csv_bytes([1]))
        for name in ("out", "out.csv", "out.parquet") * 2:
            fm.mapreduce(f"{folder}/in.csv", f"{folder}/{name}", mode="append")
    session = find_spec("s3fs") and asyncio.run(_warm_s3_session())
    while sys.stdin.buffer.peek(1):
        function, options = pickle.loads(pickle.load(sys.stdin.buffer))
        if (child := os.fork()) == 0:
            try:
                fm.options(storage_options=options and {**options, "session": session})
                function()
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve()
