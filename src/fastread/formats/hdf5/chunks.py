"""The table of a dataset's written chunks."""

import math
from typing import BinaryIO

import numpy as np
from h5py import h5d, h5g, h5p, h5s
from numpy.typing import NDArray

from fastread.formats.hdf5 import library
from fastread.formats.hdf5.library import NotNative
from fastread.formats.hdf5.remote_reads import whole_index
from fastread.readers.layout import CHUNK
from fastread.readers.outputs import Shape
from fastread.store.blob import Blob
from fastread.store.cache_folder import cached

# Of the form in the cache folder, which is the `CHUNK` records and nothing else.
_FORMAT_VERSION = 1
# An index of no more chunks is one block, which is as quick to fetch again.
_FEW_CHUNKS = 64


def grid_of(shape: Shape, chunks: Shape) -> Shape:
    """How many chunks there is room for on each axis."""
    return tuple(-(-size // width) for size, width in zip(shape, chunks, strict=True))


def kept_chunk_table(
    dataset: h5d.DatasetID, creation: h5p.PropDCID, blob: Blob
) -> NDArray[np.void]:
    """As `chunk_table`. That of a remote dataset is kept in the cache folder, if it can be."""

    def listed() -> NDArray[np.void]:
        with whole_index():
            return chunk_table(dataset, creation, blob.header_offset)

    def build(out: BinaryIO) -> None:
        out.write(listed().tobytes())

    room = math.prod(grid_of(dataset.shape, creation.get_chunk()))
    if not blob.store.is_remote or room <= _FEW_CHUNKS:
        return listed()
    key = f"version {_FORMAT_VERSION}, object at {h5g.get_objinfo(dataset).objno[0]}"
    try:
        return np.fromfile(cached("hdf5-index", blob, key, build), CHUNK)
    except OSError as error:
        if error.filename == blob.name or not error.errno:  # it is not the folder that failed
            raise
        return listed()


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
