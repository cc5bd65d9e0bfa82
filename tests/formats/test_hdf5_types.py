"""Types whose bytes in the file are what h5py returns, and types that it converts."""

import h5py
import numpy as np
import pytest
from format_checks import assert_falls_back, assert_native, write_hdf5
from h5py import h5d, h5s, h5t

import fastread

PADDED = np.dtype(
    {"names": ["b", "a"], "formats": [">f4", "u2"], "offsets": [8, 1], "itemsize": 16}
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.h5"


def write_bytes_as(path, file_type, data=None):
    """Stores bytes under `file_type`, with no conversion."""
    size = file_type.get_size()
    data = data or np.random.default_rng(0).integers(1, 64, 6 * size, "u1").tobytes()
    with h5py.File(path, "w") as file:
        dataset = h5d.create(file.id, b"x", file_type, h5s.create_simple((len(data) // size,)))
        dataset.write(h5s.ALL, h5s.ALL, np.frombuffer(data, f"V{size}"), file_type)
    return path


def altered(file_type, **settings):
    file_type = file_type.copy()
    for name, value in settings.items():
        getattr(file_type, f"set_{name}")(*np.atleast_1d(value).tolist())
    return file_type


def compound(size, **members):
    file_type = h5t.create(h5t.COMPOUND, size)
    for name, (offset, member) in members.items():
        file_type.insert(name.encode(), offset, member)
    return file_type


def enum(base, **members):
    file_type = h5t.enum_create(base)
    for name, value in members.items():
        file_type.enum_insert(name.encode(), value)
    return file_type


@pytest.mark.parametrize("chunks", [None, (2, 2)])
@pytest.mark.parametrize(
    "dtype",
    [
        *["i1", "<u2", ">i8", "<f2", ">f2", ">f8", "g", "c8", ">c16", "?", "S5", "V3"],
        h5py.enum_dtype({"a": 1, "b": 2}, ">i2"),
        h5py.string_dtype("utf-8", 4),
        h5py.opaque_dtype("M8[s]"),
        PADDED,
        np.dtype([("inner", PADDED, (2,)), ("flag", "?")]),
        np.dtype((">i2", (3, 2))),
        np.dtype((PADDED, (2,))),
    ],
    ids=str,
)
def test_types_that_match_the_file_are_native(path, dtype, chunks):
    data = np.zeros((5, 3), dtype)
    data.view("u1")[...] = np.random.default_rng(0).integers(0, 2, data.view("u1").shape)
    with h5py.File(path, "w") as file:
        options = {"chunks": chunks, "compression": chunks and "gzip"}
        file.create_dataset("x", (5, 3), np.dtype(dtype), **options)[...] = data
        metadata = file["x"].dtype.base.metadata
    assert assert_native(path).dtype.metadata == metadata


@pytest.mark.parametrize(
    "file_type",
    [
        pytest.param(h5t.STD_B8LE, id="PyTables' bool"),
        pytest.param(h5t.STD_U8BE, id="big-endian byte"),
        pytest.param(h5t.C_S1, id="netCDF's char"),
        pytest.param(enum(h5t.STD_I8BE, a=1), id="enum of big-endian bytes"),
        pytest.param(h5t.array_create(h5t.STD_B8LE, (3,)), id="array of bools"),
        pytest.param(compound(9, f=(1, h5t.IEEE_F64BE), b=(0, h5t.STD_B8LE)), id="table"),
    ],
)
def test_types_that_differ_in_name_only_are_native(path, file_type):
    assert_native(write_bytes_as(path, file_type))


@pytest.mark.skipif(not hasattr(h5t, "COMPLEX_IEEE_F32BE"), reason="needs HDF5 2.0")
def test_hdf5s_own_complex_is_native(path):
    assert assert_native(write_bytes_as(path, h5t.COMPLEX_IEEE_F32BE)).dtype.kind == "c"


TWELVE_BITS = altered(h5t.STD_I16LE, precision=12)


@pytest.mark.parametrize(
    ("file_type", "data"),
    [
        pytest.param(TWELVE_BITS, b"\xff\x0f\x01\xf0", id="12 bits"),
        pytest.param(altered(h5t.STD_U8LE, precision=4), b"\xf1\x22", id="4 bits"),
        pytest.param(altered(h5t.STD_U16LE, precision=8, offset=4), None, id="bit offset"),
        pytest.param(altered(h5t.IEEE_F32LE, ebias=100), None, id="not IEEE"),
        pytest.param(
            altered(h5t.IEEE_F32LE, fields=(15, 7, 8, 0, 7), precision=16, size=2),
            None,
            id="bfloat16",
        ),
        pytest.param(enum(h5t.STD_I32LE, FALSE=0, TRUE=1), b"\1\0\0\0\0\0\0\0", id="wide bool"),
        pytest.param(
            compound(12, r=(0, h5t.IEEE_F32LE), i=(8, h5t.IEEE_F32LE)), None, id="gapped complex"
        ),
        pytest.param(
            compound(8, r=(4, h5t.IEEE_F32LE), i=(0, h5t.IEEE_F32LE)), None, id="swapped complex"
        ),
        pytest.param(altered(h5t.FORTRAN_S1, size=3), b"a  bc ", id="space-padded"),
        pytest.param(h5t.FORTRAN_S1, b"a b", id="space-padded char"),
        pytest.param(altered(h5t.C_S1, size=3), b"a\0xbc\0", id="null-terminated"),
        pytest.param(compound(2, a=(0, TWELVE_BITS)), b"\xff\x0f", id="in a compound"),
        pytest.param(h5t.array_create(TWELVE_BITS, (3, 2)), None, id="in an array"),
    ],
)
def test_types_that_h5py_converts_fall_back(path, file_type, data):
    assert_falls_back(write_bytes_as(path, file_type, data), "h5py converts")


def test_a_compound_with_a_variable_length_member_falls_back(path):
    write_hdf5(path, np.array([(1, "a"), (2, "bb")], [("n", "i8"), ("s", h5py.string_dtype())]))
    assert_falls_back(path, "variable-length")


def test_references_fall_back(path):
    with h5py.File(path, "w") as file:
        groups = [file.create_group(name).ref for name in "ab"]
        file.create_dataset("x", data=groups, dtype=h5py.ref_dtype)
    references = assert_falls_back(path, "references").take([1, 0])
    with h5py.File(path) as file:
        assert [file[reference].name for reference in references] == ["/b", "/a"]


def test_a_type_that_h5py_lacks_is_an_error(path):
    with pytest.raises(TypeError, match=r"data\.h5:x has a type that h5py can't read"):
        fastread.open(write_bytes_as(path, h5t.UNIX_D32LE))


def test_booleans_of_one_bit_as_pytables_writes_them(tmp_path):
    one_bit = h5t.decode(h5t.STD_B8LE.encode()[:-2] + b"\1\0")
    values, space = np.array([1, 0, 1], np.uint8), h5py.h5s.create_simple((3,))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = h5py.h5d.create(file.id, b"x", one_bit, space)
        dataset.write(space, space, values, one_bit)
        h5py.h5a.create(dataset, b"flags", one_bit, space).write(values, one_bit)
    source = fastread.open(tmp_path / "a.h5", "x")
    assert source[:].tolist() == source.attrs["flags"].tolist() == [1, 0, 1]
