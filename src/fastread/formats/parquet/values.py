"""Turns what the core has read into NumPy's types, or for nested columns into Arrow's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from fastread import _core
from fastread.formats.parquet.int96 import INT96, nanoseconds_of
from fastread.formats.parquet.leaves import Route, items_of
from fastread.formats.parquet.pages import Pages
from fastread.formats.tables.kinds import is_text


def as_dtype(stored: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Parquet has no unsigned or narrow integers, and keeps times as integers."""
    if stored.dtype == INT96:
        stored = nanoseconds_of(stored)
    return stored.view(dtype) if stored.itemsize == dtype.itemsize else stored.astype(dtype)


def can_assemble(type: pa.DataType) -> bool:
    """Whether `assemble` gives the Python objects that this type stands for."""
    if isinstance(type, pa.BaseExtensionType):
        return not types.is_nested(type.storage_type)
    fields = [type.field(place) for place in range(type.num_fields)]
    is_unambiguous = len({field.name for field in fields}) == len(fields)
    return is_unambiguous and all(can_assemble(field.type) for field in fields)


def assemble(
    type: pa.DataType, route: Route, leaves: Mapping[Route, tuple[Pages, _core.PageRows]]
) -> pa.Array:
    """The field at `route`, from its leaves. None of them may be in more than one list."""
    pages, rows = next(leaf for key, leaf in leaves.items() if key[: len(route)] == route)
    is_item = None in route
    depths = rows.item_depths() if is_item else rows.row_depths()
    is_null = depths < len(route) + is_item
    mask = pa.array(is_null)
    if types.is_struct(type):
        fields = [assemble(field.type, (*route, field.name), leaves) for field in type]
        return pa.StructArray.from_arrays(fields, [field.name for field in type], mask=mask)
    if (field := items_of(type)) is not None:
        items = assemble(field.type, (*route, None), leaves)
        if types.is_map(type):
            offsets = pa.array(rows.item_offsets(), pa.int32())
            return pa.MapArray.from_arrays(offsets, items.field(0), items.field(1), mask=mask)
        return pa.LargeListArray.from_arrays(rows.item_offsets(), items, mask=mask)
    values = _leaf_array(pages, rows, is_null)
    if isinstance(type, pa.BaseExtensionType):
        return type.wrap_array(values.cast(type.storage_type))
    return values


def _leaf_array(pages: Pages, rows: _core.PageRows, is_null: NDArray[np.bool_]) -> pa.Array:
    type = pages.type
    if types.is_null(type):
        return pa.nulls(len(is_null))
    if pages.dtype is None:
        type = pa.large_string() if is_text(type) else pa.large_binary()
        buffers = [rows.byte_offsets(), rows.values(np.dtype(np.uint8))]
    elif types.is_boolean(type):
        buffers = [np.packbits(rows.values(pages.dtype), bitorder="little")]
    elif types.is_decimal(type):
        buffers = [_widened(rows.values(pages.dtype), type.byte_width)]
    elif pages.dtype.itemsize != type.byte_width:
        buffers = [as_dtype(rows.values(pages.dtype), np.dtype(f"i{type.byte_width}"))]
    else:
        buffers = [rows.values(np.dtype(np.uint8))]
    validity = np.packbits(~is_null, bitorder="little")
    return pa.Array.from_buffers(type, len(is_null), list(map(pa.py_buffer, [validity, *buffers])))


def _widened(stored: NDArray[Any], width: int) -> NDArray[np.uint8]:
    """Little-endian integers of `width` bytes. Those that are stored as bytes are big-endian."""
    digits = stored.view(np.uint8).reshape(-1, stored.itemsize)
    digits = digits[:, ::-1] if stored.dtype.kind == "V" else digits
    wide = np.zeros((len(stored), max(width, stored.itemsize)), np.uint8)
    wide[digits[:, -1] >= 0x80] = 0xFF
    wide[:, : stored.itemsize] = digits
    return np.ascontiguousarray(wide[:, :width])
