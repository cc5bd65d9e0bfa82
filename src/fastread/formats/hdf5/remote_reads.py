"""The file object through which h5py reads what is not a local file."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from fastread.formats.hdf5.index_blocks import Block, children_of
from fastread.runtime.collection import without_collection
from fastread.store.blob import Blob, RangedFile

# No more of an index is fetched at once, so that it is still kept when HDF5 comes to it.
_MOST_INDEX_BYTES = 16 << 20

_walks_index = ContextVar("walks_index", default=False)


class Hdf5Reads(RangedFile):
    """Unbuffered, so that each read is one of HDF5's blocks."""

    def read_at(self, offset: int, size: int) -> bytes:
        # This holds h5py's lock while it waits for fsspec's threads. If one of those collected an
        # object of h5py's, it would wait for that lock in turn.
        with without_collection():
            data = self._blob.read(offset, size)
            if _walks_index.get():
                prefetch_below(self._blob, Block(offset, size), data)
        return data


@contextmanager
def whole_index() -> Iterator[None]:
    """Says that HDF5 will go on from any block of a chunk index to all those below it."""
    before = _walks_index.set(True)
    try:
        yield
    finally:
        _walks_index.reset(before)


def prefetch_below(blob: Blob, root: Block, data: bytes) -> set[int]:
    """Fetches a level of the index at a time. Returns the offsets whose children have come."""
    level, done, room = [(root, data)], set[int](), _MOST_INDEX_BYTES
    while level:
        children = [child for parent in level for child in children_of(*parent)]
        # Addresses count from the superblock, and one that is unused is all ones.
        blocks = [each._replace(address=each.address + blob.header_offset) for each in children]
        blocks = [each for each in blocks if each.address < blob.size and each.address not in done]
        if (room := room - sum(block.size for block in blocks)) < 0:
            break
        ranges = [(block.address, block.size) for block in blocks]
        blob.prefetch(ranges)
        done.update(block.address for block, _ in level)
        level = list(zip(blocks, blob.read_ranges(ranges), strict=True))
    return done
