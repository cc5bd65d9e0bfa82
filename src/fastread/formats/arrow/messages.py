"""Finds the messages of a file or a stream, and reads none of their bodies."""

import contextlib
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from fastread._errors import CorruptDataError
from fastread.formats.arrow.flatbuffer import FlatTable
from fastread.formats.signatures import ARROW_CONTINUATION, ARROW_FILE
from fastread.store import cache_folder
from fastread.store.blob import Blob

SCHEMA, DICTIONARY_BATCH, RECORD_BATCH = 1, 2, 3
V5 = 4  # as MetadataVersion numbers it

_PREFIX_BYTES = 8
_FOOTER_END = struct.Struct("<I6s")
#: A message's offset, the size of its metadata, and that of its body.
_BLOCK = struct.Struct("<QI4xQ")
_CACHED_MESSAGE = struct.Struct("<QI")
# Nearly always enough for a message's metadata, which then takes one read.
_METADATA_BYTES = 4096


class Message(NamedTuple):
    offset: int
    #: From `offset` to the body: the prefix, and the flatbuffer.
    metadata: bytes
    kind: int
    header: FlatTable
    body_size: int
    version: int
    custom_metadata: dict[bytes, bytes]

    @classmethod
    def parse(cls, offset: int, metadata: bytes) -> "Message":
        root = FlatTable(metadata[8 if metadata.startswith(ARROW_CONTINUATION) else 4 :])
        if (header := root.table(2)) is None:
            raise struct.error("a message has no header")
        kind, body_size, version = root.number(1, "B"), root.number(3, "Q"), root.number(0, "H")
        custom = {pair.structs(0, 1): pair.structs(1, 1) for pair in root.tables(4)}
        return cls(offset, metadata, kind, header, body_size, version, custom)

    @property
    def body(self) -> int:
        return self.offset + len(self.metadata)

    @property
    def end(self) -> int:
        return self.body + self.body_size


def messages_of(blob: Blob) -> list[Message]:
    """The schema, and then the batches, each after the dictionaries that it needs."""
    if blob.read(0, len(ARROW_FILE)) == ARROW_FILE:
        return _listed_in_footer(blob)
    if blob.profile.remote:
        with contextlib.suppress(PermissionError):  # of the cache folder, which only saves time
            return _walked_once(blob)
    return list(_walk(blob))


def _walked_once(blob: Blob) -> list[Message]:
    """Each message takes a round trip, so what they say is kept."""

    def build(out: BinaryIO) -> None:
        for message in _walk(blob):
            out.write(_CACHED_MESSAGE.pack(message.offset, len(message.metadata)))
            out.write(message.metadata)

    messages = []
    with cache_folder.cached("index", blob, "arrow 1", build).open("rb") as index:
        while entry := index.read(_CACHED_MESSAGE.size):
            offset, size = _CACHED_MESSAGE.unpack(entry)
            messages.append(Message.parse(offset, index.read(size)))
    return messages


def _listed_in_footer(blob: Blob) -> list[Message]:
    end = max(0, blob.size - _FOOTER_END.size)
    size, magic = _FOOTER_END.unpack(blob.read(end, _FOOTER_END.size))
    if magic != ARROW_FILE or size > end:
        cause = "it has no footer: the file is cut short, or its writer was not closed"
        raise CorruptDataError(cause, blob.name, offset=end)
    footer = FlatTable(blob.read(end - size, size))
    blocks = _BLOCK.iter_unpack(footer.structs(2, _BLOCK.size) + footer.structs(3, _BLOCK.size))
    ranges = [(offset, size) for offset, size, _ in blocks]
    if any(offset + size > end for offset, size in ranges):
        raise struct.error("the footer lists a message beyond it")
    if (schema := footer.table(1)) is None:
        raise struct.error("the footer has no schema")
    each = zip(ranges, blob.read_ranges(ranges), strict=True)
    batches = [_within(blob, Message.parse(offset, metadata)) for (offset, _), metadata in each]
    return [Message(0, b"", SCHEMA, schema, 0, footer.number(0, "H"), {}), *batches]


def _walk(blob: Blob) -> Iterator[Message]:
    """A stream has no footer, and may end after any message."""
    offset = 0
    while start := blob.read(offset, _METADATA_BYTES):
        if len(start) < _PREFIX_BYTES:
            raise _cut_short(blob, offset)
        if not start.startswith(ARROW_CONTINUATION):
            raise CorruptDataError("no message starts here", blob.name, offset=offset)
        size = _PREFIX_BYTES + int.from_bytes(start[4:_PREFIX_BYTES], "little")
        if size == _PREFIX_BYTES:
            if start[size:].startswith(ARROW_CONTINUATION):
                raise _another_stream(blob, offset + size)
            return
        if offset + size > blob.size:
            raise _cut_short(blob, offset)
        metadata = start[:size] if size <= len(start) else blob.read(offset, size)
        message = _within(blob, Message.parse(offset, metadata))
        if offset and message.kind == SCHEMA:  # the first was not closed
            raise _another_stream(blob, offset)
        yield message
        offset = message.end


def _within(blob: Blob, message: Message) -> Message:
    if message.end > blob.size:
        raise _cut_short(blob, message.offset)
    return message


def _another_stream(blob: Blob, offset: int) -> ValueError:
    return ValueError(
        f"{blob.name} holds another stream after byte {offset}; write each to a file of its own"
    )


def _cut_short(blob: Blob, offset: int) -> CorruptDataError:
    cause = "a message runs past the end of the file, which is truncated or damaged"
    return CorruptDataError(cause, blob.name, offset=offset)
