"""Some of another reader's rows, given as a range (in constant memory) or as indices."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import Boxes, rows_in
from fastread.readers.locality import Locality
from fastread.readers.ranges import fill_small_rows
from fastread.readers.reader import ArrayReader, Reader

T = TypeVar("T")


class Subset(Reader[T]):
    row_for_row = ()

    def __init__(self, base: Reader[T], rows: range | Indices) -> None:
        self.base = base
        self.bases = (base,)
        self.length = len(rows)
        self._rows = rows

    def _in_base(self, rows: Indices) -> Indices:
        if isinstance(self._rows, range):
            return rows * self._rows.step + self._rows.start
        return self._rows[rows]

    def request(self, batch: Batch, rows: Indices) -> Callable[[], T]:
        return self.base.request(batch, self._in_base(rows))

    def file_of(self, row: int) -> str | None:
        return self.base.file_of(int(self._rows[row]))

    def locality(self) -> Locality:
        return self.base.locality().subset(self._rows)


class ArraySubset(Subset[NDArray[Any]], ArrayReader):
    base: ArrayReader

    def __init__(self, base: ArrayReader, rows: range | Indices) -> None:
        Subset.__init__(self, base, rows)
        ArrayReader.__init__(self, (len(rows), *base.shape[1:]), base.dtype)
        # Where the rows are evenly spaced and ascending, a tall box stays one box.
        self._spacing = rows.step if isinstance(rows, range) and rows.step > 0 else None

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        corners, extent, step = boxes if self._spacing else boxes.one_row_each()
        corners = np.column_stack([self._in_base(corners[:, 0]), corners[:, 1:]])
        step = step[0] * (self._spacing or 1), *step[1:]
        self.base.fill_boxes(batch, Boxes(corners, extent, step), out)

    def fill_rows(
        self, batch: Batch, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> None:
        if self._spacing != 1 and lengths is not None:
            if self._spacing and fill_small_rows(batch, self, starts, lengths, out):
                return
            starts, lengths = rows_in(starts, lengths), None
        self.base.fill_rows(batch, self._in_base(starts), lengths, out)

    def corners(self, rows: Indices) -> Indices:
        return self.base.corners(self._in_base(rows))
