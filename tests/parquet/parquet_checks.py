"""Writes Parquet files, and compares what fastread reads of them with what pyarrow does."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import fastread


def uncached():
    return fastread.Engine(cache_bytes=0)


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(columns if isinstance(columns, pa.Table) else pa.table(columns), path, **options)
    return path


def sentences(count, words=200, seed=0):
    """Text that Snappy halves."""
    generator = np.random.default_rng(seed)
    vocabulary = np.array([generator.bytes(3).hex() for _ in range(500)], object)
    return [" ".join(row) for row in vocabulary[generator.zipf(1.3, (count, words)) % 500]]


def blobs(count, size, seed=0):
    generator = np.random.default_rng(seed)
    return [generator.bytes(size + row) for row in range(count)]


def spent(source, rows):
    """The bytes read and the units decoded for a batch."""
    before = source.stats()
    source.take(rows)
    after = source.stats()
    return after.bytes_read - before.bytes_read, after.chunks_decoded - before.chunks_decoded


def assert_same(batch, expected):
    """`expected` is a table or a column, as pyarrow has read it."""
    if isinstance(expected, pa.Table):
        assert list(batch) == expected.column_names
        for name in batch:
            assert_same(batch[name], expected[name])
    elif isinstance(batch, dict):
        assert list(batch) == [field.name for field in expected.type]
        for values, theirs in zip(batch.values(), expected.flatten(), strict=True):
            assert_same(values, theirs)
    elif isinstance(batch, fastread.Ragged):
        is_list = pa.types.is_nested(expected.type)
        ours = [row.tolist() if is_list else row.tobytes() for row in batch]
        empty = [] if is_list else b""
        assert _comparable(ours) == _comparable([row or empty for row in expected.to_pylist()])
    elif batch.dtype.kind in "mM":
        theirs = expected.to_numpy()
        assert batch.dtype == theirs.dtype
        np.testing.assert_array_equal(batch, theirs)
    else:
        rows = (
            batch.reshape(len(batch), math.prod(batch.shape[1:])) if _is_flat(expected) else batch
        )
        assert _comparable(rows.tolist()) == _comparable(expected.to_pylist())


def _is_flat(column):
    return isinstance(column.type, pa.FixedShapeTensorType) and not column.null_count


def _comparable(value):
    """Tells True from 1 and 0.0 from -0.0, and takes NaN for itself."""
    if isinstance(value, dict):
        return {key: _comparable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_comparable(item) for item in value]
    return repr(value) if isinstance(value, float | bool) else value
