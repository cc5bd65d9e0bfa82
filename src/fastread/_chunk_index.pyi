import numpy as np
from numpy.typing import NDArray

def list_chunks(
    chunk_iter: int,
    dataset: int,
    shape: NDArray[np.uint64],
    chunks: NDArray[np.uint64],
    raw_edges: bool,
    table: NDArray[np.void],
) -> int | None:
    """Writes a `CHUNK` record to `table` for each written chunk within `shape`, in any order.

    `chunk_iter` is the address of H5Dchunk_iter, and `dataset` an id of the same library, whose
    lock the caller holds. `chunks` has a positive size for each axis. With `raw_edges`, chunks
    that overhang the shape skip all filters. Returns how many there were, or None if HDF5 failed
    or `table` was too short.
    """
