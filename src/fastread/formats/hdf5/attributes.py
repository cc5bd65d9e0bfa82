"""Attributes, read only when they are asked for.

The old file format has no checksums, and HDF5 crashes or hangs on some damaged values. It lists
their names safely.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any

import h5py
from h5py import h5a

from fastread.formats.hdf5.files import decode_name

# Attributes of types that h5py lacks, or damaged ones, are no reason to withhold the data.
UNREADABLE = suppress(OSError, RuntimeError, KeyError, TypeError, ValueError)


class Attributes(Mapping[str, Any]):
    """Those of one object, less the unreadable. `opener` gives a handle on it, at any time."""

    def __init__(self, keys: set[str], opener: Callable[[], AbstractContextManager[Any]]) -> None:
        self._keys, self._opener = keys, opener
        self._all: dict[str, Any] | None = None

    def __getitem__(self, key: str) -> Any:
        if self._all is not None:
            return self._all[key]
        if key in self._keys:
            with self._opener() as handle, UNREADABLE:
                return read_one(handle, key)
        raise KeyError(key)

    def get(self, key: str, default: Any = None) -> Any:
        return super().get(key, default) if key in self._keys else default

    def __contains__(self, key: object) -> bool:
        """Without reading it, so also of one that proves unreadable."""
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        if self._all is None:
            with self._opener() as handle:
                self._all = read_all(handle)
        return iter(self._all)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return bool(self._keys)


def keys_of(handle: Any) -> set[str]:
    keys: set[str] = set()
    with UNREADABLE:
        if h5a.get_num_attrs(handle):
            h5a.iterate(handle, lambda key: keys.add(decode_name(key)))
    return keys


def read_one(handle: Any, key: str) -> Any:
    return _manager(handle)[key]


def read_all(handle: Any) -> dict[str, Any]:
    attributes = {}
    with UNREADABLE:
        manager = _manager(handle)
        for key in manager:
            with UNREADABLE:
                attributes[key] = manager[key]
    return attributes


def _manager(handle: Any) -> Any:
    return h5py.AttributeManager(h5py.HLObject(handle))
