"""The table of a dataset's written chunks."""

import math

import numpy as np
from h5py import h5d, h5p, h5s
from numpy.typing import NDArray

from fastread.formats.hdf5 import library
from fastread.formats.hdf5.library import NotNative
from fastread.readers.batch import Shape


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
    is_filtered = creation.get_nfilters() > 0
    raw_edges = overhangs and is_filtered and library.has_unfiltered_edges(creation)
    table = library.list_chunks(dataset, chunks, raw_edges)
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


def _is_ascending(numbers: NDArray[np.uint64]) -> bool:
    return bool((numbers[1:] > numbers[:-1]).all())
