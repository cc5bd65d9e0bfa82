"""What a batch wants of a storage, in a form that can be noted, compared, and read at another time.

An *item* is a row, a range of rows or a box, as a start and a length. A storage whose rows share
units is `Keepable`: it offers each request to the batch's `Diversion`, and reads only if that
declines. So whatever is kept lies below all views, decoding of images and chance.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import Boxes
from fastread.readers.outputs import Shape, empty
from fastread.readers.reader import ArrayReader, Reader
from fastread.readers.units import Keepable, Units

R = TypeVar("R", bound=Reader[Any], covariant=True)
#: Items end to end, and the size of each in bytes.
Contents = tuple[NDArray[Any], Indices]


@dataclass(frozen=True)
class Kind(ABC, Generic[R]):
    """Items of one reader that can be read in one request."""

    reader: R

    @cached_property
    def units(self) -> Units:
        return cast(Units, cast(Keepable, self.reader).units)

    @property
    def unit_count(self) -> int:
        return self.units.count

    def rows_of(self, starts: Indices) -> Indices:
        return starts

    def units_of(self, starts: Indices) -> Indices:
        return self.units.numbers_of(starts)

    def unit_bytes(self, starts: Indices) -> float:
        """What one of these items costs on its own, on average."""
        return self.units.mean_height(starts) * self.units.row_bytes

    @abstractmethod
    def sizes(self, lengths: Indices) -> Indices:
        """In bytes. They are estimates where only reading tells."""

    @abstractmethod
    def read(self, batch: Batch, starts: Indices, lengths: Indices) -> Callable[[], Contents]:
        """As `Reader.request`."""


class RowRanges(Kind[ArrayReader]):
    def sizes(self, lengths: Indices) -> Indices:
        return lengths * (math.prod(self.reader.shape[1:]) * self.reader.dtype.itemsize)

    def read(self, batch: Batch, starts: Indices, lengths: Indices) -> Callable[[], Contents]:
        out = empty((int(lengths.sum()), *self.reader.shape[1:]), self.reader.dtype)
        if out.size:
            self.reader.fill_rows(batch, starts, None if (lengths == 1).all() else lengths, out)
        return lambda: (out, self.sizes(lengths))


@dataclass(frozen=True)
class AlikeBoxes(Kind[ArrayReader]):
    """A start is a corner's place in the flat array. A unit is the boxes that start in a chunk."""

    extent: Shape
    step: Shape

    @property
    def unit_count(self) -> int:
        return self.units.count * math.prod(self._grid)

    def rows_of(self, starts: Indices) -> Indices:
        return starts // math.prod(self.reader.shape[1:])

    def units_of(self, starts: Indices) -> Indices:
        rows, *others = np.unravel_index(starts, self.reader.shape)
        numbers = self.units.numbers_of(rows)
        for places, width, count in zip(others, self._widths, self._grid, strict=True):
            numbers = numbers * count + places // width
        return numbers

    def unit_bytes(self, starts: Indices) -> float:
        chunk = self.units.mean_height(self.rows_of(starts)), *self._widths
        spans = ((count - 1) * step + 1 for count, step in zip(self.extent, self.step, strict=True))
        crossed = (math.ceil(span / size) * size for span, size in zip(spans, chunk, strict=True))
        return math.prod(crossed) * self.reader.dtype.itemsize

    def sizes(self, lengths: Indices) -> Indices:
        return lengths * (math.prod(self.extent) * self.reader.dtype.itemsize)

    def read(self, batch: Batch, starts: Indices, lengths: Indices) -> Callable[[], Contents]:
        corners = np.stack(np.unravel_index(starts, self.reader.shape), axis=1)
        boxes = Boxes(corners, self.extent, self.step)
        out = empty(boxes.shape, self.reader.dtype)
        self.reader.fill_boxes(batch, boxes, out)
        return lambda: (out, self.sizes(lengths))

    @cached_property
    def _widths(self) -> Shape:
        return (self.units.chunks or self.reader.shape)[1:]

    @cached_property
    def _grid(self) -> Shape:
        sizes = self.reader.shape[1:]
        return tuple(-(-size // width) for size, width in zip(sizes, self._widths, strict=True))


class Wanted(NamedTuple):
    """One request."""

    kind: Kind[Any]
    starts: Indices
    lengths: Indices


#: Given the size of each item in bytes, the array that is to hold them.
Destination = Callable[[Indices], NDArray[Any]]


class Diversion(ABC):
    """Takes requests over from `Keepable` readers. Each method says if it did."""

    @abstractmethod
    def take(self, kind: Kind[Any], starts: Indices, lengths: Indices, to: Destination) -> bool: ...

    def rows(
        self, reader: ArrayReader, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> bool:
        lengths = np.ones_like(starts) if lengths is None else lengths
        return self.take(RowRanges(reader), starts, lengths, lambda _: out)

    def boxes(self, reader: ArrayReader, boxes: Boxes, out: NDArray[Any]) -> bool:
        starts = np.ravel_multi_index(tuple(boxes.corners.T), reader.shape)
        kind = AlikeBoxes(reader, tuple(boxes.extent), tuple(boxes.step))
        return self.take(kind, starts, np.ones_like(starts), lambda _: out)
