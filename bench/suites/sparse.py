"""Random cells of a million-cell uncompressed .h5ad, against anndata's backed mode."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import fastread
from bench.harness import Bench, Contender, Indices, Read, random_rows, require
from bench.results import Result

_GENES = 20_000
_MEAN_GENES_A_CELL = 250  # 2 GB for a million cells
_BATCH_SIZE = 1024
_TARGET = 5


def cells(bench: Bench, *, cold: bool) -> Result:
    require("anndata", "scipy")
    length = bench.size(1_000_000, quick=2_000)
    path = bench.file("cells.h5ad", partial(_write, length=length))
    contenders = [
        Contender("fastread", partial(_fastread, path), prime=partial(_touch_all, length=length)),
        Contender("anndata:backed", partial(_backed, path)),
        Contender("anndata:sorted", partial(_sorted, partial(_backed, path))),
        Contender("anndata:uncached", partial(_uncached, path)),
        Contender("anndata:uncached sorted", partial(_sorted, partial(_uncached, path))),
    ]
    race = bench.race_cold if cold else bench.race_warm
    draw = random_rows(length, bench.size(_BATCH_SIZE, quick=32))
    result = race(contenders, draw, [path], same=_same_matrix)
    result.expect_speedup("anndata", _TARGET)
    return result


def _write(path: Path, length: int) -> None:
    """anndata writes the file, so that its chunks are the ones that users have."""
    import anndata
    from scipy.sparse import csr_matrix

    generator = np.random.default_rng(0)
    counts = generator.integers(_MEAN_GENES_A_CELL // 5, _MEAN_GENES_A_CELL * 9 // 5 + 1, length)
    indptr = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
    indices, data = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32)
    shuffled = generator.permutation(_GENES)
    genes = {count: np.sort(shuffled[:count]) for count in np.unique(counts).tolist()}
    for start, count in zip(indptr.tolist(), counts.tolist(), strict=False):
        indices[start : start + count] = genes[count]
    generator.random(dtype=np.float32, out=data)
    anndata.AnnData(csr_matrix((data, indices, indptr), (length, _GENES))).write_h5ad(path)


@contextmanager
def _fastread(path: Path) -> Iterator[Read]:
    with fastread.open(path) as matrix:
        yield matrix.take


def _touch_all(read: Read, length: int) -> None:
    """One epoch, after which a long run's page tables are in place."""
    for start in range(0, length, _BATCH_SIZE):
        read(np.arange(start, min(start + _BATCH_SIZE, length)))


@contextmanager
def _backed(path: Path) -> Iterator[Read]:
    import anndata

    data = anndata.read_h5ad(path, backed="r")
    with closing(data.file):
        yield data.X.__getitem__


@contextmanager
def _uncached(path: Path) -> Iterator[Read]:
    """Without its chunk cache, HDF5 reads only the wanted bytes of an uncompressed chunk."""
    import anndata

    with h5py.File(path, rdcc_nbytes=0) as file:
        yield anndata.io.sparse_dataset(file["X"]).__getitem__


@contextmanager
def _sorted(open_reader: Any) -> Iterator[Read]:
    def read_in_file_order(rows: Indices) -> Any:
        ascending, places = np.unique(rows, return_inverse=True)
        return read(ascending)[places]

    with open_reader() as read:
        yield read_in_file_order


def _same_matrix(expected: Any, actual: Any) -> bool:
    parts = "indptr", "indices", "data"
    return all(np.array_equal(getattr(expected, part), getattr(actual, part)) for part in parts)


CASES = {"cold/h5ad": partial(cells, cold=True), "warm/h5ad": partial(cells, cold=False)}
