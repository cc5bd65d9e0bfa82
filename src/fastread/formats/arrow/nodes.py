"""A column as the core takes it: see csrc/engine/arrow_column.h."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from fastread.formats.arrow.shard import Batches, Field, Shard, is_view
from fastread.formats.tables.shards import Names
from fastread.readers.batch import Indices
from fastread.readers.boxes import offsets_of, rows_in

BUFFER = np.dtype([(name, "i8") for name in ("offset", "size", "blob", "codec")])
ARRAY = np.dtype([("length", "i8"), ("children", "i8", 2), ("validity", BUFFER), ("data", BUFFER)])

#: How many times its stored size a buffer can hold, by its codec.
_MOST_EXPANSION = np.array([1, 255, 32 << 10])


class Encoding(IntEnum):
    NULL = 0
    BITS = 1
    FIXED = 2
    OFFSETS = 3
    GROUPS = 4
    DICTIONARY = 5
    VIEWS = 6


class Node(NamedTuple):
    encoding: Encoding
    width: int
    arrays: NDArray[np.void]
    children: list[int]


class Placed(NamedTuple):
    """A field in one shard, with the batches that hold it."""

    shard: Shard
    batches: Batches
    field: Field

    @classmethod
    def lineage(cls, shard: Shard, names: Names) -> list["Placed"]:
        """The structs above a column, and then the column. It ends early at one of type null."""
        lineage = [cls(shard, shard.batches, shard.fields[shard.schema.get_field_index(names[0])])]
        for name in names[1:]:
            if types.is_struct(type := lineage[-1].field.type):
                lineage.append(lineage[-1].children()[type.get_field_index(name)])
        return lineage

    def children(self) -> list["Placed"]:
        dictionary = self.field.dictionary
        batches = self.batches if dictionary is None else dictionary.batches
        return [Placed(self.shard, batches, child) for child in self.field.children]

    def descendants(self) -> list["Placed"]:
        return [each for child in self.children() for each in (child, *child.descendants())]

    def has_nulls(self) -> bool:
        lengths, null_counts = self.batches.nodes[:, self.field.node].T
        if self.field.dictionary is not None and self.children()[0].has_nulls():
            return True
        return bool((lengths if types.is_null(self.field.type) else null_counts).any())


def why_not_native(column: Placed) -> str | None:
    if not column.shard.is_little_endian:
        return "only pyarrow reads big-endian Arrow"
    for each in column, *column.descendants():
        is_nested_dictionary = (
            each.field.dictionary is not None and each.batches is not column.batches
        )
        if is_nested_dictionary or _encoding_of(each.field.type) is None:
            return f"only pyarrow decodes {each.field.type}"
    return None


def nodes_of(lineages: Sequence[list[Placed]]) -> list[Node]:
    """For a lineage of the same types in each shard. Children come before their parent."""
    nodes: list[Node] = []
    *structs, column = zip(*lineages, strict=True)
    _add(nodes, column)
    for struct in reversed(structs):
        nodes.append(Node(Encoding.GROUPS, 1, _arrays(struct, Encoding.GROUPS), [len(nodes) - 1]))
    # A writer may leave a column longer than its batch.
    nodes[-1].arrays["length"] = np.concatenate([each[0].batches.lengths for each in lineages])
    return nodes


def _add(nodes: list[Node], in_shards: Sequence[Placed]) -> int:
    type = in_shards[0].field.type
    encoding, width = _encoding_of(type) or (Encoding.NULL, 0)
    arrays = _arrays(in_shards, encoding)
    children = [_add(nodes, each) for each in zip(*map(Placed.children, in_shards), strict=True)]
    if encoding == Encoding.DICTIONARY:
        first, spans = 0, []
        for each in in_shards:
            dictionary = each.field.dictionary
            assert dictionary is not None
            spans.append(first + dictionary.spans)
            first += len(dictionary.batches.lengths)
        arrays["children"] = np.concatenate(spans)
    elif encoding in (Encoding.OFFSETS, Encoding.VIEWS) and not children:
        nodes.append(Node(Encoding.FIXED, 1, _strings(in_shards, arrays), []))
        children = [len(nodes) - 1]
    nodes.append(Node(encoding, width, arrays, children))
    return len(nodes) - 1


def _encoding_of(type: pa.DataType) -> tuple[Encoding, int] | None:
    if types.is_null(type):
        return Encoding.NULL, 0
    if types.is_boolean(type):
        return Encoding.BITS, 0
    if types.is_dictionary(type):
        return Encoding.DICTIONARY, type.index_type.byte_width
    if is_view(type):
        return Encoding.VIEWS, 16
    if type in (pa.string(), pa.binary()) or types.is_list(type) or types.is_map(type):
        return Encoding.OFFSETS, 4
    if type in (pa.large_string(), pa.large_binary()) or types.is_large_list(type):
        return Encoding.OFFSETS, 8
    if types.is_struct(type) or types.is_fixed_size_list(type):
        return Encoding.GROUPS, getattr(type, "list_size", 1)
    return None if types.is_nested(type) or type.num_fields else (Encoding.FIXED, type.byte_width)


def _arrays(in_shards: Sequence[Placed], encoding: Encoding) -> NDArray[np.void]:
    pieces = []
    for blob, (shard, batches, field) in enumerate(in_shards):
        arrays = np.zeros(len(batches.lengths), ARRAY)
        arrays["length"], null_counts = batches.nodes[:, field.node].T
        firsts = batches.first_buffers(field)
        if encoding != Encoding.NULL:
            _describe(arrays["validity"], shard, batches.buffers[firsts])
            arrays["validity"]["size"] *= null_counts > 0
        if encoding not in (Encoding.NULL, Encoding.GROUPS):
            _describe(arrays["data"], shard, batches.buffers[firsts + 1])
        for buffer in "validity", "data":
            arrays[buffer]["blob"], arrays[buffer]["codec"] = blob, batches.codecs
        pieces.append(arrays)
    return np.concatenate(pieces)


def _strings(in_shards: Sequence[Placed], owners: NDArray[np.void]) -> NDArray[np.void]:
    """The bytes of strings, as arrays of a child. Tells each of `owners` which are its own."""
    pieces, counts = [], []
    for blob, (shard, batches, field) in enumerate(in_shards):
        count = np.ones_like(batches.lengths)
        if is_view(field.type):
            count = batches.variadic[:, field.earlier_views]
        arrays = np.zeros(count.sum(), ARRAY)
        data = arrays["data"]
        _describe(data, shard, batches.buffers[rows_in(batches.first_buffers(field) + 2, count)])
        data["blob"], data["codec"] = blob, batches.codecs.repeat(count)
        arrays["length"] = data["size"] * _MOST_EXPANSION[data["codec"]]
        pieces.append(arrays)
        counts.append(count)
    bounds = offsets_of(np.concatenate(counts))
    owners["children"] = np.column_stack([bounds[:-1], bounds[1:]])
    return np.concatenate(pieces)


def _describe(out: NDArray[np.void], shard: Shard, buffers: Indices) -> None:
    out["offset"], out["size"] = shard.blob.start + buffers[:, 0], buffers[:, 1]
