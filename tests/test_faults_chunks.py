"""A damaged chunk fails when it is read, says where it lies, and spoils no other."""

import contextlib
import struct
from unittest.mock import ANY

import h5py
import hdf5plugin
import numpy as np
import pytest
from fault_tools import LAYOUTS, make_rows, open_uncached, save

import fastread

ROWS = make_rows(48)
CHUNKS = LAYOUTS["chunked"]["chunks"]
COMPRESSORS = {
    "gzip": {"compression": "gzip"},
    "lzf": {"compression": "lzf"},
    "zstd": hdf5plugin.Zstd(),
    "lz4": hdf5plugin.LZ4(),
    "blosc": hdf5plugin.Blosc(),
    "blosc2": hdf5plugin.Blosc2(),
    "bitshuffle": hdf5plugin.Bitshuffle(),
}


def save_with_chunk(path, options, replace, row=16):
    """Saves ROWS, with `replace(stored bytes)` as the chunk at `row`; returns where that lies."""
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("x", data=ROWS, chunks=CHUNKS, **options)
        file.flush()
        mask, stored = dataset.id.read_direct_chunk((row, 0))
        assert mask == 0
        dataset.id.write_direct_chunk((row, 0), replace(stored))
    with h5py.File(path) as file:
        return file["x"].id.get_chunk_info_by_coord((row, 0)).byte_offset


def encoded(tmp_path, rows, options):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        dataset = file.create_dataset("x", data=rows, chunks=rows.shape, **options)
        file.flush()
        return dataset.id.read_direct_chunk((0, 0))[1]


def flip(stored, at):
    return stored[:at] + bytes([stored[at] ^ 0x10]) + stored[at + 1 :]


def check_only_damaged_chunk_fails(path, io, offset, row=16, cause=None):
    source = fastread.open(path, "x", engine=fastread.Engine(io=io))
    assert source.native
    others = np.delete(np.arange(len(ROWS)), np.s_[row : row + 16])
    for _ in range(2):  # The cache must not keep what the first attempt left.
        with pytest.raises(fastread.CorruptDataError, match=cause) as caught:
            source.take([*others[::7], row + 3])
        error = caught.value
        assert (error.path, error.dataset.lstrip("/"), error.offset) == (str(path), "x", offset)
        assert str(path) in str(error)
        np.testing.assert_array_equal(source.take(others), ROWS[others])


@pytest.mark.parametrize("name", COMPRESSORS)
def test_a_stream_that_ends_early(tmp_path, io, name):
    path = tmp_path / "a.h5"
    offset = save_with_chunk(path, COMPRESSORS[name], lambda stored: stored[: len(stored) // 2])
    check_only_damaged_chunk_fails(path, io, offset)


@pytest.mark.parametrize("name", COMPRESSORS)
@pytest.mark.parametrize("row", [0, 32], ids=["first", "last"])
def test_garbage_in_any_chunk_fails_at_the_read_not_at_open(tmp_path, name, row):
    path = tmp_path / "a.h5"
    offset = save_with_chunk(path, COMPRESSORS[name], lambda stored: b"\xff" * len(stored), row)
    check_only_damaged_chunk_fails(path, "auto", offset, row)


@pytest.mark.parametrize("name", COMPRESSORS)
@pytest.mark.parametrize(("rows", "cause"), [(15, "15360 bytes"), (17, "too many bytes")])
def test_a_chunk_of_too_few_or_too_many_bytes(tmp_path, name, rows, cause):
    path, options = tmp_path / "a.h5", COMPRESSORS[name]
    offset = save_with_chunk(path, options, lambda _: encoded(tmp_path, ROWS[:rows], options))
    check_only_damaged_chunk_fails(path, "auto", offset, cause=cause)


@pytest.mark.parametrize("options", [{}, COMPRESSORS["lzf"]], ids=["plain", "lzf"])
def test_a_failed_checksum(tmp_path, io, options):
    path = tmp_path / "a.h5"
    offset = save_with_chunk(path, {"fletcher32": True, **options}, lambda stored: flip(stored, 99))
    check_only_damaged_chunk_fails(path, io, offset, cause="checksum")


def test_a_changed_bit_in_a_gzip_stream(tmp_path, io):
    path = tmp_path / "a.h5"
    offset = save_with_chunk(path, COMPRESSORS["gzip"], lambda stored: flip(stored, 999))
    check_only_damaged_chunk_fails(path, io, offset, cause="damaged")


def test_an_unfiltered_chunk_that_is_too_short(tmp_path, io):
    # Reading it at its full size would return the bytes of whatever follows it.
    path = tmp_path / "a.h5"
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("x", ROWS.shape, ROWS.dtype, chunks=CHUNKS, compression="lzf")
        dataset.id.write_direct_chunk((16, 0), ROWS[16:18].tobytes(), filter_mask=1)
        dataset[:16], dataset[32:] = ROWS[:16], ROWS[32:]
        offset = dataset.id.get_chunk_info_by_coord((16, 0)).byte_offset
    check_only_damaged_chunk_fails(path, io, offset, cause="2048 bytes")


@pytest.mark.parametrize("layout", ["chunked", "gzip"])
@pytest.mark.parametrize("offset", [1 << 30, (1 << 63) - 8, (1 << 64) - 8], ids=hex)
def test_an_offset_past_the_end(tmp_path, io, layout, offset):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w", libver="earliest") as file:  # whose index has no checksum
        dataset = file.create_dataset("x", data=ROWS, **LAYOUTS[layout])
        file.flush()
        address = struct.pack("<Q", dataset.id.get_chunk_info(1).byte_offset)
    content = path.read_bytes()
    assert content.count(address) == 1
    path.write_bytes(content.replace(address, struct.pack("<Q", offset)))
    check_only_damaged_chunk_fails(path, io, ANY, cause="past the end")


@pytest.mark.parametrize("name", COMPRESSORS)
def test_no_changed_header_byte_crashes_or_prints(tmp_path, capfd, name):
    """Without a checksum a change may go unnoticed, but it must stay within its chunk."""
    stored, count = encoded(tmp_path, ROWS[:16], COMPRESSORS[name]), 220
    with h5py.File(tmp_path / "a.h5", "w") as file:
        shape = 16 * (count + 2), ROWS.shape[1]
        dataset = file.create_dataset("x", shape, ROWS.dtype, chunks=CHUNKS, **COMPRESSORS[name])
        for i, chunk in enumerate([stored, *(flip(stored, at) for at in range(count)), stored]):
            dataset.id.write_direct_chunk((16 * i, 0), chunk)
    source = open_uncached(tmp_path / "a.h5", "auto")
    for i in range(1, count + 1):
        with contextlib.suppress(fastread.CorruptDataError):
            source.take([16 * i])
        np.testing.assert_array_equal(source[:16], ROWS[:16])
    assert capfd.readouterr() == ("", "")


def test_a_submitted_batch_raises_from_result(tmp_path, io):
    path = tmp_path / "a.h5"
    save_with_chunk(path, COMPRESSORS["gzip"], lambda stored: stored[:-9])
    source = open_uncached(path, io)
    bad, good = source.submit([0, 20]), source.submit([40, 0])
    np.testing.assert_array_equal(good.result(), ROWS[[40, 0]])
    for _ in range(2):
        with pytest.raises(fastread.CorruptDataError):
            bad.result()


def test_the_error_names_the_damaged_shard(tmp_path, io):
    paths = [save(tmp_path / f"{i}.h5", ROWS, "gzip") for i in range(3)]
    save_with_chunk(paths[1], COMPRESSORS["gzip"], lambda stored: stored[:-9])
    with pytest.raises(fastread.CorruptDataError) as caught:
        open_uncached(paths, io, "x")[:]
    assert caught.value.path == str(paths[1])
