"""Readers joined along the rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from fastread.readers import masked
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import Boxes, interval_of, offsets_of, rows_in
from fastread.readers.locality import Locality
from fastread.readers.outputs import empty
from fastread.readers.ranges import copy_ranges
from fastread.readers.reader import ArrayReader, Reader
from fastread.readers.stored import Stored
from fastread.readers.views import Converted

T = TypeVar("T")


def stack_arrays(readers: Sequence[ArrayReader]) -> ArrayReader:
    """Joins arrays of one dtype and row shape: in the core where it reads them all."""
    if len(readers) == 1:
        return readers[0]
    if records := next((r.dtype for r in readers if masked.is_masked(r.dtype)), None):
        readers = [r if r.dtype == records else Converted(r, records, masked.cast) for r in readers]
    if all(isinstance(reader, Stored) for reader in readers):
        stored = cast(Sequence[Stored], readers)
        if all(reader.engine is stored[0].engine for reader in stored):
            return Stored.join(stored)
    return StackedArrays(readers)


class _Joined(Reader[T]):
    """The rows of each base in turn."""

    def __init__(self, bases: Sequence[Reader[T]]) -> None:
        self.bases = bases
        #: Where each base starts, and where the last one ends.
        self._borders = offsets_of([base.length for base in bases])
        self.length = int(self._borders[-1])

    def locality(self) -> Locality:
        return Locality.of_joined([base.locality() for base in self.bases])

    def file_of(self, row: int) -> str | None:
        [(number, _, within)] = self._split(np.array([row]))
        return self.bases[number].file_of(int(within[0]))

    def _split(self, rows: Indices) -> Iterator[tuple[int, Indices, Indices]]:
        """Each base that holds some of `rows`: its number, their positions, and its own rows."""
        owners = interval_of(rows, self._borders)
        order = np.argsort(owners, kind="stable")
        numbers, firsts = np.unique(owners[order], return_index=True)
        for number, positions in zip(numbers.tolist(), np.split(order, firsts[1:]), strict=False):
            yield number, positions, rows[positions] - self._borders[number]


class Stacked(_Joined[T]):
    """``merge(pieces, order)`` joins the readers' results, and picks the rows `order` of that."""

    def __init__(
        self, bases: Sequence[Reader[T]], merge: Callable[[Sequence[T], Indices], T]
    ) -> None:
        super().__init__(bases)
        self._merge = merge

    def request(self, batch: Batch, rows: Indices) -> Callable[[], T]:
        if not len(rows):
            return self.bases[0].request(batch, rows)
        pieces, order, count = [], np.empty_like(rows), 0
        for number, positions, within in self._split(rows):
            pieces.append(self.bases[number].request(batch, within))
            order[positions] = np.arange(count, count + len(positions))
            count += len(positions)
        return batch.result_of(lambda: self._merge([piece() for piece in pieces], order))


class StackedArrays(_Joined[NDArray[Any]], ArrayReader):
    bases: Sequence[ArrayReader]

    def __init__(self, bases: Sequence[ArrayReader]) -> None:
        _Joined.__init__(self, bases)
        chunks = bases[0].chunks if all(b.chunks == bases[0].chunks for b in bases) else None
        ArrayReader.__init__(self, (self.length, *bases[0].shape[1:]), bases[0].dtype, chunks)

    def fill_rows(
        self, batch: Batch, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> None:
        out = out.reshape(-1, *self.shape[1:])
        as_rows = lengths is None
        if lengths is None:
            lengths = np.ones_like(starts)
        else:
            starts, lengths = self._cut_at_borders(starts, lengths)
        targets = offsets_of(lengths)
        for number, positions, within in self._split(starts):
            counts = lengths[positions]
            offsets = offsets_of(counts)
            piece = empty((int(offsets[-1]), *self.shape[1:]), self.dtype)
            self.bases[number].fill_rows(batch, within, None if as_rows else counts, piece)
            batch.then(partial(copy_ranges, piece, offsets[:-1], counts, out, targets[positions]))

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        tops, height, step = boxes.corners[:, 0], boxes.extent[0], boxes.step[0]
        borders, out = self._borders, out.reshape(boxes.shape)
        # Each box is cut at the borders that it crosses, and alike cuts are read together.
        box, base = self._crossings(tops, tops + (height - 1) * step)
        rows = (-((tops[box] - borders[base + end]) // step) for end in (0, 1))
        cuts = np.stack([base, *(np.clip(row, 0, height) for row in rows)], axis=1)
        kinds, kind_of = np.unique(cuts, axis=0, return_inverse=True)
        for kind, (number, first, stop) in enumerate(kinds.tolist()):
            if first < stop:
                chosen = box[kind_of.ravel() == kind]
                corners = boxes.corners[chosen]
                corners[:, 0] += first * step - borders[number]
                cut = Boxes(corners, (stop - first, *boxes.extent[1:]), boxes.step)
                piece = self.bases[number].request_boxes(batch, cut)
                batch.then(partial(out.__setitem__, (chosen, slice(first, stop)), piece))

    def corners(self, rows: Indices) -> Indices:
        corners = np.empty((len(rows), self.bases[0].corners(rows[:0]).shape[1]), np.int64)
        for number, positions, within in self._split(rows):
            corners[positions] = self.bases[number].corners(within)
        return corners

    def _crossings(self, firsts: Indices, lasts: Indices) -> tuple[Indices, Indices]:
        """For spans of rows from `firsts` to `lasts`, each span paired with each base on it."""
        first_bases = interval_of(firsts, self._borders)
        counts = interval_of(lasts, self._borders) - first_bases + 1
        return np.repeat(np.arange(len(firsts)), counts), rows_in(first_bases, counts)

    def _cut_at_borders(self, starts: Indices, lengths: Indices) -> tuple[Indices, Indices]:
        """The same rows, as ranges that are not empty and each lie in one base."""
        starts, stops = starts[lengths > 0], (starts + lengths)[lengths > 0]
        span, base = self._crossings(starts, stops - 1)
        starts = np.maximum(starts[span], self._borders[base])
        lengths = np.minimum(stops[span], self._borders[base + 1]) - starts
        return starts[lengths > 0], lengths[lengths > 0]  # a base may have no rows
