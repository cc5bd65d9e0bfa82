"""Remote bytes that are kept on the disk."""

import os
import pickle
import time
import zlib

import numpy as np
import pytest
from http_server import with_headers
from served import as_hdf5, as_npy, open_url, output_of, random_rows, serve_rows, start_python

import fastread
from fastread.store import disk_cache

AMPLE = 10**8
ARRAY = random_rows(400, 4800)

READ_ALL = """
    import sys, zlib, fastread
    source = fastread.open(sys.argv[1])
    print(zlib.crc32(source[:]), source.stats().requests)
"""


def run_epoch(source, array, seed=0):
    """Returns the requests that it took."""
    before = source.stats().requests
    for rows in np.array_split(np.random.default_rng(seed).permutation(len(array)), 20):
        np.testing.assert_array_equal(source.take(rows), array[rows])
    return source.stats().requests - before


def segments():
    return sorted(disk_cache.folder().glob("*.segment"))


def bytes_kept():
    return sum(path.stat().st_size for path in segments())


@pytest.mark.parametrize(
    ("array", "options"),
    [
        (ARRAY, {}),
        (ARRAY, {"chunks": (1, 4800), "compression": "gzip"}),
        (random_rows(20, 150_000), {}),
        (random_rows(20, 150_000), {"chunks": (1, 150_000), "compression": "gzip"}),
    ],
)
def test_the_first_epoch_fetches_little_more_than_it_needs_and_the_second_nothing(
    server, array, options
):
    url = server.put("x.h5", as_hdf5(array, **options))
    source = open_url(server, url, AMPLE)
    assert run_epoch(source, array) > 0
    assert source.stats().bytes_fetched < 1.4 * array.nbytes
    assert run_epoch(source, array, seed=1) == 0
    again = open_url(server, url, AMPLE)
    assert run_epoch(again, array, seed=2) == 0
    assert list(again.stats().reads_by_path) == ["disk_cache"]
    assert not server.requests


@pytest.mark.parametrize("options", [{}, {"chunks": (1, 4800), "compression": "gzip"}])
def test_preload_fills_it_in_large_reads_and_only_once(server, options):
    source = open_url(server, server.put("x.h5", as_hdf5(ARRAY, **options)), AMPLE)
    source.preload()
    assert 1 <= len(server.requests) <= 3
    server.requests.clear()
    source.preload()
    assert run_epoch(source, ARRAY) == 0
    assert not server.requests


@pytest.mark.parametrize("budget", [0, 600_000])
def test_preload_fetches_no_more_than_can_be_kept(server, budget):
    _, source = serve_rows(server, 200, disk_cache_bytes=budget)
    source.preload()
    assert source.stats().bytes_fetched <= budget


def test_the_budget_comes_from_the_engine_or_the_environment(server, monkeypatch):
    url = server.put("x.npy", as_npy(ARRAY))
    monkeypatch.setenv("FASTREAD_DISK_CACHE_BYTES", "0")
    assert fastread.Engine().disk_cache_bytes == 0
    fastread.open(url, engine=fastread.Engine())[:]
    assert not disk_cache.folder().exists()
    assert pickle.loads(pickle.dumps(fastread.Engine(disk_cache_bytes=1e6))).disk_cache_bytes == 1e6
    with pytest.raises(ValueError, match="disk_cache_bytes must be at least 0"):
        fastread.Engine(disk_cache_bytes=-1)
    monkeypatch.delenv("FASTREAD_DISK_CACHE_BYTES")
    fastread.open(url, engine=fastread.Engine())[:]
    assert segments()


def test_data_beyond_the_budget_keeps_a_part_and_newer_data_displaces_it(server):
    budget = ARRAY.nbytes // 2
    source = open_url(server, server.put("old.npy", as_npy(ARRAY)), budget)
    first, kept = run_epoch(source, ARRAY), segments()
    assert 0 < run_epoch(source, ARRAY, seed=1) < 0.8 * first
    assert segments() == kept
    assert budget / 2 < bytes_kept() <= budget

    time.sleep(0.02)  # a tick of the clock of files
    newer = open_url(server, server.put("new.npy", as_npy(ARRAY[:100])), budget)
    run_epoch(newer, ARRAY[:100])
    assert run_epoch(newer, ARRAY[:100], seed=1) == 0
    run_epoch(source, ARRAY)
    assert bytes_kept() <= budget


def test_another_version_or_an_unknown_one_is_not_served_from_it(server):
    for fault in with_headers(), with_headers(ETag=None, Last_Modified=None):
        server.always = fault
        for array in ARRAY, np.concatenate([ARRAY[:200], ~ARRAY[200:]]):
            source = open_url(server, server.put("x.npy", as_npy(array)), AMPLE)
            np.testing.assert_array_equal(source[:], array)


def flip_bits(content):
    damaged = np.frombuffer(content, np.uint8).copy()
    damaged[3000::5000] ^= 1
    return damaged.tobytes()


@pytest.mark.parametrize("row_bytes", [4800, 150_000])
@pytest.mark.parametrize(
    "damage", [flip_bits, lambda content: content[: len(content) // 2], lambda content: b""]
)
def test_damage_is_noticed_and_mended(server, damage, row_bytes):
    array, source = serve_rows(server, 10**6 // row_bytes, row_bytes, AMPLE)
    source.preload()
    assert run_epoch(source, array) == 0
    for path in disk_cache.folder().iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert run_epoch(source, array) > 0
    assert run_epoch(source, array) == 0


def test_a_file_in_the_place_of_another_is_not_believed(server):
    array, source = serve_rows(server, disk_cache_bytes=AMPLE)
    source.preload()
    first, second, *_ = segments()
    second.write_bytes(first.read_bytes())
    assert run_epoch(source, array) > 0


def test_it_can_be_listed_and_cleared_while_in_use(server):
    array, source = serve_rows(server, disk_cache_bytes=AMPLE)
    source.preload()
    (entry,) = disk_cache.entries()
    assert entry.source == f"{server.origin}/x.npy"
    assert disk_cache.clear() > 0
    assert disk_cache.entries() == os.listdir(disk_cache.folder()) == []
    assert run_epoch(source, array) > 0
    assert run_epoch(source, array) == 0


def test_a_folder_that_cannot_be_made_only_turns_it_off(server, cache_folder):
    disk_cache.folder().write_text("a file is in the way")
    array, source = serve_rows(server, disk_cache_bytes=AMPLE)
    assert run_epoch(source, array) > 0


def test_writes_that_fail_only_turn_it_off(server):
    limit = "    import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))"
    url = server.put("x.npy", as_npy(ARRAY))
    checksum, _ = output_of(start_python(limit + READ_ALL, url)).split()
    assert (int(checksum), segments()) == (zlib.crc32(ARRAY), [])


def test_processes_share_the_bytes_and_the_budget_and_may_be_killed(server, monkeypatch):
    forever = """
        import sys, fastread
        source = fastread.open(sys.argv[1])
        for row in range(10**5):
            source.take([row * 7 % len(source)])
            print(flush=True)
    """
    budget = int(1.5 * ARRAY.nbytes)
    monkeypatch.setenv("FASTREAD_DISK_CACHE_BYTES", str(budget))
    urls = [server.put(f"{key}.npy", as_npy(ARRAY)) for key in "ab"]
    processes = [start_python(forever, url) for url in urls]
    for process in processes:
        for _ in range(100):
            process.stdout.readline()
    for process in processes:
        process.kill()
        process.communicate()
    assert ARRAY.nbytes < bytes_kept() <= budget

    time.sleep(0.02)
    run_epoch(open_url(server, urls[0], budget), ARRAY)
    assert output_of(start_python(READ_ALL, urls[0])) == f"{zlib.crc32(ARRAY)} 0"
    assert bytes_kept() <= budget
