"""Where an array lies in a file: all that a format has to tell the core."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastread import _core
from fastread.readers.outputs import Shape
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

    @property
    def is_in_file(self) -> bool:
        """Whether `file` holds the chunks, and does not just describe them."""
        return True

    def core_index(self) -> _core.ChunkIndex:
        table = self.table
        if self.file.start:  # the core counts from the start of the blob's `core_file`
            table = table.copy()
            table["offset"] += np.uint64(self.file.start)
        return _core.ChunkTable(
            self.file.core_file(),
            self.shape,
            self.chunks or tuple(max(1, size) for size in self.shape),
            self.dtype.itemsize,
            np.ascontiguousarray(table),
            bool(self.codecs),
        )


def is_too_large(shape: Shape, dtype: np.dtype[Any]) -> bool:
    """An empty array can be too: its other axes must still have strides."""
    return math.prod(filter(None, shape)) * max(1, dtype.itemsize) > MAX_ARRAY_BYTES
