"""NumPy arrays: labels, metadata, HDF5's compact datasets, and the user's own columns."""

import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import Boxes
from fastread.readers.ranges import copy_ranges
from fastread.readers.reader import ArrayReader


class InMemory(ArrayReader):
    """Copies at once, unless `values` is a file's mapping, whose page faults may never return."""

    def __init__(self, values: NDArray[Any]) -> None:
        super().__init__(values.shape, values.dtype)
        self.values = values
        self._is_mapped = isinstance(_owner_of(values), mmap.mmap)

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        if len(boxes.corners) == 1 and not self._is_mapped:
            out.reshape(boxes.extent)[...] = self.values[boxes.slices(boxes.corners[0].tolist())]
        else:
            self._gather(batch, boxes.grid(), out.reshape(boxes.shape))

    def fill_rows(
        self, batch: Batch, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> None:
        out = out.reshape(-1, *self.shape[1:])
        if lengths is None:
            self._gather(batch, (starts,), out)
        elif self._is_mapped:
            batch.then(lambda: copy_ranges(self.values, starts, lengths, out))
        else:
            copy_ranges(self.values, starts, lengths, out)

    def _gather(self, batch: Batch, index: tuple[Indices, ...], out: NDArray[Any]) -> None:
        if self._is_mapped:
            # The added axis makes NumPy release the GIL, which it keeps for few items of one axis.
            batch.then(lambda: np.copyto(out[..., None], self.values[..., None][index]))
        else:
            np.copyto(out, self.values[index])


def _owner_of(values: object) -> object:
    """What holds the memory of an array, through any number of views."""
    base = values.obj if isinstance(values, memoryview) else getattr(values, "base", None)
    return values if base is None else _owner_of(base)
