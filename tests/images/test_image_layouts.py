import os
import pickle

import numpy as np
import pytest

import fastread
from fastread import open_images


def labels(table):
    return [table.classes[number] for number in table["label"][:]]


def test_labels_index_the_sorted_class_folders(folder):
    folder.add("dog/2.png", "cat/b.png", "dog/10.png", "Zebra/z.png", "cat/a.png")
    table = open_images(folder)
    assert table.columns == ["image", "label"]
    assert table.classes == ["Zebra", "cat", "dog"]
    assert folder.names_in(table) == [
        "Zebra/z.png", "cat/a.png", "cat/b.png", "dog/10.png", "dog/2.png"
    ]  # fmt: skip
    batch = table.take([4, 0, -4, 4])
    assert batch["label"].dtype == np.int64
    assert batch["label"].tolist() == [2, 0, 1, 2]
    assert batch["image"][1].tobytes() == (folder.path / "Zebra/z.png").read_bytes()


def test_a_flat_folder_has_no_labels_and_file_names_imply_no_split(folder):
    table = open_images(folder.add("train.png", "test_1.png", "val-2.png"))
    assert (table.columns, table.classes, len(table)) == (["image"], None, 3)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["only/1.png"], ["only"]),
        (["all/cat/1.png", "all/dog/1.png"], ["cat", "dog"]),
        (["cat/images/1.png", "dog/images/1.png"], ["cat", "dog"]),
        (["cat/1.png", "cat/more/2.png", "dog/1.png"], ["cat", "cat", "dog"]),
    ],
)
def test_which_of_several_folders_is_the_class(folder, names, expected):
    assert labels(open_images(folder.add(*names))) == expected


def test_an_image_beside_the_class_folders_is_named(folder):
    folder.add("cat/1.png", "cover.png", "dog/1.png")
    with pytest.warns(UserWarning, match=r"no labels: cover\.png"):
        table = open_images(folder)
    assert (table.columns, len(table)) == (["image"], 3)


def test_litter_is_left_out_and_suffixes_may_be_in_any_case(folder):
    folder.add("a/1.PNG", "a/2.JpEg", "b.jpg/3.webp")
    folder.add(".git/x.png", "a/.x.png", "a/.ipynb_checkpoints/x.png", "__MACOSX/a/x.png")
    for name in "a/Thumbs.db", "a/._1.PNG", "README.md", "notes/png", "test/run.py":
        folder.write(name, "no image")
    table = open_images(folder)
    assert folder.names_in(table) == ["a/1.PNG", "a/2.JpEg", "b.jpg/3.webp"]
    assert table.classes == ["a", "b.jpg"]


def test_links_are_followed_but_not_in_circles(folder):
    folder.add("store/cat/1.png", "store/2.png")
    root = folder.path / "linked"
    (root / "dog").mkdir(parents=True)
    (root / "cat").symlink_to("../store/cat")
    (root / "dog/2.png").symlink_to("../../store/2.png")
    (root / "dog/up").symlink_to("..")
    (root / "dog/here").symlink_to(".")
    table = open_images(root)
    assert folder.names_in(table) == ["store/cat/1.png", "store/2.png"]
    assert labels(table) == ["cat", "dog"]


def test_a_missing_image_is_named_and_the_rest_stay_readable(folder):
    folder.add("a.png", "b.png")
    (folder.path / "c.png").symlink_to("nowhere")
    table = open_images(folder)
    (folder.path / "a.png").unlink()
    for row, name in (0, "a.png"), (2, "c.png"):
        with pytest.raises(FileNotFoundError, match=name):
            table.take([1, row])
    assert folder.names_in(table.subset([1])) == ["b.png"]


def test_names_in_any_encoding(folder):
    names = ["[x]*/é 猫.png", os.fsdecode(b"caf\xe9/1.png")]
    assert folder.names_in(open_images(folder.add(*names))) == names


@pytest.mark.parametrize(
    ("name", "split"),
    [
        *((name, "train") for name in ("train", "training", "Train")),
        *((name, "validation") for name in ("validation", "valid", "val", "dev")),
        *((name, "test") for name in ("test", "testing", "eval", "evaluation")),
        ("validation", "val"),
        ("train2017", "train2017"),
    ],
)
def test_a_split_is_found_by_any_of_its_names(folder, name, split):
    folder.add(f"{name}/a.png", "other/b.png", "c.png")
    assert folder.names_in(open_images(folder, split=split)) == [f"{name}/a.png"]


def test_two_folders_of_one_split_are_read_together_or_by_name(folder):
    folder.add("dev/a.png", "val/b.png")
    assert len(open_images(folder, split="validation")) == 2
    assert folder.names_in(open_images(folder, split="val")) == ["val/b.png"]


def test_label_numbers_agree_across_splits(folder):
    folder.add("train/cat/1.png", "train/eel/1.png", "val/dog/1.png", "val/eel/1.png")
    folder.add("test/1.png", "extra/ant/1.png", "extra/eel/1.png")
    train, val, test, extra = (
        open_images(folder, split=name) for name in ("train", "val", "test", "extra")
    )
    assert train.classes == val.classes == ["cat", "dog", "eel"]
    both = fastread.concat([train, val])
    assert both["label"][:].tolist() == [0, 2, 1, 2]
    assert both.classes == train.classes
    assert test.columns == ["image"]
    assert extra["label"][:].tolist() == [3, 2]


def test_folders_with_other_classes_are_not_joined(folder):
    folder.add("a/cat/1.png", "a/dog/1.png", "b/dog/1.png", "b/eel/1.png")
    a, b = open_images(folder.path / "a"), open_images(folder.path / "b")
    for pair in (a, b), (a["label"], b["label"]):
        with pytest.raises(ValueError, match="differ in classes"):
            fastread.concat(pair)


def test_a_split_must_be_chosen_among_those_there(folder):
    folder.add("train/cat/1.png", "val/cat/1.png")
    with pytest.raises(ValueError, match="has the splits train, val"):
        open_images(folder)
    with pytest.raises(ValueError, match="no split 'test': its splits are train, val"):
        open_images(folder, split="test")
    with pytest.raises(ValueError, match="no split 'train': it has none"):
        open_images(folder.path / "train", split="train")


def test_a_class_may_be_called_train(folder):
    folder.add("bus/1.png", "train/1.png")
    with pytest.raises(ValueError, match="open its parent with split='pictures'"):
        open_images(folder)
    assert open_images(folder.path.parent, split="pictures").classes == ["bus", "train"]


def test_what_is_no_image_folder(folder):
    with pytest.raises(FileNotFoundError, match="pictures"):
        open_images(folder)
    with pytest.raises(NotADirectoryError, match=r"notes\.txt"):
        open_images(folder.write("notes.txt", ""))
    with pytest.raises(FileNotFoundError, match="pictures: found no images"):
        open_images(folder)


def test_it_is_an_ordinary_table(folder, monkeypatch):
    folder.add("cat/1.png", "cat/2.png", "dog/3.png")
    monkeypatch.chdir(folder.path.parent)
    table = open_images("pictures", size=(2, 2))
    monkeypatch.chdir("/")
    view = pickle.loads(pickle.dumps(table.subset([2, 0])))
    assert view.classes == ["cat", "dog"]
    assert view[:]["image"][:, 0, 0, 0].tolist() == [2, 0]
    assert pickle.loads(pickle.dumps(table["label"]))[:].tolist() == [0, 0, 1]

    assert table.stats().reads == 0
    table.take([0, 2])
    sizes = [(folder.path / name).stat().st_size for name in ("cat/1.png", "dog/3.png")]
    assert (table.stats().rows, table.stats().bytes_read) == (2, sum(sizes))
    assert table.stats().chunks_decoded == 2
    assert table.stats().decode_seconds > 0
    table.close()
    with pytest.raises(ValueError, match="closed"):
        table.take([0])


def test_a_pickle_holds_no_data_and_notices_a_changed_folder(folder):
    folder.add(*(f"cat/{number}.png" for number in range(200)))
    table = open_images(folder)
    assert len(pickle.dumps(table["label"])) < 1000
    pickled = pickle.dumps(table)
    folder.add("cat/new.png")
    with pytest.raises(ValueError, match="has changed"):
        pickle.loads(pickled)


def test_every_io_path_reads_the_same_bytes_and_writes_nothing(folder, io):
    names = [f"{number:02}.png" for number in range(40)]
    folder.add(*names)
    assert folder.names_in(open_images(folder, engine=fastread.Engine(io=io))) == names
    assert sorted(os.listdir(folder)) == names


def test_a_folder_under_the_home_folder(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder.add("1.png").path.parent))
    assert folder.names_in(open_images("~/pictures")) == ["1.png"]


def test_a_wrong_engine_is_refused_at_open(folder):
    with pytest.raises(TypeError, match="Engine"):
        open_images(folder.add("1.png"), engine="pread")


def test_a_warning_points_at_the_users_line(folder):
    folder.add("1.png").write("metadata.csv", "file_name,text\n1.png,café".encode("cp1252"))
    with pytest.warns(UserWarning, match="Windows-1252") as caught:
        open_images(folder)
    assert caught[0].filename == __file__
