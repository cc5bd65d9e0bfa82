"""Some of another reader's rows, given as a range (in constant memory) or as indices."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import Boxes, rows_in
from fastread.readers.reader import ArrayReader, Reader

T = TypeVar("T")


class Subset(Reader[T]):
    def __init__(self, base: Reader[T], rows: range | Indices) -> None:
        self.base = base
        self.bases = (base,)
        self.length = len(rows)
        self._rows = rows

    def in_base(self, rows: Indices) -> Indices:
        if isinstance(self._rows, range):
            return rows * self._rows.step + self._rows.start
        return self._rows[rows]

    def request(self, batch: Batch, rows: Indices) -> Callable[[], T]:
        return self.base.request(batch, self.in_base(rows))

    def chunk_starts(self) -> Indices | None:
        starts, rows = self.base.chunk_starts(), self._rows
        if starts is None:
            return None
        if isinstance(rows, range) and rows.step > 0:
            firsts = np.unique(np.maximum(0, -((rows.start - starts) // rows.step)))
            return firsts[firsts < len(rows)]
        chunk_of_row = np.searchsorted(starts, self.in_base(np.arange(len(rows))), side="right")
        return np.flatnonzero(np.diff(chunk_of_row, prepend=-1))

    def chunk_reach(self, density: float = 1) -> int:
        """Unless the rows ascend, what a run overlaps with does not follow it."""
        rows = self._rows
        ascend = rows.step > 0 if isinstance(rows, range) else (rows[1:] >= rows[:-1]).all()
        return self.base.chunk_reach(density * self._density()) if ascend else 0

    @property
    def row_bytes(self) -> float:
        """A chunk is decoded whole, so the rows that are left out of it count too."""
        return self.base.row_bytes / self._density()

    def _density(self) -> float:
        """The share that it keeps of the rows in the chunks that it touches."""
        starts = self.base.chunk_starts()
        if starts is None or not self.length:
            return 1
        firsts = self.in_base(cast(Indices, self.chunk_starts()))
        touched = np.unique(np.searchsorted(starts, firsts, side="right") - 1)
        base_rows = int(np.diff(starts, append=self.base.length)[touched].sum())
        return min(1, self.length / base_rows)


class ArraySubset(ArrayReader):
    def __init__(self, base: ArrayReader, rows: range | Indices) -> None:
        super().__init__((len(rows), *base.shape[1:]), base.dtype)
        self.base = base
        self.bases = (base,)
        self._subset = Subset(base, rows)
        # Where the rows are evenly spaced and ascending, a tall box stays one box.
        self._spacing = rows.step if isinstance(rows, range) and rows.step > 0 else None

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        corners, extent, step = boxes if self._spacing else boxes.one_row_each()
        corners = np.column_stack([self._subset.in_base(corners[:, 0]), corners[:, 1:]])
        step = step[0] * (self._spacing or 1), *step[1:]
        self.base.fill_boxes(batch, Boxes(corners, extent, step), out)

    def fill_rows(
        self, batch: Batch, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> None:
        if self._spacing != 1:
            starts, lengths = rows_in(starts, lengths), None
        self.base.fill_rows(batch, self._subset.in_base(starts), lengths, out)

    def corners(self, rows: Indices) -> Indices:
        return self.base.corners(self._subset.in_base(rows))

    def chunk_starts(self) -> Indices | None:
        return self._subset.chunk_starts()

    def chunk_reach(self, density: float = 1) -> int:
        return self._subset.chunk_reach(density)

    @property
    def row_bytes(self) -> float:
        return self._subset.row_bytes
