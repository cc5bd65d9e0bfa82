"""Cuts a dataset into blocks that are small in memory, and that split few of its chunks."""

import itertools
import math
from collections.abc import Iterator

from h5py import h5d, h5s

from fastread.readers.outputs import Shape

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
    for corner in itertools.product(*map(range, itertools.repeat(0), shape, block)):
        if corner:  # a scalar has one block, with nothing to select
            extent = (min(b, size - c) for b, size, c in zip(block, shape, corner, strict=True))
            space.select_hyperslab(corner, tuple(extent))
        yield space
