"""Where HDF5 puts a dataset's bytes, and the ways in which it misreports that."""

import ctypes
import os
import zlib
from dataclasses import replace

import h5py
import hdf5plugin
import numpy as np
import pytest
from format_checks import (
    assert_falls_back,
    assert_native,
    assert_reads_as,
    run_python,
    values,
    write_hdf5,
)
from h5py import h5d, h5p, h5s, h5t
from hypothesis import given
from hypothesis import strategies as st

import fastread
from fastread import _core
from fastread.formats.hdf5 import container, library
from fastread.readers.reader import ArrayReader


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.h5"


def create(file, shape, creation, file_type=h5t.STD_I32LE):
    space = h5s.create_simple(shape)
    return h5py.Dataset(h5d.create(file.id, b"x", file_type, space, creation))


@given(data=st.data(), shape=st.lists(st.integers(1, 9), min_size=1, max_size=3).map(tuple))
def test_every_chunk_index_reads_as_in_h5py(tmp_path_factory, data, shape):
    path = tmp_path_factory.mktemp("index") / "data.h5"
    chunk = tuple(data.draw(st.integers(1, size)) for size in shape)
    limits = tuple(data.draw(st.sampled_from([size, size + 7, None])) for size in shape)
    written = tuple(
        data.draw(st.slices(size).filter(lambda s: (s.step or 1) > 0)) for size in shape
    )
    libver = data.draw(st.sampled_from(["earliest", "v110", "latest"]))
    options = {
        "compression": data.draw(st.sampled_from([None, "gzip"])),
        "fillvalue": data.draw(st.sampled_from([None, -3])),
    }
    user_block = data.draw(st.sampled_from([0, 512]))
    with h5py.File(path, "w", libver=libver, userblock_size=user_block) as file:
        dataset = file.create_dataset("x", shape, ">i2", chunks=chunk, maxshape=limits, **options)
        dataset[written] = values(shape)[written]
    if libver != "earliest" and limits.count(None) == 1 and limits[0] is not None:
        assert_falls_back(path, "misplaces the chunks")
    else:
        assert assert_native(path).chunks == chunk


def test_an_unlimited_later_axis_is_native_with_the_old_index(path):
    assert_native(write_hdf5(path, values((6, 10)), chunks=(2, 3), maxshape=(6, None)))


def test_an_unlimited_later_axis_falls_back_with_the_new_index(path):
    write_hdf5(path, values((6, 10)), {"libver": "latest"}, chunks=(2, 3), maxshape=(6, None))
    assert_falls_back(path, "unlimited axis is not the first")


@pytest.mark.parametrize("limits", [(7, 5), (12, 11)])
def test_chunks_without_an_index(path, limits):
    creation = h5p.create(h5p.DATASET_CREATE)
    creation.set_chunk((2, 2))
    creation.set_alloc_time(h5d.ALLOC_TIME_EARLY)
    with h5py.File(path, "w", libver="latest") as file:
        file.create_dataset("x", data=values((7, 5)), maxshape=limits, chunks=(2, 2), dcpl=creation)
    assert_native(path)


@pytest.mark.parametrize("size", [512, 8192])
@pytest.mark.parametrize("options", [{}, {"chunks": (3, 2)}, {"compression": "gzip"}], ids=str)
def test_user_block(path, size, options):
    write_hdf5(path, values((10, 4)), {"userblock_size": size}, **options)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    source = assert_native(path)
    assert source._reader.layouts[0].file.header.startswith(b"\x89HDF")


def test_a_user_block_that_was_put_in_front_afterwards(path):
    write_hdf5(path, values((10, 4)), compression="gzip")
    path.write_bytes(bytes(1024) + path.read_bytes())
    assert_native(path)


@pytest.mark.parametrize("user_block", [0, 512])
def test_contiguous_data_without_storage_is_its_fill_value(path, user_block):
    write_hdf5(path, None, {"userblock_size": user_block}, shape=(5, 3), dtype=">f4", fillvalue=2.5)
    assert (assert_native(path)[...] == 2.5).all()


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [(">i4", 258), ("<f8", np.nan), ("?", True), ("c8", 1 + 2j), ("u1,>f4", (1, 2.5))],
)
def test_unwritten_chunks_are_the_fill_value(path, dtype, fill):
    fill = np.array(fill, dtype)
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("x", (9, 4), dtype, chunks=(2, 3), fillvalue=fill)
        dataset[2:4, :3] = np.zeros((2, 3), dtype)
    assert assert_native(path)[8, 3:].tobytes() == fill.tobytes()


def test_unwritten_strings_are_the_fill_value(path):
    write_hdf5(path, None, shape=(4,), dtype="S5", chunks=(2,), fillvalue=b"none")
    assert assert_native(path)[3] == b"none"


def test_a_fill_value_that_is_never_written_reads_as_zeros(path):
    creation = h5p.create(h5p.DATASET_CREATE)
    creation.set_chunk((2,))
    creation.set_fill_value(np.array(7, "i4"))
    creation.set_fill_time(h5d.FILL_TIME_NEVER)
    with h5py.File(path, "w") as file:
        create(file, (6,), creation)[:2] = 1
    assert assert_native(path)[...].tolist() == [1, 1, 0, 0, 0, 0]


def test_compact_layout(path):
    creation = h5p.create(h5p.DATASET_CREATE)
    creation.set_layout(h5d.COMPACT)
    assert_native(write_hdf5(path, values((6, 3)), dcpl=creation))


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0)])
@pytest.mark.parametrize("chunked", [False, True])
def test_datasets_without_items(path, shape, chunked):
    options = {"maxshape": (None,) * len(shape), "compression": "gzip"} if chunked else {}
    assert_native(write_hdf5(path, np.zeros(shape), **options))


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_edge_chunks_are_clipped(path, compression):
    assert_native(write_hdf5(path, values((7, 5, 3)), chunks=(4, 3, 2), compression=compression))


def write_unfiltered_edges(path):
    creation = h5p.create(h5p.DATASET_CREATE)
    creation.set_chunk((4, 3))
    creation.set_shuffle()
    creation.set_deflate(4)
    assert ctypes.CDLL(h5p.__file__).H5Pset_chunk_opts(ctypes.c_int64(creation.id), 2) == 0
    with h5py.File(path, "w", libver="latest") as file:
        create(file, (10, 7), creation)[...] = values((10, 7))
    return path


def test_edge_chunks_that_are_stored_unfiltered(path):
    assert_native(write_unfiltered_edges(path))


def test_falls_back_where_the_library_cannot_be_asked(path, monkeypatch):
    monkeypatch.setattr(library, "loaded_library", object)
    assert_falls_back(write_unfiltered_edges(path), "H5Pget_chunk_opts")


def test_a_filter_that_was_skipped_for_some_chunks(path):
    data = np.random.default_rng(0).integers(0, 2**32, (4, 64), "u4")
    data[::2] = 5
    write_hdf5(path, data, chunks=(1, 64), shuffle=True, compression="lzf")
    assert assert_native(path)._reader.layouts[0].table["skipped"].tolist() == [0, 2, 0, 2]


def test_filters_are_undone_in_their_stored_order(path):
    creation = h5p.create(h5p.DATASET_CREATE)
    creation.set_chunk((5,))
    creation.set_fletcher32()
    creation.set_deflate(1)
    creation.set_shuffle()
    with h5py.File(path, "w") as file:
        create(file, (23,), creation)[...] = values(23)
    assert_native(path)


@pytest.mark.parametrize(
    "options",
    [
        {"fletcher32": True},
        {"compression": "lzf"},
        hdf5plugin.Zstd(),
        hdf5plugin.LZ4(),
        hdf5plugin.Blosc(),
        hdf5plugin.Blosc2(),
        *(hdf5plugin.Bitshuffle(cname=codec) for codec in ("none", "lz4", "zstd")),
    ],
    ids=lambda options: str(dict(options)),
)
def test_filters_of_the_core_are_native(path, options):
    assert_native(write_hdf5(path, values((21, 13, 5)), chunks=(8, 7, 5), **options))


def test_filters_of_the_core_need_no_plugin(path):
    write_hdf5(path, np.arange(100), chunks=(30,), **hdf5plugin.Zstd())
    script = """
        import sys, fastread
        source = fastread.open(sys.argv[1])
        print(source.native, source.take([99, 3]), "hdf5plugin" in sys.modules)
    """
    assert run_python(script, path) == "True [99  3] False\n"


def test_a_dataset_that_was_shrunk_and_grown(path):
    with h5py.File(path, "w") as file:
        options = {"chunks": (4, 4), "maxshape": (None, None), "fillvalue": -1}
        dataset = file.create_dataset("x", data=values((12, 12)), compression="gzip", **options)
        dataset.resize((5, 6))
        dataset.resize((10, 7))
        dataset[0] = np.arange(7) * 1_000_003  # grows, and so moves
    assert assert_native(path)[9, 6] == -1


def test_a_vast_dataset_with_few_chunks(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", (2**40, 4), "i2", chunks=(8, 4), fillvalue=9)[2**39] = 1
    assert fastread.open(path).take([2**39, -1]).tolist() == [[1] * 4, [9] * 4]


def test_an_unfiltered_chunk_that_is_too_short_fails_when_it_is_read(path):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("x", (12,), "i4", chunks=(4,))
        dataset.id.write_direct_chunk((0,), b"short")
        dataset[4:] = 7
    source = fastread.open(path)
    with pytest.raises(fastread.CorruptDataError, match=r"data\.h5"):
        source.take([3])
    assert source[4:].tolist() == [7] * 8


def test_external_storage_falls_back(path):
    (path.parent / "raw").write_bytes(bytes(8) + values((5, 2)).tobytes())
    external = [(str(path.parent / "raw"), 8, 40)]
    write_hdf5(path, None, shape=(5, 2), dtype="i4", external=external)
    assert_reads_as(assert_falls_back(path, "external"), values((5, 2)))


@pytest.mark.parametrize("name", ["to_dataset", "to_root/x", "soft"])
def test_external_links_are_read_in_their_own_file(path, name):
    write_hdf5(path.parent / "other.h5", values((8, 3)), {"userblock_size": 512}, chunks=(3, 3))
    with h5py.File(path, "w") as file:
        file["x"] = values((8, 3), seed=1)
        file["to_dataset"] = h5py.ExternalLink("other.h5", "x")
        file["to_root"] = h5py.ExternalLink("other.h5", "/")
        file["soft"] = h5py.SoftLink("/to_dataset")
    assert_reads_as(assert_native(path, name), values((8, 3)))
    with h5py.File(path) as file:
        assert_reads_as(fastread.open(file[name]), values((8, 3)))


def test_links_that_lead_nowhere(path):
    with h5py.File(path, "w") as file:
        file["x"] = [1, 2]
        file["far"] = h5py.ExternalLink("gone.h5", "/y")
        file["near"] = h5py.SoftLink("/gone")
        file["loop"] = h5py.SoftLink("/loop")
    for name, target in [("far", "gone.h5:/y"), ("far/z", "gone.h5"), ("near", "/gone")]:
        with pytest.raises(KeyError, match=f"data.h5:.* is a link to {target}"):
            fastread.open(path, name)
    with pytest.raises(KeyError, match="is a link to /loop"):
        fastread.open(path, "loop")
    assert fastread.open(path)[...].tolist() == [1, 2]


def test_attributes_are_h5pys_less_the_unreadable(path):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("x", data=[1])
        dataset.attrs.update(units="m", bounds=[1.5, 2.5])
        h5py.h5a.create(dataset.id, b"time", h5t.UNIX_D32LE, h5s.create(h5s.SCALAR)).close()
    attrs = fastread.open(path).attrs
    assert (list(attrs), attrs["units"], attrs["bounds"].tolist()) == (
        ["bounds", "units"],
        "m",
        [1.5, 2.5],
    )


def test_a_filtered_chunk_past_the_limit_is_refused(path):
    size = _core.MAX_FILTERED_CHUNK_BYTES + 1
    write_hdf5(
        path,
        None,
        {"libver": "latest"},
        shape=(size,),
        dtype="u1",
        chunks=(size,),
        compression="gzip",
    )
    with pytest.raises(ValueError, match=rf"data.h5:x has filtered chunks of {size:,} bytes"):
        fastread.open(path)


def test_a_rank_past_the_limit_is_refused(path):
    write_hdf5(path, None, shape=(1,) * 31, dtype=np.dtype(("i4", (1,) * (_core.MAX_RANK - 30))))
    with pytest.raises(ValueError, match=rf"data.h5:x has {_core.MAX_RANK + 1} axes"):
        fastread.open(path)


class TestSelfCheck:
    @pytest.fixture
    def misplaced(self, monkeypatch):
        """Reverses the order of the chunks, as a fault in the library might."""

        def layout_of(*arguments, real=container.layout_of):
            layout = real(*arguments)
            table = layout.table[::-1].copy()
            table["number"] = layout.table["number"]
            return replace(layout, table=table)

        monkeypatch.setattr(container, "layout_of", layout_of)

    @pytest.mark.usefixtures("misplaced")
    @pytest.mark.parametrize("compression", [None, "gzip"])
    def test_falls_back_on_a_difference(self, path, compression):
        write_hdf5(path, values((8, 4)), chunks=(2, 4), compression=compression)
        assert_falls_back(path, "self-check")

    @pytest.mark.usefixtures("misplaced")
    def test_compares_a_huge_chunk_without_decoding_it(self, path, monkeypatch):
        data = np.repeat(np.arange(2, dtype="u1"), 5 << 20)
        write_hdf5(path, data, chunks=(5 << 20,), compression="lzf")
        monkeypatch.delattr(ArrayReader, "read_internally")
        with pytest.warns(fastread.FallbackWarning, match="self-check"):
            assert fastread.open(path).take([0, -1]).tolist() == [0, 1]

    def test_leaves_no_trace(self, path):
        write_hdf5(path, values((8, 4)), chunks=(4, 4), compression="gzip")
        source = fastread.open(path, engine=fastread.Engine(cache_bytes=1 << 20))
        stats = source.stats()
        assert (stats.rows, stats.reads, stats.bytes_read, stats.chunks_decoded) == (0, 0, 0, 0)
        source.take([0, 7])
        assert (source.stats().cache_hits, source.stats().chunks_decoded) == (0, 2)

    @pytest.mark.parametrize("stored", [b"not a stream", zlib.compress(b"short")])
    def test_a_damaged_chunk_fails_when_it_is_read(self, path, stored):
        with h5py.File(path, "w") as file:
            dataset = file.create_dataset("x", data=values(12), chunks=(4,), compression="gzip")
            dataset.id.write_direct_chunk((0,), stored)
            dataset.id.write_direct_chunk((8,), stored)
        source = fastread.open(path)
        with pytest.raises(fastread.CorruptDataError, match=r"data\.h5"):
            source.take([11])
        assert source[4:8].tolist() == values(12)[4:8].tolist()


def test_nothing_stays_open_after_opening(path):
    write_hdf5(path, values(10))
    before = os.listdir("/proc/self/fd")
    with pytest.raises(KeyError) as failure:  # its traceback holds on to every frame
        fastread.open(path, "y")
    assert len(os.listdir("/proc/self/fd")) <= len(before)
    source = fastread.open(path)
    write_hdf5(path, values(20))  # h5py refuses this while it has the file open
    assert (len(source), len(fastread.open(path)), failure.type) == (10, 20, KeyError)
