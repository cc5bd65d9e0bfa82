"""Columns that the core can't read, read through pyarrow."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastread._errors import CorruptDataError
from fastread.formats.tables.convert import converted
from fastread.formats.tables.readers import ColumnArray
from fastread.formats.tables.shards import Column
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import offsets_of
from fastread.readers.locality import Locality
from fastread.readers.ragged import join, pick
from fastread.readers.reader import Reader, Storage
from fastread.runtime.threads import check_cancelled

_PRELOAD_ROWS = 4096


class RowGroup(NamedTuple):
    """What pyarrow reads at once: a row group of Parquet, or a record batch of Arrow."""

    length: int
    #: It checks that the blob has not changed.
    read: Callable[[], pa.ChunkedArray]


def through_pyarrow(
    column: Column, groups: Sequence[RowGroup], total_bytes: int, reason: str
) -> Reader[Any]:
    """The announced fallback. `reason` follows "because"."""
    rows = _PyarrowRows(column, groups, total_bytes, reason)
    return rows if column.kind.is_ragged else _PyarrowArray(column, rows)


class _PyarrowRows(Reader[Any], Storage):
    fallback_library = "pyarrow"

    def __init__(
        self, column: Column, groups: Sequence[RowGroup], total_bytes: int, reason: str
    ) -> None:
        Storage.__init__(self, None)
        self.label, self._kind, self.fallback_reason = column.label, column.kind, reason
        self._groups: Sequence[RowGroup] | None = groups
        self._borders = offsets_of(np.array([group.length for group in groups], np.int64))
        self.length, self._total_bytes = int(self._borders[-1]), total_bytes

    def request(self, batch: Batch, rows: Indices) -> Callable[[], Any]:
        if (groups := self._groups) is None:
            raise ValueError(f"{self.label} is closed")
        _, counters = batch.account(self.engine, self.counters)

        def step() -> Any:
            started, size = time.perf_counter(), 0
            distinct, places = np.unique(rows, return_inverse=True)
            pieces = []
            try:
                for piece in _pieces(groups, self._borders, distinct):
                    check_cancelled()
                    size += piece.get_total_buffer_size()
                    pieces.append(converted(piece, self._kind))
            except (pa.ArrowInvalid, pa.ArrowIndexError, UnicodeDecodeError) as error:
                raise CorruptDataError(str(error), self.label) from None
            is_ragged = self._kind.is_ragged
            result = pick(join(pieces), places) if is_ragged else np.concatenate(pieces)[places]
            counters.add_fallback_read(size, 0)
            counters.add_decoded(0, time.perf_counter() - started)
            return result

        return batch.result_of(step)

    def locality(self) -> Locality:
        starts = np.unique(self._borders)[:-1] if self.length else None
        return Locality(self.length, self._total_bytes / max(1, self.length), starts)

    def preload(self) -> None:
        self.read_through(_PRELOAD_ROWS)

    def close(self) -> None:
        self._groups = None


class _PyarrowArray(ColumnArray):
    def fill(self, batch: Batch, rows: Indices, out: NDArray[Any]) -> None:
        read = self.bases[0].request(batch, rows)
        batch.then(lambda: np.copyto(out, read().reshape(out.shape)))


def _pieces(groups: Sequence[RowGroup], borders: Indices, rows: Indices) -> Iterator[pa.Array]:
    """Distinct, ascending `rows`, in at least one array."""
    if not len(rows):
        yield pa.nulls(0)
    for group, in_group in _split(borders, rows):
        # Its own `take` would join its chunks, which fails for more than 2 GiB of strings.
        chunks = groups[group].read().chunks
        for chunk, wanted in _split(offsets_of(np.array(list(map(len, chunks)))), in_group):
            try:
                yield chunks[chunk].take(wanted)
            except pa.ArrowNotImplementedError:  # as for views of strings
                for adjacent in np.split(wanted, np.flatnonzero(np.diff(wanted) > 1) + 1):
                    yield chunks[chunk].slice(adjacent[0], len(adjacent))


def _split(borders: Indices, rows: Indices) -> Iterator[tuple[int, Indices]]:
    """Each range between `borders` that has some of the ascending `rows`, with their places."""
    cuts = np.searchsorted(rows, borders)
    for number in np.flatnonzero(np.diff(cuts)).tolist():
        yield number, rows[cuts[number] : cuts[number + 1]] - borders[number]
