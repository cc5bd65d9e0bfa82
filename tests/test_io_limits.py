"""The limits and oddities of Linux's read calls."""

import os
import threading
from pathlib import Path

import numpy as np
import pytest
from fault_tools import evict, make_rows, open_uncached, run_child, save

import fastread

PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
ROWS = make_rows(16_384)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return save(tmp_path_factory.mktemp("rows") / "a.npy", ROWS)


def bytes_from_device():
    counts = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(counts["read_bytes"])


@pytest.mark.parametrize("io", ["uring", "pread"], indirect=True)
def test_a_row_longer_than_one_read_can_move(tmp_path, io):
    size = 0x7FFFF000 + 3 * PAGE_BYTES
    marks = [0, 0x7FFFF000 - 1, 0x7FFFF000, size - 1]
    with open(tmp_path / "a", "wb") as file:
        for mark in marks:
            os.pwrite(file.fileno(), b"\x07", mark)
    with fastread.open_raw(tmp_path / "a", "u1", (size,), engine=fastread.Engine(io=io)) as source:
        try:
            row = source[0]
        except MemoryError as error:
            pytest.skip(str(error))
    assert row[marks].tolist() == [7] * 4
    assert np.count_nonzero(row) == 4
    (tmp_path / "a").unlink()


def test_more_neighbouring_rows_than_one_read_can_scatter(path, io):
    indices = np.random.default_rng(0).permutation(5000)
    evict(path)
    with open_uncached(path, io) as source:
        np.testing.assert_array_equal(source.take(indices), ROWS[indices])


def test_more_reads_at_once_than_a_ring_holds(path, io):
    batches = np.random.default_rng(0).integers(len(ROWS), size=(400, 30))
    evict(path)
    with open_uncached(path, io) as source:
        for indices, pending in [(each, source.submit(each)) for each in batches]:
            np.testing.assert_array_equal(pending.result(), ROWS[indices])
        assert source.stats().reads > 10_000


@pytest.mark.parametrize(("offset", "row_bytes"), [(1, 511), (513, 4097), (4095, 1_000_003)])
def test_cold_rows_and_outputs_at_odd_addresses(path, io, offset, row_bytes):
    content = np.fromfile(path, "u1")[offset:]
    expected = content[: len(content) // row_bytes * row_bytes].reshape(-1, row_bytes)
    odd = path.with_name(f"odd-{offset}")
    odd.write_bytes(bytes(offset) + expected[:12].tobytes())
    evict(odd)
    source = fastread.open_raw(
        odd, "u1", (row_bytes,), offset=offset, engine=fastread.Engine(io=io)
    )
    out = np.empty(3 * row_bytes + 1, "u1")[1:].reshape(3, row_bytes)
    np.testing.assert_array_equal(source.take([11, 0, 5], out=out), expected[[11, 0, 5]])


def test_rows_that_are_only_partly_in_the_page_cache(path, io):
    evict(path)
    with open(path, "rb", buffering=0) as file, open_uncached(path, io) as source:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        for offset in range(0, 1 << 20, 2 * PAGE_BYTES):
            os.pread(file.fileno(), 1, offset)
        wide = source.reshape(-1, 16 * 256)
        np.testing.assert_array_equal(wide[:64:3], ROWS.reshape(-1, 16 * 256)[:64:3])


def test_cold_small_rows_cause_no_readahead(path, io):
    indices = np.arange(300, len(ROWS), 256)
    with open_uncached(path, io) as source:
        evict(path)
        before = bytes_from_device()
        batch = source.take(indices)
        loaded = bytes_from_device() - before
    if not loaded:
        pytest.skip("the temporary folder is not on a block device")
    np.testing.assert_array_equal(batch, ROWS[indices])
    assert loaded <= len(indices) * 3 * PAGE_BYTES


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_while_another_thread_reads_and_decodes(tmp_path, io):
    rows = ROWS[:1024]
    source = open_uncached(save(tmp_path / "a.h5", rows, "gzip"), io)
    done, results = threading.Event(), []

    def read():
        while not done.is_set():
            results.append(np.array_equal(source[:], rows))

    reader = threading.Thread(target=read)
    reader.start()
    try:
        for _ in range(8):
            if (child := os.fork()) == 0:
                status = 1
                try:
                    status = int(not np.array_equal(source.submit(range(1024)).result(30), rows))
                finally:
                    os._exit(status)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        done.set()
        reader.join()
    assert set(results) == {True}


def test_more_shards_than_descriptors(tmp_path, io):
    for i in range(300):
        save(tmp_path / f"{i:03}.npy", ROWS[2 * i : 2 * i + 2])
    run_child(
        """
        source = fastread.open(sys.argv[1] + "/*.npy", engine=fastread.Engine(io=sys.argv[2]))
        expected = np.concatenate([np.load(f"{sys.argv[1]}/{i:03}.npy") for i in range(300)])
        for seed in range(3):
            indices = np.random.default_rng(seed).permutation(600)
            assert np.array_equal(source.take(indices), expected[indices])
        spare = [open(os.devnull) for _ in range(16)]  # The rest of the program needs some too.
        """,
        before_import="import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))",
        args=[tmp_path, io],
    )


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    for i in range(1500):
        save(folder / f"{i:04}.npy", ROWS[8 * i : 8 * i + 8])
    for path in sorted(folder.iterdir())[:300]:
        evict(path)
    return folder


@pytest.mark.parametrize(
    ("limit", "held", "count"), [(1024, 600, 1500), (64, 0, 300), (64, 40, 300)]
)
def test_cold_shards_leave_the_program_descriptors(shards, path, io, limit, held, count):
    run_child(
        """
        paths = [f"{sys.argv[1]}/{i:04}.npy" for i in range(int(sys.argv[4]))]
        held = [open(os.devnull) for _ in range(int(sys.argv[3]))]
        source = fastread.open(paths, engine=fastread.Engine(io=sys.argv[2], threads=4))
        for path in paths:
            with open(path) as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        batches = np.random.default_rng(0).integers(len(source), size=(4, 500))
        results = [each.result() for each in list(map(source.submit, batches))]
        assert np.array_equal(source.take(batches[0]), results[0])
        assert np.array_equal(results, np.load(sys.argv[5])[batches])
        """,
        before_import=f"import resource; resource.setrlimit(resource.RLIMIT_NOFILE, [{limit}] * 2)",
        args=[shards, io, str(held), str(count), path],
    )


def test_our_descriptors_are_given_back_when_python_or_h5py_finds_none(shards, tmp_path):
    run_child(
        """
        import contextlib, h5py
        from fastread.runtime.resources import sparing_descriptors

        source = fastread.open(sys.argv[1] + "/000?.npy", engine=fastread.Engine(io="pread"))
        expected, held = source[:], []
        for opener in open, h5py.File:
            assert np.array_equal(source[:], expected)
            with contextlib.suppress(OSError):
                while True:
                    held.append(open(os.devnull))
            sparing_descriptors(opener, sys.argv[2]).close()
            held.clear()
        """,
        before_import="import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))",
        args=[shards, save(tmp_path / "a.h5", ROWS[:16], "gzip")],
    )
