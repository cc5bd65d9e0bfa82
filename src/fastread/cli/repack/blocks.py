"""Cuts a dataset into blocks that are small in memory, and that split few of its chunks."""

import itertools
import math
from collections.abc import Iterator

from h5py import h5d, h5s

from fastread.cli.repack.values import Structure
from fastread.readers.outputs import Shape

BLOCK_BYTES = 8 << 20
# HDF5 takes some kilobytes for each chunk of one call.
_MOST_CHUNKS = 2048
# An item that points to more is taken to hold this much, which keeps blocks of them small.
_POINTED_BYTES = 4096


def chunks_of(dataset: h5d.DatasetID) -> Shape | None:
    creation = dataset.get_create_plist()
    return creation.get_chunk() if creation.get_layout() == h5d.CHUNKED else None


def for_one(dataset: h5d.DatasetID) -> Shape:
    chunks = chunks_of(dataset)
    return _largest(dataset, chunks or (1,) * dataset.rank, chunks or dataset.shape)


def for_both(old: h5d.DatasetID, new: h5d.DatasetID) -> Shape:
    theirs, ours, ones = chunks_of(old), chunks_of(new), (1,) * old.rank
    if theirs == ours:
        return for_one(old)
    finest = min(theirs or old.shape, ours or old.shape, key=math.prod)
    # The least that holds whole chunks of both. Contiguous data is written in whole rows.
    pairs = zip(theirs or ones, ours or (1, *old.shape[1:]), old.shape, strict=True)
    unit = tuple(min(-(-a // b) * b, size) for a, b, size in pairs)
    fits = math.prod(unit) * _item_bytes(old) <= BLOCK_BYTES
    return _largest(old, unit if fits else ours or ones, finest)


def selections(dataset: h5d.DatasetID, block: Shape) -> Iterator[h5s.SpaceID]:
    """The blocks in C order. One dataspace is reused for all."""
    space, shape = dataset.get_space(), dataset.shape
    for corner in itertools.product(*map(range, itertools.repeat(0), shape, block)):
        if corner:  # a scalar has one block, with nothing to select
            extent = (min(b, size - c) for b, size, c in zip(block, shape, corner, strict=True))
            space.select_hyperslab(corner, tuple(extent))
        yield space


def _largest(dataset: h5d.DatasetID, unit: Shape, finest: Shape) -> Shape:
    """Of whole `unit`s, grown from the last axis. `finest` are the smallest chunks in play."""
    shape = dataset.shape
    most_items = min(BLOCK_BYTES // _item_bytes(dataset), _MOST_CHUNKS * math.prod(finest))
    block = [max(1, min(pair)) for pair in zip(unit, shape, strict=True)]
    for axis in reversed(range(len(shape))):
        block[axis] = max(1, min(shape[axis], block[axis] * max(1, most_items // math.prod(block))))
        if block[axis] < shape[axis]:
            break
    return tuple(block)


def _item_bytes(dataset: h5d.DatasetID) -> int:
    structure = Structure(dataset.get_type())
    return int(structure.size + _POINTED_BYTES * len(structure.slots))
