"""Rows of differing length: the batch that holds them, and the readers that fill it."""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, SupportsIndex, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import offsets_of, rows_in
from fastread.readers.locality import Locality
from fastread.readers.outputs import empty
from fastread.readers.ranges import copy_ranges
from fastread.readers.reader import ArrayReader, Reader
from fastread.readers.stacked import Stacked, stack_arrays

T = TypeVar("T")


class Ragged:
    """A batch of rows of differing length, laid end to end.

    Attributes
    ----------
    values : numpy.ndarray or Ragged
        All rows' values: uint8 for bytes, and a `Ragged` where a row is a list of byte strings.
    offsets : numpy.ndarray
        One more int64 than there are rows. Row ``i`` is ``values[offsets[i]:offsets[i + 1]]``.
    """

    __slots__ = ("offsets", "values")

    def __init__(self, values: "NDArray[Any] | Ragged", offsets: Indices) -> None:
        self.values: Any = values
        self.offsets = offsets

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, key: slice) -> "Ragged": ...
    @overload
    def __getitem__(self, key: SupportsIndex) -> Any: ...
    def __getitem__(self, key: slice | SupportsIndex) -> Any:
        """One row, as a view of `values`, or a slice of the rows."""
        if isinstance(key, slice):
            rows = range(len(self))[key]
            if rows.step != 1 or not rows:
                return pick(self, np.array(rows, np.int64))
            offsets = self.offsets[rows.start : rows.stop + 1]
            return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])
        row = operator.index(key)
        if not -len(self) <= row < len(self):
            raise IndexError(f"index {row} is out of bounds for length {len(self)}")
        row %= len(self)
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def __iter__(self) -> Iterator[Any]:
        return (self.values[a:b] for a, b in itertools.pairwise(self.offsets.tolist()))

    def padded(self, fill: Any = 0) -> NDArray[Any]:
        """The rows as one array as wide as the longest, with `fill` after each row's end."""
        values = self.values.padded(fill) if isinstance(self.values, Ragged) else self.values
        lengths = np.diff(self.offsets)
        width = int(lengths.max(initial=0))
        out = np.full((len(self), width, *values.shape[1:]), fill, values.dtype)
        out[np.arange(width) < lengths[:, None]] = values[self.offsets[0] : self.offsets[-1]]
        return out

    def __repr__(self) -> str:
        kind = "nested" if isinstance(self.values, Ragged) else self.values.dtype
        return f"<fastread.Ragged: {len(self)} rows, {len(self.values)} values, {kind}>"


def pick(batch: Ragged, rows: Indices) -> Ragged:
    """A new batch of the given rows."""
    starts = batch.offsets[rows].astype(np.int64, copy=False)  # a user's may be of any width
    lengths = batch.offsets[rows + 1].astype(np.int64, copy=False) - starts
    offsets = offsets_of(lengths)
    if isinstance(batch.values, Ragged):
        return Ragged(pick(batch.values, rows_in(starts, lengths)), offsets)
    values = empty((int(offsets[-1]), *batch.values.shape[1:]), batch.values.dtype)
    copy_ranges(batch.values, starts, lengths, values)
    return Ragged(values, offsets)


def join(batches: Sequence[Ragged]) -> Ragged:
    """The batches' rows, one batch after another."""
    values = [batch.values for batch in batches]
    offsets = offsets_of(np.concatenate([np.diff(batch.offsets) for batch in batches]))
    if isinstance(values[0], Ragged):
        return Ragged(join(values), offsets)
    return Ragged(np.concatenate(values, dtype=values[0].dtype), offsets)


class Spans(Reader[T]):
    """Row ``i`` is the rows ``starts[i]:stops[i]`` of each base. They ascend and don't overlap."""

    row_for_row = ()

    def __init__(self, bases: Sequence[Reader[Any]], starts: Indices, stops: Indices) -> None:
        self.bases = bases
        self.length = len(starts)
        self.starts, self.stops = starts, stops

    def ranges(self, rows: Indices) -> tuple[Indices, Indices]:
        """The start and the length of each row."""
        starts = self.starts[rows]
        return starts, self.stops[rows] - starts

    def file_of(self, row: int) -> str | None:
        start = int(self.starts[row])
        return self.bases[0].file_of(start) if start < self.stops[row] else None

    def locality(self) -> Locality:
        return Locality.of_spans([base.locality() for base in self.bases], self.starts, self.stops)


class Ranges(Spans[Ragged]):
    """Row ``i`` is the rows ``starts[i]:stops[i]`` of `values`."""

    def __init__(self, values: ArrayReader, starts: Indices, stops: Indices) -> None:
        super().__init__((values,), starts, stops)
        self.values = values

    def request(self, batch: Batch, rows: Indices) -> Callable[[], Ragged]:
        starts, lengths = self.ranges(rows)
        offsets = offsets_of(lengths)
        values = batch.output((int(offsets[-1]), *self.values.shape[1:]), self.values.dtype)
        if values.size:
            self.values.fill_rows(batch, starts, lengths, values)
        return lambda: Ragged(values, offsets)


class Lists(Spans[Ragged]):
    """Row ``i`` is the rows ``offsets[i]:offsets[i + 1]`` of `items`."""

    def __init__(self, items: Reader[Ragged], offsets: Indices) -> None:
        super().__init__((items,), offsets[:-1], offsets[1:])

    def request(self, batch: Batch, rows: Indices) -> Callable[[], Ragged]:
        starts, lengths = self.ranges(rows)
        items = self.bases[0].request(batch, rows_in(starts, lengths))
        return lambda: Ragged(items(), offsets_of(lengths))


def stack_ragged(readers: Sequence[Reader[Ragged]]) -> Reader[Ragged]:
    """Joins ragged rows: as ranges of one stacked array where they all are ranges."""
    ranges = [reader for reader in readers if isinstance(reader, Ranges)]
    if len(ranges) < len(readers):
        return Stacked(readers, lambda pieces, order: pick(join(pieces), order))
    firsts = offsets_of([reader.values.length for reader in ranges])
    placed = list(zip(ranges, firsts[:-1], strict=True))
    return Ranges(
        stack_arrays([reader.values for reader in ranges]),
        np.concatenate([reader.starts + first for reader, first in placed]),
        np.concatenate([reader.stops + first for reader, first in placed]),
    )
