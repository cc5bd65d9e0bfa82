"""Records parsed as tf.train.Example: inference, stated columns, and the table that they make."""

import pickle

import numpy as np
import pytest
from tfrecord_writer import as_lists, example, field, floats, integers, strings, write

import fastread

COUNT = 30
EXPECTED = {
    "id": [n - 5 for n in range(COUNT)],
    "name": [b"x\0" * (n % 4) for n in range(COUNT)],
    "tags": [[b"t" * k for k in range(n % 3)] for n in range(COUNT)],
    "tokens": [[-(2**63), 2**63 - 1, -1, n][: n % 5] for n in range(COUNT)],
    "vector": [[n + k / 8 for k in range(6)] for n in range(COUNT)],
}


@pytest.fixture
def shards(tmp_path):
    records = [
        example(
            vector=floats(EXPECTED["vector"][n], packed=n % 2),
            tokens=integers(EXPECTED["tokens"][n], packed=n % 3),
            tags=strings(EXPECTED["tags"][n]),
            name=strings([EXPECTED["name"][n]]),
            id=integers([EXPECTED["id"][n]], packed=n % 2),
        )
        + field(7, b"an unknown field")
        for n in range(COUNT)
    ]
    return [write(tmp_path / "a", records[:12]), write(tmp_path / "b", records[12:])]


@pytest.fixture
def table(shards):
    return fastread.open_tfrecord(shards, "infer")


def lists(batch):
    return {name: as_lists(column) for name, column in batch.items()}


def expected(rows, names=EXPECTED):
    return {name: [EXPECTED[name][row] for row in rows] for name in names}


def test_inferred_columns(table):
    assert table.columns == list(EXPECTED)
    rows = [29, 0, 12, 11, 0, -2]
    batch = table.take(rows)
    assert lists(batch) == expected(rows)
    assert (batch["id"].shape, batch["id"].dtype) == ((6,), np.int64)
    assert (batch["vector"].shape, batch["vector"].dtype) == ((6, 6), np.float32)
    assert (batch["name"].values.dtype, batch["tokens"].values.dtype) == (np.uint8, np.int64)
    assert isinstance(batch["tags"].values, fastread.Ragged)
    assert lists(table.take([])) == expected([])
    assert as_lists(table[5]["tags"]) == [b"", b"t"]


def test_a_list_picks_columns_in_its_order(shards):
    table = fastread.open_tfrecord(shards, ["tokens", "id"])
    assert table.columns == ["tokens", "id"]
    assert lists(table.take([3, 20])) == expected([3, 20], ["tokens", "id"])
    with pytest.raises(KeyError, match=r"no feature 'label'.*'id', 'name', 'tags'"):
        fastread.open_tfrecord(shards, ["id", "label"])


@pytest.mark.parametrize(
    ("last", "values"),
    [
        (example(x=integers([1, 2, 3])), [1, 2, 3]),
        (example(x=integers([])), []),
        (example(x=strings([])), []),
        (example(x=b""), []),
        (b"", []),
    ],
    ids=["longer", "empty", "empty of another kind", "of no kind", "absent"],
)
def test_inference_sees_the_last_record_of_the_last_shard(tmp_path, last, values):
    usual = [example(x=integers([7, 8]))] * 2000
    paths = [write(tmp_path / "a", usual), write(tmp_path / "b", [*usual, last])]
    assert fastread.open_tfrecord(paths[0], "infer")["x"].shape == (2000, 2)
    assert as_lists(fastread.open_tfrecord(paths, "infer")["x"].take([0, -1])) == [[7, 8], values]


def test_features_that_some_shards_lack_or_that_are_always_empty(tmp_path):
    write(tmp_path / "a", [example(n=integers([1]), never=integers([]), größe=b"")])
    write(tmp_path / "b", [example(text=strings([b"hi"]), never=b"")])
    batch = fastread.open_tfrecord(tmp_path / "*", "infer")[:]
    empty = [[], []]
    assert lists(batch) == {"größe": empty, "n": [[1], []], "never": empty, "text": [b"", b"hi"]}
    assert batch["never"].values.dtype == np.int64


@pytest.mark.parametrize("split", [1, 3])
def test_a_change_of_kind_names_both_records(tmp_path, split):
    records = [example(x=integers([1]), y=integers([n])) for n in range(2)]
    records.append(example(x=floats([1]), y=integers([2])))
    paths = [write(tmp_path / "a", records[:split]), write(tmp_path / "b", records[split:])]
    place = "b, record 1" if split == 1 else "a, record 2"
    with pytest.raises(ValueError, match=f"{place} .*'x' holds float32.*int64 in .*a, record 0"):
        fastread.open_tfrecord(paths, "infer")
    assert fastread.open_tfrecord(paths, ["y"])["y"][:].tolist() == [0, 1, 2]


def test_records_that_are_no_examples(tmp_path):
    path = write(tmp_path / "a", [example(x=integers([1])), b"plain text"])
    with pytest.raises(ValueError, match=r"a, record 1 .*not a tf\.train\.Example"):
        fastread.open_tfrecord(path, "infer")
    table = fastread.open_tfrecord(path, {"x": "int64"})
    with pytest.raises(ValueError, match=r"a, record 1 .*not a tf\.train\.Example"):
        table.take([0, 1])
    with pytest.raises(ValueError, match="no columns can be inferred"):
        fastread.open_tfrecord(write(tmp_path / "b", [field(5, b"another message")]), "infer")


def test_stated_shapes(shards):
    features = {
        "vector": (np.float32, (2, 3)),
        "id": (int, 1),
        "name": ("bytes", None),
        "tokens": ["int64", None],
    }
    assert lists(fastread.open_tfrecord(shards, features).take([1])) == {
        "vector": [np.reshape(EXPECTED["vector"][1], (2, 3)).tolist()],
        "id": [[-4]],
        "name": [[b"x\0"]],
        "tokens": [EXPECTED["tokens"][1]],
    }


@pytest.mark.parametrize(
    ("statement", "stored", "values"),
    [
        (("int64", (), -1), integers([5]), [5, -1, -1]),
        (("float32", 2, 0), floats([1, 2]), [[1, 2], [0, 0], [0, 0]]),
        (("float32", 2, np.array([3, 4])), floats([1, 2]), [[1, 2], [3, 4], [3, 4]]),
        (("bytes", (), b"?\0"), strings([b""]), [b"", b"?\0", b"?\0"]),
        (("bytes", 2, "é"), strings([b"a", b"b"]), [[b"a", b"b"], *[["é".encode()] * 2] * 2]),
        (("int64", None, [8, 9]), integers([5]), [[5], [8, 9], []]),
        (("int64", None, []), integers([5]), [[5], [], []]),
    ],
)
def test_defaults(tmp_path, statement, stored, values):
    path = write(tmp_path / "a", [example(x=stored), b"", example(x=integers([]))])
    assert as_lists(fastread.open_tfrecord(path, {"x": statement})["x"][:]) == values


@pytest.mark.parametrize(
    ("features", "problem"),
    [
        ({"label": "int64"}, "'label' is missing"),
        ({"id": "float32"}, "'id' holds int64, but the column holds float32"),
        ({"vector": ("float32", 5)}, "'vector' has a list of 6, but the column's shape takes 5"),
        ({"tags": "bytes"}, "'tags' has a list of 2"),
    ],
)
def test_a_record_that_does_not_fit_is_named_with_file_and_feature(shards, features, problem):
    table = fastread.open_tfrecord(shards, features | {"name": "bytes"})
    with pytest.raises(ValueError, match=rf"b, record 2 \(byte offset \d+\): feature {problem}"):
        table.take([14])
    assert as_lists(table["name"].take([14])) == [EXPECTED["name"][14]]


@pytest.mark.parametrize(
    ("features", "error", "message"),
    [
        ("id", ValueError, r"try \['id'\]"),
        ([], ValueError, "empty"),
        (True, TypeError, "list or dict of names"),
        ([1], TypeError, "list or dict of names"),
        ({"x": "int32"}, ValueError, r"features\['x'\].*type must be"),
        ({"x": {"dtype": "int64"}}, ValueError, "type must be"),
        ({"x": ()}, ValueError, "a column is"),
        ({"x": ("int64", (-1,))}, ValueError, "None for a count that varies"),
        ({"x": ("bytes", (2, 2))}, ValueError, "one dimension"),
        ({"x": ("int64", 3, [1, 2])}, ValueError, r"shape \(3,\)"),
        ({"x": ("int64", (), 1.5)}, ValueError, "1.5 is not int64"),
        ({"x": ("int64", (), 2**63)}, ValueError, r"features\['x'\]"),
        ({"x": ("bytes", (), 0)}, ValueError, "0 is not bytes"),
    ],
)
def test_bad_features_are_refused_before_the_scan(shards, cache_folder, features, error, message):
    with pytest.raises(error, match=message):
        fastread.open_tfrecord(shards, features)
    assert not list(cache_folder.iterdir())


@pytest.mark.parametrize(
    "view",
    [lambda t: t, lambda t: t.subset(slice(None)), lambda t: fastread.concat([t, t])],
    ids=["table", "subset", "concat"],
)
def test_all_columns_share_one_read(shards, view):
    records, table = fastread.open_tfrecord(shards), view(fastread.open_tfrecord(shards, "infer"))
    records.take([3, 25, 9])
    assert lists(table.take([3, 25, 9])) == expected([3, 25, 9])
    assert table.stats().rows == 3
    assert table.stats().bytes_requested == records.stats().bytes_requested > 0


def test_a_column_is_a_source_with_views(table):
    vectors = np.array(EXPECTED["vector"], np.float32)
    np.testing.assert_array_equal(table["vector"][[4, 20, 4], 1:5:2], vectors[[4, 20, 4], 1:5:2])
    np.testing.assert_array_equal(table["vector"].T[2], vectors.T[2])
    np.testing.assert_array_equal(table["vector"].reshape(-1, 3)[5:9], vectors.reshape(-1, 3)[5:9])
    assert table["id"][7] == 2

    mixed = {
        "id": table["id"],
        "half": table["id"].astype("float16"),
        "reversed": table["id"].subset(slice(None, None, -1)),
    }
    assert lists(fastread.Table(mixed).take([0])) == {"id": [-5], "half": [-5], "reversed": [24]}


def test_numbers_are_parsed_into_out(table):
    out = {"vector": np.zeros((2, 6), np.float32)}
    batch = table.take([8, 1], out=out)
    assert batch["vector"] is out["vector"]
    assert lists(batch) == expected([8, 1])


def test_subset_concat_and_pickle(table):
    joined = fastread.concat([table.subset([20, 2]), table])
    rows = [20, 2, *range(COUNT)]
    assert lists(joined[::-1]) == expected(rows[::-1])
    assert lists(pickle.loads(pickle.dumps(joined))[:]) == expected(rows)
    assert as_lists(pickle.loads(pickle.dumps(table["tags"]))[:]) == EXPECTED["tags"]
    with pytest.raises(ValueError, match="can't join"):
        fastread.concat([table["name"], table["tags"]])


def test_a_loader_covers_every_row_with_its_allocators_memory(table):
    allocated = []

    def allocator(shape, dtype):
        allocated.append(np.empty(shape, dtype))
        return allocated[-1]

    seen = []
    for rows, batch in fastread.Loader(table, 8, seed=0, with_indices=True, allocator=allocator):
        assert lists(batch) == expected(rows)
        for values in batch["id"], batch["tokens"].values, batch["tags"].values.values:
            assert any(values is array for array in allocated)
        seen += rows.tolist()
    assert sorted(seen) == list(range(COUNT))
