"""Files that are cut, rewritten, replaced or removed under an open source."""

import os
import pickle
import re

import h5py
import numpy as np
import pytest
from fault_tools import LAYOUTS, backdate, make_rows, open_uncached, save

import fastread

ROWS = make_rows()
OTHER_ROWS = make_rows(seed=1)
HEAD = np.arange(0, 100, 3)

every_layout = pytest.mark.parametrize("layout", ["npy", *LAYOUTS])


def opened_and_used(path, layout, io):
    source = open_uncached(backdate(save(path, ROWS, layout)), io)
    np.testing.assert_array_equal(source[:], ROWS)
    return source


def save_checksummed(path, rows):
    """Such chunks are cached, and lie at the same offsets whatever they hold."""
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=rows, chunks=(16, 256), fletcher32=True)
    return path


def names(path):
    return re.escape(str(path))


@every_layout
def test_a_file_cut_before_opening(tmp_path, io, layout):
    path = save(tmp_path / "a", ROWS, layout)
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(fastread.CorruptDataError, match=names(path)):
        open_uncached(path, io)[-1]


@every_layout
@pytest.mark.parametrize("lost_bytes", [1, 50_000])
def test_a_file_cut_between_batches_keeps_its_first_rows(tmp_path, io, layout, lost_bytes):
    # A mapping reads the rest of the last page as zeros, without a signal.
    path = tmp_path / "a"
    source = opened_and_used(path, layout, io)
    os.truncate(path, path.stat().st_size - lost_bytes)
    for _ in range(2):
        with pytest.raises(fastread.CorruptDataError, match=names(path)):
            source.take([0, -1])
        np.testing.assert_array_equal(source.take(HEAD), ROWS[HEAD])


@every_layout
def test_a_file_cut_to_nothing(tmp_path, io, layout):
    source = opened_and_used(tmp_path / "a", layout, io)
    os.truncate(tmp_path / "a", 0)
    with pytest.raises(OSError, match=names(tmp_path / "a")):
        source.take([0])


@every_layout
def test_a_file_that_was_cut_and_has_grown_back_gives_no_zeros(tmp_path, io, layout):
    path = tmp_path / "a"
    source = opened_and_used(path, layout, io)
    size = path.stat().st_size
    os.truncate(path, size // 2)
    np.testing.assert_array_equal(source.take(HEAD), ROWS[HEAD])
    os.truncate(path, size)
    with pytest.raises(OSError, match=names(path)):
        source.take([-1])


@every_layout
@pytest.mark.parametrize("count", [300, 512, 600], ids=["smaller", "same", "larger"])
def test_a_file_rewritten_in_place_is_refused_until_reopened(tmp_path, io, layout, count):
    path, new_rows = tmp_path / "a", make_rows(count, seed=1)
    source = opened_and_used(path, layout, io)
    inode = path.stat().st_ino
    assert save(path, new_rows, layout).stat().st_ino == inode
    with pytest.raises(OSError, match=names(path)):
        source.take(HEAD)
    np.testing.assert_array_equal(open_uncached(path, io)[:], new_rows)


@every_layout
@pytest.mark.parametrize("change", ["replaced", "removed"])
def test_a_source_keeps_the_file_that_it_has_open(tmp_path, io, layout, change):
    path = tmp_path / "a"
    source = opened_and_used(path, layout, io)
    if change == "replaced":
        os.replace(save(tmp_path / "b", OTHER_ROWS, layout), path)
    else:
        path.unlink()
    np.testing.assert_array_equal(source[:], ROWS)


@every_layout
def test_a_file_replaced_before_the_first_read_is_never_mixed_in(tmp_path, io, layout):
    path = save(tmp_path / "a", ROWS, layout)
    source = open_uncached(path, io)
    os.replace(save(tmp_path / "b", OTHER_ROWS, layout), path)
    try:
        outcome = np.array_equal(source[:], ROWS)
    except OSError as error:
        outcome = str(path) in str(error)
    assert outcome


@pytest.mark.parametrize("change", ["rewritten", "replaced"])
def test_reopening_finds_no_stale_chunks_in_the_cache(tmp_path, io, change):
    engine = fastread.Engine(io=io)
    path = backdate(save_checksummed(tmp_path / "a", ROWS))
    old = fastread.open(path, engine=engine)
    old[:], old[:]
    assert old.stats().cache_hits == 32
    if change == "rewritten":
        save_checksummed(path, OTHER_ROWS)
    else:
        os.replace(backdate(save_checksummed(tmp_path / "b", OTHER_ROWS)), path)
    np.testing.assert_array_equal(fastread.open(path, engine=engine)[:], OTHER_ROWS)


def test_a_refused_batch_leaves_no_chunk_of_the_new_file_to_be_found(tmp_path, io):
    path = backdate(save_checksummed(tmp_path / "a", ROWS))
    source = fastread.open(path, engine=fastread.Engine(io=io))
    source.take([0])
    save_checksummed(path, OTHER_ROWS)
    for _ in range(3):
        with pytest.raises(OSError, match=names(path)):
            source.take([0, 100])


def test_a_cut_chunk_is_not_cached_with_zeros_for_its_end(tmp_path, io):
    rows = np.full((8000, 1), 0x0101, "i2")
    path = tmp_path / "a"
    with h5py.File(path, "w") as file:  # A shuffled chunk decodes, whatever its bytes.
        file.create_dataset("x", data=rows, chunks=(1000, 1), shuffle=True)
    source = fastread.open(backdate(path), engine=fastread.Engine(io=io))
    source.take([0])
    os.truncate(path, path.stat().st_size - 900)
    for _ in range(3):
        with pytest.raises(fastread.CorruptDataError, match=names(path)):
            source.take([-1])


@every_layout
def test_a_pickle_reads_the_new_file_or_says_that_its_shape_changed(tmp_path, layout):
    path = backdate(save(tmp_path / "a", ROWS, layout))
    source = fastread.open(path)
    pickled = pickle.dumps(source)
    save(path, OTHER_ROWS, layout)
    np.testing.assert_array_equal(pickle.loads(pickled)[:], OTHER_ROWS)
    save(path, ROWS[:100], layout)
    with pytest.raises(ValueError, match=f"{names(path)}.* has changed.*512.*100"):
        pickle.loads(pickled)


@pytest.mark.parametrize("call", ["take", "submit"])
def test_a_batch_larger_than_memory_is_refused(tmp_path, io, call):
    path = tmp_path / "a"
    with path.open("wb") as file:
        file.write(b"fastread")
        file.truncate(1 << 30)
    source = fastread.open_raw(path, "u1", (1 << 30,), engine=fastread.Engine(io=io))
    with pytest.raises(MemoryError, match="fewer rows"):
        getattr(source, call)(np.zeros(100_000, int))
    assert source.stats().reads == 0
    assert source[0, :8].tobytes() == b"fastread"
