import json
import random
from datetime import date
from decimal import Decimal
from functools import partial

import pyarrow as pa
import pytest

from io_formats import FormatError, SchemaError

ROWS = [
    {"n": 1, "s": 'a "],\\', "d": "2021-01-01", "l": [1.5], "o": {"x": True}},
    {"n": None, "s": "", "d": None, "l": [], "o": None},
    {"n": 2**60, "s": "é\n", "d": "x", "l": None, "o": {"x": None}},
] * 5


@pytest.fixture
def read_json(read):
    return partial(read, suffix=".json")


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    "content",
    [
        lines(ROWS),
        lines(ROWS).replace("\n", "\r\n \n").rstrip(),
        lines(ROWS).replace("\n", "\r"),
        lines(ROWS).encode("utf-8-sig"),
        lines(ROWS).encode("utf-16"),
        json.dumps(ROWS),
        "\n " + json.dumps(ROWS, indent=2, ensure_ascii=False) + "\n",
        "\n".join(json.dumps(row, indent=1) for row in ROWS),
    ],
    ids=range(8),
)
@pytest.mark.parametrize("batch", [40, 1 << 20])
def test_every_form_gives_the_same_rows(read_json, small_samples, content, batch):
    assert read_json(content, split=100, batch=batch).table.to_pylist() == ROWS


@pytest.mark.parametrize(
    ("content", "options", "columns"),
    [
        ('[1,"a"]\n[2,null]\n', {}, {"val_0": [1, 2], "val_1": ["a", None]}),
        ('[[1,"a"],[2,"b"]]', {"names": ["n", "s"]}, {"n": [1, 2], "s": ["a", "b"]}),
        ("[1, 2, 3]", {}, {"val": [1, 2, 3]}),
        ("[]", {"dtype": {"a": int}}, {"a": []}),
        ('{"a":1}\n{}\n{"b":NaN}\n', {}, {"a": [1, None, None], "b": [None] * 3}),
        ('null\n{"a":1}\n', {}, {"a": [None, 1]}),
        ('{"a":1,"b":2}', {"columns": ["b"]}, {"b": [2]}),
        ('{"d":"2021-04-03"}', {"dtype": {"d": "date"}}, {"d": [date(2021, 4, 3)]}),
        ('{"p":0.10}', {"dtype": {"p": "decimal(4, 2)"}}, {"p": [Decimal("0.10")]}),
        ('{"o":{"k":1.50}}', {"dtype": {"o": str}}, {"o": ['{"k":1.50}']}),
        ('{"o":{"k":1}}', {"dtype": {"o": pa.map_(pa.string(), pa.int8())}}, {"o": [[("k", 1)]]}),
    ],
)
def test_rows_and_options(read_json, content, options, columns):
    assert read_json(content, **options).columns == columns


@pytest.mark.parametrize(
    ("usual", "last", "first", "value"),
    [
        ("1", "1.5", 1.0, 1.5),
        ("1", '"x"', "1", "x"),
        ("1", "null", 1, None),
        ("null", "1", None, 1),
        ("1", "12345678901234567890", "1", "12345678901234567890"),
        ("1.50", "9007199254740993", "1.50", "9007199254740993"),
        ("9007199254740993", "1.5", "9007199254740993", "1.5"),
        ("[0.5]", "[9007199254740993]", ["0.5"], ["9007199254740993"]),
        ("1.5", "1e999", "1.5", "1e999"),
        ("[]", "[1]", [], [1]),
        ('{"x":1}', '{"y":true}', {"x": 1, "y": None}, {"x": None, "y": True}),
        ("[1]", '{"x":1}', "[1]", '{"x":1}'),
    ],
)
def test_the_last_value_decides(read_json, small_samples, usual, last, first, value):
    result = read_json(f'{{"a":{usual}}}\n' * 50 + f'{{"a":{last}}}\n', split=150, batch=100)
    surveys = 0 if value is None else 1
    assert (result.columns["a"], result.surveys) == ([first] * 50 + [value], surveys)


def test_a_stray_value_is_named(read_json, small_samples):
    result = read_json('{"a":1}\n' * 50 + '{"a":"n/a"}\n{"a":2}\n', split=90)
    stray = result.stats["stray_cells"]["a"]
    assert (stray["line"], stray["text"]) == (51, "n/a")


def test_a_key_that_comes_late(read_json, small_samples):
    content = '{"a":1}\n' * 50 + '{"late":2}\n'
    assert read_json(content).columns == {"a": [1] * 50 + [None], "late": [None] * 50 + [2]}
    assert read_json(content, columns=["late"]).columns == {"late": [None] * 50 + [2]}
    with pytest.raises(SchemaError, match="no column 'never'"):
        read_json(content, columns=["never"])


def test_files_unite_by_name(read_json):
    result = read_json('{"a":1}', '[{"A":2.5,"b":"x"}]', "")
    assert result.columns == {"a": [1, 2.5], "b": [None, "x"]}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"a":', "it is not JSON"),
        ('{"a":1}{"a":2}', "it is not JSON"),
        ('{"a":1,"a":2}', "an object has the key 'a' twice"),
        ("[1]", "an array where an object is expected"),
        ('{"a":"x"}', "\"x\" in column 'a' is not int64"),
        ('{"s":"\\udc00"}', "half of a character"),
        ('{"s":' + "[" * 100 + "]" * 100 + "}", "nested more than the limit"),
        ('{"s":' + "[" * 100_000, "nested more than the limit"),
    ],
    ids=range(8),
)
def test_bad_lines(read_json, small_samples, tmp_path, line, cause):
    content = '{"a":1,"s":"x"}\n' * 20 + line + '\n{"a":2}\n'
    options = {"dtype": {"a": int}, "split": max(100, len(line) // 3)}
    with pytest.raises(FormatError, match=f"f0.json, line 21: .*{cause}"):
        read_json(content, **options)
    target = tmp_path / "bad.jsonl"
    assert read_json(content, on_bad_lines=target, **options).columns["a"] == [1] * 20 + [2]
    saved = json.loads(target.read_text())
    assert (saved["line"], saved["text"]) == (21, line)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[\n{"a":1},\n{"a":2}', "line 3: the file is cut off"),
        ('[\n{"a":1},\n{"a":}\n]', "line 3: it is not JSON"),
        ('[\n{"a":1}\n]\n[', "line 4: more text follows"),
        (lines({f"k{n}": 1} for n in range(6000)), "different keys"),
    ],
    ids=range(4),
)
def test_what_cannot_be_skipped(read_json, content, message):
    with pytest.raises(FormatError, match=message):
        read_json(content, on_bad_lines="skip")


def test_text_is_one_row_a_line_at_every_split_size(read, small_samples):
    rng = random.Random(0)
    rows = [rng.choice(["é", " a, b ", '"', "007", "\x0b\u2028", "\t"]) for _ in range(40)]
    content = "\n\n" + "".join(row + rng.choice(["\n", "\r\n", "\r"]) for row in rows) + "end"
    for split in range(1, 40):
        result = read(content, suffix=".txt", split=split, batch=32)
        assert result.columns == {"val": ["", "", *rows, "end"]}


def test_text_encodings(read):
    assert read("Привет\n".encode("utf-16"), suffix=".log").columns == {"val": ["Привет"]}
    assert read("Привет".encode("cp866"), suffix=".log", encoding="cp866").columns["val"] == [
        "Привет"
    ]
    with pytest.raises(FormatError, match="line 2: the line is not valid utf-8"):
        read(b"a\n\xff\n", suffix=".txt", encoding="utf-8")


def test_hive_text(read):
    result = read('1\x01"a\x01\\N\n\\N\x01\x012.5\n', format="hive_text")
    assert result.columns == {"val_0": [1, None], "val_1": ['"a', ""], "val_2": [None, 2.5]}


def test_sparse_keys_keep_their_rows(read):
    kinds = [7, "text", [1, None], {"a": 1.5}, True]
    rows = [{f"k{n % 600}": kinds[n % 5], "none": None} for n in range(700)]
    result = read("".join(json.dumps(row) + "\n" for row in rows), suffix=".jsonl")
    for name, cells in result.columns.items():
        assert cells == [row.get(name) for row in rows]
    assert result.table.num_columns == 601
