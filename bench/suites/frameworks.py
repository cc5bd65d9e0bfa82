"""fastread.torch.DataLoader: beside the Loader, and beside h5py under Accelerate.

Short cold epochs are timed whole, as in the feed suite.

dataloader  the class against a bare Loader
accelerate  both sides go through accelerator.prepare; h5py reads whole batches in its best way,
            and its workers are started beforehand
"""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import fastread
from bench import peers
from bench.harness import Bench, Contender, Indices, Read, require
from bench.results import Result, Timing
from bench.workloads import DATASET, WORKLOADS, Workload

Way = Callable[[h5py.Dataset, Indices], Any]

_H5PY_WAYS: dict[str, Way] = {"loop": peers.h5py_loop, "list": peers.h5py_list}
_WORKER_COUNTS = sorted({0, 4, 16, len(os.sched_getaffinity(0))})


class _H5pyRows:
    """Reads a whole batch in one call, which spares it collation."""

    def __init__(self, path: Path, rows: int, way: Way) -> None:
        self._path, self._rows, self._way = path, rows, way

    @cached_property
    def dataset(self) -> h5py.Dataset:
        return h5py.File(self._path)[DATASET]

    def __len__(self) -> int:
        return self._rows

    def __getitems__(self, indices: Indices) -> Any:
        return self._way(self.dataset, indices)


def _prepared(loader: Any) -> Any:
    from accelerate import Accelerator

    return Accelerator(cpu=True).prepare(loader)


def _bare(source: Any, batch_size: int, **options: Any) -> Any:
    return fastread.Loader(source, batch_size, **options)


def _for_torch(source: Any, batch_size: int, **options: Any) -> Any:
    return fastread.torch.DataLoader(source, batch_size, shuffle=True, **options)


def _for_accelerate(source: Any, batch_size: int, **options: Any) -> Any:
    return _prepared(_for_torch(source, batch_size, **options))


def _last(batches: Iterable[Any]) -> Any:
    for batch in batches:
        last = batch
    return np.asarray(last)


@contextmanager
def _ours(make: Callable[..., Any], path: Path, workload: Workload, rows: int) -> Iterator[Read]:
    with fastread.open(path, DATASET, engine=fastread.Engine(cache_bytes=0)) as source:
        loader = make(source, workload.batch_size, seed=0, num_samples=rows)

        def epoch(number: int) -> Any:
            loader.set_epoch(number)
            return _last(loader)

        yield epoch


@contextmanager
def _theirs(way: Way, workers: int, path: Path, workload: Workload, rows: int) -> Iterator[Read]:
    import torch

    dataset: Any = _H5pyRows(path, workload.rows, way)
    sampler = fastread.Sampler(workload.rows, workload.batch_size, seed=0, num_samples=rows)
    order = [np.zeros(1, np.int64)] * max(workers, 1)
    options: dict[str, Any] = {"num_workers": workers, "persistent_workers": workers > 0}

    def epoch(number: int) -> Any:
        sampler.set_epoch(number)
        order[:] = sampler
        return _last(loader)

    with warnings.catch_warnings(action="ignore"):  # about more workers than cores
        loader = _prepared(
            torch.utils.data.DataLoader(
                dataset, batch_sampler=order, collate_fn=torch.utils.data.default_convert, **options
            )
        )
        list(loader)  # starts the workers, and has each open the file
        try:
            yield epoch
        finally:
            loader.base_dataloader._iterator = None  # stops the workers
            vars(dataset).clear()


def _race(bench: Bench, name: str, batches: int, rounds: int, openers: dict[str, Any]) -> Result:
    workload, batches = WORKLOADS[name].sized(bench), bench.size(batches, quick=2)
    path, rows = workload.hdf5(bench), batches * workload.batch_size
    contenders = [
        Contender(label, partial(opener, path, workload, rows)) for label, opener in openers.items()
    ]
    epochs = partial(np.random.default_rng(0).integers, 2**32)
    race = bench.race_cold(contenders, epochs, [path], batches=1, rounds=rounds, seconds=3)
    result = Result()
    for label, timing in race.timings.items():
        result.timings[label] = Timing([seconds / batches for seconds in timing.seconds])
        result.figures[f"{label}, rows a second"] = workload.batch_size / result.timings[label].p50
    return result


def against_loader(name: str, bench: Bench) -> Result:
    require("torch")
    openers = {"fastread": partial(_ours, _for_torch), "Loader": partial(_ours, _bare)}
    result = _race(bench, name, 16, 21, openers)
    result.expect_speedup("Loader", 0.9)
    return result


def under_accelerate(bench: Bench) -> Result:
    require("accelerate")
    openers = {"fastread": partial(_ours, _for_accelerate)}
    for label, way in _H5PY_WAYS.items():
        for workers in bench.size(_WORKER_COUNTS, quick=[0]):
            openers[f"DataLoader:{label}, {workers} workers"] = partial(_theirs, way, workers)
    result = _race(bench, "image", 16, 3, openers)
    result.expect_speedup("DataLoader", 3)
    return result


CASES: dict[str, Callable[[Bench], Result]] = {
    "dataloader/cold/image": partial(against_loader, "image"),
    "dataloader/cold/gzrow": partial(against_loader, "gzrow"),
    "accelerate/cold/image": under_accelerate,
}
