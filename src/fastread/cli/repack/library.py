"""Calls into h5py's own HDF5, for what h5py lacks or would convert."""

import ctypes
from functools import partial
from typing import Any

import numpy as np

from fastread.formats.hdf5.library import loaded_library

DEFAULT = 0  # H5P_DEFAULT, H5E_DEFAULT
_INNERMOST_FIRST = 0  # H5E_WALK_UPWARD


class _Error(ctypes.Structure):  # H5E_error2_t
    _fields_ = (
        ("classes", ctypes.c_int64 * 3),
        ("line", ctypes.c_uint),
        ("function", ctypes.c_char_p),
        ("file", ctypes.c_char_p),
        ("description", ctypes.c_char_p),
    )


_Visitor = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint, ctypes.POINTER(_Error), ctypes.c_void_p)


def call(name: str, *arguments: Any, returns: type[Any] = ctypes.c_int) -> int:
    """For a function that returns a status. An argument is an h5py handle, array, int or bytes."""
    function = getattr(loaded_library(), name)
    function.restype = returns
    result: int = function(*map(_for_c, arguments))
    if result < 0:
        raise OSError(_last_error() or f"{name} failed")
    return result


#: For a function that returns an identifier, which the caller wraps so that it is closed.
make = partial(call, returns=ctypes.c_int64)


def _for_c(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    if isinstance(argument, bytes):
        return argument
    return ctypes.c_int64(getattr(argument, "id", argument))


def _last_error() -> str:
    descriptions = []

    def note(depth: int, error: Any, context: object) -> int:
        descriptions.append((error.contents.description or b"").decode(errors="replace"))
        return 0

    loaded_library().H5Ewalk2(ctypes.c_int64(DEFAULT), _INNERMOST_FIRST, _Visitor(note), None)
    return descriptions[0] if descriptions else ""
