"""Time and memory at ten times the rows, the chunks and the batch size."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import fastread
from bench import page_cache, peers
from bench.harness import Bench, Contender, Read, same_values
from bench.process import MemoryWatch
from bench.results import Result
from bench.workloads import DATASET, WORKLOADS, Workload
from fastread._core import release_spare_buffers

_MOST_MB = 100  # beyond the batch and the cache's budget
_MOST_OPENING_SECONDS = 5
_MOST_SLOWDOWN = 2  # for each row read: larger tables miss the CPU's caches more
_SMALL_CACHE_BYTES = 32 << 20  # a sixth of what a batch of gzauto decodes
_WATCHED_BATCHES = 8
_CHECKED_ROWS = 16

_MILLION_CHUNKS = Workload("million", (1_000_000, 16), "float32", 256, (1, 16), "gzip")


def more_rows(workload: Workload, bench: Bench, *, cold: bool = False) -> Result:
    large = workload.sized(bench)
    small = replace(large, name=f"{large.name}-tenth", shape=(large.rows // 10, *large.shape[1:]))
    return _compare(bench, small, large, cold=cold)


def larger_batch(workload: Workload, bench: Bench, *, cold: bool = False) -> Result:
    small = workload.sized(bench)
    return _compare(bench, small, replace(small, batch_size=10 * small.batch_size), cold=cold)


def _compare(bench: Bench, small: Workload, large: Workload, *, cold: bool) -> Result:
    workloads = {"1x": small, "10x": large}
    draws = {name: workload.draw() for name, workload in workloads.items()}
    engine = fastread.Engine(cache_bytes=0)

    @contextmanager
    def opener(name: str) -> Iterator[Read]:
        with peers.open_fastread(workloads[name].hdf5(bench), engine) as take:
            yield lambda requests: take(requests[name])

    def prime(name: str, read: Read) -> None:
        if not workloads[name].codec:
            workloads[name].read_every_row(lambda rows: read({name: rows}))

    both = replace(bench, peers=None)
    result = (both.race_cold if cold else both.race_warm)(
        [Contender(name, partial(opener, name), prime=partial(prime, name)) for name in workloads],
        lambda: {name: draw() for name, draw in draws.items()},
        {workload.hdf5(bench) for workload in workloads.values()},
        same=None,  # their rows differ; `_overhead_mb` checks them
    )
    before, after = (result.timings[name].p50 / each.batch_size for name, each in workloads.items())
    result.expect_at_most("time a row, 10x over 1x", after / before, _MOST_SLOWDOWN, "goal")
    result.figures["MB beyond the batch, 1x"] = _overhead_mb(bench, small)
    result.expect_at_most("MB beyond the batch, 10x", _overhead_mb(bench, large), _MOST_MB)
    return result


def _overhead_mb(bench: Bench, workload: Workload, cache_bytes: int = 0) -> float:
    """Peak memory of a new engine over opening and reading, less one batch and the cache."""
    path, draw = workload.hdf5(bench), workload.draw()
    rows = draw()[:_CHECKED_ROWS]
    with peers.open_h5py(path, peers.h5py_loop) as reference:
        expected = reference(rows)
    release_spare_buffers()
    with (
        MemoryWatch() as memory,
        peers.open_fastread(path, fastread.Engine(cache_bytes=cache_bytes)) as take,
    ):
        for _ in range(bench.size(_WATCHED_BATCHES, quick=1)):
            take(draw())
        if not same_values(expected, take(rows)):
            raise AssertionError(f"fastread and h5py returned different rows of {path}")
    return max(0, memory.peak_bytes - workload.batch_bytes - cache_bytes) / 1e6


def beyond_the_cache(bench: Bench) -> Result:
    """Each batch decodes more than the cache may hold."""
    overhead = _overhead_mb(bench, WORKLOADS["gzauto"].sized(bench), _SMALL_CACHE_BYTES)
    result = Result()
    result.expect_at_most("MB beyond the batch and the cache", overhead, _MOST_MB)
    return result


def opening(bench: Bench) -> Result:
    path = _MILLION_CHUNKS.sized(bench).hdf5(bench)
    page_cache.evict([path])
    with MemoryWatch() as memory:
        start = time.perf_counter()
        with fastread.open(path, DATASET) as array:
            seconds = time.perf_counter() - start
            if not array.native:
                raise AssertionError(f"{path} went to h5py: {array.fallback_reason}")
    result = Result()
    result.expect_at_most("seconds to open, cold", seconds, _MOST_OPENING_SECONDS)
    result.expect_at_most("peak MB", memory.peak_bytes / 1e6, _MOST_MB)
    return result


CASES: dict[str, Callable[[Bench], Result]] = {
    "open/million-chunks": opening,
    "chunks/warm": partial(more_rows, _MILLION_CHUNKS),
    "rows/cold/image": partial(more_rows, WORKLOADS["image"], cold=True),
    "rows/warm/image": partial(more_rows, WORKLOADS["image"]),
    "batch/cold/image": partial(larger_batch, WORKLOADS["image"], cold=True),
    "batch/warm/embed": partial(larger_batch, WORKLOADS["embed"]),
    "batch/warm/gzrow": partial(larger_batch, WORKLOADS["gzrow"]),
    "cache/gzauto": beyond_the_cache,
}
