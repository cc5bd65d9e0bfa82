"""The table of a dataset's written chunks."""

import math
from array import array
from typing import Any

import numpy as np
from h5py import h5d, h5p, h5s
from numpy.typing import NDArray

from fastread.formats.hdf5 import library
from fastread.formats.hdf5.library import NotNative
from fastread.readers.batch import Shape
from fastread.readers.layout import CHUNK

# Chunks become table records this many numbers at a time, so that memory is the table's alone.
_NUMBERS_PER_BLOCK = 1 << 16
_UINT32_MAX = 0xFFFFFFFF


def grid_of(shape: Shape, chunks: Shape) -> Shape:
    """How many chunks there is room for on each axis."""
    return tuple(-(-size // width) for size, width in zip(shape, chunks, strict=True))


def chunk_table(
    dataset: h5d.DatasetID, creation: h5p.PropDCID, user_block: int
) -> NDArray[np.void]:
    """`CHUNK` records in ascending order of number."""
    _check_listable(dataset)
    shape, chunks = dataset.shape, creation.get_chunk()
    overhangs = any(size % width for size, width in zip(shape, chunks, strict=True))
    raw_edges = bool(
        overhangs and creation.get_nfilters() and library.has_unfiltered_edges(creation)
    )
    numbers, records = array("Q"), bytearray()

    def flush() -> None:
        block = np.array(numbers, np.uint64).reshape(-1, len(shape) + 3)
        records.extend(_records(block, shape, chunks, raw_edges).tobytes())
        del numbers[:]

    def note(chunk: Any) -> None:
        numbers.extend(chunk[0] + chunk[1:])
        if len(numbers) >= _NUMBERS_PER_BLOCK:
            flush()

    dataset.chunk_iter(note)
    flush()
    table = np.frombuffer(records, CHUNK)
    if user_block and library.chunk_offsets_omit_user_block():
        table["offset"] += np.uint64(user_block)
    if not _is_ascending(table["number"]):
        table = table[np.argsort(table["number"])]
        if not _is_ascending(table["number"]):
            raise NotNative("its index lists a chunk twice")
    return table


def is_complete(table: NDArray[np.void], shape: Shape, chunks: Shape) -> bool:
    return len(table) == math.prod(grid_of(shape, chunks))


def _check_listable(dataset: h5d.DatasetID) -> None:
    if not hasattr(dataset, "chunk_iter"):
        raise NotNative("h5py was built on an HDF5 before 1.12.3, which can't list chunks")
    limits = dataset.get_space().get_simple_extent_dims(maxdims=True)
    grows_sideways = limits.count(h5s.UNLIMITED) == 1 and limits[0] != h5s.UNLIMITED
    if grows_sideways and library.has_extensible_array_index(dataset):
        raise NotNative("HDF5 misplaces the chunks where the one unlimited axis is not the first")


def _records(
    block: NDArray[np.uint64], shape: Shape, chunks: Shape, raw_edges: bool
) -> NDArray[np.void]:
    """`block` has a row for each chunk: its corner, its filter mask, its offset and its size."""
    rank = len(shape)
    sizes, widths = np.array(shape, np.uint64), np.array(chunks, np.uint64)
    block = block[(block[:, :rank] < sizes).all(axis=1)]  # shrinking may leave chunks behind
    corners, grid = block[:, :rank], grid_of(shape, chunks)
    strides = np.array([math.prod(grid[axis + 1 :]) for axis in range(rank)], np.uint64)
    records = np.empty(len(block), CHUNK)
    records["number"] = (corners // widths) @ strides
    records["skipped"] = block[:, rank]
    records["offset"] = block[:, rank + 1]
    records["size"] = np.minimum(block[:, rank + 2], _UINT32_MAX)
    if raw_edges:
        records["skipped"][(corners + widths > sizes).any(axis=1)] = _UINT32_MAX
    return records


def _is_ascending(numbers: NDArray[np.uint64]) -> bool:
    return bool((numbers[1:] > numbers[:-1]).all())
