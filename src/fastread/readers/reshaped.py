"""The same elements under another shape.

A box of the new shape is a set of slices of the flat array, and each slice is cut into the
largest pieces that are boxes of the base.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import Boxes, corners_at
from fastread.readers.locality import Locality
from fastread.readers.outputs import Shape
from fastread.readers.ranges import fill_flat_ranges
from fastread.readers.views import View

# Past this, a few requests for each slice cost less than one request for all the pieces.
_MOST_BOXES_A_SLICE = 64
# Their corners and their plan take about 20 MB.
_MOST_BOXES_AT_ONCE = 1 << 17


class Reshaped(View):
    def fill_rows(
        self, batch: Batch, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> None:
        if self.length == self.base.length:
            self.base.fill_rows(batch, starts, lengths, out)
        elif lengths is None:
            super().fill_rows(batch, starts, lengths, out)
        else:
            items = math.prod(self.shape[1:])
            fill_flat_ranges(batch, self.base, starts * items, lengths * items, out)

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        starts, count, step = _flat_slices(boxes, self.shape)
        if step > 1 and not _within_last_axis(starts, count, step, self.base.shape):
            self._fill_across_rows(batch, starts, count, step, out.reshape(-1))
            return
        if alike := _alike_boxes(starts, count, step, self.base.shape):
            self.base.fill_boxes(batch, alike, out)
            return
        for start, items in zip(starts.tolist(), out.reshape(-1, count), strict=True):
            done = 0
            while done < count:
                box = _largest_box(start + done, count - done, self.base.shape)
                size = math.prod(box.extent)
                self.base.fill_boxes(batch, box, items[done : done + size])
                done += size

    def _fill_across_rows(
        self, batch: Batch, starts: Indices, count: int, step: int, out: NDArray[Any]
    ) -> None:
        """For steps that pass the end of the base's last axis: in equal pieces that don't."""
        shape, piece = self.base.shape, 1
        if shape[-1] % step == 0:
            piece = math.gcd(count, shape[-1] // step, int(np.gcd.reduce(starts // step)))
        ones, pieces = (1,) * (len(shape) - 1), out.reshape(-1, piece)

        def fill(batch: Batch, first: int) -> None:
            some = pieces[first : first + _MOST_BOXES_AT_ONCE]
            which, done = np.divmod((first + np.arange(len(some))) * piece, count)
            corners = corners_at(starts[which] + done * step, shape)
            self.base.fill_boxes(batch, Boxes(corners, (*ones, piece), (*ones, step)), some)

        def fill_later(first: int) -> None:
            fill(later := Batch(), first)
            later.run()

        fill(batch, 0)
        for first in range(_MOST_BOXES_AT_ONCE, len(pieces), _MOST_BOXES_AT_ONCE):
            batch.then(partial(fill_later, first))

    def corners(self, rows: Indices) -> Indices:
        return self.base.corners(rows) if self.length == self.base.length else super().corners(rows)

    def locality(self) -> Locality:
        return self.base.locality().reshaped(self.base.shape, self.shape)


def _strides(shape: Shape) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _flat_slices(boxes: Boxes, shape: Shape) -> tuple[Indices, int, int]:
    """The boxes as slices of `count` flat positions, `step` apart: (starts, count, step)."""
    strides = _strides(shape)
    loops = [
        (count, step * stride)
        for count, step, stride in zip(boxes.extent, boxes.step, strides, strict=True)
        if count > 1
    ]
    count, step = loops.pop() if loops else (1, 1)
    while loops and loops[-1][1] == count * step:
        count *= loops.pop()[0]
    starts = boxes.corners @ np.array(strides, np.int64)
    for outer_count, outer_step in loops:
        starts = _each_followed_by(starts, outer_count, outer_step)
    return starts, count, step


def _within_last_axis(starts: Indices, count: int, step: int, shape: Shape) -> bool:
    return bool((starts % shape[-1] + (count - 1) * step < shape[-1]).all())


def _alike_boxes(starts: Indices, count: int, step: int, shape: Shape) -> Boxes | None:
    """Boxes of one shape that hold the slices' elements in order, unless they would be too many."""
    ndim = len(shape)
    if step > 1:
        ones = (1,) * (ndim - 1)
        return Boxes(corners_at(starts, shape), (*ones, count), (*ones, step))

    # The outermost axis on which each slice is a whole number of sub-arrays.
    axis, stride = next(
        (axis, stride)
        for axis, stride in enumerate(_strides(shape))
        if count % stride == 0 and not (starts % stride).any()
    )
    width, places = count // stride, starts // stride % shape[axis]
    if (places + width > shape[axis]).any():  # some slice wraps round the end of that axis
        piece = math.gcd(width, shape[axis], int(np.gcd.reduce(places)))
        if width // piece > _MOST_BOXES_A_SLICE:
            return None
        starts, width = _each_followed_by(starts, width // piece, piece * stride), piece
    return Boxes(corners_at(starts, shape), (*(1,) * axis, width, *shape[axis + 1 :]), (1,) * ndim)


def _largest_box(start: int, count: int, shape: Shape) -> Boxes:
    """The box that holds the most of the `count` flat positions from `start`, and no others."""
    axis, stride = next(
        (axis, stride)
        for axis, stride in enumerate(_strides(shape))
        if stride <= count and start % stride == 0
    )
    width = min(count // stride, shape[axis] - start // stride % shape[axis])
    extent = *(1,) * axis, width, *shape[axis + 1 :]
    return Boxes(corners_at(np.array([start]), shape), extent, (1,) * len(shape))


def _each_followed_by(starts: Indices, count: int, step: int) -> Indices:
    return (starts[:, None] + np.arange(count) * step).ravel()
