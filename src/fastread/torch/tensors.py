"""A batch of arrays as tensors, without a copy wherever torch can hold the bytes as they are."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray

from fastread.readers.ragged import Ragged


def pinned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An allocator for `Loader` whose arrays lie in pinned memory.

    ``torch.from_numpy(batch).to(device, non_blocking=True)`` then copies in the background. Only
    the copy of a whole batch keeps its memory from being reused; `DataLoader` protects slices too.
    On a machine without an accelerator the memory is ordinary.
    """
    dtype = np.dtype(dtype)
    size = math.prod(shape) * dtype.itemsize
    memory = torch.empty(
        size, dtype=torch.uint8, device="cpu", pin_memory=torch.cuda.is_available()
    )
    return np.ndarray(shape, dtype, memory.numpy())


def as_tensors(batch: Any) -> Any:
    if isinstance(batch, np.ndarray):
        return _from_numpy(batch)
    if isinstance(batch, Mapping):
        return {name: as_tensors(column) for name, column in batch.items()}
    if isinstance(batch, tuple):
        return _tuple_like(batch, map(as_tensors, batch))
    if isinstance(batch, Ragged):
        values, offsets = as_tensors(batch.values), batch.offsets.tolist()
        if not isinstance(values, torch.Tensor):
            values = split_rows(values)
        return list(map(values.__getitem__, map(slice, offsets, offsets[1:])))
    if hasattr(batch, "toarray"):  # a SciPy sparse array
        return _from_numpy(batch.toarray())
    return batch


def _from_numpy(array: NDArray[Any]) -> Any:
    if isinstance(array, np.ma.MaskedArray):
        return {"data": _from_numpy(array.data), "mask": _from_numpy(np.ma.getmaskarray(array))}
    if array.dtype.names:
        return {name: _from_numpy(array[name]) for name in array.dtype.names}
    if array.dtype.hasobject and array.ndim == 1 and isinstance(next(iter(array), 0), np.ndarray):
        return list(map(as_tensors, array))  # h5py's form of ragged rows
    if array.dtype.kind in "OSUT" or array.dtype.type is np.void:
        return array.tolist()
    # torch takes only the machine's byte order, and strides of whole elements going forward.
    array = np.require(array, array.dtype.newbyteorder("="), ["C", "A", "W", "E"])
    if any(stride < 0 or stride % array.itemsize for stride in array.strides):
        array = array.copy()  # NumPy calls an axis of one element contiguous, whatever its stride
    if array.dtype.kind in "mM":
        return _shared(array.view(np.int64))
    if array.dtype.name == "bfloat16":
        return _shared(array.view(np.int16)).view(torch.bfloat16)
    return _shared(array)


def _shared(array: NDArray[Any]) -> torch.Tensor:
    """As `torch.from_numpy`, but an array from `pinned` gets the storage that it was cut from.

    torch holds a pinned block back until the copies from it have ended. It finds the block through
    the storage of the tensor that is copied, and `from_numpy` would make a storage of its own.
    """
    tensor = torch.from_numpy(array)
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if not isinstance(owner, torch.Tensor) or not array.size:
        return tensor
    storage = owner.untyped_storage()
    offset, misaligned = divmod(tensor.data_ptr() - storage.data_ptr(), array.itemsize)
    return tensor if misaligned else tensor.set_(storage, offset, tensor.shape, tensor.stride())


def unbind_column(column: Any) -> list[Any]:
    if not isinstance(column, torch.Tensor | list) or getattr(column, "ndim", 1) == 0:
        raise TypeError(
            f"each part of a batch must be a tensor, an array or a list of rows, not {column!r}"
        )
    return list(column)


def split_rows(batch: Any, unbind: Callable[[Any], list[Any]] = unbind_column) -> list[Any]:
    """A batch of columns as a list of rows. `unbind` splits a single column."""
    if not isinstance(batch, Mapping | tuple):
        return unbind(batch)
    columns = [
        split_rows(column, unbind)
        for column in (batch if isinstance(batch, tuple) else batch.values())
    ]
    if len(lengths := set(map(len, columns))) > 1:
        raise ValueError(f"the parts of a batch must have equally many rows, not {sorted(lengths)}")
    rows = zip(*columns, strict=True)
    if isinstance(batch, tuple):
        return [_tuple_like(batch, row) for row in rows]
    return [dict(zip(batch, row, strict=True)) for row in rows]


def _tuple_like(model: tuple[Any, ...], items: Any) -> tuple[Any, ...]:
    return getattr(model, "_make", tuple)(items)
