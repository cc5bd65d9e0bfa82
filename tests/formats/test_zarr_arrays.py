"""Zarr's shapes, shards, codecs and dtypes, against what was written and against zarr-python."""

import gzip
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
from format_checks import assert_reads_as, assert_same
from hypothesis import given
from hypothesis import strategies as st
from zarr_tools import DATA, chunk_files, edit_json, opened, write, zarr, zipped

import fastread

numcodecs = pytest.importorskip("numcodecs")


def codec(name, **options):
    return {"name": name, "configuration": options}


COMPRESSORS = [
    [],
    [codec("zstd", level=1, checksum=True)],
    [codec("gzip", level=1), codec("crc32c")],
    [codec("blosc", cname="lz4", clevel=1, shuffle="bitshuffle", typesize=2, blocksize=0)],
    [codec("numcodecs.shuffle", elementsize=2), codec("numcodecs.zlib", level=1)],
    [codec("numcodecs.lz4")],
    [codec("crc32c")],
]
COMPRESSORS_2 = [None, *({"id": id} for id in ("zstd", "gzip", "zlib", "blosc", "lz4", "crc32c"))]


@st.composite
def arrays(draw):
    """The values, and the options of `zarr.create_array`. Some chunks are only the fill value."""
    shape = tuple(draw(st.lists(st.integers(1, 7), min_size=1, max_size=3)))
    chunks = tuple(draw(st.integers(-(-size // 3), size + 1)) for size in shape)
    dtype = draw(st.sampled_from(["<i2", "<f4", "<c8", "<u8"]))
    data = np.random.default_rng(0).integers(8, 99, shape).astype(dtype)
    data[: draw(st.integers(0, shape[0] - 1))] = 7
    separator = draw(st.sampled_from("./"))
    options = {"chunks": chunks, "fill_value": 7}
    if draw(st.integers(0, 3)) == 0:
        return data.astype(data.dtype.newbyteorder(draw(st.sampled_from("<>")))), options | {
            "zarr_format": 2,
            "order": draw(st.sampled_from("CF")),
            "filters": draw(st.sampled_from([None, [numcodecs.Shuffle(2)]])),
            "compressors": draw(st.sampled_from(COMPRESSORS_2)),
            "chunk_key_encoding": {"name": "v2", "separator": separator},
        }
    orders = st.lists(st.permutations(range(len(shape))), max_size=2)
    options |= {
        "filters": [codec("transpose", order=order) for order in draw(orders)],
        "serializer": codec("bytes", endian=draw(st.sampled_from(["little", "big"]))),
        "compressors": draw(st.sampled_from(COMPRESSORS)),
        "chunk_key_encoding": {
            "name": draw(st.sampled_from(["default", "v2"])),
            "separator": separator,
        },
    }
    if draw(st.booleans()):
        shards = tuple(size * draw(st.integers(1, 3)) for size in chunks)
        options["shards"] = {
            "shape": shards,
            "index_location": draw(st.sampled_from(["start", "end"])),
        }
    return data, options


@given(arrays(), st.sampled_from(["folder", "folder", "zip", "deflated"]), st.booleans())
def test_any_array_reads_as_it_was_written(tmp_path_factory, array, kind, is_cached):
    data, options = array
    write(path := tmp_path_factory.mktemp("store") / "a.zarr", data, **options)
    if kind != "folder":
        deflates = kind == "deflated" and "shards" not in options
        path = zipped(path, zipfile.ZIP_DEFLATED if deflates else zipfile.ZIP_STORED)
    source = fastread.open(path, engine=fastread.Engine(cache_bytes=is_cached << 20))
    assert source.native
    assert source.chunks == options["chunks"]
    assert_reads_as(source, data)


@pytest.mark.parametrize("order", [(1, 2, 0), (2, 1, 0)])
@pytest.mark.parametrize("index", [[codec("bytes", endian="big")], None])
def test_shards_that_tensorstore_transposes_as_a_whole(tmp_path, order, index):
    tensorstore = pytest.importorskip("tensorstore")
    data = np.arange(13 * 9 * 14, dtype="i2").reshape(13, 9, 14)
    inner = {"chunk_shape": [(2, 3, 4)[axis] for axis in order]}
    inner |= {"index_codecs": index} if index else {}
    metadata = {
        "shape": data.shape,
        "data_type": "int16",
        "chunk_grid": codec("regular", chunk_shape=[12, 12, 12]),
        "codecs": [codec("transpose", order=order), codec("sharding_indexed", **inner)],
    }
    spec = {"driver": "zarr3", "kvstore": f"file://{tmp_path}/", "metadata": metadata}
    tensorstore.open(spec, create=True).result().write(data).result()
    assert_reads_as(fastread.open(tmp_path), data)


def test_other_peoples_arrays_equal_zarr_pythons():
    folder = Path(__file__).parents[3] / "shared" / "formats" / "zarr"
    if not folder.is_dir():
        pytest.skip("no folder of other people's stores beside the checkout")
    compared = native = 0
    for path in sorted({p.parent for name in ("zarr.json", ".zarray") for p in folder.rglob(name)}):
        with warnings.catch_warnings(action="ignore"):
            if not isinstance(theirs := zarr.open(path, mode="r"), zarr.Array):
                continue
        expected = theirs[...]
        with warnings.catch_warnings(action="ignore", category=fastread.DataWarning):
            ours = opened(path)
        assert_reads_as(ours, expected.astype(object) if expected.dtype.kind == "T" else expected)
        compared, native = compared + 1, native + ours.native
    assert compared > native > 15


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("dtype", ["?", "f2", "M8[ms]", "m8[s]", "S5", "U3", "i2,f8"])
def test_every_dtype_of_fixed_size_is_native(tmp_path, version, dtype):
    array = write(
        tmp_path, DATA[:, 0].astype(dtype), chunks=(5,), zarr_format=version, fill_value=None
    )
    chunk_files(tmp_path)[0].unlink()
    assert_reads_as(fastread.open(tmp_path), array[...])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"compressors": [codec("numcodecs.bz2")]}, "lacks its codec bz2"),
        ({"zarr_format": 2, "filters": [numcodecs.Delta("i4")]}, "lacks its codec delta"),
        ({"serializer": codec("sharding_indexed", chunk_shape=(2, 5))}, "encoded as a whole"),
    ],
)
@pytest.mark.filterwarnings("ignore:Combining a `sharding_indexed` codec")
def test_other_codecs_are_read_through_zarr_python(tmp_path, options, reason):
    write(tmp_path, chunks=(8, 10), **options)
    with pytest.warns(fastread.FallbackWarning, match=f"through zarr-python.*{reason}"):
        source = fastread.open(tmp_path)
    assert_reads_as(source, DATA)
    assert source[3, 4] == DATA[3, 4]
    assert set(source.stats().reads_by_path) == {"zarr-python"}
    chunk_files(tmp_path)[0].write_bytes(b"damaged")
    with pytest.raises(fastread.CorruptDataError, match=str(tmp_path)):
        source[0]


@pytest.mark.parametrize("version", [2, 3])
def test_strings_are_str_objects(tmp_path, version):
    zarr.create_array(tmp_path, shape=5, chunks=2, dtype=str, zarr_format=version)[:3] = [
        "a",
        "é",
        "",
    ]
    with pytest.warns(fastread.FallbackWarning, match="vary in length"):
        source = fastread.open(tmp_path)
    assert_same(source.take([1, 4, 0, 1]), np.array(["é", "", "a", "é"], object))


def test_pickles_are_never_loaded(tmp_path):
    write(tmp_path, zarr_format=2)
    edit_json(tmp_path / ".zarray", compressor={"id": "pickle"})
    with pytest.raises(ValueError, match="pickles"):
        fastread.open(tmp_path)


def test_rounded_floats_are_native(tmp_path):
    filters = [numcodecs.BitRound(3)]
    array = write(tmp_path, DATA.astype("f4"), zarr_format=2, filters=filters)
    assert_reads_as(fastread.open(tmp_path), array[...])


def test_a_chunk_may_be_several_gzip_members(tmp_path):
    write(tmp_path, chunks=DATA.shape, compressors=[codec("gzip", level=1)])
    (tmp_path / "c/0/0").write_bytes(b"".join(gzip.compress(row.tobytes()) for row in DATA) + b"\0")
    assert_reads_as(fastread.open(tmp_path), DATA)


@pytest.mark.parametrize("compressors", [None, "auto"])
def test_patches_of_a_volume(tmp_path, compressors, io):
    data = np.arange(12 * 14 * 16, dtype="f4").reshape(12, 14, 16)
    write(tmp_path, data, chunks=(3, 4, 4), shards=(6, 8, 12), compressors=compressors)
    patches = fastread.open(tmp_path, engine=fastread.Engine(io=io)).patches((5, 6, 7), (1, 2, 3))
    windows = np.lib.stride_tricks.sliding_window_view(data, (5, 6, 7))[::1, ::2, ::3]
    rows = np.random.default_rng(0).integers(len(patches), size=30)
    assert_same(patches.take(rows), windows.reshape(-1, 5, 6, 7)[rows])


def test_an_index_is_read_once_and_neighbours_are_one_read(tmp_path):
    write(tmp_path, chunks=(2, 10), shards=(24, 10))
    source = opened(tmp_path)
    assert_same(source[:8], DATA[:8])
    assert (source.stats().reads, source.stats().chunks_decoded) == (2, 4)
    assert_same(source[10:20], DATA[10:20])
    assert source.stats().reads == 3
    assert_same(source[40], DATA[40])
    assert source.stats().reads == 5


@pytest.mark.parametrize("shards", [None, (128, 2048)])
@pytest.mark.parametrize("pack", [Path, zipped])
def test_an_uncompressed_chunk_is_read_in_part(tmp_path, shards, pack):
    data = np.arange(128 * 2048, dtype="i4").reshape(128, 2048)
    write(tmp_path / "a", data, chunks=(64, 2048), shards=shards, compressors=None)
    source = opened(pack(tmp_path / "a"))
    assert_same(source.take([70, 3, 30]), data[[70, 3, 30]])
    index_bytes = 2 * 16 + 4 if shards else 0
    assert source.stats().bytes_read == 3 * data[0].nbytes + index_bytes


@pytest.mark.parametrize("shards", [None, (1000, 4)])
def test_a_trillion_chunks_cost_nothing_each(tmp_path, shards):
    array = zarr.create_array(
        tmp_path, shape=(10**12, 4), chunks=(1, 4), shards=shards, dtype="i2", fill_value=-1
    )
    array[10**11 + 5 : 10**11 + 6] = [[1, 2, 3, 4]]
    source = fastread.open(tmp_path)
    assert source.take([-1, 10**11 + 5]).tolist() == [[-1] * 4, [1, 2, 3, 4]]
    assert next(iter(fastread.Loader(source, 8, seed=0))).tolist() == [[-1] * 4] * 8


def test_an_array_without_rows(tmp_path):
    write(tmp_path, DATA[:0], chunks=(4, 10))
    assert fastread.open(tmp_path)[...].shape == (0, 10)
