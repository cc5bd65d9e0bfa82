"""The exact shuffle: a whole epoch through `Loader`, with a cache a tenth of the decoded data.

Each epoch is a new loader's first, so it pays for the scan that fills the memory. The batches of
`take`, Lance and `datasets` are all alike, so a few stand for an epoch.
"""

import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import fastread
from bench import page_cache
from bench.harness import Bench, Contender, require
from bench.process import MemoryWatch
from bench.results import Result, Timing
from bench.suites import tables
from bench.workloads import DATASET, WORKLOADS

_ROUNDS = 3
_TAKES, _PEER_BATCHES = 8, 100
_MEMORY_PAST_THE_BUDGET_MB = 100


def _timed(batches: Iterable[Any]) -> list[float]:
    """The seconds that each batch takes."""
    return np.diff([time.perf_counter(), *(time.perf_counter() for _ in batches)]).tolist()


def _race(
    bench: Bench,
    open_source: Callable[..., Any],
    decoded_bytes: int,
    batch_size: int,
    peers: dict[str, Callable[[fastread.Sampler], Iterable[Any]]],
) -> Result:
    """A peer is given the epoch's sampler, and gives batches."""
    budget = decoded_bytes // 10
    result = Result({name: Timing() for name in ("fastread", "take", *peers)}, statistic="mean")
    firsts, peaks = [], []
    for seed in range(bench.size(_ROUNDS, quick=1)):
        with open_source(engine=fastread.Engine(cache_bytes=budget)) as source:
            sampler = partial(fastread.Sampler, len(source), batch_size, seed=seed)
            taken = _timed(map(source.take, islice(sampler(), _TAKES)))
        with open_source(engine=fastread.Engine(cache_bytes=budget)) as source:
            with MemoryWatch() as memory:
                seconds = _timed(loader := fastread.Loader(source, sampler=sampler()))
            decodes = loader.stats().decodes_per_chunk
            del loader
        result.timings["take"].seconds += taken
        result.timings["fastread"].seconds += seconds
        firsts.append(seconds[0] / taken[0])
        peaks.append(memory.peak_bytes)
        for name, peer in peers.items():
            result.timings[name].seconds += _timed(peer(sampler()))

    result.timings["fastread"].peak_bytes = max(peaks)
    for name, timing in result.timings.items():
        result.figures[f"{name}, rows a second"] = batch_size / timing.mean
    if decodes is not None:
        result.expect_at_most("decodes a chunk", decodes, 12)
        result.expect_at_most("decodes a chunk", decodes, 7, "goal")
    result.expect_at_most("first batch over take's", float(np.median(firsts)), 2)
    result.expect_at_most(
        "MB past the budget", (max(peaks) - budget) / 1e6, _MEMORY_PAST_THE_BUDGET_MB
    )
    return result


def _h5py_in_order(path: Path, batch_size: int, _: fastread.Sampler) -> Iterable[Any]:
    """With a cache that holds a row's chunks, so that each is decoded once."""
    with h5py.File(path, rdcc_nbytes=64 << 20, rdcc_nslots=10_007) as file:
        dataset = file[DATASET]
        for first in range(0, len(dataset), batch_size):
            yield dataset[first : first + batch_size]


def gzauto(bench: Bench) -> Result:
    workload = WORKLOADS["gzauto"].sized(bench)
    path, size = workload.hdf5(bench), workload.batch_size
    page_cache.load([path])
    peers = {"h5py in order": partial(_h5py_in_order, path, size)}
    decoded_bytes = workload.rows * workload.row_bytes
    result = _race(bench, partial(fastread.open, path, DATASET), decoded_bytes, size, {**peers})
    result.expect_speedup("take", 20)
    result.expect_speedup("h5py in order", 0.35)
    result.expect_speedup("h5py in order", 1, "goal")
    return result


def _taking(contender: Contender, sampler: fastread.Sampler) -> Iterable[Any]:
    """Opens the peer and warms it up before it is timed."""
    stack = ExitStack()
    read = stack.enter_context(contender.open())
    read(np.concatenate(list(sampler)))

    def batches() -> Iterable[Any]:
        with stack:
            yield from map(read, islice(sampler, _PEER_BATCHES))

    return batches()


def text(bench: Bench) -> Result:
    require("pyarrow")
    import pyarrow.parquet as pq

    workload = next(each for each in tables.WORKLOADS if each.name == "text")
    contenders, files = tables._peers(workload, bench)
    page_cache.load(page_cache.files_in(files))
    peers = {c.name: partial(_taking, c) for c in contenders if c.name != "pyarrow"}
    source = partial(fastread.open, tables.indexed(files[0]))
    result = _race(bench, source, pq.read_table(files[0]).nbytes, tables.BATCH, {**peers})
    result.expect_speedup("Lance", 1)
    result.expect_speedup("datasets", 1, "goal")
    return result


CASES: dict[str, Callable[[Bench], Result]] = {"gzauto": gzauto, "text": text}
