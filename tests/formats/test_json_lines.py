"""JSON Lines, against the `json` module."""

import bz2
import gzip
import json
import lzma
import pickle

import numpy as np
import pyarrow as pa
import pytest

import fastread
from fastread.cli import main
from fastread.store import cache_folder

ROWS = [
    {"id": 1, "text": "é\u2028😀", "score": 1, "tokens": [1, 2], "meta": {"ok": True}, "any": 1},
    {"id": 2**60, "text": None, "score": 0.5, "tokens": None, "meta": None, "any": "2020-01-01"},
    {"id": 3, "tokens": [], "meta": {"ok": False, "tags": ["a"]}, "any": [{"a": 2**70}]},
]
TEXT = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS).encode()


def plain(batch):
    if isinstance(batch, dict):
        return {name: plain(column) for name, column in batch.items()}
    return [row.tolist() for row in batch] if isinstance(batch, fastread.Ragged) else batch.tolist()


def opened(path, data, name=None):
    path.write_bytes(data)
    return fastread.open(path, name)


@pytest.mark.parametrize(
    "saved",
    [
        bytes,
        bytes.rstrip,
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: b"\xef\xbb\xbf\r\n" + text.replace(b"\n", b"\n \n\n"),
        lambda text: gzip.compress(text[:50]) + gzip.compress(text[50:]),
        bz2.compress,
        lzma.compress,
        lambda text: b"".join(pa.compress(half, "zstd", True) for half in (text[:50], text[50:])),
    ],
)
def test_it_reads_alike_however_it_was_saved(tmp_path, saved):
    table = pickle.loads(pickle.dumps(opened(tmp_path / "x", saved(TEXT))))
    assert plain(table.take([2, 0, 1])) == {
        "id": [3, 1, 2**60],
        "text": [None, ROWS[0]["text"], None],
        "score": [None, 1.0, 0.5],
        "tokens": [[], [1, 2], []],
        "meta": {"ok": [False, True, None], "tags": [["a"], None, None]},
        "any": [[{"a": 2**70}], 1, "2020-01-01"],
    }


def test_a_kind_follows_from_every_line_of_every_shard(tmp_path):
    (tmp_path / "0").write_text(f'{{"a": 1, "b": 1, "c": 0.5, "pad": "{"x" * 999}"}}\n' * 1200)
    (tmp_path / "1").write_text(f'{{"a": 1.5, "c": {2**53 + 1}, "late": 7}}\n')
    batch = fastread.open(tmp_path / "*", ["a", "b", "c", "late"]).take([0])
    kinds = [(column.dtype, np.ma.isMaskedArray(column)) for column in batch.values()]
    assert kinds == [("f8", False), ("i8", True), ("O", False), ("i8", True)]


def test_an_object_with_endless_keys_is_one_column(tmp_path):
    text = "".join(f'{{"counts": {{"word{n}": 1}}}}\n' for n in range(300))
    assert opened(tmp_path / "x", text.encode(), "counts")[7] == {"word7": 1}


@pytest.mark.parametrize("broken", [b'{"id": 4', b"[4]", b'{"id": "\xff"}', b"[" * 100_000])
def test_a_broken_line_is_named(tmp_path, broken):
    with pytest.raises(fastread.CorruptDataError, match=r"x\.jsonl.*line 5 is not"):
        opened(tmp_path / "x.jsonl", TEXT + b"\n" + broken + b"\n" + TEXT)


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (json.dumps(ROWS).encode(), "a JSON array"),
        (json.dumps(ROWS[0], indent=2).encode(), "one whole object on each line"),
        (TEXT.replace(b"\n", b"\r"), "carriage return alone"),
        (TEXT.decode().encode("utf-16"), "save it as UTF-8"),
        (lzma.compress(b"plain words"), "not JSON Lines"),
        (lzma.compress(TEXT)[:-20], "cut short"),
        (pa.compress(TEXT, "zstd", True)[:-20], "cut short"),
    ],
)
def test_what_is_not_json_lines_is_explained(tmp_path, data, advice):
    with pytest.raises((ValueError, fastread.CorruptDataError), match=advice):
        opened(tmp_path / "x", data)


def test_lines_are_indexed_once_and_read_once_for_all_columns(tmp_path):
    path = tmp_path / "x"
    opened(path, TEXT)
    (entry,) = (each.path for each in cache_folder.entries() if each.source == str(path))
    built = entry.stat().st_mtime_ns
    table = fastread.open(path)
    table.take([0])
    assert table.stats().bytes_requested == TEXT.index(b"\n") + 1
    assert entry.stat().st_mtime_ns == built


def test_inspect_says_what_a_row_costs(tmp_path, capsys):
    (tmp_path / "x").write_bytes(TEXT)
    main(["inspect", str(tmp_path / "x"), "--json"])
    report = json.loads(capsys.readouterr().out)
    assert report["arrays"][0]["row_cost_bytes"] == round(len(TEXT) / 3)
    assert report["notes"] == ["Reading any column parses its whole line."]


@pytest.mark.parametrize(
    ("suffix", "saved"), [("json", bytes), ("jsonl.gz", gzip.compress), ("jsonl.xz", lzma.compress)]
)
def test_shards_may_have_no_rows(tmp_path, suffix, saved):
    for number, text in enumerate([b"", TEXT, b"", TEXT]):
        (tmp_path / f"part-{number}.{suffix}").write_bytes(saved(text))
    assert fastread.open(tmp_path / "part-*", "id")[2:5].tolist() == [3, 1, 2**60]
    with pytest.raises(ValueError, match=f"part-0.{suffix} is empty"):
        fastread.open(tmp_path / f"part-0.{suffix}")


def test_a_file_of_notes_among_the_shards_warns(tmp_path):
    (tmp_path / "about.json").write_text('{"rows": 3}')
    (tmp_path / "part-0.json").write_bytes(TEXT)
    with pytest.warns(fastread.DataWarning, match=r"about\.json has no key in common"):
        assert fastread.open(tmp_path / "*.json", "id")[:2].tolist() == [None, 1]


def test_the_allocator_supplies_columns_but_no_lines(tmp_path):
    asked = []

    def allocator(shape, dtype):
        asked.append((shape, dtype))
        return np.empty(shape, dtype)

    table = opened(tmp_path / "x.jsonl", TEXT, ["id", "tokens"])
    list(fastread.Loader(table, 3, shuffle=False, allocator=allocator))
    assert asked == [((3,), np.int64), ((2,), np.int64)]
