"""TFRecord framing and tf.train.Example, in C++ and without the GIL.

A batch is `data`, whole frames end to end, and `offsets`, one more than there are frames.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread.formats.tfrecord.columns import Column

FRAMING_BYTES: int

class DamagedRecord(Exception):
    """A frame fails a check. The arguments are its position in the batch and the cause."""

class UnfitRecord(Exception):
    """A record does not fit the columns. The arguments are as for `DamagedRecord`."""

def starts_with_header(head: bytes) -> bool:
    """Whether `head` begins with a record's length and the right checksum for it."""

def unframe(data: NDArray[np.uint8], offsets: NDArray[np.int64]) -> None:
    """Verify the frames and move their bare records to the start of `data`."""

def scan(
    read: Callable[[int, int], bytes], file_bytes: int, window_bytes: int, skip_corrupt: bool
) -> dict[str, Any]:
    """Index one file through ``read(start, size)``; see csrc/decode/record/scanner.h.

    Gives the fields of `formats.tfrecord.shard.Index`: the frames as bytes, each feature a tuple.
    """

def parse(
    columns: Iterable[Column],
    data: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    allocate: Callable[[int, tuple[int, int, int]], tuple[NDArray[Any] | None, ...]],
) -> None:
    """Verify the frames and parse them into columns; see csrc/decode/record/parser.h.

    `allocate` is told a column's number, and how many steps, values and bytes it has. It gives
    arrays, which it keeps alive: for the values, and the offsets of the rows, steps and strings.
    """
