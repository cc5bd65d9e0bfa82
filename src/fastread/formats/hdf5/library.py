"""What h5py does not offer of the HDF5 library that it is built on."""

import atexit
import ctypes
import functools
import os
from typing import Any

import h5py
from h5py import h5g, h5p, h5s, h5t
from h5py._conv import unregister_converters
from h5py._objects import phil as lock

from fastread.runtime.threads import at_exit

# A remote read takes that module's lock while it holds h5py's. A fork must take them in the same
# order, and runs the hook that was registered last first.
from fastread.store import read_ahead  # noqa: F401

__all__ = ["NotNative", "lock"]

# Before 3.14, h5py leaves its lock held in a child that was forked while another thread had it.
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
# The interpreter would stop a background read with the lock held, and then wait for it for ever.
# So exit takes the lock, but last of all: an `atexit` handler may wait for a thread that needs it.
at_exit(lock.acquire)
# h5py's own handler takes no lock, and would pull its converters from under such a read.
atexit.unregister(unregister_converters)
at_exit(unregister_converters)


class NotNative(Exception):
    """The core can't read a dataset. The message says why."""


def address_in_file(handle: Any) -> int:
    """Of the object's header."""
    return int(h5g.get_objinfo(handle).objno[0])


def get_int(name: str, handle: Any) -> int:
    """What the function `name` writes through its pointer to an int."""
    value = ctypes.c_int()
    _call(name, [handle], ctypes.byref(value))
    return value.value


def fill_bytes(creation: h5p.PropDCID, file_type: h5t.TypeID) -> bytes:
    """The fill value as it would lie in the file."""
    value = ctypes.create_string_buffer(file_type.get_size())
    _call("H5Pget_fill_value", [creation, file_type], value)
    return value.raw


def projected(source: h5s.SpaceID, target: h5s.SpaceID, within: h5s.SpaceID) -> h5s.SpaceID:
    """The items of `target` that pair with those of `source` that `within` selects too."""
    project = _function("H5Sselect_project_intersection")
    project.restype = ctypes.c_int64
    with lock:
        if (made := project(*(ctypes.c_int64(s.id) for s in (source, target, within)))) < 0:
            raise OSError("HDF5 can't map a selection onto a source of a virtual dataset")
        return h5s.SpaceID(made)


@functools.cache
def chunk_offsets_omit_user_block() -> bool:
    """Up to HDF5 1.14.2 they do. A file in memory shows what this version does."""
    user_block = 1 << 16  # far more than the metadata before the chunk
    options = {"driver": "core", "backing_store": False, "userblock_size": user_block}
    with lock, h5py.File("fastread's probe", "w", **options) as file:
        dataset = file.create_dataset("x", data=[1], chunks=(1,))
        return bool(dataset.id.chunk_iter(lambda chunk: chunk).byte_offset < user_block)


@functools.cache
def loaded_library() -> ctypes.CDLL:
    # Symbols are looked up in a library's dependencies too, and so in h5py's own libhdf5.
    return ctypes.CDLL(h5p.__file__)


@functools.cache
def address_of(name: str) -> int:
    return ctypes.cast(_function(name), ctypes.c_void_p).value or 0


def _function(name: str) -> Any:
    if not hasattr(loaded_library(), name):
        raise NotNative(f"this build of h5py does not show HDF5's {name}")
    return getattr(loaded_library(), name)


def _call(name: str, handles: list[Any], result: Any) -> None:
    with lock:
        if _function(name)(*(ctypes.c_int64(handle.id) for handle in handles), result) < 0:
            raise NotNative(f"HDF5's {name} fails on it")
