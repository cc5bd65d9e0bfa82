"""The planner, the chunk cache and each I/O path, alone."""

import ctypes
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np

from bench import limit, native, peers
from bench.harness import Bench, Contender, Indices, Read, random_rows
from bench.results import Result
from bench.workloads import WORKLOADS

_ROWS = 2_000_000  # kRows in parts.cpp
_MOST_GROWTH = 1.2  # over sorting's; the margin is for noise
_FITTING_CHUNKS = 50_000  # kCacheBytes in parts.cpp holds these, and a thirtieth of _ROWS
_CHUNKS_A_BATCH = 4096


def _function(bench: Bench, name: str) -> Callable[[Indices], int]:
    core = native.ROOT / "csrc"
    folders = core / "plan", core / "cache"
    sources = [file for folder in folders for file in sorted(folder.glob("*.cpp"))]
    headers = [file for folder in folders for file in sorted(folder.glob("*.h"))]
    wrapper = native.ROOT / "bench" / "parts.cpp"
    function = native.library(bench, [wrapper, *sources], [f"-I{core}"], headers)[name]
    function.argtypes, function.restype = (ctypes.c_void_p, ctypes.c_size_t), ctypes.c_int64
    return lambda indices: int(function(indices.ctypes.data, len(indices)))


def _contender(name: str, read: Read) -> Contender:
    return Contender(name, lambda: nullcontext(read))


def planner(layout: str, bench: Bench) -> Result:
    """From indices to merged reads beside `std::sort` of the indices."""
    contenders = [
        _contender("planner", _function(bench, f"plan_{layout}")),
        _contender("sort", _function(bench, "sort_rows")),
    ]
    most = bench.size(1_000_000, quick=10_000)
    figures = {}
    for count in (most // 100, most // 10, most):
        draw = random_rows(_ROWS, count)
        result = replace(bench, peers=None).race_warm(contenders, draw, same=None)
        ratio = result.timings["planner"].p50 / result.timings["sort"].p50
        figures[f"planning over sorting, {count:,} indices"] = ratio
    result.figures = figures
    *_, tenth, whole = figures.values()
    result.expect_at_most("growth over sorting's, at 10x the indices", whole / tenth, _MOST_GROWTH)
    return result


def cache(bench: Bench, *, chunks: int) -> Result:
    """Batches of lookups in a full cache, each miss followed by an insertion and an eviction."""
    use = _function(bench, "use_cache")
    use(np.arange(_ROWS, _ROWS + 2 * _FITTING_CHUNKS))
    use(np.arange(_FITTING_CHUNKS))
    draw = random_rows(chunks, _CHUNKS_A_BATCH)
    result = bench.race_warm([_contender("fastread", use)], draw)
    result.figures["ns a chunk"] = 1e9 * result.timings["fastread"].p50 / _CHUNKS_A_BATCH
    result.figures["hits, %"] = 100 * use(draw()) / _CHUNKS_A_BATCH
    return result


def io_path(io: str, bare_loop: str, bench: Bench, *, cold: bool) -> Result:
    """Small rows with nothing to decode, through one forced path and through its bare loop."""
    workload = WORKLOADS["embed"].sized(bench)
    loops = limit.contenders(bench, workload, cold=cold)
    contenders = [replace(peers.with_forced_path(bench, workload, io), name="fastread")]
    contenders += [loop for loop in loops if loop.name.startswith(f"limit:{bare_loop}")]
    race = bench.race_cold if cold else bench.race_warm
    result = race(contenders, workload.draw(), [workload.hdf5(bench)], seconds=1)
    if seconds := result.time("fastread"):
        result.figures["rows a second"] = workload.batch_size / seconds
    return result


CASES: dict[str, Callable[[Bench], Result]] = {
    "planner/contiguous": partial(planner, "contiguous"),
    "planner/filtered": partial(planner, "filtered"),
    "cache/hits": partial(cache, chunks=_FITTING_CHUNKS),
    "cache/misses": partial(cache, chunks=_ROWS),
    "store/cold/uring": partial(io_path, "uring", "uring", cold=True),
    "store/cold/pread": partial(io_path, "pread", "pread", cold=True),
    "store/warm/pread": partial(io_path, "pread", "pread", cold=False),
    "store/warm/mmap": partial(io_path, "mmap", "memcpy", cold=False),
}
