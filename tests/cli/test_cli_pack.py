"""`repack` on image folders and TFRecords, and reading what it wrote."""

import json
import os
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
import tfrecord_writer as tf

import fastread
from fastread.cli.repack import pack


def plain(batch):
    if isinstance(batch, dict):
        return [(name, plain(column)) for name, column in batch.items()]
    if isinstance(batch, fastread.Ragged):
        return batch.offsets.tolist(), plain(batch.values)
    return batch.dtype, batch.shape, repr(batch.tolist())


def assert_same(packed, source):
    rows = np.random.default_rng(0).integers(len(source), size=2 * len(source))
    assert (type(packed), len(packed), packed.native) == (type(source), len(source), True)
    for copy in packed, pickle.loads(pickle.dumps(packed)):
        assert plain(copy.take(rows)) == plain(source.take(rows))
        assert plain(copy.submit([]).result()) == plain(source.take([]))
    for name in getattr(source, "columns", ()):
        assert_same(packed[name], source[name])


@pytest.fixture
def records(tmp_path):
    examples = [
        tf.example(
            **{
                "image": tf.strings([bytes([number]) * (50 * number)]),
                "image/format": tf.strings([b"png"]),
                "box/xs": tf.floats([0.5] * (number % 3)),
                "words": tf.strings([b"", b"a\0b", b"c"][: number % 4]),
                "label": tf.integers([number]),
                ".": tf.integers([1, 2]),
            }
        )
        for number in range(100)
    ]
    tf.write(tmp_path / "0.tfrecord", examples[:30])
    tf.write(tmp_path / "1.tfrecord", examples[30:])
    return "*.tfrecord"


def test_tfrecords_come_back_as_the_same_table(cli, records):
    report = cli.json("repack", records, "out", "--shard-size", "200kB")
    assert report["open"] == "out/*.h5"
    assert sorted(os.listdir("out")) == ["part-00000.h5", "part-00001.h5"]
    assert os.path.getsize("out/part-00000.h5") == pytest.approx(200_000, rel=0.1)
    source = fastread.open_tfrecord(records, "infer")
    assert_same(fastread.open("out/*.h5"), source)
    assert_same(fastread.open("out/*.h5", ["label", "box/xs"]), source[["label", "box/xs"]])
    assert len(fastread.concat([fastread.open("out/*.h5"), source])) == 200
    with pytest.raises(KeyError, match="no column 'labels'"):
        fastread.open("out/*.h5", "labels")
    assert {array["name"] for array in cli.json("inspect", "out")["arrays"]} == set(source.columns)


def test_records_stay_bytes_where_columns_would_lose_something(cli, records):
    cli.text("repack", records, "asked.h5", "--records", "--compression", "gzip")
    assert os.path.getsize("asked.h5") < os.path.getsize("1.tfrecord") / 2
    assert_same(fastread.open("asked.h5"), fastread.open_tfrecord(records))

    sequence = tf.example(a=tf.integers([1])) + tf.field(2, tf.field(1, tf.field(1, b"frames")))
    for name, record in {"sequence": sequence, "text": b"no protobuf"}.items():
        status, _, warning = cli.run("repack", tf.write(Path(name), [record]), f"{name}.h5")
        assert (status, "as bytes" in warning) == (0, True)
        assert fastread.open(f"{name}.h5")[0].tobytes() == record


def test_class_folders(cli, photos):
    cli.text("repack", photos, "out", "--shard-size", "100")
    table = fastread.open("out/*.h5")
    assert_same(table, fastread.open_images(photos))
    assert table.classes == fastread.open("out/*.h5", ["label"]).classes == ["cat", "dög"]
    assert fastread.concat([table, fastread.open_images(photos)]).classes == table.classes

    os.mkdir("splits")
    photos.rename("splits/train")
    assert "the splits train" in cli.error("repack", "splits", "pixels.h5")
    cli.text("repack", "splits", "pixels.h5", "--split", "train", "--size", 8, 6)
    source = fastread.open_images("splits", split="train", size=(8, 6))
    assert_same(fastread.open("pixels.h5"), source)


def test_metadata_of_every_kind(cli, photos):
    lines = [
        {
            "file_name": str(path.relative_to(photos)),
            "caption": f"é{number}",
            "maybe": None if number % 2 else "a\0b",
            "odd": [{"a": number}, "b"],
            "flag": number > 3,
            "score": None if number == 2 else number / 3,
            "never": [],
            "objects": {"bbox": [[1.5, 2, 3, 4]] * (number % 3), "names": ["x"] * (number % 3)},
        }
        for number, path in enumerate(sorted(photos.glob("*/*.png")))
    ]
    (photos / "metadata.jsonl").write_text("\n".join(map(json.dumps, lines)))
    for target, options in {"one.h5": [], "many": ["--shard-size", "50kB"]}.items():
        written = cli.json("repack", photos, target, *options)["open"]
        assert_same(fastread.open(written), fastread.open_images(photos))
    with h5py.File("one.h5") as file:
        assert file["caption"].asstr()[1] == "é1"
        assert json.loads(file["odd"][1]) == lines[1]["odd"]


def test_version_1_is_written_and_read_as_documented(cli):
    schema = {
        "kind": "table",
        "path": "",
        "columns": {
            "a/b": {
                "kind": "ragged",
                "path": "a/b",
                "values": {"kind": "array", "path": "a/b/values"},
            },
            "n": {"kind": "array", "path": "n"},
        },
    }
    stored = {"a/b/offsets": [0, 2, 3], "a/b/values": [1, 2, 3], "n": [7, 8]}
    examples = [{"a/b": [1, 2], "n": [7]}, {"a/b": [3], "n": [8]}]
    encoded = [tf.example(**{k: tf.integers(v) for k, v in each.items()}) for each in examples]
    cli.text("repack", tf.write(Path("records"), encoded), "written.h5")
    with h5py.File("written.h5") as file:
        assert set(file.attrs) == {"fastread_format_version", "fastread_schema"}
        assert file.attrs["fastread_format_version"] == 1
        assert json.loads(file.attrs["fastread_schema"]) == schema
        assert {path: file[path][:].tolist() for path in stored} == stored

    with h5py.File("by h5py.h5", "w") as file:
        file.update(stored | {"t": ["é", ""], "j": ["null", "[1]"]})
        schema["columns"] |= {
            "t": {"kind": "text", "path": "t"},
            "j": {"kind": "json", "path": "j"},
        }
        file.attrs.update(fastread_format_version=1, fastread_schema=json.dumps(schema))
        file.attrs["classes"] = ["cat"]
    table = fastread.open("by h5py.h5")
    row = table[1]
    assert (row["a/b"].tolist(), row["n"], row["t"], row["j"]) == ([3], 8, "", [1])
    assert table.classes == ["cat"]


def test_a_later_version_and_a_damaged_schema_are_refused(cli, records):
    cli.text("repack", records, "out.h5")
    with h5py.File("out.h5", "r+") as file:
        file.attrs["fastread_schema"] = '{"kind": "video", "path": ""}'
    with pytest.raises(fastread.CorruptDataError, match=r"out\.h5.*fastread_schema"):
        fastread.open("out.h5")
    with h5py.File("out.h5", "r+") as file:
        file.attrs["fastread_format_version"] = 2
    with pytest.raises(ValueError, match=r"out\.h5 was packed in format version 2.*upgrade"):
        fastread.open("out.h5")


def test_a_copy_that_differs_is_not_placed(cli, records, monkeypatch):
    append = pack._Shard.append

    def append_wrongly(shard, pieces):
        append(shard, [p._replace(values=p.values + 1) if p.name == "label" else p for p in pieces])

    monkeypatch.setattr(pack._Shard, "append", append_wrongly)
    assert "differs" in cli.error("repack", records, "out")
    assert sorted(os.listdir()) == ["0.tfrecord", "1.tfrecord"]


def test_what_can_not_be_packed(cli, records):
    np.save("dates.npy", np.zeros(3, "M8[s]"))
    np.savez("pair.npz", x=np.zeros(3))
    assert "which HDF5 lacks" in cli.error("repack", "dates.npy", "out.h5")
    assert "takes only HDF5" in cli.error("repack", "pair.npz", "out.h5")
    assert "must be a folder" in cli.error("repack", records, "out.h5", "--shard-size", "1MB")
