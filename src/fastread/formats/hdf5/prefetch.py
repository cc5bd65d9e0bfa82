"""Fetches the metadata of many remote shards at once, though h5py has one lock for all.

h5py is given only the bytes that have come. A call that needs more fails, which frees the lock; the
thread then waits for those bytes, and calls again. The real open that follows finds them all.
"""

import posixpath
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from h5py import h5d, h5g, h5o

from fastread.formats.format import Name
from fastread.formats.hdf5 import files, links
from fastread.formats.hdf5.chunks import chunk_table
from fastread.formats.hdf5.files import decode_name, encode_name
from fastread.formats.hdf5.index_blocks import Block, children_of
from fastread.formats.hdf5.remote_reads import prefetch_below
from fastread.runtime.threads import check_cancelled
from fastread.store.blob import RangedFile
from fastread.store.remote import RemoteBlob

T = TypeVar("T")

_MOST_OBJECTS = 64
_MOST_TRIES = 32  # each starts from the beginning


class _NotFetched(Exception):
    pass


class _FetchedBytes(RangedFile):
    _blob: RemoteBlob

    def __init__(self, blob: RemoteBlob) -> None:
        super().__init__(blob)
        self._missed: Block | None = None
        self._followed: set[int] = set()

    def read_at(self, offset: int, size: int) -> bytes:
        block = Block(offset, max(0, min(size, self._blob.size - offset)))
        data = self._blob.kept.get(offset, block.size)
        if data is None or (offset not in self._followed and children_of(block, data)):
            self._missed = self._missed or block
            raise _NotFetched
        return data

    def result_of(self, call: Callable[[], T]) -> T | None:
        """None if the call fails for another cause. The real open will meet and report that."""
        for _ in range(_MOST_TRIES):
            check_cancelled()
            result = None
            with suppress(Exception):
                result = call()
            block, self._missed = self._missed, None
            if block is None:
                return result
            data = self._blob.read(block.address, block.size)
            self._followed |= {block.address, *prefetch_below(self._blob, block, data)}
        return None


def prefetch_metadata(blob: RemoteBlob, name: Name) -> None:
    """Of the objects named, and of those in them if they are groups."""
    blob = files.with_superblock(blob)
    reads = _FetchedBytes(blob)
    if (file := reads.result_of(partial(files.open_through, reads, blob.name))) is None:
        return
    try:
        wanted = [name or ""] if name is None or isinstance(name, str) else list(name)
        for each in wanted:
            inner = reads.result_of(partial(_visit, file, blob, each)) or []
            wanted += inner[: max(0, _MOST_OBJECTS - len(wanted))]
    finally:
        files.close_file(file)


def _visit(file: Any, blob: RemoteBlob, name: str) -> list[str]:
    """Reads what opening `name` does. Returns the names in it."""
    if links.external_target(file, name):
        return []
    handle = h5o.open(file, encode_name(name))
    if isinstance(handle, h5g.GroupID):
        return [posixpath.join(name, decode_name(child)) for child in handle]
    if (creation := handle.get_create_plist()).get_layout() == h5d.CHUNKED:
        chunk_table(handle, creation, blob)
    return []
