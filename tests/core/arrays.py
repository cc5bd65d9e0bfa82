"""Random arrays, the ways to store them, and the ways to index them."""

import itertools

import h5py
import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as nps

import fastread

DTYPES = ["u1", "<i2", ">i2", "<f4", ">f8", "<c8", "?", "S3", [("a", "u1"), ("b", "<f4")]]

_numbers = itertools.count()


def random_array(shape, dtype, seed=0):
    dtype = np.dtype(dtype)
    values = np.random.default_rng(seed).integers(0, 100, shape)
    return values % 2 == 1 if dtype.kind == "b" else values.astype(dtype)


def store(folder, values, engine=None, **options):
    """`values` as a source over a new HDF5 file. `options` are h5py's."""
    path = folder / f"{next(_numbers)}.h5"
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=values, **options)
    source = fastread.open(path, engine=engine)
    assert source.native
    return source


def assert_same(got, expected):
    assert type(got) is type(expected)
    assert got.shape == expected.shape
    assert got.dtype == expected.dtype
    np.testing.assert_array_equal(got, expected)
    if isinstance(got, np.ndarray):
        assert got.flags.c_contiguous
        assert got.flags.writeable
        assert min(got.strides, default=0) >= 0, "torch refuses negative strides"


def arrays(dtypes=DTYPES):
    shapes = nps.array_shapes(min_dims=1, max_dims=4, min_side=1, max_side=9)
    return st.builds(random_array, shapes, st.sampled_from(dtypes), st.integers(0, 9))


@st.composite
def storage_options(draw, shape):
    kind = draw(st.sampled_from(["contiguous", "chunked", "gzip", "shuffle"]))
    if kind == "contiguous" or 0 in shape:
        return {}
    return {
        "chunks": tuple(draw(st.integers(1, size)) for size in shape),
        "compression": None if kind == "chunked" else "gzip",
        "shuffle": kind == "shuffle",
    }


def row_lists(length, **sizes):
    return st.lists(st.integers(-length, length - 1), **sizes) if length else st.just([])


@st.composite
def keys(draw, shape):
    """Any mixture of slices, integers, index arrays, masks, None and an ellipsis."""
    count = draw(st.integers(0, 4))
    items = []
    for size in shape:
        choices = [st.slices(size), st.just(slice(None))]
        if size:
            picks = row_lists(size, min_size=count, max_size=count)
            mask = st.permutations(range(size)).map(lambda order: np.array(order) < 1)
            column = picks.map(lambda rows: np.array(rows, int).reshape(-1, 1))
            choices += [st.integers(-size, size - 1), picks, column, mask]
        items.append(draw(st.one_of(choices)))
    start = draw(st.integers(0, len(items)))
    if draw(st.booleans()):
        items[start : draw(st.integers(start, len(items)))] = [...]
    elif draw(st.booleans()):
        del items[start:]
    if draw(st.booleans()):
        items.insert(draw(st.integers(0, len(items))), None)
    return items[0] if len(items) == 1 else tuple(items)
