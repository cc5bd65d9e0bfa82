from collections.abc import Callable
from typing import TypeAlias

_Names: TypeAlias = tuple[str, ...]
_Shape: TypeAlias = tuple[int, ...]
#: The encoded type, each filter's id and parameters, the shape, the chunks, and `CHUNK` records.
_Storage: TypeAlias = tuple[bytes, tuple[tuple[int, _Shape], ...], _Shape, _Shape | None, bytes]

class Describer:
    """The caller holds h5py's lock."""

    def __init__(self, address_of: Callable[[str], int], link_access: object) -> None:
        """`address_of` finds a function of HDF5. `link_access` is a new property list, to keep."""

    def describe(
        self, file: int, name: str
    ) -> tuple[_Names, _Names | None, _Storage | None] | None:
        """The names of its attributes, those of a group's members, and a dataset's storage.

        None if it is missing, damaged or in another file. A dataset has no storage unless it has
        rows and all of it is written, contiguous or in chunks. The file must have no user block.
        """
