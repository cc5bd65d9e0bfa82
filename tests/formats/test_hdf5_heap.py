"""Variable-length strings and sequences, against h5py."""

import h5py
import netCDF4
import numpy as np
import pytest
from format_checks import assert_falls_back, assert_native, write_hdf5

import fastread

WORDS = [["a", ""], ["été", "x" * 70_000], ["e" * 4000, "f"]]
LAYOUTS = [
    {},
    {"chunks": True},
    {"compression": "gzip", "shuffle": True},
    {"compression": "lzf"},
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.h5"


@pytest.mark.parametrize("file_options", [{}, {"libver": "latest", "userblock_size": 512}])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_strings(path, layout, file_options):
    write_hdf5(path, WORDS, file_options, dtype=h5py.string_dtype(), **layout)
    source = assert_native(path)
    assert source.T[0, 1] == "été".encode()
    assert h5py.check_string_dtype(source.dtype).encoding == "utf-8"


@pytest.mark.parametrize("dtype", ["u1", "i2", "f8", "?", "c8"])
@pytest.mark.parametrize("layout", [{}, {"chunks": (7,), "compression": "gzip"}])
def test_sequences_that_are_rewritten_empty_or_never_written(path, dtype, layout):
    rng = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("x", (90,), h5py.vlen_dtype(np.dtype(dtype)), **layout)
        for row in rng.integers(60, size=100):
            dataset[row] = rng.integers(9, size=rng.choice([0, 2, 40, 5000])).astype(dtype)
    assert_native(path)


def test_netcdf_strings_with_unwritten_chunks(path):
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("n", 9)
        file.createVariable("x", str, "n", chunksizes=[2])[3] = "three"
    assert fastread.open(path, "x")[2:5].tolist() == [b"", b"three", b""]


def test_a_fill_value_and_a_swapped_byte_order_are_left_to_h5py(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", (4,), h5py.string_dtype(), chunks=(2,), fillvalue="none")[0] = "a"
        file.create_dataset("y", (2,), h5py.vlen_dtype(np.dtype(">i2")))[0] = [1, 2]
    with pytest.warns(fastread.FallbackWarning, match="fill value"):
        assert fastread.open(path, "x")[:2].tolist() == [b"a", b"none"]
    assert_falls_back(path, "sequences of >i2", "y")


def test_a_large_item_costs_its_own_bytes(path):
    write_hdf5(path, [b"%d" % n * 50_000 for n in range(5)], dtype=h5py.string_dtype("ascii"))
    source = fastread.open(path, engine=fastread.Engine(io="pread"))
    assert source.take([3]).tolist() == [b"3" * 50_000]
    assert source.stats().bytes_read < 50_100
    source.close()
    with pytest.raises(ValueError, match="closed"):
        source.take([3])


@pytest.mark.parametrize(
    ("place", "damage", "cause"),
    [
        ("reference", b"\xff\xff\xff\x7f", "larger than the file"),
        ("reference", b"\x02", "differ in size"),
        ("reference", b"\x05\0\0\0\xff\xff\xff", "beyond the end"),
        ("reference", b"\x05\0\0\0\x08\0", "no sound collection"),
        ("collection", b"GCOL\1\0\0\0\xff\xff\xff\xff", "no sound collection"),
        ("collection", b"GCOL\1\0\0\0\x20\0", "missing from the global heap"),
    ],
)
def test_damage_is_named(path, place, damage, cause):
    write_hdf5(path, ["first", "second"], dtype=h5py.string_dtype())
    with h5py.File(path) as file:
        reference = file["x"].id.get_offset()
    data = bytearray(path.read_bytes())
    start = reference if place == "reference" else data.index(b"GCOL")
    data[start : start + len(damage)] = damage
    path.write_bytes(data)
    with pytest.raises(fastread.CorruptDataError, match=f"data.h5, dataset 'x'.*{cause}"):
        fastread.open(path)[:]
