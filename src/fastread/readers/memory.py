"""Arrays that are already in memory: labels, metadata, and HDF5's compact datasets."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import Boxes, rows_in
from fastread.readers.reader import ArrayReader


class InMemory(ArrayReader):
    def __init__(self, values: NDArray[Any]) -> None:
        super().__init__(values.shape, values.dtype)
        self.values = values

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        if len(boxes.corners) == 1:
            out.reshape(boxes.extent)[...] = self.values[boxes.slices(boxes.corners[0].tolist())]
        else:
            out.reshape(boxes.shape)[...] = self.values[boxes.grid()]

    def fill_rows(
        self, batch: Batch, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> None:
        np.copyto(out.reshape(-1, *self.shape[1:]), self.values[rows_in(starts, lengths)])
