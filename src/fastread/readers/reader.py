"""What every reader offers. A source is a public face on one of these."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastread import _core
from fastread.readers.batch import Batch, Indices, Shape, empty
from fastread.readers.boxes import Boxes
from fastread.runtime.engine import Engine

T_co = TypeVar("T_co", covariant=True)

#: Chunk shuffling gives up some mixing to keep repeated decoding to one part in this many.
DECODES_PER_REPEAT = 4


class Storage(ABC):
    """A leaf of the tree: it holds files, and counts what is read from them."""

    #: Why h5py reads it, where the core does not.
    fallback_reason: str | None = None

    def __init__(self, engine: Engine | None) -> None:
        self.engine = engine
        self.counters = _core.Counters()

    @abstractmethod
    def preload(self) -> None:
        """Reads everything once, so that later reads come from memory."""

    @abstractmethod
    def close(self) -> None:
        """Lets go of the files. Later reads are a ValueError; reads in flight finish."""


class Reader(ABC, Generic[T_co]):
    """Rows that can be requested as part of a batch. Immutable, so any thread may use it."""

    length: int
    #: The readers that this one draws on.
    bases: Sequence["Reader[Any]"] = ()

    @abstractmethod
    def request(self, batch: Batch, rows: Indices) -> Callable[[], T_co]:
        """Adds the work for `rows`, which are within bounds and not negative, to `batch`.

        Returns a cheap function that gives the result once the batch has finished. Costly work
        belongs in `batch.then`, which `submit` runs in the background.
        """

    def take(self, rows: Indices) -> T_co:
        """Reads `rows` as a batch of their own."""
        batch = Batch()
        result = self.request(batch, rows)
        batch.run()
        return result()

    def read_through(self, block_rows: int) -> None:
        """Reads every row in order and keeps none, for the page cache to hold them."""
        for first in range(0, self.length, block_rows):
            self.take(np.arange(first, min(first + block_rows, self.length)))

    def storages(self) -> Iterator[Storage]:
        if isinstance(self, Storage):
            yield self
        for base in self.bases:
            yield from base.storages()

    def chunk_starts(self) -> Indices | None:
        """The first row of each run of rows that share their chunks; None without chunks."""
        return None

    def chunk_reach(self, density: float = 1) -> int:
        """How many later runs of `chunk_starts` a run overlaps with, as patches do.

        It is 0 where too little overlaps to be worth mixing less. `density` is the share of a
        run's rows that are read.
        """
        reaches = [base.chunk_reach(density) for base in self.bases]
        if not any(reaches):
            return 0
        sizes = [
            0 if base.chunk_starts() is None else base.row_bytes * base.length
            for base in self.bases
        ]
        return max(reaches) if repeats_matter(np.dot(reaches, sizes), sum(sizes)) else 0

    @property
    def row_bytes(self) -> float:
        """The decoded size of an average row as it is stored."""
        return sum(base.row_bytes * base.length for base in self.bases) / max(1, self.length)


class ArrayReader(Reader[NDArray[Any]]):
    """Rows of one shape and dtype.

    `out` is always C-contiguous, not empty, and of this reader's dtype. It has as many elements
    as are asked for, in whatever shape.
    """

    def __init__(self, shape: Shape, dtype: np.dtype[Any], chunks: Shape | None = None) -> None:
        self.shape = shape
        self.dtype = dtype
        self.chunks = chunks
        self.length = shape[0]

    @abstractmethod
    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        """Arranges for `out` to hold the boxes once the batch has finished."""

    @abstractmethod
    def fill_rows(
        self, batch: Batch, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> None:
        """Likewise for ranges of whole rows, end to end. Without `lengths`, each is one row."""

    def request(self, batch: Batch, rows: Indices) -> Callable[[], NDArray[Any]]:
        out = batch.output((len(rows), *self.shape[1:]), self.dtype)
        if out.size:
            self.fill_rows(batch, rows, None, out)
        return lambda: out

    def corners(self, rows: Indices) -> Indices:
        raise TypeError("only a view made by patches() has corners")

    def chunk_starts(self) -> Indices | None:
        return np.arange(0, self.length, self.chunks[0]) if self.chunks else None

    @property
    def row_bytes(self) -> float:
        if self.bases:
            return super().row_bytes
        chunks = self.chunks or (1,) * len(self.shape)
        padded = (-(-size // chunk) * chunk for size, chunk in zip(self.shape, chunks, strict=True))
        return math.prod(list(padded)[1:]) * self.dtype.itemsize

    def read_quietly(self, boxes: Boxes | None = None) -> NDArray[Any]:
        """Reads `boxes`, or else the whole array, leaving no trace in `stats()` or the cache."""
        out = empty(boxes.shape if boxes else self.shape, self.dtype)
        if out.size:
            batch = Batch(internal=True)
            ndim = len(self.shape)
            whole = Boxes(np.zeros((1, ndim), np.int64), self.shape, (1,) * ndim)
            self.fill_boxes(batch, boxes or whole, out)
            batch.run()
        return out


class WholeRowReader(ArrayReader):
    """For rows that are made whole or not at all, such as images. Boxes are cut from them."""

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        boxes = boxes.one_row_each()
        rows, positions = np.unique(boxes.corners[:, 0], return_inverse=True)
        whole = empty((len(rows), *self.shape[1:]), self.dtype)
        self.fill_rows(batch, rows, None, whole)
        within = boxes._replace(corners=np.column_stack([positions, boxes.corners[:, 1:]]))
        batch.then(lambda: np.copyto(out.reshape(within.shape), whole[within.grid()]))

    @property
    def row_bytes(self) -> float:
        """Its own, since what it is made from may have no known size."""
        return math.prod(self.shape[1:]) * self.dtype.itemsize


def repeats_matter(repeated: float, total: float) -> bool:
    """Whether decoding `repeated` of `total` for a second time is worth preventing."""
    return bool(repeated > total / DECODES_PER_REPEAT)
