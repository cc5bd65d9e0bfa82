import shutil
from pathlib import Path

import pytest
from PIL import Image

import fastread
from fastread.cli.bench import disk, timing


@pytest.fixture(autouse=True)
def pets(cli, monkeypatch):
    monkeypatch.setattr(timing, "_SECONDS", 0.005)
    monkeypatch.setattr(disk, "_PROBE_SECONDS", 0.005)
    for name in "train/cat/1", "train/dog/2", "val/dog/3":
        Path(f"pets/{name}").parent.mkdir(parents=True)
        Image.new("RGB", (8, 8)).save(f"pets/{name}.png")
        Path(f"pets/{name}.cls").write_text("12")


@pytest.mark.parametrize(("kind", "layout"), [("tar", "members"), ("xztar", "unpacked")])
def test_a_folder_of_tar_shards(cli, kind, layout):
    for split in "train", "val":
        shutil.make_archive(f"shards/{split}", kind, f"pets/{split}")
    report = cli.json("inspect", "shards")
    assert (report["format"], report["files"]["count"]) == ("tar", 2)
    assert {a["name"]: (a["shape"], a["layout"], a["row_bytes"]) for a in report["arrays"]} == {
        "__key__": ([3], "in memory", 0),
        "cls": ([3], layout, 2),
        "png": ([3, None], layout, Path("pets/val/dog/3.png").stat().st_size),
    }
    assert cli.json("bench", "shards", "png", "--batch-size", 2)["timings"]


def test_a_zip_of_images(cli):
    shutil.make_archive("pets", "zip", base_dir="pets")
    report = cli.json("inspect", "pets.zip")
    assert (report["format"], report["files"]["count"]) == ("archive of images", 1)
    assert [(a["name"], a["shape"][0], a["filters"]) for a in report["arrays"][::2]] == [
        ("train/image", 2, ["deflate"]),
        ("val/image", 1, ["deflate"]),
    ]
    assert cli.json("bench", "pets.zip", "train", "--batch-size", 2)["timings"]


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_an_archives_images_are_packed_decoded(cli, kind):
    shutil.make_archive("pets", kind, "pets")
    cli.text("repack", f"pets.{kind}", "out.h5", "--split", "train", "--size", 4, 4)
    assert fastread.open("out.h5", "image").shape == (2, 4, 4, 3)
