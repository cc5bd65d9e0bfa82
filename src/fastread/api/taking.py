"""`take`, for one batch from a source or a path."""

import os
from typing import Any

import numpy as np

from fastread.api.opening import Names, open
from fastread.sources.array import as_array
from fastread.sources.source import Source, innermost_open_source
from fastread.store.paths import StorageOptions

_NOT_GIVEN: Any = object()


def take(
    source: Any = _NOT_GIVEN,
    indices: Any = _NOT_GIVEN,
    axis: int = 0,
    out: Any = None,
    *,
    name: Names = None,
    storage_options: StorageOptions = None,
) -> Any:
    """Reads the rows at `indices`, in that order, as `numpy.take` does on axis 0.

    ``take(indices)`` reads from the innermost open ``with fastread.open(...)`` block.

    Parameters
    ----------
    source : source, or anything that `open` takes as its path
        A path is opened and closed by each call. To read many batches, open it once.
    indices : sequence, array or CPU tensor of integers
        May be unsorted, repeated, negative or empty.
    axis : int
        Other than 0 for an `Array` only.
    out : numpy.ndarray or dict, optional
        Receives the result: an array for an `Array`, a dict of arrays for a `Table`.
    name : str, list of str or dict, optional
        With a path, what to read in it, as for `open`.
    storage_options : dict, optional
        With a URL, as for `open`.
    """
    if indices is _NOT_GIVEN:
        source, indices = _NOT_GIVEN, source
    if indices is _NOT_GIVEN or isinstance(indices, Source | str | os.PathLike):
        raise TypeError("take needs indices: take(source, indices), or take(indices) in a block")
    if source is _NOT_GIVEN and (source := innermost_open_source()) is None:
        raise ValueError(
            "take(indices) reads from the innermost `with fastread.open(...)` block, and this "
            "thread is in none; use take(source, indices)"
        )
    if isinstance(source, np.memmap) or not hasattr(source, "take"):
        with open(source, name, storage_options=storage_options) as opened:
            return opened.take(indices, axis, out)
    if name is not None or storage_options is not None:
        option = "storage_options" if name is None else "name"
        raise TypeError(f"{option} goes with a path, not with a {type(source).__name__}")
    if isinstance(source, np.ndarray):  # whose own `take` would flatten it
        source = as_array(source, "source")
    if axis == 0 and out is None:  # all that a user's own source has to offer
        return source.take(indices)
    return source.take(indices, axis, out)
