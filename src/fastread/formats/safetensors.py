"""safetensors: the length of a JSON header, the header, and the tensors' bytes in C order."""

import json
import math
from functools import partial
from typing import Any

import numpy as np

from fastread._errors import CorruptDataError
from fastread.formats.container import FlatContainer
from fastread.formats.format import Options
from fastread.readers.layout import Layout, is_too_large
from fastread.store.blob import Blob

_DTYPES = {
    "BOOL": "?",
    "U8": "u1",
    "U16": "<u2",
    "U32": "<u4",
    "U64": "<u8",
    "I8": "i1",
    "I16": "<i2",
    "I32": "<i4",
    "I64": "<i8",
    "F16": "<f2",
    "F32": "<f4",
    "F64": "<f8",
    "C64": "<c8",
}
_LENGTH_BYTES = 8
# The format's own limit.
_MAX_HEADER_BYTES = 100_000_000


def open_safetensors(blob: Blob, options: Options) -> FlatContainer:
    """The file's tensors. Its metadata is their `attrs`."""
    with blob.open() as file:
        length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        if length > min(_MAX_HEADER_BYTES, blob.size - _LENGTH_BYTES):
            raise CorruptDataError(
                f"the safetensors header claims {length:,} bytes; the file has {blob.size:,}, "
                f"and the format allows {_MAX_HEADER_BYTES:,}",
                blob.name,
                offset=0,
            )
        try:
            tensors = json.loads(file.read(length).decode())
            attrs = dict(tensors.pop("__metadata__", None) or {})
        except (ValueError, TypeError, RecursionError) as error:
            cause = f"the safetensors header is damaged ({error})"
            raise CorruptDataError(cause, blob.name, offset=_LENGTH_BYTES) from None
    start = _LENGTH_BYTES + length
    layouts = {name: partial(_layout, blob, start, name, tensors[name]) for name in tensors}
    return FlatContainer(blob, options.engine, "safetensors", layouts, attrs)


def _layout(blob: Blob, start: int, name: str, entry: Any) -> Layout:
    match entry:
        case {"dtype": str(code), "shape": [*shape], "data_offsets": [begin, end]} if all(
            type(number) is int and 0 <= number < 2**63 for number in (*shape, begin, end)
        ):
            pass
        case _:
            cause = "its entry in the header lacks a valid dtype, shape or data_offsets"
            raise CorruptDataError(cause, blob.name, name, _LENGTH_BYTES)
    if code not in _DTYPES:
        raise ValueError(
            f"{blob.name}: {name!r} has dtype {code}, which NumPy lacks; "
            f"the readable dtypes are {', '.join(_DTYPES)}"
        )
    dtype = np.dtype(_DTYPES[code])
    if is_too_large(tuple(shape), dtype):
        cause = f"its shape, {tuple(shape)}, is too large for any file"
        raise CorruptDataError(cause, blob.name, name, _LENGTH_BYTES)
    size = math.prod(shape) * dtype.itemsize
    if size != end - begin:
        cause = f"shape {tuple(shape)} of {code} takes {size:,} bytes, but it has {end - begin:,}"
        raise CorruptDataError(cause, blob.name, name, start + begin)
    if start + end > blob.size:
        cause = f"the file is cut short: it has {blob.size:,} bytes and needs {start + end:,}"
        raise CorruptDataError(cause, blob.name, name, blob.size)
    return Layout.contiguous(blob, name, tuple(shape), dtype, start + begin)
