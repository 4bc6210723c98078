"""What a newcomer gets wrong. Each message names the cause and the fix."""

import threading
import traceback
from pathlib import Path

import pandas as pd
import pytest

import framemr as fm

SALES = pd.DataFrame({"user": ["a", "b", "a"], "qty": [1, 2, 3], "note": ["x", "y", "z"]})
BY_USER = fm.key_by("user")
TOTAL = fm.aggregate(total=("qty", "sum"))


def job(*args, **arguments):
    return fm.mapreduce(SALES, *args, **arguments)


def reducing(reduce, **arguments):
    return job(map=BY_USER, reduce=reduce, **arguments)


def same(k, v):
    return v


def yields(k, v):
    yield "a", 1


def with_a_lock():
    lock = threading.Lock()
    return job(map=lambda k, v: lock and v)


IN_THE_CALL = {
    "misspelt argument": (lambda: job(reducer=same), "'reducer'.*mean 'reduce'"),
    "British spelling": (lambda: job(vectorised_reduce=True), "mean 'vectorized_reduce'"),
    "rmr2's dotted argument": (lambda: job(**{"input.format": "csv"}), "mean 'input_format'"),
    "setting as an argument": (lambda: job(workers=2), r"setting: use options\(workers="),
    "argument of another function": (lambda: fm.to_dfs(1, output_format="csv"), "mean 'format'"),
    "rmr2's dotted option": (lambda: fm.options(**{"chunk.rows": 1}), "mean 'chunk_rows'"),
    "rmr2's backend": (lambda: fm.options(backend="hadoop"), "'hadoop'.*'local'"),
    "flat parameters": (lambda: job(backend_parameters={"reducers": 2}), "nests.*'local'"),
    "misspelt parameter": (
        lambda: job(backend_parameters={"local": {"reducer": 2}}),
        "mean 'reducers'",
    ),
    "misspelt mode": (lambda: job("out", mode="overwite"), "mean 'overwrite'"),
    "misspelt format": (lambda: job("out", output_format="parqet"), "mean 'parquet'"),
    "misspelt format option": (lambda: fm.make_input_format("csv", seperator=";"), "'sep'"),
    "missing input": (lambda: fm.mapreduce("sales.csv"), "sales.csv"),
    "no columns": (lambda: fm.mapreduce(SALES[[]]), "no columns.*reset_index"),
    "no columns returned": (lambda: job(map=lambda k, v: v[[]]), "no columns.*return None"),
    "no columns in a file": (
        lambda: [Path("e.jsonl").write_text("{}\n{}\n"), fm.mapreduce("e.jsonl")],
        "e.jsonl has rows but no columns",
    ),
    "data as input": (lambda: fm.mapreduce([1, 2]), r"int.*to_dfs\(data\)"),
    "iterator of paths": (lambda: fm.mapreduce(Path().glob("*.csv")), r"sorted\(paths\)"),
    "output exists": (lambda: [job("out.csv"), job("out.csv")], "out.csv.*overwrite"),
    "map in the place of output": (lambda: job(same), "map=f"),
    "map of one argument": (lambda: job(map=lambda v: v), r"map\(k, v\).*takes \(v\)"),
    "reduce of one argument": (lambda: reducing(len), r"reduce\(k, v\).*len"),
    "column as map": (lambda: job(map="user"), r"key_by\('user'\)"),
    "operation as reduce": (lambda: reducing("sum"), r"aggregate\(total="),
    "pandas' agg as reduce": (lambda: reducing({"qty": "sum"}), r"aggregate\(total="),
    "Python's sum as reduce": (lambda: reducing(sum), r"aggregate\(total="),
    "called function": (lambda: job(map=same(None, SALES)), "must be a function.*DataFrame"),
    "key_by not called": (lambda: job(map=fm.key_by), r"key_by\('user'"),
    "key_by of a Series": (lambda: fm.key_by(SALES["user"]), "column names"),
    "misspelt key": (lambda: job(map=fm.key_by("usr")), "'usr'.*mean 'user'"),
    "closure that cannot travel": (with_a_lock, "'lock'.*inside the function"),
    "reduce without keys": (lambda: job(reduce=same), "no keys.*key_by"),
    "map that drops the keys": (lambda: job(map=same, reduce=same), r"no keys.*keyval\(key"),
    "combine without reduce": (lambda: job(combine=same), "combine needs a reduce"),
    "no combiner": (lambda: reducing(same, in_memory_combine=True), "combine=True"),
    "combiner that renames": (
        lambda: job(
            map=lambda k, v: fm.keyval(v["user"], v[["qty"]]),
            reduce=lambda k, v: {"total": v["qty"].sum()},
            combine=True,
        ),
        r"\['qty'\].*\['total'\].*aggregate",
    ),
    "sort_by to sort the output": (lambda: job(sort_by="qty"), r"needs a reduce.*sort\(input"),
    "misspelt sort_by": (lambda: reducing(same, sort_by="qyt"), "'qyt'.*mean 'qty'"),
    "direction as a boolean": (lambda: reducing(same, sort_by={"qty": False}), "'asc' or 'desc'"),
    "aggregate as map": (lambda: job(map=TOTAL), "as the reduce.*key_by"),
    "pandas' short agg": (lambda: fm.aggregate(qty="sum"), r"qty=\('qty', 'sum'\)"),
    "SQL's name": (lambda: fm.aggregate(m=("qty", "avg")), "'avg'.*'mean'"),
    "function as operation": (lambda: fm.aggregate(m=("qty", max)), "is a name.*write a reduce"),
    "misspelt column": (lambda: reducing(fm.aggregate(n=("qyt", "sum"))), "'qyt'.*mean 'qty'"),
    "misspelt column after a map": (
        lambda: job(map=lambda k, v: fm.keyval(1, v), reduce=fm.aggregate(n=("qyt", "sum"))),
        "'qyt'.*mean 'qty'",
    ),
    "sum of text": (lambda: reducing(fm.aggregate(n=("note", "sum"))), "'note'.*to_numeric"),
    "summed key": (lambda: reducing(lambda k, v: v.sum()).to_pandas(), "'user'.*leave it out"),
    "route without outputs": (lambda: job(map=lambda k, v: fm.route(a=v)), "dict as output"),
    "outputs without route": (lambda: job({"a": None}, map=same), r"return route\("),
    "one path twice": (lambda: job({"a": "x.csv", "b": "./x.csv"}), "'b' is, or lies inside"),
    "an output in another": (lambda: job({"a": "x/a", "b": "x"}), "'a' is, or lies inside"),
    "misspelt route": (
        lambda: job({"good": None}, map=lambda k, v: fm.route(goood=v)),
        "'goood'.*mean 'good'",
    ),
    "Dataset as a frame": (lambda: job().groupby("user"), r"'groupby'.*\.to_pandas\(\)"),
    "column of a Dataset": (lambda: job()["qty"], r"\.to_pandas\(\)"),
    "Spark's method": (lambda: job().toPandas(), "mean 'to_pandas'"),
    "unpacked Dataset": (lambda: [*job()], r"from_dfs.*\.chunks\(\)"),
    "values of a Dataset": (lambda: fm.values(job()), "Dataset.*from_dfs"),
    "column of from_dfs": (lambda: fm.from_dfs(job())["qty"], r"\.val\['qty'\]"),
    "from_dfs as a frame": (lambda: fm.from_dfs(job()).head(), r"'head'.*\.key and \.val"),
}

IN_THE_RESULT = {
    "tuple": (lambda k, v: (v["user"], v["qty"]), r"tuple.*keyval\(key, val\)"),
    "generator": (yields, "generator.*per_record"),
    "unfinished groupby": (lambda k, v: v.groupby("user"), r"GroupBy.*\.sum\(\)"),
    "method not called": (lambda k, v: v["qty"].sum, "forget to call"),
    "method not called in a dict": (lambda k, v: {"n": v["qty"].sum}, "'n'.*forget to call"),
    "set": (lambda k, v: set(v["user"]), r"set.*sorted\(x\)"),
    "list of keyvals": (lambda k, v: [fm.keyval(1, 2)], r"concat\("),
    "list of frames": (lambda k, v: [v, v], r"pd\.concat\("),
    "column twice": (lambda k, v: v[["qty", "qty"]], "named 'qty'.*Rename"),
}

IN_THE_FUNCTION = {
    "one side filtered": (lambda k, v: fm.keyval(v["user"], v[1:]), "3 rows.*2.*both sides"),
    "one side sorted": (
        lambda k, v: fm.keyval(v["user"], v.sort_values("user")),
        "another order.*Reorder both",
    ),
    "tuple of columns": (lambda k, v: fm.keyval((v["user"], v["note"]), v), "tuple.*dict"),
    "list of columns": (lambda k, v: fm.keyval([v["user"], v["note"]], 1), "Series.*dict"),
    "names for columns": (lambda k, v: fm.keyval(["user", "note"], v), r"v\[\['user', 'note'\]\]"),
    "groups in a map": (lambda k, v: fm.groups(k), "no keys.*vectorized_reduce"),
    "groups of unsorted rows": (lambda k, v: fm.groups(v[["user"]]), "consecutive.*sort first"),
    "rmr2's counter group": (lambda k, v: fm.increment_counter("a", "b"), "a name and a number"),
    "own bug": (lambda k, v: v["qyt"], "qyt"),
}

ERRORS = (ValueError, TypeError, OSError, AttributeError, KeyError)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("mistake", "message"), IN_THE_CALL.values(), ids=IN_THE_CALL)
def test_a_mistake_in_the_call(mistake, message):
    with pytest.raises(ERRORS, match=message):
        mistake()


@pytest.mark.parametrize(("function", "message"), IN_THE_RESULT.values(), ids=IN_THE_RESULT)
def test_a_wrong_result_names_the_stage_and_the_key(function, message):
    with pytest.raises(ERRORS, match=f"(?s){message}.*in the map"):
        job(map=function)
    with pytest.raises(ERRORS, match=f"(?s){message}.*in the reduce of key user='.'"):
        reducing(function)


@pytest.mark.parametrize(("function", "message"), IN_THE_FUNCTION.values(), ids=IN_THE_FUNCTION)
def test_a_mistake_in_a_function_shows_its_line_without_the_engine(function, message):
    SALES.to_csv("sales.csv", index=False)
    with pytest.raises(ERRORS, match=f"(?s){message}.*map of .*sales.csv") as caught:
        fm.mapreduce("sales.csv", map=function)
    frames = traceback.extract_tb(caught.tb)
    call, own = (n for n, frame in enumerate(frames) if frame.filename == __file__)
    assert frames[own].name == "<lambda>" and own - call <= 7
