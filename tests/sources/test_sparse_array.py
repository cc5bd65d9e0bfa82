"""SparseArray against SciPy, whatever the format."""

import pickle
import subprocess
import sys

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import fastread

VALUE_DTYPES = ["?", "u1", "i2", ">i4", "i8", "f4", ">f8", "c8"]
INDEX_DTYPES = ["i4", "i8", "u2", "u4", "u8", ">i4", "i1"]
CHUNKED = {"chunks": (5,), "maxshape": (None,)}
STORAGE = [{}, CHUNKED, CHUNKED | {"compression": "gzip", "shuffle": True}]
WIDTH = 11
seeds = st.integers(0, 2**32)


def untidy_matrix(generator, length, dtype="f4"):
    """Has empty rows, stored zeros, and unsorted and repeated columns."""
    indptr = np.cumsum([0, *generator.integers(0, 6, length)])
    data = generator.integers(0, 200, indptr[-1]).astype(np.dtype(dtype).newbyteorder("="))
    return sparse.csr_array(
        (data, generator.integers(0, WIDTH, len(data)), indptr), (length, WIDTH)
    )


def write(path, matrix, dtype=None, index_dtype="i4", storage=STORAGE[0], **replaced):
    parts = {
        "data": matrix.data.astype(dtype or matrix.dtype),
        "indices": matrix.indices.astype(index_dtype),
        "indptr": matrix.indptr,
    }
    with h5py.File(path, "w") as file:
        group = file.create_group("X")
        shape = replaced.pop("shape", matrix.shape)
        group.attrs.update({"encoding-type": f"{matrix.format}_matrix", "shape": shape})
        for name, values in (parts | replaced).items():
            if values is not None:
                group.create_dataset(name, data=values, **storage)
    return path


def assert_same(batch, expected):
    assert type(batch) is sparse.csr_array
    batch.check_format(full_check=True)
    np.testing.assert_array_equal(batch.toarray(), expected.toarray(), strict=True)


@pytest.fixture
def matrix():
    return untidy_matrix(np.random.default_rng(0), 30)


@pytest.fixture
def source(tmp_path, matrix):
    return fastread.open(write(tmp_path / "a.h5", matrix))


@given(seed=seeds, dtype=st.sampled_from(VALUE_DTYPES), alike=st.booleans())
def test_joins_and_views_equal_scipy(tmp_path_factory, seed, dtype, alike):
    generator, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("shards")
    lengths = generator.permutation([9, *generator.integers(0, 9, generator.integers(3))])
    shards = [untidy_matrix(generator, length, dtype) for length in lengths]
    for number, shard in enumerate(shards):
        index_dtype = "i4" if alike else generator.choice(INDEX_DTYPES)
        write(folder / f"{number}.h5", shard, dtype, index_dtype, generator.choice(STORAGE))
    source, expected = fastread.open(folder / "*.h5"), sparse.vstack(shards, format="csr")

    for step in generator.integers(6, size=3):
        length = len(source)
        if step == 0:
            rows = generator.integers(-length, length, 8)
            source, expected = source.subset(rows), expected[rows]
        elif step == 1:
            source, expected = source.subset(slice(None, None, -2)), expected[::-2]
        elif step == 2:
            source, expected = source.astype("c16"), expected.astype("c16")
        elif step == 3:
            source = fastread.concat([source, source.T.T])
            expected = sparse.vstack([expected, expected], format="csr")
        elif step == 4:
            source = pickle.loads(pickle.dumps(source))

    assert (source.shape, source.dtype, source.ndim) == (expected.shape, expected.dtype, 2)
    rows = generator.integers(-len(source), len(source), generator.integers(12))
    assert_same(source.take(rows), expected[rows])
    assert_same(source.submit(rows).result(), expected[rows])
    dense = expected.toarray()
    np.testing.assert_array_equal(source.dense().take(rows), dense[rows], strict=True)
    for key in (rows, slice(9, 1, -3)), (..., [7, 0, 7]), (rows, rows % WIDTH), (-1, 3):
        np.testing.assert_array_equal(source.dense()[key], dense[key], strict=True)


def test_rows_come_as_they_are_stored(tmp_path, matrix, io):
    source = fastread.open(write(tmp_path / "a.h5", matrix), engine=fastread.Engine(io=io))
    batch = source[:]
    for part in "data", "indices", "indptr":
        np.testing.assert_array_equal(getattr(batch, part), getattr(matrix, part))
    assert batch.indices.dtype == batch.indptr.dtype == np.int32


def test_a_batch_of_megabytes(tmp_path):
    matrix = sparse.csr_array(np.arange(1, 600_001, dtype="f4").reshape(600, 1000))
    source = fastread.open(write(tmp_path / "a.h5", matrix))
    assert_same(source[::-1], matrix[::-1])


def test_indexing(source, matrix):
    mask = np.arange(30) % 4 == 0
    for key in mask, slice(3, 20, 2), slice(5, 5), [-1, 2]:
        assert_same(source[key], matrix[key])
    np.testing.assert_array_equal(source[-2].toarray().ravel(), matrix.toarray()[-2])
    with pytest.raises(IndexError, match="30"):
        source[30]
    with pytest.raises(IndexError, match=r"a\.dense\(\)\[rows, columns\]"):
        source[:, 2]
    with pytest.raises(TypeError, match=r"dense\(\)"):
        np.asarray(source)
    with pytest.raises(TypeError, match="numbers or booleans"):
        source.astype(str)


def test_the_dense_view_is_an_array(source, matrix):
    dense, expected = pickle.loads(pickle.dumps(source.dense())), matrix.toarray()
    out = np.full((2, WIDTH), np.nan, "f4")
    np.testing.assert_array_equal(dense.take([4, 1], out=out), expected[[4, 1]])
    np.testing.assert_array_equal(dense.T[[3, 1]], expected.T[[3, 1]])
    np.testing.assert_array_equal(dense.reshape(15, -1)[[3]], expected.reshape(15, -1)[[3]])
    np.testing.assert_array_equal(dense.patches((2, 3))[10], expected[1:3, 1:4])


def test_a_column_of_a_very_wide_matrix_is_not_made_dense_whole(tmp_path, matrix):
    source = fastread.open(write(tmp_path / "a.h5", matrix, shape=(30, 10**12)))
    np.testing.assert_array_equal(source.dense()[:, 3], matrix.toarray()[:, 3])
    assert source.take([1]).shape == (1, 10**12)


def test_only_the_wanted_entries_are_requested(source, matrix):
    assert (source.stats().rows, source.stats().bytes_read) == (0, 0)
    source.take([20, 3])
    source.dense().take([7])
    assert source.stats().rows == 3
    assert source.stats().bytes_requested == 8 * matrix[[20, 3, 7]].nnz


def test_as_a_column_in_a_loader(source, matrix):
    table = fastread.Table({"x": source, "dense": source.dense(), "row": np.arange(30)})
    batches = list(fastread.Loader(table, 8, seed=0))
    assert len(batches) == 4
    for batch in batches:
        assert_same(batch["x"], matrix[batch["row"]])
        np.testing.assert_array_equal(batch["dense"], batch["x"].toarray())


def test_closing_closes_its_views(source):
    dense = source.dense()
    source.close()
    for closed in source, dense:
        with pytest.raises(ValueError, match="closed"):
            closed.take([0])


def test_float16_is_read_through_a_view(tmp_path, matrix):
    source = fastread.open(write(tmp_path / "a.h5", matrix, "f2"))
    with pytest.raises(TypeError, match="float16, which SciPy lacks"):
        source.take([0])
    assert_same(source.astype("f4")[:], matrix)
    np.testing.assert_array_equal(source.dense()[:], matrix.toarray().astype("f2"), strict=True)


def test_dense_works_without_scipy(tmp_path, matrix):
    script = """
import sys
sys.modules["scipy"] = None
import fastread
source = fastread.open(sys.argv[1])
print(source.dense()[:].sum())
source.take([0])
"""
    command = [sys.executable, "-c", script, write(tmp_path / "a.h5", matrix)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert float(done.stdout) == matrix.data.sum()
    assert "need SciPy (pip install scipy)" in done.stderr


@pytest.mark.parametrize(
    "ask",
    [
        lambda a: a.take([0]),
        lambda a: a.submit([0]),
        lambda a: a.astype("f8")[0],
        lambda a: a.subset([0]),
        lambda a: a.dense(),
        lambda a: fastread.concat([a, a]),
        lambda a: fastread.Table({"x": a}).take([0]),
    ],
)
def test_csc_refuses_rows_and_its_transpose_works(tmp_path, matrix, ask):
    source = fastread.open(write(tmp_path / "a.h5", matrix.tocsc()))
    assert source.shape == matrix.shape
    with pytest.raises(ValueError, match=r"a\.h5.*CSC.*rows would be slow.*\.T"):
        ask(source)
    columns = pickle.loads(pickle.dumps(source.astype("f8").T))
    assert_same(columns.take([10, 2]), matrix.T.tocsr()[[10, 2]].astype("f8"))


def test_another_width_or_kind_does_not_join(tmp_path, source, matrix):
    wider = fastread.open(write(tmp_path / "b.h5", matrix, shape=(30, 12)))
    for other in wider, source.astype("f8"), source.dense():
        with pytest.raises(ValueError, match="can't join"):
            fastread.concat([source, other])


SMALL = sparse.csr_array(([1.0, 2, 3, 4], [0, 1, 2, 0], [0, 2, 3, 4]), (3, 3))


@pytest.mark.parametrize(
    ("part", "values"),
    [
        ("indptr", [1, 2, 3, 4]),
        ("indptr", [0, 3, 2, 4]),
        ("indptr", [0, -1, 3, 4]),
        ("indptr", [0, 2, 3, 5]),
        ("indptr", [0, 2, 3, 3]),
        ("indptr", [0, 0, 0, 0]),
        ("indptr", np.array([0, 2**63, 3, 4], "u8")),
        ("indptr", [0, 2, 4]),
        ("indptr", [0.0, 2, 3, 4]),
        ("indptr", None),
        ("indices", [0, 1, 2]),
        ("indices", [[0], [1], [2], [0]]),
        ("data", [b"a"] * 4),
        ("shape", (3, -3)),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::fastread.FallbackWarning")
def test_damaged_structure_is_corrupt_at_open(tmp_path, part, values):
    with pytest.raises(fastread.CorruptDataError, match=rf"a\.h5, dataset 'X.*{part}"):
        fastread.open(write(tmp_path / "a.h5", SMALL, **{part: values}))


def test_room_that_a_writer_left_blank_is_not_damage(tmp_path):
    path = write(tmp_path / "a.h5", SMALL, data=[1.0, 2, 3, 4, 0], indices=[0, 1, 2, 0, 0])
    assert_same(fastread.open(path)[:], SMALL)


@pytest.mark.parametrize(
    ("column", "dtype"), [(3, "i4"), (-1, "i4"), (-1, "i1"), (2**32, "i8"), (2**64 - 1, "u8")]
)
def test_a_damaged_column_number_spoils_only_its_row(tmp_path, column, dtype):
    write(tmp_path / "a.h5", SMALL)
    write(tmp_path / "b.h5", SMALL, indices=np.array([0, 1, column, 0], dtype))
    source = fastread.open(tmp_path / "*.h5")
    for read in source.take, source.dense().take, lambda rows: source.submit(rows).result():
        with pytest.raises(fastread.CorruptDataError, match=f"entry 2 is {column},") as raised:
            read([0, 5, 4])
        assert (raised.value.path, raised.value.dataset) == (str(tmp_path / "b.h5"), "X/indices")
    assert_same(source.take([3, 5]), SMALL[[0, 2]])
