"""A task's results as a file, written while they pass and replayed in place of the task.

The file is a series of pickles, one for each result and a last one for what the task counted, and
then a checksum. Each attempt has a file of its own, and one that a crash cut short fails the check.
"""

import pickle
import uuid
from collections import defaultdict
from collections.abc import Generator, Iterable, Sequence

import xxhash

from framemr.engine.receipt import Receipt
from framemr.reporting.tally import Tally
from framemr.steps.step import Result
from framemr.storage.store import Store
from framemr.storage.write_errors import naming_full_disk
from io_formats.pickling import dumps

_CHECKSUM_BYTES = 16
_READ_BYTES = 8 * 2**20


class Saved:
    """The finished tasks of one stage. This one keeps none."""

    def results(self, task: int, receipt: Receipt, fresh: Iterable[Result]) -> Generator[Result]:
        """`fresh` is lazy, and fills in the receipt as it goes."""
        yield from fresh


class SavedInFolder(Saved):
    def __init__(self, store: Store, folder: str, names: Sequence[str]) -> None:
        self._store, self._folder = store, folder
        self._attempts: dict[str, list[str]] = defaultdict(list)
        for name in sorted(names):
            self._attempts[name.partition("-")[0]].append(name)

    def results(self, task: int, receipt: Receipt, fresh: Iterable[Result]) -> Generator[Result]:
        found = next(filter(self._is_whole, self._attempts.get(str(task), ())), None)
        receipt.saved_as = found or f"{task}-{uuid.uuid4().hex}"
        yield from self._replay(receipt) if found else self._record(receipt, fresh)

    def _checksum(self, name: str) -> xxhash.xxh3_128:
        # Seeded, so that a file under another task's name fails.
        return xxhash.xxh3_128(f"{self._folder.rpartition('/')[2]}/{name}".encode())

    def _record(self, receipt: Receipt, fresh: Iterable[Result]) -> Generator[Result]:
        checksum, path = self._checksum(receipt.saved_as), f"{self._folder}/{receipt.saved_as}"
        with self._store.create(path) as file:

            def write(record: object) -> None:
                with (
                    receipt.tally.timing("checkpoint"),
                    naming_full_disk(self._store.describe(path)),
                ):
                    checksum.update(data := dumps(record))
                    file.write(data)

            for result in fresh:
                write(result)
                yield result
                del result
            # Spills are counted by whoever takes the results, and again on a replay.
            totals = receipt.tally.totals.copy()
            del totals["spilled_bytes"]
            tally = Tally(totals, counters=receipt.tally.counters, largest=receipt.tally.largest)
            write(Receipt(tally, receipt.reports))
            file.write(checksum.digest())

    def _is_whole(self, name: str) -> bool:
        checksum, path = self._checksum(name), f"{self._folder}/{name}"
        try:
            left = self._store.size(path) - _CHECKSUM_BYTES
            with self._store.fs.open(path, "rb") as file:
                while left > 0 and (data := file.read(min(left, _READ_BYTES))):
                    checksum.update(data)
                    left -= len(data)
                return left == 0 and file.read(_CHECKSUM_BYTES) == checksum.digest()
        except FileNotFoundError:
            return False

    def _replay(self, receipt: Receipt) -> Generator[Result]:
        with self._store.fs.open(f"{self._folder}/{receipt.saved_as}", "rb") as file:
            while isinstance(record := pickle.load(file), Result):
                yield record
        receipt.tally.add(record.tally)
        receipt.tally.totals["resumed_tasks"] += 1
        receipt.reports = record.reports
