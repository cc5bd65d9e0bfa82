"""Opens shards: recognises compression, unpacks, and finds or makes the index."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from fastread import _records
from fastread._errors import CorruptDataError
from fastread.formats.indexing import Fields, Reached, cached_index, index_shards
from fastread.formats.signatures import GZIP, inflated
from fastread.formats.unpack import unpack_stream
from fastread.readers.batch import Indices
from fastread.runtime.resources import allowed_cpus
from fastread.runtime.threads import check_cancelled
from fastread.store.blob import Blob
from fastread.store.paths import blob_at, map_blobs

_FORMAT_VERSION = 3
# Enough for a gzip header with a long file name, and for deflate's first code tables.
_HEAD_BYTES = 4096
# Large enough for full readahead, and small enough to stay in the CPU's cache for the checksums.
_WINDOW_BYTES = 4 << 20

Kind = Literal["bytes", "float32", "int64"]


class SeenFeature(NamedTuple):
    """One feature over all the records of a shard; survey.h explains the fields."""

    name: str
    is_list: bool
    kind: Kind | None
    first_record: int
    other_kind: Kind | None
    other_record: int
    records: int
    min_count: int
    max_count: int


@dataclass(frozen=True)
class Index:
    #: The start and the size of each intact record, framing included.
    frames: Indices
    features: list[SeenFeature]
    #: Whether no record has feature lists, or any other field that an Example lacks.
    only_examples: bool
    #: The number of a record that rules out inferring columns, and the cause.
    survey_failure: tuple[int, str] | None
    damaged_records: int
    #: Its byte offset and its cause.
    first_damage: tuple[int, str] | None
    #: Where the compressed stream broke off and why, if only its beginning could be scanned.
    stream_damage: tuple[int, str] | None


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
    open_shard = partial(_open_shard, skip_corrupt)
    return index_shards("TFRecord", map_blobs(blob_at, paths), open_shard, allowed_cpus())


def _open_shard(skip_corrupt: bool, blob: Blob, reached: Reached) -> Shard:
    origin = Origin(blob.name, _is_packed(blob.read(0, _HEAD_BYTES)))

    def scan_plain() -> Fields:
        plain, stream_damage = _unpack(blob, skip_corrupt) if origin.packed else (blob, None)
        fields = scan(plain, skip_corrupt, reached)
        # A strict scan ends at the damage, so what it found is no index.
        if fields["first_damage"] and not skip_corrupt:
            raise origin.damage_at(*fields["first_damage"])
        return dict(fields, stream_damage=stream_damage)

    fields = cached_index("tfrecord", _FORMAT_VERSION, blob, scan_plain)
    frames = np.frombuffer(fields.pop("frames"), np.int64).reshape(-1, 2)
    index = Index(frames, list(map(SeenFeature._make, fields.pop("features"))), **fields)
    if origin.packed:
        blob = unpack_stream(blob, salvage=index.stream_damage is not None)
    shard = Shard(origin, blob, index)
    if not skip_corrupt and (damage := shard.first_damage()):
        raise damage
    return shard


def scan(blob: Blob, skip_corrupt: bool, reached: Reached) -> Fields:
    """Of a file that is not compressed."""

    def read(start: int, size: int) -> bytes:
        check_cancelled()
        reached(start / blob.size)
        file.seek(start)
        if len(window := file.read(size)) < size:
            raise OSError(f"{blob.name} changed while it was being read")
        return window

    with blob.open(sequential=True) as file:
        return _records.scan(read, blob.size, _WINDOW_BYTES, skip_corrupt)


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
