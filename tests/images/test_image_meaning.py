"""Layouts whose bytes are easily read as the wrong data. A stray DataWarning fails any test."""

import json
import pickle
import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import ExifTags, Image

import fastread
from fastread import DataWarning, open_images
from fastread.cli import main


def fill(folder, *folders):
    return folder.add(*(f"{name}/1.png" for name in folders))


def folders_in(folder, table):
    return [name.removesuffix("/1.png") for name in folder.names_in(table)]


def labels(table):
    return [table.classes[number] for number in table["label"][:]]


def warned(match, *args, **options):
    with pytest.warns(DataWarning, match=match) as caught:
        table = open_images(*args, **options)
    assert len(caught) == 1
    return table


@pytest.mark.parametrize(
    ("train", "other", "split"),
    [
        ("data/train", "data/test", "test"),
        ("a/b/Training", "a/b/dev", "validation"),
        ("seg_train/seg_train", "seg_test/seg_test", "test"),
        ("train2014", "test2015", "test"),
        ("ILSVRC2012_img_train", "ILSVRC2012_img_val", "validation"),
        ("training set", "eval.data", "test"),
    ],
)
def test_split_folders_by_other_names(folder, train, other, split):
    fill(folder, f"{train}/cat", f"{train}/dog", f"{other}/dog")
    assert len(warned("look like splits: choose one with split=", folder)) == 3
    table = open_images(folder, split="train")
    assert folders_in(folder, table) == [f"{train}/cat", f"{train}/dog"]
    assert labels(table) == ["cat", "dog"]
    for name in split, other.removesuffix("/seg_test"):
        assert open_images(folder, split=name)["label"][:].tolist() == [1]


@pytest.mark.parametrize(
    "names",
    [
        ["bullet_train", "test_tube"],
        ["contest", "restrain", "trainer"],
        ["all/bus", "all/train"],
        ["all/test_tube", "all/train", "all/tram"],
        ["train_interior", "train_station"],
    ],
)
def test_classes_with_a_keyword_are_no_splits(folder, names):
    assert labels(open_images(fill(folder, *names))) == [name.split("/")[-1] for name in names]
    with pytest.raises(ValueError, match="has no split 'train'"):
        open_images(folder, split="train")


def test_the_outermost_splits_decide(folder):
    fill(folder, "x/train/test", "x/train/train", "x/val/test")
    assert labels(open_images(folder, split="train")) == ["test", "train"]
    with pytest.raises(ValueError, match="its splits are x/train, x/val"):
        open_images(folder, split="test")


def test_classes_say_that_folders_are_no_splits(folder):
    table = open_images(fill(folder, "test", "train"), classes=["train", "test"])
    assert table["label"][:].tolist() == [1, 0]


@pytest.mark.parametrize("top", ["data/train", "train2017"])
def test_a_lone_split_needs_no_choice_but_may_be_asked_for(folder, top):
    fill(folder, f"{top}/cat", f"{top}/dog")
    for split in None, "train":
        assert labels(open_images(folder, split=split)) == ["cat", "dog"]


def test_classes_may_stand_above_the_splits(folder):
    fill(folder, "cat/train", "cat/test", "dog/train", "dog/test")
    assert labels(open_images(folder, split="test")) == ["cat", "dog"]


def test_numbered_siblings_join_a_split_and_others_are_named(folder):
    fill(folder, "train/cat", "train_2/dog", "train3/cat", "val/cat", "val-2/dog", "dev/cat")
    assert labels(open_images(folder, split="train")) == ["cat", "cat", "dog"]
    assert folders_in(folder, open_images(folder, split="val")) == ["val-2/dog", "val/cat"]
    fill(folder, "train_masks/cat")
    assert len(warned("leaves out train_masks.*'train/'", folder, split="train")) == 3
    for name in "train/", "train_masks":
        assert folders_in(folder, open_images(folder, split=name)) == [name.strip("/") + "/cat"]


def test_images_are_preferred_to_masks_and_other_pairs_are_named(folder):
    fill(folder, "left_train", "left_test", "right_train", "right_test")
    assert len(warned("joins right_test to left_test", folder, split="test")) == 2
    fill(folder, "train_images", "test_images")
    assert folders_in(folder, warned("leaves out left_test", folder, split="test")) == [
        "test_images"
    ]


def test_metadata_above_nested_splits_is_divided_among_them(folder):
    fill(folder, "data/train", "data/test")
    folder.write("data/metadata.csv", "file_name,n\ntest/1.png,2\ntrain/1.png,1")
    assert open_images(folder, split="train")["n"][:].tolist() == [1]


@pytest.mark.parametrize(
    ("train", "other"),
    [
        ("train/{}/images", "test/images"),
        ("train/{}", "test/all"),
        ("train/{}", "test/unknown"),
        ("train/{}", "test/test_images"),
        ("train/train/{}", "test/test"),
    ],
)
def test_a_split_without_labels_adds_no_class(folder, train, other):
    fill(folder, train.format("vase"), train.format("wolf"), other)
    table = open_images(folder, split="train")
    assert (table.classes, table["label"][:].tolist()) == (["vase", "wolf"], [0, 1])
    for classes in None, table.classes:
        assert open_images(folder, split="test", classes=classes).columns == ["image"]


def test_a_class_called_unknown_stays_one_where_other_splits_have_it(folder):
    fill(folder, "train/cat", "train/unknown", "test/unknown")
    assert labels(open_images(folder, split="test")) == ["unknown"]


@pytest.mark.parametrize(
    ("extra", "split", "message"),
    [
        ("test/batch", "train", "'batch', the only class of the split 'test'.*classes="),
        ("train/__plots__", "train", "'__plots__' is a class.*classes="),
    ],
)
def test_a_doubtful_class_is_kept_until_classes_settle_it(folder, extra, split, message):
    fill(folder, "train/cat", "train/dog", extra)
    assert len(warned(message, folder, split=split).classes) == 3
    assert open_images(folder, split=split, classes=["dog", "cat"])["label"][:].tolist() == [1, 0]


def test_a_notebooks_results_are_no_class(folder):
    assert labels(open_images(fill(folder, "__results__", "cat", "dog"))) == ["cat", "dog"]


def test_class_from_settles_folders_of_one_name(folder):
    names = ["greek/01", "greek/02", "latin/01"]
    fill(folder, *names)
    assert labels(warned("greek/01 and latin/01 are one class", folder)) == ["01", "02", "01"]
    for class_from, expected in [
        ("path", names),
        ("outer", ["greek", "greek", "latin"]),
        ("inner", ["01", "02", "01"]),
    ]:
        table = pickle.loads(pickle.dumps(open_images(folder, class_from=class_from)))
        assert labels(table) == expected
        assert labels(open_images(folder, classes=table.classes)) == expected


def test_one_label_for_many_folders_is_named(folder):
    fill(folder, "all/cat", "all/dog/old")
    assert labels(warned("are one class, 'all'.*class_from", folder)) == ["all", "all"]


def test_an_empty_class_folder_is_named_where_it_shifts_labels(folder):
    fill(folder, "ant", "cat").write("annotations/1.xml", "")
    (folder.path / "logs").mkdir()
    assert open_images(folder).classes == ["ant", "cat"]
    folder.write("bee/.gitkeep", "")
    assert warned("bee is empty.*classes=", folder).classes == ["ant", "cat"]
    table = pickle.loads(pickle.dumps(open_images(folder, classes=("ant", "bee", "cat"))))
    assert (table.classes, table["label"][:].tolist()) == (["ant", "bee", "cat"], [0, 2])


def test_a_class_that_is_empty_in_one_split_is_ordinary(folder):
    fill(folder, "train/ant", "train/bee", "val/bee")
    (folder.path / "val/ant").mkdir()
    assert open_images(folder, split="val")["label"][:].tolist() == [1]


@pytest.mark.parametrize(
    ("extra", "options", "error", "message"),
    [
        (None, {"classes": ["cat"]}, ValueError, "dog holds images of 'dog', which is not in"),
        (None, {"classes": ["cat", "dog", "cat"]}, ValueError, "'cat' more than once"),
        (None, {"classes": "cat"}, TypeError, "list of names"),
        (None, {"classes": {"cat", "dog"}}, TypeError, "in label order"),
        (None, {"class_from": "middle"}, ValueError, "class_from must be"),
        ("loose.png", {"classes": ["cat", "dog"]}, ValueError, r"loose\.png is in no class folder"),
        ("metadata.csv", {"class_from": "inner"}, ValueError, "leave out classes and class_from"),
    ],
)
def test_classes_that_cannot_be_right(folder, extra, options, error, message):
    fill(folder, "cat", "dog").write(extra or "README", "")
    with pytest.raises(error, match=message):
        open_images(folder, **options)


def with_rows(folder, *rows):
    folder.write("metadata.jsonl", "\n".join(map(json.dumps, rows)))
    return folder


def test_images_that_no_row_names_are_counted(folder):
    folder.add("a.png", "b.png", "c.png", "masks/a.png")
    with_rows(folder, {"file_name": "a.png", "mask": "masks\\a.png"})
    assert len(warned(r"2 of the 4 images, such as b\.png", folder)) == 1


def test_several_images_a_row(folder):
    folder.add("0.png", "1.png", "2.png")
    rows = [
        {"in_file_name": "1.png", "file_names": ["2.png", "0.png"], "x": {"file_name": "0.png"}},
        {"in_file_name": "2.png", "file_names": [], "x": {"file_name": "1.png"}},
    ]
    table = pickle.loads(pickle.dumps(open_images(with_rows(folder, *rows))))
    assert table.columns == ["in", "images", "x"]
    assert [list(map(bytes, row)) for row in table["images"][::-1]] == [
        [],
        [(folder.path / name).read_bytes() for name in rows[0]["file_names"]],
    ]
    decoded = open_images(folder, size=(1, 1), mode="L")
    assert decoded["in"][:].ravel().tolist() == [1, 2]
    assert pickle.loads(pickle.dumps(decoded["x"]["image"]))[:].ravel().tolist() == [0, 1]
    lists = pickle.loads(pickle.dumps(decoded["images"]))[:]
    assert (lists.values.ravel().tolist(), lists.offsets.tolist()) == ([2, 0], [0, 2, 2])


@pytest.mark.parametrize("options", [[], ["--size", "2", "2"]])
def test_several_images_a_row_are_repacked(folder, tmp_path, options):
    folder.add("0.png", "1.png")
    with_rows(folder, {"in_file_name": "1.png", "view_file_names": ["1.png", "0.png"]})
    assert not main(["repack", str(folder.path), str(tmp_path / "packed.h5"), *options])
    ours = fastread.open(tmp_path / "packed.h5")[0]
    theirs = open_images(folder, size=(2, 2) if options else None)[0]
    assert bytes(ours["in"]) == bytes(theirs["in"])
    assert list(map(bytes, ours["view"])) == list(map(bytes, theirs["view"]))


def test_a_csv_may_name_images_in_other_columns(folder):
    folder.add("01", "02").write("metadata.csv", "a_file_name;b_file_name\n02;01")
    row = open_images(folder, size=(1, 1), mode="L")[0]
    assert (row["a"].item(), row["b"].item()) == (1, 0)


def test_beside_file_name_such_a_field_stays_text(folder):
    row = {"file_name": "0.png", "mask_file_name": "1.png", "original_file_name": "C:\\x.raw"}
    table = open_images(with_rows(folder.add("0.png", "1.png"), row))
    assert table.columns == ["image", "mask", "mask_file_name", "original_file_name"]
    assert table["mask_file_name"][0] == "1.png"
    with_rows(folder, row, row | {"mask_file_name": "lost.png"})
    assert "mask" not in warned(r"mask_file_name gives no .*line 2: no such image", folder)


def test_the_images_of_a_row_are_augmented_alike(folder):
    with_rows(folder.add("0.png"), *[{"a_file_name": "0.png", "b_file_name": "0.png"}] * 2)
    batch = open_images(folder, transform=lambda image, rng: rng.random(1))[:]
    assert batch["a"][0] == batch["b"][0] != batch["a"][1]


MASK = np.arange(24).reshape(4, 6) % 5 * 7


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("a.png", MASK.astype("u2")),
        ("a.png", MASK.astype("u2") * 100),
        ("a.tif", MASK.astype(">u2")),
        ("a.tif", MASK.astype("i4")),
        ("a.tif", MASK.astype("i4") + 100_000),
        ("a.tif", MASK.astype("f4") / 28),
    ],
)
def test_wide_values_are_kept_or_their_loss_is_named(folder, name, values):
    folder.save(name, Image.fromarray(values))
    narrow = open_images(folder, size=(4, 6))
    with pytest.warns(DataWarning, match=f"{name}: .*mode=None"):
        narrow.take([0, 0])
    narrow.take([0])
    stored = pickle.loads(pickle.dumps(open_images(folder, size=(8, 8), mode=None)))
    expected = values[:, 1:5].repeat(2, 0).repeat(2, 1).astype(values.dtype.newbyteorder("="))
    assert_array_equal(stored[0]["image"][..., 0], expected, strict=True)


@pytest.mark.parametrize("mode", ["RGB", None])
def test_a_tiff_stack_warns_and_a_preview_does_not(folder, noise, mode):
    page = noise(8, 12)
    folder.save("a.tif", page, save_all=True, append_images=[noise(4, 6)])
    folder.save("b.tif", page, save_all=True, append_images=[noise(8, 12)])
    images = open_images(folder, size=(8, 12), mode=mode)["image"]
    assert_array_equal(images[0], page)
    with pytest.warns(DataWarning, match=r"b\.tif: .*TIFF stack"):
        assert_array_equal(images[1], page)


def test_a_palette_masks_indices(folder):
    mask = Image.fromarray(MASK.astype("u1"))
    mask.putpalette(bytes(range(255, -1, -1)) * 3)
    folder.save("a.png", mask)
    for options in {"size": (4, 6)}, {"transform": lambda image: image}:
        assert_array_equal(open_images(folder, mode=None, **options)[0]["image"][..., 0], MASK)
    folder.save("b.png", mask.convert("RGB"))
    with pytest.raises(ValueError, match=r"b\.png: mode=None gave shape \(4, 6, 3\)"):
        open_images(folder, size=(4, 6), mode=None)[:]


def test_sixteen_bit_colour_is_not_passed_off_as_stored(folder):
    chunks = b"IHDR" + struct.pack(">2I5B", 1, 1, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(bytes(7))
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    folder.write("a.png", b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    with pytest.raises(ValueError, match=r"a\.png: Pillow reads only 8 of its 16 bits"):
        open_images(folder, size=(1, 1), mode=None)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_can_be_ignored(folder, noise, suffix, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image = noise(8, 12)
    folder.save(f"a.{suffix}", image, exif=exif)
    folder.save(f"b.{suffix}", image)
    turned, plain = pickle.loads(pickle.dumps(open_images(folder, size=(8, 12), upright=False)))
    assert_array_equal(turned["image"], plain["image"])
