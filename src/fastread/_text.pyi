import numpy as np
from numpy.typing import NDArray

def decode(values: NDArray[np.uint8], offsets: NDArray[np.int64], out: NDArray[np.object_]) -> None:
    """Sets `out[i]` to ``values[offsets[i]:offsets[i + 1]]`` as UTF-8, or raises UnicodeError."""

def cut(values: NDArray[np.uint8], offsets: NDArray[np.int64], out: NDArray[np.object_]) -> None:
    """Likewise as `bytes`, each of which ends at its first NUL."""
