"""What a new user meets: crops, episodes, raw shards, misspelt names and files of other kinds."""

import json
import pickle
import shlex
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import tfrecord_writer as tf
from http_server import Server

import fastread
from fastread.cli import subject
from fastread.cli.bench import disk, peers, sample, timing


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(timing, "_SECONDS", 0.005)
    monkeypatch.setattr(disk, "_PROBE_SECONDS", 0.005)


def opened(cli, *arguments):
    """Runs the last line of the report."""
    line = cli.text("inspect", *arguments).splitlines()[-1].strip()
    assert line == cli.json("inspect", *arguments)["python"]
    names = {"fastread": fastread}
    exec(line, names)
    return names[line.split()[0]]


@pytest.fixture
def volume(cli, cache_of):
    cache_of(0)
    values = np.random.default_rng(0).integers(64, size=(64, 128, 128)).astype("u2")
    with h5py.File("scan.h5", "w") as file:
        file.create_dataset("ct", data=values, chunks=(16, 16, 16), compression=1)
        file["spacing"] = np.ones(3)
    return values


@pytest.mark.parametrize("command", [["inspect"], ["bench", "--batch-size", 2]])
def test_repack_is_advised_for_rows_and_not_for_crops(cli, volume, command):
    by_row = cli.json(*command, "scan.h5", "ct")
    assert ("repack", "random rows") in [(a["kind"], a["access"]) for a in by_row["advice"]]
    assert "--patch" in " ".join(by_row["notes"])

    by_patch = cli.json(*command, "scan.h5", "ct", "--patch", "16,16,16")
    assert all(a["kind"] != "repack" and "(16, 16, 16)" in a["access"] for a in by_patch["advice"])
    assert "Don't repack" in " ".join(by_patch["notes"])


def test_a_patch_costs_what_the_core_decodes(cli, volume):
    array, spacing = cli.json("inspect", "scan.h5", "--patch", "8,8,8")["arrays"]
    assert (array["shape"], array["row_bytes"], spacing["row_bytes"]) == ([64, 128, 128], 1024, 0)
    crops = opened(cli, "scan.h5", "--patch", "8,8,8")
    for row in np.random.default_rng(0).integers(len(crops), size=300):
        crops.take([row])
    decoded = crops.stats().chunks_decoded / 300 * 16**3 * 2
    assert array["row_cost_bytes"] == pytest.approx(decoded, rel=0.2)
    assert "fits no array" in cli.error("inspect", "scan.h5", "--patch", "65,1")


def test_repack_is_advised_for_the_one_array_whose_patches_it_helps(cli, volume):
    (advice,) = cli.json("inspect", "scan.h5", "--patch", "1,128,128")["advice"]
    assert shlex.split(advice["step"])[-2:] == ["--name", "ct"]
    assert "For random patches of (1,): " in cli.text("inspect", "scan.h5", "--patch", 1)


@pytest.mark.parametrize("seed", range(12))
def test_an_advised_repack_makes_patches_cheaper(cli, cache_of, seed):
    cache_of(0)
    generator, shape = np.random.default_rng(seed), (64, 96, 96)
    chunks = int(generator.choice([16, 64])), *generator.choice([16, 96], 2).tolist()
    patch = int(generator.choice([1, 2, 32])), *generator.choice([8, 96], 2).tolist()
    with h5py.File("scan.h5", "w") as file:
        file.create_dataset("ct", data=np.ones(shape, "u2"), chunks=chunks, compression=1)

    def decoded(path):
        array = fastread.open(path)
        crops = array.patches(patch)
        for row in np.random.default_rng(0).integers(len(crops), size=20):
            crops.take([row])
        return crops.stats().chunks_decoded * np.prod(array.chunks)

    report = cli.json("inspect", "scan.h5", "--patch", ",".join(map(str, patch)))
    gain = decoded("scan.h5") / decoded(cli.json("repack", "scan.h5", "new.h5")["open"])
    assert gain > 3 if report["advice"] else gain < 6


@pytest.mark.parametrize("command", [["inspect"], ["bench", "--batch-size", 1]])
def test_shards_are_not_repacked_if_the_patches_of_one_would_suffer(cli, cache_of, command):
    cache_of(0)
    for name, chunks in ("a", (64, 128, 128)), ("b", (8, 16, 16)):
        with h5py.File(f"{name}.h5", "w") as file:
            values = np.ones((64, 128, 128), "u2")
            file.create_dataset("ct", data=values, chunks=chunks, compression=1)
    for path, is_advised in ("a.h5", True), ("*.h5", False):
        advice = cli.json(*command, path, "--patch", "4,16,16")["advice"]
        assert any(each["kind"] == "repack" for each in advice) == is_advised


def test_chunks_of_whole_rows_are_not_said_to_suit_crops(cli, volume):
    cli.text("repack", "scan.h5", "rows.h5")
    text = cli.text("inspect", "rows.h5", "--patch", "16,16,16")
    assert "suits" not in text
    assert "chunks of (16, 16, 16) would be" in text


def test_volumes_of_unlike_shapes_are_opened_apart(cli):
    for number in range(3):
        with h5py.File(f"{number}.h5", "w") as file:
            file["ct"], file["spacing"] = np.full((4, 5 + number), number), np.ones(2)
    assert [each.shape for each in opened(cli, "*.h5")] == [(4, 5), (4, 6), (4, 7)]
    crops = opened(cli, "*.h5", "--patch", "4,5")
    assert crops[:].mean(axis=(1, 2)).tolist() == [0, 1, 1, 2, 2, 2]
    assert "shape (6, 4, 5)" in cli.text("bench", "*.h5", "--patch", "4,5")
    assert "can't join" in cli.error("bench", "*.h5")


def test_patches_of_joined_files_are_said_to_cross_their_borders(cli):
    for number in range(2):
        np.save(f"{number}.npy", np.zeros((4, 5)))
    assert "cross the files' borders" in cli.text("inspect", "*.npy", "--patch", "2,2")


def test_bench_times_what_inspect_says_to_open(cli, volume):
    report = cli.json("bench", "scan.h5", "--patch", "1,128,128", "--batch-size", 1)
    assert "What is read is 'ct'" in report["notes"][0]
    assert report["advice"][0]["step"].endswith("--name ct")
    np.savez("pair.npz", x=np.zeros((9, 3)), y=np.arange(9), mean=np.zeros(3))
    assert "What is read is ['x', 'y']" in cli.text("bench", "pair.npz")


def test_the_peer_reads_the_same_patches(cli, volume):
    crops = fastread.open("scan.h5", "ct").patches((3, 4))
    name, (opener,) = peers.peers_for(crops._reader, is_hdf5=True)
    with opener() as read:
        np.testing.assert_array_equal(read(np.array([900, 5]))[0], crops.take([900, 5]))
    assert name == "h5py"


@pytest.mark.parametrize("group", ["demo_{}".format, lambda n: f"{n * 2654435761:x}"])
def test_episodes_are_one_line_and_are_judged_together(cli, cache_of, group):
    cache_of(0)
    with h5py.File("lift.h5", "w") as file:
        file["mask/train"] = np.arange(9)
        for number in range(30):
            episode, steps = file.create_group(f"data/{group(number)}"), 40 + number
            frames = np.zeros((steps, 32, 32), "u1")
            episode.create_dataset("obs/image", data=frames, chunks=frames.shape, compression=1)
            episode["actions"], episode["goal"] = np.zeros((steps, 7)), np.zeros(3)
    lines = cli.text("inspect", "lift.h5").splitlines()
    assert len(lines) < 20
    assert any("*/actions (30)" in line and "(varies, 7)" in line for line in lines)
    report = cli.json("inspect", "lift.h5")
    assert len(report["arrays"]) == 91

    episodes = opened(cli, "lift.h5")
    assert sorted(map(len, episodes)) == list(range(40, 70))
    assert episodes[0].columns == ["obs/image", "actions"]
    (advice,) = report["advice"]
    *_, target = command = shlex.split(advice["step"])[1:]
    text = cli.text(*command)
    assert len(text.splitlines()) < 20
    assert "and 18 more" in text
    assert "Crops may be slower" in text
    assert cli.json("inspect", target)["advice"] == []


def test_the_steps_of_all_episodes_are_timed_together(cli):
    with h5py.File("lift.h5", "w") as file:
        for number in range(5):
            file[f"data/demo_{number}/actions"] = np.zeros((10 + number, 7))
            file[f"data/demo_{number}/obs/state"] = np.zeros((10 + number, 9))
    for name in [], ["data"], ["data/*"]:
        assert "60 rows with columns 'obs/state'" in cli.text("bench", "lift.h5", *name)
        assert len(opened(cli, "lift.h5", *name)) == 5
    text = cli.text("bench", "lift.h5", "data/*/actions")
    assert "shape (60, 7)" in text
    assert "h5py" in text
    assert opened(cli, "lift.h5", "data/*/actions")[4].shape == (14, 7)
    assert opened(cli, "lift.h5", "--patch", 10).shape == (15, 10, 9)
    assert "shape (15, 10, 9)" in cli.text("bench", "lift.h5", "--patch", 10)
    assert "no array matches" in cli.error("bench", "lift.h5", "data/*/action")


def test_many_unlike_arrays_and_attributes_fit_a_screen(cli):
    with h5py.File("wide.h5", "w") as file:
        for count in range(1, 60):
            file["x" * count] = np.zeros(count)
            file.attrs["a" * count] = "text " * 50
    assert len(cli.text("inspect", "wide.h5").splitlines()) <= 24
    assert len(opened(cli, "wide.h5")) == 59


def test_a_variable_length_row_has_its_real_size(cli):
    with h5py.File("clips.h5", "w") as file:
        clips = file.create_dataset("clips", (200,), h5py.vlen_dtype("f4"))
        for row in range(200):
            clips[row] = np.zeros(400 + row, "f4")
        file["text"] = np.array(["é" * 50] * 3, h5py.string_dtype())
        file["pairs"] = np.array([(1, "abc")], [("n", "i4"), ("s", h5py.string_dtype())])
    sizes = {a["name"]: a["row_bytes"] for a in cli.json("inspect", "clips.h5")["arrays"]}
    assert sizes == {"clips": pytest.approx(2000, rel=0.01), "text": 100, "pairs": 7}
    assert "dtype object, 399." in cli.text("bench", "clips.h5", "clips", "--batch-size", 2)


def test_a_folder_of_raw_shards(cli):
    Path("tokens").mkdir()
    Path("tokens/meta.json").write_text("{}")
    for number in 2, 3:
        np.full((number, 64), 7, "u2").tofile(f"tokens/{number}.bin")
    report = cli.json("inspect", "tokens")
    assert (report["format"], report["files"]["count"]) == ("raw", 2)
    assert "divides 128" in report["notes"][0]
    assert "suits" not in cli.text("inspect", "tokens")
    assert "--dtype" in cli.error("bench", "tokens")
    described = "tokens", "--dtype", "u2", "--row-shape", 64
    np.testing.assert_array_equal(opened(cli, *described)[:], np.full((5, 64), 7))
    assert cli.json("bench", *described)["timings"]


def test_the_last_line_opens_the_data(cli, rows, tall, photos):
    assert opened(cli, tall).shape == opened(cli, tall, "x").shape == rows.shape
    with h5py.File("splits.h5", "w") as file:
        file["train/x"], file["train/y"], file["test/x"] = rows, rows[:, 0], rows[:9]
    assert opened(cli, "splits.h5").columns == ["train/x", "train/y"]
    with h5py.File("frames.h5", "w") as file:
        for number in range(20):
            file[f"frame_{number}"] = np.zeros((4, 5))
    assert opened(cli, "frames.h5").shape == (20, 4, 5)

    Path("it's [1]").mkdir()
    for number in range(2):
        np.save(f"it's [1]/{number}.npy", rows)
    assert len(opened(cli, "it's [1]")) == 2 * len(rows)
    tf.write(Path("records"), [tf.example(n=tf.integers([n])) for n in range(5)])
    assert opened(cli, "records")["n"][:].tolist() == list(range(5))
    Path("lines.jsonl").write_text(json.dumps({"a": 1, "b": "text"}))
    assert opened(cli, "lines.jsonl").columns == ["a", "b"]
    assert len(opened(cli, photos)) == 12
    for split in "train", "val":
        shutil.copytree(photos, f"sets/{split}")
    assert len(opened(cli, "sets")) == 12


@pytest.mark.parametrize("module", ["parquet", "feather"])
def test_a_compressed_table_is_known_to_be_decoded(cli, module):
    arrow, writer = pytest.importorskip("pyarrow"), pytest.importorskip(f"pyarrow.{module}")
    write = writer.write_table if module == "parquet" else writer.write_feather
    Path("shards").mkdir()
    table = arrow.table({"n": np.arange(50_000) % 3, "text": list(map(str, range(50_000)))})
    write(table, f"shards/0.{module}", compression="zstd")
    assert opened(cli, "shards").columns == ["n", "text"]
    report = cli.json("inspect", "shards")
    assert report["arrays"][0]["row_bytes"] == 8
    assert "each chunk only once" in report["notes"][-1]
    report = cli.json("bench", "shards", "--batch-size", 4)
    assert report["timings"][-1]["state"] == "cached"
    assert report["bottleneck"] != "copying"


@pytest.mark.parametrize("compression", ["uncompressed", "zstd"])
def test_a_table_row_has_the_size_of_its_values(cli, compression):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    feather = pytest.importorskip("pyarrow.feather")
    text = arrow.array(["a" * 100, "b" * 300] * 500).dictionary_encode()
    table = arrow.table({"text": text, "nested": [[[1, 2], [3]]] * 1000})
    feather.write_feather(table, "t.arrow", compression=compression)
    codec = compression.replace("uncompressed", "none")
    parquet.write_table(table, "t.parquet", compression=codec, row_group_size=250)
    assert cli.json("inspect", "t.arrow")["arrays"][0]["row_bytes"] == 200
    text, nested = cli.json("inspect", "t.parquet")["arrays"]
    assert text["row_bytes"] == 200
    assert (nested["native"], nested["row_bytes"], nested["row_cost_ratio"]) == (False, 24, 250)


def test_arrow_is_to_be_written_again_only_if_the_cache_is_too_small(cli, cache_of):
    arrow, feather = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.feather")
    feather.write_feather(arrow.table({"n": np.arange(50_000)}), "t.arrow", compression="zstd")
    assert "uncompressed" not in cli.text("inspect", "t.arrow")
    cache_of(300_000)
    assert "Write it uncompressed" in cli.text("inspect", "t.arrow")


@pytest.mark.parametrize("options", [{"chunks": (4, 64)}, {"chunks": (2, 32), "shards": (4, 64)}])
def test_a_zarr_store_of_very_many_files_is_not_listed(cli, rows, monkeypatch, options):
    pytest.importorskip("zarr").create_array("x.zarr", data=rows[:80], **options)
    assert cli.json("inspect", "x.zarr")["files"]["count"] == 41
    monkeypatch.setattr(subject, "_MOST_FILES_LISTED", 20)
    monkeypatch.setattr(sample, "_MOST_FILES", 10)
    report = cli.json("inspect", "x.zarr")
    assert (report["files"]["count"], "not listed" in report["notes"][-1]) == (1, True)
    assert "A sample of 25.0%" in cli.text("bench", "x.zarr", "--batch-size", 2)

    crops = replace(subject.Subject.find("x.zarr"), patch=(3, 5))
    source = crops.open()
    length, files, _ = sample.some_rows(source, crops)
    assert source.corners([length - 1, length])[:, 0].tolist() == [17, 18]
    assert {f.path.partition("/c/")[2] for f in files} == {
        f"{row}/{column}" for row in range(5) for column in range(2)
    }


def test_zarr(cli, rows, cache_of):
    group = pytest.importorskip("zarr").open_group("set.zarr", mode="w")
    group.create_array("x", data=rows, chunks=(600, 16))
    group.create_array("text", shape=(9,), dtype=str)[:] = np.array(["abc"] * 9)
    np.testing.assert_array_equal(opened(cli, "set.zarr")[:], rows)
    report = cli.json("bench", "set.zarr", "x", "--batch-size", 2)
    assert report["timings"][-1]["state"] == "cached"
    assert report["bottleneck"] != "copying"
    cache_of(0)
    report = cli.json("inspect", "set.zarr")
    assert [array["row_bytes"] for array in report["arrays"]] == [3, 512]
    assert "Write it again in chunks of (8, 128)." in report["notes"][-1]
    assert "h5py" not in json.dumps(report)
    assert "Write it again in chunks of (8, 128)." in cli.text(
        "bench", "set.zarr", "x", "--batch-size", 1
    )


def test_zarr_on_a_server_that_lists_nothing(cli, rows):
    pytest.importorskip("zarr").create_array("x.zarr", data=rows, chunks=(1200, 128))
    with Server() as server:
        for path in filter(Path.is_file, Path("x.zarr").rglob("*")):
            server.put(str(path), path.read_bytes())
        url = f"{server.origin}/x.zarr"
        np.testing.assert_array_equal(opened(cli, url)[:3], rows[:3])
        assert f"{url}: shape (2400, 128), dtype float32, 1.2 MB" in cli.text(
            "bench", url, "--batch-size", 1
        )


def test_a_misspelt_name_gets_the_right_one(cli, photos):
    Path("lines.jsonl").write_text(json.dumps({"label": 1}))
    shutil.copytree(photos, "sets/train")
    cli.text("repack", photos, "packed.h5")
    with h5py.File("robot.h5", "w") as file:
        file["obs/wrist_image"], file["actions"] = np.zeros(2), np.zeros(2)
    for arguments, right in {
        "inspect robot.h5 action": "actions",
        "bench robot.h5 wrist_img": "obs/wrist_image",
        "inspect robot.h5 ob": "obs",
        "repack robot.h5 new.h5 --name wrist_img": "obs/wrist_image",
        "inspect robot.hdf5": "robot.h5",
        "inspcet lines.jsonl": "inspect",
        "inspect lines.jsonl lable": "label",
        "inspect packed.h5 Image": "image",
        "inspect sets trian": "train",
    }.items():
        assert f"did you mean {right!r}?" in cli.error(*arguments.split())
    assert "did you mean" not in cli.error("inspect", "lines.jsonl", "zzz")
    with pytest.raises(KeyError, match="did you mean 'label'"):
        fastread.open("lines.jsonl")["labels"]


def test_files_of_other_kinds_are_named(cli):
    image = pytest.importorskip("PIL.Image")
    page = image.new("L", (4, 4))
    page.save("stack.tif", save_all=True, append_images=[page])
    Path("list.pkl").write_bytes(pickle.dumps([1]))
    Path("old.pt").write_bytes(pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2))
    with zipfile.ZipFile("new.pt", "w") as archive:
        archive.writestr("new/data.pkl", pickle.dumps([1]))
    Path("db").mkdir()
    Path("db/data.mdb").write_bytes(bytes(16) + (0xBEEFC0DE).to_bytes(4, "little") + bytes(99))
    Path("db/lock.mdb").write_bytes(bytes(64))
    kinds = {"stack.tif": "TIFF", "list.pkl": "a pickle", "db/data.mdb": "LMDB", "db": "LMDB"}
    for path, kind in (kinds | dict.fromkeys(["old.pt", "new.pt"], "torch.save")).items():
        assert kind in cli.error("inspect", path)
        with pytest.raises(ValueError, match=kind):
            fastread.open(path)
