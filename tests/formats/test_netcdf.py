"""netCDF-4 as its own library writes it, and `decode=True` against xarray."""

import pickle

import h5py
import netCDF4
import numpy as np
import pytest
from format_checks import assert_native, assert_reads_as, write_hdf5

import fastread

f4, f8 = np.float32, np.float64
STORED = np.array([[-1, 0, 1], [5, 100, -128], [127, -2, 3]])


def write_netcdf(path, dtype, fill=None, **attributes):
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("time", None)
        file.createDimension("place", 3)
        options = {"zlib": True, "fletcher32": True, "fill_value": fill}
        endian = "big" if dtype.startswith(">") else "native"
        variable = file.createVariable("x", dtype, ("time", "place"), endian=endian, **options)
        variable.set_auto_maskandscale(False)
        variable.setncatts(attributes)
        variable[:] = STORED.astype(dtype)
    return path


def test_the_one_variable_needs_no_name_and_is_not_decoded_unasked(tmp_path):
    path = write_netcdf(tmp_path / "data.nc", "i2", scale_factor=0.5)
    assert assert_native(path).attrs["scale_factor"] == 0.5
    assert_reads_as(fastread.open(path), STORED.astype("i2"))


@pytest.mark.filterwarnings("ignore:variable 'x' has")
@pytest.mark.parametrize("dtype", ["i1", "u1", ">i2", "i4", "i8", "f4", "f8"])
@pytest.mark.parametrize("fill", [None, 5])
def test_decoding_is_xarrays(tmp_path, dtype, fill):
    xarray = pytest.importorskip("xarray")
    cases = [
        {},
        {"scale_factor": f4(0.1)},
        {"scale_factor": f8(0.1)},
        {"add_offset": f4(273.15)},
        {"scale_factor": f4(0.1), "add_offset": f4(273.15)},
        {"scale_factor": f4(0.1), "add_offset": f8(273.15)},
        {"scale_factor": f8(0.1), "add_offset": f8(273.15), "missing_value": np.array(3, dtype)},
        {"missing_value": np.array([1, 100], dtype)},
        {"_Unsigned": "false", "scale_factor": f4(2), "add_offset": f4(1)},
    ]
    if dtype != ">i2":  # xarray swaps the bytes of that fill value, and so misses it
        cases.append({"_Unsigned": "true"})
    for number, attributes in enumerate(cases):
        path = write_netcdf(tmp_path / f"{number}.nc", dtype, fill, **attributes)
        ours = fastread.open(path, "x", decode=True)
        with xarray.open_dataset(path) as theirs:
            assert ours.dtype.name == theirs["x"].dtype.name, attributes
            np.testing.assert_array_equal(ours.take([2, 0, 1]), theirs["x"].values[[2, 0, 1]])
        assert not {"scale_factor", "_FillValue"} & set(ours.attrs)


def test_an_unsigned_fill_value(tmp_path):
    path = write_netcdf(tmp_path / "data.nc", "i1", -1, _Unsigned="true")
    decoded = fastread.open(path, decode=True)[...]
    np.testing.assert_array_equal(decoded, f4([[np.nan, 0, 1], [5, 100, 128], [127, 254, 3]]))


def test_each_file_is_decoded_with_its_own_scale(tmp_path):
    write_netcdf(tmp_path / "1.nc", "i2", 5, scale_factor=0.5, add_offset=1.0)
    write_netcdf(tmp_path / "2.nc", "i2", 100, scale_factor=2.0, add_offset=1.0)
    source = pickle.loads(pickle.dumps(fastread.open(tmp_path / "*.nc", "x", decode=True)))
    np.testing.assert_array_equal(source.take([4, 1]), [[11, np.nan, -255], [np.nan, 51, -63]])
    for name in "x", ["x"]:
        with pytest.raises(ValueError, match=r"2\.nc.*1\.nc.*decode=True"):
            fastread.open(tmp_path / "*.nc", name)


def test_files_that_are_packed_alike_join_undecoded(tmp_path):
    paths = [write_netcdf(tmp_path / f"{n}.nc", "f4", np.nan, scale_factor=0.5) for n in range(2)]
    assert_reads_as(fastread.open(paths, "x"), np.tile(f4(STORED), (2, 1)))


def test_a_scale_that_is_not_a_number(tmp_path):
    path = write_hdf5(tmp_path / "data.h5", STORED)
    with h5py.File(path, "r+") as file:
        file["x"].attrs["scale_factor"] = "tenths"
    assert_reads_as(fastread.open(path), STORED)
    with pytest.raises(ValueError, match=r"data\.h5:x: its scale_factor"):
        fastread.open(path, decode=True)


@pytest.mark.parametrize("text", ["1e20", "1.e+20f", np.bytes_("-5, 1e20"), ["1e20"]])
def test_a_missing_value_in_text(tmp_path, text):
    path = write_hdf5(tmp_path / "data.h5", f4([1, 1e20]))
    with h5py.File(path, "r+") as file:
        file["x"].attrs["missing_value"] = text
    assert_reads_as(fastread.open(path, decode=True), f4([1, np.nan]))


def test_a_missing_value_that_is_no_number_marks_nothing(tmp_path):
    path = write_hdf5(tmp_path / "data.h5", STORED)
    with h5py.File(path, "r+") as file:
        file["x"].attrs.update(missing_value="n/a", scale_factor="0.5")
    with pytest.warns(fastread.DataWarning, match="'n/a'"):
        assert_reads_as(fastread.open(path, decode=True), STORED * 0.5)


def test_dimensions_are_not_variables(tmp_path):
    path = tmp_path / "data.nc"
    with netCDF4.Dataset(path, "w") as file:
        for group in file.createGroup("a"), file.createGroup("b"):
            group.createDimension("depth", 2)
            group.createDimension("station", 3)
            group.createVariable("depth", "i4", ("station",))[:] = [10, 20, 30]
    assert fastread.open(path, "a/depth")[:].tolist() == [10, 20, 30]
    assert pickle.loads(pickle.dumps(fastread.open(path, "a")))[2] == {"depth": 30}
    for pattern in "*/depth", "*/*":
        assert fastread.open(path, pattern)[:].tolist() == [[10, 20, 30]] * 2
    with pytest.raises(KeyError, match=r"only a dimension.*holds 'a/depth', 'b/depth'\W*$"):
        fastread.open(path, "a/station")
    with pytest.raises(KeyError, match="no array matches"):
        fastread.open(path, "*/station")


def write_short(path, written, dtype="f4", fill=None):
    """The dimension "time" has 5 steps, though only "full" reaches them."""
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("time", None)
        file.createDimension("place", 3)
        file.createVariable("full", "i2", ("time",))[:5] = 1
        file.createVariable("time", "f8", ("time",))[:written] = np.arange(written)
        short = file.createVariable("g/x", dtype, ("time", "place"), fill_value=fill)
        short[:written] = np.arange(written * 3).reshape(-1, 3)
        file.createVariable("across", dtype, ("place", "time"))[:, :written] = short[:written].T
    return path


@pytest.mark.parametrize(("dtype", "fill"), [("f4", None), ("i2", -1), ("i4", None)])
@pytest.mark.parametrize("written", [0, 2])
def test_a_variable_shorter_than_its_unlimited_dimension(tmp_path, dtype, fill, written):
    path = write_short(tmp_path / "1.nc", written, dtype, fill)
    table = fastread.open(path, ["full", "time", "g/x"], decode=True)
    with netCDF4.Dataset(path) as file:
        for name in "time", "g/x":
            assert_reads_as(table[name], file[name][:].astype(table[name].dtype).filled(np.nan))
    assert_reads_as(fastread.open(path, "across", decode=True).T, table["g/x"][:])
    write_short(tmp_path / "2.nc", 5, dtype, fill)
    assert fastread.open(tmp_path / "*.nc", "g/x", decode=True)[[4, 9], 0][1] == 12
    with pytest.warns(fastread.DataWarning, match="decode=True") as caught:
        assert len(fastread.open([path, path], ["time", "g/x"])) == 2 * written
    assert len(caught) == 1
