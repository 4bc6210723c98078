"""From a map task's results to what enters the shuffle: gathered, checked and combined."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from framemr.errors import KeyValError
from framemr.reporting.progress import Watch
from framemr.reporting.tally import Tally
from framemr.steps.caller import Caller
from framemr.steps.step import Result, Rows
from framemr.tables.arrays import take
from framemr.tables.keys import hash_keys
from framemr.tables.layout import concat, key_table, keys_of, pack, value_names, value_table

_FEW_GROUPS = 1000
_LONGEST_PAUSE = 16


def origin_of(result: Result) -> str:
    return f"a map call on {result.file}" if result.file else "a map call"


def _joined(results: Sequence[Result]) -> Result:
    table = concat([result.table for result in results], [origin_of(result) for result in results])
    return results[0]._replace(table=table)


@dataclass
class Gatherer:
    """Shared by the stage's tasks, so that one learns from another that combining does not pay."""

    combiner: Caller | None
    each_call: bool
    block_bytes: int
    _pause: int = 0
    _skips: int = 0

    def tables(self, results: Iterable[Result], tally: Tally, watch: Watch) -> Iterator[Result]:
        """Tables of about `block_bytes`, in order; one without rows only if there is no other."""
        held: list[Result] = []
        size, empty, given = 0, None, False
        for result in results:
            if not len(result.table):
                empty = empty or result
                continue
            given = True
            _check_keyed(result)
            for part in self._no_larger_than_a_block(result):
                for kept in (
                    self._combined(part, tally, watch, always=True) if self.each_call else [part]
                ):
                    held.append(kept)
                    size += kept.table.nbytes
                if size >= self.block_bytes:
                    held = self._combined(_joined(held), tally, watch)
                    size = sum(kept.table.nbytes for kept in held)
                    # What a combiner made small stays, to be combined again with what follows.
                    if size >= self.block_bytes // 2:
                        held, size = [_joined(held)], 0
                        yield held.pop()
        if len(held) > (1 if self.each_call else 0):
            held = self._combined(_joined(held), tally, watch)
        if held:
            yield _joined(held)
        if not given and empty is not None:
            yield empty

    def _no_larger_than_a_block(self, result: Result) -> Iterator[Result]:
        table = result.table
        step = max(len(table) * self.block_bytes // max(table.nbytes, 1), 1)
        for start in range(0, len(table), step):
            yield result._replace(table=table.slice(start, step))

    def _combined(
        self, given: Result, tally: Tally, watch: Watch, always: bool = False
    ) -> list[Result]:
        if self.combiner is None:
            return [given]
        rows = Rows(given.table)
        with tally.timing("combine"):
            hot = None if always or self._pays(rows) else _under_hot_keys(given.table)
        if hot is not None and not hot.any():
            return [given]
        if hot is not None:
            rare, common = (
                given._replace(table=take(given.table, np.flatnonzero(own))) for own in (~hot, hot)
            )
            combined = self._combined(common, tally, watch, always=True)
            return [rare, *combined] if len(rare.table) else combined
        step = self.combiner.step
        made = [
            result for result in self.combiner.reduce([[rows]], tally, watch) if len(result.table)
        ]
        for result in made:
            _check_keyed(result, "combine")
        tables = [
            _in_place_of(given.table, r.table, step) if step.runs_python else r.table for r in made
        ]
        tally.totals["rows_combined_away"] += len(given.table) - sum(map(len, tables))
        return [given._replace(table=table) for table in tables]

    def _pays(self, rows: Rows) -> bool:
        if self._skips > 0:
            self._skips -= 1
            return False
        assert self.combiner is not None
        # A call per key costs as much as shuffling dozens of rows.
        rows_per_group = 2 if self.combiner.step.chunks_show else 16
        most = max(_FEW_GROUPS, len(rows.table) // rows_per_group)
        pays = rows.codes.bound <= most or rows.ids.bound <= most
        self._pause = self._skips = 0 if pays else min(2 * self._pause + 1, _LONGEST_PAUSE)
        return pays


def _under_hot_keys(table: pa.Table) -> np.ndarray:
    """The rows whose key has about a hundredth of all, by a sample. Those must shrink to fit."""
    keys = key_table(table)
    sample = take(keys, np.random.default_rng(0).integers(len(keys), size=1024))
    hashes, counts = np.unique(hash_keys(sample), return_counts=True)
    hot = hashes[counts >= 8]
    return np.isin(hash_keys(keys), hot) if len(hot) else np.zeros(len(keys), bool)


def _check_keyed(result: Result, role: str = "map") -> None:
    if result.output is not None:
        raise KeyValError(f"The {role} returned route(...), which only a job's last function may.")
    if not keys_of(result.table.schema):
        source = origin_of(result) if role == "map" else "the combiner"
        raise KeyValError(
            f"A reduce needs keys, but the rows from {source} have no keys. Return "
            "keyval(key, val), or use map=key_by('column')."
        )


def _in_place_of(given: pa.Table, made: pa.Table, step: object) -> pa.Table:
    """A combiner's result, checked to stand in for its input: a reduce may see both."""
    key, val = key_table(made), value_table(made)
    shared = [k.name for k in keys_of(given.schema) if k.is_value]
    if set(key.column_names) != set(key_table(given).column_names):
        raise KeyValError(
            f"The combiner was given the key columns {key_table(given).column_names} but returned "
            f"{key.column_names}. It must keep them."
        )
    before = [name for name in value_names(given.schema) if name not in shared]
    if val.column_names == ["val"] and len(before) == 1:
        val = val.rename_columns(before)
    for name in shared:
        if name not in val.column_names:
            val = val.append_column(name, key[name])
    dropped = set(before) - set(val.column_names)
    added = set(val.column_names) - {*before, *shared, *key.column_names}
    if (dropped and added) or dropped & {order.column for order in getattr(step, "order", ())}:
        raise KeyValError(
            f"The combiner was given the value columns {before} but returned "
            f"{value_names(made.schema)}. It runs zero or more times, so it must return the "
            "columns that it and the reduce read. Give the map's values those names, or use "
            "aggregate."
        )
    return pack(key, val)
