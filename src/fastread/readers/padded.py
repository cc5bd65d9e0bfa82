"""An array that is longer than what is stored of it."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread.readers.batch import Batch
from fastread.readers.boxes import Boxes
from fastread.readers.outputs import Shape, empty
from fastread.readers.reader import ArrayReader
from fastread.readers.views import View


class Padded(View):
    """`base` at the start of each axis, and `fill` beyond it."""

    def __init__(self, base: ArrayReader, shape: Shape, fill: Any) -> None:
        super().__init__(base, shape, base.chunks)
        self._fill = fill

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        out = out.reshape(boxes.shape)
        out[...] = self._fill
        # Boxes of which equally much is stored are read together.
        stored = np.clip(-((boxes.corners - self.base.shape) // boxes.step), 0, boxes.extent)
        extents, extent_of = np.unique(stored, axis=0, return_inverse=True)
        for number, extent in enumerate(extents.tolist()):
            if all(extent):
                chosen = np.flatnonzero(extent_of == number)
                cut = Boxes(boxes.corners[chosen], tuple(extent), boxes.step)
                piece = empty(cut.shape, self.dtype)
                self.base.fill_boxes(batch, cut, piece)
                batch.then(partial(out.__setitem__, (chosen, *map(slice, extent)), piece))
