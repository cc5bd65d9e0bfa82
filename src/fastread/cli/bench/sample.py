"""The part of the data that is timed, so that opening and evicting its files take little time."""

import math
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from fastread.cli.row_sizes import row_bytes_of
from fastread.cli.subject import Subject
from fastread.cli.tiling import layouts_of
from fastread.formats.hdf5.chunks import grid_of
from fastread.formats.hdf5.heap import HeapItems
from fastread.formats.images.format import files_of
from fastread.formats.zarr.layout import ZarrLayout
from fastread.readers.batch import Indices
from fastread.readers.layout import Layout
from fastread.readers.outputs import Shape
from fastread.sources.source import Source
from fastread.store.blob import Blob
from fastread.store.paths import blob_at

_MOST_SHARDS = 100
_MOST_FILES = 2000  # of images or chunks
_MOST_REMOTE_IMAGES = 300
_MOST_TFRECORD_BYTES = 10**9  # which a first open has to scan


class Sample(NamedTuple):
    rows: int
    #: Those that are read, which may be unpacked copies.
    files: list[Blob]
    #: What the rows take up in them.
    stored_bytes: int


def some_shards(subject: Subject) -> Subject:
    most = _MOST_SHARDS
    if subject.format == "TFRecord":
        mean_bytes = _bytes_of(subject.files()) / len(subject.paths)
        most = min(most, max(1, int(_MOST_TFRECORD_BYTES / max(1, mean_bytes))))
    return replace(subject, paths=subject.paths[:: -(-len(subject.paths) // most)])


def share_of(shards: Subject, subject: Subject) -> float:
    if shards.paths == subject.paths:
        return 1
    if subject.is_unlisted:
        return len(shards.paths) / len(subject.paths)
    return _bytes_of(shards.files()) / _bytes_of(subject.files())


def some_images(table: Source[Any]) -> tuple[Indices, Sample]:
    """Evenly spread rows."""
    paths = files_of(table)[0].paths
    most = _MOST_REMOTE_IMAGES if blob_at(paths[0]).profile.remote else _MOST_FILES
    chosen = np.arange(0, len(table), -(-len(table) // most))
    files = [blob_at(paths[row]) for row in chosen.tolist()]
    return chosen, Sample(len(chosen), files, _bytes_of(files))


def some_rows(source: Source[Any], subject: Subject) -> Sample:
    """All of them, or of a Zarr store with very many files, the first."""
    layouts = layouts_of(source)
    zarr = [layout for layout in layouts if isinstance(layout, ZarrLayout)]
    if zarr and not zarr[0].is_in_file:
        return _of_zarr(zarr, len(source), subject)
    is_all_stored = layouts and source.native and not zarr
    blobs = [layout.file for layout in layouts] + ([] if is_all_stored else subject.files())
    stores = {blob.path: blob.store for blob in blobs}
    files = [store.blob(path) for path, store in stores.items()]  # whole, where it was a member
    stored = sum(map(_stored_bytes, layouts)) if is_all_stored else math.inf
    if any(isinstance(storage, HeapItems) for storage in source._storages()):
        stored = len(source) * row_bytes_of(source)  # its layout has only the references
    return Sample(len(source), files, int(min(stored, _bytes_of(files))))


def _of_zarr(layouts: list[ZarrLayout], length: int, subject: Subject) -> Sample:
    if subject.is_remote:
        firsts = [_files_in(each, (1,) * each.keys.rank)[0] for each in layouts]
        return Sample(length, firsts, sum(map(_decoded_bytes, layouts)))
    height, span = layouts[0].shape[0], subject.patch[0] if subject.patch else 1
    are_columns = all(len(each.shape) == each.keys.rank for each in layouts) and (
        len(subject.paths) == 1 and {each.shape[0] for each in layouts} == {height}
    )
    if not (subject.is_unlisted and are_columns and (subject.patch or height == length)):
        files = [blob for layout in layouts for blob in layout.node.folder.blobs().values()]
        return Sample(length, files, _bytes_of(files))

    count = sum(math.prod(grid_of(each.shape, _file_shape(each))) for each in layouts)
    least = max(span, *(_file_shape(each)[0] for each in layouts))
    rows = min(height, max(least, height * _MOST_FILES // count))
    grids = (grid_of((rows, *each.shape[1:]), _file_shape(each)) for each in layouts)
    files = [file for some in map(_files_in, layouts, grids) for file in some]
    return Sample(length * (rows - span + 1) // (height - span + 1), files, _bytes_of(files))


def _file_shape(layout: ZarrLayout) -> Shape:
    """Of the box that one file holds: a chunk, or a shard."""
    chunks, sharding = layout.encoding.chunks, layout.encoding.sharding
    return tuple(np.multiply(chunks, sharding.chunks).tolist()) if sharding else chunks


def _files_in(layout: ZarrLayout, grid: Shape) -> list[Blob]:
    """Those at the start of its grid, or the metadata if none of them was written."""
    prefix, separator, _ = layout.keys
    keys = (prefix + separator.join(map(str, cell)) for cell in product(*map(range, grid)))
    found = map(layout.node.folder.find, keys)
    return [each for each in found if isinstance(each, Blob)] or [layout.file]


def _stored_bytes(layout: Layout) -> int:
    return int(layout.table["size"].sum()) if layout.codecs else _decoded_bytes(layout)


def _decoded_bytes(layout: Layout) -> int:
    return math.prod(layout.shape) * layout.dtype.itemsize


def _bytes_of(files: list[Blob]) -> int:
    return sum(file.size for file in files)
