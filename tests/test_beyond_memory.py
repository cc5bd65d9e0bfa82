"""Data far larger than the memory, which is read past the page cache."""

import contextlib
import os
import resource
import shutil
import subprocess

import numpy as np
import pytest
from fault_tools import LAYOUTS, child_cgroup, evict, make_rows, open_uncached, run_child, save

import fastread
from fastread import _core
from fastread.runtime.resources import allowed_memory

MIB = 1 << 20
ROWS = make_rows(16_384)  # 16 MiB


@pytest.fixture(autouse=True)
def small_memory(tmp_path):
    """The core believes in 1 MiB of memory. Evicting a file then does what such a memory would."""
    try:
        fastread.Engine(io="uring")
    except OSError as error:
        pytest.skip(str(error))
    evict(probe := save(tmp_path / "probe", ROWS[:64]))
    if not device_bytes(probe.read_bytes):
        pytest.skip("the temporary folder is not on a block device")
    _core.limit_memory(MIB)
    yield
    _core.limit_memory(allowed_memory())


def take_cold(source, path, indices):
    """The batch, and whether it was read past the cache."""
    evict(path)
    before = source.stats().reads_by_path["direct"]
    batch = source.take(indices)
    return batch, source.stats().reads_by_path["direct"] > before


def until_direct(source, path):
    rng = np.random.default_rng(0)
    for _ in range(100):
        if take_cold(source, path, rng.integers(len(source), size=31))[1]:
            return source
    pytest.fail("no read went past the cache")


def device_bytes(read):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
    read()
    return 512 * (resource.getrusage(resource.RUSAGE_SELF).ru_inblock - before)


@pytest.mark.parametrize("layout", ["npy", *LAYOUTS])
def test_the_bytes_are_right_and_stay_out_of_the_cache(tmp_path, layout):
    path = save(tmp_path / "a", ROWS, layout)
    source = until_direct(open_uncached(path, "auto"), path)
    indices = np.r_[0, -1, 5:40, 7, np.random.default_rng(1).integers(len(ROWS), size=100)]
    batch, direct = take_cold(source, path, indices)
    np.testing.assert_array_equal(batch, ROWS[indices])
    assert direct
    assert device_bytes(lambda: source.take(indices)) > 100 * ROWS[0].nbytes


@pytest.mark.parametrize("offset", [0, 1, 511, 4096])
@pytest.mark.parametrize("row_bytes", [1, 513, 4096, MIB + 1])
def test_rows_at_any_alignment_up_to_the_files_odd_end(tmp_path, offset, row_bytes):
    count = 4 * MIB // row_bytes
    values = np.random.default_rng(0).integers(1, 256, offset + count * row_bytes, "u1")
    values.tofile(path := tmp_path / "raw")
    source = fastread.open_raw(path, "u1", (row_bytes,), offset=offset, engine=fastread.Engine())
    indices = [-1, 0, count // 2]
    batch, direct = take_cold(until_direct(source, path), path, indices)
    np.testing.assert_array_equal(batch, values[offset:].reshape(count, -1)[indices])
    assert direct


def test_a_file_that_is_cut_short_says_so(tmp_path):
    path = save(tmp_path / "a", ROWS)
    source = until_direct(open_uncached(path, "auto"), path)
    os.truncate(path, path.stat().st_size - 100)
    with pytest.raises(fastread.CorruptDataError, match="truncated"):
        take_cold(source, path, [5, -1])
    batch, direct = take_cold(source, path, [5, -2])
    np.testing.assert_array_equal(batch, ROWS[[5, -2]])
    assert direct


def test_the_cache_gets_the_first_try_and_one_in_eight_after_that(tmp_path):
    path = save(tmp_path / "a", ROWS)
    source = open_uncached(path, "auto")
    a_memorys_worth = np.arange(256) * 64
    went_past = [take_cold(source, path, a_memorys_worth)[1] for _ in range(10)]
    assert went_past == [False, *[True] * 7, False, True]


def test_rows_that_are_mostly_found_in_the_cache_keep_using_it(tmp_path):
    path = save(tmp_path / "a", ROWS)
    source = open_uncached(path, "auto")
    for first in range(8):
        indices = np.arange(first, len(ROWS), 128)
        take_cold(source, path, indices)
        for _ in range(10):
            source.take(indices)
    assert set(source.stats().reads_by_path) == {"uring", "pread"}


def test_data_that_fits_and_preloads_and_forced_paths_use_the_cache(tmp_path):
    path = save(tmp_path / "a", ROWS)
    source = until_direct(open_uncached(path, "auto"), path)
    before = source.stats().reads_by_path["direct"]
    assert source.preload().stats().reads_by_path["direct"] == before
    for io, memory in ("uring", MIB), ("auto", 17 * MIB):
        _core.limit_memory(memory)
        source = open_uncached(path, io)
        assert not any(take_cold(source, path, np.arange(0, len(ROWS), 8))[1] for _ in range(4))


def test_a_disk_with_large_sectors(tmp_path):
    image, mount = tmp_path / "disk", tmp_path / "mount"
    image.write_bytes(bytes(48 * MIB))
    mount.mkdir()

    def run(*command):
        if not shutil.which(command[0]):
            pytest.skip(f"needs {command[0]}")
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            pytest.skip(f"can't make such a disk: {done.stderr.strip()}")
        return done.stdout.strip()

    with contextlib.ExitStack() as cleanup:
        device = run("losetup", "--find", "--show", "--sector-size", "4096", image)
        cleanup.callback(run, "losetup", "--detach", device)
        run("mkfs.ext4", "-q", "-b", "4096", device)
        run("mount", device, mount)
        cleanup.callback(run, "umount", "--lazy", mount)
        path = save(mount / "a", ROWS)
        with until_direct(open_uncached(path, "auto"), path) as source:
            indices = np.arange(3, len(ROWS), 200)
            np.testing.assert_array_equal(take_cold(source, path, indices)[0], ROWS[indices])
            assert device_bytes(lambda: source.take(indices)) >= (len(indices) - 2) * 4096


def test_under_a_real_memory_limit_and_with_forks_during_the_reads(tmp_path):
    limit, count = 128 * MIB, 12_288
    with open(path := tmp_path / "a", "wb") as file:
        for row in range(count):
            file.write(np.full(16_384, row, "i4"))  # six times the limit in all
    evict(path)
    with child_cgroup("memory", {"memory.limit_in_bytes": limit}, {"memory.max": limit}) as enter:
        run_child(
            """
            source = fastread.open_raw(sys.argv[1], "i4", (16_384,))
            for indices in fastread.Sampler(source, 64, seed=0, num_samples=4096):
                pending = source.submit(indices)
                if not (child := os.fork()):
                    os._exit(int((source.take(indices[:2]) != indices[:2, None]).any()))
                assert (pending.result() == indices[:, None]).all()
                assert os.waitpid(child, 0)[1] == 0
            paths = source.stats().reads_by_path
            assert paths["direct"] > 1024 < paths["uring"], paths
            """,
            before_import=enter,
            args=[path],
        )
    path.unlink()


def test_a_probe_never_takes_the_read_that_it_started_for_a_hit(tmp_path):
    path = save(tmp_path / "a", ROWS)
    source = until_direct(open_uncached(path, "auto"), path)
    evict(path)
    for row in range(1, len(ROWS), 16):  # each in a page of its own, which is its batch's one probe
        source[row]
    assert set(source.stats().reads_by_path) == {"uring", "direct"}
