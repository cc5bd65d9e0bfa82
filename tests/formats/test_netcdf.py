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
