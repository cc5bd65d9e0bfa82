"""HDF5's filters, as h5py and hdf5plugin write them, are undone by the core."""

import itertools

import h5py
import hdf5plugin
import numpy as np
import pytest
from deflate import _deflate
from fault_tools import run_child
from hypothesis import given
from hypothesis import strategies as st

import fastread
from fastread import _core


def plugin(options):
    return options.filter_id, options.filter_options


FILTERS = {
    "gzip": (h5py.h5z.FILTER_DEFLATE, (4,)),
    "shuffle": (h5py.h5z.FILTER_SHUFFLE, ()),
    "fletcher32": (h5py.h5z.FILTER_FLETCHER32, ()),
    "lzf": (h5py.h5z.FILTER_LZF, ()),
    "zstd": plugin(hdf5plugin.Zstd()),
    "lz4": plugin(hdf5plugin.LZ4()),
    "blosc": plugin(hdf5plugin.Blosc()),
    "blosc2": plugin(hdf5plugin.Blosc2()),
    "bitshuffle": plugin(hdf5plugin.Bitshuffle(cname="none")),
    "bitshuffle-lz4": plugin(hdf5plugin.Bitshuffle(cname="lz4")),
    "bitshuffle-zstd": plugin(hdf5plugin.Bitshuffle(cname="zstd")),
}
BLOSC_CODECS = "blosclz", "lz4", "lz4hc", "zlib", "zstd"
VARIANTS = {
    "gzip-stored": (h5py.h5z.FILTER_DEFLATE, (0,)),
    "zstd-19": plugin(hdf5plugin.Zstd(19)),
    "lz4-small-blocks": plugin(hdf5plugin.LZ4(nbytes=1000)),
    "bitshuffle-small-blocks": plugin(hdf5plugin.Bitshuffle(24, cname="none")),
    "bitshuffle-lz4-small-blocks": plugin(hdf5plugin.Bitshuffle(24, cname="lz4")),
    "blosc-stored": plugin(hdf5plugin.Blosc(clevel=0)),
    "blosc2-stored": plugin(hdf5plugin.Blosc2(clevel=0)),
    **{
        f"blosc-{codec}-{shuffle}": plugin(hdf5plugin.Blosc(codec, shuffle=shuffle))
        for codec in BLOSC_CODECS
        for shuffle in range(3)
    },
    **{
        f"blosc2-{codec}-{inner}": plugin(hdf5plugin.Blosc2(codec, filters=inner))
        for codec in BLOSC_CODECS
        for inner in range(4)
    },
}


def sample(shape, dtype="u1", levels=4):
    dtype = np.dtype(dtype)
    size = np.prod(shape) * dtype.itemsize
    return (
        np.random.default_rng(0).integers(levels, size=size, dtype="u1").view(dtype).reshape(shape)
    )


def create(file, name, data, chunks, filters):
    options = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    for filter_id, parameters in filters:
        options.set_filter(filter_id, h5py.h5z.FLAG_OPTIONAL, parameters)
    return file.create_dataset(name, data=data, chunks=chunks, dcpl=options)


def save(path, data, chunks, filters):
    with h5py.File(path, "w") as file:
        create(file, "x", data, chunks, filters)
    return path


def masks(path):
    with h5py.File(path) as file:
        found = []
        file["x"].id.chunk_iter(lambda chunk: found.append(chunk.filter_mask))
        return found


def check(path, data, engine=None):
    """fastread reads natively what h5py reads, which is what was written."""
    with h5py.File(path) as file:
        assert file["x"][...].tobytes() == data.tobytes()
    rows = np.random.default_rng(1).permutation(len(data))
    with fastread.open(path, "x", engine=engine) as source:
        assert source.native
        batch = source.take(rows)
    assert (batch.shape, batch.dtype) == (data.shape, data.dtype)
    assert batch.tobytes() == data[rows].tobytes()


@pytest.mark.parametrize("name", FILTERS)
def test_each_filter_on_each_io_path(tmp_path, io, name):
    data = sample((100, 70), "f4")
    path = save(tmp_path / "a.h5", data, (33, 47), [FILTERS[name]])
    check(path, data, fastread.Engine(io=io))


@pytest.mark.parametrize("name", VARIANTS)
def test_each_variant_on_chunks_of_several_blocks(tmp_path, name):
    data = sample((61, 1201), "f4")
    check(save(tmp_path / "a.h5", data, (60, 1201), [VARIANTS[name]]), data)


@pytest.mark.parametrize("name", FILTERS)
def test_elements_of_any_size(tmp_path, name):
    # The shuffles have a kernel for each power of two, and Blosc's stop at 255 bytes.
    for size in 1, 2, 3, 4, 8, 12, 16, 17, 255, 256, 257, 1000:
        data = sample((150,), f"V{size}")
        check(save(tmp_path / f"{size}.h5", data, (141,), [FILTERS[name]]), data)


@pytest.mark.parametrize("first", FILTERS)
def test_any_two_filters_in_either_order(tmp_path, first):
    data = sample((5, 1001))
    for second in FILTERS:
        # HDF5 sets up only the first of two filters with one id.
        if FILTERS[first][0] != FILTERS[second][0]:
            filters = [FILTERS[first], FILTERS[second]]
            check(save(tmp_path / f"{second}.h5", data, (2, 1001), filters), data)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f8", "V3"])
def test_checksum_shuffle_and_gzip_in_any_order(tmp_path, dtype):
    data = sample((20, 33), dtype)
    for i, names in enumerate(itertools.permutations(["fletcher32", "shuffle", "gzip"])):
        check(save(tmp_path / f"{i}.h5", data, (7, 33), [FILTERS[n] for n in names]), data)


@pytest.mark.parametrize("name", ["lzf", "blosc"])
def test_a_compressor_that_gave_up_on_some_chunks(tmp_path, name):
    data = np.concatenate([sample((8, 500), "i4", levels=256), sample((8, 500), "i4", levels=2)])
    filters = [FILTERS["shuffle"], FILTERS[name], FILTERS["fletcher32"]]
    path = save(tmp_path / "a.h5", data, (8, 500), filters)
    assert masks(path) == [0b010, 0]
    check(path, data)


def test_every_mask(tmp_path):
    filters = [FILTERS[name] for name in ("shuffle", "gzip", "fletcher32", "zstd")]
    data = sample((16, 300), "i4")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = create(file, "x", np.zeros_like(data), (1, 300), filters)
        for mask in range(16):
            applied = [each for i, each in enumerate(filters) if not mask >> i & 1]
            lone = create(file, str(mask), data[mask], (300,), applied)
            file.flush()
            dataset.id.write_direct_chunk((mask, 0), lone.id.read_direct_chunk((0,))[1], mask)
    assert masks(tmp_path / "a.h5") == list(range(16))
    check(tmp_path / "a.h5", data)


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("levels", [1, 256], ids=["zeros", "noise"])
def test_chunks_that_compress_to_nothing_or_grow(tmp_path, name, levels):
    for shape in (4000,), (40, 100):
        data = sample(shape, "i4", levels)
        check(save(tmp_path / f"{len(shape)}.h5", data, shape, [FILTERS[name]]), data)


@given(
    shape=st.lists(st.integers(1, 9), min_size=1, max_size=5).map(tuple),
    dtype=st.sampled_from(["u1", "i2", "i4", "V3", "V16"]),
    block_bytes=st.sampled_from([0, 48, 96, 480, 4800]),
)
def test_blosc2_blocks_of_any_shape(tmp_path_factory, shape, dtype, block_bytes):
    data = sample(shape, dtype)
    filters = [(hdf5plugin.BLOSC2_ID, (0, block_bytes, 0, 0, 5, 1, 1))]
    check(save(tmp_path_factory.mktemp("b2nd") / "a.h5", data, shape, filters), data)


@pytest.mark.parametrize("library", ["zlib", "blosc:lz4", "blosc2:blosclz", "blosc2:zstd"])
@pytest.mark.parametrize("checksum", [False, True])
def test_filters_as_pytables_writes_them(tmp_path, library, checksum):
    # It has its own copy of Blosc, and writes whole chunks past HDF5's pipeline.
    tables = pytest.importorskip("tables")
    data = sample((70, 30, 41), "i4")
    filters = tables.Filters(5, library, fletcher32=checksum)
    with tables.open_file(tmp_path / "a.h5", "w") as file:
        file.create_carray("/", "x", obj=data, chunkshape=(32, 30, 41), filters=filters)
    check(tmp_path / "a.h5", data)


@pytest.mark.parametrize(
    "options", [hdf5plugin.Blosc("snappy"), hdf5plugin.BZip2()], ids=["snappy", "bzip2"]
)
def test_a_codec_that_the_core_lacks_goes_through_h5py(tmp_path, options):
    data = sample((20, 500))
    path = save(tmp_path / "a.h5", data, (4, 500), [plugin(options)])
    with pytest.warns(fastread.FallbackWarning):
        source = fastread.open(path, "x")
    assert not source.native
    np.testing.assert_array_equal(source.take([7, 0, 7]), data[[7, 0, 7]])


@pytest.mark.parametrize(("dtype", "length"), [("i8", 100), ("i2", 127), ("V17", 300)])
def test_blosc_chunks_from_before_the_flag_for_unsplit_blocks(tmp_path, dtype, length):
    data = sample((3, length), dtype, levels=1).copy()
    data.view("u1")[:, ::40] = 1
    path = save(tmp_path / "a.h5", data, (1, length), [plugin(hdf5plugin.Blosc("blosclz"))])
    with h5py.File(path, "r+") as file:
        mask, chunk = file["x"].id.read_direct_chunk((1, 0))  # one that no self-check looks at
        assert (mask, chunk[2] & 0x12) == (0, 0x10), "compressed, and not split"
        file["x"].id.write_direct_chunk((1, 0), chunk[:2] + bytes([chunk[2] ^ 0x10]) + chunk[3:])
    check(path, data)


@pytest.mark.parametrize("rows", [8, 1100], ids=["small", "too large to compare"])
def test_a_shard_that_needs_a_plugin_of_blosc2_goes_through_h5py(tmp_path, rows):
    blosc2 = pytest.importorskip("blosc2")
    data = np.arange(rows * 1000, dtype="i4").reshape(rows, 1000)
    for name, inner in ("0.h5", blosc2.Filter.NOFILTER), ("1.h5", blosc2.Filter.BYTEDELTA):
        options = {"filters": [blosc2.Filter.SHUFFLE, inner], "filters_meta": [0, 4], "clevel": 1}
        frame = blosc2.asarray(data, chunks=data.shape, cparams=options).to_cframe()
        with h5py.File(tmp_path / name, "w") as file:
            x = file.create_dataset("x", data.shape, "i4", chunks=data.shape, **hdf5plugin.Blosc2())
            x.id.write_direct_chunk((0, 0), frame)
    assert fastread.open(tmp_path / "0.h5").native
    with pytest.warns(fastread.FallbackWarning, match="BYTEDELTA"):
        source = fastread.open(tmp_path / "*.h5")
    np.testing.assert_array_equal(source.take([rows + 3, 2]), data[[3, 2]])


def test_hdf5plugin_is_not_needed(tmp_path):
    data = sample((20, 500), "i4")
    np.save(tmp_path / "expected.npy", data)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name, each in FILTERS.items():
            create(file, name, data, (8, 500), [each])
    child = run_child(
        """
        for name in sys.argv[3:]:
            source = fastread.open(sys.argv[1], name)
            assert source.native, name
            assert np.array_equal(source[:], np.load(sys.argv[2])), name
        """,
        before_import="import sys; sys.modules['hdf5plugin'] = None",
        args=[tmp_path / "a.h5", tmp_path / "expected.npy", *FILTERS],
    )
    assert child.stderr == ""


def test_blosc_starts_no_threads_whatever_the_environment_says(tmp_path):
    data = sample((2, 1 << 19), "i4")
    np.save(tmp_path / "expected.npy", data)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name in "gzip", "blosc", "blosc2-lz4-3":
            create(file, name, data, (1, 1 << 19), [(FILTERS | VARIANTS)[name]])
    run_child(
        """
        engine = fastread.Engine(threads=1, io="pread")
        threads = []
        for name in "gzip", "blosc", "blosc2-lz4-3":
            source = fastread.open(sys.argv[1], name, engine=engine)
            assert np.array_equal(source[:], np.load(sys.argv[2])), name
            threads.append(len(os.listdir("/proc/self/task")))
        assert max(threads) < threads[0] + 50, threads
        """,
        before_import="import sys; sys.modules['hdf5plugin'] = None",
        args=[tmp_path / "a.h5", tmp_path / "expected.npy"],
        env={"BLOSC_NTHREADS": "100"},
    )


def test_the_deflate_wheel_exports_libdeflate():
    assert _core.load_libdeflate(_deflate.__file__)
    assert not _core.load_libdeflate(h5py.h5p.__file__)
