"""Turns what pyarrow has read into a batch of a column's kind."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fastread.formats.tables.kinds import Kind
from fastread.readers.boxes import offsets_of
from fastread.readers.masked import as_records, is_masked, value_dtype
from fastread.readers.ragged import Ragged


def converted(array: pa.Array, kind: Kind) -> Any:
    """An array of `kind.dtype`, or a `Ragged`. Either may share the memory of `array`."""
    if kind.name == "objects":
        return np.fromiter(array.to_pylist(), object, len(array))
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_null(array.type):  # a shard in which the column has no value at all
        return _nulls(len(array), kind)
    if kind.name == "text":
        return array.cast(pa.large_string()).to_numpy(zero_copy_only=False, writable=True)
    if kind.name == "bytes":
        array = array.cast(pa.large_binary()).fill_null(b"")
        _, offsets, values = array.buffers()
        bounds = np.frombuffer(offsets, np.int64)[array.offset :][: len(array) + 1]
        return Ragged(
            np.frombuffer(values or b"", np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]
        )
    if kind.name == "lists":
        lengths = pc.list_value_length(array).fill_null(0).to_numpy()
        return Ragged(_numbers(array.flatten(), kind.dtype), offsets_of(lengths))
    if kind.name == "times":
        return array.to_numpy(zero_copy_only=False).astype(kind.dtype)
    if is_masked(kind.dtype):
        values = _numbers(array.fill_null(pa.scalar(0).cast(array.type)), value_dtype(kind.dtype))
        return as_records(np.ma.MaskedArray(values, _numbers(array.is_null(), np.dtype(bool))))
    items = array.storage if isinstance(array, pa.ExtensionArray) else array
    while pa.types.is_nested(items.type):
        items = items.flatten()
    if len(items) != len(array) * math.prod(kind.shape):
        raise pa.ArrowInvalid(f"its rows are not all of shape {kind.shape}")
    return _numbers(items, kind.dtype).reshape(len(array), *kind.shape)


def field_at(array: pa.Array, names: tuple[str, ...]) -> pa.Array:
    """A field of nested structs. It is null wherever one of them is."""
    for name in names:
        array = array if pa.types.is_null(array.type) else pc.struct_field(array, [name])
    return array


def _numbers(array: pa.Array, dtype: np.dtype[Any]) -> NDArray[Any]:
    if array.null_count:
        raise pa.ArrowInvalid("it holds nulls, though its metadata says that it has none")
    return np.asarray(array.to_numpy(zero_copy_only=False), dtype)


def _nulls(count: int, kind: Kind) -> Any:
    if kind.is_ragged:
        return Ragged(np.empty(0, kind.dtype), np.zeros(count + 1, np.int64))
    if is_masked(kind.dtype):
        return as_records(np.ma.MaskedArray(np.zeros(count, value_dtype(kind.dtype)), True))
    return np.full((count, *kind.shape), None, kind.dtype)
