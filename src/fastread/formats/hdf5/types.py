"""Whether a type's bytes in the file are what h5py returns. It converts many without a word."""

import struct
from typing import Any

import numpy as np
from h5py import h5t

from fastread.formats.hdf5.library import NotNative

_COMPLEX_CLASS = 11  # H5T_COMPLEX, from HDF5 2.0 on


def check_stored_as(file_type: h5t.TypeID, dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise NotNative("it holds variable-length data or references")
    if not is_stored_as(file_type, dtype):
        raise NotNative(f"h5py converts its type in the file to {dtype}")


def is_pytables_bool(file_type: h5t.TypeID) -> bool:
    """A byte of eight bits, or from PyTables 3.12 on of one, which h5py can't convert."""
    if file_type.get_class() != h5t.BITFIELD or file_type.get_size() != 1:
        return False
    # h5py has no getters for a bit field's offset and precision, which end its encoding.
    return struct.unpack("<HH", file_type.encode()[-4:]) in ((0, 1), (0, 8))


def is_stored_as(file_type: h5t.TypeID, dtype: np.dtype[Any]) -> bool:
    if file_type.get_size() != dtype.itemsize:
        return False
    if file_type.equal(h5t.py_create(dtype, logical=True)):
        return True

    # Types that differ from h5py's own in name only.
    kind = file_type.get_class()
    if kind == h5t.INTEGER:  # one byte has no byte order
        return dtype.itemsize == 1 and file_type.get_precision() == 8
    if kind == h5t.BITFIELD:
        return is_pytables_bool(file_type)
    if kind == h5t.STRING:  # netCDF's chars, which have no room for a terminator
        return dtype.itemsize == 1 and file_type.get_strpad() != h5t.STR_SPACEPAD
    if kind == h5t.ENUM and dtype.kind in "iu":
        return is_stored_as(file_type.get_super(), np.dtype(dtype.str))
    if kind == _COMPLEX_CLASS and dtype.kind == "c":
        return is_stored_as(file_type.get_super(), np.empty(0, dtype).real.dtype)
    if kind == h5t.ARRAY and dtype.subdtype:
        return is_stored_as(file_type.get_super(), dtype.subdtype[0])
    if kind == h5t.COMPOUND and dtype.fields:
        return all(
            file_type.get_member_offset(number) == offset
            and is_stored_as(file_type.get_member_type(number), field)
            for number, (field, offset, *_) in enumerate(dtype.fields.values())
        )
    return False
