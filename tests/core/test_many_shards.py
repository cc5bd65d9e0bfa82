"""Changes to one of many resident shards."""

import os
import threading

import numpy as np
import pytest
from arrays import assert_same, random_array

import fastread

VALUES = random_array((40, 10, 100), "u1") + 1
EVERY_SHARD = np.arange(5, 400, 10)


@pytest.fixture
def shards(tmp_path):
    paths = [tmp_path / f"{number}.npy" for number in range(len(VALUES))]
    for path, values in zip(paths, VALUES, strict=True):
        np.save(path, values)
        os.utime(path, (0, 0))  # so that a write changes the time, however coarse the clock
    source = fastread.open(paths, engine=fastread.Engine(io="mmap"))
    for _ in range(2):
        assert_same(source.take(EVERY_SHARD), VALUES[:, 5].copy())
    return source, paths


def rewrite(path):
    np.save(path, np.ones((10, 25), "i4"))


def overwrite(path):
    with open(path, "r+b") as file:
        file.seek(-450, os.SEEK_END)
        file.write(b"new")


def assign(path):
    np.load(path, mmap_mode="r+")[:] = 5


def cut(path):
    os.truncate(path, os.path.getsize(path) - 450)


@pytest.mark.parametrize("change", [rewrite, overwrite, assign, cut])
def test_a_changed_shard_fails_every_time_and_the_others_read(shards, change):
    source, paths = shards
    change(paths[7])
    for _ in range(3):
        with pytest.raises(fastread.CorruptDataError, match=r"7\.npy"):
            source.take(EVERY_SHARD)
        assert_same(source.take(EVERY_SHARD[8:]), VALUES[8:, 5].copy())
    change(paths[30])
    with pytest.raises(fastread.CorruptDataError, match=r"30\.npy"):
        source.take(EVERY_SHARD[8:])


def test_a_batch_during_a_long_write_never_mixes_old_and_new_rows(tmp_path):
    size = 32 << 20
    paths = [tmp_path / f"{number}.npy" for number in range(20)]
    for number, path in enumerate(paths):
        np.save(path, np.ones((1 if number else size // 1024, 1024), "u1"))
        os.utime(path, (0, 0))
    source = fastread.open(paths, engine=fastread.Engine(io="mmap"))
    indices = np.r_[: size // 1024 : 512, -19:0]
    assert (source.take(indices) == 1).all()
    with open(paths[0], "r+b") as file:
        writer = threading.Thread(target=os.pwrite, args=(file.fileno(), b"\2" * size, 128))
        writer.start()
        with pytest.raises(fastread.CorruptDataError, match="has changed"):  # noqa: PT012
            while writer.is_alive():
                assert (source.take(indices) == 1).all()
            source.take(indices)
        writer.join()
