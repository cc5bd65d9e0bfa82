"""Lazy views. Each restates the boxes asked of it as boxes of its base."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread.readers import masked
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import Boxes, corners_at, rows_in
from fastread.readers.locality import Locality
from fastread.readers.outputs import Shape, empty
from fastread.readers.ranges import fill_small_rows
from fastread.readers.reader import ArrayReader


class View(ArrayReader):
    def __init__(
        self,
        base: ArrayReader,
        shape: Shape,
        chunks: Shape | None = None,
        dtype: np.dtype[Any] | None = None,
    ) -> None:
        super().__init__(shape, base.dtype if dtype is None else dtype, chunks)
        self.base = base
        self.bases = (base,)

    def fill_rows(
        self, batch: Batch, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> None:
        if lengths is None or not fill_small_rows(batch, self, starts, lengths, out):
            self.fill_boxes(batch, Boxes.whole_rows(rows_in(starts, lengths), self.shape), out)

    def _fill_from_base(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        """As the base's `fill_boxes`, for an `out` whose axes may be swapped or reversed."""
        if out.flags.c_contiguous:
            self.base.fill_boxes(batch, boxes, out)
        else:
            stored = self.base.request_boxes(batch, boxes)
            batch.then(lambda: np.copyto(out, stored.reshape(out.shape)))


class Converted(View):
    """Applies ``convert(stored, out)``, which treats each element by itself."""

    def __init__(
        self,
        base: ArrayReader,
        dtype: np.dtype[Any],
        convert: Callable[[NDArray[Any], NDArray[Any]], object],
    ) -> None:
        super().__init__(base, base.shape, base.chunks, dtype)
        self._convert = convert

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        stored = empty(out.shape, self.base.dtype)
        self.base.fill_boxes(batch, boxes, stored)
        batch.then(lambda: self._convert(stored, out))

    def fill_rows(
        self, batch: Batch, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> None:
        stored = empty(out.shape, self.base.dtype)
        self.base.fill_rows(batch, starts, lengths, stored)
        batch.then(lambda: self._convert(stored, out))

    def corners(self, rows: Indices) -> Indices:
        return self.base.corners(rows)


def cast_to(reader: ArrayReader, dtype: np.dtype[Any]) -> ArrayReader:
    """As `astype` does. Nulls are kept."""
    if masked.is_masked(reader.dtype):
        dtype = masked.masked_dtype(dtype)
    return reader if reader.dtype == dtype else Converted(reader, dtype, masked.cast)


class Transposed(View):
    """The axes in reverse order."""

    row_for_row = ()

    def __init__(self, base: ArrayReader) -> None:
        super().__init__(base, base.shape[::-1], base.chunks and base.chunks[::-1])

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        flipped = Boxes(boxes.corners[:, ::-1], boxes.extent[::-1], boxes.step[::-1])
        axes = 0, *range(len(self.shape), 0, -1)
        self._fill_from_base(batch, flipped, out.reshape(boxes.shape).transpose(axes))

    def locality(self) -> Locality:
        starts = Locality.of_grid(self.shape, self.chunks, 1).starts
        return Locality.over(self.length, [self.base.locality()], starts)


class Patches(View):
    """Every box of shape `patch` whose corner is a multiple of `stride`, in C order."""

    row_for_row = ()

    def __init__(self, base: ArrayReader, patch: Shape, stride: Shape) -> None:
        self._stride = stride
        self._grid = tuple(
            (size - width) // step + 1
            for size, width, step in zip(base.shape, patch, stride, strict=True)
        )
        super().__init__(base, (math.prod(self._grid), *patch))

    def corners(self, rows: Indices) -> Indices:
        return corners_at(rows, self._grid) * self._stride

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        corners, extent, step = boxes.one_row_each()
        within = Boxes(self.corners(corners[:, 0]) + corners[:, 1:], extent[1:], step[1:])
        self.base.fill_boxes(batch, within, out)

    def fill_rows(
        self, batch: Batch, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> None:
        patch = self.shape[1:]
        boxes = Boxes(self.corners(rows_in(starts, lengths)), patch, (1,) * len(patch))
        self.base.fill_boxes(batch, boxes, out)

    def locality(self) -> Locality:
        return self.base.locality().patches(self._grid, self.shape[1], self._stride[0])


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
                piece = self.base.request_boxes(batch, cut)
                batch.then(partial(out.__setitem__, (chosen, *map(slice, extent)), piece))
