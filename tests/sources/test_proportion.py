"""A request takes memory in proportion to its result, and a source pickles however it was made."""

import pickle
import tracemalloc
from contextlib import contextmanager

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fastread
from fastread.readers import reshaped

VALUES = np.random.default_rng(0).integers(0, 2**16, (600, 2000), "u2")


@contextmanager
def at_most(size):
    """Of the memory that NumPy allocates, which is where bookkeeping goes."""
    tracemalloc.start()
    try:
        yield
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak <= size


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "x.h5"
    with h5py.File(path, "w") as file:
        file["x"], file["flat"] = VALUES, VALUES.ravel()
        file.create_dataset("cube", data=VALUES[:3, :385].reshape(15, 7, 11), chunks=(4, 3, 5))
    return path


FLAT_VIEWS = {
    "reshaped": lambda path: (fastread.open(path, "x").reshape(-1), VALUES.ravel()),
    "transposed": lambda path: (fastread.open(path, "flat").T, VALUES.ravel()),
    "every other": lambda path: (
        fastread.open(path, "flat").subset(slice(0, None, 2)),
        VALUES.ravel()[::2],
    ),
    "in memory": lambda path: (VALUES.ravel(), VALUES.ravel()),
    "joined views": lambda path: (
        fastread.concat([fastread.open(path, "x").reshape(-1)] * 2),
        np.tile(VALUES.ravel(), 2),
    ),
}


@pytest.mark.parametrize("view", FLAT_VIEWS)
def test_ragged_rows_need_no_index_for_each_value(path, view):
    source, values = FLAT_VIEWS[view](path)
    offsets = np.sort(np.random.default_rng(0).integers(len(values), size=301))
    rows = np.random.default_rng(1).permutation(300)
    ragged = fastread.RaggedArray(source, offsets)
    with at_most(3 * values.nbytes):
        batch = ragged.take(rows)
    expected = [values[offsets[row] : offsets[row + 1]] for row in rows]
    assert_array_equal(batch.values, np.concatenate(expected))


@given(st.data())
def test_ranges_of_a_reshaped_array_equal_numpys(path, data):
    shape = data.draw(st.sampled_from([(-1,), (-1, 3), (-1, 5, 7), (1155, 1)]))
    values = VALUES[:3, :385].reshape(shape)
    offsets = sorted(data.draw(st.lists(st.integers(0, len(values)), min_size=2, max_size=9)))
    rows = data.draw(st.lists(st.integers(0, len(offsets) - 2), max_size=6))
    batch = fastread.RaggedArray(fastread.open(path, "cube").reshape(shape), offsets).take(rows)
    assert [row.tolist() for row in batch] == [
        values[offsets[row] : offsets[row + 1]].tolist() for row in rows
    ]


@pytest.mark.parametrize("step", [2, 3, 5])
def test_steps_through_a_reshaped_array_need_no_box_for_each_value(path, step, monkeypatch):
    monkeypatch.setattr(reshaped, "_MOST_BOXES_AT_ONCE", 1000)
    view, expected = (
        fastread.open(path, "x").reshape(-1, 1000, step),
        VALUES.reshape(-1, 1000, step),
    )
    with at_most(2 * expected[..., 1].nbytes):
        values = view[..., 1]
    assert_array_equal(values, expected[..., 1])
    assert_array_equal(view[[7, 2], 5:900, 0], expected[[7, 2], 5:900, 0])


@pytest.mark.parametrize(
    "read",
    [
        lambda table: table[:],
        lambda table: table.take(range(len(table))),
        lambda table: table.submit(range(len(table))),
        lambda table: table["x"].take(range(len(table))),
    ],
)
def test_a_batch_past_the_memory_is_refused_before_its_rows_are_listed(tmp_path, read):
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("x", (10**8, 10**6), "u1", chunks=(1000, 1000))
    table = fastread.open(tmp_path / "huge.h5", ["x"])
    with at_most(1 << 20), pytest.raises(MemoryError, match="100,000,000 rows"):
        read(table)


def test_an_h5py_dataset_is_read_where_it_lies_and_outlives_its_handle(path):
    with h5py.File(path) as file, at_most(VALUES.nbytes // 4):
        table = fastread.Table({"x": file["x"]})
        ragged = fastread.RaggedArray(file["flat"], [0, 2, 5])
    assert_array_equal(pickle.loads(pickle.dumps(table))[[7, 0]]["x"], VALUES[[7, 0]])
    assert_array_equal(ragged[1], VALUES[0, 2:5])


def test_a_dataset_that_is_being_written_is_loaded(tmp_path):
    with h5py.File(tmp_path / "new.h5", "w") as file:
        table = fastread.Table({"x": file.create_dataset("x", data=[4, 5])})
    assert table[:]["x"].tolist() == [4, 5]


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("dtype", [">i4", ">U2", [("a", ">f8"), ("b", "<i2")]])
def test_a_pickle_keeps_the_byte_order_of_a_column_in_memory(dtype, protocol):
    values = np.arange(6).astype(dtype)
    copy = pickle.loads(pickle.dumps(fastread.Table({"x": values}), protocol))
    assert_array_equal(copy[:]["x"], values, strict=True)


@pytest.mark.parametrize("name", ["x", ["x"]], ids=["array", "table"])
@pytest.mark.parametrize("concat_every", [1, 3, 1000])
def test_a_source_grown_step_by_step_pickles(path, name, concat_every):
    source = one = fastread.open(path, name)
    for step in range(1, 401):
        if step % concat_every:
            source = source.subset(slice(1, None))
        else:
            source = fastread.concat([source, one])
    np.testing.assert_equal(pickle.loads(pickle.dumps(source))[[0, -1]], source[[0, -1]])
