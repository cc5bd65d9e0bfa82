"""Many shards as one array, patches of a compressed volume, and blocks of a token file."""

import mmap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

import fastread
from bench import peers
from bench.harness import Bench, Contender, Indices, Read, random_rows
from bench.results import Result
from bench.workloads import COLD_SHARE, DATASET, WORKLOADS, Workload

_SHARDS = 500
_PATCH = (1, 64, 64)
_BLOCK_TOKENS = 1024
_VOCABULARY = 50_000
_BATCH_SIZE = 256


def shards(bench: Bench, *, cold: bool) -> Result:
    workload = WORKLOADS["image"].sized(bench)
    whole = workload.hdf5(bench)
    folder = bench.file("image-shards", partial(_split, whole, bench.size(_SHARDS, quick=5)))
    engine = fastread.Engine(cache_bytes=0)
    contenders = [
        Contender(name, partial(peers.open_fastread, path, engine), prime=workload.read_every_row)
        for name, path in {"fastread": folder / "*.h5", "one file": whole}.items()
    ]
    if cold:  # fewer, longer turns, since each opens every shard
        result = bench.race_cold(contenders, workload.draw(), [whole, folder], rounds=6, batches=10)
    else:
        result = bench.race_warm(contenders, workload.draw(), [whole, folder])
    slowdown = result.speedup("fastread", of="one file")
    label = "time as shards over time as one file"
    if cold:
        result.expect_at_most(label, slowdown, 1.3)
    elif slowdown:  # no floor, since each shard that a batch touches must be checked for changes
        result.figures[label] = slowdown
    return result


def _split(whole: Path, count: int, folder: Path) -> None:
    folder.mkdir()
    with h5py.File(whole) as source:
        dataset = source[DATASET]
        for number in range(count):
            rows = slice(len(dataset) * number // count, len(dataset) * (number + 1) // count)
            with h5py.File(folder / f"part-{number}.h5", "w") as shard:
                shard[DATASET] = dataset[rows]


def patches(bench: Bench) -> Result:
    shape = bench.size((128, 2048, 2048), quick=(8, 256, 256))
    path = Workload("volume", shape, "uint8", _BATCH_SIZE, (4, 128, 128), "gzip").hdf5(bench)
    corner_grid = np.subtract(shape, _PATCH) + 1
    engine = fastread.Engine(cache_bytes=0)

    @contextmanager
    def ours() -> Iterator[Read]:
        with fastread.open(path, DATASET, engine=engine) as volume:
            yield volume.patches(_PATCH).take

    def sorted_loop(dataset: h5py.Dataset, indices: Indices) -> NDArray[Any]:
        out = np.empty((len(indices), *_PATCH), np.uint8)
        corners = np.transpose(np.unravel_index(indices, corner_grid)).tolist()
        depth, height, width = _PATCH
        for position in np.argsort(indices).tolist():
            z, y, x = corners[position]
            out[position] = dataset[z : z + depth, y : y + height, x : x + width]
        return out

    result = bench.race_cold(
        [
            Contender("fastread", ours),
            Contender("h5py", partial(peers.open_h5py, path, sorted_loop)),
        ],
        random_rows(int(corner_grid.prod()), bench.size(_BATCH_SIZE, quick=8)),
        [path],
        cold_bytes=COLD_SHARE * path.stat().st_size,
    )
    result.expect_speedup("h5py", 2)
    return result


def token_blocks(bench: Bench) -> Result:
    count = bench.size(500_000_000, quick=500_000)
    path = bench.file("tokens.bin", partial(_write_tokens, count))

    @contextmanager
    def ours() -> Iterator[Read]:
        with fastread.open_raw(path, np.uint16) as tokens:
            yield tokens.patches((_BLOCK_TOKENS,)).take

    @contextmanager
    def mapped(advice: int) -> Iterator[Read]:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapping:
            mapping.madvise(advice)
            tokens = np.ndarray(count, np.uint16, mapping)
            yield lambda starts: np.stack([tokens[i : i + _BLOCK_TOKENS] for i in starts.tolist()])

    result = bench.race_cold(
        [
            Contender("fastread", ours),
            Contender("memmap", partial(mapped, mmap.MADV_NORMAL)),
            Contender("madvise", partial(mapped, mmap.MADV_RANDOM)),
        ],
        random_rows(count - _BLOCK_TOKENS + 1, _BATCH_SIZE),
        [path],
        cold_bytes=COLD_SHARE * path.stat().st_size,
    )
    result.expect_speedup("memmap", 4)
    return result


def _write_tokens(count: int, path: Path) -> None:
    generator = np.random.default_rng(0)
    pieces = 20  # bounds the memory
    with path.open("wb") as file:
        for _ in range(pieces):
            generator.integers(_VOCABULARY, size=count // pieces, dtype=np.uint16).tofile(file)


CASES: dict[str, Callable[[Bench], Result]] = {
    "cold/shards": partial(shards, cold=True),
    "warm/shards": partial(shards, cold=False),
    "cold/patches": patches,
    "cold/tokens": token_blocks,
}
