"""The size of an average row, from a few that are read, where the metadata does not tell."""

import math
from typing import Any

import numpy as np

from fastread.cli.tiling import PAGE_BYTES
from fastread.readers.ragged import Ragged
from fastread.readers.reader import RowCost
from fastread.sources.array import Array

_SAMPLED_ROWS = 64
# Each place may cost a whole page or record batch.
_PLACES_IN_PAGES = 4
_NUMBER_BYTES = 8


def row_bytes_of(source: Any, places: int = _SAMPLED_ROWS) -> float:
    """The rows that it reads are neighbours at so many `places`. There must be some."""
    if isinstance(source, Array) and not source.dtype.hasobject:
        return math.prod(source.shape[1:]) * source.dtype.itemsize
    count = min(len(source), _SAMPLED_ROWS // places)
    firsts = np.linspace(0, len(source) - count, places, dtype=int)
    rows = np.unique(firsts[:, np.newaxis] + np.arange(count))
    return _size_of(source.take(rows)) / len(rows)


def value_bytes(source: Any, cost: RowCost) -> float:
    """`cost` has the size as it is stored, which under a dictionary is that of a code."""
    stored = cost.row_bytes
    if isinstance(source, Array) and not source.dtype.hasobject:
        return max(stored, row_bytes_of(source)) if cost.codecs else stored
    may_be_codes = stored <= _NUMBER_BYTES or stored < min(cost.cost_bytes, PAGE_BYTES)
    if not (stored and may_be_codes):
        return stored
    sampled = row_bytes_of(source, _PLACES_IN_PAGES)
    return sampled if sampled > 2 * stored else stored  # less may be the sample's chance


def block_bytes(source: Any, row_bytes: float) -> float:
    """Of the row group, record batch or chunks that hold a random row; 0 if that is not known."""
    locality = source._reader.locality()
    if locality.starts is None:
        return 0
    heights = np.diff(locality.starts, append=len(source))
    return float(np.average(heights, weights=heights)) * row_bytes


def _size_of(value: Any) -> int:
    match value:
        case str():
            return len(value.encode(errors="replace"))
        case bytes():
            return len(value)
        case Ragged():
            return _size_of(value.values)
        case np.ndarray() | np.generic() if not value.dtype.hasobject:
            return value.nbytes
        case np.ndarray() | np.generic():
            array: Any = np.asarray(value)
            fields = value.dtype.names
            return _size_of([array[name] for name in fields] if fields else list(array.flat))
        case list() | tuple():
            return sum(map(_size_of, value))
        case dict():
            return sum(map(_size_of, value.values()))
    return _NUMBER_BYTES if isinstance(value, int | float) else 0  # such as None or a reference
