"""fastread and the other readers of a workload, each in its best ways."""

import mmap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

import fastread
from bench import page_cache
from bench.harness import Bench, Contender, Indices, Read, random_rows
from bench.results import Unavailable
from bench.workloads import DATASET, Workload
from fastread._core import limit_memory, release_spare_buffers
from fastread.runtime.resources import allowed_memory

CACHE_BYTES = 1 << 30  # in the cached state, for every reader that has a chunk cache

_H5PY_CACHE_SLOTS = 200_003  # a prime, ten times the most chunks: a collision evicts
_LARGE_ROW_BYTES = 1 << 16  # from here on, the copy that `read_direct` saves can pay for its call


def with_fastread(bench: Bench, workload: Workload, *, cached: bool = False) -> list[Contender]:
    release_spare_buffers()  # those of an earlier case would hide this one's memory
    engine = fastread.Engine(cache_bytes=CACHE_BYTES if cached else 0)
    opener = partial(open_fastread, workload.hdf5(bench), engine)
    return [Contender("fastread", opener, prime=_priming(workload, maps=True, cached=cached))]


def beyond_memory(bench: Bench, workload: Workload) -> Contender:
    """Stands in for a file of sixteen times the memory, which few disks would hold."""
    path, engine = workload.hdf5(bench), fastread.Engine(cache_bytes=0)
    draw = random_rows(workload.rows, workload.batch_size, seed=1)

    @contextmanager
    def opener() -> Iterator[Read]:
        limit_memory(path.stat().st_size // 16)
        try:
            with fastread.open(path, DATASET, engine=engine) as source:
                while not (stats := source.stats()).reads_by_path["direct"]:
                    if stats.rows > workload.rows:
                        raise Unavailable("no read goes past the page cache here")
                    source.take(draw())
                page_cache.evict([path])
                yield source.take
        finally:
            limit_memory(allowed_memory())

    return Contender("fastread", opener)


def with_forced_path(bench: Bench, workload: Workload, io: str) -> Contender:
    @cache
    def engine() -> fastread.Engine:
        try:
            return fastread.Engine(cache_bytes=0, io=io)
        except OSError as error:
            raise Unavailable(str(error)) from error

    return Contender(
        f"forced:{io}",
        lambda: open_fastread(workload.hdf5(bench), engine()),
        prime=_priming(workload, maps=io == "mmap"),
    )


def with_h5py(bench: Bench, workload: Workload, *, cached: bool = False) -> list[Contender]:
    ways = {"loop": h5py_loop, "list": h5py_list}
    if workload.row_bytes >= _LARGE_ROW_BYTES:
        ways["read_direct"] = h5py_read_direct
    options = {"rdcc_nbytes": CACHE_BYTES, "rdcc_nslots": _H5PY_CACHE_SLOTS} if cached else {}
    return [
        Contender(
            f"h5py:{name}",
            partial(open_h5py, workload.hdf5(bench), way, **options),
            needs=["hdf5plugin"] if workload.codec == "zstd" else [],
            prime=_priming(workload, cached=cached),
        )
        for name, way in ways.items()
    ]


def with_uncached_h5py(bench: Bench, workload: Workload) -> list[Contender]:
    """With its chunk cache off, which is not the default, h5py reads unfiltered chunks in part."""
    path = workload.hdf5(bench)
    return [
        Contender(f"h5py:uncached {name}", partial(open_h5py, path, way, rdcc_nbytes=0))
        for name, way in {"loop": h5py_loop, "list": h5py_list}.items()
    ]


def with_memmap(bench: Bench, workload: Workload, *, madvise: bool = False) -> list[Contender]:
    path = workload.hdf5(bench)
    with h5py.File(path) as file:
        offset = file[DATASET].id.get_offset()

    @contextmanager
    def opener() -> Iterator[Read]:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapping:
            if madvise:
                mapping.madvise(mmap.MADV_RANDOM)
            # A plain ndarray: the memmap subclass adds microseconds to each call.
            array = np.ndarray(workload.shape, workload.dtype, mapping, offset)
            yield partial(array.take, axis=0)

    return [Contender("madvise" if madvise else "memmap", opener, prime=workload.read_every_row)]


def with_tensorstore(bench: Bench, workload: Workload, *, cached: bool = False) -> list[Contender]:
    @contextmanager
    def opener(way: Callable[[Any, Indices], NDArray[Any]]) -> Iterator[Read]:
        import tensorstore

        spec = {
            "driver": "zarr",
            "kvstore": {"driver": "file", "path": str(workload.zarr(bench))},
            "context": {"cache_pool": {"total_bytes_limit": CACHE_BYTES if cached else 0}},
            "recheck_cached_data": False,
        }
        yield partial(way, tensorstore.open(spec, read=True).result())

    prime = _priming(workload, cached=cached)
    return [
        Contender(f"TensorStore:{name}", partial(opener, way), ["tensorstore"], prime)
        for name, way in {"index": _tensorstore_index, "rows": _tensorstore_rows}.items()
    ]


def with_hidefix(bench: Bench, workload: Workload) -> list[Contender]:
    """hidefix reads slices only, so it gets one for each run of rows that share their chunks."""

    @contextmanager
    def opener() -> Iterator[Read]:
        import hidefix

        if not workload.chunks:
            raise Unavailable("it reads all of a contiguous array for each row")
        chunk_rows = workload.chunks[0]
        dataset = hidefix.Index(workload.hdf5(bench)).dataset(DATASET)
        rest = tuple(slice(0, extent) for extent in workload.shape[1:])

        def read(indices: Indices) -> NDArray[Any]:
            out = np.empty((len(indices), *workload.shape[1:]), workload.dtype)
            for _, run in groupby(_in_file_order(indices), lambda pair: pair[1] // chunk_rows):
                wanted = list(run)
                first, last = wanted[0][1], wanted[-1][1]
                block = dataset[(slice(first, last + 1), *rest)].reshape(-1, *out.shape[1:])
                for position, row in wanted:
                    out[position] = block[row - first]
            return out

        yield read

    return [Contender("hidefix", opener, ["hidefix"])]


def with_lance(bench: Bench, workload: Workload) -> list[Contender]:
    def to_numpy(table: Any) -> NDArray[Any]:
        column = table.column(0)
        lists = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        return np.asarray(lists.flatten()).reshape(-1, *workload.shape[1:])

    @contextmanager
    def dataset() -> Iterator[Read]:
        import lance

        take = lance.dataset(workload.lance(bench)).take
        yield lambda indices: to_numpy(take(indices))

    @contextmanager
    def file() -> Iterator[Read]:
        from lance.file import LanceFileReader

        (path,) = workload.lance(bench).glob("data/*.lance")
        reader = LanceFileReader(str(path))

        def read(indices: Indices) -> NDArray[Any]:
            rows, positions = np.unique(indices, return_inverse=True)
            return to_numpy(reader.take_rows(rows, batch_size=len(rows)).to_table())[positions]

        yield read

    return [Contender("Lance:take", dataset, ["lance"]), Contender("Lance:file", file, ["lance"])]


@contextmanager
def open_fastread(path: Any, engine: fastread.Engine | None = None) -> Iterator[Read]:
    with fastread.open(path, DATASET, engine=engine) as array:
        yield array.take


@contextmanager
def open_h5py(
    path: Path, way: Callable[[h5py.Dataset, Indices], NDArray[Any]], **options: int
) -> Iterator[Read]:
    with h5py.File(path, "r", **options) as file:
        yield partial(way, file[DATASET])


def h5py_loop(dataset: h5py.Dataset, indices: Indices) -> NDArray[Any]:
    out = np.empty((len(indices), *dataset.shape[1:]), dataset.dtype)
    for position, row in _in_file_order(indices):
        out[position] = dataset[row]
    return out


def h5py_read_direct(dataset: h5py.Dataset, indices: Indices) -> NDArray[Any]:
    out = np.empty((len(indices), *dataset.shape[1:]), dataset.dtype)
    for position, row in _in_file_order(indices):
        dataset.read_direct(out[position], row)
    return out


def h5py_list(dataset: h5py.Dataset, indices: Indices) -> NDArray[Any]:
    rows, positions = np.unique(indices, return_inverse=True)
    return np.take(dataset[rows], positions, axis=0)


def _tensorstore_index(store: Any, indices: Indices) -> NDArray[Any]:
    return np.asarray(store[indices].read().result())


def _tensorstore_rows(store: Any, indices: Indices) -> NDArray[Any]:
    import tensorstore

    with tensorstore.Batch() as batch:
        futures = [store[row].read(batch=batch) for row in indices.tolist()]
    return np.stack([future.result() for future in futures])


def _in_file_order(indices: Indices) -> Iterator[tuple[int, int]]:
    """Each row after its position in the batch."""
    order = np.argsort(indices)
    return zip(order.tolist(), indices[order].tolist(), strict=True)


def _priming(
    workload: Workload, *, maps: bool = False, cached: bool = False
) -> Callable[[Read], None] | None:
    if cached:
        return workload.read_every_chunk
    return workload.read_every_row if maps and not workload.codec else None
