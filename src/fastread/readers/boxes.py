"""Boxes and ranges: the two ways to say which elements of an array are wanted."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from fastread.readers.batch import Indices
from fastread.readers.outputs import Shape


class Boxes(NamedTuple):
    """Boxes of one shape, all within bounds. Their elements form an array ``(n, *extent)``.

    On each axis a box takes `extent` elements, `step` apart, starting at its corner.
    """

    corners: Indices  # (n, ndim)
    extent: Shape
    step: Shape  # positive

    @classmethod
    def whole_rows(cls, rows: Indices, shape: Shape) -> Self:
        corners = np.zeros((len(rows), len(shape)), np.int64)
        corners[:, 0] = rows
        return cls(corners, (1, *shape[1:]), (1,) * len(shape))

    @property
    def shape(self) -> Shape:
        return len(self.corners), *self.extent

    def one_row_each(self) -> "Boxes":
        """The same elements in the same order, as boxes one row tall."""
        height = self.extent[0]
        if height == 1:
            return self
        corners = np.repeat(self.corners, height, axis=0)
        corners[:, 0] += np.tile(np.arange(height) * self.step[0], len(self.corners))
        return Boxes(corners, (1, *self.extent[1:]), (1, *self.step[1:]))

    def slices(self, corner: list[int]) -> tuple[slice, ...]:
        """The index that picks the box at `corner` from an array."""
        return tuple(
            slice(start, start + (count - 1) * step + 1, step)
            for start, count, step in zip(corner, self.extent, self.step, strict=True)
        )

    def grid(self) -> tuple[Indices, ...]:
        """The index that picks all boxes from an array at once."""
        ndim = len(self.extent)
        steps = np.ix_(*(np.arange(n) * s for n, s in zip(self.extent, self.step, strict=True)))
        return tuple(self.corners[:, k].reshape(-1, *(1,) * ndim) + steps[k] for k in range(ndim))


def offsets_of(lengths: Indices | Sequence[int]) -> Indices:
    """Where each range starts when they are laid end to end, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def interval_of(values: Indices, starts: Indices) -> Indices:
    """For each value, the place of the last of the ascending `starts` that is not past it."""
    return starts.searchsorted(values, "right") - 1


def corners_at(positions: Indices, shape: Shape) -> Indices:
    """The place on every axis of each position in the flat array."""
    return np.stack(np.unravel_index(positions, shape), axis=1)


def rows_in(starts: Indices, lengths: Indices | None) -> Indices:
    """Every row of the ranges, in order. Without `lengths`, each range is one row."""
    if lengths is None:
        return starts
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
