"""Coalescing, decoding and eviction, proved by counting."""

import os

import numpy as np
import pytest
from arrays import assert_same, random_array, store

import fastread

ROW_BYTES = 8192
VALUES = random_array((256, ROW_BYTES), "u1")
CHUNK_BYTES = 8 * ROW_BYTES
GZIP = {"chunks": (8, ROW_BYTES), "compression": "gzip"}


@pytest.fixture
def sorting_engine(io):
    if io in ("auto", "mmap"):
        pytest.skip("a copy from a mapping does not sort")
    return fastread.Engine(io=io)


def test_neighbours_merge_and_duplicates_are_read_once(tmp_path, sorting_engine):
    source = store(tmp_path, VALUES, sorting_engine)
    rows = [12, 10, 200, 11, 10, 13, 200]
    assert_same(source.take(rows), VALUES[rows])
    stats = source.stats()
    assert (stats.rows, stats.bytes_requested) == (7, 7 * ROW_BYTES)
    assert (stats.reads, stats.bytes_read) == (2, 5 * ROW_BYTES)
    assert stats.reads_by_path == {sorting_engine.io: 2}


def test_a_huge_read_is_split_and_its_duplicate_dropped(tmp_path, sorting_engine):
    source = store(tmp_path, VALUES.reshape(1, -1), sorting_engine)
    source.take([0, 0])
    assert (source.stats().reads, source.stats().bytes_read) == (2, VALUES.nbytes)


def test_unfiltered_chunks_are_read_in_part(tmp_path, io):
    source = store(tmp_path, VALUES, fastread.Engine(io=io), chunks=(128, ROW_BYTES))
    source.take([3, 100, 250])
    source[[5, 70], 16:48]
    assert source.stats().bytes_read == 3 * ROW_BYTES + 2 * 32
    assert source.stats().chunks_decoded == 0


def test_each_chunk_is_decoded_once_a_batch(tmp_path, io):
    source = store(tmp_path, VALUES, fastread.Engine(cache_bytes=0, io=io), **GZIP)
    for batches in (1, 2):
        source.take([0, 255, 7, 1, 250, 0])
        assert source.stats().chunks_decoded == 2 * batches
    assert source.stats().cache_hits == 0


def test_views_decode_only_the_chunks_that_they_need(tmp_path):
    engine = fastread.Engine(cache_bytes=0)
    source = store(tmp_path, VALUES, engine, chunks=(64, 1024), compression="gzip")
    for read, chunks in [
        (lambda: source[[0], ::4096], 2),
        (lambda: source.T.take([5]), 4),
        (lambda: source.reshape(256, 8, 1024)[9, 3], 1),
        (lambda: source.patches((2, 2)).take([63 * 8191 + 1023]), 4),
    ]:
        before = source.stats().chunks_decoded
        read()
        assert source.stats().chunks_decoded - before == chunks


def test_the_least_recently_used_chunk_is_evicted(tmp_path):
    source = store(tmp_path, VALUES, fastread.Engine(cache_bytes=2 * CHUNK_BYTES), **GZIP)
    decoded = []
    for chunk in [0, 1, 0, 2, 0, 1]:
        source.take([8 * chunk])
        decoded.append(source.stats().chunks_decoded)
    assert decoded == [1, 2, 2, 3, 3, 4]
    assert (source.stats().cache_hits, source.stats().cache_misses) == (2, 4)


def test_sources_share_their_engines_budget(tmp_path):
    engine = fastread.Engine(cache_bytes=CHUNK_BYTES)
    first, second = (store(tmp_path, VALUES + n, engine, **GZIP) for n in (0, 1))
    assert [int(s[0, 0] - VALUES[0, 0]) for s in (first, second, first)] == [0, 1, 0]
    assert first.stats().chunks_decoded == 2


def test_closing_a_source_frees_its_share_of_the_cache(tmp_path):
    engine = fastread.Engine(cache_bytes=2 * CHUNK_BYTES)
    kept, closed = (store(tmp_path, VALUES, engine, **GZIP) for _ in range(2))
    kept.take([0])
    closed.take([0])
    closed.close()
    kept.take([8])
    kept.take([0])
    assert kept.stats().chunks_decoded == 2


def test_a_batch_larger_than_the_budget(tmp_path, io):
    source = store(tmp_path, VALUES, fastread.Engine(cache_bytes=CHUNK_BYTES, io=io), **GZIP)
    rows = np.random.default_rng(0).permutation(256)
    assert_same(source.take(rows), VALUES[rows])
    assert source.stats().chunks_decoded == 32


@pytest.mark.parametrize(("cache_bytes", "decodes"), [(VALUES.nbytes, 32), (CHUNK_BYTES, 0)])
def test_preload_fills_the_cache_if_everything_fits(tmp_path, io, cache_bytes, decodes):
    source = store(tmp_path, VALUES, fastread.Engine(cache_bytes=cache_bytes, io=io), **GZIP)
    source.preload()
    assert source.stats().chunks_decoded == decodes
    assert_same(source[:], VALUES)
    assert source.stats().chunks_decoded == 32


def test_auto_reads_cold_rows_and_copies_preloaded_ones(tmp_path):
    path = tmp_path / "rows.bin"
    with open(path, "wb") as file:
        file.write(VALUES)
        file.flush()
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    with open(path, "rb") as file:
        try:
            os.preadv(file.fileno(), [bytearray(1)], VALUES.nbytes - 1, os.RWF_NOWAIT)
        except BlockingIOError:
            pass
        except OSError:
            pytest.skip("this filesystem can't say what is in the page cache")
        else:
            pytest.skip("this filesystem keeps the file in memory")

    source = fastread.open_raw(path, "u1", (ROW_BYTES,), engine=fastread.Engine())
    source.take(range(0, 256, 8))
    assert source.stats().reads_by_path["mmap"] == 0
    source.preload()
    source.take(range(3, 256, 8))
    assert source.stats().reads_by_path["mmap"] == 32
