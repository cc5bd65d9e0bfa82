"""Views that pick along the axes of an array, or give it a new one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import Boxes
from fastread.readers.locality import Locality
from fastread.readers.outputs import Shape
from fastread.readers.reader import ArrayReader
from fastread.readers.stacked import stack_arrays
from fastread.readers.views import View


class NewAxis(View):
    """Arrays of one shape and dtype, stacked along a new axis.

    They are joined along the rows first, so that the core finds each row's array.
    """

    def __init__(self, members: Sequence[ArrayReader], axis: int) -> None:
        each = members[0].shape
        super().__init__(stack_arrays(members), (*each[:axis], len(members), *each[axis:]))
        self._members, self._axis = members, axis

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        members, rest = _split(boxes, self._axis)
        corners = rest.corners.repeat(members.shape[1], axis=0)
        corners[:, 0] += members.ravel() * self._members[0].length
        out = np.moveaxis(out.reshape(boxes.shape), self._axis + 1, 1)
        self._fill_from_base(batch, rest._replace(corners=corners), out)

    def locality(self) -> Locality:
        if self._axis:
            return Locality.of_columns([member.locality() for member in self._members])
        height = max(1, self._members[0].length)
        return self.base.locality().patches((self.length,), height, height)

    @property
    def row_for_row(self) -> Sequence[ArrayReader]:
        return self._members if self._axis else ()


class Sliced(View):
    """What an index of slices, integers and at most one list picks.

    Parameters
    ----------
    picked
        One box of the base for each entry of the list, or just one.
    shape
        The view's. But for `list_axis`, its axes longer than 1 are those of the boxes, in order.
    backwards
        The view's axes that run backwards.
    origin
        The base's axis that the rows run along and the places on that, if there is one.
    """

    def __init__(
        self,
        base: ArrayReader,
        picked: Boxes,
        shape: Shape,
        list_axis: int | None,
        backwards: Shape,
        origin: tuple[int, range | Indices] | None,
    ) -> None:
        super().__init__(base, shape)
        self._picked, self._list_axis, self._backwards = picked, list_axis, backwards
        ours = (axis for axis, size in enumerate(shape) if size > 1 and axis != list_axis)
        theirs = (axis for axis, size in enumerate(picked.extent) if size > 1)
        self._base_axis = dict(zip(ours, theirs, strict=True))
        rows = origin[1] if origin and origin[0] == 0 else None
        self._rows_in_base = picked.corners[:, 0] if list_axis == 0 else rows

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        picked, ndim = self._picked, len(self.base.shape)
        shifts = np.zeros((len(boxes.corners), 1, ndim), np.int64)
        extent, step = [1] * ndim, [1] * ndim
        for ours, theirs in self._base_axis.items():
            firsts = boxes.corners[:, ours]
            if ours in self._backwards:
                firsts = self.shape[ours] - 1 - firsts - (boxes.extent[ours] - 1) * boxes.step[ours]
            shifts[:, 0, theirs] = firsts * picked.step[theirs]
            extent[theirs] = boxes.extent[ours]
            step[theirs] = boxes.step[ours] * picked.step[theirs]
        entries = 0 if self._list_axis is None else _split(boxes, self._list_axis)[0]
        corners = (picked.corners[entries] + shifts).reshape(-1, ndim)
        out = np.flip(out.reshape(boxes.shape), tuple(axis + 1 for axis in self._backwards))
        out = np.moveaxis(out, (self._list_axis or 0) + 1, 1)
        self._fill_from_base(batch, Boxes(corners, tuple(extent), tuple(step)), out)

    def locality(self) -> Locality:
        rows, base = self._rows_in_base, self.base.locality()
        return Locality.over(self.length, [base]) if rows is None else base.subset(rows)

    @property
    def row_for_row(self) -> Sequence[ArrayReader]:
        rows = self._rows_in_base
        return (self.base,) if isinstance(rows, range) and rows == range(self.base.length) else ()


def _split(boxes: Boxes, axis: int) -> tuple[Indices, Boxes]:
    """Each box's places on `axis`, and the boxes without that axis."""
    corners, extent, step = boxes
    places = corners[:, axis, None] + np.arange(extent[axis]) * step[axis]
    extent, step = extent[:axis] + extent[axis + 1 :], step[:axis] + step[axis + 1 :]
    return places, Boxes(np.delete(corners, axis, axis=1), extent, step)
