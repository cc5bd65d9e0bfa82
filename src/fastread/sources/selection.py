"""NumPy's indexing rules: from ``a[key]`` to the boxes to read and the way to arrange them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread.readers.batch import Indices
from fastread.readers.boxes import Boxes
from fastread.readers.masked import as_plain
from fastread.readers.outputs import Shape
from fastread.sources.indices import as_indices


@dataclass(frozen=True)
class Selection:
    """A key, checked against a shape. There is one box for each point of the index arrays."""

    boxes: Boxes
    #: The shape to which the index arrays broadcast.
    points: Shape
    #: The axes that slices and `None` give the result, and those of them that run backwards.
    kept: Shape
    backwards: Shape
    #: How many of the kept axes come before the points' axes.
    points_at: int
    #: For each kept axis, the array's axis that it runs along and the places on that, or None.
    kept_origins: tuple[tuple[int, range] | None, ...]
    #: The array's axes on which the points differ.
    indexed: Shape

    @property
    def origins(self) -> list[tuple[int, range | Indices] | None]:
        """As `kept_origins`, for each axis of the result."""
        points: list[tuple[int, Indices] | None] = [None] * len(self.points)
        if len(self.indexed) == len(points) == 1:
            points = [(self.indexed[0], self.boxes.corners[:, self.indexed[0]])]
        return [*self.kept_origins[: self.points_at], *points, *self.kept_origins[self.points_at :]]

    @property
    def shape(self) -> Shape:
        return *self.kept[: self.points_at], *self.points, *self.kept[self.points_at :]

    def arrange(self, read: NDArray[Any]) -> NDArray[Any]:
        """A view of the boxes' elements in the result's order."""
        count = len(self.points)
        result = read.reshape(self.points + self.kept)
        if self.backwards:
            result = np.flip(result, tuple(count + axis for axis in self.backwards))
        return np.moveaxis(result, range(count), range(self.points_at, self.points_at + count))


def select(key: Any, shape: Shape) -> Selection:
    items = [_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    arrays = [place for place, item in enumerate(items) if isinstance(item, np.ndarray)]
    # Index arrays that stand side by side keep their place; otherwise their axes go first.
    adjacent = not arrays or arrays[-1] - arrays[0] == len(arrays) - 1

    corner: list[int | Indices] = []
    extent, step, kept, backwards, points_at = [], [], [], [], 0
    origins: list[tuple[int, range] | None] = []
    for item in _without_ellipsis(items, len(shape)):
        if item is None:
            kept.append(1)
            origins.append(None)
        elif isinstance(item, slice):
            picked = range(shape[len(corner)])[item]
            origins.append((len(corner), picked))
            if picked.step < 0 and len(picked) > 1:
                backwards.append(len(kept))
                picked = picked[::-1]
            corner.append(picked[0] if picked else 0)
            extent.append(len(picked))
            step.append(picked.step if len(picked) > 1 else 1)
            kept.append(len(picked))
        else:
            points_at = len(kept) if adjacent else 0
            for indices in _index_arrays(item, shape[len(corner) :]):
                corner.append(indices)
                extent.append(1)
                step.append(1)

    try:
        columns = np.broadcast_arrays(*corner)
    except ValueError:
        shapes = " ".join(str(part.shape) for part in corner if isinstance(part, np.ndarray))
        raise IndexError(f"index arrays of shapes {shapes} do not broadcast together") from None
    corners = np.stack(columns, axis=-1).reshape(-1, len(shape))
    boxes = Boxes(corners, tuple(extent), tuple(step))
    indexed = tuple(axis for axis, at in enumerate(corner) if getattr(at, "ndim", 0))
    return Selection(
        boxes, columns[0].shape, tuple(kept), tuple(backwards), points_at, tuple(origins), indexed
    )


def _item(item: Any) -> Any:
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    array = as_plain(item, "indices")
    if array.size == 0 and not isinstance(item, np.ndarray):
        return array.astype(np.int64)
    if array.dtype.kind in "iu" or isinstance(item, int) != isinstance(item, bool):
        return array
    if array.dtype == bool and array.ndim:
        return array
    raise IndexError(
        f"only integers, slices, ..., None, and integer or boolean arrays are indices, not {item!r}"
    )


def _without_ellipsis(items: list[Any], ndim: int) -> list[Any]:
    """The items, with whole slices for the axes that they leave out."""
    ellipses = [place for place, item in enumerate(items) if item is Ellipsis]
    if len(ellipses) > 1:
        raise IndexError("an index can hold only one ellipsis")
    used = sum(
        item.ndim if isinstance(item, np.ndarray) and item.dtype == bool else 1
        for item in items
        if item is not None and item is not Ellipsis
    )
    if used > ndim:
        raise IndexError(f"too many indices: {used} for an array of {ndim} dimensions")
    place = ellipses[0] if ellipses else len(items)
    return items[:place] + [slice(None)] * (ndim - used) + items[place + 1 :]


def _index_arrays(item: NDArray[Any], shape: Shape) -> tuple[Indices, ...]:
    """One array for each axis that `item` covers, at the start of `shape`."""
    if item.dtype != bool:
        return (as_indices(item, shape[0]),)
    if item.shape != shape[: item.ndim]:
        raise IndexError(f"a mask of shape {item.shape} does not fit axes {shape[: item.ndim]}")
    return item.nonzero()
