import time
from dataclasses import replace

import pandas as pd
import pytest

from benchmarks.__main__ import main
from benchmarks.columns import SALES
from benchmarks.compare import Mismatch, Referee
from benchmarks.data import Table
from benchmarks.engines import ENGINES
from benchmarks.jobs import Job, Suite
from benchmarks.measure import measure, passed
from benchmarks.process import EngineProcess, RunFailed
from benchmarks.report import report
from benchmarks.suites import core
from benchmarks.suites.frames import pandas_write
from benchmarks.suites.peers import duckdb_way

ROWS = Table(SALES, 5000).batch(0, 5000).to_pandas()


def test_the_six_jobs_agree_on_the_light_engines(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(core, "SUITE", replace(core.SUITE, process_per_job=False))
    engines = "framemr,pandas,dask-threads,duckdb,polars,floor"
    status = main(f"core --rows 1000 --repeat 1 --engines {engines} --data {tmp_path}".split())
    printed = capsys.readouterr().out
    assert status == 0, printed
    assert "geometric mean" in printed
    assert "\n- " not in printed


def test_a_wrong_result_fails_the_run_and_a_missing_peer_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(ENGINES, "ray", replace(ENGINES["ray"], packages=("no_such_peer",)))
    job = core.etl(1000, "parquet", "parquet").also(
        {"duckdb": duckdb_way("SELECT *, qty + price AS total FROM source WHERE qty > 0")}
    )
    suite = Suite(core.jobs, 1000, ["pandas", "duckdb", "ray"], repeat=1)
    results = measure(suite, [job], tmp_path)
    assert not passed(results)
    printed = report("core", suite, [job], results)
    assert "duckdb: WRONG: column total" in printed
    assert "ray: not run: no_such_peer is not installed" in printed


def referee_with(frame, tmp_path):
    referee = Referee(Job("job", [], {}))
    pandas_write([ROWS], f"{tmp_path}/first")
    pandas_write([frame[:100], frame[100:]], f"{tmp_path}/second")
    referee.check("first", f"{tmp_path}/first")
    referee.check("second", f"{tmp_path}/second")


def with_cell(column, value):
    return ROWS.assign(**{column: ROWS[column].mask(ROWS["id"] == 7, value)})


WRONG = {
    "lost row": ROWS[1:],
    "one row for another": pd.concat([ROWS[1:], ROWS[-1:]]),
    "lost column": ROWS.drop(columns="sku"),
    "text": with_cell("sku", "other"),
    "fraction in integers": with_cell("qty", ROWS["qty"] + 0.25),
    "float": with_cell("price", ROWS["price"] + 0.001),
    "null": with_cell("price", None),
    "floats in other rows": ROWS.assign(price=ROWS["price"].to_numpy()[::-1]),
}


@pytest.mark.parametrize("fault", WRONG)
def test_the_comparison_sees(fault, tmp_path):
    with pytest.raises(Mismatch):
        referee_with(WRONG[fault], tmp_path)


def test_the_comparison_ignores_order_width_and_rounding(tmp_path):
    same = ROWS.astype({"qty": "int8", "ts": "datetime64[ms]"}).assign(price=ROWS["price"] / 3 * 3)
    referee_with(same.iloc[::-1, ::-1], tmp_path)


def test_a_run_without_end_is_stopped():
    process = EngineProcess(ENGINES["floor"], timeout=0.2)
    with pytest.raises(RunFailed, match="no end after"):
        process.run(lambda _: time.sleep(60), [])
    assert process.child is None
