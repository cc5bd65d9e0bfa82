"""Opens tar files: unpacks those that are compressed, and finds or makes each index."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastread._errors import CorruptDataError
from fastread.formats.compressed import decompressed
from fastread.formats.indexing import Fields, Reached, cached_index, index_shards
from fastread.formats.signatures import BZIP2, GZIP, XZ
from fastread.formats.tar.index import FORMAT_VERSION, MEMBER, Index
from fastread.formats.tar.scan import scan, write_sparse_members
from fastread.formats.tar.signature import HEADER_BYTES, is_header
from fastread.formats.unpack import unpack_stream, unpacked_copy
from fastread.store.blob import Blob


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
    # `tarfile` holds the GIL, so further threads gain only while others wait for storage or unpack.
    return index_shards("tar", blobs, _open_shard, cpus=1)


def _open_shard(blob: Blob, reached: Reached) -> Shard:
    plain = _unpacked(blob)

    def scan_plain() -> Fields:
        try:
            return scan(plain, reached)
        except CorruptDataError as error:
            if plain is blob:
                raise
            raise CorruptDataError(f"once unpacked, {error._cause}", blob.name) from None

    fields = cached_index("tar", FORMAT_VERSION, blob, scan_plain)
    index = Index(np.frombuffer(fields.pop("members"), MEMBER), **fields)
    blobs = [plain]
    if size := index.sparse_bytes:
        write = partial(write_sparse_members, plain)
        blobs.append(unpacked_copy(blob, write, key="sparse members", size=size))
    return Shard(blob.name, blobs, index, plain is not blob)


def _unpacked(blob: Blob) -> Blob:
    if is_header(start := blob.read(0, HEADER_BYTES)):
        return blob
    if start.startswith((BZIP2, XZ)):
        return decompressed(blob, start)
    return unpack_stream(blob) if start.startswith(GZIP) else blob
