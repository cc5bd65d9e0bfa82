"""Turns the user's indices into checked int64 arrays."""

import operator
from typing import Any

import numpy as np

from fastread import _core
from fastread.readers.batch import Indices
from fastread.readers.masked import as_plain

_INT64 = np.iinfo(np.int64)


def as_indices(indices: Any, length: int) -> Indices:
    """A private C-ordered copy, of any number of dimensions, with negative indices wrapped."""
    if isinstance(indices, range) and max(abs(indices.start), abs(indices.stop)) < _INT64.max:
        indices = np.arange(indices.start, indices.stop, indices.step)  # with no list of objects
    array = as_plain(indices, "indices")
    if array.dtype.kind != "i":
        array = _as_integers(indices, array, length)
    array = array.astype(np.int64, order="C")
    _core.wrap_indices(array, length)
    return array


def as_rows(indices: Any, length: int) -> Indices:
    """As `as_indices`, for one dimension only."""
    rows = as_indices(indices, length)
    if rows.ndim != 1:
        raise ValueError(f"indices must have one dimension here, not shape {rows.shape}")
    return rows


def selected_rows(key: Any, length: int) -> range | Indices:
    """The rows that a slice, a range, a mask or indices pick: as a range wherever they are one."""
    if isinstance(key, slice):
        key = range(length)[key]
    if isinstance(key, range) and len(key) > 1 and (key[0] < 0) == (key[-1] < 0):
        first, last = as_rows([key[0], key[-1]], length).tolist()
        return range(first, last + (1 if key.step > 0 else -1), key.step)
    array = as_plain(key, "indices")
    if array.dtype != bool:
        return as_rows(key, length)
    if array.shape != (length,):
        raise IndexError(f"a mask of shape {array.shape} does not fit length {length}")
    return np.flatnonzero(array)


def _as_integers(indices: Any, array: np.ndarray[Any, Any], length: int) -> np.ndarray[Any, Any]:
    if array.dtype == bool:
        raise TypeError("indices must be integers; to select with a boolean mask, use a[mask]")
    if array.dtype.kind != "u":
        # NumPy makes floats of an empty list, and floats or objects of very large integers.
        try:
            items = np.asarray(indices, object)
            array = np.array(list(map(operator.index, items.flat)), object).reshape(items.shape)
        except TypeError:
            found = array.dtype if array.ndim else type(indices).__name__
            raise TypeError(f"indices must be integers, not {found}") from None
    for extreme in (array.min(initial=0), array.max(initial=0)):
        if not _INT64.min <= int(extreme) <= _INT64.max:
            raise IndexError(f"index {extreme} is out of bounds for length {length}")
    return array
