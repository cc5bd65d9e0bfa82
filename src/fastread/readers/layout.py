"""Where an array lies in a file: all that a format has to tell the core."""

import math
import os
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastread.readers.batch import Shape

#: One written chunk. `number` is its place in the chunk grid, in C order, and bit i of `skipped`
#: says that filter i was not applied to it. `size` matters only where there are filters.
CHUNK = np.dtype([("number", "u8"), ("offset", "u8"), ("size", "u4"), ("skipped", "u4")])

#: The largest array: the core counts bytes in 63 bits.
MAX_ARRAY_BYTES = 2**62

# Near enough to the header to cost no further read, and at odd places, to miss borders of zeros.
_SAMPLE_PLACES = 0, 151, 409, 1103, 2999, 8111, 22051
_SAMPLE_BYTES = 48


@dataclass(frozen=True)
class FileVersion:
    """A file as it was when its layout was read. The core refuses to read any other version.

    The one exception is a file that has only been cut short, whose remaining rows stay readable.
    It is told from a smaller rewritten file by its `header` and `samples`, which must be unchanged.
    """

    path: str
    device: int
    inode: int
    size: int
    mtime_ns: int
    header_offset: int
    header: bytes
    #: Offsets and bytes from after the header, for formats whose header says too little.
    samples: tuple[tuple[int, bytes], ...]

    @classmethod
    def of(cls, path: str, descriptor: int, header_offset: int = 0, header_size: int = 256) -> Self:
        """The version of `path` that is open as `descriptor`.

        The header should be bytes that change with the layout, such as HDF5's superblock.
        """
        status = os.fstat(descriptor)
        identity = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
        start = os.pread(
            descriptor, header_size + _SAMPLE_PLACES[-1] + _SAMPLE_BYTES, header_offset
        )
        header, rest = start[:header_size], start[header_size:]
        samples = tuple(
            (header_offset + header_size + place, rest[place : place + _SAMPLE_BYTES])
            for place in _SAMPLE_PLACES
            if place < len(rest)
        )
        return cls(path, *identity, header_offset, header, samples)


class Filter(NamedTuple):
    """An HDF5 filter: its registered id and its parameters."""

    id: int
    parameters: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Layout:
    """One C-ordered array in one file."""

    file: FileVersion
    #: The array's name in the file, for messages. Empty where the format has no names.
    name: str
    shape: Shape
    dtype: np.dtype[Any]
    #: The written chunks, as `CHUNK` records in ascending order of number.
    table: NDArray[np.void]
    #: None for a contiguous array, which is one chunk.
    chunks: Shape | None = None
    #: In the order in which they were applied.
    filters: tuple[Filter, ...] = ()
    #: The bytes of one or more items, repeated wherever no chunk was written. Empty means zeros.
    fill: bytes = b""

    @classmethod
    def contiguous(
        cls, file: FileVersion, name: str, shape: Shape, dtype: np.dtype[Any], offset: int
    ) -> Self:
        return cls(file, name, shape, dtype, np.array([(0, offset, 0, 0)], CHUNK))


def is_too_large(shape: Shape, dtype: np.dtype[Any]) -> bool:
    """An empty array can be too: its other axes must still have strides."""
    return math.prod(filter(None, shape)) * max(1, dtype.itemsize) > MAX_ARRAY_BYTES
