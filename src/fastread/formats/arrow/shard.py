"""One file or stream: its schema, where each field's buffers are, and pyarrow's reader of it."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from fastread._errors import CorruptDataError
from fastread.formats.arrow.flatbuffer import FlatTable
from fastread.formats.arrow.messages import (
    DICTIONARY_BATCH,
    RECORD_BATCH,
    SCHEMA,
    V5,
    Message,
    messages_of,
)
from fastread.formats.tables.convert import field_at
from fastread.formats.tables.kinds import storage_type
from fastread.formats.tables.shards import Names
from fastread.readers.batch import Indices
from fastread.readers.boxes import offsets_of
from fastread.store.blob import Blob

#: By the core's numbers for them.
CODECS = "", "lz4", "zstd"

_MOST_ITEMS = 1 << 48  # so that no sum overflows


class Field(NamedTuple):
    """A field's place in a batch, which lists nodes and buffers depth first."""

    type: pa.DataType
    node: int
    #: Its first, leaving out those that the earlier views have, whose number varies.
    buffer: int
    earlier_views: int
    children: list["Field"]
    #: If it has one, its one child is in the dictionary's batches.
    dictionary: "Dictionary | None" = None


@dataclass
class _Counts:
    nodes: int = 0
    buffers: int = 0
    views: int = 0


class Batches:
    """The record batches, or those of one dictionary, as arrays with a row for each."""

    def __init__(self, messages: list[Message], headers: list[FlatTable], counts: _Counts) -> None:
        self.messages = messages
        self.lengths = np.array([header.number(0, "q") for header in headers], np.int64)
        #: The length and the null count of each node.
        self.nodes = _rows([header.structs(1, 16) for header in headers], counts.nodes, 2)
        #: How many more buffers each view has.
        self.variadic = _rows([header.structs(4, 8) for header in headers], counts.views)
        self.codecs = np.array(list(map(_codec, messages, headers)), int)

        buffers = [header.structs(2, 16) for header in headers]
        per_batch = np.array([len(each) // 16 for each in buffers], np.int64)
        self._firsts = offsets_of(per_batch)[:-1]
        #: The offset in the blob, and the size, of every buffer of every batch.
        self.buffers = np.frombuffer(bytearray().join(buffers), np.int64).reshape(-1, 2)
        bodies = np.array([(each.body, each.body_size) for each in messages], np.int64)
        starts, sizes = bodies.reshape(-1, 2).repeat(per_batch, axis=0).T
        numbers = self.lengths, self.nodes, self.variadic, self.buffers
        if (
            any(((each < 0) | (each > _MOST_ITEMS)).any() for each in numbers)
            or (per_batch != counts.buffers + self.variadic.sum(axis=1)).any()
            or (self.buffers.sum(axis=1) > sizes).any()
        ):
            raise struct.error("a batch does not fit its schema or its body")
        self.buffers[:, 0] += starts

    def first_buffers(self, field: Field) -> Indices:
        earlier: Indices = self.variadic[:, : field.earlier_views].sum(axis=1)
        return self._firsts + field.buffer + earlier


class Dictionary(NamedTuple):
    batches: Batches
    #: For each record batch, the first and the end of those that it uses: one, and its deltas.
    spans: Indices


class Shard:
    """It holds nothing open."""

    def __init__(self, blob: Blob) -> None:
        self.blob = blob
        try:
            first, *later = messages_of(blob)
            if first.kind != SCHEMA:
                raise struct.error("it does not start with a schema")
            if any(message.kind not in (DICTIONARY_BATCH, RECORD_BATCH) for message in later):
                raise struct.error("a message is neither a record batch nor a dictionary")
            self._schema_message = first
            #: Otherwise it is a stream. A file's schema comes from its footer.
            self._is_file = not first.metadata
            self.is_little_endian = first.header.number(0, "H") == 0
            self.schema = self._read_schema()
            self._later = later
            #: By their ids. Fields may share one.
            self._dictionaries: dict[int, Dictionary] = {}
            counts = _Counts()
            self.fields = self._place(list(self.schema), first.header.tables(1), counts)
            records = [message for message in later if message.kind == RECORD_BATCH]
            self.batches = Batches(records, [message.header for message in records], counts)
            column_lengths = self.batches.nodes[:, [field.node for field in self.fields], 0]
            if (self.batches.lengths > column_lengths.T).any():
                raise struct.error("a column is shorter than its batch")
        except (struct.error, pa.ArrowException, UnicodeDecodeError, OSError) as error:
            if _is_from_store(error):
                raise
            raise CorruptDataError(f"its metadata is damaged ({error})", blob.name) from None

    def read_batch(self, number: int, names: Names) -> pa.ChunkedArray:
        """A column of a record batch, through pyarrow."""
        name = names[0]
        options = pa.ipc.IpcReadOptions(included_fields=[self.schema.get_field_index(name)])
        try:
            if self._is_file:
                with self.blob.open() as file:
                    batch = pa.ipc.open_file(file, options=options).get_batch(number)
            else:
                stream = pa.ipc.open_stream(self._stream_of(number), options=options)
                batch = stream.read_next_batch()
            batch.validate(full=True)
        except (pa.ArrowException, OSError) as error:
            if _is_from_store(error):
                raise
            raise CorruptDataError(str(error), self.blob.name, name) from None
        finally:
            if not self.blob.is_unchanged():
                raise self.blob.changed(name)
        return field_at(pa.chunked_array(batch.columns), names[1:])

    def _stream_of(self, number: int) -> bytes:
        """A stream of just one record batch, with the dictionaries that hold at that point."""
        needed = [self._schema_message, self.batches.messages[number]]
        for dictionary in self._dictionaries.values():
            needed += dictionary.batches.messages[slice(*dictionary.spans[number])]
        ranges = sorted((message.offset, message.end - message.offset) for message in needed)
        return b"".join(self.blob.read_ranges(ranges))

    def _read_schema(self) -> pa.Schema:
        if not self._is_file:
            return pa.ipc.read_schema(pa.py_buffer(self._schema_message.metadata))
        with self.blob.open() as file:
            return pa.ipc.open_file(file).schema

    def _place(
        self, fields: list[pa.Field], stored: list[FlatTable], counts: _Counts
    ) -> list[Field]:
        if len([field.name for field in fields]) != len(stored):  # which decodes the names
            raise struct.error("a field has the wrong number of children")
        return [self._field(f.type, each, counts) for f, each in zip(fields, stored, strict=True)]

    def _field(self, type: pa.DataType, stored: FlatTable, counts: _Counts) -> Field:
        type = storage_type(type)
        field = Field(type, counts.nodes, counts.buffers, counts.views, [])
        counts.nodes += 1
        counts.buffers += _buffer_count(type, self._schema_message.version)
        counts.views += is_view(type)
        if types.is_dictionary(type) and (encoding := stored.table(4)):
            id, own = encoding.number(0, "q"), _Counts()
            values = self._field(type.value_type, stored, own)
            self._dictionaries[id] = self._dictionary(id, own)
            return field._replace(children=[values], dictionary=self._dictionaries[id])
        inner = [type.field(place) for place in range(type.num_fields)]
        return field._replace(children=self._place(inner, stored.tables(5), counts))

    def _dictionary(self, id: int, counts: _Counts) -> Dictionary:
        own: list[Message] = []
        headers, spans, first = [], [], 0
        for message in self._later:
            if message.kind == RECORD_BATCH:
                spans.append((first, len(own)))
            elif message.header.number(0, "q") == id:
                if (header := message.header.table(1)) is None:
                    raise struct.error("a dictionary has no values")
                is_delta = message.header.number(2, "B")
                first = first if is_delta else len(own)
                own.append(message)
                headers.append(header)
        if first and self._is_file:  # whose footer does not say from which batch on
            raise struct.error("it replaces a dictionary, which only a stream may do")
        batches = Batches(own, headers, counts)
        return Dictionary(batches, np.array(spans, np.int64).reshape(-1, 2))


def _is_from_store(error: Exception) -> bool:
    """pyarrow reports some damage as a bare `OSError`."""
    return isinstance(error, OSError) and (type(error) is not OSError or bool(error.errno))


def is_view(type: pa.DataType) -> bool:
    return type in (pa.string_view(), pa.binary_view())


def _codec(message: Message, batch: FlatTable) -> int:
    """Its place in `CODECS`."""
    codec = 0
    if compression := batch.table(3):
        is_by_buffer = compression.number(1, "B") == 0
        codec = compression.number(0, "B") + 1 if is_by_buffer else len(CODECS)
    elif message.version < V5:  # Arrow 0.17 put it here, and compressed Feather files by default
        name = message.custom_metadata.get(b"ARROW:experimental_compression", b"").decode().lower()
        codec = CODECS.index(name) if name in CODECS else len(CODECS)
    if codec >= len(CODECS):
        raise struct.error("a batch is compressed in an unknown way")
    return codec


def _buffer_count(type: pa.DataType, version: int) -> int:
    if types.is_null(type) or types.is_run_end_encoded(type):
        return 0
    if types.is_union(type):
        return (2 if type.mode == "dense" else 1) + (version < V5)  # for nulls
    return 2 if is_view(type) else int(type.num_buffers)


def _rows(vectors: Sequence[bytes], *shape: int) -> NDArray[np.int64]:
    if set(map(len, vectors)) - {8 * math.prod(shape)}:
        raise struct.error("a batch does not fit its schema")
    return np.frombuffer(b"".join(vectors), np.int64).reshape(len(vectors), *shape)
