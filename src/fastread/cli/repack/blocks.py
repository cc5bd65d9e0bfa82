"""Cuts a dataset into blocks that are small in memory, and that split few of its chunks."""

import math
from collections.abc import Iterator

from h5py import h5d, h5s

from fastread.readers.batch import Shape

BLOCK_BYTES = 8 << 20
# HDF5 takes some kilobytes for each chunk of one call.
_MOST_CHUNKS = 2048


def block_shape(shape: Shape, item_bytes: int, unit: Shape, chunks: Shape) -> Shape:
    """The largest block of whole `unit`s, grown from the last axis. `chunks` are the smallest."""
    most_items = min(BLOCK_BYTES // item_bytes, _MOST_CHUNKS * math.prod(chunks))
    block = [max(1, min(pair)) for pair in zip(unit, shape, strict=True)]
    for axis in reversed(range(len(shape))):
        block[axis] = max(1, min(shape[axis], block[axis] * max(1, most_items // math.prod(block))))
        if block[axis] < shape[axis]:
            break
    return tuple(block)


def selections(dataset: h5d.DatasetID, block: Shape) -> Iterator[h5s.SpaceID]:
    """The blocks in C order. One dataspace is reused for all."""
    space, shape = dataset.get_space(), dataset.shape
    if not shape:
        yield space
        return
    for corner in _corners(shape, block):
        extent = (min(b, size - c) for b, size, c in zip(block, shape, corner, strict=True))
        space.select_hyperslab(corner, tuple(extent))
        yield space


def _corners(shape: Shape, block: Shape) -> Iterator[Shape]:
    if not shape:
        yield ()
        return
    for start in range(0, shape[0], block[0]):
        for rest in _corners(shape[1:], block[1:]):
            yield start, *rest
