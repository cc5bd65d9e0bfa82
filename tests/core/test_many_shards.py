"""Changes to one of many resident shards."""

import os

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
