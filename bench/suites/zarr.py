"""Random rows of a Zarr store, warm and with no chunk cache, against TensorStore and zarr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fastread
from bench.harness import Bench, Contender, Indices, Read, random_rows, require
from bench.results import Result

_ROW_ITEMS = 1200  # of float32, so 4.8 kB
_CHUNK_ROWS = 2
_LEVELS = 64  # as in bench.workloads
_BLOCK_ROWS = 6000  # written at a time
_FLOOR, _GOAL = 1.1, 1.8


def rows(
    bench: Bench, length: int = 60_000, shard_rows: int | None = 6000, batch_size: int = 192
) -> Result:
    require("zarr", "tensorstore")
    name = f"rows-{length}-{shard_rows}.zarr"
    length, shard_rows = bench.size((length, shard_rows), quick=(60, shard_rows and 20))
    path = bench.file(name, partial(_write, length=length, shard_rows=shard_rows))
    prime = partial(_touch_every_shard, length=length, shard_rows=shard_rows or length)
    contenders = [
        Contender("fastread", partial(_fastread, path), prime=prime),
        Contender("TensorStore:index", partial(_tensorstore, path, _by_index), prime=prime),
        Contender("TensorStore:rows", partial(_tensorstore, path, _by_rows), prime=prime),
        Contender("zarr-python", partial(_zarr_python, path)),
    ]
    result = bench.race_warm(
        contenders, random_rows(length, bench.size(batch_size, quick=8)), [path]
    )
    if shard_rows:
        result.expect_speedup("TensorStore", _FLOOR)
        result.expect_speedup("TensorStore", _GOAL, "goal")
    return result


def _write(path: Path, length: int, shard_rows: int | None) -> None:
    """By TensorStore, since zarr-python would take minutes."""
    import tensorstore

    chunk = [_CHUNK_ROWS, _ROW_ITEMS]
    codecs: list[Any] = [{"name": "bytes"}, {"name": "zstd", "configuration": {"level": 3}}]
    if shard_rows:
        options = {"chunk_shape": chunk, "codecs": codecs}
        chunk, codecs = (
            [shard_rows, _ROW_ITEMS],
            [{"name": "sharding_indexed", "configuration": options}],
        )
    metadata = {
        "shape": [length, _ROW_ITEMS],
        "data_type": "float32",
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
        "codecs": codecs,
    }
    spec = _spec(path) | {"metadata": metadata, "context": {"file_io_sync": False}}
    store, generator = tensorstore.open(spec, create=True).result(), np.random.default_rng(0)
    for start in range(0, length, _BLOCK_ROWS):
        shape = min(_BLOCK_ROWS, length - start), _ROW_ITEMS
        values = generator.integers(_LEVELS, size=shape, dtype="u1").astype("f4")
        store[start : start + len(values)].write(values).result()


def _spec(path: Path) -> dict[str, Any]:
    return {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}}


def _touch_every_shard(read: Read, length: int, shard_rows: int) -> None:
    read(np.arange(0, length, shard_rows))


@contextmanager
def _fastread(path: Path) -> Iterator[Read]:
    with fastread.open(path, engine=fastread.Engine(cache_bytes=0)) as array:
        yield array.take


@contextmanager
def _tensorstore(path: Path, way: Callable[[Any, Indices], Any]) -> Iterator[Read]:
    """Its cache holds the shards' indexes, as ours does, and next to no chunks."""
    import tensorstore

    index_bytes = 16 * tensorstore.open(_spec(path)).result().shape[0] // _CHUNK_ROWS
    context = {"cache_pool": {"total_bytes_limit": 2 * index_bytes + (4 << 20)}}
    spec = _spec(path) | {"context": context, "recheck_cached_data": False}
    yield partial(way, tensorstore.open(spec, read=True).result())


def _by_index(store: Any, indices: Indices) -> Any:
    return store[indices].read().result()


def _by_rows(store: Any, indices: Indices) -> Any:
    import tensorstore

    with tensorstore.Batch() as batch:
        futures = [store[row].read(batch=batch) for row in indices.tolist()]
    return np.stack([future.result() for future in futures])


@contextmanager
def _zarr_python(path: Path) -> Iterator[Read]:
    import zarr

    yield zarr.open_array(path, mode="r").get_orthogonal_selection


CASES = {
    "warm/shards": rows,
    "warm/ten times the rows": partial(rows, length=600_000),
    "warm/ten times the shards": partial(rows, shard_rows=600),
    "warm/ten times the batch": partial(rows, batch_size=1920),
    "warm/a file a chunk": partial(rows, shard_rows=None),
}
