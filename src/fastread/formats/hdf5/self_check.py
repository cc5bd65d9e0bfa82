"""Compares a small native read with h5py's, in case a file has a trait that nobody foresaw."""

import math
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np
from h5py import h5d
from numpy.typing import NDArray

from fastread._errors import CorruptDataError
from fastread.formats.hdf5.chunks import grid_of
from fastread.formats.hdf5.filters import h5py_decodes, import_plugins
from fastread.formats.hdf5.library import NotNative
from fastread.readers.boxes import Boxes
from fastread.readers.fallback import read_slabs
from fastread.readers.layout import Layout
from fastread.readers.outputs import Shape
from fastread.readers.reader import ArrayReader
from fastread.readers.stored import Stored

_SAMPLE_BYTES = 4096  # a page
# A sample costs a whole chunk, decoded twice. At this size that is some tens of milliseconds.
_LARGEST_CHUNK_BYTES = 4 << 20


def check(stored: Stored, dataset: h5d.DatasetID, passed: set[Hashable]) -> None:
    """Raises `NotNative` if the core and h5py disagree.

    `passed` gathers the kinds of dataset that have agreed during one `open`, so that thousands of
    shards that were written alike cost one check.
    """
    layout = stored.layouts[0]
    kind = layout.dtype, layout.shape[1:], layout.chunks, layout.codecs, layout.file.header_offset
    if not len(layout.table):
        return
    if any(codec.name == "blosc2" for codec in layout.codecs):
        _check_blosc_plugins(stored, dataset)
    if kind in passed:
        return
    chunk_bytes = math.prod(layout.chunks or ()) * layout.dtype.itemsize
    can_decode = chunk_bytes <= _LARGEST_CHUNK_BYTES and h5py_decodes(dataset.get_create_plist())
    agrees = _same_stored_bytes if layout.codecs and not can_decode else _same_values

    # The last chunk is the likeliest to be misplaced or clipped. A damaged chunk proves nothing,
    # and h5py is kept away from one that the core refused: it may crash or make up values.
    for place in dict.fromkeys([len(layout.table) - 1, 0]):
        with suppress(OSError):
            if not agrees(stored, dataset, layout.table[place]):
                raise NotNative("the self-check at open read other values than h5py does")
            passed.add(kind)
            return


def check_items(
    items: ArrayReader, layout: Layout, dataset: h5d.DatasetID, passed: set[Hashable]
) -> None:
    """As `check`, for variable-length items whose references have this `layout`."""
    kind = str(items.dtype.metadata), layout.chunks, layout.codecs, layout.file.header_offset
    if kind in passed or not len(layout.table) or not h5py_decodes(dataset.get_create_plist()):
        return
    corner, ones = _corner(layout, layout.table[-1]), (1,) * len(layout.shape)
    with suppress(OSError):
        (ours,) = items.read_internally(Boxes(np.array([corner], np.int64), ones, ones)).flat
        (theirs,) = read_slabs(dataset, [(corner, ones)])
        if bytes(ours) != bytes(theirs):
            raise NotNative("the self-check at open read other values than h5py does")
        passed.add(kind)


def _check_blosc_plugins(stored: Stored, dataset: h5d.DatasetID) -> None:
    """Only a Blosc2 chunk itself says which plugins it needs, so each file has to be tried."""
    table = stored.layouts[0].table
    for place in dict.fromkeys([len(table) - 1, 0]):
        try:
            _ours(stored, dataset, table[place])
        except CorruptDataError as error:
            if "that fastread lacks" in str(error):
                with suppress(OSError):
                    if import_plugins():  # otherwise the fallback says what to install
                        _theirs(stored.layouts[0], dataset, table[place])
                    raise NotNative(
                        "its chunks use a plugin of Blosc2, such as BYTEDELTA"
                    ) from None


def _same_values(stored: Stored, dataset: h5d.DatasetID, chunk: np.void) -> bool:
    return _same_bits(_ours(stored, dataset, chunk), _theirs(stored.layouts[0], dataset, chunk))


def _ours(stored: Stored, dataset: h5d.DatasetID, chunk: np.void) -> NDArray[Any]:
    corner, extent = _sample(stored.layouts[0], chunk, dataset.rank or 1)
    return stored.read_internally(Boxes(np.array([corner], np.int64), extent, (1,) * len(extent)))


def _theirs(layout: Layout, dataset: h5d.DatasetID, chunk: np.void) -> NDArray[Any]:
    rank = dataset.rank or 1
    corner, extent = _sample(layout, chunk, rank)
    return read_slabs(dataset, [(corner[:rank], extent[:rank])])


def _same_stored_bytes(stored: Stored, dataset: h5d.DatasetID, chunk: np.void) -> bool:
    """Checks where a chunk lies without decoding it. h5py reads stored chunks only whole."""
    layout, size = stored.layouts[0], int(chunk["size"])
    if size > _LARGEST_CHUNK_BYTES:
        return True
    _, theirs = dataset.read_direct_chunk(_corner(layout, chunk)[: dataset.rank])
    ours = layout.file.read(int(chunk["offset"]), size)
    return bool(theirs.startswith(ours))  # ours is short where the chunk runs past the file's end


def _corner(layout: Layout, chunk: np.void) -> Shape:
    chunks = layout.chunks or layout.shape
    place = np.unravel_index(int(chunk["number"]), grid_of(layout.shape, chunks))
    return tuple(int(index) * width for index, width in zip(place, chunks, strict=True))


def _sample(layout: Layout, chunk: np.void, rank: int) -> tuple[Shape, Shape]:
    """The corner and the extent of the last few items in `chunk`."""
    starts = _corner(layout, chunk)
    axes = zip(starts, layout.chunks or layout.shape, layout.shape, strict=True)
    ends = [min(start + width, size) for start, width, size in axes]
    extent = list(layout.shape)
    room = _SAMPLE_BYTES // (math.prod(layout.shape[rank:]) * layout.dtype.itemsize)
    for axis in reversed(range(rank)):
        extent[axis] = max(1, min(room, ends[axis] - starts[axis]))
        room //= extent[axis]
    return tuple(end - count for end, count in zip(ends, extent, strict=True)), tuple(extent)


def _same_bits(ours: NDArray[Any], theirs: NDArray[Any]) -> bool:
    """NaNs are equal, and the padding between a record's fields does not count."""
    if ours.dtype.names:
        return all(_same_bits(ours[name], theirs[name]) for name in ours.dtype.names)
    return ours.tobytes() == theirs.tobytes()
