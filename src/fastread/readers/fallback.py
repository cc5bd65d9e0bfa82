"""Datasets that the core can't read, read through h5py."""

import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from h5py import h5d, h5s, h5t
from numpy.typing import NDArray

from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import Boxes, rows_in
from fastread.readers.outputs import Shape
from fastread.readers.reader import ArrayReader, Storage
from fastread.readers.units import Keepable, Units
from fastread.runtime.engine import Engine
from fastread.runtime.threads import check_cancelled
from fastread.store.blob import charged_to

#: Opens the dataset for the length of one batch, and names the file in h5py's errors.
Opener = Callable[[], AbstractContextManager[h5d.DatasetID]]

# A call into HDF5 costs about as much as this many elements of a point selection.
_POINTS_PER_CALL = 64
# A call into HDF5 can't be cancelled, so it reads at most this many bytes, unless a row has more.
_CALL_BYTES = 4 << 20
# What a point, or an item of varying length, counts for: each may take a read of its own.
_SCATTERED_ITEM_BYTES = 4 << 10


class Fallback(ArrayReader, Storage, Keepable):
    """Holds nothing open between batches: no descriptor, no lock, nothing for a fork to inherit.

    Each batch reads its distinct rows or boxes in ascending order, so that HDF5's chunk cache
    sees each chunk's reads together.

    Parameters
    ----------
    shape, chunks, dtype
        As h5py reports them. An array dtype becomes further axes.
    """

    def __init__(
        self,
        opener: Opener,
        label: str,
        shape: Shape,
        chunks: Shape | None,
        dtype: np.dtype[Any],
        reason: str,
        engine: Engine | None = None,
    ) -> None:
        item = np.empty(0, dtype)
        inner = item.shape[1:]
        ArrayReader.__init__(self, shape + inner, item.dtype, chunks and chunks + inner)
        Storage.__init__(self, engine)
        self.fallback_reason = reason
        self.label = label
        self.opener = opener
        self._rank = len(shape)
        self._closed = False

    def fill_rows(
        self, batch: Batch, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> None:
        if batch.diversion and batch.diversion.rows(self, starts, lengths, out):
            return
        rows = rows_in(starts, lengths)
        self._defer(batch, lambda dataset: self._read_rows(dataset, rows), out)

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        if not (batch.diversion and batch.diversion.boxes(self, boxes, out)):
            self._defer(batch, lambda dataset: self._read_boxes(dataset, boxes), out)

    @functools.cached_property
    def units(self) -> Units | None:
        if not self.chunks or self.chunks[0] == 1 or self.dtype.hasobject:
            return None
        return Units.of_grid(self.shape, self.chunks, self.dtype.itemsize)

    def verify(self, batch: Batch, rows: Indices) -> None:
        self._defer(batch, lambda dataset: np.empty(0), np.empty(0))  # the opener does it

    def file_of(self, row: int) -> str:
        return self.label

    def preload(self) -> None:
        self.read_through()

    def close(self) -> None:
        self._closed = True

    def _defer(
        self, batch: Batch, read: Callable[[h5d.DatasetID], NDArray[Any]], out: NDArray[Any]
    ) -> None:
        if self._closed:
            raise ValueError(f"{self.label} is closed")
        engine, counters = batch.account(self.engine, self.counters)

        def step() -> None:
            with charged_to(engine, counters), self.opener() as dataset:  # which may wait its turn
                started, cpu_started = time.perf_counter(), time.thread_time()
                out[...] = read(dataset).reshape(out.shape)
                # h5py reads and decodes in one call. The processor is idle while it reads.
                decoding = time.thread_time() - cpu_started
                reading = max(time.perf_counter() - started - decoding, 0)
            counters.add_fallback_read(out.nbytes, reading)
            counters.add_decoded(0, decoding)

        batch.then(step)

    def _read_rows(self, dataset: h5d.DatasetID, rows: Indices) -> NDArray[Any]:
        distinct, places = np.unique(rows, return_inverse=True)
        firsts = np.flatnonzero(np.diff(distinct, prepend=-2) != 1)
        if self._rank == 1 and len(distinct) < _POINTS_PER_CALL * len(firsts):
            return _read_points(dataset, distinct[:, None])[places]
        row = self.shape[1 : self._rank]
        heights = np.diff(firsts, append=len(distinct))
        slabs = [
            ((start, *(0,) * len(row)), (height, *row))
            for start, height in zip(distinct[firsts].tolist(), heights.tolist(), strict=True)
        ]
        values = read_slabs(dataset, slabs).reshape(len(distinct), *self.shape[1:])
        return values[places]

    def _read_boxes(self, dataset: h5d.DatasetID, boxes: Boxes) -> NDArray[Any]:
        rank = self._rank
        extent, step = boxes.extent[:rank], boxes.step[:rank]
        corners, places = np.unique(boxes.corners[:, :rank], axis=0, return_inverse=True)
        if math.prod(extent) == 1:
            values = _read_points(dataset, corners)
        else:
            values = read_slabs(dataset, [(tuple(c), extent) for c in corners.tolist()], step)
        values = values.reshape(len(corners), *extent, *self.shape[rank:])
        if rank == len(self.shape):
            return values[places.ravel()] if len(places) > 1 else values
        # HDF5 reads an item of an array dtype whole, so those axes are cut here.
        within = np.column_stack([places.ravel(), boxes.corners])
        within[:, 1 : rank + 1] = 0
        steps = *(1,) * (rank + 1), *boxes.step[rank:]
        return values[Boxes(within, (1, *boxes.extent), steps).grid()]


def read_slabs(
    dataset: h5d.DatasetID, slabs: Sequence[tuple[Shape, Shape]], step: Shape | None = None
) -> NDArray[Any]:
    """The items of each (corner, extent), end to end, as h5py would return them."""
    dtype, space = dataset.dtype, dataset.get_space()
    memory_type = h5t.py_create(dtype)
    # Zeros, because HDF5 may leave what was never written untouched.
    values = np.zeros(sum(math.prod(extent) for _, extent in slabs), dtype)
    memory_space = functools.cache(h5s.create_simple)
    is_scalar, start = not dataset.rank, 0
    item_bytes = _SCATTERED_ITEM_BYTES if dtype.hasobject else dtype.itemsize
    for corner, extent in slabs if is_scalar else _cut(slabs, step, _CALL_BYTES // item_bytes):
        check_cancelled()
        if not is_scalar:
            space.select_hyperslab(corner, extent, step)
        end = start + math.prod(extent)
        dataset.read(memory_space(extent), space, values[start:end], memory_type)
        start = end
    return values


def _cut(
    slabs: Sequence[tuple[Shape, Shape]], step: Shape | None, most_items: int
) -> Iterator[tuple[Shape, Shape]]:
    """The same items, in slabs of whole rows: one row, or as many as `most_items` allows."""
    for corner, extent in slabs:
        if math.prod(extent) <= most_items:
            yield corner, extent
            continue
        height = max(most_items // math.prod(extent[1:]), 1)
        for row in range(0, extent[0], height):
            first = corner[0] + row * (step[0] if step else 1)
            yield (first, *corner[1:]), (min(height, extent[0] - row), *extent[1:])


def _read_points(dataset: h5d.DatasetID, points: Indices) -> NDArray[Any]:
    dtype, space = dataset.dtype, dataset.get_space()
    memory_type, count = h5t.py_create(dtype), _CALL_BYTES // _SCATTERED_ITEM_BYTES
    values = np.zeros(len(points), dtype)
    for start in range(0, len(points), count):
        check_cancelled()
        some = points[start : start + count]
        if dataset.rank:
            space.select_elements(some.astype(np.uint64))
        memory_space = h5s.create_simple((len(some),))
        dataset.read(memory_space, space, values[start : start + count], memory_type)
    return values
