"""Opening waits for few requests in a row, and builds each index once."""

import json
import random
from pathlib import Path

import h5py
import numpy as np
import pytest
import tfrecord_writer

import fastread
from fastread.cli import main
from fastread.cli.bench import disk, timing
from fastread.runtime import progress
from fastread.store import read_ahead, transport
from fastread.store.paths import blob_at, expand

ROWS = np.random.default_rng(0).integers(0, 256, (9000, 1000), "u1")
INDEXES = {
    "B-tree": ("earliest", ROWS.shape),
    "fixed array": ("latest", ROWS.shape),
    "extensible array": ("latest", (None, 1000)),
    "version 2 B-tree": ("latest", (None, None)),
}


@pytest.fixture
def waits(monkeypatch):
    """The ranges of each call that waited for the network."""
    calls, read = [], transport.read_ranges
    monkeypatch.setattr(transport, "read_ranges", lambda *a: calls.append(a[1]) or read(*a))
    return calls


def write_chunked(path, rows, index="B-tree", **options):
    version, limits = INDEXES[index]
    with h5py.File(path, "w", libver=(version, "latest"), **options) as file:
        file.create_dataset("x", data=rows, chunks=(1, 1000), maxshape=limits, fletcher32=True)
        file["late"] = rows[:, 0]


@pytest.mark.parametrize("index", INDEXES)
def test_a_chunk_index_comes_by_levels_and_is_kept(web, waits, index):
    write_chunked("a.h5", ROWS, index, userblock_size=512)
    assert np.array_equal(fastread.open(f"{web.url}/a.h5", "x")[::50], ROWS[::50])
    assert len(waits) <= 9
    web.server.requests.clear()
    source = fastread.open(f"{web.url}/a.h5", "x")
    assert len(web.server.requests) <= 8
    assert np.array_equal(source[::50], ROWS[::50])


def test_a_kept_index_is_of_one_version(web):
    for rows in ROWS[:200], ROWS[200:500]:
        write_chunked("a.h5", rows)
        assert np.array_equal(fastread.open(f"{web.url}/a.h5", "x"), rows)


def test_no_cache_folder_is_needed(web, monkeypatch):
    write_chunked("a.h5", ROWS[:200])
    monkeypatch.setenv("FASTREAD_CACHE_DIR", str(web.folder / "a.h5" / "cache"))
    assert np.array_equal(fastread.open(f"{web.url}/a.h5", "x"), ROWS[:200])


def test_shards_are_fetched_at_once_and_not_under_h5pys_lock(web, monkeypatch):
    for number in range(12):
        write_chunked(f"{number}.h5", ROWS[300 * number :][:300])
    under_lock, read = [], transport.read_ranges

    def watched(*arguments):
        under_lock.append(h5py._objects.phil._is_owned())
        return read(*arguments)

    monkeypatch.setattr(transport, "read_ranges", watched)
    web.server.delay = 0.1
    table = fastread.open(f"{web.url}/*.h5", ["x", "late"])
    assert web.server.most_waiting >= 12
    assert sum(under_lock) <= 2 < len(under_lock)  # the self-check's
    assert np.array_equal(table["x"][::100], ROWS[:3600:100])


def test_one_listing_gives_all_sizes_and_versions(gcs):
    for number in range(20):
        ROWS[number].tofile(f"{number}.bin")
    source = fastread.open_raw(f"{gcs.url}/*.bin", "u1", 1000, storage_options=gcs.options)
    assert len(gcs.server.requests) == 1
    assert np.array_equal(source, ROWS[:20])


def test_a_tfrecord_shard_is_scanned_once_with_progress(web, waits, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    Path("a.tfrecord").write_bytes(tfrecord_writer.framed([bytes(1000)]) * 9000)
    assert len(fastread.open_tfrecord(f"{web.url}/a.tfrecord")) == 9000
    assert "indexing TFRecord files" in capsys.readouterr().err
    assert sum(size for ranges in waits for _, size in ranges) < 1.1 * 9000 * 1016
    web.server.requests.clear()
    assert len(fastread.open_tfrecord(f"{web.url}/a.tfrecord")) == 9000
    assert len(web.server.requests) == 1


def test_small_reads_are_fetched_ahead(web, waits):
    ROWS.tofile("a.bin")
    blob, content = blob_at(*expand(f"{web.url}/a.bin")), ROWS.tobytes()
    assert all(blob.read(at, 512) == content[at : at + 512] for at in range(0, blob.size, 10_000))
    assert len(waits) <= 10
    waits.clear()
    member = blob_at(*expand(f"{web.url}/a.bin")).range(1000, 8_000_000, "member")
    pieces = member.read_ranges([(7_999_998, 9), (0, 0), (3_000_000, 5), (9_000_000, 1)])
    assert pieces == [content[8_000_998:8_001_000], b"", content[3_001_000:3_001_005], b""]
    assert len(waits) == 1


def test_what_is_kept_is_right_and_bounded(monkeypatch):
    monkeypatch.setattr(read_ahead, "_BUDGET_BYTES", 2000)
    chance = random.Random(0)
    content = chance.randbytes(3000)
    kept, hits = read_ahead.ReadAhead(len(content)), 0
    for _ in range(3000):
        start, offset = chance.randrange(2600), chance.randrange(2600)
        kept.put(start, piece := content[start : start + chance.randrange(400)])
        assert kept.get(start, len(piece)) == piece
        assert kept.get(offset, 30) in (None, content[offset : offset + 30])
        hits += bool(kept.get(offset, 30))
    assert hits > 300
    assert sum(map(len, read_ahead._kept.values())) == read_ahead._kept_bytes <= 2000


def test_the_commands(s3, capsys, monkeypatch):
    monkeypatch.setattr(timing, "_SECONDS", 0.005)
    monkeypatch.setattr(disk, "_PROBE_SECONDS", 0.005)
    for number in range(2):
        write_chunked(f"{number}.h5", ROWS[:100])
    s3.upload()

    def report(*arguments):
        assert main([*arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    options = "--storage-options", json.dumps(s3.options)
    assert report("inspect", s3.url, "x", *options)["arrays"][0]["shape"] == [200, 1000]
    timed = report("bench", f"{s3.url}/*.h5", "x", "--batch-size", "4", *options)
    paths = {each["state"]: each["io_path"] for each in timed["timings"] if each["io_path"]}
    assert (timed["storage"]["filesystem"], paths["cold"]) == ("s3", "http")
    assert paths["warm"] == "disk_cache"

    kinds = {entry["kind"] for entry in report("cache")["entries"]}
    assert kinds == {"hdf5-index", "remote bytes"}
    cleared = report("cache", "--clear")
    assert (cleared["entries"], cleared["freed_bytes"] > 100_000) == ([], True)
