"""A Zarr store that is sparse, damaged, gone or being written."""

import json
import os
import resource
import shutil
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from format_checks import assert_same
from zarr_tools import (
    DATA,
    LAYOUTS,
    chunk_files,
    edit_json,
    every_layout,
    opened,
    write,
    zarr,
    zipped,
)

import fastread
from fastread import CorruptDataError


@every_layout
def test_a_chunk_that_does_not_exist_is_the_fill_value(tmp_path, layout):
    array = write(tmp_path, fill_value=-3, **layout)
    array[20:24] = -3  # which leaves a hole in a shard
    chunk_files(tmp_path)[0].unlink()
    assert (array[0] == -3).all()
    assert_same(opened(tmp_path)[...], array[...])


@every_layout
@pytest.mark.parametrize("cache_bytes", [0, 1 << 20])
@pytest.mark.parametrize("vanish", [shutil.rmtree, lambda path: path.rename(f"{path}.old")])
def test_a_store_that_has_vanished_is_an_error(tmp_path, layout, cache_bytes, vanish):
    write(tmp_path / "a", **layout)
    source = opened(tmp_path / "a", cache_bytes=cache_bytes)
    assert_same(source[0], DATA[0])
    vanish(tmp_path / "a")
    for row in 0, 40:
        with pytest.raises(FileNotFoundError, match="removed or moved"):
            source[row]


@every_layout
@pytest.mark.parametrize("fault", ["loop", "dangling link", "folder", "empty", "cut", "forbidden"])
def test_a_chunk_that_cannot_be_read_is_an_error(tmp_path, layout, fault):
    write(tmp_path, **layout)
    source, chunk = opened(tmp_path), chunk_files(tmp_path)[0]
    if fault == "forbidden":
        chunk.chmod(0)
        if os.access(chunk, os.R_OK):
            pytest.skip("this user may read any file")
    elif fault in ("empty", "cut"):
        os.truncate(chunk, chunk.stat().st_size - 5 if fault == "cut" else 0)
    else:
        chunk.unlink()
        chunk.mkdir() if fault == "folder" else chunk.symlink_to(
            chunk if fault == "loop" else "gone"
        )
    with pytest.raises(OSError, match=str(tmp_path)):
        source[0]
    assert_same(source[44], DATA[44])


@pytest.mark.parametrize("layout", ["chunks", "shards", "fallback"])
@pytest.mark.parametrize("folder", ["c", "c/0"])
def test_a_link_to_a_folder_of_chunks_that_is_gone_is_an_error(tmp_path, layout, folder):
    array = write(tmp_path / "a", **LAYOUTS[layout])
    link, disk = tmp_path / "a" / folder, tmp_path / "disk"
    link.rename(disk)
    link.symlink_to(disk)
    (tmp_path / "a/c/0/0").unlink()
    source = opened(tmp_path / "a")
    assert_same(source[...], array[...])
    shutil.rmtree(disk)
    with pytest.raises(CorruptDataError, match="link to a file or folder that is missing"):
        source[0]


@pytest.mark.parametrize("layout", ["shards", "fallback"])
@pytest.mark.parametrize("kept_bytes", [0, 68])  # nothing, or just the index
@pytest.mark.parametrize("rows", [1, 16])
def test_a_cut_shard_is_never_the_fill_value(tmp_path, layout, kept_bytes, rows):
    shards = {"shape": (16, 10), "index_location": "start"}
    write(tmp_path, **LAYOUTS[layout] | {"shards": shards})
    os.truncate(chunk_files(tmp_path)[0], kept_bytes)
    with pytest.raises(CorruptDataError):
        opened(tmp_path)[:rows]


def test_the_fallback_calls_a_bad_zlib_stream_damage(tmp_path):
    filters = [pytest.importorskip("numcodecs").Delta("<i4")]
    write(tmp_path, zarr_format=2, filters=filters, compressors={"id": "zlib"})
    chunk_files(tmp_path)[0].write_bytes(b"not zlib")
    with pytest.raises(CorruptDataError, match="can't decode"):
        opened(tmp_path)[0]


@pytest.mark.parametrize("separator", "./")
@pytest.mark.parametrize("first_row", [0, 4])
def test_metadata_that_names_no_separator(tmp_path, separator, first_row):
    keys = {"name": "v2", "separator": separator}
    write(tmp_path, chunks=(4, 5), zarr_format=2, chunk_key_encoding=keys)[:first_row] = 0
    metadata = json.loads((tmp_path / ".zarray").read_text())
    del metadata["dimension_separator"]
    (tmp_path / ".zarray").write_text(json.dumps(metadata))
    if separator == ".":
        assert_same(opened(tmp_path)[first_row:], DATA[first_row:])
    else:
        with pytest.raises(ValueError, match=r"nested folders.*dimension_separator"):
            opened(tmp_path)


@pytest.mark.parametrize(("version", "key"), [(2, ".zarray"), (3, "zarr.json")])
def test_the_metadata_in_place_of_its_folder(tmp_path, version, key):
    write(tmp_path, zarr_format=version)
    with pytest.raises(ValueError, match=f"open its folder, {tmp_path}/$"):
        fastread.open(tmp_path / key)


def test_opening_in_many_threads_silences_no_warning(tmp_path, monkeypatch):
    write(tmp_path)
    from_dict = zarr.Array.from_dict

    def slowly(*arguments):
        time.sleep(0.02)
        warnings.warn("another thread's", fastread.DataWarning, stacklevel=1)
        return from_dict(*arguments)

    monkeypatch.setattr(zarr.Array, "from_dict", slowly)
    with warnings.catch_warnings(record=True, action="always") as caught:
        filters = list(warnings.filters)
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(fastread.open, [tmp_path] * 4))
        assert warnings.filters == filters
    assert [each.category for each in caught] == [fastread.DataWarning] * 4


def test_an_index_without_a_checksum_is_not_trusted(tmp_path):
    sharding = zarr.codecs.ShardingCodec(
        chunk_shape=(4, 10), index_codecs=[zarr.codecs.BytesCodec()]
    )
    write(tmp_path, chunks=(8, 10), serializer=sharding, compressors=None)
    shard = chunk_files(tmp_path)[0]
    stored = shard.read_bytes()
    for entry, cause in [((2**64 - 8, 160), "past its end"), ((0, 159), "has 159 bytes")]:
        shard.write_bytes(stored[:-16] + np.array(entry, "<u8").tobytes())
        with pytest.raises(CorruptDataError, match=cause):
            opened(tmp_path)[4]


def test_a_wrong_checksum_is_an_error(tmp_path):
    write(tmp_path, compressors=[zarr.codecs.Crc32cCodec()])
    chunk = chunk_files(tmp_path)[0]
    chunk.write_bytes(b"\xff\xff" + chunk.read_bytes()[2:])
    with pytest.raises(CorruptDataError, match="crc32c"):
        opened(tmp_path)[0]


def test_damaged_metadata_spoils_only_its_own_array(tmp_path):
    for name in "good", "cut", "odd":
        write(tmp_path, name=name)
    (tmp_path / "cut/zarr.json").write_text('{"shape": [4')
    edit_json(tmp_path / "odd/zarr.json", data_type="int3")
    assert_same(fastread.open(tmp_path, "good")[...], DATA)
    with pytest.raises(CorruptDataError, match=r"cut/zarr\.json.*not JSON"):
        fastread.open(tmp_path, "cut")
    with pytest.raises(ValueError, match=f"metadata of {tmp_path}:odd"):
        fastread.open(tmp_path, "odd")


@every_layout
def test_a_store_without_chunks_warns_once(tmp_path, layout):
    for name in "x", "y":
        write(tmp_path / "a", name=name, **layout)
    for file in chunk_files(tmp_path / "a"):
        file.unlink()
    for path in tmp_path / "a", zipped(tmp_path / "a"):
        with pytest.warns(fastread.DataWarning, match="no chunks at all") as caught:
            assert not opened(path).take([0, 40])["y"].any()
        assert len(caught) == 1


def test_one_chunk_anywhere_in_the_store_is_ordinary(tmp_path):
    write(tmp_path, np.zeros(100), name="zeros")
    zarr.create_array(tmp_path, name="sparse", shape=(100, 100), chunks=(1, 1), dtype="i1")[
        7, 90
    ] = 1
    with warnings.catch_warnings(action="error"):
        assert not fastread.open(tmp_path, "zeros")[...].any()


@pytest.mark.parametrize("shards", [None, (2,)])
def test_far_more_files_than_descriptors(tmp_path, shards):
    write(tmp_path, np.arange(1, 3), chunks=(1,), shards=shards)
    edit_json(tmp_path / "zarr.json", shape=[3000])
    files = chunk_files(tmp_path)
    for number in range(len(files), 1500 * len(files)):
        os.link(files[number % len(files)], tmp_path / f"c/{number}")
    source, limits = opened(tmp_path), resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 64, limits[1]))
    try:
        for rows in np.random.default_rng(0).integers(3000, size=(2, 3000)):
            assert_same(source.take(rows), rows % 2 + 1)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@every_layout
def test_rewritten_and_new_chunks_are_read_unless_they_are_cached(tmp_path, layout):
    array = write(tmp_path, np.where(np.arange(48)[:, None] < 16, DATA, 0), **layout)
    fresh, caching = opened(tmp_path), opened(tmp_path, cache_bytes=1 << 20)
    for source in fresh, caching:
        assert_same(source.take([0, 40]), array.oindex[[0, 40]])
    array[...] = new = DATA // 100 + 1  # which moves the chunks within their shards
    assert_same(fresh[...], new)
    is_cached = "compressors" not in layout
    assert_same(caching[:4], (DATA if is_cached else new)[:4])
    assert_same(caching[4:], new[4:])


@every_layout
def test_appending_leaves_an_open_source_as_it_was(tmp_path, layout):
    array = write(tmp_path, DATA[:30], **layout)
    source = opened(tmp_path, cache_bytes=400)
    batches = iter(fastread.Loader(source, 2, seed=0))
    # zarr-python's reads in flight might meet the writer.
    seen = [next(batches)] if source.native else list(batches)
    array.attrs["note"] = 'a "shape", {and} [more]\\'
    array.append(DATA[30:])
    seen += batches
    assert sorted(np.concatenate(seen).tolist()) == sorted(DATA[:30].tolist())
    assert_same(source[...], DATA[:30])
    assert_same(opened(tmp_path)[...], DATA)


@every_layout
@pytest.mark.parametrize("change", [(-20, 0), (20, -6)])
def test_an_array_that_has_shrunk_is_never_the_fill_value(tmp_path, layout, change):
    array = write(tmp_path, **layout)
    source = opened(tmp_path)
    source[0]
    array.resize(np.add(DATA.shape, change).tolist())
    with pytest.raises(CorruptDataError, match="shrunk"):
        source[-1]


@every_layout
def test_an_array_that_was_replaced_by_another_kind_is_an_error(tmp_path, layout):
    write(tmp_path, **layout)
    source = opened(tmp_path)
    source[0]
    write(tmp_path, DATA.astype("f4"), **layout)
    with pytest.raises(CorruptDataError, match="replaced"):
        source[0]


@every_layout
@pytest.mark.parametrize("cache_bytes", [0, 400])
def test_a_chunk_is_never_a_mix_of_versions(tmp_path, layout, cache_bytes):
    versions = [DATA, np.ones_like(DATA), DATA // 100 + 1]
    for number, values in enumerate(versions):
        write(tmp_path / str(number), values, **layout)
    shutil.copytree(tmp_path / "0", live := tmp_path / "live")
    names = [file.relative_to(live) for file in chunk_files(live)]

    def rewrite():
        for turn in range(60):
            for name in names:
                shutil.copy(tmp_path / str(turn % 3) / name, tmp_path / "next")
                os.replace(tmp_path / "next", live / name)

    source, writer = opened(live, cache_bytes=cache_bytes), threading.Thread(target=rewrite)
    batches = [source[...]]
    writer.start()
    while writer.is_alive():
        try:
            batches.append(source[...])
        except CorruptDataError:
            assert not source.native  # only zarr-python reopens a file within a batch
    chunks = np.reshape(batches, (-1, 1, 12, 40))
    assert (chunks == np.reshape(versions, (3, 12, 40))).all(axis=3).any(axis=1).all()
