"""A reader for each kind of column, over the pages of its leaves."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastread import _core
from fastread.formats.parquet.int96 import INT96, warn_of_overflow
from fastread.formats.parquet.leaves import Route
from fastread.formats.parquet.pages import Pages
from fastread.formats.parquet.values import as_dtype, assemble
from fastread.formats.tables.readers import ColumnArray
from fastread.formats.tables.shards import Column
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import offsets_of
from fastread.readers.masked import is_masked, value_dtype
from fastread.readers.ragged import Ragged
from fastread.readers.reader import Reader

_BYTE = np.dtype(np.uint8)


def reader_over(column: Column, leaves: Mapping[Route, Pages]) -> Reader[Any]:
    if column.kind.name == "objects":
        return _Objects(column, leaves)
    [pages] = leaves.values()
    if column.kind.is_ragged:
        return _Ragged(column, pages)
    return (_Text if column.kind.name == "text" else _Numbers)(column, pages)


class _Array(ColumnArray):
    bases: tuple[Pages, ...]
    _has_warned = False

    def _check_times(self, pages: Pages, read: _core.PageRows) -> None:
        if pages.dtype == INT96 and not self._has_warned:
            self._has_warned = warn_of_overflow(read.values(INT96), self._column.label)


class _Numbers(_Array):
    """Times too."""

    def fill(self, batch: Batch, rows: Indices, out: NDArray[Any]) -> None:
        [pages] = self.bases
        stored = pages.dtype
        assert stored is not None
        allows_nulls = is_masked(self.dtype) or self.dtype.kind in "mM"
        if not allows_nulls and stored.itemsize == self.dtype.itemsize:
            pages.read(batch, rows, out, allows_nulls)
            return
        read = pages.read(batch, rows, None, allows_nulls)

        def convert() -> None:
            self._check_times(pages, read)
            is_null = read.item_depths() < pages.value_depth if allows_nulls else None
            self._put(as_dtype(read.values(stored), value_dtype(self.dtype)), is_null, out)

        batch.then(convert)


class _Text(_Array):
    def fill(self, batch: Batch, rows: Indices, out: NDArray[Any]) -> None:
        [pages] = self.bases
        read = pages.read(batch, rows)

        def convert() -> None:
            text = Ragged(read.values(_BYTE), read.byte_offsets())
            self._put(text, read.item_depths() < pages.value_depth, out)

        batch.then(convert)


class _Objects(_Array):
    def __init__(self, column: Column, leaves: Mapping[Route, Pages]) -> None:
        super().__init__(column, *leaves.values())
        self._leaves = leaves
        self._type = next((f.type for f in column.fields if f.type != pa.null()), pa.null())

    def fill(self, batch: Batch, rows: Indices, out: NDArray[Any]) -> None:
        read = {route: (pages, pages.read(batch, rows)) for route, pages in self._leaves.items()}

        def convert() -> None:
            for leaf in read.values():
                self._check_times(*leaf)
            self._put_through_pyarrow(lambda: assemble(self._type, self._column.names, read), out)

        batch.then(convert)


class _Ragged(Reader[Ragged]):
    """Bytes, or lists of numbers."""

    def __init__(self, column: Column, pages: Pages) -> None:
        self.bases, self.length = (pages,), pages.length
        self._pages, self._kind = pages, column.kind

    def request(self, batch: Batch, rows: Indices) -> Callable[[], Ragged]:
        pages, is_bytes = self._pages, self._kind.name == "bytes"
        read = pages.read(batch, rows, None, allows_nulls=is_bytes)

        def convert() -> Ragged:
            if pages.dtype is None:
                values, offsets = read.values(_BYTE), read.byte_offsets()
            elif is_bytes:  # of one length, but a null is empty
                is_present = read.item_depths() == pages.value_depth
                values = read.values(pages.dtype)[is_present].view(_BYTE)
                offsets = offsets_of(is_present * pages.dtype.itemsize)
            else:
                values = as_dtype(read.values(pages.dtype), self._kind.dtype)
                offsets = read.item_offsets()
            return Ragged(batch.as_output(values), offsets)

        return batch.result_of(convert)
