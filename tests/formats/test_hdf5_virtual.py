"""Virtual datasets: native where they stack whole datasets, else through h5py."""

import h5py
import numpy as np
import pytest
from format_checks import assert_falls_back, assert_native, assert_reads_as, values, write_hdf5

import fastread


@pytest.fixture
def parts(tmp_path):
    """Three sources of shape (4, 3), stored in three ways and named relative to their folder."""
    storages = [{}, {"chunks": (3, 2)}, {"compression": "gzip"}]
    for seed, options in enumerate(storages):
        write_hdf5(tmp_path / f"{seed}.h5", values((4, 3), seed=seed), **options)
    return [h5py.VirtualSource(f"{seed}.h5", "x", (4, 3)) for seed in range(3)]


def write_virtual(folder, shape, mappings, dtype="i4"):
    layout = h5py.VirtualLayout(shape, dtype)
    for place, source in mappings:
        layout[place] = source
    with h5py.File(folder / "virtual.h5", "a") as file:
        file.create_virtual_dataset("x", layout, fillvalue=-5)
    return folder / "virtual.h5"


def test_sources_end_to_end_with_gaps(tmp_path, parts):
    mappings = zip([np.s_[10:14], np.s_[1:5], np.s_[5:9]], parts, strict=True)
    source = assert_native(write_virtual(tmp_path, (16, 3), mappings))
    assert source.take([0, 9, 15]).tolist() == [[-5] * 3] * 3
    assert_reads_as(source.subset(slice(10, 14)), values((4, 3)))


def test_each_source_as_one_row(tmp_path, parts):
    source = assert_native(write_virtual(tmp_path, (3, 4, 3), enumerate(parts)))
    assert_reads_as(source, np.stack([values((4, 3), seed=seed) for seed in range(3)]))


def test_a_source_in_the_same_file(tmp_path):
    with h5py.File(tmp_path / "virtual.h5", "w") as file:
        file["part"] = values((4, 3))
    part = h5py.VirtualSource(".", "part", (4, 3))
    assert_reads_as(assert_native(write_virtual(tmp_path, (4, 3), [(..., part)])), values((4, 3)))


def test_sources_are_found_beside_a_link_to_the_file(tmp_path, parts):
    (tmp_path / "blobs").mkdir()
    (tmp_path / "link.h5").symlink_to(write_virtual(tmp_path / "blobs", (4, 3), [(..., parts[0])]))
    assert_reads_as(assert_native(tmp_path / "link.h5"), values((4, 3)))


@pytest.mark.parametrize(
    ("shape", "places", "selection"),
    [
        pytest.param((4, 6), [np.s_[:, :3], np.s_[:, 3:]], ..., id="side by side"),
        pytest.param((8, 3), [np.s_[::2], np.s_[1::2]], ..., id="interleaved"),
        pytest.param((6, 3), [np.s_[2:], np.s_[:4]], ..., id="overlapping"),
        pytest.param((4, 3), [np.s_[:2], np.s_[2:]], np.s_[:2], id="first rows"),
        pytest.param((4, 3), [np.s_[:2], np.s_[2:]], np.s_[2:], id="last rows"),
        pytest.param((12,), [...], ..., id="flattened"),
    ],
)
def test_other_mappings_fall_back(tmp_path, parts, shape, places, selection):
    mappings = [(place, part[selection]) for place, part in zip(places, parts, strict=False)]
    assert_falls_back(write_virtual(tmp_path, shape, mappings), "virtual")


def test_a_source_of_another_dtype_falls_back(tmp_path, parts):
    assert_falls_back(write_virtual(tmp_path, (4, 3), [(..., parts[0])], "f4"), "dtype")


@pytest.mark.parametrize(("file", "name"), [("gone.h5", "x"), ("0.h5", "gone")])
def test_a_missing_source_is_announced_and_reads_as_fill(tmp_path, parts, file, name):
    mappings = [(np.s_[:4], parts[1]), (np.s_[4:], h5py.VirtualSource(file, name, (4, 3)))]
    assert assert_falls_back(write_virtual(tmp_path, (8, 3), mappings), "gone")[7, 0] == -5


def test_a_source_that_has_gone_is_not_read_as_fill(tmp_path, parts):
    source = assert_falls_back(write_virtual(tmp_path, (12,), [(..., parts[0])]), "virtual")
    (tmp_path / "0.h5").unlink()
    with pytest.raises(FileNotFoundError, match=r"0\.h5"):
        source.take([0])


def test_a_rewritten_source_is_refused(tmp_path, parts):
    source = fastread.open(write_virtual(tmp_path, (4, 3), [(..., parts[0])]))
    write_hdf5(tmp_path / "0.h5", values((400, 3)))
    with pytest.raises(OSError, match=r"0\.h5"):
        source.take([0])
