from typing import Any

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

def renumber(
    data: NDArray[np.uint8],
    indices: NDArray[Any],
    indptr: NDArray[np.int64],
    table: NDArray[np.int32],
    firsts: NDArray[np.int64],
    widths: NDArray[np.int64],
    new_data: NDArray[np.uint8],
    new_indices: NDArray[np.int32],
    new_indptr: NDArray[np.int64],
) -> int | None:
    """Moves column ``c`` of row ``r`` to ``table[firsts[r] + c]``, or drops it where that is -1.

    `data` has a row of bytes for each entry, and the new arrays are as large as the old. Returns
    the first row with a column outside its width, if there is one.
    """
