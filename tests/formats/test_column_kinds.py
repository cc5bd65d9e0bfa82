"""The kinds of column that all tables share, on shards that pyarrow holds in memory."""

import datetime
import decimal
import json
from functools import partial

import numpy as np
import pyarrow as pa
import pytest

import fastread
from fastread.api.opening import warn_of_fallback
from fastread.formats.tables.convert import field_at
from fastread.formats.tables.fallback import RowGroup, through_pyarrow
from fastread.formats.tables.shards import ShardedTable


class InPyarrow(ShardedTable):
    def __init__(self, *tables):
        self.tables = [pa.table(table) for table in tables]
        super().__init__([f"shard{i}" for i in range(len(tables))], [t.schema for t in self.tables])

    def arrays(self, names):
        return [field_at(table[names[0]].combine_chunks(), names[1:]) for table in self.tables]

    def has_nulls(self, names):
        return any(array.null_count for array in self.arrays(names))

    def has_null_items(self, names, shape):
        return any(array.flatten().null_count for array in self.arrays(names))

    def reader(self, column):
        arrays = self.arrays(column.names)
        groups = [
            RowGroup(len(each), partial(pa.chunked_array, [each[:1], each[1:]])) for each in arrays
        ]
        return through_pyarrow(column, groups, 8, "only pyarrow has it")


def column(values, type=None):
    return InPyarrow({"x": pa.array(values, type)}).open("x")


@pytest.mark.parametrize(
    ("values", "type", "dtype"),
    [
        ([1, 2, 3], pa.uint16(), "u2"),
        ([1, None, 2**63 - 1], pa.int64(), "i8"),
        ([True, None, False], None, "?"),
        ([0.5, None, 2.0], pa.float16(), "f2"),
        ([datetime.datetime(2020, 1, 2), None, None], pa.timestamp("us"), "M8[us]"),
        ([datetime.date(2020, 1, 2), None, None], pa.date32(), "M8[D]"),
        ([datetime.timedelta(1), None, None], pa.duration("s"), "m8[s]"),
        (["é", None, ""], pa.string_view(), "O"),
        (["a", None, "a"], pa.dictionary(pa.int8(), pa.string()), "O"),
        ([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int8(), 2), "i1"),
        ([[1, 2], None, [5, 6]], pa.list_(pa.int8(), 2), "O"),
        ([[1], [None], []], None, "O"),
        ([["a"], None, []], None, "O"),
        ([decimal.Decimal("1.5"), None, None], None, "O"),
    ],
)
def test_a_kind_is_the_same_in_every_batch(values, type, dtype):
    source = column(values, type)
    for rows in [2, 0, 1, 0], [0], []:
        batch = source.take(rows)
        assert batch.dtype == source.dtype == dtype
        assert np.ma.isMaskedArray(batch) == (None in values and dtype[0] in "i?f")
        assert batch.tolist() == [values[row] for row in rows]


def test_a_null_list_and_null_bytes_are_empty():
    assert [bytes(row) for row in column([b"ab", None, b"c"]).take([2, 1, 0])] == [b"c", b"", b"ab"]
    assert [row.tolist() for row in column([[1, 2], None]).take([1, 0])] == [[], [1, 2]]
    assert len(column([[1, 2], None]).take([])) == 0


def test_a_struct_is_a_table_whose_fields_are_null_where_it_is():
    batch = column([{"a": 1, "b": {"c": "x"}}, None]).take([1, 0])
    assert (batch["a"].tolist(), batch["b"]["c"].tolist()) == ([None, 1], [None, "x"])


def test_a_class_label_has_categories():
    def shard(*names):
        features = {"y": {"_type": "ClassLabel", "names": names}}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        return pa.table({"y": [1, 0]}, metadata=metadata)

    assert InPyarrow(shard("cat", "dog")).open("y").categories.tolist() == ["cat", "dog"]
    with pytest.raises(ValueError, match=r"shard1 .* categories of column 'y'"):
        InPyarrow(shard("cat", "dog"), shard("dog", "cat")).open("y")

    ours, theirs = (InPyarrow(shard(*names)).open("y") for names in ("ab", "ba"))
    channels = fastread.stack([ours, theirs], axis=1)
    assert len(fastread.concat([channels, fastread.stack([ours, theirs], axis=1)])) == 4
    with pytest.raises(ValueError, match="differ in the categories of their channels"):
        fastread.concat([channels, fastread.stack([ours, ours], axis=1)])
    with pytest.raises(ValueError, match="differ in categories"):
        fastread.stack([ours, theirs])


@pytest.mark.parametrize(
    ("row", "around"),
    [
        ([1, 0], lambda label: {"_type": "List", "feature": label}),
        ([1, 0], lambda label: [label]),
        ([[1, 0]], lambda label: [[label]]),
        ([{"tag": 1}], lambda label: {"_type": "List", "feature": {"tag": label}}),
        ({"tag": [1]}, lambda label: {"_type": "Sequence", "feature": {"tag": label}}),
    ],
)
def test_class_labels_in_lists_must_agree_too(row, around):
    def shard(*names):
        features = {"y": around({"_type": "ClassLabel", "names": names})}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        return pa.table({"y": [row]}, metadata=metadata)

    ours, theirs = shard("noun", "verb"), shard("verb", "noun")
    assert len(fastread.concat([InPyarrow(ours, ours).open("y"), InPyarrow(ours).open("y")])) == 3
    with pytest.raises(ValueError, match="categories of column 'y"):
        InPyarrow(ours, theirs).open("y")
    for join in None, "outer":
        with pytest.raises(ValueError, match="categories of their items"):
            fastread.concat([InPyarrow(each).open("y") for each in (ours, theirs)], join=join)


def test_shards_join_whatever_their_order_and_nullability():
    table = InPyarrow({"a": [1], "b": ["x"]}, {"b": [None], "a": [None]}).open(None)
    assert {name: rows.tolist() for name, rows in table[:].items()} == {
        "a": [1, None],
        "b": ["x", None],
    }


@pytest.mark.parametrize("odd", [{"a": [1.5]}, {"b": [1]}, {"a": [[1]]}])
def test_any_other_difference_names_the_shard(odd):
    with pytest.raises(ValueError, match=r"can't join shard1.* column 'a'"):
        InPyarrow({"a": [1]}, odd, {"a": [1]}).open("a")


def test_the_fallback_names_pyarrow():
    source = column([1, 2])
    with pytest.warns(fastread.FallbackWarning, match="through pyarrow"):
        warn_of_fallback(source)
    source.take([0])
    assert source.stats().reads_by_path == {"pyarrow": 1}
    assert "through pyarrow" in repr(source)


NUMBERS = np.ma.masked_equal(np.arange(12) % 5, 3)


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a.astype("f4"),
        lambda a: a.reshape(3, 4),
        lambda a: a.reshape(3, 4).T.astype("i2"),
        lambda a: a.reshape(2, 3, 2).T.reshape(-1),
    ],
)
@pytest.mark.parametrize("key", [..., [2, 0, 2], slice(None, None, -1), np.array([[1], [0]])])
def test_masks_go_through_views(view, key):
    got, expected = view(column(NUMBERS))[key], view(NUMBERS)[key]
    assert (got.dtype, got.tolist()) == (expected.dtype, expected.tolist())


def test_masks_go_through_subsets_joins_and_loaders():
    source = column(NUMBERS)
    assert source[3] is source.take(3) is np.ma.masked
    assert source[4] == 4
    joined = fastread.concat([column([7, 8]), source.subset([3, 4])])
    assert joined[:].tolist() == [7, 8, None, 4]
    batches = fastread.Loader(fastread.Table({"x": joined}), 3, shuffle=False, drop_last=False)
    assert [batch["x"].tolist() for batch in batches] == [[7, 8, None], [4]]


@pytest.mark.parametrize(
    "use",
    [
        lambda source, numbers: source.take(numbers),
        lambda source, numbers: source.submit(numbers),
        lambda source, numbers: source.take(numbers[1]),
        lambda source, numbers: source.subset(numbers < 1),
        lambda source, numbers: source[numbers < 1],
        lambda source, numbers: source.lazy[numbers],
        lambda source, numbers: source.reshape(1, 3)[0, numbers],
        lambda source, numbers: fastread.Table({"x": source})[numbers < 1],
        lambda source, numbers: fastread.Sampler(source, 2, weights=numbers),
        lambda source, numbers: list(fastread.Loader(source, sampler=[numbers])),
    ],
)
def test_a_null_is_no_index_and_no_weight(use):
    source, numbers = column([7, 8, 9]), column([2, None, 0, 1])
    use(source, numbers[[0, 2, 3]])
    with pytest.raises(TypeError, match="have nulls"):
        use(source, numbers[:3])


def test_a_mask_is_never_dropped():
    source = column(NUMBERS)
    assert source.take([3, 4], out=np.ma.zeros(2, int)).tolist() == [None, 4]
    assert np.sum(source) == NUMBERS.sum()
    with pytest.raises(TypeError, match="MaskedArray"):
        source.take([3, 4], out=np.zeros(2, int))
    with pytest.raises(TypeError, match="has nulls"):
        np.asarray(source)
    with pytest.raises(TypeError, match="has nulls"):
        fastread.RaggedArray(source, [0, 12])
