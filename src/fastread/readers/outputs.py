"""The arrays that results are written into."""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from fastread import _core
from fastread.runtime.resources import allowed_memory

Shape = tuple[int, ...]
Allocator = Callable[[Shape, np.dtype[Any]], Any]

# Below this, malloc reuses memory by itself. Above it, a fresh buffer costs page faults.
_RECYCLE_FROM_BYTES = 1 << 20


def empty(shape: Shape, dtype: np.dtype[Any]) -> NDArray[Any]:
    """As `numpy.empty`, but refuses what can't fit, and reuses large buffers that were let go."""
    size = math.prod(shape) * dtype.itemsize
    if size < _RECYCLE_FROM_BYTES:
        return np.empty(shape, dtype)
    _refuse_past_memory(shape, dtype)
    if dtype.hasobject:
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, cast(Any, _core.Buffer(size)))


def allocate(allocator: Allocator | None, shape: Shape, dtype: np.dtype[Any]) -> NDArray[Any]:
    """An uninitialised array from the user's allocator, if there is one and it can supply it."""
    if allocator is None or dtype.hasobject:
        return empty(shape, dtype)
    _refuse_past_memory(shape, dtype)
    array = np.asarray(allocator(shape, dtype))
    check_output(array, shape, dtype, "the allocator's array")
    return array


def check_output(array: object, shape: Shape, dtype: np.dtype[Any], what: str) -> None:
    """Raises unless the core can write a result of this shape and dtype straight into `array`."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"{what} must be a numpy.ndarray, not {type(array).__name__}")
    if array.shape != shape:
        raise ValueError(f"{what} has shape {array.shape}, but the result has shape {shape}")
    if array.dtype != dtype:
        raise ValueError(f"{what} has dtype {array.dtype}, but the result has dtype {dtype}")
    if not (array.flags.c_contiguous and array.flags.writeable):
        raise ValueError(f"{what} must be writable and C-contiguous")


def require_memory(size: int, batch: str) -> None:
    if size > allowed_memory():
        raise MemoryError(
            f"a batch of {batch} takes {size:,} bytes, but this process may use "
            f"{allowed_memory():,}; ask for fewer rows at a time"
        )


def _refuse_past_memory(shape: Shape, dtype: np.dtype[Any]) -> None:
    if (size := math.prod(shape) * dtype.itemsize) > allowed_memory():  # naming a dtype is slow
        require_memory(size, f"shape {shape} and dtype {dtype}")
