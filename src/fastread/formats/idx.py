"""IDX, the format of MNIST: two zero bytes, a type, a rank, the sizes and the values."""

import math
import struct

import numpy as np

from fastread._errors import CorruptDataError
from fastread.formats.container import FlatContainer
from fastread.formats.format import Options
from fastread.readers.layout import Layout, is_too_large
from fastread.store.blob import Blob

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_MAGIC_BYTES = 4


def open_idx(blob: Blob, options: Options) -> FlatContainer:
    """The file's one, unnamed array. Its dtype is big-endian, as the file is."""
    with blob.open() as file:
        _, _, code, rank = file.read(_MAGIC_BYTES)
        sizes = file.read(4 * rank)
    if len(sizes) < 4 * rank:
        raise CorruptDataError("the IDX header is cut short", blob.name, offset=blob.size)
    shape, dtype = struct.unpack(f">{rank}I", sizes), np.dtype(_DTYPES[code])
    start = _MAGIC_BYTES + len(sizes)
    # Four bytes are a weak signature. The size is what tells IDX from other binary data.
    expected = start + math.prod(shape) * dtype.itemsize
    if expected != blob.size:
        raise CorruptDataError(
            f"the IDX header promises shape {shape} of {dtype.name}, which takes {expected:,} "
            f"bytes, but the file has {blob.size:,}; if it has no header, use open_raw",
            blob.name,
            offset=min(expected, blob.size),
        )
    if is_too_large(shape, dtype):
        cause = f"the IDX header's shape, {shape}, is too large for any file"
        raise CorruptDataError(cause, blob.name, offset=_MAGIC_BYTES)
    layout = Layout.contiguous(blob, "", shape, dtype, start)
    return FlatContainer(blob, options.engine, "IDX", {"": lambda: layout})
