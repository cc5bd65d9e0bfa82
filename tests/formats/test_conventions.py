"""What MATLAB and pandas mean by their HDF5 files, and attributes that are read when needed."""

import os
import pickle
import warnings

import h5py
import numpy as np
import pytest
import scipy.sparse
from format_checks import assert_reads_as, run_python, write_hdf5
from numpy.testing import assert_array_equal

import fastread


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.h5"


@pytest.mark.parametrize(("kind", "dtype"), [("double", "f8"), ("int16", "i2"), ("char", "u2")])
def test_an_empty_matlab_matrix(path, kind, dtype):
    with h5py.File(path, "w") as file:
        file["s/m"], file["odd"] = np.uint64([0, 3]), np.uint64([2, 3])
        for name in "s/m", "odd":
            file[name].attrs.update(MATLAB_class=np.bytes_(kind), MATLAB_empty=np.uint8(1))
    assert_array_equal(fastread.open(path, "s/m")[:], np.empty((3, 0), dtype), strict=True)
    assert fastread.open(path, "*/m").shape == (1, 3, 0)
    with pytest.raises(fastread.CorruptDataError, match="marked as empty"):
        fastread.open(path, "odd")


@pytest.mark.parametrize("factor", [1.0, 1 + 2j, 0.0])
def test_a_sparse_matlab_matrix(path, factor):
    dense = np.array([[1, 0, 0], [0, 0, 2], [0, 3, 0], [0, 4, 0]]) * factor
    matrix = scipy.sparse.csc_array(dense)
    with h5py.File(path, "w") as file:
        file.create_group("#refs#")
        group = file.create_group("m")
        group.attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=np.uint64(4))
        group["jc"] = np.uint64(matrix.indptr)
        if factor:
            stored = [("real", "f8"), ("imag", "f8")] if factor.imag else "f8"
            group.update(data=matrix.data.view(stored), ir=np.uint64(matrix.indices))
    source = pickle.loads(pickle.dumps(fastread.open(path)))
    assert_array_equal(source.take([2, 0]).toarray(), dense.T[[2, 0]], strict=True)
    assert_array_equal(fastread.concat([source, source]).dense()[3:], dense.T)


def test_matlabs_own_files(corpus):
    def dense(name):
        return fastread.open(corpus / "mat-jl/sparse.mat", f"sparse_{name}").dense()[:]

    assert_array_equal(dense("eye"), np.eye(20))
    assert_array_equal(dense("zeros"), np.zeros((20, 20)))
    assert_array_equal(dense("complex"), dense("random") * (1 + 1j))
    assert dense("empty").shape == fastread.open(corpus / "mat-jl/array.mat", "empty").shape


def test_a_gene_without_a_name_does_not_take_anothers(path):
    with h5py.File(path, "w") as file:
        file["X"] = np.zeros((2, 3))
        file.create_group("var").attrs["_index"] = "symbol"
        file["var/symbol/codes"], file["var/symbol/categories"] = [0, -1, 1], [b"A", b"B"]
    assert list(fastread.open(path, "X").column_names) == ["A", "nan", "B"]


@pytest.fixture
def pd():
    pytest.importorskip("tables")
    return pytest.importorskip("pandas")


@pytest.fixture
def frame(pd):
    numbers = np.arange(5)
    columns = {"é": numbers / 2, "n": numbers, "km/h": numbers * 1.5, "odd": numbers % 2 == 1}
    times = {"at": numbers.astype("M8[s]"), "for": numbers.astype("m8[ns]")}
    return pd.DataFrame(columns | times | {"a*b": np.uint8(numbers), "axis1": -numbers})


@pytest.mark.parametrize("options", [{}, {"complevel": 1}])
@pytest.mark.parametrize("rows", [5, 0])
def test_a_pandas_frame_is_a_table(path, frame, options, rows):
    if options:  # pandas 2 can't compress times with PyTables 3.12
        frame = frame.drop(columns=["at", "for"])
    frame[:rows].to_hdf(path, key="frame", **options)
    for table in fastread.open(path, "frame"), fastread.open(path):
        assert table.columns == list(frame)
        for name in frame:
            assert_reads_as(pickle.loads(pickle.dumps(table[name])), frame[name].to_numpy()[:rows])
    assert len(fastread.open([path, path], ["frame/km/h", "n"])) == 2 * rows


def test_pandas_column_names_that_are_not_strings(path, pd):
    values = np.arange(4.0).reshape(2, 2)
    pd.DataFrame(values).to_hdf(path, key="numbers")
    levels = pd.MultiIndex.from_tuples([("b", 1), ("a", 2)])
    pd.DataFrame(values, columns=levels).to_hdf(path, key="levels")
    with warnings.catch_warnings(action="ignore"):
        pd.DataFrame(values, columns=["a", 1]).to_hdf(path, key="mixed")
    assert fastread.open(path, "numbers")[1] == {"0": 2, "1": 3}
    assert fastread.open(path, "levels")[1] == {"b/1": 2, "a/2": 3}
    with pytest.raises(ValueError, match=r"data\.h5:mixed is a pandas frame.*pickle"):
        fastread.open(path, "mixed")
    assert_reads_as(fastread.open(path, "mixed/block0_values"), values)


def test_pickled_columns_are_left_out_unread(path, frame):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(path.with_name("unpickled")),)

    with warnings.catch_warnings(action="ignore"):
        frame.assign(note=Marker()).to_hdf(path, key="frame")
    with pytest.warns(fastread.DataWarning, match="'note'") as caught:
        assert list(fastread.open([path, path], "frame")[0]) == list(frame)
    assert len(caught) == 1
    with pytest.raises(ValueError, match="note is not numeric"):
        fastread.open(path, "frame/note")
    assert not path.with_name("unpickled").exists()


def test_pandas_table_format(path, frame):
    frame = frame[["n", "odd", "at"]]
    frame.to_hdf(path, key="named", format="table", data_columns=True)
    frame.to_hdf(path, key="blocks", format="table", data_columns=["n"])
    table = fastread.open(path, "named")
    assert table.columns == list(frame)
    for name in frame:
        assert_reads_as(table[name], frame[name].to_numpy())
    with pytest.raises(ValueError, match=r"pandas.*data_columns=True"):
        fastread.open(path, "blocks")
    assert fastread.open(path, "blocks/n")[:].tolist() == frame["n"].tolist()


@pytest.mark.parametrize("key", ["units", "remark"])
def test_damaged_attributes_do_not_stop_reading(path, key):
    with h5py.File(path, "w", libver="earliest") as file:
        file["g/x"] = [1, 2, 3]
        for name in "/", "g", "g/x":
            file[name].attrs[key] = "some text"
    script = """
        import sys, fastread
        path, key = sys.argv[1], sys.argv[2].encode()
        sound = open(path, "rb").read()
        places = [at for at in range(len(sound)) if sound.startswith(key, at)]
        for offset in range(-8, 56):
            damaged = bytearray(sound)
            for place in places:
                damaged[place + offset] = 0xFF
            with open(f"{path}{offset}", "wb") as file:
                file.write(damaged)
            try:
                table = fastread.open(f"{path}{offset}", "g", decode=True)
            except fastread.CorruptDataError:
                continue
            assert table["x"][:].tolist() == fastread.take(f"{path}{offset}", [0, 1, 2]).tolist()
            print(offset)
    """
    assert "9" in run_python(script, path, key).split()  # where HDF5 crashes on the value


def test_a_damaged_heap_does_not_stop_reading(path):
    with h5py.File(path, "w", libver="earliest") as file:
        file["x"] = [1, 2, 3]
        file["x"].attrs["remark"] = "some text"
    script = """
        import sys, fastread
        sound = open(sys.argv[1], "rb").read()
        for offset in range(sound.index(b"GCOL"), sound.index(b"some text") + 32):
            for value in 0, 0x70:  # some sizes lead HDF5 into an endless loop
                with open(path := f"{sys.argv[1]}{offset}-{value}", "wb") as file:
                    file.write(sound[:offset] + bytes([value]) + sound[offset + 1 :])
                assert fastread.open(path)[:].tolist() == [1, 2, 3]
    """
    run_python(script, path)


@pytest.mark.parametrize("decode", [False, True])
@pytest.mark.parametrize("options", [{}, {"libver": "latest"}, {"userblock_size": 512}])
def test_attributes_outlive_the_file(path, options, decode):
    attrs = {"units": "m", "größe": "ü", "none": "", "names": ["a", "bc"], "code": np.bytes_("x")}
    attrs |= {"flag": True, "big": np.arange(3, dtype=">i2"), "long": "text" * 2000}
    attrs |= {f"key{number}": number / 2 for number in range(40)}
    with h5py.File(path, "w", **options) as file:
        file["g/x"], file["g/y"] = [1, 2], [3, 4]
        file["g/y"].make_scale()
        file["g/x"].dims[0].attach_scale(file["g/y"])
        file["g/x"].attrs["scale_factor"] = 2.0
        for name in "g", "g/x", "g/y":
            file[name].attrs.update(attrs)
    with h5py.File(linking := path.with_name("linking.h5"), "w") as file:
        file["z"] = h5py.ExternalLink(path, "g/x")
    names = (path, "g"), ([path, path], "g/x"), (path, "*/x"), (linking, "z")
    table, *arrays = (fastread.open(*each, decode=decode) for each in names)
    table.close()
    path.write_bytes(b"")
    linking.unlink()
    for source in table, table["x"], table["y"].subset([0]), *arrays:
        assert type(source.attrs) is dict
        np.testing.assert_equal({key: source.attrs[key] for key in attrs}, attrs)
    assert ("scale_factor" in table["x"].attrs) != decode


def test_arrays_with_attributes_join_after_their_file_is_gone(path):
    write_hdf5(path, [1, 2])
    with h5py.File(path, "r+") as file:
        file["x"].attrs["units"] = "m"
    array = fastread.open(path)
    path.unlink()
    assert fastread.concat([array, array])[:].tolist() == [1, 2, 1, 2]
