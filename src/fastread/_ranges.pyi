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
