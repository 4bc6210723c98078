"""Dialects, headers, split edges and bad lines."""

import bz2
import csv
import gzip
import io
import lzma
import random

import pytest

import io_formats
from io_formats import FormatError
from io_formats.text.lines import blocks

CLEAN = "id,name,price\n1,José,1.5\n2,Zoë Müller,20.25\n"
ROWS = {"id": [1, 2], "name": ["José", "Zoë Müller"], "price": [1.5, 20.25]}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN + "\n\n,,\n \n",
        "\n" + CLEAN.replace("\n2", "\n   \n,,\n\n2"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ", ").replace("José", '"José"'),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", ", ").replace(" José", '"José"'),
        "# Exported: today\n# Source: the shop\n" + CLEAN,
        "Who,,How much\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Sales, by customer\n\n" + CLEAN,
        "Sales,,\n" + CLEAN,
        "Exported:,today\nBy:,me\n" + CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("utf-32"),
        CLEAN.encode("cp1252"),
    ],
    ids=repr,
)
def test_a_table_as_people_save_it(read, content):
    assert read(content).columns == ROWS


@pytest.mark.parametrize(
    ("suffix", "compress"), [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress)]
)
def test_compressed_files(read, suffix, compress):
    data = compress(CLEAN.encode("utf-16"))
    assert read(data, suffix=f".csv.{suffix}", batch=32).columns == ROWS
    with pytest.raises(FormatError, match=f"f0.csv.{suffix}"):
        read(data[:-12], suffix=f".csv.{suffix}")


def test_an_encoding_that_shows_late(read):
    text = "a,b\n" + "1,plain\n" * 200_000 + "2,Crème brûlée à côté de l'église\n"
    result = read(text.encode("cp1252"), split=1 << 19)
    assert result.columns["b"][-1] == "Crème brûlée à côté de l'église"


def test_damaged_utf8_is_a_bad_line_and_not_another_encoding(read):
    data = CLEAN.encode() + b"3,Ren\xe9,1\n"
    with pytest.raises(FormatError, match="line 4: the line is not valid utf-8"):
        read(data)
    assert read(data, on_bad_lines="skip").columns == ROWS


@pytest.mark.parametrize(
    ("content", "options", "columns"),
    [
        ("1,2\n", {"header": None}, {"val_0": [1], "val_1": [2]}),
        ("1,2\n", {"names": ["a", "b"]}, {"a": [1], "b": [2]}),
        ("x,y\n1,2\n", {"names": ["a", "b"], "header": 0}, {"a": [1], "b": [2]}),
        ("x,y\n\na,b\n1,2\n", {"header": 1}, {"a": [1], "b": [2]}),
        ('"\n\na,b\n1,2\n', {"skiprows": 2}, {"a": [1], "b": [2]}),
        ('a,b\n1,2\n\n"two\nlines"\nend\n\n', {"skipfooter": 2}, {"a": [1], "b": [2]}),
        ("# it's \"\na,b\n#3,4\n1,2# c\n", {"comment": "#"}, {"a": [1], "b": [2]}),
        ("a,b\n'x,y',\"\n", {"quotechar": "'"}, {"a": ["x,y"], "b": ['"']}),
        ('a,b\n"x,y\n', {"quotechar": None}, {"a": ['"x'], "b": ["y"]}),
        ('a,b\n"x\\"y",u\\,v\n', {"escapechar": "\\"}, {"a": ['x"y'], "b": ["u,v"]}),
        ("a,b\n\n1,2\n", {"skip_blank_lines": False}, {"a": [None, 1], "b": [None, 2]}),
        ("a:b\n1:2\n", {"sep": ":"}, {"a": [1], "b": [2]}),
        ("a,b\n,2\n,\n1,\n", {"columns": ["A"]}, {"a": [None, 1]}),
        ("a\n1\n\n3\n\n\n", {}, {"a": [1, None, 3]}),
        ("a\n1\n\n3\n", {"skip_blank_lines": True}, {"a": [1, 3]}),
        ("note\na;b\nc;d\n", {}, {"note": ["a;b", "c;d"]}),
        ('a,b\n5" nail,x\n', {}, {"a": ['5" nail'], "b": ["x"]}),
        (",a,a\n0,1,2\n", {}, {"Unnamed: 0": [0], "a": [1], "a.1": [2]}),
        (",a\nx,y\nz,1\n", {}, {"Unnamed: 0": ["x", "z"], "a": ["y", "1"]}),
        ("# On: Monday\n# By: me\na,b\nx,y\nz,w\n", {}, {"a": ["x", "z"], "b": ["y", "w"]}),
        ("a\r\r\n1\r\r\n2\r\r\n", {}, {"a": [1, 2]}),
        ("a\n1e-05\n2E3\n1.234\n", {}, {"a": [0.00001, 2000.0, 1.234]}),
        ("a,b\n9.50,9.51\n", {"na_values": 9.5}, {"a": [None], "b": [9.51]}),
        ("# On: Monday\na\n1\n", {}, {"a": [1]}),
        ("# of parts\nfew\n3\n", {}, {"# of parts": ["few", "3"]}),
        ("a,b,\nx,y,z\nu,1,w\n", {}, {"a": ["x", "u"], "b": ["y", "1"], "Unnamed: 2": ["z", "w"]}),
        ('"a","b"\n"x", y\n', {}, {"a": ["x"], "b": [" y"]}),
        ("a,b\n", {}, {"a": [], "b": []}),
    ],
)
def test_layouts(read, content, options, columns):
    assert read(content, **options).columns == columns


def test_an_unnamed_last_column_is_kept_once_it_has_a_value(read, small_samples):
    result = read("a,\n" + "1,\n" * 50 + "2,x\n")
    assert result.columns["Unnamed: 1"] == [None] * 50 + ["x"]


def test_stats_say_what_was_inferred(read):
    stats = read("Title\n\n" + CLEAN.replace(",", ";").replace(".", ",") + ";;\n").stats
    assert stats["dialects"] == [{"encoding": "utf-8", "sep": ";", "header_line": 3, "files": 1}]
    assert (stats["blank_rows"], stats["spellings"]["price"]) == (1, ["decimal comma"])
    assert "title" in stats["notes"][0]


def random_table(rng):
    pieces = ["x", "é", ",", '"', "\n", "\r\n", "\r", " ", "1,2\n", '""', "\0", "\ufeff"]
    width = rng.randint(1, 3)
    cell = lambda: "".join(rng.choices(pieces, k=rng.randint(0, 4))) + rng.choice("ab")  # noqa: E731
    return [[cell() for _ in range(width)] for _ in range(rng.randint(4, 8))]


@pytest.mark.parametrize("seed", range(12))
def test_every_split_edge_gives_what_the_csv_module_reads(
    read_path, tmp_path, monkeypatch, small_samples, seed
):
    rng = random.Random(seed)
    rows = random_table(rng)
    escaping = {"escapechar": "\\", "doublequote": False} if seed % 4 == 3 else {}
    text = io.StringIO()
    for row in [[f"c{n}" for n in range(len(rows[0]))], *rows]:
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        line = io.StringIO()
        csv.writer(line, quoting=quoting, **escaping).writerow(row)
        text.write(line.getvalue()[:-2] + rng.choice(["\n", "\r\n", "\r"]))
    path = tmp_path / "t.csv"
    path.write_bytes(text.getvalue().encode())
    _, *expected = csv.reader(io.StringIO(text.getvalue(), newline=""), **escaping)
    assert expected == rows
    options = {
        "sep": ",",
        "header": 0,
        "encoding": "utf-8",
        "escapechar": escaping.get("escapechar"),
    }
    for edge in range(text.getvalue().index("c0") + 12, path.stat().st_size):
        monkeypatch.setattr("io_formats.text.lines.source.Source.edges", lambda *_, at=edge: (at,))
        table = read_path(path, split=1, batch=rng.choice([32, 64, 999]), **options).table
        assert [list(row.values()) for row in table.to_pylist()] == expected, edge


def test_quoted_line_ends_do_not_stop_a_file_from_being_split(read):
    cells = [f'line {n}\n1,"2"\nend' for n in range(50_000)]
    text = io.StringIO()
    csv.writer(text).writerows([["n", "text"], *enumerate(cells)])
    result = read(text.getvalue(), split=50_000)
    assert (result.columns["text"], result.surveys) == (cells, 0)
    assert result.splits > 20


@pytest.mark.parametrize(
    ("tail", "cause"),
    [
        ("1,2,3\n4,5\n", "3 fields where 2 are expected"),
        ("1", "1 field where 2 are expected"),
        ('1,"cut of', "a quote is never closed"),
        ('1,"open\n2,x\n3,"y"\n', "a quote is never closed"),
        ('1,"a"b\n', "a quote is never closed, or text follows"),
    ],
)
@pytest.mark.parametrize("split", [50, 10_000])
def test_a_bad_line_is_named(read, small_samples, tail, cause, split):
    with pytest.raises(FormatError, match=f"f0.csv, line 83: {cause}"):
        read("\na,b\n" + '1,"x\r\ny"\n' * 40 + tail, split=split, batch=64)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("title", ["Sales", "Sales report 2024\nAll shops"])
def test_a_title_and_a_blank_line_over_one_column_of_values(read, title, end):
    result = read(f"{title}\n\namount\n1\nNA\n3\n".replace("\n", end))
    assert result.columns == {"amount": [1, None, 3]}
    assert "title" in result.stats["notes"][0]


@pytest.mark.parametrize(
    "content",
    [
        "Guests\n\nname\nAnn\nBob\n",
        "Sales\namount\n1\n2\n",
        "List of our guests\nname\nAnn\nBob\n",
        "Guests\nname;city\nAnn;Oslo\nBob;Rome\n",
        "Guests;\nname;city\nAnn;Oslo\nBob;Rome\n",
    ],
)
def test_what_may_be_a_title_is_kept_and_pointed_out(read, content):
    result = read(content)
    assert result.table.column_names[0] == content.splitlines()[0].rstrip(";")
    assert "title, give header=1" in result.stats["notes"][0]
    assert read(content, header=1).table.column_names[0] in ("name", "amount")


@pytest.mark.parametrize("sep", ",;\t|")
def test_words_over_fields_of_text_are_not_read_as_one_column(read, sep):
    content = "Our guests\nname,city\nAnn,Oslo\nBob,Rome\n".replace(",", sep)
    with pytest.raises(FormatError, match="title"):
        read(content)
    assert read(content, skiprows=1).columns == {"name": ["Ann", "Bob"], "city": ["Oslo", "Rome"]}


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        ("first name\nAnn\nBob\n", ["Ann", "Bob"]),
        ("x\n\n1\n2\n", [None, 1, 2]),
        ("x\n\nNA\n1\n2\n", [None, None, 1, 2]),
        ("my tags\na;b\nc\nd;e;f\n", ["a;b", "c", "d;e;f"]),
    ],
)
def test_an_ordinary_column_has_no_title(read, content, cells):
    result = read(content)
    assert (result.columns, result.stats["notes"]) == ({content.splitlines()[0]: cells}, [])


def test_rows_wider_than_the_header_do_not_make_it_a_title(read):
    for content in ("a,b\n1,2,3\n4,5,6\n", "a,b\nu,v,w\nx,y,z\n", "x\n1,5\n2,5\n"):
        with pytest.raises(FormatError, match="line 2"):
            read(content)


@pytest.mark.parametrize("count", [30, 400])
def test_bad_lines_go_to_a_file(read, tmp_path, small_samples, count):
    lines = ['1,"two\nlines"', "2,b,extra", "x,c", '3,"a"b', "4,d"] * count
    target = tmp_path / "new" / "bad.csv"
    result = read(
        "n,s\n" + "\n".join(lines), dtype={"n": int}, on_bad_lines=target, split=count * 9
    )
    assert (result.columns["n"], result.stats["bad_lines"]) == ([1, 4] * count, 3 * count)
    with target.open(newline="") as file:
        saved = [(int(row["line"]), row["text"]) for row in csv.DictReader(file)]
    assert saved == [(6 * n + 3 + k, lines[k]) for n in range(count) for k in (1, 2, 3)]
    assert [path.name for path in target.parent.iterdir()] == ["bad.csv"]


def test_a_skipped_line_has_no_say_in_types_and_is_skipped_for_any_columns(read):
    options = {"dtype": {"n": int}, "on_bad_lines": "skip", "columns": ["m"]}
    assert read("n,m\n1,2\nx,y\n", **options).columns == {"m": [2]}


def test_the_bad_lines_file_cannot_be_an_input(read_path, tmp_path):
    (path := tmp_path / "a.csv").write_text("a\n1\n")
    with pytest.raises(ValueError, match="part of the input"):
        read_path(path, on_bad_lines=path)
    assert path.read_text() == "a\n1\n"


@pytest.mark.parametrize("tail", ['1,"' + "x,y\n" * 60_000, "1," + "x" * 240_000])
def test_the_limit_on_a_record_holds_even_when_skipping(read, monkeypatch, tail):
    monkeypatch.setattr(blocks, "MAX_RECORD_BYTES", 100_000)
    with pytest.raises(FormatError, match=r"line 4: .*longer than the limit"):
        read("a,b\n1,2\n1,2\n" + tail, on_bad_lines="skip", batch=20_000)


def test_the_limit_on_columns(read):
    with pytest.raises(FormatError, match="line 1: there are more columns than the limit"):
        read(",".join(f"c{n}" for n in range(50_001)))


def test_a_file_of_another_kind(read):
    with pytest.raises(FormatError, match=r"must end in \.gz"):
        read(gzip.compress(b"a\n1\n"))
    with pytest.raises(FormatError, match="not text"):
        read(random.Random(0).randbytes(5000))


@pytest.mark.parametrize(
    "options",
    [
        {"sep": "::"},
        {"sep": '"'},
        {"decimal": "x"},
        {"encoding": "utf-9"},
        {"dtype": {"a": "intt"}},
        {"date_format": "%Q"},
        {"on_bad_lines": "warn"},
        {"names": ["a", "a"]},
        {"names": [0, 1]},
        {"skiprows": -1},
        {"skiprows": [1, 2]},
    ],
    ids=str,
)
def test_a_senseless_option_is_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        io_formats.make_input_format("csv", **options)
