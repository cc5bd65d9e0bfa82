"""Joining files whose values or axes may mean different things. Any stray warning is an error."""

import pickle
import warnings

import cftime
import h5py
import netCDF4
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastread
from fastread.formats.hdf5 import files

GRID = "time", "lat", "lon"
CUBE = np.arange(27.0).reshape(3, 3, 3)
DAYS = "days since 2020-01-01"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, values=CUBE, dims=GRID, coordinates=(), groups=("",), **attrs):
    """The variables "v" and "w" in each group, on dimensions of the root."""
    values = np.asarray(values)
    with netCDF4.Dataset(path, "w") as file:
        for dim, size in zip(dims, values.shape, strict=False):
            file.createDimension(dim, size)
        for dim, points in dict(coordinates).items():
            file.createVariable(dim, np.asarray(points).dtype, (dim,))[:] = points
        for name in (f"{group}/{name}" for group in groups for name in "vw"):
            variable = file.createVariable(
                name, values.dtype, dims[: values.ndim], fill_value=False
            )
            variable[:] = values
            variable.setncatts(attrs)
    return path


def said(call, *args, **options):
    """The text of the call's one warning, or "" if it gives none."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        call(*args, **options)
    assert [(each.category, each.filename) for each in caught] in (
        [],
        [(fastread.DataWarning, __file__)],
    )
    return "".join(str(each.message) for each in caught)


def each_file(name="v", **options):
    return [fastread.open(path, name, **options) for path in ("1.nc", "2.nc")]


@pytest.mark.parametrize(
    "spellings",
    [
        ["K", "kelvin", "Kelvin", "degK", "degrees K", " K ", ""],
        ["degC", "degree_Celsius", "°C", "celsius", "deg C", "degrees_C"],
        ["m/s", "m s-1", "m s**-1", "m.s^-1", "meters per second", "s-1 m", "m s⁻¹"],
        ["kg m-2 s-1", "kg/m2/s", "kg/(m^2 s)", "kg (m2 s)-1", "kilograms/meter2/sec"],
        ["hPa", "mbar", "millibars", "hectopascal"],
        ["1", "dimensionless", "kg/kg", "1.0"],
        ["degrees_north", "degree_N", "degreesN"],
        [DAYS, "day since 2020-1-1 0:0:0", "d since 2020-01-01T00:00:00.0Z"],
        ["hours since 2020-01-01", "Hours since 2020-01-01 05:30 +05:30"],
        ["months since 2020-01-01", "month since 2020-1-1 00:00:00"],
    ],
)
def test_spellings_of_one_unit_join_quietly(spellings):
    paths = [write(f"{n}.nc", [1.0], units=units) for n, units in enumerate(spellings)]
    assert not said(fastread.open, paths, "v")


@pytest.mark.parametrize(
    "pair",
    [
        ("K", "degC"),
        ("mm", "Mm"),
        ("m", "ms"),
        ("m s-1", "m s-2"),
        ("Pa", "hPa"),
        ("1", "%"),
        ("1e-3", "1e-6"),
        ("kg/m2/s", "kg/(m2/s)"),
        ("hours", "days"),
        (DAYS, "hours since 2020-01-01"),
        ("months since 2020-01-01", "months since 2021-01-01"),
    ],
)
def test_other_units_warn_once_for_all_files_and_columns(pair):
    for number, units in enumerate(["", pair[0], pair[1], pair[1]]):
        write(f"{number}.nc", [1.0], units=units)
    text = said(fastread.open, "*.nc", ["v", "w"])
    assert all(part in text for part in ("2.nc:v", "1.nc:v", *pair))


@pytest.mark.parametrize(
    ("first", "second", "warns"),
    [
        ("", "Gregorian", False),
        ("standard", "proleptic_gregorian", False),
        ("noleap", "365_day", False),
        ("all_leap", "366_day", False),
        ("", "noleap", True),
        ("julian", "standard", True),
    ],
)
def test_calendars(first, second, warns):
    write("1.nc", [1.0], units=DAYS, calendar=first)
    write("2.nc", [1.0], units=DAYS, calendar=second)
    for decode in False, True:
        assert ("calendar" in said(fastread.open, "*.nc", "v", decode=decode)) == warns


@pytest.mark.parametrize(
    "calendar", ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"]
)
def test_times_are_rebased_as_cftime_does(calendar):
    units = [
        "hours since 1900-03-01 06:00",
        "days since 0001-01-01",
        "days since 1582-10-04",
        "minutes since 2000-02-28 12:30:15",
        "seconds since 2101-12-30T00:00:00-03:00",
    ]
    stored = np.array([0, 1, 59, 40_000], "i4")
    paths = [write(f"{n}.nc", stored, units=u, calendar=calendar) for n, u in enumerate(units)]
    dates = np.concatenate([cftime.num2date(stored, each, calendar) for each in units])
    times = pickle.loads(pickle.dumps(fastread.open(paths, "v", decode=True)))
    assert_allclose(times[:], cftime.date2num(dates, units[0], calendar), rtol=1e-14)
    assert times.attrs["units"] == units[0].encode()


def test_whole_times_stay_integers_and_do_not_overflow():
    missing = np.iinfo("i8").min
    write("1.nc", np.int32([5]), units="seconds since 1900-01-01")
    write("2.nc", np.int64([1, missing]), units="days since 2000-01-01")
    expected = np.int64([5, 36_525 * 86_400, missing])
    assert_array_equal(fastread.concat(each_file(decode=True))[:], expected, strict=True)
    backwards = fastread.concat(each_file(decode=True)[::-1])[:]
    assert_allclose(backwards, [1, np.nan, 5 / 86_400 - 36_524], rtol=1e-15)
    write("1.nc", np.int32([5]), units="days since 2000-01-01")
    write("2.nc", np.int32([6]), units="days since 2000-1-1")
    assert fastread.open("*.nc", "v", decode=True).dtype == np.int32


def test_bounds_are_rebased_with_their_times():
    for year in 2020, 2021:
        write(f"{year}.nc", [[0.0, 1.0]], ("time", "ends"), {"time": [0.5]})
        with netCDF4.Dataset(f"{year}.nc", "a") as file:
            file["time"].setncatts({"units": f"days since {year}-01-01", "bounds": "v"})
    batch = fastread.open("*.nc", ["time", "v", "w"], decode=True)[1]
    assert [batch[name].tolist() for name in batch] == [366.5, [366, 367], [0, 1]]


def test_a_pattern_compares_and_rebases_its_matches():
    for path in "1.h5", "2.h5":
        with h5py.File(path, "w") as file:
            for day in 1, 2:
                file[f"run{day}/t"] = [0, 1]
                file[f"run{day}/t"].attrs["units"] = f"days since 2020-01-0{day}"
    assert "decode=True" in said(fastread.open, "*.h5", "*/t")
    assert fastread.open("*.h5", "*/t", decode=True)[:].tolist() == [[0, 1], [1, 2]] * 2


def test_order_of_dimensions():
    write("1.nc", groups=["deep/er"])
    write("2.nc", dims=GRID[::-1], groups=["deep/er"])
    assert "order of their dimensions" in said(fastread.open, "*.nc", "deep/er")
    first, second = each_file("deep/er/v")
    assert not said(fastread.concat, [first, second.T])
    write("3.nc", dims=("t", "latitude", "longitude"))
    assert not said(fastread.concat, [first, fastread.open("3.nc", "v")])


@pytest.mark.parametrize(
    ("view", "reversed_warns", "shifted_warns"),
    [
        (lambda a: a, True, True),
        (lambda a: a.astype("f4").subset([2, 0]), True, True),
        (lambda a: fastread.Table({"x": fastread.concat([a, a])}), True, True),
        (lambda a: a.T, True, True),
        (lambda a: a.reshape(3, 9), True, True),
        (lambda a: a.reshape(9, 3), False, False),
        (lambda a: a.patches(2), True, True),
        (lambda a: a.patches((2, 2)), True, False),
    ],
)
def test_coordinates_through_views(view, reversed_warns, shifted_warns):
    lat = np.array([0.1, 10.1, 20.1])
    write("1.nc", coordinates={"lat": lat})
    for other, warns in (lat[::-1], reversed_warns), (lat + 5, shifted_warns), (np.float32(lat), 0):
        write("2.nc", coordinates={"lat": other})
        assert ("'lat'" in said(fastread.concat, map(view, each_file()))) == warns


def test_the_joined_axis_may_have_any_coordinates(monkeypatch):
    write("1.nc", coordinates={"time": [0, 1, 2], "lat": [1, 2, 3]})
    write("2.nc", coordinates={"time": [3, 4, 5], "lat": [1, 2, 3]})
    assert "'time'" in said(fastread.concat, [each.T for each in each_file()])
    opened, open_file = [], files.open_file
    monkeypatch.setattr(files, "open_file", lambda file: opened.append(file) or open_file(file))
    assert not said(fastread.open, "*.nc", ["v", "w"])
    assert len(opened) == 2


@pytest.mark.parametrize("in_record", [False, True])
def test_enums_may_grow_but_not_change(in_record):
    enums = [{"cat": 0}, {"cat": 0, "dog": 1}, {"cat": 0, "ox": 1}, {"cat": 2}]
    for number, codes in enumerate(enums):
        dtype = h5py.enum_dtype(codes, "i1")
        with h5py.File(f"{number}.h5", "w") as file:
            file.create_dataset("v", (2,), [("kind", dtype)] if in_record else dtype)
    grown = fastread.open(["0.h5", "1.h5"])
    for path in "2.h5", "3.h5":
        with pytest.raises(ValueError, match=f"{path}.*codes"):
            fastread.concat([grown.subset([0]), fastread.open(path)])


def write_loom(path, genes, cells, key="Gene"):
    with h5py.File(path, "w") as file:
        file["matrix"] = file["layers/spliced"] = np.ones((len(genes), len(cells)))
        file[f"row_attrs/{key}"], file["col_attrs/CellID"] = genes, cells


@pytest.mark.parametrize(("name", "key"), [(None, "Gene"), ("layers/spliced", "symbol")])
def test_loom(name, key):
    write_loom("1.loom", ["a", "b"], ["x", "y"], key)
    write_loom("2.loom", np.array([b"b", b"a"]), ["z", "w"], key)
    first, second = (fastread.open(path, name) for path in ("1.loom", "2.loom"))
    with pytest.raises(ValueError, match=r"2\.loom.*genes"):
        fastread.concat([fastread.Table({"x": each.T.subset([0])}) for each in (first, second)])
    assert fastread.concat([first.T, second.subset([1, 0]).T]).shape == (4, 2)
    assert "file.T" in said(fastread.open, "*.loom", name)
    write_loom("3.loom", ["c"], ["x", "y"], key)
    assert fastread.open(["1.loom", "3.loom"], name).shape == (3, 2)


@pytest.mark.parametrize("dtype", ["S{}", ">U{}", "i2,(2,)S{}"])
def test_fixed_strings_are_widened(dtype):
    parts = [np.array(["1234"[:width]]).astype(dtype.format(width)) for width in (2, 4, 3)]
    for number, part in enumerate(parts):
        np.save(f"{number}.npy", part)
    joined = pickle.loads(pickle.dumps(fastread.open("*.npy")))
    assert joined.dtype == parts[1].dtype
    assert_array_equal(joined.take([2, 0, 1]), np.array(["123", "12", "1234"]).astype(joined.dtype))


def test_bytes_are_not_joined_to_text():
    np.save("1.npy", [b"ox"])
    np.save("2.npy", ["cat"])
    with pytest.raises(ValueError, match=r"2\.npy"):
        fastread.open("*.npy")
