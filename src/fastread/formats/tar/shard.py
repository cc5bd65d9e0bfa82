"""Opens tar files: unpacks those that are compressed, and finds or makes each index."""

import lzma
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

import numpy as np

from fastread._errors import CorruptDataError
from fastread.formats.signatures import GZIP
from fastread.formats.tar.index import FORMAT_VERSION, Index
from fastread.formats.tar.scan import scan, write_sparse_members
from fastread.formats.tar.signature import is_header, unpacker_of
from fastread.formats.unpack import unpack_stream, unpacked_copy
from fastread.readers.layout import Layout
from fastread.readers.stored import Stored
from fastread.runtime.engine import Engine
from fastread.runtime.progress import Advance, track
from fastread.runtime.threads import check_cancelled, parallel_map
from fastread.store.blob import Blob
from fastread.store.cache_folder import cached

# `tarfile` holds the GIL, so further threads gain only while others wait for storage or unpack.
_SCAN_THREADS, _REMOTE_SCAN_THREADS = 4, 16
_HEAD_BYTES, _UNPACK_BYTES = 512, 1 << 20


@dataclass(frozen=True)
class Shard:
    name: str
    #: The tar, and then any sparse members. The index counts bytes through them all.
    blobs: list[Blob]
    index: Index
    #: Whether it is read from a copy in the cache folder.
    is_unpacked: bool

    @property
    def size(self) -> int:
        return sum(blob.size for blob in self.blobs)


def open_shards(blobs: Sequence[Blob]) -> list[Shard]:
    threads = _REMOTE_SCAN_THREADS if any(b.store.is_remote for b in blobs) else _SCAN_THREADS
    with track("indexing tar files", sum(blob.size for blob in blobs), unit="bytes") as advance:
        return parallel_map(partial(_open_shard, advance), blobs, threads)


def bytes_of(shards: Sequence[Shard], engine: Engine | None) -> Stored:
    """All the shards, end to end."""
    blobs = (blob for shard in shards for blob in shard.blobs)
    return Stored([Layout.contiguous(b, "", (b.size,), np.dtype("u1"), 0) for b in blobs], engine)


def _open_shard(advance: Advance, blob: Blob) -> Shard:
    plain, reported = _unpacked(blob), 0

    def reached(share: float) -> None:
        nonlocal reported
        advance(int(share * blob.size) - reported)
        reported = int(share * blob.size)

    def build(out: BinaryIO) -> None:
        try:
            scan(plain, reached).save(out)
        except CorruptDataError as error:
            if plain is blob:
                raise
            raise CorruptDataError(f"once unpacked, {error._cause}", blob.name) from None

    index = Index.load(cached("tar-index", blob, f"version {FORMAT_VERSION}", build))
    reached(1)
    blobs = [plain]
    if size := index.sparse_bytes:
        write = partial(write_sparse_members, plain)
        blobs.append(unpacked_copy(blob, write, key="sparse members", size=size))
    return Shard(blob.name, blobs, index, plain is not blob)


def _unpacked(blob: Blob) -> Blob:
    if is_header(start := blob.read(0, _HEAD_BYTES)):
        return blob
    if not (unpacking := unpacker_of(start)):
        return unpack_stream(blob) if start.startswith(GZIP) else blob

    def write(out: BinaryIO) -> None:
        try:
            with blob.open(sequential=True) as packed, unpacking(packed) as file:
                while block := file.read(_UNPACK_BYTES):
                    check_cancelled()
                    out.write(block)
        except (OSError, EOFError, lzma.LZMAError) as error:
            if isinstance(error, CorruptDataError) or getattr(error, "errno", None):
                raise
            cause = f"the compressed stream is cut short or damaged ({error})"
            raise CorruptDataError(cause, blob.name) from None

    return unpacked_copy(blob, write)
