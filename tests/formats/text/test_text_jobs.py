"""Text files through whole jobs: late surprises, every option, bad lines and refusals."""

import csv
import gzip
import json
import random
import subprocess
import sys
import zipfile

import pandas as pd
import pyarrow as pa
import pytest

import framemr as fm
from io_formats import FormatError

PAST_ANY_SAMPLE = 150_000


def job(path, output=None, format="csv", map=None, **options):
    format = fm.make_input_format(format, **options)
    return fm.mapreduce(path, output, map, input_format=format, verbose=False)


def saved(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize(
    ("last", "dtype", "first", "value"),
    [
        ("1.5", "float64", 0.0, 1.5),
        ("n/a-7", "str", "0", "n/a-7"),
        ("00501", "str", "0", "00501"),
        ("", "Int64", 0, None),
    ],
)
def test_the_last_cell_decides_in_every_chunk(backend, tmp_path, last, dtype, first, value):
    rows = "".join(f"{n},y\n" for n in range(PAST_ANY_SAMPLE))
    path = saved(tmp_path / "t.csv", f"x,y\n{rows}{last},y\n")

    def insist(k, v):
        fm.increment_counter("rows", len(v))
        if v["x"].dtype != dtype:
            raise TypeError("a guess reached the map")
        return v

    with fm.options(chunk_rows=40_000):
        result = job(path, map=insist)
    column = result.to_arrow()["x"]
    assert (column[0].as_py(), column[-1].as_py()) == (first, value)
    assert result.counters["rows"] == result.num_rows == PAST_ANY_SAMPLE + 1


def test_an_error_of_the_map_stands_once_the_guess_is_confirmed(tmp_path):
    path = saved(tmp_path / "t.csv", "x,y\n" + "12345,y\n" * PAST_ANY_SAMPLE)
    with pytest.raises(KeyError, match="z"):
        job(path, map=lambda k, v: v["z"])


def test_a_clean_file_is_parsed_once(tmp_path, monkeypatch):
    import pyarrow.csv

    rows = "".join(f'{n},{n / 8},"a, b",2021-04-25 10:00:00\n' for n in range(PAST_ANY_SAMPLE))
    path = saved(tmp_path / "t.csv", "n,x,text,ts\n" + rows)
    parsed, read_csv = [], pyarrow.csv.read_csv

    def counting(*arguments):
        parsed.append(len(table := read_csv(*arguments)))
        return table

    monkeypatch.setattr(pyarrow.csv, "read_csv", counting)
    assert len(fm.from_dfs(path).val) == PAST_ANY_SAMPLE
    assert PAST_ANY_SAMPLE <= sum(parsed) < 1.25 * PAST_ANY_SAMPLE


def test_codes_survive_from_csv_to_csv(backend, tmp_path):
    text = "zip,id,country,n\n00501,12345678901234567890,NA,1\n10001,2,US,\n"
    result = job(saved(tmp_path / "in.csv", text), tmp_path / "out.csv", map=lambda k, v: v)
    assert (tmp_path / "out.csv").read_text() == text
    assert result.stats["inputs"][0]["stray_cells"]["zip"]["line"] == 2
    assert "'00501'" in str(result.stats)


def test_all_csv_options_at_once(tmp_path):
    text = (
        "skipped ' line\n# a comment\nw:x:y:z\n'a:b':1_000,5:3.4.21:007\n\n"
        "c\\:é:-999,00:4.4.21:8\nbroken\nthe end\n"
    )
    result = job(
        saved(tmp_path / "t.csv", text.encode("cp850")),
        sep=":",
        decimal=",",
        thousands="_",
        encoding="cp850",
        header=0,
        names=["name", "amount", "day", "code"],
        dtype={"code": "int16"},
        na_values={"amount": [-999]},
        date_format="%d.%m.%y",
        columns=["code", "name", "amount", "day"],
        quotechar="'",
        escapechar="\\",
        comment="#",
        skiprows=1,
        skipfooter=1,
        skip_blank_lines=True,
        on_bad_lines="skip",
        source_column="file",
    )
    table, (read,) = result.to_arrow(), result.stats["inputs"]
    assert table.cast(pa.schema(dict.fromkeys(table.column_names, pa.string()))).to_pydict() == {
        "code": ["7", "8"],
        "name": ["a:b", "c:é"],
        "amount": ["1000.5", None],
        "day": ["2021-04-03", "2021-04-04"],
        "file": [str(tmp_path / "t.csv")] * 2,
    }
    assert (read["bad_lines"], read["blank_rows"]) == (1, 1)


def test_bad_lines_of_a_large_file_go_to_a_path(backend, tmp_path):
    lines = ["a,b", *(f"{n},some text" for n in range(PAST_ANY_SAMPLE))]
    lines[5], lines[-2] = "1,2,3", "x,y"
    path, bad = saved(tmp_path / "t.csv", "\n".join(lines)), tmp_path / "rejects" / "bad.csv"
    result = job(path, map=lambda k, v: v, dtype={"a": int}, on_bad_lines=bad)
    assert result.num_rows == PAST_ANY_SAMPLE - 2
    assert pd.read_csv(bad).values.tolist() == [
        [str(path), 6, "3 fields where 2 are expected", "1,2,3"],
        [str(path), PAST_ANY_SAMPLE, "'x' in column 'a' is not int64", "x,y"],
    ]
    assert "Skipped 2 bad lines" in str(result.stats)


@pytest.mark.parametrize("name", ["bad.csv", "bad.jsonl.gz"])
def test_both_sides_of_a_join_share_the_file_and_a_rerun_replaces_it(tmp_path, name):
    left = saved(tmp_path / "left.csv", "k,a\n1,2\nleft,2,3\n")
    right = saved(tmp_path / "right.csv", "k,b\n1,3\nright,2,3\n")
    format = fm.make_input_format("csv", on_bad_lines=tmp_path / name)
    for _ in range(2):
        fm.equijoin(left, right, on="k", input_format=format, verbose=False)
        assert sorted(fm.from_dfs(tmp_path / name).val["text"]) == ["left,2,3", "right,2,3"]


def test_bad_lines_go_to_a_url(tmp_path, s3):
    url = f"{s3.url}/bad.jsonl"
    path = saved(tmp_path / "t.jsonl", '{"a": 1}\n{"a": \n{"a": 3}\n')
    with fm.options(storage_options=s3.storage_options):
        for _ in range(2):
            read = fm.from_dfs(path, fm.make_input_format("json", on_bad_lines=url))
            assert read.val["a"].tolist() == [1, 3]
            assert fm.from_dfs(url).val[["line", "text"]].values.tolist() == [[2, '{"a": ']]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, "cp1252") for text in ("£5", "5 €", "it\u2019s", "Tromsø", "Straße", "½ cup")),
        ("Michał Wałęsa", "cp1250"),
        ("Москва", "cp1251"),
        ("東京都港区", "cp932"),
    ],
)
def test_one_foreign_cell_among_much_ascii(tmp_path, text, encoding):
    rows = "".join(f"{n},item number {n}\n" for n in range(100))
    result = job(saved(tmp_path / "t.csv", f"id,name\n{rows}1,{text}\n".encode(encoding)))
    assert result.to_pandas()["name"].iloc[-1] == text
    assert f"was read as {encoding}" in str(result.stats)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.csv.zip", "t.csv"])
def test_a_file_of_many_blocks(tmp_path, name):
    rng = random.Random(0)
    cells = [rng.choice(["plain", 'a "b"\r\nc', "x,y"]) + "." * 500 for _ in range(20_000)]
    with open(tmp_path / "plain", "w", newline="") as sink:
        csv.writer(sink).writerows([("n", "text"), *enumerate(cells)])
    data, path = (tmp_path / "plain").read_bytes(), tmp_path / name
    if name.endswith(".zip"):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("t.csv", data)
    else:
        saved(path, gzip.compress(data, 1) if name.endswith(".gz") else data)
    assert fm.from_dfs(path).val["text"].tolist() == cells


@pytest.mark.parametrize("format", ["csv", "excel_csv", "hive_text", "json"])
@pytest.mark.parametrize("seed", range(3))
def test_round_trip(tmp_path, format, seed):
    rng = random.Random(seed)
    pieces = ["a", "é", ",", '"', " ", "NA", "007", "=1", "'", "\\", "\t"]
    pieces += ["\n", "\r\n"] * (format != "hive_text")
    draws = {
        "n": lambda: rng.randrange(-(2**63), 2**63),
        "x": lambda: rng.uniform(-1, 1) * 10 ** rng.randint(-20, 20),
        "flag": lambda: rng.random() < 0.5,
        "text": lambda: "".join(rng.choices(pieces, k=rng.randint(0, 4))),
    }
    columns = {
        name: [draw() if rng.random() < 0.8 else None for _ in range(200)]
        for name, draw in draws.items()
    }
    table = pa.table({"row": range(200), **columns})
    output = fm.make_output_format(format, compression="gzip", max_rows_per_file=70)
    assert fm.to_dfs(table, tmp_path / "out", output).to_arrow().to_pydict() == table.to_pydict()
    names = {"names": table.column_names} if format == "hive_text" else {}
    assert job(tmp_path / "out", format=format, **names).to_arrow().to_pydict() == table.to_pydict()


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_periods_and_intervals_are_written_as_pandas_shows_them(tmp_path, name):
    months, bands = pd.PeriodIndex(["2020-01", None], freq="M"), pd.cut([50, 1], [0, 10])
    result = fm.to_dfs(pd.DataFrame({"month": months, "band": bands}), tmp_path / name)
    expected = {"month": ["2020-01", None], "band": [None, "(0, 10]"]}
    assert result.to_arrow().to_pydict() == expected
    assert fm.from_dfs(tmp_path / name).val.fillna("").values.tolist() == [
        ["2020-01", ""],
        ["", "(0, 10]"],
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<!DOCTYPE html>\n<p>Not found</p>\n", "line 1: this is a web page"),
        ('{"a": 1}\n{"a": 2}\n', "line 1: this is JSON"),
        ("name,age\nBob,unknown,x\nAl,3,y\nCy,4,z\n", "line 2: 3 fields where 2"),
    ],
)
def test_what_is_not_a_table_is_refused_and_leaves_no_output(tmp_path, content, cause):
    with pytest.raises(FormatError, match=f"t.csv, {cause}"):
        job(saved(tmp_path / "t.csv", content), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_csv_spectrum(corpus):
    folder = corpus / "csv-spectrum"
    for case in json.loads((folder / "manifest.json").read_text())["files"]:
        expected = json.loads((folder / case["expected"]).read_text())
        assert job(folder / case["file"], dtype=str).to_arrow().to_pylist() == expected


def test_messy_files(corpus):
    folder = corpus / "messy-csv"
    for case in json.loads((folder / "manifest.json").read_text())["files"]:
        path, footer = folder / case["file"], len(case["footer_records"])
        result = job(path, skipfooter=footer)
        table, (dialect,) = result.to_arrow(), result.stats["inputs"][0]["dialects"]
        assert len(table) == case["data_rows"] == len(fm.from_dfs(path).val) - footer
        assert dialect["sep"] == case["delimiter"]
        found, right = (path.read_text(name) for name in (dialect["encoding"], case["encoding"]))
        assert found.lstrip("\ufeff") == right.lstrip("\ufeff")
        for name, written in zip(table.column_names, case["columns"], strict=False):
            assert name.startswith(written.strip())
        for cell in case["cells"]:
            value, text = table[cell["column"]][cell["row"]].as_py(), cell["text"]
            if not isinstance(value, str):
                text = float(text.replace(case["thousands"] or " ", "").replace(",", "."))
            assert value == text, (case["file"], cell)


UNDER_A_CAP = """
import json, resource, sys
import framemr as fm
resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for path in sys.argv[1:]:
    try:
        fm.mapreduce(path, verbose=False, backend_parameters={"local": {"workers": 1}})
    except ValueError as error:
        print(json.dumps(str(error)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are those of Linux")
def test_endless_input_is_refused_under_a_cap_on_memory_and_time(tmp_path):
    cases = {
        "line.csv": (b"a,b\n1,", b"x", "line 2: the line is longer than the limit"),
        "line.txt": (b"a\n", b"x", "line 2: the line is longer than the limit"),
        "quote.csv": (b'a,b\n1,2\n1,"', b"2,yyyyy\n", "line 3: a quote is never closed"),
        "blank.csv": (b"", b"\n", "there is no header"),
        "wide.csv": (b"a," * 10**6, b"\n", "line 1: there are more columns than the limit"),
        "fields.csv": (b"a,b\n" + b"1,2\n" * 300_000, b"1,2,345\n", "line 300002: 3 fields"),
        "value.json": (b'[{"a":"', b"x", "line 1: a value is never closed"),
        "deep.jsonl": (b"[" * 10**5 + b"]" * 10**5, b"\n", "line 1"),
    }
    paths = [
        saved(
            tmp_path / f"{name}.gz",
            gzip.compress(start, 1) + gzip.compress(rest * (2**20 // len(rest))) * 2048,
        )
        for name, (start, rest, _) in cases.items()
    ]
    run = subprocess.run([sys.executable, "-c", UNDER_A_CAP, *paths], capture_output=True)
    assert run.returncode == 0, run.stderr
    errors = map(json.loads, run.stdout.splitlines())
    for path, (_, _, cause), error in zip(paths, cases.values(), errors, strict=True):
        assert str(path) in error and cause in error
