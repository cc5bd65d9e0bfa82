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
_DIFFERS = "the self-check at open read other values than h5py does"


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
    for chunk in _last_and_first(layout):
        with suppress(OSError):
            if not agrees(stored, dataset, chunk):
                raise NotNative(_DIFFERS)
            passed.add(kind)
            return


def check_items(
    items: ArrayReader, layout: Layout, dataset: h5d.DatasetID, passed: set[Hashable]
) -> None:
    """As `check`, for variable-length items whose references have this `layout`."""
    kind = str(items.dtype.metadata), layout.chunks, layout.codecs, layout.file.header_offset
    if kind in passed or not len(layout.table) or not h5py_decodes(dataset.get_create_plist()):
        return
    ones = (1,) * len(layout.shape)
    item = Boxes(np.array([_corner(layout, layout.table[-1])], np.int64), ones, ones)
    with suppress(OSError):
        (ours,), (theirs,) = items.read_internally(item).flat, _read_by_h5py(dataset, item)
        if bytes(ours) != bytes(theirs):
            raise NotNative(_DIFFERS)
        passed.add(kind)


def _check_blosc_plugins(stored: Stored, dataset: h5d.DatasetID) -> None:
    """Only a Blosc2 chunk itself says which plugins it needs, so each file has to be tried."""
    for chunk in _last_and_first(stored.layouts[0]):
        sample = _sample(stored.layouts[0], chunk, dataset.rank or 1)
        try:
            stored.read_internally(sample)
        except CorruptDataError as error:
            if "that fastread lacks" in str(error):
                with suppress(OSError):
                    if import_plugins():  # otherwise the fallback says what to install
                        _read_by_h5py(dataset, sample)
                    raise NotNative(
                        "its chunks use a plugin of Blosc2, such as BYTEDELTA"
                    ) from None


def _last_and_first(layout: Layout) -> NDArray[np.void]:
    return layout.table[[-1, 0]] if len(layout.table) > 1 else layout.table


def _same_values(stored: Stored, dataset: h5d.DatasetID, chunk: np.void) -> bool:
    sample = _sample(stored.layouts[0], chunk, dataset.rank or 1)
    return _same_bits(stored.read_internally(sample), _read_by_h5py(dataset, sample))


def _read_by_h5py(dataset: h5d.DatasetID, box: Boxes) -> NDArray[Any]:
    rank = dataset.rank or 1
    return read_slabs(dataset, [(tuple(box.corners[0, :rank].tolist()), box.extent[:rank])])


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


def _sample(layout: Layout, chunk: np.void, rank: int) -> Boxes:
    """The last few items in `chunk`."""
    starts = _corner(layout, chunk)
    axes = zip(starts, layout.chunks or layout.shape, layout.shape, strict=True)
    ends = [min(start + width, size) for start, width, size in axes]
    extent = list(layout.shape)
    room = _SAMPLE_BYTES // (math.prod(layout.shape[rank:]) * layout.dtype.itemsize)
    for axis in reversed(range(rank)):
        extent[axis] = max(1, min(room, ends[axis] - starts[axis]))
        room //= extent[axis]
    return Boxes(np.subtract([ends], extent), tuple(extent), (1,) * len(extent))


def _same_bits(ours: NDArray[Any], theirs: NDArray[Any]) -> bool:
    """NaNs are equal, and the padding between a record's fields does not count."""
    if ours.dtype.names:
        return all(_same_bits(ours[name], theirs[name]) for name in ours.dtype.names)
    return ours.tobytes() == theirs.tobytes()
