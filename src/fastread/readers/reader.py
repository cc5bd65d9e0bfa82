"""What every reader offers. A source is a public face on one of these."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastread import _core
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import Boxes, rows_in
from fastread.readers.locality import Locality
from fastread.readers.outputs import Shape, empty
from fastread.runtime.engine import Engine

T_co = TypeVar("T_co", covariant=True)

# `read_through` reads this much at a time.
_BLOCK_BYTES = 16 << 20
# A smaller row counts as this much there, for its index and its place in a request.
_LEAST_ROW_BYTES = 64


class RowCost(NamedTuple):
    """What `fastread inspect` says of a column that is no array of chunks."""

    layout: str
    codecs: tuple[str, ...]
    row_bytes: float
    #: What is decoded, or else fetched, for one random row.
    cost_bytes: float
    #: A sentence. Columns that give the same share it.
    why: str
    #: What to change, where a loader would pay that cost again and again.
    remedy: str = ""


class Mixture(NamedTuple):
    """The parts lie end to end. The weights sum to 1."""

    lengths: tuple[int, ...]
    weights: tuple[float, ...]


class Storage(ABC):
    """A leaf of the tree: it holds files, and counts what is read from them."""

    #: Why `fallback_library` reads it, where the core does not.
    fallback_reason: str | None = None
    fallback_library = "h5py"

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
    #: On the readers that `mix` makes: the parts that the rows come from, and their weights.
    mixture: Mixture | None = None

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

    def read_through(self, block_rows: int | None = None) -> None:
        """Reads every row in order and keeps none, for the page cache to hold them."""
        if not block_rows:
            row_bytes = max(_LEAST_ROW_BYTES, self.locality().row_bytes)
            block_rows = max(1, int(_BLOCK_BYTES / row_bytes))
        for first in range(0, self.length, block_rows):
            self.take(np.arange(first, min(first + block_rows, self.length)))

    def file_of(self, row: int) -> str | None:
        """The file that holds a row, for messages. By default that of the one base's same row."""
        return self.bases[0].file_of(row) if self._keeps_rows_of_one_base() else None

    @property
    def row_for_row(self) -> Sequence["Reader[Any]"]:
        """The readers whose row ``i`` goes into its row ``i``. Views that move rows override it."""
        return [base for base in self.bases if base.length == self.length]

    def descendants(self) -> Iterator["Reader[Any]"]:
        """This reader and all that it draws on, however deep."""
        waiting: list[Reader[Any]] = [self]
        while waiting:
            yield (reader := waiting.pop())
            waiting += reversed(reader.bases)

    def row_cost(self) -> RowCost | None:
        """By default, that of the costliest base."""
        costs = filter(None, (base.row_cost() for base in self.bases))
        return max(costs, key=lambda cost: cost.cost_bytes, default=None)

    def storages(self) -> Iterator[Storage]:
        return (reader for reader in self.descendants() if isinstance(reader, Storage))

    def locality(self) -> Locality:
        """By default, a reader that keeps the rows of its one base keeps its blocks."""
        bases = [base.locality() for base in self.bases]
        starts = bases[0].starts if self._keeps_rows_of_one_base() else None
        return Locality.over(self.length, bases, starts)

    def _keeps_rows_of_one_base(self) -> bool:
        return len(self.bases) == len(self.row_for_row) == 1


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

    def request_boxes(self, batch: Batch, boxes: Boxes) -> NDArray[Any]:
        """A new array, which holds the boxes once the batch has finished."""
        out = empty(boxes.shape, self.dtype)
        if out.size:
            self.fill_boxes(batch, boxes, out)
        return out

    def corners(self, rows: Indices) -> Indices:
        raise TypeError("only a view made by patches() has corners")

    def locality(self) -> Locality:
        if self.bases:
            return super().locality()
        return Locality.of_grid(self.shape, self.chunks, self.dtype.itemsize)

    def read_internally(self, boxes: Boxes | None = None) -> NDArray[Any]:
        """Reads `boxes`, or else the whole array, leaving no trace in `stats()` or the cache."""
        batch, ndim = Batch(internal=True), len(self.shape)
        whole = Boxes(np.zeros((1, ndim), np.int64), self.shape, (1,) * ndim)
        out = self.request_boxes(batch, boxes or whole)
        batch.run()
        return out if boxes else out.reshape(self.shape)


class WholeRowReader(ArrayReader):
    """For rows that are made whole or not at all, such as images. Boxes are cut from them."""

    @abstractmethod
    def fill(self, batch: Batch, rows: Indices, out: NDArray[Any]) -> None:
        """Arranges for `out` to hold the rows once the batch has finished."""

    def fill_rows(
        self, batch: Batch, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> None:
        self.fill(batch, rows_in(starts, lengths), out)

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        boxes = boxes.one_row_each()
        rows, positions = np.unique(boxes.corners[:, 0], return_inverse=True)
        whole = empty((len(rows), *self.shape[1:]), self.dtype)
        self.fill(batch, rows, whole)
        within = boxes._replace(corners=np.column_stack([positions, boxes.corners[:, 1:]]))
        batch.then(lambda: np.copyto(out.reshape(within.shape), whole[within.grid()]))

    def locality(self) -> Locality:
        """With its own size, since what it is made from may have no known one."""
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        return replace(super().locality(), row_bytes=row_bytes)
