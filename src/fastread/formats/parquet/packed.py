"""Rows of a leaf as plain bytes, which is how a loader keeps those that are due soon.

Packed, a row is a header, a record for each of its items, and its values.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import offsets_of
from fastread.readers.items import Contents, Diversion, Kind
from fastread.readers.outputs import empty
from fastread.readers.ranges import bytes_of, copy_ranges

if TYPE_CHECKING:
    from fastread.formats.parquet.pages import Pages

_BYTE = np.dtype(np.uint8)
_HEADER = np.dtype([("items", np.uint32), ("depth", np.uint8)])


@dataclass(frozen=True)
class PackedRows(Kind[Any]):
    reader: "Pages"
    allows_nulls: bool

    @cached_property
    def record(self) -> np.dtype[Any]:
        size = [("size", np.uint32)] * (self.reader.dtype is None)
        return np.dtype([*size, *[("depth", np.uint8)] * self.allows_nulls])

    def sizes(self, lengths: Indices) -> Indices:
        pages = self.reader
        values = self.units.row_bytes
        if pages.dtype is not None:  # a dictionary makes them smaller in the pages
            values = pages.mean_entries * pages.dtype.itemsize
        records = pages.mean_entries * self.record.itemsize
        return lengths * math.ceil(_HEADER.itemsize + records + values)

    def read(self, batch: Batch, starts: Indices, lengths: Indices) -> Callable[[], Contents]:
        rows = self.reader.read(batch, starts, None, self.allows_nulls)

        def pack() -> Contents:
            item_offsets = rows.item_offsets()
            headers = np.zeros(len(starts), _HEADER)
            records = np.empty(item_offsets[-1], self.record)
            headers["items"] = items = np.diff(item_offsets)
            if self.allows_nulls:
                headers["depth"], records["depth"] = rows.row_depths(), rows.item_depths()
            if (dtype := self.reader.dtype) is None:
                records["size"] = np.diff(byte_offsets := rows.byte_offsets())
                value_sizes = np.diff(byte_offsets[item_offsets])
            else:
                value_sizes = items * dtype.itemsize
            counts = np.full_like(items, _HEADER.itemsize), items * records.itemsize, value_sizes
            offsets = offsets_of(sizes := counts[0] + counts[1] + counts[2])
            packed, places = empty((int(offsets[-1]),), _BYTE), offsets[:-1]
            for part, count in zip((headers, records, rows.values(_BYTE)), counts, strict=True):
                if part.nbytes:
                    copy_ranges(bytes_of(part), offsets_of(count)[:-1], count, packed, places)
                places = places + count
            return packed, sizes

        return pack


class UnpackedRows:
    """As `_core.PageRows`, once the batch has been read. The values go to `out`, if given."""

    def __init__(self, kind: PackedRows, out: NDArray[Any] | None) -> None:
        self._kind, self._out = kind, out

    def divert(self, batch: Batch, diversion: Diversion, rows: Indices) -> bool:
        if is_taken := diversion.take(self._kind, rows, np.ones_like(rows), self._allocate):
            batch.then(self._unpack)
        return is_taken

    def values(self, dtype: DTypeLike) -> NDArray[Any]:
        return self._values.view(dtype)

    def item_offsets(self) -> Indices:
        return self._item_offsets.copy()

    def byte_offsets(self) -> Indices:
        return offsets_of(self._records["size"].astype(np.int64))

    def row_depths(self) -> NDArray[np.uint8]:
        return np.array(self._headers["depth"], np.uint8)

    def item_depths(self) -> NDArray[np.uint8]:
        return self._records["depth"].copy()

    def _allocate(self, sizes: Indices) -> NDArray[Any]:
        self._offsets = offsets_of(sizes)
        self._packed = empty((int(self._offsets[-1]),), _BYTE)
        return self._packed

    def _unpack(self) -> None:
        packed, starts = self._packed, self._offsets[:-1]
        self._headers = packed[starts[:, None] + np.arange(_HEADER.itemsize)].view(_HEADER)[:, 0]
        items = self._headers["items"].astype(np.int64)
        self._item_offsets = offsets_of(items)
        self._records = np.empty(self._item_offsets[-1], self._kind.record)
        starts, counts = starts + _HEADER.itemsize, items * self._records.itemsize
        if self._records.nbytes:
            copy_ranges(packed, starts, counts, bytes_of(self._records))
        counts = self._offsets[1:] - (starts := starts + counts)
        out = empty((int(counts.sum()),), _BYTE) if self._out is None else self._out
        self._values = bytes_of(out)
        copy_ranges(packed, starts, counts, self._values)
        del self._packed
