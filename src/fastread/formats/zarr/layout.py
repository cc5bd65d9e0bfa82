"""A Zarr array as the core reads it."""

import math
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastread import _core
from fastread.formats.zarr.encoding import Encoding, Keys, Unsupported, encoding_of
from fastread.formats.zarr.hierarchy import Node
from fastread.formats.zarr.zipped import ZipStore
from fastread.readers.layout import CHUNK, Codec, Layout

_DEFLATE = Codec("deflate")
# A file is opened before it is read in part, which costs about as much as this many reads.
_READS_PER_OPENING = 16


@dataclass(frozen=True, eq=False, kw_only=True)
class ZarrLayout(Layout):
    """It has no `table`. Its `shape` may have axes of length 1 before the array's own."""

    node: Node
    keys: Keys
    encoding: Encoding

    @property
    def is_in_file(self) -> bool:
        return isinstance(self.node.folder.store, ZipStore)

    def core_index(self) -> _core.ChunkIndex:
        assert self.chunks
        added = len(self.shape) - self.keys.rank
        order = *range(added), *(added + axis for axis in self.encoding.order)
        grid = self.shape, self.chunks, self.dtype.itemsize, order
        if sharding := self.encoding.sharding:
            ones = (1,) * added
            sharding = sharding._replace(
                chunks=ones + sharding.chunks, strides=ones + sharding.strides
            )
        store, path = self.node.folder.store, self.node.folder.path
        folder: _core.Folder
        if isinstance(store, ZipStore):
            skipped = 1 << len(self.codecs) - 1 if _DEFLATE in self.codecs else 0
            folder, metadata = store.core_archive(path, skipped), None
        else:
            folder, metadata = store.core_folder(path), (self.node.key, self.node.text)
        return _core.ZarrIndex(
            grid, not self._reads_in_part(), folder, self.keys, sharding, metadata
        )

    def _reads_in_part(self) -> bool:
        """In another order than C's, a row would be a read for each of its items."""
        chunks, order = self.encoding.chunks, self.encoding.order
        long_axes = [axis for axis in order if chunks[axis] > 1]
        if self.codecs or long_axes != sorted(long_axes):
            return False
        if self.encoding.sharding or self.is_in_file:
            return True
        chunk_bytes = math.prod(chunks) * self.dtype.itemsize
        return chunk_bytes > _READS_PER_OPENING * self.file.profile.gap_bytes


def layout_of(node: Node, array: Any, name: str) -> ZarrLayout:
    """`array` is zarr-python's. A scalar is one row. Raises `Unsupported`."""
    keys, encoding = encoding_of(array.metadata, array.dtype)
    store, codecs, blob = node.folder.store, encoding.codecs, node.blob
    if store.fallback_reason:
        raise Unsupported(store.fallback_reason)
    if isinstance(store, ZipStore):
        methods, blob = store.methods_under(node.folder.path) - {zipfile.ZIP_STORED}, store.archive
        if methods - {zipfile.ZIP_DEFLATED}:
            raise Unsupported("the zip file is encrypted, or compressed by other than deflate")
        if methods and encoding.sharding:
            raise Unsupported("the zip file compresses its shards; make it with `zip -0`")
        codecs += (_DEFLATE,) * len(methods)
    chunks = tuple(max(1, size) for size in encoding.chunks) or (1,)
    fill = array.metadata.dtype.default_scalar() if array.fill_value is None else array.fill_value
    layout = ZarrLayout(
        blob,
        name,
        array.shape or (1,),
        encoding.dtype,
        np.empty(0, CHUNK),
        chunks,
        codecs,
        np.array(fill, encoding.dtype).tobytes(),
        node=node,
        keys=keys,
        encoding=encoding,
    )
    is_large = math.prod(chunks) * layout.dtype.itemsize > _core.MAX_FILTERED_CHUNK_BYTES
    if is_large and not layout._reads_in_part():
        raise Unsupported("its chunks decode to 2 GiB or more")
    return layout
