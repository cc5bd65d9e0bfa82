"""Writes a sample HDF5 file, reads random batches from it, and times fastread beside h5py."""

import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

import fastread

Indices = NDArray[np.int64]
Read = Callable[[Indices], NDArray[Any]]

BATCH_SIZE = 256
ROUNDS = 3
BATCHES_A_ROUND = 3


def write_sample(path: Path) -> None:
    generator = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        file["embeddings"] = generator.random((100_000, 128), np.float32)
        images = generator.integers(64, size=(2_000, 64, 64, 3), dtype=np.uint8)
        file.create_dataset("gzip_images", data=images, chunks=(1, 64, 64, 3), compression="gzip")


def h5py_loop(dataset: h5py.Dataset, indices: Indices) -> NDArray[Any]:
    batch = np.empty((len(indices), *dataset.shape[1:]), dataset.dtype)
    for position in np.argsort(indices).tolist():
        batch[position] = dataset[indices[position]]
    return batch


def h5py_list(dataset: h5py.Dataset, indices: Indices) -> NDArray[Any]:
    rows, positions = np.unique(indices, return_inverse=True)  # h5py wants them sorted and unique
    return np.take(dataset[rows], positions, axis=0)


def median_milliseconds(readers: list[Read], length: int) -> list[float]:
    """The readers take turns, each with new random rows, once they have agreed on a batch."""
    generator = np.random.default_rng(1)
    indices = generator.integers(length, size=BATCH_SIZE)
    for read in readers[1:]:
        np.testing.assert_array_equal(readers[0](indices), read(indices), strict=True)

    seconds: dict[Read, list[float]] = {read: [] for read in readers}
    for read in readers * ROUNDS:
        for _ in range(BATCHES_A_ROUND):
            indices = generator.integers(length, size=BATCH_SIZE)
            start = time.perf_counter()
            read(indices)
            seconds[read].append(time.perf_counter() - start)
    return [1e3 * statistics.median(seconds[read]) for read in readers]


def compare(path: Path, name: str) -> None:
    engine = fastread.Engine(cache_bytes=0)  # a chunk cache would hold all of so small a sample
    with fastread.open(path, name, engine=engine) as array, h5py.File(path) as file:
        readers: list[Read] = [array.take]
        readers += [partial(way, file[name]) for way in (h5py_loop, h5py_list)]
        ours, *theirs = median_milliseconds(readers, len(array))
        sample = f"{name} {array.shape} {array.dtype}"
    print(f"{sample:<38}{ours:>8.3f} ms{min(theirs):>8.3f} ms{min(theirs) / ours:>8.1f}x")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sample.h5")
        write_sample(path)
        print(f"A batch of {BATCH_SIZE} random rows, from an HDF5 file in the page cache:\n")
        print(f"{'':<38}{'fastread':>11}{'h5py':>11}{'speedup':>9}")
        compare(path, "embeddings")
        compare(path, "gzip_images")
    print("\nBoth returned the same rows. h5py got the faster of a sorted loop and an index list.")
    print("`make bench` also times cold files, other layouts and other readers.")


if __name__ == "__main__":
    main()
