"""Numbers with nulls.

Among readers, each is a record of the number and a flag, so that every view moves both without
knowing of masks. An `Array` turns the records into a `numpy.ma.MaskedArray`.
"""

from typing import Any

import numpy as np
import numpy.ma  # now, since a fork during NumPy's own lazy import would leave the child stuck
from numpy.typing import NDArray

from fastread.readers.batch import Batch
from fastread.readers.outputs import Shape

# No file's own records have these fields.
VALUE, IS_NULL = "fastread.value", "fastread.is_null"


def masked_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Packed: the value's bytes, then one byte that is 1 for a null."""
    return np.dtype([(VALUE, dtype), (IS_NULL, bool)])


def is_masked(dtype: np.dtype[Any]) -> bool:
    return dtype.names == (VALUE, IS_NULL)


def value_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype[VALUE] if is_masked(dtype) else dtype


def can_have_nulls(values: object) -> bool:
    """Whether it is a masked array. One of records has a mask for each field, which is not kept."""
    return isinstance(values, np.ma.MaskedArray) and not values.dtype.names


def has_nulls(values: object) -> bool:
    return can_have_nulls(values) and np.ma.is_masked(values)


def as_plain(values: object, what: str) -> NDArray[Any]:
    """As `numpy.asarray`, which would take whatever number lies under a null for a real one."""
    if has_nulls(values):
        raise TypeError(f"the {what} have nulls; say what a null means, with `.filled(value)`")
    return np.asarray(values)


def as_records(values: NDArray[Any]) -> NDArray[Any]:
    """Records of a masked array, or of a plain one, which has no nulls."""
    records = np.empty(values.shape, masked_dtype(values.dtype))
    records[VALUE], records[IS_NULL] = np.ma.getdata(values), np.ma.getmask(values)
    return records


def as_masked(records: NDArray[Any]) -> NDArray[Any]:
    return np.ma.MaskedArray(records[VALUE].copy(), records[IS_NULL].copy())


def output(batch: Batch, shape: Shape, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.ma.MaskedArray(batch.output(shape, dtype), batch.output(shape, np.dtype(bool)))


def copy_masked(records: NDArray[Any], out: Any) -> None:
    np.ma.getdata(out)[...] = records[VALUE]
    out.mask = records[IS_NULL]


def cast(stored: NDArray[Any], out: NDArray[Any]) -> None:
    """As `astype` does. Plain numbers may become records."""
    if is_masked(out.dtype) and not is_masked(stored.dtype):
        out[IS_NULL] = False
        out = out[VALUE]
    np.copyto(out, stored, casting="unsafe")
