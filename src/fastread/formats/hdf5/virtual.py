"""Virtual datasets that stack whole datasets along the rows."""

import math
import os
from typing import NamedTuple

from h5py import h5d, h5p, h5s

from fastread.formats.hdf5 import links
from fastread.formats.hdf5.library import NotNative
from fastread.readers.outputs import Shape
from fastread.store.blob import Blob

_NOT_A_STACK = "it is a virtual dataset that does more than stack whole datasets along the rows"


class Piece(NamedTuple):
    """The rows `start` to `stop` of a virtual dataset, and the dataset that supplies them."""

    start: int
    stop: int
    blob: Blob
    name: str
    #: The size of the part of it that is mapped, which begins at its origin. None means all.
    extent: Shape | None


def pieces_of(dataset: h5d.DatasetID, creation: h5p.PropDCID, blob: Blob) -> list[Piece]:
    """The pieces of the virtual dataset in `blob`, in order and without overlap."""
    shape, pieces = dataset.shape, []
    if not shape or not math.prod(shape):
        raise NotNative(_NOT_A_STACK)
    for number in range(creation.get_virtual_count()):
        corner, extent = _box(creation.get_virtual_vspace(number)) or ((0,) * len(shape), shape)
        source_corner, source_extent = _box(creation.get_virtual_srcspace(number)) or ((), None)
        file, name = creation.get_virtual_filename(number), creation.get_virtual_dsetname(number)
        is_pattern = "%" in file + name
        if extent[1:] != shape[1:] or any(corner[1:]) or any(source_corner) or is_pattern:
            raise NotNative(_NOT_A_STACK)
        if not (source := _find_source(file, blob)):
            raise NotNative(
                f"it is a virtual dataset, and HDF5 has to search for its source {file}"
            )
        pieces.append(Piece(corner[0], corner[0] + extent[0], source, name, source_extent))
    pieces.sort(key=lambda piece: piece.start)
    limits = [*(piece.start for piece in pieces[1:]), shape[0]]
    if any(piece.stop > limit for piece, limit in zip(pieces, limits, strict=False)):
        raise NotNative(_NOT_A_STACK)
    return pieces


def source_files(creation: h5p.PropDCID, blob: Blob) -> list[Blob]:
    """The files that a dataset in `blob` is known to draw on, if it is virtual."""
    if creation.get_layout() != h5d.VIRTUAL:
        return []
    named = dict.fromkeys(map(creation.get_virtual_filename, range(creation.get_virtual_count())))
    return [source for file in named if (source := _find_source(file, blob))]


def check_whole(piece: Piece, source_shape: Shape, shape: Shape) -> None:
    """The source must be the piece's rows, or be its one row."""
    rows = piece.stop - piece.start
    fits = source_shape == (rows, *shape[1:]) or (rows == 1 and source_shape == shape[1:])
    if not fits or piece.extent not in (None, source_shape):
        raise NotNative(_NOT_A_STACK)


def _box(space: h5s.SpaceID) -> tuple[Shape, Shape] | None:
    """The corner and the extent of a selection without holes; None if it is of everything."""
    kind = space.get_select_type()
    if kind == h5s.SEL_ALL:
        return None
    if kind != h5s.SEL_HYPERSLABS or not space.is_regular_hyperslab():
        raise NotNative(_NOT_A_STACK)
    corner, strides, counts, blocks = space.get_regular_hyperslab()
    axes = list(zip(strides, counts, blocks, strict=True))
    has_holes = any(count != 1 and stride != block for stride, count, block in axes)
    if has_holes or h5s.UNLIMITED in counts + blocks:
        raise NotNative(_NOT_A_STACK)
    return corner, tuple(count * block for _, count, block in axes)


def _find_source(file: str, blob: Blob) -> Blob | None:
    """Tries only the first place that HDF5 looks in. The rest of its search is left to it."""
    if file == ".":
        return blob
    if not blob.is_file:
        return links.beside(blob, file)
    source = blob.folder.find(file)
    return source if isinstance(source, Blob) and not os.environ.get("HDF5_VDS_PREFIX") else None
