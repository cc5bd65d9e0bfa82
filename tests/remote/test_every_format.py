"""Every format on every store: a URL gives what the path gives. A new format adds a `case`."""

import gzip
import json
import lzma
import pickle
import shutil
import struct
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest
import tfrecord_writer

import fastread

DATA = np.random.default_rng(0).integers(0, 1000, (90, 300), "i4")
CASES = []


def case(pattern, opener=fastread.open, **options):
    """Registers a function that writes files into the working directory, and how to open them."""
    return lambda write: CASES.append(
        pytest.param(write, pattern, partial(opener, **options), id=write.__name__)
    )


@case("part-*.npy")
def npy_shards():
    for number, part in zip([1, 2, 10], np.split(DATA, 3), strict=True):
        np.save(f"part-{number}.npy", part)
    Path("part-2.npy.md5").write_text("not a match")


@case("a.npy.gz")
def gzipped_npy():
    with gzip.open("a.npy.gz", "wb") as file:
        np.save(file, DATA)


@case("*.npz")
def npz_stored_and_deflated():
    np.savez("a.npz", x=DATA, y=DATA[:, 0])
    np.savez_compressed("b.npz", x=-DATA, y=DATA[:, 1])


@case("a.bin", fastread.open_raw, dtype="i4", row_shape=299, offset=360)
def raw():
    DATA.tofile("a.bin")


@case("a.safetensors", name="x")
def safetensors():
    pytest.importorskip("safetensors.numpy").save_file({"x": DATA}, "a.safetensors")


@case("deep/*/*.h5", name=["plain", "group/gzip", "text"])
def hdf5_shards_with_a_fallback():
    for number in range(2):
        Path(f"deep/{number}").mkdir(parents=True)
        with h5py.File(f"deep/{number}/a.h5", "w", userblock_size=512 * number) as file:
            file["plain"] = DATA + number
            file.create_dataset("group/gzip", data=DATA, chunks=(1, 300), compression="gzip")
            file.create_dataset("text", data=DATA, scaleoffset=0)


def episodes_joined(path, **options):
    return fastread.concat(fastread.open_each(path, ["x", "y"], groups="data/*", **options))


@case("*.h5", episodes_joined)
def hdf5_episodes_with_one_in_another_file():
    with h5py.File("other.hdf5", "w") as file:
        file["data/0/x"], file["data/0/y"] = -DATA, DATA[:, 1]
    for number in range(2):
        with h5py.File(f"{number}.h5", "w") as file:
            for episode, part in enumerate(np.split(DATA + number, 3)):
                file.create_dataset(f"data/{episode}/x", data=part, compression="gzip")
                file[f"data/{episode}/y"] = part[:, 0]
            file["data/3"] = h5py.ExternalLink("other.hdf5", "data/0")


@case("split=*/*.parquet")
def parquet_with_and_without_a_page_index():
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.table({"x": list(DATA), "text": list(map(str, DATA))})
    for split in "ab":
        Path(f"split={split}").mkdir()
        pq.write_table(table, f"split={split}/0.parquet", 40, write_page_index=split == "a")


@case("table")
def parquet_folder_with_nulls_and_a_fallback():
    import pyarrow as pa
    import pyarrow.parquet as pq

    columns = {"split": ["a b/é", "c"] * 45, "n": [None, 1, 2] * 30, "slow": [[[1], []]] * 90}
    pq.write_to_dataset(pa.table(columns), "table", ["split"], write_statistics=False)


@case("*.arrow")
def arrow_stream_and_compressed_file():
    import pyarrow as pa

    text = pa.array(map(str, DATA[:, 0])).dictionary_encode()
    table = pa.table({"x": list(DATA), "n": [None, 1, 2] * 30, "text": text})
    with pa.ipc.new_stream("a.arrow", table.schema) as writer:
        writer.write_table(table, 40)
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file("b.arrow", table.schema, options=options) as writer:
        writer.write_table(table[7:], 40)


@case("saved")
def datasets_folder():
    datasets = pytest.importorskip("datasets")
    datasets.Dataset.from_dict({"x": DATA, "y": DATA[:, 0]}).save_to_disk("saved", num_shards=2)


@case("*.jsonl*")
def json_lines_plain_and_compressed():
    lines = (json.dumps({"x": row[1:], "n": row[0] % 3 or None}) for row in DATA.tolist())
    text = "\n".join(lines).encode()
    Path("a.jsonl").write_bytes(text)
    Path("b.jsonl.gz").write_bytes(gzip.compress(text))
    Path("c.jsonl.xz").write_bytes(lzma.compress(text, preset=0))


@case("*.idx")
def megatron():
    lengths, pointers = np.full(90, 300, "i4"), np.arange(90) * DATA[0].nbytes
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 4, 90, 0)
    for name, tokens in ("a", DATA), ("b 100%", -DATA):
        Path(f"{name}.idx").write_bytes(header + lengths.tobytes() + pointers.tobytes())
        tokens.tofile(f"{name}.bin")


@case("a.h5", name=["text", "tokens"])
def hdf5_of_variable_length():
    with h5py.File("a.h5", "w") as file:
        file["text"] = list(map(str, DATA))
        tokens = file.create_dataset("tokens", 90, h5py.vlen_dtype("i4"))
        for row in range(90):
            tokens[row] = DATA[row, row:]


@case("*.tfrecord*", fastread.open_tfrecord, features="infer")
def tfrecord_plain_and_gzipped():
    records = [tfrecord_writer.example(x=tfrecord_writer.integers(r[:5].tolist())) for r in DATA]
    Path("a.tfrecord").write_bytes(tfrecord_writer.framed(records[:50]))
    Path("b.tfrecord.gz").write_bytes(gzip.compress(tfrecord_writer.framed(records[50:])))


def write_photos():
    image = pytest.importorskip("PIL.Image")
    for number, name in enumerate(["train/cat/1", "train/cat/é #2", "train/dog/1", "test/dog/1"]):
        Path(f"photos/{name}").parent.mkdir(parents=True, exist_ok=True)
        image.new("RGB", (5, 6), (number, 9, 9)).save(f"photos/{name}.png")


@case("photos", fastread.open_images, split="train", size=(4, 4))
def image_folders():
    write_photos()


@case("photos", fastread.open_images, split="test")
def images_with_metadata():
    write_photos()
    Path("photos/test/metadata.csv").write_text("file_name,age\ndog/1.png,3\n")


@case("photos.zip", fastread.open_images, split="train", size=(4, 4))
def zip_of_images():
    write_photos()
    shutil.make_archive("photos", "zip", "photos")
    shutil.rmtree("photos")


@case("photos.tar", fastread.open_images, split="train")
def tar_of_images():
    write_photos()
    shutil.make_archive("photos", "tar", "photos")
    shutil.rmtree("photos")


@case("shard-*")
def webdataset_plain_and_compressed():
    for number, kind in enumerate(["tar", "gztar", "bztar"]):
        Path("members").mkdir()
        for key in range(5 * number, 5 * number + 5):
            Path(f"members/{key}.bin").write_bytes(DATA[key, key:])
            Path(f"members/{key}.cls").write_text(str(key))
        shutil.make_archive(f"shard-{number}", kind, "members")
        shutil.rmtree("members")


def assert_same(ours, theirs):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        for name in theirs:
            assert_same(ours[name], theirs[name])
    elif isinstance(theirs, fastread.Ragged):
        assert_same(ours.offsets, theirs.offsets)
        assert_same(ours.values, theirs.values)
    elif theirs.dtype == object:
        np.testing.assert_equal(ours.tolist(), theirs.tolist())
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)
        np.testing.assert_array_equal(np.ma.getmask(ours), np.ma.getmask(theirs), strict=True)


@pytest.mark.filterwarnings("ignore:.* is read through (h5py|pyarrow)")
@pytest.mark.parametrize(("write", "pattern", "opener"), CASES)
def test_a_url_gives_what_the_path_gives(store, write, pattern, opener, monkeypatch):
    write()
    store.upload()
    local = opener(pattern)
    rows = np.random.default_rng(1).integers(0, len(local), 20)
    expected = local.take(rows)
    monkeypatch.chdir("..")

    remote = opener(f"{store.url}/{pattern}", storage_options=store.options)
    assert len(remote) == len(local)
    assert_same(remote.take(rows), expected)
    assert_same(pickle.loads(pickle.dumps(remote.subset(rows))).take(range(20)), expected)
