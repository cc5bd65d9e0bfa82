import importlib.util
import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import fastread

pytestmark = pytest.mark.skipif(importlib.util.find_spec("ray") is None, reason="needs ray")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """`fastread.ray.read`, on a local Ray that stays off the network."""
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "read_ray.py")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in example["offline_environment"](tmp_path_factory.mktemp("home")).items():
            patch.setenv(name, value)
        import ray

        # In case another test has imported Ray, which reads this setting only then.
        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
        ray.init(address="local", num_cpus=1, include_dashboard=False)
        ray.data.DataContext.get_current().execution_options.preserve_order = True
        yield fastread.ray.read
        ray.shutdown()


def whole(dataset):
    return dataset.take_batch(1000, batch_format="numpy")


def test_a_table_keeps_its_columns_in_several_blocks(read, data_file, columns, monkeypatch):
    monkeypatch.setattr("fastread.ray._BLOCK_BYTES", 500)
    monkeypatch.chdir(data_file.parent)  # the workers have another working directory
    dataset = read(
        fastread.open(data_file.name, ["x", "label", "big_endian"]), override_num_blocks=3
    )
    assert dataset.count() == 100
    np.testing.assert_equal(whole(dataset), columns | {"big_endian": columns["x"]})


def test_any_other_source_is_the_column_data(read, columns):
    class Identity:
        def __len__(self):
            return 3

        def take(self, indices):
            return scipy.sparse.csr_array(np.eye(3)[indices])

    np.testing.assert_equal(whole(read(Identity())), {"data": np.eye(3)})


def test_ragged_record_and_string_columns(read):
    table = fastread.Table(
        {
            "tokens": fastread.RaggedArray(np.arange(6, dtype=">i4"), np.array([0, 1, 1, 4, 6])),
            "point": np.array([(n, n / 2) for n in range(4)], [("a", "u1"), ("b", ">f8")]),
            "name": np.array([b"a", b"bb", b"", b"dddd"]),
            "text": np.array(["a", None, "c", "d"], object),
        }
    )
    rows = read(table, override_num_blocks=2).take_all()
    assert [list(row["tokens"]) for row in rows] == [[0], [], [1, 2, 3], [4, 5]]
    assert [(row["point.a"], row["point.b"]) for row in rows] == [(n, n / 2) for n in range(4)]
    assert [row["name"] for row in rows] == [b"a", b"bb", b"", b"dddd"]
    assert [row["text"] for row in rows] == ["a", None, "c", "d"]


def test_a_nested_column_does_not_hide_another_of_its_name(read):
    table = fastread.Table({"a.b": np.arange(3), "a": np.zeros(3, [("b", "u1")])})
    with pytest.raises(ValueError, match=r"two columns that would be named 'a\.b'"):
        read(table)


def test_an_empty_source_is_an_empty_dataset(read, data_file):
    assert read(fastread.open(data_file, "x").subset(slice(0))).take_all() == []


def test_nulls_stay_nulls(read, tmp_path):
    rows = [{"n": None, "s": None, "l": []}, {"n": 2**60 + 1, "s": "a", "l": [1]}] * 2
    (tmp_path / "x").write_text("\n".join(map(json.dumps, rows)))
    table = fastread.open(tmp_path / "x")
    table = fastread.Table({**table, "pair": fastread.stack([table["n"]] * 2, axis=1)})
    taken = read(table, override_num_blocks=4).take_all()
    assert [{**row, "l": list(row["l"])} for row in taken] == [
        {**row, "pair": [row["n"]] * 2} for row in rows
    ]


def test_parquet_columns(read, tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = [{"n": 1, "text": None, "tokens": [3, 4]}, {"n": None, "text": "b", "tokens": []}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "x.parquet")
    found = read(fastread.open(tmp_path / "x.parquet")).take_all()
    assert [row | {"tokens": list(row["tokens"])} for row in found] == rows
