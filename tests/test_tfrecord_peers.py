"""The values are those that protobuf gives, for files that other people's code wrote."""

import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tfrecord_writer import as_lists, field, floats, integers, strings, varint, write

import fastread

tfrecord = pytest.importorskip("tfrecord")
example_pb2 = pytest.importorskip("tfrecord.example_pb2")


def records_in(path):
    compression = "gzip" if path.suffix == ".gz" else None
    return [bytes(view) for view in tfrecord.tfrecord_iterator(str(path), None, None, compression)]


def _values(feature):
    return [*feature.bytes_list.value, *feature.float_list.value, *feature.int64_list.value]


def values_in(record):
    features = tfrecord.example_pb2.Example.FromString(record).features.feature
    return {name: _values(feature) for name, feature in features.items()}


def steps_in(record):
    lists = tfrecord.example_pb2.SequenceExample.FromString(record).feature_lists.feature_list
    return {name: list(map(_values, steps.feature)) for name, steps in lists.items()}


def assert_as_protobuf(table, records):
    parsed = [values_in(record) for record in records]
    lists = [steps_in(record) for record in records]
    assert table.columns == sorted(set().union(*parsed, *lists))
    rows = np.random.default_rng(0).permutation(len(records))
    for name, column in table.take(rows).items():
        wanted = [parsed[row].get(name, []) for row in rows]
        ours = as_lists(column)
        if any(name in held for held in lists):
            wanted = [lists[row].get(name, []) for row in rows]
            ours = [[[step] if isinstance(step, bytes) else step for step in row] for row in ours]
        elif isinstance(ours[0], bytes):
            wanted = [only for (only,) in (values or [b""] for values in wanted)]
        elif not isinstance(ours[0], list):
            wanted = [only for (only,) in wanted]
        assert ours == wanted, name


def test_files_of_the_tfrecord_package(tmp_path):
    rng = np.random.default_rng(0)
    paths = [tmp_path / f"part-{number}.tfrecord" for number in range(3)]
    for path in paths:
        writer = tfrecord.TFRecordWriter(str(path))
        for _ in range(100):
            datum = {
                "image": (rng.bytes(rng.integers(3000)), "byte"),
                "label": (int(rng.integers(-5, 5)), "int"),
                "score": (rng.normal(), "float"),
                "embedding": (rng.normal(size=40), "float"),
                "boxes": (rng.random(4 * rng.integers(3)), "float"),
                "tokens": (rng.integers(-(2**63), 2**63, 9) >> rng.integers(64, size=9), "int"),
                "words": ([rng.bytes(size) for size in range(rng.integers(4))], "byte"),
            }
            writer.write(datum)
        writer.close()
    records = [record for path in paths for record in records_in(path)]
    paths[1].write_bytes(gzip.compress(paths[1].read_bytes()))
    assert as_lists(fastread.open_tfrecord(paths)[:]) == records
    assert_as_protobuf(fastread.open_tfrecord(paths, "infer"), records)


@pytest.mark.parametrize(
    ("pattern", "are_examples"),
    [
        ("tfx/data_tfrecord-*.gz", True),
        ("tfx/data_tfrecord_eval.gz", True),
        ("tfx-cifar10/*.tfrecord", True),
        ("nucleus/*.tfrecord*", False),
    ],
)
def test_other_peoples_files(corpus, pattern, are_examples):
    records = [record for path in sorted(corpus.glob(pattern)) for record in records_in(path)]
    assert as_lists(fastread.open_tfrecord(corpus / pattern)[:]) == records
    if are_examples:
        assert_as_protobuf(fastread.open_tfrecord(corpus / pattern, "infer"), records)
    else:
        with pytest.raises(ValueError, match="records are read as bytes"):
            fastread.open_tfrecord(corpus / pattern, "infer")


UNKNOWN = st.sampled_from(
    [
        varint(9 << 3) + varint(-1),
        varint(1 << 3 | 1) + bytes(8),
        field(4, b"\xff"),
        varint(5 << 3 | 3) + field(1, b"in a group") + varint(5 << 3 | 4),
    ]
)
LISTS = {
    "bytes": st.builds(strings, st.lists(st.binary(max_size=5), max_size=3)),
    "float32": st.builds(floats, st.lists(st.floats(width=32, allow_nan=False)), st.booleans()),
    "int64": st.builds(integers, st.lists(st.integers(-(2**63), 2**63 - 1)), st.booleans()),
}


def joined(*parts):
    return st.lists(st.one_of(*parts), max_size=3).map(b"".join)


def entries_of(kind):
    """Map entries named `kind`, whose last list, which decides the kind, is of that kind."""
    earlier = joined(UNKNOWN, *LISTS.values()).map(lambda lists: field(2, lists))
    last = st.tuples(LISTS[kind], joined(UNKNOWN, LISTS[kind])).map(lambda p: field(2, b"".join(p)))
    key = field(1, kind.encode())
    return st.builds(
        lambda values, place: field(1, b"".join([*values[:place], key, *values[place:]])),
        st.tuples(earlier, last),
        st.integers(0, 2),
    )


FEATURES = joined(UNKNOWN, *map(entries_of, LISTS)).map(lambda entries: field(1, entries))


@given(records=st.lists(joined(UNKNOWN, FEATURES), min_size=1, max_size=4))
def test_any_valid_encoding(tmp_path_factory, records):
    path = write(tmp_path_factory.mktemp("encodings") / "a", records)
    parsed = [values_in(record) for record in records]
    batch = fastread.open_tfrecord(path, {kind: (kind, None, []) for kind in LISTS})[:]
    for name, column in batch.items():
        assert as_lists(column) == [values.get(name, []) for values in parsed]
    if any(parsed):
        assert_as_protobuf(fastread.open_tfrecord(path, "infer"), records)
