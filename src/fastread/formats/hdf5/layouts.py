"""From what h5py knows of a contiguous or chunked dataset to its layout."""

import math

import h5py
import numpy as np
from h5py import h5d, h5p

from fastread import _core
from fastread.formats.container import check_rank
from fastread.formats.hdf5 import library
from fastread.formats.hdf5.chunks import chunk_table, grid_of
from fastread.formats.hdf5.filters import codecs_of
from fastread.formats.hdf5.library import NotNative
from fastread.readers.layout import CHUNK, MAX_ARRAY_BYTES, Layout
from fastread.store.blob import Blob

#: Where a variable-length item is in the global heap. One that was never written is all zeros.
REFERENCE = np.dtype([("length", "<u4"), ("collection", "<u8"), ("number", "<u4")])

_LARGEST_RECORDED_SIZE = np.iinfo(CHUNK["size"]).max


def check_limits(dataset: h5d.DatasetID, creation: h5p.PropDCID, label: str) -> None:
    """Refuses what the fallback should not be given either."""
    try:
        dtype = dataset.dtype
    except (TypeError, ValueError) as error:
        raise TypeError(f"{label} has a type that h5py can't read: {error}") from None
    check_rank(dataset.shape + np.empty(0, dtype).shape[1:], label)
    if creation.get_layout() == h5d.CHUNKED and creation.get_nfilters():
        size = math.prod(creation.get_chunk()) * dtype.itemsize
        if size > _core.MAX_FILTERED_CHUNK_BYTES:
            raise ValueError(
                f"{label} has filtered chunks of {size:,} bytes; the limit is "
                f"{_core.MAX_FILTERED_CHUNK_BYTES:,}. Rewrite it with smaller chunks (h5repack -l)"
            )


def layout_of(dataset: h5d.DatasetID, creation: h5p.PropDCID, blob: Blob, name: str) -> Layout:
    """A scalar becomes one row, an array dtype further axes, and a varying item a `REFERENCE`."""
    varies = dataset.dtype.hasobject
    shape, item = dataset.shape or (1,), np.empty(0, REFERENCE if varies else dataset.dtype)
    inner = item.shape[1:]
    size = math.prod(shape + inner) * item.itemsize
    if size > MAX_ARRAY_BYTES:
        raise NotNative(f"its shape, {shape}, is too large to address")
    if creation.get_external_count():
        raise NotNative("its data is in external raw files")

    if creation.get_layout() == h5d.CHUNKED:
        codecs = codecs_of(creation, varies)
        chunks = creation.get_chunk()
        table = chunk_table(dataset, creation, blob)
        is_complete = len(table) == math.prod(grid_of(shape, chunks))
        fill = b"" if is_complete else fill_of(dataset, creation)
        if not codecs:
            # A short chunk would borrow its neighbour's bytes. Past the end, it fails when read.
            full_size = min(math.prod(chunks + inner) * item.itemsize, _LARGEST_RECORDED_SIZE)
            table["offset"][table["size"] < full_size] = blob.size
        return Layout(blob, name, shape + inner, item.dtype, table, chunks + inner, codecs, fill)

    # With a user block, data that has no storage still has an offset.
    stored = dataset.get_storage_size()
    if not stored or not size:
        fill = fill_of(dataset, creation) if size else b""
        return Layout(blob, name, shape + inner, item.dtype, np.empty(0, CHUNK), fill=fill)
    if stored < size:
        raise NotNative(f"it has {stored:,} bytes of storage for {size:,} bytes of data")
    return Layout.contiguous(blob, name, shape + inner, item.dtype, dataset.get_offset())


def fill_of(dataset: h5d.DatasetID, creation: h5p.PropDCID) -> bytes:
    """What h5py returns where nothing was written. A virtual dataset ignores its fill time."""
    if creation.get_fill_time() == h5d.FILL_TIME_NEVER and creation.get_layout() != h5d.VIRTUAL:
        return b""
    if creation.fill_value_defined() != h5d.FILL_VALUE_USER_DEFINED:
        return b""
    if not dataset.dtype.hasobject:
        return library.fill_bytes(creation, dataset.get_type())
    # netCDF defines an empty string, which is what zeros refer to.
    if h5py.check_string_dtype(dataset.dtype) and not h5py.Dataset(dataset).fillvalue:
        return b""
    raise NotNative("it holds variable-length data, with a fill value where nothing was written")
