"""Whether HDF5 can be trusted to read an object's attributes.

The old file format has no checksums. There HDF5 crashes on some damaged types, allocates whatever
a damaged item claims, and loops for ever in a damaged heap. So those are checked here first.
"""

import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5t

from fastread.formats.hdf5.attributes import UNREADABLE
from fastread.formats.hdf5.layouts import REFERENCE
from fastread.formats.hdf5.library import address_in_file
from fastread.formats.hdf5.types import is_stored_as
from fastread.store.blob import Blob

_CHECKSUMMED = b"OHDR"
# An old object header: the size of its first block of messages. Each of those: its type and size.
_HEADER, _MESSAGE = struct.Struct("<8xI4x"), struct.Struct("<HH4x")
_ATTRIBUTE_MESSAGE, _CONTINUATION_MESSAGE = 0x0C, 0x10
# An attribute: its version, and the sizes of its name, type and shape. Then come its values.
_ATTRIBUTE = struct.Struct("<HHHH")
# A variable-length type: whether it is a sequence or a string, and the size of a reference.
_VARYING_TYPE = struct.Struct("<xB2xI")
# An object in the global heap: its number and size. A collection of them starts alike.
_HEAP_OBJECT = struct.Struct("<H6xQ")
# So that a damaged size does not have the whole file read.
_MOST_COLLECTION_BYTES = 64 << 20


def has_sound_attributes(handle: Any, blob: Blob) -> bool:
    """False also for those of a rare kind, which are not checked."""
    address = address_in_file(handle)
    start = _read(blob, address, _HEADER.size)
    if start.startswith(_CHECKSUMMED):
        return True
    heap = cache(partial(_object_sizes, blob))
    with UNREADABLE, suppress(struct.error, OverflowError):
        messages = _attribute_messages(blob, address + _HEADER.size, *_HEADER.unpack(start))
        return all(_is_sound(handle, message, heap) for message in messages)
    return False


def _attribute_messages(blob: Blob, address: int, size: int) -> Iterator[bytes]:
    """HDF5 has opened the object, so the chain of its blocks ends."""
    blocks = [(address, size)]
    for block in blocks:
        data, at = _read(blob, *block), 0
        while at < len(data):
            kind, size = _MESSAGE.unpack_from(data, at)
            at += _MESSAGE.size + size
            if kind == _CONTINUATION_MESSAGE:
                blocks.append(struct.unpack_from("<QQ", data, at - size))
            elif kind == _ATTRIBUTE_MESSAGE:
                yield data[at - size : at]


def _is_sound(handle: Any, message: bytes, heap: Callable[[int], dict[int, int]]) -> bool:
    version, *sizes = _ATTRIBUTE.unpack_from(message)
    if version == 1:
        name_at, sizes = _ATTRIBUTE.size, list(map(_padded, sizes))
    else:  # version 3, for a name that is not ASCII, has its encoding and no padding
        name_at = _ATTRIBUTE.size + (version == 3)
    attribute = h5a.open(handle, message[name_at:].partition(b"\0")[0])
    file_type = attribute.get_type()
    if (item := h5py.check_vlen_dtype(dtype := file_type.dtype)) is None:
        return _is_plain(file_type, dtype)

    item = np.dtype(np.uint8 if item in (str, bytes) else item)
    flags, reference_bytes = _VARYING_TYPE.unpack_from(message, name_at + sizes[0])
    is_known = flags & 0x0F in (0, 1) and reference_bytes == REFERENCE.itemsize
    if not (is_known and _is_plain(file_type.get_super(), item)):
        return False
    count = attribute.get_space().get_simple_extent_npoints()
    references = np.frombuffer(message, REFERENCE, count, name_at + sum(sizes)).tolist()
    return all(
        not collection or heap(collection).get(number) == length * item.itemsize
        for length, collection, number in references
    )


def _is_plain(file_type: h5t.TypeID, dtype: np.dtype[Any]) -> bool:
    """Whether reading it takes neither the heap nor a conversion of numbers."""
    if dtype.kind == "S":
        return True
    return not _varies(dtype) and is_stored_as(file_type, dtype)


def _varies(dtype: np.dtype[Any]) -> bool:
    fields = (dtype.base[name] for name in dtype.base.names or ())
    return h5py.check_vlen_dtype(dtype.base) is not None or any(map(_varies, fields))


def _object_sizes(blob: Blob, address: int) -> dict[int, int]:
    """Those in a collection of the global heap, by their numbers. Empty if it is damaged."""
    _, size = _HEAP_OBJECT.unpack(_read(blob, address, _HEAP_OBJECT.size))
    if size > _MOST_COLLECTION_BYTES:
        return {}
    data, at, sizes = _read(blob, address, size), _HEAP_OBJECT.size, dict[int, int]()
    while at + _HEAP_OBJECT.size <= size:
        number, length = _HEAP_OBJECT.unpack_from(data, at)
        if not number:  # the free space, which comes last
            return sizes if at + length == size else {}
        sizes[number] = length
        at += _HEAP_OBJECT.size + _padded(length)
    return sizes if at <= size else {}


def _read(blob: Blob, address: int, size: int) -> bytes:
    """Addresses count from the superblock, which follows any user block."""
    return blob.read(blob.header_offset + address, size)


def _padded(size: int) -> int:
    return -(-size // 8) * 8
