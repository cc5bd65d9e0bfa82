"""Attributes. HDF5 lists their names safely, but crashes or hangs on some damaged values."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

import h5py
import numpy as np
from h5py import h5a

from fastread.formats.container import LazyAttributes
from fastread.formats.hdf5.files import decode_name
from fastread.formats.hdf5.types import is_pytables_bool

# Attributes of types that h5py lacks, or damaged ones, are no reason to withhold the data.
UNREADABLE = suppress(OSError, RuntimeError, KeyError, TypeError, ValueError)


class Attributes(LazyAttributes):
    """Those of one object, less the unreadable. `opener` gives a handle on it, at any time.

    Until all are asked for, each is read alone.
    """

    def __init__(self, keys: set[str], opener: Callable[[], AbstractContextManager[Any]]) -> None:
        def read() -> dict[str, Any]:
            with opener() as handle:
                return read_all(handle)

        super().__init__(read)
        self._keys, self._opener = keys, opener

    def __getitem__(self, key: str) -> Any:
        if self._all is not None:
            return self._all[key]
        if key in self._keys:
            with self._opener() as handle, UNREADABLE:
                return _value(handle, key)
        raise KeyError(key)

    def get(self, key: str, default: Any = None) -> Any:
        return super().get(key, default) if key in self._keys else default

    def __contains__(self, key: object) -> bool:
        """Without reading it, so also of one that proves unreadable."""
        return key in self._keys


def keys_of(handle: Any) -> set[str]:
    keys: set[str] = set()
    with UNREADABLE:
        if h5a.get_num_attrs(handle):
            h5a.iterate(handle, lambda key: keys.add(decode_name(key)))
    return keys


def read_all(handle: Any) -> dict[str, Any]:
    attributes = {}
    with UNREADABLE:
        for key in manager_of(handle):
            with UNREADABLE:
                attributes[key] = _value(handle, key)
    return attributes


def _value(handle: Any, key: str) -> Any:
    manager = manager_of(handle)
    try:
        return manager[key]
    except OSError:
        attribute = manager.get_id(key)
        if not is_pytables_bool(file_type := attribute.get_type()):
            raise
        attribute.read(value := np.zeros(attribute.shape, np.uint8), mtype=file_type)
        return value[()]


def manager_of(handle: Any) -> Any:
    return h5py.AttributeManager(h5py.HLObject(handle))
