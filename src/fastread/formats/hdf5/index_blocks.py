"""Which blocks of a chunk index a block points to, so that they can be fetched together.

HDF5 reads an index one block after another, and each is a request. What is parsed here only says
what to fetch ahead: a wrong guess costs time, and HDF5 still reads the index itself. So only the
usual sizes are known: addresses of 8 bytes, and the library's own parameters for each structure.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_ADDRESS = struct.Struct("<Q")
_CHECKSUM_BYTES = 4
# A version 1 B-tree's node: its type, level and number of children; keys and children alternate.
_NODE, _CHUNK_NODE, _MOST_CHILDREN = struct.Struct("<4xBBH16x"), 1, 64
# A version 2 B-tree's header: the sizes of a node and a record, the depth, the root, its records.
_TREE = struct.Struct("<6xIHH2xQH")
_TREE_NODE_PREFIX_BYTES = 6
# A fixed array's header: the size of an entry, log2 of those in a page, their number, and where.
_FIXED_ARRAY = struct.Struct("<6xBBQQ")
# An extensible array's header: the size of an entry, and where its index block is.
_EXTENSIBLE_ARRAY = struct.Struct("<6xB53xQ")
_INDEX_BLOCK_ENTRIES, _FIRST_BLOCK_ENTRIES, _PAGE_ENTRIES = 4, 16, 1024
# Data blocks grow by levels. The index block points to those of the first four levels, and to a
# secondary block for each of the others.
_DIRECT_LEVELS, _SECONDARY_LEVELS = (0, 1, 2, 2, 3, 3), range(4, 29)
_BLOCK_PREFIX_BYTES = 14
_BLOCK_OFFSET_BYTES = 4


class Block(NamedTuple):
    address: int
    size: int
    #: Of an extensible array's entry, or a version 2 B-tree's record.
    entry_bytes: int = 0
    level: int = 0
    records: int = 0


def children_of(block: Block, data: bytes) -> list[Block]:
    """None if `data`, which is the block's, is no such block or is damaged."""
    parse = _PARSERS.get(data[:4])
    with suppress(struct.error, ZeroDivisionError):
        return list(parse(block, data)) if parse else []
    return []


def _of_node(block: Block, data: bytes) -> Iterator[Block]:
    kind, level, count = _NODE.unpack_from(data)
    step = (len(data) - _NODE.size + _ADDRESS.size) // (_MOST_CHILDREN + 1)
    for child in range(count if kind == _CHUNK_NODE and level else 0):
        yield Block(_address(data, _NODE.size + (child + 1) * step - _ADDRESS.size), len(data))


def _of_tree(block: Block, data: bytes) -> Iterator[Block]:
    node_bytes, record_bytes, depth, root, records = _TREE.unpack_from(data)
    yield Block(root, node_bytes, record_bytes, depth, records)


def _of_tree_node(block: Block, data: bytes) -> Iterator[Block]:
    """A pointer has the child's number of records and, higher up, that of all below it."""
    room = len(data) - _TREE_NODE_PREFIX_BYTES - _CHECKSUM_BYTES
    most = room // block.entry_bytes
    count_bytes = _bytes_for(most)
    step = _ADDRESS.size + count_bytes
    for _ in range(block.level - 1):
        records = (room - step) // (block.entry_bytes + step)
        most = (records + 1) * most + records
        step = _ADDRESS.size + count_bytes + _bytes_for(most)
    for child in range(block.records + 1):
        at = _TREE_NODE_PREFIX_BYTES + block.records * block.entry_bytes + child * step
        count = int.from_bytes(data[at + _ADDRESS.size :][:count_bytes], "little")
        yield block._replace(address=_address(data, at), level=block.level - 1, records=count)


def _of_fixed_array(block: Block, data: bytes) -> Iterator[Block]:
    entry_bytes, page_bits, entries, address = _FIXED_ARRAY.unpack_from(data)
    yield Block(address, _paged_bytes(entries, entry_bytes, 1 << page_bits))


def _of_extensible_array(block: Block, data: bytes) -> Iterator[Block]:
    entry_bytes, address = _EXTENSIBLE_ARRAY.unpack_from(data)
    pointers = len(_DIRECT_LEVELS) + len(_SECONDARY_LEVELS)
    size = _INDEX_BLOCK_ENTRIES * entry_bytes + pointers * _ADDRESS.size
    yield Block(address, _BLOCK_PREFIX_BYTES + size + _CHECKSUM_BYTES, entry_bytes)


def _of_index_block(block: Block, data: bytes) -> Iterator[Block]:
    addresses = _last_addresses(data, len(_DIRECT_LEVELS) + len(_SECONDARY_LEVELS))
    for level, address in zip(_DIRECT_LEVELS, addresses, strict=False):
        yield _data_block(address, block.entry_bytes, level)
    for level, address in zip(_SECONDARY_LEVELS, addresses[len(_DIRECT_LEVELS) :], strict=True):
        pages = _entries_at(level) // _PAGE_ENTRIES
        bitmap_bytes = -(-pages // 8) if pages > 1 else 0
        size = _BLOCK_OFFSET_BYTES + _blocks_at(level) * (bitmap_bytes + _ADDRESS.size)
        yield Block(address, _BLOCK_PREFIX_BYTES + size + _CHECKSUM_BYTES, block.entry_bytes, level)


def _of_secondary_block(block: Block, data: bytes) -> Iterator[Block]:
    for address in _last_addresses(data, _blocks_at(block.level)):
        yield _data_block(address, block.entry_bytes, block.level)


def _data_block(address: int, entry_bytes: int, level: int) -> Block:
    return Block(address, _paged_bytes(_entries_at(level), entry_bytes, _PAGE_ENTRIES))


def _entries_at(level: int) -> int:
    return _FIRST_BLOCK_ENTRIES << (level + 1) // 2


def _blocks_at(level: int) -> int:
    return 1 << level // 2


def _paged_bytes(entries: int, entry_bytes: int, page_entries: int) -> int:
    """At least an array's data block, each of whose pages has a checksum and a bit."""
    overhead = (entries // page_entries + 2) * (_CHECKSUM_BYTES + 1)
    return _BLOCK_PREFIX_BYTES + _BLOCK_OFFSET_BYTES + entries * entry_bytes + overhead


def _last_addresses(data: bytes, count: int) -> tuple[int, ...]:
    return struct.unpack_from(f"<{count}Q", data, -_CHECKSUM_BYTES - count * _ADDRESS.size)


def _address(data: bytes, at: int) -> int:
    return int(_ADDRESS.unpack_from(data, at)[0])


def _bytes_for(count: int) -> int:
    return -(-count.bit_length() // 8)


_PARSERS = {
    b"TREE": _of_node,
    b"BTHD": _of_tree,
    b"BTIN": _of_tree_node,
    b"FAHD": _of_fixed_array,
    b"EAHD": _of_extensible_array,
    b"EAIB": _of_index_block,
    b"EASB": _of_secondary_block,
}
