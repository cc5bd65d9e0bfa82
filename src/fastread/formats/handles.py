"""Other libraries' handles on an array in a file: a memmap, an `h5py.Dataset` or a `zarr.Array`."""

from typing import Any

import numpy as np

from fastread.formats import raw
from fastread.formats.format import Options
from fastread.sources.array import is_instance
from fastread.sources.source import Source


def is_handle(value: object) -> bool:
    if is_instance(value, "h5py", "Group"):
        raise TypeError("give one of the h5py group's datasets, or its file's path and its name")
    if is_instance(value, "zarr", "Group"):
        raise TypeError("give one of the Zarr group's arrays, or its store's path and its name")
    # `numpy.asarray` makes a plain array of a memmap; an array of strings is a list of paths.
    is_view = isinstance(value, np.ndarray) and value.dtype.kind not in "OSTU"
    is_stored = is_instance(value, "h5py", "Dataset") or is_instance(value, "zarr", "Array")
    return is_view or is_stored or isinstance(value, np.memmap)


def resolve(handle: Any, options: Options) -> Source[Any] | tuple[str, str]:
    """The path and the name to open it by or, if there are none, its source."""
    if isinstance(handle, np.ndarray):
        return raw.open_window(raw.window_of(handle), options.engine)
    if is_instance(handle, "zarr", "Array"):
        from fastread.formats.zarr import handles as zarr

        return zarr.locate(handle) or zarr.borrow(handle, options.decode)
    from fastread.formats.hdf5 import handles as hdf5

    return hdf5.locate(handle) or hdf5.borrow(handle, options.decode)
