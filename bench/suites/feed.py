"""The Loader: beside torch's DataLoader, behind a consumer, by chunks, and on a slow mount.

loader   short epochs, timed whole so that no batch is read ahead for free; workers are started
         beforehand, and read whole batches in h5py's best way
waiting  the consumer sleeps twice as long as a batch takes to read; all time in the loader counts,
         the first batch's too, in the median of five epochs
chunks   gzauto with a cache an eighth of its size
mount    a FUSE mount that delays each read by 10 ms
"""

import multiprocessing
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import fastread
from bench import page_cache, peers
from bench.harness import Bench, Contender, Indices, Read, require
from bench.process import MemoryWatch, proc_field
from bench.results import Level, Result, Timing, Unavailable
from bench.workloads import DATASET, WORKLOADS, Workload
from fastread._core import release_spare_buffers
from tests.slow_mount import MountUnavailable, SlowMount

Way = Callable[[h5py.Dataset, Indices], Any]
Epoch = Callable[[int], Iterable[Any]]
"""The batches of the short epoch that has this seed."""

_H5PY_WAYS: dict[str, Way] = {"h5py:loop": peers.h5py_loop, "h5py:list": peers.h5py_list}
_WORKER_COUNTS = sorted({0, 2, 4, 8, 16, len(os.sched_getaffinity(0))})
_MOUNT_DELAY_SECONDS = 0.01
_WAITING_EPOCHS = 5


class _H5pyBatches:
    """A torch dataset whose items are whole batches, which spares it collation."""

    def __init__(self, path: Path, way: Way) -> None:
        self._path, self._way = path, way

    @cached_property
    def dataset(self) -> h5py.Dataset:
        return h5py.File(self._path)[DATASET]

    def __getitem__(self, indices: Indices) -> Any:
        return self._way(self.dataset, indices)


@contextmanager
def _torch_epochs(
    path: Path, workload: Workload, batches: int, way: Way, workers: int
) -> Iterator[Epoch]:
    from torch.utils.data import DataLoader

    dataset: Any = _H5pyBatches(path, way)
    order: list[Indices] = [np.zeros(1, np.int64)] * max(workers, 1)
    with warnings.catch_warnings(action="ignore"):  # about more workers than cores
        loader = DataLoader(
            dataset, None, sampler=order, num_workers=workers, persistent_workers=workers > 0
        )
        list(loader)  # starts the workers, and has each open the file

    def epoch(seed: int) -> Iterable[Any]:
        order[:] = _sampler(workload, batches, seed)
        with warnings.catch_warnings(action="ignore"):
            return iter(loader)

    try:
        yield epoch
    finally:
        loader._iterator = None  # stops the workers
        vars(dataset).clear()


@contextmanager
def _fastread_epochs(path: Path, workload: Workload, batches: int) -> Iterator[Epoch]:
    release_spare_buffers()
    with fastread.open(path, DATASET, engine=fastread.Engine(cache_bytes=0)) as source:
        yield lambda seed: fastread.Loader(source, sampler=_sampler(workload, batches, seed))


def _sampler(workload: Workload, batches: int, seed: int) -> fastread.Sampler:
    size = workload.batch_size
    return fastread.Sampler(workload.rows, size, num_samples=batches * size, seed=seed)


@contextmanager
def _whole_epochs(opener: Callable[[], Any]) -> Iterator[Read]:
    def last_batch(seed: int) -> Any:
        for batch in epoch(seed):
            last = batch
        return np.asarray(last)

    with opener() as epoch:
        yield last_batch


def _peak_bytes(opener: Callable[[], Any]) -> int:
    """How far the memory of this process and its workers rises. Shared pages count once."""

    def total() -> int:
        pids = [os.getpid(), *(child.pid for child in multiprocessing.active_children())]
        fields = (
            proc_field(f"{pid}/smaps_rollup", name)
            for pid in pids
            for name in ("Pss_Anon", "Pss_Shmem")
        )
        return 1024 * sum(int(field.removesuffix("kB")) for field in fields)

    with MemoryWatch():  # gives freed memory back first
        baseline = total()
    with opener() as epoch:
        return max(total() for _ in islice(epoch(0), 0, None, 4)) - baseline


def _h5py(path: Path) -> list[Contender]:
    return [Contender(n, partial(peers.open_h5py, path, way)) for n, way in _H5PY_WAYS.items()]


def against_dataloader(state: str, name: str, batches: int, floor: float, bench: Bench) -> Result:
    require("torch")
    workload = WORKLOADS[name].sized(bench)
    path, batches = workload.hdf5(bench), bench.size(batches, quick=2)
    race: Callable[..., Result] = bench.race_warm
    if state == "cold":
        race = partial(bench.race_cold, batches=1)
    ways = race(_h5py(path), workload.draw(), [path], rounds=3).timings
    if not ways:
        raise Unavailable("h5py is not among the peers")
    way = _H5PY_WAYS[min(ways, key=lambda name: ways[name].p50)]

    openers = {"fastread": partial(_fastread_epochs, path, workload, batches)}
    for workers in bench.size(_WORKER_COUNTS, quick=[0, 2]):
        openers[f"DataLoader:{workers} workers"] = partial(
            _torch_epochs, path, workload, batches, way, workers
        )
    contenders = [Contender(name, partial(_whole_epochs, each)) for name, each in openers.items()]
    seeds = partial(np.random.default_rng(0).integers, 2**32)
    epochs = race(contenders, seeds, [path], rounds=5).timings

    result = Result()
    for name, timing in epochs.items():
        result.timings[name] = Timing([seconds / batches for seconds in timing.seconds])
    result.expect_speedup("DataLoader", floor)
    if theirs := [name for name in epochs if name != "fastread"]:
        best = min(theirs, key=lambda name: epochs[name].p50)
        peaks = {name: _peak_bytes(openers[name]) for name in ("fastread", best)}
        for name, peak in peaks.items():
            result.timings[name].peak_bytes = peak
            result.figures[f"{name}, rows a second"] = (
                workload.batch_size / result.timings[name].p50
            )
        result.expect_at_most(
            "memory over DataLoader's", peaks["fastread"] / max(peaks[best], 1), 1
        )
    return result


def waiting(state: str, name: str, level: Level, bench: Bench) -> Result:
    workload = WORKLOADS[name].sized(bench)
    path, batches = workload.hdf5(bench), bench.size(250, quick=4)
    reset = page_cache.evict if state == "cold" else page_cache.load
    reset([path])
    with fastread.open(path, DATASET, engine=fastread.Engine(cache_bytes=0)) as source:
        if state == "warm":
            workload.read_every_row(source.take)
        reads, waits, shares = _gaps(map(source.take, _sampler(workload, 20, seed=1))), Timing(), []
        loader = fastread.Loader(source, sampler=_sampler(workload, batches, seed=2))
        for _ in range(_WAITING_EPOCHS):
            reset([path])
            began = time.perf_counter()
            epoch = _gaps(loader, pause=2 * reads.p50).seconds
            shares.append(100 * sum(epoch) / (time.perf_counter() - began))
            waits.seconds += epoch
    result = Result({"fastread:take": reads, "fastread:wait": waits})
    result.figures["% of the time waiting, in the worst epoch"] = max(shares)
    result.expect_at_most("% of the time waiting", float(np.median(shares)), 2, level)
    return result


def _gaps(batches: Iterable[Any], pause: float = 0) -> Timing:
    """How long each batch keeps a consumer waiting who sleeps `pause` seconds after each."""
    timing, asked = Timing(), time.perf_counter()
    for _ in batches:
        timing.seconds.append(time.perf_counter() - asked)
        if pause:
            time.sleep(pause)
        asked = time.perf_counter()
    return timing


def chunk_shuffle(bench: Bench) -> Result:
    workload = WORKLOADS["gzauto"].sized(bench)
    path = workload.hdf5(bench)
    page_cache.load([path])
    cache_bytes = bench.size(workload.rows * workload.row_bytes // 8, quick=1 << 21)
    result = Result(statistic="mean")
    for name, shuffle in [("fastread", "chunks"), ("full shuffle", True)]:
        engine = fastread.Engine(cache_bytes=cache_bytes)
        with fastread.open(path, DATASET, engine=engine) as source:
            loader = fastread.Loader(source, workload.batch_size, shuffle=shuffle, seed=0)
            timing = result.timings[name] = _gaps(loader)
            result.figures[f"{name}, seconds an epoch"] = timing.mean * len(loader)
            if shuffle == "chunks":
                chunks = np.prod(-(-np.array(source.shape) // source.chunks))
                result.figures["decodes a chunk"] = float(source.stats().chunks_decoded / chunks)
                result.figures["chunks a batch draws on"] = loader.sampler.chunks_per_batch
            else:  # lone batches are all alike, so a few stand for an epoch
                result.timings["take"] = _gaps(map(source.take, islice(loader.sampler, 24)))
    result.expect_speedup("take", 20)
    return result


def slow_mount(bench: Bench) -> Result:
    workload = WORKLOADS["image"].sized(bench)
    original = workload.hdf5(bench)
    page_cache.load([original])
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / original.name).symlink_to(original)
        try:
            mount = stack.enter_context(SlowMount(folder))
        except MountUnavailable as reason:
            raise Unavailable(str(reason)) from reason
        mount.delay(bench.size(_MOUNT_DELAY_SECONDS, quick=0))
        path = mount.path / original.name
        contenders = [Contender("fastread", partial(peers.open_fastread, path)), *_h5py(path)]
        result = bench.race_cold(
            contenders, workload.draw(), [], batches=1, rounds=5, reset=lambda _: mount.drop_cache()
        )
    result.expect_speedup("h5py", 9)
    return result


CASES: dict[str, Callable[[Bench], Result]] = {
    # In 16 batches h5py fetches a fifth of the file, which then no longer counts as cold.
    "loader/cold/image": partial(against_dataloader, "cold", "image", 16, 3),
    "loader/warm/image": partial(against_dataloader, "warm", "image", 96, 8),
    "loader/warm/gzrow": partial(against_dataloader, "warm", "gzrow", 32, 1.5),
    "waiting/warm/wide": partial(waiting, "warm", "wide", "floor"),
    "waiting/warm/zstd": partial(waiting, "warm", "zstd", "floor"),
    "waiting/warm/lzf": partial(waiting, "warm", "lzf", "floor"),
    "waiting/warm/gzrow": partial(waiting, "warm", "gzrow", "floor"),
    "waiting/cold/image": partial(waiting, "cold", "image", "floor"),
    # A goal only: 2% of so short a pause is a few microseconds, less than one call costs.
    "waiting/warm/image": partial(waiting, "warm", "image", "goal"),
    "chunks/gzauto": chunk_shuffle,
    "mount/image": slow_mount,
}
