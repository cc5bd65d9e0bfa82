"""fastread as a backend for PyTorch's `DataLoader`."""

import copy
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray

try:
    import torch
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "fastread.torch needs PyTorch: pip install torch", name="torch"
    ) from error
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from fastread.feed.own_source import check_source, take_rows
from fastread.readers.ragged import Ragged

__all__ = ["Dataset", "pinned"]


class Dataset(torch.utils.data.Dataset[Any]):
    """A source as a map-style dataset, which a `DataLoader` reads with one `take` a batch.

    A batch is a tensor, or for a `Table` a dict. Ragged rows come as a list of tensors, sparse rows
    as a dense tensor, records as a dict of their fields, and strings and objects as a list.

    Parameters
    ----------
    source : source
        One of fastread's, or anything with a length and ``take(indices)``.
    transform : callable, optional
        Gets each whole batch, as tensors. It returns a batch, or a dict or tuple of batches.
    """

    def __init__(self, source: Any, transform: Callable[[Any], Any] | None = None) -> None:
        check_source(source)
        self.source = source
        self.transform = transform

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: Any) -> Any:
        """One row, or for a sequence of indices a whole batch."""
        if np.ndim(index):
            return self._batch(index)
        return _rows(self._batch([index]), _unbind)[0]

    def __getitems__(self, indices: Any) -> list[Any]:
        """The rows of one batch, as views that the default `collate_fn` need not stack again."""
        batch = self._batch(indices)
        rows = _rows(batch, _unbind_marked)
        if rows and isinstance(batch, dict):
            rows[0] = _FirstRecord(rows[0])
            rows[0].batch = batch
        return rows

    def _batch(self, indices: Any) -> Any:
        batch = _as_tensors(take_rows(self.source, np.asarray(indices)))
        return batch if self.transform is None else _as_tensors(self.transform(batch))


def pinned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An allocator for `Loader` whose arrays lie in pinned memory.

    ``torch.from_numpy(batch).to(device, non_blocking=True)`` then copies in the background. On a
    machine without an accelerator the memory is ordinary.
    """
    dtype = np.dtype(dtype)
    size = math.prod(shape) * dtype.itemsize
    memory = torch.empty(
        size, dtype=torch.uint8, device="cpu", pin_memory=torch.cuda.is_available()
    )
    return np.ndarray(shape, dtype, memory.numpy())


def _as_tensors(batch: Any) -> Any:
    if isinstance(batch, np.ndarray):
        return _from_numpy(batch)
    if isinstance(batch, Mapping):
        return {name: _as_tensors(column) for name, column in batch.items()}
    if isinstance(batch, tuple):
        return _tuple_like(batch, map(_as_tensors, batch))
    if isinstance(batch, Ragged):
        values, offsets = _as_tensors(batch.values), batch.offsets.tolist()
        if not isinstance(values, torch.Tensor):
            values = _rows(values, _unbind)
        return list(map(values.__getitem__, map(slice, offsets, offsets[1:])))
    if hasattr(batch, "toarray"):  # a SciPy sparse array
        return _from_numpy(batch.toarray())
    return batch


def _from_numpy(array: NDArray[Any]) -> Any:
    if array.dtype.names:
        return {name: _from_numpy(array[name]) for name in array.dtype.names}
    if array.dtype.hasobject and array.ndim == 1 and isinstance(next(iter(array), 0), np.ndarray):
        return list(map(_as_tensors, array))  # h5py's form of ragged rows
    if array.dtype.kind in "OSUT" or array.dtype.type is np.void:
        return array.tolist()
    # torch takes only the machine's byte order, and strides of whole elements going forward.
    array = np.require(array, array.dtype.newbyteorder("="), ["C", "A", "W", "E"])
    if any(stride < 0 or stride % array.itemsize for stride in array.strides):
        array = array.copy()  # NumPy calls an axis of one element contiguous, whatever its stride
    if array.dtype.kind in "mM":
        return torch.from_numpy(array.view(np.int64))
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _rows(batch: Any, unbind: Callable[[Any], list[Any]]) -> list[Any]:
    """A batch of columns as a list of rows. `unbind` splits a single column."""
    if not isinstance(batch, Mapping | tuple):
        return unbind(batch)
    columns = [
        _rows(column, unbind) for column in (batch if isinstance(batch, tuple) else batch.values())
    ]
    if len(lengths := set(map(len, columns))) > 1:
        raise ValueError(f"the parts of a batch must have equally many rows, not {sorted(lengths)}")
    rows = zip(*columns, strict=True)
    if isinstance(batch, tuple):
        return [_tuple_like(batch, row) for row in rows]
    return [dict(zip(batch, row, strict=True)) for row in rows]


def _tuple_like(model: tuple[Any, ...], items: Any) -> tuple[Any, ...]:
    return getattr(model, "_make", tuple)(items)


def _unbind(column: Any) -> list[Any]:
    if not isinstance(column, torch.Tensor | list) or getattr(column, "ndim", 1) == 0:
        raise TypeError(
            f"each part of a batch must be a tensor, an array or a list of rows, not {column!r}"
        )
    return list(column)


def _unbind_marked(column: Any) -> list[Any]:
    rows = _unbind(column)
    if rows and isinstance(rows[0], torch.Tensor) and rows[0].layout == torch.strided:
        first = rows[0] = rows[0].as_subclass(_FirstRow)
        first.column, first.others, first.geometry = column, rows[1:], _geometry(first)
    elif rows and (mark := _FIRST_OBJECTS.get(type(rows[0]))):
        rows[0] = mark(rows[0])
    return rows


class _FirstRow(torch.Tensor):
    """A real tensor, for a user's `collate_fn`, that leads the default one to the whole column.

    Operations on it, and copies of it, give plain tensors.
    """

    column: Any
    others: list[Any]
    geometry: tuple[Any, ...]

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return torch.as_tensor, (self.as_subclass(torch.Tensor),)

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        return copy.deepcopy(self.as_subclass(torch.Tensor), memo)


def _geometry(row: torch.Tensor) -> tuple[Any, ...]:
    return row.shape, row.stride(), row.data_ptr()


class _FirstList(list[Any]):
    """Keeps a column of lists a list of rows. The default `collate_fn` would transpose it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.copy(),)


class _FirstDict(dict[Any, Any]):
    """Likewise for a column of dicts, whose keys may differ."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)


class _FirstRecord(_FirstDict):
    """Leads to a table's batch, since a column's first row may be one that takes no mark: None."""

    batch: dict[Any, Any]


_FIRST_OBJECTS: dict[type, type] = {list: _FirstList, dict: _FirstDict}


def _identical(rows: Any, others: list[Any]) -> bool:
    return len(rows) == len(others) and all(map(operator.is_, rows, others))


def _collate_tensors(rows: Any, *, collate_fn_map: Any = None) -> Any:
    first = rows[0]
    if _identical(rows[1:], first.others) and _geometry(first) == first.geometry:
        return first.column
    # A user's collate_fn has dropped, moved, replaced or reshaped rows.
    return default_collate_fn_map[torch.Tensor](rows, collate_fn_map=collate_fn_map)


def _collate_objects(rows: Any, *, collate_fn_map: Any = None) -> list[Any]:
    return [rows[0].copy(), *rows[1:]]


def _collate_records(rows: Any, *, collate_fn_map: Any = None) -> Any:
    return _join(rows, rows[0].batch, collate_fn_map)


def _join(rows: list[Any], column: Any, functions: Any) -> Any:
    """Collates the rows that were cut from `column`. A list that is untouched stays a list."""
    if isinstance(column, dict) and isinstance(rows[0], dict):
        return {
            name: _join([row[name] for row in rows], column.get(name), functions)
            for name in rows[0]
        }
    if isinstance(column, list) and _identical(rows, column):
        return column
    return collate(rows, collate_fn_map=functions)


default_collate_fn_map[_FirstRow] = _collate_tensors
default_collate_fn_map[_FirstList] = default_collate_fn_map[_FirstDict] = _collate_objects
default_collate_fn_map[_FirstRecord] = _collate_records
