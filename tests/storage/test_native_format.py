import datetime
import decimal
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import framemr as fm
from io_formats.conformance import check_format
from tests.storage.places import frame, ids, only_local, output

VERSION_1 = Path(__file__).with_name("native_version_1")
KEYS = pa.table({"user": ["a", None, "c"]})
VALUES = pa.table(
    {
        "id": [2**53 + 1, None, 3],
        "at": pa.array([0, 1, None], pa.timestamp("us", "Asia/Tokyo")),
        "price": [decimal.Decimal("1.50"), None, decimal.Decimal("-0.25")],
        "tags": [["x"], [], None],
        "when": [{"day": datetime.date(2024, 2, 29)}, None, {"day": None}],
        "kind": pa.array(["p", "q", "p"]).dictionary_encode(),
    }
)


def test_a_stored_folder_of_version_1_is_read_and_appended_to(tmp_path):
    shutil.copytree(VERSION_1, tmp_path / "out")
    expected = [k | v for k, v in zip(KEYS.to_pylist(), VALUES.to_pylist(), strict=True)]
    assert list(fm.from_dfs(VERSION_1).key) == ["user"]
    assert fm.mapreduce(VERSION_1).to_arrow().to_pylist() == expected
    appended = fm.mapreduce(VERSION_1, tmp_path / "out", mode="append")
    assert appended.to_arrow().to_pylist() == expected * 2


@only_local
@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_parts_are_plain_arrow_files(place, compression):
    check_format(output("native", compression=compression), place / "rules")
    fm.to_dfs(VALUES, place / "out.arrow", output("native", compression=compression))
    assert pa.ipc.open_file(place / "out.arrow").read_all().to_pylist() == VALUES.to_pylist()


def test_arrow_files_of_other_programs_are_read(tmp_path):
    frame([1, 2]).to_feather(tmp_path / "theirs.arrow")
    assert ids(tmp_path) == [1, 2]


@pytest.fixture
def parts(place):
    fm.to_dfs(frame([1, 2, 3]), place / "out", output("native", max_rows_per_file=1))
    return place.parts()


def test_a_missing_cut_or_altered_part_is_named(place, parts):
    sound = place.read(parts[1])
    at = sound.index((2).to_bytes(8, "little") + b"\0")
    altered = sound[:at] + b"\7" + sound[at + 1 :]
    for content in (None, sound[:-1], b"", altered, place.read(parts[0])):
        place.remove(parts[1]) if content is None else place.write(parts[1], content)
        with pytest.raises(fm.FormatError, match=parts[1]):
            fm.from_dfs(place / "out")


@only_local
def test_altered_bytes_and_cuts_never_give_other_rows(place, parts):
    sound = place.read(parts[1])
    places = range(0, len(sound), 3)
    flipped = (sound[:n] + bytes([sound[n] ^ 1]) + sound[n + 1 :] for n in places)
    noticed = 0
    for content in (*flipped, *(sound[:n] for n in range(0, len(sound), 16))):
        place.write(parts[1], content)
        try:
            assert ids(place / "out") == [1, 2, 3]
        except fm.FormatError:
            noticed += 1
    assert noticed > len(places)


@only_local
def test_a_stray_part_or_a_lost_manifest_is_an_error_and_a_glob_the_way_round(place, parts):
    place.write("out/copy.arrow", place.read(parts[0]))
    with pytest.raises(fm.FormatError, match=r"copy\.arrow is not in"):
        fm.from_dfs(place / "out")
    place.write("out/_manifest.json", b"{")
    with pytest.raises(fm.FormatError, match=r"_manifest\.json is damaged"):
        fm.from_dfs(place / "out")
    place.remove("out/_manifest.json")
    with pytest.raises(fm.FormatError, match=r"_manifest\.json is missing"):
        fm.from_dfs(place / "out")
    assert ids(place / "out/*.arrow") == [1, 1, 2, 3]


@only_local
def test_an_append_does_not_hide_damage(place, parts):
    place.remove(parts[0])
    fm.to_dfs(frame([4]), place / "out", mode="append")
    with pytest.raises(fm.FormatError, match="is missing"):
        fm.from_dfs(place / "out")


@only_local
def test_an_append_does_not_hide_a_lost_manifest(place, parts):
    place.remove(parts[0])
    place.remove("out/_manifest.json")
    with pytest.raises(fm.FormatError, match="is missing"):
        fm.to_dfs(frame([4]), place / "out", mode="append")


@only_local
def test_a_missing_partition_is_noticed(place):
    fm.to_dfs(frame([1, 2], ["a", "b"]), place / "out", output("native", partition_by="day"))
    assert ids(place / "out/day=b") == [2]
    shutil.rmtree(place / "out/day=a")
    with pytest.raises(fm.FormatError, match=r"day=a.* is missing"):
        fm.from_dfs(place / "out")


@only_local
def test_a_newer_version_asks_for_an_upgrade(place, parts):
    manifest = json.loads(place.read("out/_manifest.json"))
    place.write("out/_manifest.json", json.dumps(manifest | {"version": 2}).encode())
    with pytest.raises(fm.FormatError, match=r"version 2.*Upgrade"):
        fm.from_dfs(place / "out")


def test_a_large_part_is_split_and_read_in_order():
    rows = pa.table({"id": np.arange(2_500_000)})
    dataset = fm.to_dfs(rows)
    assert len(fm.dfs.ls(dataset)) <= 2
    with fm.options(memory_limit="16MB"):
        assert fm.mapreduce(dataset).to_arrow().equals(rows)
