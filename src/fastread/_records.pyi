"""TFRecord framing and tf.train.Example, in C++ and without the GIL.

A batch is `data`, whole frames end to end, and `offsets`, one more than there are frames.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Kind: TypeAlias = Literal["bytes", "float32", "int64"]
_Offsets: TypeAlias = NDArray[np.int64] | None

FRAMING_BYTES: int

class DamagedRecord(Exception):
    """A frame fails a check. The arguments are its position in the batch and the cause."""

class UnfitRecord(Exception):
    """A record does not fit the columns. The arguments are as for `DamagedRecord`."""

def starts_with_header(head: bytes) -> bool:
    """Whether `head` begins with a record's length and the right checksum for it."""

def unframe(data: NDArray[np.uint8], offsets: NDArray[np.int64]) -> None:
    """Verify the frames and move their bare records to the start of `data`."""

class Scanner:
    """Indexes one file, which the caller reads for it; see csrc/decode/record/scanner.h."""

    def __init__(self, file_bytes: int, window_bytes: int, skip_corrupt: bool) -> None: ...
    def wanted(self) -> tuple[int, int]:
        """The start and size of what to feed next; the size is 0 at the end."""

    def feed(self, data: bytes) -> None: ...
    def frames(self) -> bytes:
        """The start and size of each intact frame, as int64s."""

    def findings(self) -> dict[str, Any]:
        """The other fields of `formats.tfrecord.index.Index`, with a tuple for each feature."""

class Parser:
    """Parses one batch; see csrc/decode/record/parser.h."""

    def __init__(
        self, columns: Iterable[tuple[str, bool, _Kind, int | None, Sequence[bytes] | None]]
    ) -> None:
        """Each column is a name, whether it is a feature list, a kind, a count and defaults."""

    def measure(
        self, data: NDArray[np.uint8], offsets: NDArray[np.int64]
    ) -> list[tuple[int, int, int]]:
        """Verify the frames; return how many steps, values and bytes each column has."""

    def write(self, outputs: list[tuple[NDArray[Any], _Offsets, _Offsets, _Offsets]]) -> None:
        """Fill each column's values, and the offsets of its rows, steps and strings."""
