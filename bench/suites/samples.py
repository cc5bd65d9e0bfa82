"""Robot episodes, an atlas of cells and a mixture, each against what users write today.

windows  short epochs of the last 2 observations and the next 16 actions, against an h5py Dataset
         in a DataLoader. It keeps its datasets open, and its workers are started beforehand
atlas    random cells of 20 .h5ad files whose genes differ, against AnnCollection in backed mode
open     3,000 episodes of 5 arrays, against fastread.open for each
mix      the memory and the repeats of a sampler over 50 million rows, against weights=
"""

import os
import pickle
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any
from unittest import mock

import h5py
import numpy as np

import fastread
from bench.harness import Bench, Contender, Indices, Read, random_rows, require
from bench.process import MemoryWatch
from bench.results import Result, Timing

_OBSERVED, _AHEAD = [-1, 0], list(range(16))
_OFFSETS = {"image": _OBSERVED, "state": _OBSERVED, "action": _AHEAD}
_ARRAYS = ["image", "state", "action", "reward", "done"]
_WORKER_COUNTS = sorted({0, 2, 4, len(os.sched_getaffinity(0))})
_BATCH_SIZE = 256
_FILES, _GENES, _GENES_A_FILE, _GENES_A_CELL = 20, 22_000, 21_500, 1_000


def _write_episode(group: h5py.Group, generator: np.random.Generator, side: int) -> None:
    length = int(generator.integers(40, 120))
    group["image"] = generator.integers(256, size=(length, side, side, 3), dtype=np.uint8)
    group["state"] = generator.random((length, 23), np.float32)
    group["action"] = generator.random((length, 7), np.float32)
    group["reward"], group["done"] = generator.random(length), np.arange(length) == length - 1
    group.attrs["num_samples"] = length


def _write_groups(path: Path, count: int, side: int) -> None:
    generator = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        for number in range(count):
            _write_episode(file.create_group(f"data/demo_{number}"), generator, side)


def _write_files(folder: Path, count: int, side: int) -> None:
    generator = np.random.default_rng(0)
    folder.mkdir()
    for number in range(count):
        with h5py.File(folder / f"episode_{number}.h5", "w") as file:
            _write_episode(file, generator, side)


class _H5pyWindows:
    def __init__(self, path: Path, offsets: dict[str, list[int]]) -> None:
        self._path, self._offsets = path, {name: np.array(at) for name, at in offsets.items()}
        with h5py.File(path) as file:
            count = len(file["data"])
            self._lengths = [len(file[f"data/demo_{number}/done"]) for number in range(count)]
        self._steps = [
            (e, step) for e, length in enumerate(self._lengths) for step in range(length)
        ]

    @cached_property
    def _episodes(self) -> list[dict[str, h5py.Dataset]]:
        data = h5py.File(self._path)["data"]
        return [{n: data[f"demo_{e}/{n}"] for n in self._offsets} for e in range(len(data))]

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, index: int) -> dict[str, Any]:
        (episode, step), sample = self._steps[index], {}
        for name, offsets in self._offsets.items():
            wanted = step + offsets
            frames = np.minimum(np.maximum(wanted, 0), self._lengths[episode] - 1)
            window = self._episodes[episode][name][frames[0] : frames[-1] + 1]
            sample[name] = window if len(window) == len(frames) else window[frames - frames[0]]
            sample[f"{name}_is_pad"] = frames != wanted
        return sample


@contextmanager
def _epochs(make_loader: Callable[..., Any]) -> Iterator[Read]:
    """A request is the index batches of an epoch, and the result its last batch."""
    batches: list[list[int]] = [[0]]
    with warnings.catch_warnings(action="ignore"):  # of more workers than CPUs
        loader = make_loader(batch_sampler=batches)

        def read(indices: Indices) -> Any:
            batches[:] = indices.tolist()
            for batch in loader:
                last = batch
            return last

        yield read


def windows(bench: Bench, *, side: int, offsets: dict[str, list[int]]) -> Result:
    require("torch")
    from torch.utils.data import DataLoader

    count, length = bench.size((300, 40), quick=(4, 2))
    path = bench.file(f"episodes-{side}.h5", partial(_write_groups, count=count, side=side))
    episodes = fastread.open_each(path, list(offsets), groups="data/*")
    samples = fastread.windows(episodes, offsets, pad="edge")
    loaders = {"fastread": partial(fastread.torch.DataLoader, samples)}
    for workers in bench.size(_WORKER_COUNTS, quick=[0]):
        options: dict[str, Any] = {"num_workers": workers, "persistent_workers": workers > 0}
        loaders[f"h5py:{workers} workers"] = partial(
            DataLoader, _H5pyWindows(path, offsets), **options
        )
    contenders = [Contender(name, partial(_epochs, make)) for name, make in loaders.items()]
    rows = random_rows(len(samples), length * _BATCH_SIZE)
    result = bench.race_warm(contenders, lambda: rows().reshape(length, -1), [path], seconds=1)
    result.expect_speedup("h5py", 10)
    return result


def _write_atlas(folder: Path, cells: int) -> None:
    import anndata
    import pandas as pd
    from scipy.sparse import csr_matrix

    generator = np.random.default_rng(0)
    folder.mkdir()
    spacing = _GENES_A_FILE // _GENES_A_CELL
    for number in range(_FILES):
        indices = generator.integers(spacing, size=(cells, _GENES_A_CELL), dtype=np.int32)
        indices += np.arange(_GENES_A_CELL, dtype=np.int32) * spacing
        data, indptr = (
            generator.random(indices.size, np.float32),
            np.arange(cells + 1) * _GENES_A_CELL,
        )
        matrix = csr_matrix((data, indices.ravel(), indptr), (cells, _GENES_A_FILE))
        types = pd.Categorical([f"type {n}" for n in generator.integers(number, number + 9, cells)])
        obs = pd.DataFrame({"cell_type": types}, [f"{number}-{cell}" for cell in range(cells)])
        genes = [f"gene {n}" for n in generator.permutation(_GENES)[:_GENES_A_FILE]]
        anndata.AnnData(matrix, obs, pd.DataFrame(index=genes)).write_h5ad(
            folder / f"{number}.h5ad"
        )


def atlas(bench: Bench) -> Result:
    require("anndata", "scipy", "torch")  # which anndata.experimental imports
    folder = bench.file("atlas", partial(_write_atlas, cells=bench.size(2_500, quick=8)))
    paths = [folder / f"{number}.h5ad" for number in range(_FILES)]
    cells = fastread.concat(fastread.open_each(paths, ["X", "obs/cell_type"]), join="inner")

    @contextmanager
    def ours() -> Iterator[Read]:
        def read(rows: Indices) -> Any:
            batch = cells.take(rows)
            return batch["X"], cells["obs/cell_type"].categories[batch["obs/cell_type"]]

        yield read

    @contextmanager
    def theirs(*, in_order: bool) -> Iterator[Read]:
        import anndata
        from anndata.experimental import AnnCollection

        def read(rows: Indices) -> Any:
            ascending, places = np.unique(rows, return_inverse=True)
            view = collection[ascending if in_order else rows]
            matrix, types = view.X, np.asarray(view.obs["cell_type"])
            return (matrix[places], types[places]) if in_order else (matrix, types)

        with ExitStack() as stack:
            files = [anndata.read_h5ad(path, backed="r") for path in paths]
            for file in files:
                stack.enter_context(closing(file.file))
            collection = AnnCollection(files, join_vars="inner")
            yield read

    def same(expected: Any, actual: Any) -> bool:
        return not (expected[0] != actual[0]).nnz and np.array_equal(expected[1], actual[1])

    contenders = [
        Contender("fastread", ours),
        Contender("AnnCollection:as given", partial(theirs, in_order=False)),
        Contender("AnnCollection:sorted", partial(theirs, in_order=True)),
    ]
    draw = random_rows(len(cells), bench.size(1024, quick=16))
    result = bench.race_warm(contenders, draw, [folder], same=same)
    result.expect_speedup("AnnCollection", 5)
    return result


def opening(bench: Bench, *, as_files: bool) -> Result:
    count = bench.size(3_000, quick=5)
    if as_files:
        folder = bench.file("episodes", partial(_write_files, count=count, side=4))
        at_once = partial(fastread.open_each, folder / "*.h5", _ARRAYS)
        each = [(folder / f"episode_{number}.h5", _ARRAYS) for number in range(count)]
    else:
        path = bench.file("episodes.h5", partial(_write_groups, count=count, side=4))
        at_once = partial(fastread.open_each, path, groups="data/*")
        each = [(path, f"data/demo_{number}") for number in range(count)]  # type: ignore[misc]
    result = Result()

    def timed(name: str, work: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        made = work()
        result.timings.setdefault(name, Timing()).seconds.append(time.perf_counter() - start)
        return made

    timed("one by one", lambda: [fastread.open(*arguments) for arguments in each])
    for _ in range(bench.size(3, quick=1)):
        with (
            tempfile.TemporaryDirectory() as cache,
            mock.patch.dict(os.environ, FASTREAD_CACHE_DIR=cache),
        ):
            timed("fastread", at_once)
            episodes = timed("next time", at_once)
            samples = timed("windows", partial(fastread.windows, episodes, _OFFSETS, pad="edge"))
            pickled = pickle.dumps(samples)
            del episodes, samples
            timed("unpickled windows", partial(pickle.loads, pickled))
    result.expect_speedup("one by one", 4)
    result.expect_at_most("seconds the next time", result.time("next time"), 1)
    result.expect_at_most("seconds to unpickle", result.time("unpickled windows"), 1, "goal")
    return result


def mixture(bench: Bench) -> Result:
    """The corpora are one byte seen many times, so that only the sampler takes memory."""
    length, result = bench.size(50_000_000, quick=50_000), Result()
    sizes, shares = np.array([length * 4 // 5, length // 5]), np.array([0.7, 0.3])
    corpora = [np.broadcast_to(np.uint8(0), size) for size in sizes]
    samplers: dict[str, Callable[[], fastread.Sampler]] = {
        "mix": lambda: fastread.Sampler(fastread.mix(corpora, shares), 1024, seed=0),
        "weights": lambda: fastread.Sampler(
            length, 1024, seed=0, weights=(shares / sizes).repeat(sizes)
        ),
    }
    for name, make in samplers.items():
        with MemoryWatch() as memory:
            sampler = make()
            next(iter(sampler))
        result.figures[f"{name}: MB"] = memory.peak_bytes / 1e6
        rows = np.concatenate(list(islice(sampler, len(sampler) // 20)))
        rows.sort()
        result.figures[f"{name}: % repeats in a 20th of an epoch"] = (
            100 * (np.diff(rows) == 0).mean()
        )
    result.expect_at_most("MB for mix", result.figures["mix: MB"], 20)
    return result


CASES = {
    "windows/images": partial(windows, side=84, offsets=_OFFSETS),
    "windows/states": partial(windows, side=4, offsets={"state": _OBSERVED, "action": _AHEAD}),
    "atlas": atlas,
    "open/groups": partial(opening, as_files=False),
    "open/files": partial(opening, as_files=True),
    "mix": mixture,
}
