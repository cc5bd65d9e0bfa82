"""Opens shards: recognises compression, unpacks, and finds or makes the index."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import BinaryIO

from fastread import _records
from fastread._errors import CorruptDataError
from fastread.formats.signatures import GZIP, inflated
from fastread.formats.tfrecord.index import FORMAT_VERSION, Index
from fastread.formats.unpack import unpack_stream
from fastread.runtime.progress import Advance, track
from fastread.runtime.resources import allowed_cpus
from fastread.runtime.threads import parallel_map
from fastread.store.blob import Blob
from fastread.store.cache_folder import cached
from fastread.store.paths import blob_at, map_blobs

# Enough for a gzip header with a long file name, and for deflate's first code tables.
_HEAD_BYTES = 4096
# Scans also wait for the storage, so a small machine gets more threads than it has CPUs.
_FEWEST_SCAN_THREADS, _REMOTE_SCAN_THREADS = 4, 16


@dataclass(frozen=True)
class Origin:
    """The user's file, for messages about the records that are read from it or from its copy."""

    path: str
    packed: bool

    def damage_at(self, offset: int, cause: str) -> CorruptDataError:
        if self.packed:
            cause += " (the offset is in the unpacked stream)"
        if offset == 0:
            cause += "; is it a TFRecord file?"
        return CorruptDataError(cause, self.path, offset=offset)

    def place(self, record: int, offset: int) -> str:
        """`record` counts the intact records."""
        unpacked = " once unpacked" if self.packed else ""
        return f"{self.path}, record {record} (byte offset {offset}{unpacked})"


@dataclass(frozen=True)
class Shard:
    origin: Origin
    #: The file that is read: the user's, or its unpacked copy.
    file: Blob
    index: Index

    def first_damage(self) -> CorruptDataError | None:
        """What the scan found, if anything."""
        if self.index.stream_damage:
            offset, cause = self.index.stream_damage
            return CorruptDataError(cause, self.origin.path, offset=offset)
        return self.origin.damage_at(*self.index.first_damage) if self.index.first_damage else None

    def place_of(self, record: int) -> str:
        return self.origin.place(record, self.index.frames[record, 0])


def open_shards(paths: Sequence[str], skip_corrupt: bool) -> list[Shard]:
    """Opens the shards in parallel. Without `skip_corrupt`, damage is a `CorruptDataError`."""
    blobs = map_blobs(blob_at, paths)
    with track("indexing TFRecord files", sum(b.size for b in blobs), unit="bytes") as advance:
        is_remote = any(blob.store.is_remote for blob in blobs)
        threads = max(allowed_cpus(), _REMOTE_SCAN_THREADS if is_remote else _FEWEST_SCAN_THREADS)
        return parallel_map(lambda blob: _open_shard(blob, skip_corrupt, advance), blobs, threads)


def _open_shard(blob: Blob, skip_corrupt: bool, advance: Advance) -> Shard:
    origin = Origin(blob.name, _is_packed(blob.read(0, _HEAD_BYTES)))

    reported = 0

    def reached(share: float) -> None:
        nonlocal reported
        advance(int(share * blob.size) - reported)
        reported = int(share * blob.size)

    def build(out: BinaryIO) -> None:
        plain, stream_damage = _unpack(blob, skip_corrupt) if origin.packed else (blob, None)
        index = Index.scan(plain, skip_corrupt, reached)
        # A strict scan ends at the damage, so what it found is no index.
        if index.first_damage and not skip_corrupt:
            raise origin.damage_at(*index.first_damage)
        replace(index, stream_damage=stream_damage).save(out)

    index = Index.load(cached("tfrecord-index", blob, f"version {FORMAT_VERSION}", build))
    reached(1)
    if origin.packed:
        blob = unpack_stream(blob, salvage=index.stream_damage is not None)
    shard = Shard(origin, blob, index)
    if not skip_corrupt and (damage := shard.first_damage()):
        raise damage
    return shard


def _unpack(blob: Blob, salvage: bool) -> tuple[Blob, tuple[int, str] | None]:
    """The unpacked copy and, if it was salvaged, where the stream broke off and why."""
    try:
        return unpack_stream(blob), None
    except CorruptDataError as error:
        if not salvage:
            raise
        return unpack_stream(blob, salvage=True), (error.offset or 0, error._cause)


def _is_packed(head: bytes) -> bool:
    # A record's length can look like either magic number, so its checksum is asked first.
    if _records.starts_with_header(head):
        return False
    return head.startswith(GZIP) or inflated(head, _records.FRAMING_BYTES) is not None
