"""`stack`, `lazy` and `RaggedArray.of` equal NumPy, and read no more than they need."""

import pickle

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

import fastread

VALUES = np.arange(3 * 6 * 5 * 4, dtype="i2").reshape(3, 6, 5, 4)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "variables.h5"
    with h5py.File(path, "w") as file:
        for name, values in zip("tuv", VALUES, strict=True):
            file.create_dataset(name, data=values, chunks=(1, 1, 4), compression="gzip")
        file["all"], file["real"] = VALUES, VALUES[0] / 2
    return path


@st.composite
def keys(draw, shape):
    """Slices, integers, new axes and perhaps one list, which leave at least one axis."""
    key = list(
        draw(
            arrays.basic_indices(shape, min_dims=1, allow_ellipsis=False).map(
                np.index_exp.__getitem__
            )
        )
    )
    if key and shape and draw(st.booleans()):
        axis = draw(st.integers(0, len(key) - 1))
        size = shape[axis]
        key[axis] = draw(st.lists(st.integers(-size, size - 1), max_size=4)) if size else []
    if draw(st.booleans()):
        key.insert(draw(st.integers(0, len(key))), None)
    return tuple(key)


@given(st.data())
def test_lazy_views_of_lazy_views(path, data):
    view, expected = fastread.open(path, "all"), VALUES
    for _ in range(2):
        key = data.draw(keys(expected.shape))
        view, expected = view.lazy[key], expected[key]
        assert view.shape == expected.shape
    key = data.draw(keys(expected.shape))
    assert_array_equal(view[key], expected[key], strict=True)
    assert_array_equal(pickle.loads(pickle.dumps(view))[...], expected)
    rows = list(fastread.Sampler(view, 1000, shuffle="chunks"))
    assert sum(map(len, rows)) == len(expected)


@given(st.integers(-4, 3), st.data())
def test_stack_along_any_axis(path, axis, data):
    view = fastread.stack([fastread.open(path, name) for name in "tuv"], axis)
    expected = np.stack(VALUES, axis)
    key = data.draw(keys(expected.shape))
    assert_array_equal(view[key], expected[key], strict=True)
    assert_array_equal(pickle.loads(pickle.dumps(view)).take([2, 0, 2]), expected[[2, 0, 2]])


def test_stack_promotes_dtypes_and_takes_tables(path):
    tables = [fastread.open(path, {"x": name}) for name in ("t", "real")]
    expected = np.stack([VALUES[0], VALUES[0] / 2], 1)
    assert_array_equal(fastread.stack(tables, 1)[:]["x"], expected, strict=True)


def test_channels_at_two_times_decode_only_their_chunks(path):
    engine = fastread.Engine(cache_bytes=0)
    levels = [fastread.open(path, name, engine=engine).lazy[:, [0, 3]] for name in "tv"]
    samples = fastread.windows(fastread.stack(levels, axis=1), [0, 2])
    assert_array_equal(samples[1], np.stack(VALUES[[0, 2]], 1)[[1, 3]][:, :, [0, 3]])
    assert samples.stats().chunks_decoded == 2 * 2 * 2


def test_a_lazy_view_keeps_the_list_as_it_was(path):
    levels = [0, 3]
    view = fastread.open(path, "t").lazy[:, levels]
    levels[0] = 1
    assert_array_equal(pickle.loads(pickle.dumps(view))[:], VALUES[0][:, [0, 3]])


@pytest.mark.parametrize("key", [(0, 0, 0), [[0, 1], [2, 3]]])
def test_a_lazy_view_needs_rows_and_a_flat_list(path, key):
    with pytest.raises(IndexError, match="lazy view"):
        fastread.open(path, "t").lazy[key]


def test_other_shapes_do_not_stack(path):
    t = fastread.open(path, "t")
    with pytest.raises(ValueError, match=r"\(2, 5, 4\).*RaggedArray.of"):
        fastread.stack([t, t.lazy[:2]])


def test_each_array_is_one_ragged_row(path):
    t = fastread.open(path, "t")
    clouds = fastread.RaggedArray.of([t, t.lazy[:0], fastread.open(path, "v").lazy[:2]])
    batch = pickle.loads(pickle.dumps(clouds)).take([2, 1, 0])
    expected = VALUES[2, :2], VALUES[0, :0], VALUES[0]
    assert [row.tolist() for row in batch] == [row.tolist() for row in expected]


def test_coordinates_are_compared_where_views_have_put_them(tmp_path):
    netcdf = pytest.importorskip("netCDF4")
    for name, units, latitudes in ("t", "K", [-45, 0, 45]), ("u", "m/s", [45, 0, -45]):
        with netcdf.Dataset(tmp_path / name, "w") as file:
            file.createDimension("time", 2), file.createDimension("lat", 3)
            file.createVariable("lat", "f8", ("lat",))[:] = latitudes
            file.createVariable("v", "f4", ("time", "lat"))[:] = np.ones((2, 3))
            file["v"].units = units
    t, u = (fastread.open(tmp_path / name, "v") for name in "tu")
    for axis in 0, 1:
        with pytest.warns(fastread.DataWarning, match="lat"):
            fastread.stack([t, u], axis)
        fastread.stack([t, u.lazy[:, ::-1]], axis)
    fastread.stack([t.lazy[:, [2, 0]], u.lazy[:, ::2]], 1)


def year(path, latitudes=(-45, 45), **attrs):
    """Two channels, of which the second has `attrs`."""
    with pytest.importorskip("netCDF4").Dataset(path, "w") as file:
        file.createDimension("time", 3), file.createDimension("lat", 2)
        file.createVariable("lat", "f8", ("lat",))[:] = latitudes
        for name in "tu":
            file.createVariable(name, "i2", ("time", "lat"))[:] = np.ones((3, 2))
        file["u"].setncatts({"units": "m/s", "scale_factor": 0.5, **attrs})
    return fastread.stack([fastread.open(path, name) for name in "tu"], axis=1)


def test_stacks_are_compared_when_they_are_joined(tmp_path):
    first = year(tmp_path / "first")
    alike = fastread.concat([first, year(tmp_path / "alike", units="m s-1")])
    assert pickle.loads(pickle.dumps(alike.lazy[:, ::-1]))[:].shape == (6, 2, 2)
    knots = year(tmp_path / "knots", units="knots")
    with pytest.warns(fastread.DataWarning, match="'knots' against 'm/s'"):
        fastread.concat([first, knots])
    fastread.concat([first.lazy[:, :1], knots.lazy[:, :1]])
    with pytest.warns(fastread.DataWarning, match="axis 'lat'"):
        fastread.windows([first, year(tmp_path / "south", latitudes=(45, -45))], [0, 1])
    with pytest.raises(ValueError, match=r"scale_factor.*decode=True"):
        fastread.concat([first, year(tmp_path / "finer", scale_factor=0.25)])


def test_rows_that_are_packed_differently_warn(tmp_path):
    year(tmp_path / "1"), year(tmp_path / "2", scale_factor=0.25)
    with pytest.warns(fastread.DataWarning, match=r"scale_factor.*decode=True"):
        fastread.stack(fastread.open_each(tmp_path / "?", "u"))
    decoded = fastread.stack(fastread.open_each(tmp_path / "?", "u", decode=True))
    assert decoded[:, 0, 0].tolist() == [0.5, 0.25]


def test_rows_that_are_made_of_no_stored_rows_can_be_shuffled_by_chunks(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("x", data=np.ones((4, 3)), chunks=(2, 3))
    nothing = fastread.open(tmp_path / "x.h5", "x").lazy[:0]
    for view in fastread.stack([nothing] * 3), nothing.reshape(3, 0):
        [rows] = fastread.Sampler(view, 3, shuffle="chunks")
        assert sorted(rows) == [0, 1, 2]
