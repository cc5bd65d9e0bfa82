"""The table of a dataset's written chunks."""

import math
from functools import partial

import numpy as np
from h5py import h5d, h5p, h5s
from numpy.typing import NDArray

from fastread._hdf5_objects import list_chunks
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

_EXTENSIBLE_ARRAY = 4  # H5D_CHUNK_IDX_EARRAY
# Chunks that overhang the dataset are stored raw, though their masks don't say so.
_UNFILTERED_EDGES = 2  # H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS


def grid_of(shape: Shape, chunks: Shape) -> Shape:
    """How many chunks there is room for on each axis."""
    return tuple(-(-size // width) for size, width in zip(shape, chunks, strict=True))


def chunk_table(dataset: h5d.DatasetID, creation: h5p.PropDCID, blob: Blob) -> NDArray[np.void]:
    """`CHUNK` records in ascending order of number. A remote one's are kept in the cache folder."""
    listed = partial(_listed, dataset, creation, blob.header_offset)
    room = math.prod(grid_of(dataset.shape, creation.get_chunk()))
    if not blob.store.is_remote or room <= _FEW_CHUNKS:
        return listed()
    key = f"version {_FORMAT_VERSION}, object at {library.address_in_file(dataset)}"
    try:
        path = cached("hdf5-index", blob, key, lambda out: out.write(listed().tobytes()))
        return np.fromfile(path, CHUNK)
    except OSError as error:
        if error.filename == blob.name or not error.errno:  # it is not the folder that failed
            raise
        return listed()


@whole_index()
def _listed(dataset: h5d.DatasetID, creation: h5p.PropDCID, user_block: int) -> NDArray[np.void]:
    _check_listable(dataset)
    shape, chunks = np.array(dataset.shape, np.uint64), np.array(creation.get_chunk(), np.uint64)
    raw_edges = False
    if creation.get_nfilters() and (shape % chunks).any():
        raw_edges = bool(library.get_int("H5Pget_chunk_opts", creation) & _UNFILTERED_EDGES)
    chunk_iter = library.address_of("H5Dchunk_iter")
    with library.lock:
        # Counting walks the index too, so it is h5py that reports damage there.
        if not (count := dataset.get_num_chunks()):
            return np.empty(0, CHUNK)
        records = list_chunks(chunk_iter, dataset.id, shape, chunks, raw_edges, count)
    if records is None:
        raise NotNative("HDF5 can't list its chunks")
    table = np.frombuffer(records, CHUNK)
    if user_block and library.chunk_offsets_omit_user_block():
        table["offset"] += np.uint64(user_block)
    if not _is_ascending(table["number"]):
        table = table[np.argsort(table["number"])]
        if not _is_ascending(table["number"]):
            raise NotNative("its index lists a chunk twice")
    return table


def _check_listable(dataset: h5d.DatasetID) -> None:
    if not hasattr(dataset, "chunk_iter"):
        raise NotNative("h5py was built on an HDF5 before 1.12.3, which can't list chunks")
    limits = dataset.get_space().get_simple_extent_dims(maxdims=True)
    grows_sideways = limits.count(h5s.UNLIMITED) == 1 and limits[0] != h5s.UNLIMITED
    if grows_sideways and library.get_int("H5Dget_chunk_index_type", dataset) == _EXTENSIBLE_ARRAY:
        raise NotNative("HDF5 misplaces the chunks where the one unlimited axis is not the first")


def _is_ascending(numbers: NDArray[np.uint64]) -> bool:
    return bool((numbers[1:] > numbers[:-1]).all())
