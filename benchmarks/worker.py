"""An engine's process: starts the engine, then times each way that it is sent."""

import gc
import sys
import time
import traceback
from multiprocessing.connection import Connection

import psutil

from benchmarks.jobs import Measured


def serve(harness: Connection) -> None:
    engine = harness.recv()
    networks = [name for name, stats in psutil.net_if_stats().items() if stats.isup]
    if engine.isolated and networks != ["lo"]:
        sys.exit(f"{engine.library} runs only with loopback alone, not with {networks}")
    with engine.start() as library:
        harness.send(Measured())
        while request := harness.recv():
            way, arguments = request
            try:
                start = time.perf_counter()
                returned = way(library, *arguments)
                seconds = time.perf_counter() - start
            except Exception as error:
                harness.send(f"{type(error).__name__}: {error}\n{traceback.format_exc()}")
                continue
            told = returned if isinstance(returned, Measured) else Measured()
            del returned
            gc.collect()
            harness.send(Measured(told.seconds or seconds, told.note))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
