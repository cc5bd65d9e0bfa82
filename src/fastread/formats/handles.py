"""Other libraries' handles on an array in a file: a `numpy.memmap` or an `h5py.Dataset`."""

import sys
from typing import Any

import numpy as np

from fastread.formats import raw
from fastread.formats.conventions.packing import with_packing
from fastread.formats.format import Options
from fastread.sources.source import Source


def is_handle(value: object) -> bool:
    if _is_h5py(value, "Group"):
        raise TypeError("give one of the h5py group's datasets, or its file's path and its name")
    # `numpy.asarray` makes a plain array of a memmap; an array of strings is a list of paths.
    is_view = isinstance(value, np.ndarray) and value.dtype.kind not in "OSTU"
    return is_view or isinstance(value, np.memmap) or _is_h5py(value, "Dataset")


def resolve(handle: Any, options: Options) -> Source[Any] | tuple[str, str]:
    """The path and the name to open it by or, if there are none, its source."""
    if isinstance(handle, np.ndarray):
        return raw.open_window(raw.window_of(handle), options.engine)
    from fastread.formats.hdf5.container import borrow
    from fastread.formats.hdf5.files import locate

    return locate(handle) or with_packing(borrow(handle), options.decode)


def _is_h5py(value: object, kind: str) -> bool:
    """Whoever has one of h5py's objects has imported it; others need not wait for that."""
    return isinstance(value, getattr(sys.modules.get("h5py"), kind, ()))
