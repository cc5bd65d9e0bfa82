""".npy, .npz, raw files and memmaps."""

import gzip
import io
import os
import pickle
import zipfile

import numpy as np
import pytest
from format_checks import assert_reads_as, assert_same, run_python, values
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from numpy.lib.format import write_array

import fastread
from fastread.formats.npy_header import MAX_HEADER_BYTES

DATA = values((7, 4, 3))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.npy"


def npy_bytes(array, version=None):
    buffer = io.BytesIO()
    write_array(buffer, array, version)
    return buffer.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + data


class TestNpy:
    @pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
    @pytest.mark.parametrize("order", "CF")
    def test_versions_and_orders(self, path, version, order):
        path.write_bytes(npy_bytes(np.asarray(DATA, order=order), version))
        source = fastread.open(path)
        assert_reads_as(source, DATA)
        assert source.native
        assert source.take([1, 2]).flags.c_contiguous

    @pytest.mark.parametrize(
        "dtype",
        [
            *[">f8", "f2", "?", "c8", "U3", "S2", "V2", "M8[ms]", "m8[D]"],
            [("温度", "f4"), ("b", [("c", ">i2", (2,))])],
            {"names": ["a", "b"], "formats": ["u1", "f8"], "offsets": [1, 8], "itemsize": 24},
            [(f"a field with a long name {number}", "u1") for number in range(3000)],
        ],
        ids=lambda dtype: str(dtype)[:20],
    )
    def test_dtypes(self, path, dtype):
        data = np.zeros((5, 2), dtype)
        data.view("u1")[...] = np.random.default_rng(0).integers(0, 2, data.view("u1").shape)
        path.write_bytes(npy_bytes(data, (3, 0)))
        source = fastread.open(path)
        assert source.dtype == data.dtype
        assert source[1:].tobytes() == data[1:].tobytes()

    @pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0)])
    def test_arrays_without_items(self, path, shape):
        np.save(path, np.zeros(shape))
        assert_reads_as(fastread.open(path), np.zeros(shape))

    def test_a_header_from_python_2(self, path):
        header = "{'descr': [(u'2L', '<i2', (1L,))], 'fortran_order': False, 'shape': (2L,), }\n"
        path.write_bytes(with_header(header, b"\1\0\2\0"))
        assert fastread.open(path)[...]["2L"].tolist() == [[1], [2]]

    def test_values_that_look_like_hdf5(self, path):
        data = np.zeros(1024, "u1")
        data[384:392] = list(b"\x89HDF\r\n\x1a\n")
        np.save(path, data)
        assert path.read_bytes()[512:516] == b"\x89HDF"
        assert_reads_as(fastread.open(path), data)

    def test_objects_are_never_unpickled(self, path):
        class Marker:
            def __reduce__(self):
                return os.mkdir, (str(path.parent / "unpickled"),)

        np.save(path, np.array([Marker()]))
        np.savez(path.parent / "data.npz", x=np.array([Marker()]), y=DATA)
        for file, name in (path, None), (path.parent / "data.npz", "x"):
            with pytest.raises(ValueError, match=r"data\.np.* holds pickled Python objects"):
                fastread.open(file, name)
        assert not (path.parent / "unpickled").exists()
        assert_reads_as(fastread.open(path.parent / "data.npz", "y"), DATA)

    @pytest.mark.parametrize("size", [7, 9, 60, 128, -1])
    def test_a_file_that_is_cut_short(self, path, size):
        path.write_bytes(npy_bytes(DATA)[:size])
        with pytest.raises(fastread.CorruptDataError, match=r"data\.npy.*cut short"):
            fastread.open(path)

    @pytest.mark.parametrize(
        "header",
        [
            "{'descr': '<i4', 'fortran_order': False}",
            "{'descr': '<i4', 'fortran_order': 0, 'shape': (1,)}",
            "{'descr': '<i4', 'fortran_order': False, 'shape': (-1,)}",
            "{'descr': '<i4', 'fortran_order': False, 'shape': (0, 1180591620717411303424)}",
            "{'descr': 'nonsense', 'fortran_order': False, 'shape': (1,)}",
            "{'descr': [()], 'fortran_order': False, 'shape': (1,)}",
            "{'descr': str(4), 'fortran_order': False, 'shape': (1,)}",
            "(" * 5000,
        ],
        ids=range(8),
    )
    def test_a_damaged_header(self, path, header):
        path.write_bytes(with_header(header, bytes(8)))
        with pytest.raises(fastread.CorruptDataError, match=r"data\.npy: the .npy header is dam"):
            fastread.open(path)

    @given(place=st.integers(6, 127), byte=st.integers(0, 255))
    def test_any_damaged_byte_reads_as_in_numpy_or_names_the_file(
        self, tmp_path_factory, place, byte
    ):
        path, data = tmp_path_factory.mktemp("npy") / "data.npy", bytearray(npy_bytes(DATA))
        data[place] = byte
        path.write_bytes(data)
        try:
            outcome = fastread.open(path)[...]
        except (ValueError, fastread.CorruptDataError) as error:
            outcome = str(error)
        if isinstance(outcome, str):
            assert str(path) in outcome
        else:
            assert_same(outcome, np.load(path))

    def test_limits(self, path):
        path.write_bytes(b"\x93NUMPY\x02\x00" + (MAX_HEADER_BYTES + 1).to_bytes(4, "little"))
        with pytest.raises(ValueError, match=r"data\.npy claims a .npy header of 1,048,577 bytes"):
            fastread.open(path)
        shape = (1,) * 65
        path.write_bytes(
            with_header(f"{{'descr':'u1','fortran_order':False,'shape':{shape}}}", b"1")
        )
        with pytest.raises(ValueError, match=r"data\.npy has 65 axes"):
            fastread.open(path)

    def test_gzipped(self, path, cache_folder):
        path.write_bytes(gzip.compress(npy_bytes(DATA)))
        source = fastread.open(path)
        assert_reads_as(pickle.loads(pickle.dumps(source)), DATA)
        assert str(path) in repr(source)
        assert any(cache_folder.iterdir())

    def test_a_fault_in_a_gzipped_file_names_that_file(self, path):
        path.write_bytes(gzip.compress(npy_bytes(DATA)[:50]))
        with pytest.raises(fastread.CorruptDataError, match=r"data\.npy: once unpacked.*cut short"):
            fastread.open(path)

    def test_h5py_is_not_imported(self, path):
        np.save(path, DATA)
        script = "import sys, fastread; fastread.open(sys.argv[1]); print('h5py' in sys.modules)"
        assert run_python(script, path) == "False\n"

    def test_numpy_take_reads_only_its_rows(self, path):
        np.save(path, DATA)
        source = fastread.open(path)
        assert_same(np.take(source, [5, 1], axis=0), DATA[[5, 1]])
        with pytest.raises(TypeError):
            np.take(source, [0.5], axis=0)
        assert source.stats().rows == 2


class TestNpz:
    @pytest.fixture
    def path(self, tmp_path):
        return tmp_path / "data.npz"

    @pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
    def test_members(self, path, save, cache_folder):
        members = {"odd": np.arange(7, dtype="u1"), "x": DATA, "a/é": np.asfortranarray(DATA)}
        save(path, **members, scalar=3)
        table = fastread.open(path)
        assert table.columns == list(members)
        for name, expected in members.items():
            assert_reads_as(table[name], expected)
            assert_reads_as(fastread.open(path, name), expected)
        assert any(cache_folder.iterdir()) == (save is np.savez_compressed)

    def test_one_member_needs_no_name(self, path):
        np.savez(path, DATA)
        assert_reads_as(fastread.open(path), DATA)

    @pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_BZIP2])
    @pytest.mark.parametrize("zip64", [False, True])
    def test_archives_from_other_writers(self, path, method, zip64):
        with zipfile.ZipFile(path, "w", method) as archive:
            archive.writestr("README", "not an array")
            with archive.open("x.npy", "w", force_zip64=zip64) as member:
                member.write(npy_bytes(DATA))
        assert_reads_as(fastread.open(path), DATA)

    def test_a_file_that_is_cut_short(self, path):
        np.savez(path, x=DATA)
        os.truncate(path, 300)
        with pytest.raises(fastread.CorruptDataError, match=r"data\.npz.*cut short"):
            fastread.open(path)

    def test_a_short_member_does_not_run_into_the_next(self, path):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("x.npy", npy_bytes(DATA)[:-4])
            archive.writestr("y.npy", npy_bytes(DATA))
        with pytest.raises(fastread.CorruptDataError, match=r"data\.npz, dataset 'x'.*cut short"):
            fastread.open(path, "x")

    def test_a_smaller_rewrite_is_not_taken_for_a_cut(self, path):
        np.savez(path, first=np.zeros(100), x=DATA, last=np.zeros(100))
        source = fastread.open(path, "x")
        np.savez(path, first=np.zeros(100), x=DATA + 1)
        with pytest.raises(OSError, match=r"data\.npz"):
            source.take([0])


class TestRaw:
    def test_rows_after_an_offset(self, tmp_path):
        (tmp_path / "raw").write_bytes(b"abc" + DATA.astype(">u2").tobytes())
        for dtype, row_shape in (">u2", (4, 3)), (np.dtype((">u2", 3)), 4):
            source = fastread.open_raw(tmp_path / "raw", dtype, row_shape, offset=3)
            assert_reads_as(pickle.loads(pickle.dumps(source)), DATA.astype(">u2"))

    def test_a_glob(self, tmp_path):
        for number, part in (1, DATA[:2]), (2, DATA[:0]), (10, DATA[2:]):
            part.tofile(tmp_path / f"{number}.bin")
        assert_reads_as(fastread.open_raw(tmp_path / "*.bin", "i4"), DATA.ravel())

    @pytest.mark.parametrize(
        ("size", "arguments", "message"),
        [
            (10, {"dtype": "i4"}, "raw does not hold whole rows.*2 bytes are left"),
            (0, {"dtype": "i4"}, "raw is empty"),
            (8, {"dtype": "i4", "offset": 12}, "past the end of .*raw"),
            (8, {"dtype": "i4", "offset": -4}, "negative"),
            (8, {"dtype": "i4", "row_shape": (2, 0)}, "positive"),
            (8, {"dtype": object}, "no objects"),
            (8, {"dtype": "S"}, "fixed size"),
        ],
    )
    def test_refusals(self, tmp_path, size, arguments, message):
        (tmp_path / "raw").write_bytes(bytes(size))
        with pytest.raises(ValueError, match=message):
            fastread.open_raw(tmp_path / "raw", **arguments)


class TestMemmap:
    @given(key=basic_indices(DATA.shape, min_dims=1), axes=st.permutations(range(3)))
    def test_any_view(self, tmp_path_factory, key, axes):
        path = tmp_path_factory.mktemp("memmap") / "data.npy"
        np.save(path, DATA)
        whole = np.load(path, mmap_mode="r")
        for view in whole[key], whole.transpose(axes), np.asarray(whole)[2:].reshape(-1, 2):
            assert_reads_as(pickle.loads(pickle.dumps(fastread.open(view))), np.array(view))

    def test_a_field_at_an_offset_beyond_a_page(self, path):
        records = np.array([(row, -row) for row in range(9)], [("a", "u1"), ("b", ">f4")])
        path.write_bytes(bytes(5001) + records.tobytes())
        view = np.memmap(path, records.dtype, "r", offset=5001)["b"][3:]
        assert_reads_as(fastread.open(view), records["b"][3:])

    def test_what_has_been_written_through_it_is_read(self, path):
        view = np.memmap(path, "i4", "w+", shape=DATA.shape)
        view[...] = DATA
        assert_reads_as(fastread.open(view), DATA)

    def test_memmaps_whose_values_are_not_the_files(self, path):
        np.save(path, DATA)
        view = np.load(path, mmap_mode="r")
        with pytest.raises(ValueError, match="a copy"):
            fastread.open(view.copy())
        with pytest.raises(ValueError, match=r"data\.npy is mapped copy-on-write"):
            fastread.open(np.load(path, mmap_mode="c"))
        path.unlink()
        np.save(path, DATA + 1)
        with pytest.raises(ValueError, match=r"data\.npy has been deleted or replaced"):
            fastread.open(view)


class TestArraysSavedOneAfterAnother:
    def test_the_first_comes_with_one_warning(self, path):
        path.write_bytes(npy_bytes(DATA) + npy_bytes(DATA[::-1]))
        with pytest.warns(fastread.DataWarning, match=r"data\.npy holds several.*arr_0") as said:
            source = fastread.open([path, path])
        assert len(said) == 1
        assert_same(source[:], np.concatenate([DATA, DATA]))

    def test_each_has_a_name(self, path):
        arrays = [DATA, np.asfortranarray(DATA[::-1]), *[DATA] * 8, DATA[::-1]]
        path.write_bytes(b"".join(map(npy_bytes, arrays)))
        assert_reads_as(fastread.open(path, "arr_0"), DATA)
        assert_same(fastread.open(path, "arr_1")[:], DATA[::-1].copy())
        assert_same(fastread.open(path, "arr_*")[:], np.array(arrays, order="C"))
        with pytest.raises(KeyError, match="arr_11"):
            fastread.open(path, "arr_11")

    def test_a_cut_one_spoils_no_earlier_one(self, path):
        path.write_bytes(npy_bytes(DATA) + npy_bytes(DATA)[:-1])
        assert_reads_as(fastread.open(path, "arr_0"), DATA)
        with pytest.raises(fastread.CorruptDataError, match=r"arr_1.*cut short"):
            fastread.open(path, "arr_*")

    def test_padding_is_no_array(self, path):
        path.write_bytes(npy_bytes(DATA) + bytes(100))
        assert_reads_as(fastread.open(path), DATA)


def test_a_header_that_is_read_as_raw_values_warns(tmp_path):
    tokens = np.arange(5, dtype="u2")
    np.save(tmp_path / "saved.npy", tokens)
    with pytest.warns(fastread.DataWarning, match=r"saved\.npy.*fastread\.open"):
        assert len(fastread.open_raw(tmp_path / "saved.npy", "u2")) == 64 + 5
    assert fastread.open_raw(tmp_path / "saved.npy", "u1")[1:6].tobytes() == b"NUMPY"

    header = np.pad(np.array([20240520, 1, 5], "<i4"), (0, 253))
    (tmp_path / "shard.bin").write_bytes(header.tobytes() + tokens.tobytes())
    with pytest.warns(fastread.DataWarning, match="offset=1024"):
        fastread.open_raw(tmp_path / "shard.bin", "u2")
    assert_same(fastread.open_raw(tmp_path / "shard.bin", "u2", offset=1024)[:], tokens)
