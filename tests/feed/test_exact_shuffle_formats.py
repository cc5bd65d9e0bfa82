"""The exact shuffle over Parquet's pages and Zarr's chunks."""

import os
from itertools import islice

import numpy as np
import pytest

import fastread
from tests.fault_tools import backdate

ROWS, BATCH = 8000, 100


def plain(batch):
    if isinstance(batch, dict):
        return {name: plain(column) for name, column in batch.items()}
    if isinstance(batch, fastread.Ragged):
        return plain(batch.values), plain(batch.offsets)
    return batch.dtype, batch.tolist()


def check_epoch(path, name, cache_bytes):
    """Returns the loader's stats, if its batches are those of `take`."""
    whole = fastread.open(path, name)
    source = fastread.open(path, name, engine=fastread.Engine(cache_bytes=cache_bytes))
    loader = fastread.Loader(source, BATCH, seed=0, with_indices=True)
    for indices, batch in loader:
        assert plain(batch) == plain(whole.take(indices))
    return loader.stats()


@pytest.fixture(scope="module")
def table():
    pa = pytest.importorskip("pyarrow")
    lengths = np.random.default_rng(0).integers(0, 40, ROWS).tolist()
    texts = [None if row % 11 == 0 else f"é{row} " * size for row, size in enumerate(lengths)]
    numbers = [None if row % 7 == 0 else row for row in range(ROWS)]
    columns = {
        "text": texts,
        "bytes": [text and text.encode() for text in texts],
        "tokens": [list(range(row, row + size)) for row, size in enumerate(lengths)],
        "vector": pa.FixedSizeListArray.from_arrays(np.arange(ROWS * 32, dtype="f4"), 32),
        "number": numbers,
        "chat": [
            [{"turn": n, "says": t}] * (s % 3)
            for n, t, s in zip(numbers, texts, lengths, strict=True)
        ],
    }
    return pa.table(columns)


def write_parquet(table, path, compression="zstd"):
    parquet = pytest.importorskip("pyarrow.parquet")
    sizes = {"data_page_size": 8000, "write_batch_size": 50, "row_group_size": 3000}
    parquet.write_table(table, path, compression=compression, use_dictionary=False, **sizes)
    return backdate(path)


@pytest.mark.parametrize("name", ["text", "bytes", "tokens", "vector", "chat", None])
def test_every_kind_of_parquet_column_is_kept(table, tmp_path, name):
    size = (table[name] if name else table).nbytes
    stats = check_epoch(write_parquet(table, tmp_path / "t.parquet"), name, size // 8)
    assert stats.kept_bytes
    assert stats.decodes_per_chunk <= 12


def test_kept_rows_of_a_changed_parquet_file_are_not_delivered(table, tmp_path):
    path = write_parquet(table, tmp_path / "t.parquet", "snappy")
    texts = fastread.open(path, "text", engine=fastread.Engine(cache_bytes=200_000))
    passing = iter(loader := fastread.Loader(texts, 8, seed=0, prefetch=0))
    assert len(list(islice(passing, 100))) == 100
    assert loader.stats().kept_bytes
    os.utime(path)
    with pytest.raises(fastread.CorruptDataError, match="changed"):
        next(passing)


@pytest.mark.parametrize("shards", [None, (2000, 64)])
def test_zarr_chunks_take_a_few_scans(tmp_path, shards):
    zarr, values = pytest.importorskip("zarr"), np.arange(ROWS * 64, dtype="i4").reshape(ROWS, 64)
    zarr.create_array(tmp_path / "a.zarr", data=values, chunks=(250, 32), shards=shards)
    assert check_epoch(tmp_path / "a.zarr", None, values.nbytes // 10).decodes_per_chunk <= 8
