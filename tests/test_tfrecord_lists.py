"""The feature lists of a tf.train.SequenceExample, and features that no record has."""

import pickle

import numpy as np
import pytest
from tfrecord_writer import as_lists, example, feature_lists, floats, integers, strings, write

import fastread
from fastread.cli import main

LISTS = {
    "frames": [[b"ab", b"", b"c"], [], [b"d"], []],
    "ids": [[[1, -2], [], [3]], [], [[4]], []],
    "points": [[[0.5, 1], [2, 3]], [], [], [[4, 5]]],
    "words": [[[b"a", b"bc"], []], [], [[b""]], []],
}


@pytest.fixture
def shards(tmp_path):
    encoders = {
        "frames": lambda frame: strings([frame]),
        "ids": integers,
        "points": floats,
        "words": strings,
    }
    records = []
    for row in range(4):
        held = {name: map(encoders[name], rows[row]) for name, rows in LISTS.items() if rows[row]}
        records.append(example(label=integers([row])) + (feature_lists(**held) if held else b""))
    cuts = records[:1], records[1:2], records[2:]
    return [write(tmp_path / f"{number}.tfrecord", cut) for number, cut in enumerate(cuts)]


def test_lists_are_inferred_over_records_and_shards_that_lack_them(shards):
    table = fastread.open_tfrecord(shards, "infer")
    assert table.columns == ["frames", "ids", "label", "points", "words"]
    joined = pickle.loads(pickle.dumps(fastread.concat([table, table.subset([3, 2, 1, 0])])))
    for rows in [3, 0, 1, 0, 2], [1], []:
        for batch in table.take(rows), joined.take([7 - row for row in rows]):
            assert batch["label"].tolist() == rows
            for name, values in LISTS.items():
                assert as_lists(batch[name]) == [values[row] for row in rows]
    assert (table["ids"].dtype, table["points"].dtype) == (np.int64, np.float32)
    assert table["ids"].take([2, 0]).padded(9)[1].tolist() == [[1, -2], [9, 9], [3, 9]]
    with pytest.raises(ValueError, match="can't join"):
        fastread.concat([table["frames"], table["words"]])


@pytest.mark.parametrize(
    ("name", "statement", "values"),
    [
        ("ids", ("int64", None), LISTS["ids"]),
        ("feature_lists/ids", ("int64", None), LISTS["ids"]),
        ("points", ("float32", 2), LISTS["points"]),
        ("points", ("float32", (1, 2)), [[[step] for step in row] for row in LISTS["points"]]),
        ("frames", "bytes", LISTS["frames"]),
        ("frames", ("bytes", 1), [[[step] for step in row] for row in LISTS["frames"]]),
        ("words", ("bytes", None), LISTS["words"]),
    ],
)
def test_a_statement_describes_each_step(shards, name, statement, values):
    column = fastread.open_tfrecord(shards, {name: statement})[name]
    assert as_lists(column[:]) == values
    assert as_lists(column.take([1])) == [[]]


def test_a_step_that_does_not_fit_needs_a_default(tmp_path):
    path = write(tmp_path / "a", [b"", feature_lists(x=[integers([5]), b""])])
    with pytest.raises(ValueError, match=r"record 1 .*a step of feature list 'x' is missing"):
        fastread.open_tfrecord(path, {"x": "int64"})[:]
    assert as_lists(fastread.open_tfrecord(path, {"x": ("int64", (), -1)})["x"][:]) == [[], [5, -1]]


def test_steps_of_two_types_are_refused(tmp_path):
    path = write(tmp_path / "a", [feature_lists(x=[integers([1]), floats([1])])])
    with pytest.raises(ValueError, match=r"'x' holds float32.*int64"):
        fastread.open_tfrecord(path, "infer")


def test_a_name_in_both_the_context_and_the_lists(tmp_path):
    path = write(tmp_path / "a", [example(x=floats([1.5])) + feature_lists(x=[integers([2, 3])])])
    both = {"feature_lists/x": [[[2, 3]]], "x": [1.5]}
    for features in "infer", list(both), {"x": "float32", "feature_lists/x": ("int64", None)}:
        batch = fastread.open_tfrecord(path, features)[:]
        assert {name: as_lists(column) for name, column in batch.items()} == both


def test_lists_equal_what_protobuf_wrote(tmp_path):
    tfrecord = pytest.importorskip("tfrecord")
    rng, records, expected = np.random.default_rng(0), [], []
    for _ in range(50):
        steps = [rng.integers(-(2**62), 2**62, n).tolist() for n in rng.integers(0, 4, 5)]
        expected.append(steps[: rng.integers(6)])
        message = tfrecord.example_pb2.SequenceExample()
        for step in expected[-1]:
            message.feature_lists.feature_list["x"].feature.add().int64_list.value.extend(step)
        records.append(message.SerializeToString())
    table = fastread.open_tfrecord(write(tmp_path / "a", records), "infer")
    assert as_lists(table["x"][:]) == expected


@pytest.mark.filterwarnings("always")
def test_repack_keeps_a_list_that_one_record_has(tmp_path, capsys):
    records = [example(label=integers([n])) for n in range(1200)]
    records[601] += feature_lists(x=[integers([1])])
    assert main(["repack", str(write(tmp_path / "a", records)), str(tmp_path / "b.h5")]) == 0
    assert "as bytes" in capsys.readouterr().err
    assert as_lists(fastread.open(tmp_path / "b.h5")[:]) == records


@pytest.mark.parametrize(("wrong", "right"), [("lable", "label"), ("piont", "points")])
def test_a_misspelt_name_gets_the_nearest(shards, wrong, right):
    hint = f"no feature '{wrong}' in .*tfrecord.*did you mean '{right}'"
    with pytest.warns(fastread.DataWarning, match=hint) as caught:
        table = fastread.open_tfrecord(shards, {wrong: (int, None), "other": (int, None)})
    assert len(caught) == 1
    assert as_lists(table[wrong][:]) == [[]] * 4
    with pytest.raises(ValueError, match=hint):
        fastread.open_tfrecord(shards, {wrong: int})[:]
    with pytest.raises(KeyError, match=hint):
        fastread.open_tfrecord(shards, [wrong])


def test_many_absent_features_get_one_short_warning(shards):
    with pytest.warns(fastread.DataWarning, match="and 997 more") as caught:
        fastread.open_tfrecord(shards, {f"x{n}": (int, None) for n in range(1000)})
    assert str(caught[0].message).count("no feature") == 3


@pytest.mark.filterwarnings("error")
def test_a_default_or_one_record_that_has_it_ends_the_warning(shards, tmp_path):
    assert as_lists(fastread.open_tfrecord(shards, {"x": (int, None, [])})["x"][:]) == [[]] * 4
    last = write(tmp_path / "last", [example(x=integers([]))])
    assert len(fastread.open_tfrecord([*shards, last], {"x": (int, None)})) == 5
    assert len(fastread.open_tfrecord(write(tmp_path / "none", []), {"x": (int, None)})) == 0
