"""Where an array lies in a file: all that a format has to tell the core."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastread.readers.batch import Shape
from fastread.store.blob import Blob

#: One written chunk. `number` is its place in the chunk grid, in C order, and bit i of `skipped`
#: says that codec i was not applied to it. `size` matters only where there are codecs.
CHUNK = np.dtype([("number", "u8"), ("offset", "u8"), ("size", "u4"), ("skipped", "u4")])

#: The largest array: the core counts bytes in 63 bits.
MAX_ARRAY_BYTES = 2**62


class Codec(NamedTuple):
    """A codec, by its name in `csrc/codec/chain.cpp`. Only shuffles have options."""

    name: str
    element_bytes: int = 0
    block_elements: int = 0


@dataclass(frozen=True, eq=False)
class Layout:
    """One C-ordered array in one file."""

    file: Blob
    #: The array's name in the file, for messages. Empty where the format has no names.
    name: str
    shape: Shape
    dtype: np.dtype[Any]
    #: The written chunks, as `CHUNK` records in ascending order of number.
    table: NDArray[np.void]
    #: None for a contiguous array, which is one chunk.
    chunks: Shape | None = None
    #: In the order in which they were applied.
    codecs: tuple[Codec, ...] = ()
    #: The bytes of one or more items, repeated wherever no chunk was written. Empty means zeros.
    fill: bytes = b""

    @classmethod
    def contiguous(
        cls, file: Blob, name: str, shape: Shape, dtype: np.dtype[Any], offset: int
    ) -> Self:
        return cls(file, name, shape, dtype, np.array([(0, offset, 0, 0)], CHUNK))

    def core_table(self) -> NDArray[np.void]:
        """`table`, with its offsets counted from the start of the blob's `core_file`."""
        if not self.file.start:
            return np.ascontiguousarray(self.table)
        table = self.table.copy()
        table["offset"] += np.uint64(self.file.start)
        return table


def is_too_large(shape: Shape, dtype: np.dtype[Any]) -> bool:
    """An empty array can be too: its other axes must still have strides."""
    return math.prod(filter(None, shape)) * max(1, dtype.itemsize) > MAX_ARRAY_BYTES
