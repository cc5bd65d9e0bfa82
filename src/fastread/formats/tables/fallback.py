"""Columns that the core can't read, read through pyarrow."""

import time
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastread._errors import CorruptDataError
from fastread.formats.tables.convert import converted
from fastread.formats.tables.shards import Column
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import rows_in
from fastread.readers.locality import Locality
from fastread.readers.ragged import Ragged, join, pick
from fastread.readers.reader import Reader, Storage, WholeRowReader
from fastread.runtime.threads import check_cancelled

#: Gives distinct, ascending rows, in as many pieces as suits it. It checks that no blob changed.
Read: TypeAlias = Callable[[Indices], Iterable[pa.Array | pa.ChunkedArray]]

_PRELOAD_ROWS = 4096


def through_pyarrow(column: Column, locality: Locality, read: Read, reason: str) -> Reader[Any]:
    """The announced fallback. `reason` follows "because", and names pyarrow."""
    rows = PyarrowRows(column, locality, read, reason)
    return rows if column.kind.is_ragged else _PyarrowArray(rows)


class PyarrowRows(Reader[Any], Storage):
    fallback_library = "pyarrow"

    def __init__(self, column: Column, locality: Locality, read: Read, reason: str) -> None:
        Storage.__init__(self, None)
        self.length, self.label, self.kind = locality.length, column.label, column.kind
        self.fallback_reason = reason
        self._locality = locality
        self._read: Read | None = read

    def request(self, batch: Batch, rows: Indices) -> Callable[[], Any]:
        if (read := self._read) is None:
            raise ValueError(f"{self.label} is closed")
        _, counters = batch.account(self.engine, self.counters)
        result: list[Any] = []

        def step() -> None:
            started, size = time.perf_counter(), 0
            distinct, places = np.unique(rows, return_inverse=True)
            pieces = []
            try:
                for piece in read(distinct) if len(rows) else [pa.nulls(0)]:
                    check_cancelled()
                    size += piece.get_total_buffer_size()
                    pieces += [converted(c, self.kind) for c in getattr(piece, "chunks", [piece])]
            except (pa.ArrowInvalid, pa.ArrowIndexError, UnicodeDecodeError) as error:
                raise CorruptDataError(str(error), self.label) from None
            is_ragged = isinstance(pieces[0], Ragged)
            result.append(
                pick(join(pieces), places) if is_ragged else np.concatenate(pieces)[places]
            )
            counters.add_fallback_read(size, 0)
            counters.add_decoded(0, time.perf_counter() - started)

        batch.then(step)
        return lambda: result[0]

    def locality(self) -> Locality:
        return self._locality

    def preload(self) -> None:
        self.read_through(_PRELOAD_ROWS)

    def close(self) -> None:
        self._read = None


class _PyarrowArray(WholeRowReader):
    def __init__(self, rows: PyarrowRows) -> None:
        super().__init__((rows.length, *rows.kind.shape), rows.kind.dtype)
        self.bases = (rows,)

    def fill_rows(
        self, batch: Batch, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> None:
        read = self.bases[0].request(batch, rows_in(starts, lengths))
        batch.then(lambda: np.copyto(out, read().reshape(out.shape)))

    def locality(self) -> Locality:
        return self.bases[0].locality()
