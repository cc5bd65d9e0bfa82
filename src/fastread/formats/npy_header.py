"""The header of a .npy file. NumPy's own parsers are private for version 3, or bound it tightly."""

import ast
import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.format import descr_to_dtype

from fastread._errors import CorruptDataError
from fastread.formats import signatures
from fastread.readers.layout import is_too_large
from fastread.readers.outputs import Shape

#: Room for tens of thousands of fields, yet parsed in a fraction of a second.
MAX_HEADER_BYTES = 1 << 20

# For each major version: the size of the header's length, and the header's encoding.
_VERSIONS = {1: (2, "latin-1"), 2: (4, "latin-1"), 3: (4, "utf-8")}
# A string, or an integer with Python 2's suffix.
_STRING_OR_LONG = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|\b(\d+)L""")


class Header(NamedTuple):
    shape: Shape
    dtype: np.dtype[Any]
    fortran_order: bool
    #: Its own size, and so the offset of the values.
    size: int

    @property
    def value_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def read_header(read: Callable[[int], bytes], path: str, name: str = "") -> Header:
    """Parses what successive calls of ``read(size)`` return."""

    def exactly(size: int) -> bytes:
        if len(data := read(size)) < size:
            raise CorruptDataError("the .npy header is cut short", path, name)
        return data

    if exactly(len(signatures.NPY)) != signatures.NPY:
        raise CorruptDataError("it does not start with a .npy header", path, name)
    major, minor = exactly(2)
    if minor or major not in _VERSIONS:
        raise ValueError(f"{path} is of .npy version {major}.{minor}; fastread reads 1.0 to 3.0")
    width, encoding = _VERSIONS[major]
    length = int.from_bytes(exactly(width), "little")
    if length > MAX_HEADER_BYTES:
        raise ValueError(
            f"{path} claims a .npy header of {length:,} bytes; the limit is {MAX_HEADER_BYTES:,}"
        )
    text = exactly(length)
    try:
        return _parse(text.decode(encoding), len(signatures.NPY) + 2 + width + length)
    # literal_eval and NumPy's parser of dtypes raise all of these.
    except (SyntaxError, ValueError, TypeError, LookupError, MemoryError, RecursionError) as error:
        raise CorruptDataError(f"the .npy header is damaged ({error})", path, name) from None


@lru_cache(8)  # parsing is a quarter of opening a shard, and shards often have one shape
def _parse(text: str, size: int) -> Header:
    try:
        fields = ast.literal_eval(text)
    except SyntaxError:
        fields = ast.literal_eval(_STRING_OR_LONG.sub(r"\1\2", text))
    match fields:
        case {"descr": descr, "fortran_order": bool(fortran_order), "shape": tuple(shape)}:
            dtype = descr_to_dtype(descr)
        case _:
            raise ValueError("it lacks a descr, a fortran_order or a shape")
    if not all(type(length) is int and length >= 0 for length in shape):
        raise ValueError(f"its shape is {shape}")
    if dtype.shape:
        raise ValueError(f"its dtype, {dtype}, has axes of its own")
    if is_too_large(shape, dtype):
        raise ValueError(f"its shape, {shape}, is too large for any file")
    return Header(shape, dtype, fortran_order, size)
