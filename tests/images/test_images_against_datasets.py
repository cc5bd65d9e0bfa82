"""The same files, labels and metadata, in the same order, as Hugging Face's imagefolder."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from fastread import open_images

CSV = '''file_name,text,n,score,ok,gap
b.png,"a cat, ""asleep""",1,0.5,True,1
./sub/a.png,"two
lines é",-2,1e-3,False,
b.png,,7,3,true,3
'''
JSONL = [
    {"file_name": "b.png", "tags": ["x"], "objects": {"bbox": [[1, 2, 3, 4.5]], "kind": [0]}},
    {"file_name": "sub\\a.png", "tags": [], "objects": {"bbox": [], "kind": []}, "text": "é"},
]
LAYOUTS = {
    "flat": (["b.png", "a.JPG", "10.png", "9.png"], {}),
    "classes": (["dog/1.png", "cat/2.png", "cat-2/1.png", "cat/1.png", "Eel/1.png"], {}),
    "nested": (["x/cat/1.png", "y/eel/1.png", "y/dog/1.png"], {}),
    "litter": (
        ["a/1.png", "b/1.png", ".c/1.png", "a/.2.png", "__MACOSX/1.png"],
        {"a/Thumbs.db": ""},
    ),
    "splits": (
        ["train/b/1.png", "train/c/1.png", "val/a/1.png", "dev/c/1.png", "eval/c/1.png"],
        {},
    ),
    "csv": (["b.png", "sub/a.png"], {"metadata.csv": CSV}),
    "jsonl": (["b.png", "sub/a.png"], {"metadata.jsonl": "\n".join(map(json.dumps, JSONL))}),
    "affixed splits": (["seg_train/a/1.png", "seg_train/b/1.png", "seg_test/b/1.png"], {}),
    "nested splits": (["x/train/a/1.png", "x/train_2/b/1.png", "x/val2017/b/1.png"], {}),
    "metadata in splits": (
        ["train/1.png", "test/1.png", "test/2.png"],
        {
            "train/metadata.csv": ",file_name,label\n0,1.png,cat\n",
            "test/metadata.csv": ",file_name,label\n0,2.png,dog\n1,1.png,cat\n",
        },
    ),
}


@pytest.fixture(scope="module")
def datasets():
    os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1")
    return pytest.importorskip("datasets")


def plain(value):
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return None if value != value else value


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_same_as_imagefolder(datasets, folder, tmp_path, layout):
    images, texts = LAYOUTS[layout]
    folder.add(*images)
    for name, text in texts.items():
        folder.write(name, text)
    splits = datasets.load_dataset(
        "imagefolder", data_dir=str(folder.path), cache_dir=str(tmp_path / "cache")
    )
    assert len(splits) > 1 or "splits" not in layout
    for split, theirs in splits.items():
        ours = open_images(folder, split=split if len(splits) > 1 else None)
        rows = theirs.cast_column("image", datasets.Image(decode=False)).to_list()
        expected = [row | {"image": list(Path(row["image"]["path"]).read_bytes())} for row in rows]
        assert list(map(plain, ours)) == expected
        assert ours.classes == getattr(theirs.features.get("label"), "names", None)
