"""Whatever the storage, the I/O path and the views, reading gives NumPy's answer."""

import itertools
import math
import pickle

import h5py
import numpy as np
import pytest
from arrays import arrays, assert_same, keys, random_array, row_lists, storage_options, store
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import fastread


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("arrays")


@pytest.fixture(scope="module")
def engines(io):
    """No cache, one that evicts all the time, and one that holds everything."""
    return [fastread.Engine(threads=3, cache_bytes=size, io=io) for size in (0, 300, 1 << 20)]


def draw_stored(data, folder, values, engine):
    return store(folder, values, engine, **data.draw(storage_options(values.shape)))


def check_reads(data, source, values):
    assert (source.shape, source.dtype, len(source)) == (values.shape, values.dtype, len(values))
    rows = data.draw(row_lists(len(values), max_size=12))
    expected = values.take(np.array(rows, int), axis=0)
    assert_same(source.take(rows), expected)
    assert_same(source.take(np.array(rows, int) % max(1, len(values))), expected)
    assert_same(source.submit(rows).result(), expected)
    for _ in range(2):
        key = data.draw(keys(values.shape))
        assert_same(source[key], values[key])
    axis = data.draw(st.integers(-values.ndim, values.ndim - 1))
    picks = np.array(data.draw(row_lists(values.shape[axis], max_size=4)), int)
    picks = picks.reshape(data.draw(st.sampled_from([picks.shape, (1, len(picks))])))
    assert_same(source.take(picks, axis=axis), values.take(picks, axis=axis))


@given(values=arrays(), data=st.data())
def test_stored_arrays(folder, engines, values, data):
    source = draw_stored(data, folder, values, data.draw(st.sampled_from(engines)))
    check_reads(data, source, values)


@given(values=arrays(), data=st.data())
def test_shards_that_are_unequal_empty_and_stored_differently(folder, engines, values, data):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(values)), min_size=1, max_size=3)))
    shards = [draw_stored(data, folder, part, engines[1]) for part in np.split(values, cuts)]
    check_reads(data, fastread.concat(shards), values)


def reshaped(data, source, values):
    shape, left = [], values.size
    for _ in range(data.draw(st.integers(0, 3)) if left else 0):
        shape.append(data.draw(st.sampled_from([n for n in range(1, left + 1) if left % n == 0])))
        left //= shape[-1]
    return source.reshape(*shape, -1), values.reshape(*shape, -1)


def converted(data, source, values):
    dtype = data.draw(st.sampled_from(["u1", ">i4", "f8"]))
    return source.astype(dtype), values.astype(dtype)


def transposed(data, source, values):
    return source.T, values.T


def subset(data, source, values):
    rows = data.draw(st.slices(len(values)) | row_lists(len(values), max_size=9))
    return source.subset(rows), values[rows]


def patches(data, source, values):
    if values.size == 0 or values.size > 500:
        return source, values
    given_axes = data.draw(st.integers(1, values.ndim))
    shape = [data.draw(st.integers(1, size)) for size in values.shape[:given_axes]]
    stride = [data.draw(st.integers(1, 3)) for _ in shape]
    box = (*shape, *values.shape[given_axes:])
    windows = sliding_window_view(values, box)[tuple(slice(None, None, step) for step in stride)]
    return source.patches(shape, stride), windows.reshape(-1, *box)


def joined_to_itself(data, source, values):
    other, other_values = subset(data, source, values)
    return fastread.concat([other, source]), np.concatenate(
        [other_values, values], dtype=values.dtype
    )


VIEWS = [reshaped, converted, transposed, subset, patches, joined_to_itself]


@settings(max_examples=400)
@given(values=arrays(["u1", ">f4"]), data=st.data())
def test_compositions_of_views(folder, values, data):
    source = draw_stored(data, folder, values, None)
    for view in data.draw(st.lists(st.sampled_from(VIEWS), min_size=1, max_size=4)):
        source, values = view(data, source, values)
    check_reads(data, source, values)
    assert_same(pickle.loads(pickle.dumps(source))[...], np.ascontiguousarray(values))


@given(values=arrays(["u1", ">f4"]), data=st.data())
def test_ragged_rows_over_any_view(folder, values, data):
    source = draw_stored(data, folder, values, None)
    source, values = data.draw(st.sampled_from(VIEWS))(data, source, values)
    offsets = sorted(data.draw(st.lists(st.integers(0, len(values)), min_size=1, max_size=6)))
    ragged = fastread.RaggedArray(source, store(folder, np.array(offsets, "u2")))
    expected = [values[a:b] for a, b in itertools.pairwise(offsets)]
    if data.draw(st.booleans()):
        ragged, expected = fastread.concat([ragged, ragged]), expected * 2
    if data.draw(st.booleans()):
        ragged = fastread.concat([ragged.subset(slice(None, None, -2)), ragged])
        expected = expected[::-2] + expected

    rows = data.draw(row_lists(len(expected), max_size=8))
    batch = pickle.loads(pickle.dumps(ragged)).take(rows)
    assert len(batch) == len(rows)
    padded = batch.padded(255)
    for place, row in enumerate(rows):
        assert_same(batch[place], np.ascontiguousarray(expected[row]))
        assert (padded[place, : len(expected[row])] == expected[row]).all()
        assert (padded[place, len(expected[row]) :] == 255).all()


@pytest.mark.parametrize(
    "options", [{}, {"chunks": (3, 700, 600)}, {"chunks": (2, 300, 999), "compression": "gzip"}]
)
def test_rows_larger_than_any_one_read(tmp_path, io, options):
    values = random_array((5, 700, 999), "<i2")
    source = store(tmp_path, values, fastread.Engine(io=io), **options)
    for key in [[4, 0, 4, 1, 2], np.s_[:], np.s_[[3, 3], ..., 7], np.s_[::2, ::3, ::-2]]:
        assert_same(source[key], np.ascontiguousarray(values[key]))


def test_very_many_rows_of_filtered_and_plain_shards(tmp_path):
    values = random_array((2000, 3), "<i2")
    packed = store(tmp_path, values[:1500], chunks=(7, 2), compression="gzip")
    source = fastread.concat([packed, store(tmp_path, values[1500:])])
    rows = np.random.default_rng(0).integers(0, 2000, 70_000)
    assert_same(source.take(rows), values[rows])


def test_long_lines_through_views_take_few_reads(tmp_path):
    values = random_array((30, 7, 101), "u1")
    source = store(tmp_path, values, fastread.Engine(io="mmap"))
    flat, blocks = source.reshape(-1), sliding_window_view(values.ravel(), 1000)
    assert_same(flat[1:], values.ravel()[1:])
    assert_same(flat.patches(1000).take([5, 700, -1]), blocks[[5, 700, -1]])
    assert_same(fastread.concat([flat, flat])[3:], np.tile(values.ravel(), 2)[3:])
    assert source.stats().reads < 30


def test_selections_that_are_planned_in_several_waves(tmp_path, io):
    values = random_array((600, 5000), "u1")
    source = store(tmp_path, values, fastread.Engine(io=io))
    rng = np.random.default_rng(0)
    columns = rng.integers(0, 5000, 1000)
    assert_same(source.T.take(columns), values.T.take(columns, axis=0))
    points = rng.integers(0, values.size, 600_000)
    assert_same(source.reshape(-1).take(points), values.take(points))


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_vast_array_with_few_written_chunks(tmp_path, io, compression):
    with h5py.File(tmp_path / "vast.h5", "w") as file:
        stored = file.create_dataset(
            "x", (10**12, 5), ">i2", chunks=(4, 3), fillvalue=7, compression=compression
        )
        stored[10**11, 1:4] = [1, 2, 3]
    source = fastread.open(tmp_path / "vast.h5", engine=fastread.Engine(io=io))
    assert source.take([10**11, -1]).tolist() == [[7, 1, 2, 3, 7], [7] * 5]
    windows = source.patches(2).subset(slice(1, None))
    assert len(windows) == 10**12 - 2
    assert windows.corners([10**11 - 1]).tolist() == [[10**11, 0]]
    assert windows[10**11 - 1, :, 2].tolist() == [2, 7]
    assert windows.stats().bytes_requested == 2 * math.prod((2, 5)) + 4


@pytest.mark.parametrize("width", [1, 700, 300_000])
@pytest.mark.parametrize("chunked", [False, True])
def test_resident_rows_that_threads_plan_for_themselves(tmp_path, width, chunked):
    values = random_array((3_000_000 // width, width), "<i4")
    engine = fastread.Engine(threads=3)
    options = {"chunks": (max(1, len(values) // 7), width)} if chunked else {}
    shards = np.split(values, [len(values) // 3] * 2)
    source = fastread.concat(
        [store(tmp_path, s, engine, **(options if len(s) else {})) for s in shards]
    )
    rng = np.random.default_rng(0)
    for count in 1, 5, len(values) // 2, len(values):  # the first shows that they are resident
        for rows in rng.integers(len(values), size=count), np.arange(count):
            assert_same(source.take(rows), values[rows])
