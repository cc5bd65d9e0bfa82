"""What Hugging Face's `datasets` saves."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pytest

import fastread
from fastread.cli import main

datasets = pytest.importorskip("datasets")


@pytest.fixture
def dataset():
    features = {
        "id": datasets.Value("int64"),
        "text": datasets.Value("string"),
        "label": datasets.ClassLabel(names=["no", "yes"]),
        "grid": datasets.Array2D((2, 3), "float32"),
        "score": datasets.Value("float32"),
    }
    rows = range(30)
    columns = {
        "id": rows,
        "text": [f"row {n}" for n in rows],
        "label": [n % 2 for n in rows],
        "grid": np.arange(180).reshape(30, 2, 3),
        "score": [n if n % 3 else None for n in rows],
    }
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


def test_a_folder_has_the_rows_that_were_saved(tmp_path, dataset):
    chosen = dataset.shuffle(seed=0).select(range(5, 25))
    chosen.save_to_disk(tmp_path, num_shards=3)
    table = pickle.loads(pickle.dumps(fastread.open(tmp_path)))
    assert {name: column.tolist() for name, column in table[:].items()} == chosen[:]
    assert table["label"].categories.tolist() == ["no", "yes"]
    assert (table["grid"].shape, table.native) == ((20, 2, 3), True)


def test_the_state_gives_the_order_of_the_files_and_of_the_rows(tmp_path, dataset):
    dataset.save_to_disk(tmp_path, num_shards=2)
    state = json.loads((tmp_path / "state.json").read_text())
    state["_data_files"].reverse()
    (tmp_path / "state.json").write_text(json.dumps(state))
    assert fastread.open(tmp_path, "id")[:].tolist() == [*range(15, 30), *range(15)]

    indices = pa.table({"indices": pa.array([16, 0], pa.uint64())})
    with pa.ipc.new_stream(tmp_path / "indices.arrow", indices.schema) as writer:
        writer.write(indices)
    state["_indices_data_files"] = [{"filename": "indices.arrow"}]
    (tmp_path / "state.json").write_text(json.dumps(state))
    assert pickle.loads(pickle.dumps(fastread.open(tmp_path)["id"]))[:].tolist() == [1, 15]


def test_a_missing_shard_is_named(tmp_path, dataset):
    dataset.save_to_disk(tmp_path, num_shards=2)
    (tmp_path / "data-00001-of-00002.arrow").unlink()
    with pytest.raises(FileNotFoundError, match="lacks data-00001-of-00002"):
        fastread.open(tmp_path)


def test_a_dataset_dict_lists_its_splits(tmp_path, dataset, capsys):
    splits = dataset.train_test_split(10)
    splits.save_to_disk(tmp_path)
    with pytest.raises(ValueError, match=rf"splits \['train', 'test'\].*{tmp_path}/train"):
        fastread.open(tmp_path)
    with pytest.raises(TypeError, match=r"\['train', 'test'\]"):
        fastread.Loader(splits, 4)
    main(["inspect", str(tmp_path / "test"), "--json"])
    assert json.loads(capsys.readouterr().out)["arrays"][0]["shape"] == [10]


def test_a_loader_says_what_to_open(tmp_path, dataset):
    dataset.save_to_disk(tmp_path)
    shuffled = datasets.load_from_disk(tmp_path).shuffle(seed=0)
    for use in lambda: fastread.Loader(shuffled, 4), lambda: fastread.Table({"x": shuffled}):
        with pytest.raises(TypeError, match=rf"fastread.open\(folder\).*{tmp_path}"):
            use()


def test_torch_keeps_nulls(tmp_path, dataset):
    adapter = pytest.importorskip("fastread.torch", exc_type=ImportError)
    dataset.save_to_disk(tmp_path)
    batch = next(iter(adapter.DataLoader(fastread.open(tmp_path), 3)))
    assert batch["text"] == ["row 0", "row 1", "row 2"]
    assert batch["score"]["mask"].tolist() == [True, False, False]
