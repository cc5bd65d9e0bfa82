"""Readers joined along the rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from fastread.readers.batch import Batch, Indices, empty
from fastread.readers.boxes import Boxes, offsets_of, rows_in
from fastread.readers.reader import ArrayReader, Reader
from fastread.readers.stored import Stored

T = TypeVar("T")


def stack_arrays(readers: Sequence[ArrayReader]) -> ArrayReader:
    """Joins arrays of one dtype and row shape: in the core where it reads them all."""
    if len(readers) == 1:
        return readers[0]
    if all(isinstance(reader, Stored) for reader in readers):
        stored = cast(Sequence[Stored], readers)
        if all(reader.engine is stored[0].engine for reader in stored):
            return Stored.join(stored)
    return StackedArrays(readers)


class Borders:
    """Where each of several joined readers starts."""

    def __init__(self, readers: Sequence[Reader[Any]]) -> None:
        self._readers = readers
        self.starts = offsets_of(np.array([reader.length for reader in readers], np.int64))
        self.length = int(self.starts[-1])

    def reader_of(self, rows: Indices) -> Indices:
        return np.searchsorted(self.starts, rows, side="right") - 1

    def split(self, rows: Indices) -> Iterator[tuple[int, Indices]]:
        """Each reader that holds some of `rows`, with their positions in `rows`."""
        owners = self.reader_of(rows)
        order = np.argsort(owners, kind="stable")
        numbers, firsts = np.unique(owners[order], return_index=True)
        return zip(numbers.tolist(), np.split(order, firsts[1:]), strict=False)

    def chunk_starts(self) -> Indices | None:
        each = [reader.chunk_starts() for reader in self._readers]
        if all(starts is None for starts in each):
            return None
        return np.concatenate(
            [
                first + (np.arange(reader.length) if starts is None else starts)
                for reader, first, starts in zip(self._readers, self.starts, each, strict=False)
            ]
        )

    @property
    def row_bytes(self) -> float:
        return sum(r.row_bytes * r.length for r in self._readers) / max(1, self.length)


class Stacked(Reader[T]):
    """``merge(pieces, order)`` joins the readers' results, and picks the rows `order` of that."""

    def __init__(
        self, bases: Sequence[Reader[T]], merge: Callable[[Sequence[T], Indices], T]
    ) -> None:
        self.bases = bases
        self._borders = Borders(bases)
        self._merge = merge
        self.length = self._borders.length

    def request(self, batch: Batch, rows: Indices) -> Callable[[], T]:
        if not len(rows):
            return self.bases[0].request(batch, rows)
        pieces, order, count = [], np.empty_like(rows), 0
        for number, positions in self._borders.split(rows):
            within = rows[positions] - self._borders.starts[number]
            pieces.append(self.bases[number].request(batch, within))
            order[positions] = np.arange(count, count + len(positions))
            count += len(positions)
        merged: list[T] = []
        batch.then(lambda: merged.append(self._merge([piece() for piece in pieces], order)))
        return lambda: merged[0]

    def chunk_starts(self) -> Indices | None:
        return self._borders.chunk_starts()

    @property
    def row_bytes(self) -> float:
        return self._borders.row_bytes


class StackedArrays(ArrayReader):
    def __init__(self, bases: Sequence[ArrayReader]) -> None:
        self.bases = self._arrays = bases
        self._borders = Borders(bases)
        chunks = bases[0].chunks if all(b.chunks == bases[0].chunks for b in bases) else None
        super().__init__((self._borders.length, *bases[0].shape[1:]), bases[0].dtype, chunks)

    def fill_rows(
        self, batch: Batch, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> None:
        rows = rows_in(starts, lengths)
        out = out.reshape(len(rows), *self.shape[1:])
        for number, positions in self._borders.split(rows):
            piece = empty((len(positions), *self.shape[1:]), self.dtype)
            within = rows[positions] - self._borders.starts[number]
            self._arrays[number].fill_rows(batch, within, None, piece)
            batch.then(partial(out.__setitem__, positions, piece))

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        tops, height, step = boxes.corners[:, 0], boxes.extent[0], boxes.step[0]
        borders, out = self._borders, out.reshape(boxes.shape)
        # Each box is cut at the borders that it crosses, and alike cuts are read together.
        firsts = borders.reader_of(tops)
        counts = borders.reader_of(tops + (height - 1) * step) - firsts + 1
        box, reader = np.repeat(np.arange(len(tops)), counts), rows_in(firsts, counts)
        rows = (-((tops[box] - borders.starts[reader + end]) // step) for end in (0, 1))
        cuts = np.stack([reader, *(np.clip(row, 0, height) for row in rows)], axis=1)
        kinds, kind_of = np.unique(cuts, axis=0, return_inverse=True)
        for kind, (number, first, stop) in enumerate(kinds.tolist()):
            if first < stop:
                chosen = box[kind_of.ravel() == kind]
                corners = boxes.corners[chosen]
                corners[:, 0] += first * step - borders.starts[number]
                cut = Boxes(corners, (stop - first, *boxes.extent[1:]), boxes.step)
                piece = empty(cut.shape, self.dtype)
                self._arrays[number].fill_boxes(batch, cut, piece)
                batch.then(partial(out.__setitem__, (chosen, slice(first, stop)), piece))

    def corners(self, rows: Indices) -> Indices:
        corners = np.empty((len(rows), self._arrays[0].corners(rows[:0]).shape[1]), np.int64)
        for number, positions in self._borders.split(rows):
            within = rows[positions] - self._borders.starts[number]
            corners[positions] = self._arrays[number].corners(within)
        return corners

    def chunk_starts(self) -> Indices | None:
        return self._borders.chunk_starts()

    @property
    def row_bytes(self) -> float:
        return self._borders.row_bytes
