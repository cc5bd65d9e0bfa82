import numpy as np
from numpy.typing import NDArray

def copy(
    source: NDArray[np.uint8],
    out: NDArray[np.uint8],
    starts: NDArray[np.int64],
    targets: NDArray[np.int64],
    sizes: NDArray[np.int64],
) -> None:
    """Copies `sizes[i]` bytes from `source[starts[i]]` to `out[targets[i]]`, without the GIL."""

def first_places(rows: NDArray[np.int64], out: NDArray[np.int64]) -> None:
    """Sets `out[i]` to the first place in `rows` that holds `rows[i]`."""
