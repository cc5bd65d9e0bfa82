"""Rows of a CSR matrix. Nothing here needs SciPy."""

import bisect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastread._errors import CorruptDataError
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import Boxes, offsets_of, rows_in
from fastread.readers.outputs import empty
from fastread.readers.ragged import Ragged, Spans, join, pick
from fastread.readers.reader import ArrayReader, Reader
from fastread.readers.stacked import Stacked, stack_arrays
from fastread.readers.stored import Stored


class Csr(NamedTuple):
    """A batch of sparse rows. The column numbers have been checked, and are int32 or int64."""

    data: NDArray[Any]
    indices: NDArray[Any]
    indptr: Indices


class Origin(NamedTuple):
    """The file and dataset that hold the column numbers from entry `first` on, for messages."""

    first: int
    path: str
    dataset: str


class SparseRows(Spans[Csr]):
    """Row ``i`` is the entries ``starts[i]:stops[i]``."""

    def __init__(
        self,
        data: ArrayReader,
        indices: ArrayReader,
        starts: Indices,
        stops: Indices,
        width: int,
        origins: Sequence[Origin],
    ) -> None:
        super().__init__((data, indices), starts, stops)
        self.data, self.indices = data, indices
        self.width, self.origins = width, origins

    def request(self, batch: Batch, rows: Indices) -> Callable[[], Csr]:
        starts, lengths = self.ranges(rows)
        indptr = offsets_of(lengths)
        data = empty((int(indptr[-1]),), self.data.dtype)
        stored = empty(data.shape, self.indices.dtype)
        usable = stored.dtype in (np.int32, np.int64)
        indices = stored if usable else empty(data.shape, np.dtype(np.int64))

        def check() -> None:
            if not usable:
                np.copyto(indices, stored, casting="unsafe")
            # SciPy would trust them and write out of bounds. Unsigned, a negative one is huge.
            unsigned = indices.view(f"u{indices.itemsize}")
            limit = min(self.width, np.iinfo(indices.dtype).max + 1)
            if int(unsigned.max()) >= limit:
                place = int(unsigned.argmax())
                raise self._damage(int(rows_in(starts, lengths)[place]), stored[place])

        if data.size:
            self.indices.fill_rows(batch, starts, lengths, stored)
            self.data.fill_rows(batch, starts, lengths, data)
            batch.then(check)
        return lambda: Csr(data, indices, indptr)

    def _damage(self, entry: int, column: int) -> CorruptDataError:
        origin = self.origins[bisect.bisect(self.origins, entry, key=lambda o: o.first) - 1]
        cause = f"entry {entry - origin.first} is {column}, outside the {self.width} columns"
        return CorruptDataError(cause, origin.path, origin.dataset)


class Cast(Reader[Csr]):
    """The values in another dtype."""

    def __init__(self, base: Reader[Csr], dtype: np.dtype[Any]) -> None:
        self.bases, self.length = (base,), base.length
        self._dtype = dtype

    def request(self, batch: Batch, rows: Indices) -> Callable[[], Csr]:
        stored = self.bases[0].request(batch, rows)
        return batch.result_of(lambda: stored()._replace(data=stored().data.astype(self._dtype)))


class Dense(ArrayReader):
    """The rows with their zeros. Entries that share a place are summed, as SciPy does."""

    def __init__(self, base: Reader[Csr], width: int, dtype: np.dtype[Any]) -> None:
        super().__init__((base.length, width), dtype)
        self.bases = (base,)

    def fill_rows(
        self, batch: Batch, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> None:
        sparse = self.bases[0].request(batch, rows_in(starts, lengths))
        batch.then(lambda: _scatter(sparse(), out.reshape(-1, self.shape[1])))

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        wanted_rows, wanted_columns = boxes.grid()
        if not np.ptp(boxes.corners[:, 1]):  # as in a[rows, 4:8]: one box's columns serve all
            wanted_columns = wanted_columns[:1]
        rows, columns = np.unique(wanted_rows), np.unique(wanted_columns)
        sparse = self.bases[0].request(batch, rows)

        def cut() -> None:
            # Only the wanted columns are made dense, so that a tall, narrow box stays small.
            data, indices, indptr = sparse()
            kept = np.flatnonzero(np.isin(indices, columns))
            narrow = Csr(data[kept], columns.searchsorted(indices[kept]), kept.searchsorted(indptr))
            block = empty((len(rows), len(columns)), self.dtype)
            _scatter(narrow, block)
            places = rows.searchsorted(wanted_rows), columns.searchsorted(wanted_columns)
            out.reshape(boxes.shape)[...] = block[places]

        batch.then(cut)


def stack_sparse(readers: Sequence[Reader[Csr]]) -> Reader[Csr]:
    """Joins matrices: as one where the core can read them all alike, as wide as the widest."""
    if len(readers) == 1:
        return readers[0]
    plain = [reader for reader in readers if isinstance(reader, SparseRows)]
    kinds = {(reader.data.dtype, reader.indices.dtype) for reader in plain}
    native = all(isinstance(base, Stored) for reader in plain for base in reader.bases)
    if len(plain) < len(readers) or len(kinds) > 1 or not native:
        return Stacked(readers, _merge)
    firsts = offsets_of([reader.data.length for reader in plain])
    placed = list(zip(plain, firsts[:-1].tolist(), strict=True))
    return SparseRows(
        stack_arrays([reader.data for reader in plain]),
        stack_arrays([reader.indices for reader in plain]),
        np.concatenate([reader.starts + first for reader, first in placed]),
        np.concatenate([reader.stops + first for reader, first in placed]),
        max(reader.width for reader in plain),
        [o._replace(first=o.first + first) for reader, first in placed for o in reader.origins],
    )


def _merge(pieces: Sequence[Csr], order: Indices) -> Csr:
    index_dtype = np.result_type(*{piece.indices.dtype for piece in pieces})
    data = pick(join([Ragged(piece.data, piece.indptr) for piece in pieces]), order)
    columns = [Ragged(p.indices.astype(index_dtype, copy=False), p.indptr) for p in pieces]
    return Csr(data.values, pick(join(columns), order).values, data.offsets)


def _scatter(rows: Csr, out: NDArray[Any]) -> None:
    places = np.repeat(np.arange(len(out)) * out.shape[1], np.diff(rows.indptr))
    places += rows.indices
    out.view(np.uint8).fill(0)  # as bytes, it is a memset
    # add.at is several times faster with NumPy's own dtype object than with an equal one.
    plain = out.dtype.type
    np.add.at(out.reshape(-1).view(plain), places, rows.data.view(plain))
