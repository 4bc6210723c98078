"""A process dies, or an operation fails, at each file operation of a job in turn."""

import errno
import itertools
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

import framemr as fm
from framemr.storage.committing.transaction import Transaction
from framemr.storage.store import LocalStore
from tests.storage.places import Place, csv_bytes, ids, only_local, output
from tests.storage.victims import at_change, die

OLD, NEW = csv_bytes([1, 2], ["a", "b"]), csv_bytes([3, 4], ["b", "c"])
AFTER = {
    "error": [3, 4],
    "overwrite": [3, 4],
    "append": [1, 2, 3, 4],
    "append_new": [1, 2, 3, 4],
    "overwrite_partitions": [1, 3, 4],
}
FOLDERS = [("out", "native", mode) for mode in AFTER]
FILES = [("out.csv", "csv", mode) for mode in list(AFTER)[:4]]
CASES = [
    *(("local", *case) for case in FOLDERS + FILES),
    *(("local", "out", "parquet", mode) for mode in ("overwrite", "overwrite_partitions")),
    *((kind, *case) for kind in ("s3", "hdfs") for case in [*FOLDERS, FILES[-1]]),
]


class Trial:
    """An output of old rows in a folder of its own, and the job that brings new ones."""

    def __init__(self, place, number, inputs, name, format, mode, like=None):
        self.place = Place(place.kind, place / str(number), place.storage_options)
        self.name, self.out, self.mode, self.inputs = name, self.place / name, mode, inputs
        is_partitioned = "." not in name and (place.kind == "local" or "partitions" in mode)
        self.format = output(format, partition_by="day" if is_partitioned else None)
        self.before = None if mode == "error" else [1, 2]
        if like is not None:
            for file, content in like.items():
                self.place.write(file, content)
        elif self.before:
            fm.mapreduce(inputs[0], self.out, output_format=self.format, mode="append_new")

    def rows(self):
        try:
            return sorted(ids(self.out))
        except FileNotFoundError:
            return None

    def job(self, mode=None):
        """As a function that needs nothing of this module."""
        source, out, format, mode = self.inputs[1], self.out, self.format, mode or self.mode
        return lambda: fm.mapreduce(source, out, output_format=format, mode=mode)

    def check_next_job(self, found):
        """It succeeds, takes the new rows in exactly if the cut-off job did not, and tidies up."""
        self.job("append_new" if self.name == "out" or self.mode == "append_new" else "append")()
        is_remembered = found != self.before and (self.name == "out" or self.mode == "append_new")
        assert self.rows() == sorted((found or []) + ([] if is_remembered else [3, 4]))
        assert self.place.leftovers() == []

    def check_as_other_tools_see_it(self):
        """By plain listing: whole, or else without _SUCCESS."""
        parts = [self.place / part for part in self.place.parts()]
        read = {"native": pd.read_feather, "parquet": pd.read_parquet, "csv": pd.read_csv}
        rows = sorted(n for part in parts for n in read[self.format.name](part)["id"]) or None
        by_rename = self.name != "out" or self.mode in ("error", "overwrite")
        if by_rename or os.path.exists(f"{self.out}/_SUCCESS"):
            assert rows in (self.before, AFTER[self.mode])


@pytest.fixture
def inputs(tmp_path):
    for name, data in (("old.csv", OLD), ("new.csv", NEW)):
        (tmp_path / name).write_bytes(data)
    return str(tmp_path / "old.csv"), str(tmp_path / "new.csv")


def faulty(job, number, kind):
    """On a server, where each trial is slow, only the operations of the commit itself count."""

    def run():
        commit = Transaction.commit

        def faulty_commit(transaction):
            active = [True]
            at_change(number, kind, lambda: active and die())
            commit(transaction)
            active.clear()

        if kind == "local":
            at_change(number, kind, die)
        else:
            Transaction.commit = faulty_commit
        job()

    return run


@pytest.mark.parametrize(("place", "name", "format", "mode"), CASES, indirect=["place"])
def test_a_kill_leaves_the_old_output_or_the_new(victims, place, inputs, name, format, mode):
    states, old = [], Trial(place, "old", inputs, name, format, mode).place.snapshot()
    for number in itertools.count():
        trial = Trial(place, number, inputs, name, format, mode, like=old)
        if victims.run(faulty(trial.job(), number, place.kind), place.storage_options):
            break
        if place.kind == "local":
            trial.check_as_other_tools_see_it()
            twin = Trial(place, f"twin{number}", inputs, name, format, mode, like={})
            if os.path.exists(trial.place.url):
                shutil.copytree(trial.place.url, twin.place.url)
        states.append(trial.rows())
        assert states[-1] in (trial.before, AFTER[mode]), f"after operation {number}"
        trial.check_next_job(states[-1])
        if place.kind == "local":
            # In this copy a job meets the remains before any reader does.
            twin.check_next_job(states[-1])
    states.append(trial.rows())
    assert [state for state, _ in itertools.groupby(states)] == [trial.before, AFTER[mode]]


@only_local
@pytest.mark.parametrize(("name", "format", "mode"), [*FOLDERS[1:], FILES[-1]])
def test_a_disk_that_is_full_at_any_moment(victims, place, inputs, name, format, mode, tmp_path):
    """The job's outcome tells the truth: an error means the old rows, and none the new."""
    verdict = tmp_path / "verdict"

    def fill():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    for number in itertools.count():
        trial = Trial(place, number, inputs, name, format, mode)
        job = trial.job()

        def attempt(job=job, number=number):
            with open(verdict, "w") as report:
                at_change(number, "local", lambda: (report.write("met "), fill()))
                try:
                    job()
                except OSError as error:
                    report.write(str(error))

        victims.run(attempt)
        if not (told := verdict.read_text()):
            break
        assert trial.rows() == (AFTER[mode] if told == "met " else trial.before), told
        assert told == "met " or f"while writing {trial.out}" in told
        trial.check_next_job(trial.rows())
    assert number > 5


@only_local
@pytest.mark.parametrize("first", range(12, 32, 4))
def test_a_kill_during_recovery_is_recovered_from(victims, place, inputs, first):
    trial = Trial(place, "killed", inputs, "out", "native", "overwrite_partitions")
    victims.run(faulty(trial.job(), first, "local"))
    out, states = trial.out, []
    shutil.copytree(trial.place.url, place / "remains")
    for number in itertools.count():
        survived = victims.run(faulty(lambda: fm.from_dfs(out), number, "local"))
        states.append(trial.rows())
        if survived:
            break
        shutil.rmtree(trial.place.url)
        shutil.copytree(place / "remains", trial.place.url)
    assert states in ([[1, 2]] * len(states), [[1, 3, 4]] * len(states))


@only_local
def test_a_kill_between_the_two_renames_of_an_overwrite(victims, place, inputs):
    """As on systems that cannot swap two folders in one step."""
    for number in itertools.count():
        trial = Trial(place, number, inputs, "out", "parquet", "overwrite")
        job = faulty(trial.job(), number, "local")
        if victims.run(lambda job=job: (delattr(LocalStore, "exchange"), job())):
            break
        assert fm.dfs.exists(trial.out) if number % 2 else ids(trial.place.url)
        assert trial.rows() in ([1, 2], [3, 4])
        trial.check_next_job(trial.rows())
    assert trial.rows() == [3, 4]


@only_local
@pytest.mark.parametrize("operation", ["rm", "mv"])
def test_a_kill_leaves_no_half_of_what_is_moved_or_deleted(victims, place, inputs, operation):
    for number in itertools.count():
        trial = Trial(place, number, inputs, "out", "parquet", "overwrite")
        paths = [trial.out, trial.place / "moved"][: 1 + (operation == "mv")]
        act = getattr(fm.dfs, operation)
        survived = victims.run(faulty(lambda a=act, p=paths: a(*p), number, "local"))
        assert trial.rows() in ([1, 2], None)
        if operation == "mv" and trial.rows() is None:
            assert ids(paths[1]) == [1, 2]
        if survived:
            break
    assert not Path(trial.out).exists()
