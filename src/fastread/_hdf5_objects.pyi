from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

class Placement(NamedTuple):
    #: As H5Tencode gives it.
    type: bytes
    #: Each one's id and parameters.
    filters: tuple[tuple[int, tuple[int, ...]], ...]
    shape: tuple[int, ...]
    chunks: tuple[int, ...] | None
    #: `CHUNK` records.
    table: bytes

class Description(NamedTuple):
    #: Their names.
    attributes: tuple[str, ...]
    #: Of a group.
    members: tuple[str, ...] | None
    #: Of a dataset that has rows and is wholly written, contiguous or in chunks.
    placement: Placement | None

def list_chunks(
    chunk_iter: int,
    dataset: int,
    shape: NDArray[np.uint64],
    chunks: NDArray[np.uint64],
    raw_edges: bool,
    count: int,
) -> bytearray | None:
    """A `CHUNK` record for each written chunk within `shape`, in any order. None if HDF5 fails.

    `chunk_iter` is the address of H5Dchunk_iter, and `dataset` an id of the same library, whose
    lock the caller holds. `chunks` has a positive size for each axis. With `raw_edges`, chunks
    that overhang the shape skip all filters. Room is made for `count` at once.
    """

class Describer:
    """The caller holds h5py's lock."""

    def __init__(self, address_of: Callable[[str], int], link_access: object) -> None:
        """`address_of` finds a function of HDF5. `link_access` is a new property list, to keep."""

    def describe(self, file: int, name: str) -> Description | None:
        """None if it is missing, damaged or in another file. The file must have no user block."""
