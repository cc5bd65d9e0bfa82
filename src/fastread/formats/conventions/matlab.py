"""MATLAB v7.3's empty and sparse matrices. Their axes are reversed, like a dense one's."""

import posixpath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread._errors import CorruptDataError
from fastread.formats.container import Container, check_rank
from fastread.formats.conventions.sparse import checked_indptr, sparse_rows
from fastread.readers.layout import is_too_large
from fastread.readers.memory import InMemory
from fastread.readers.reader import ArrayReader
from fastread.readers.sparse import SparseRows
from fastread.readers.views import Converted
from fastread.sources.array import Array
from fastread.sources.sparse import SparseArray

# As a matrix of each class is stored when it is not empty. Cells and structs hold references.
_DTYPES = {"double": "f8", "single": "f4", "logical": "u1", "char": "u2"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def is_empty(container: Container, name: str) -> bool:
    mark = container.attrs(name).get("MATLAB_empty") if container.is_array(name) else None
    return mark is not None and bool(np.any(mark))


def open_empty(container: Container, name: str) -> Array:
    """What is stored is the size of each dimension."""
    shape = tuple(container.vector(name).read_internally().tolist()[::-1])
    dtype = np.dtype(_DTYPES.get(container.text("MATLAB_class", name), "O"))
    check_rank(shape, container.label(name))
    if min(shape, default=1) != 0 or is_too_large(shape, dtype):
        raise CorruptDataError(f"it is marked as empty, with shape {shape}", container.path, name)
    return Array(InMemory(np.empty(shape, dtype)), container.label(name), container.attrs(name))


def is_sparse(container: Container, name: str) -> bool:
    return container.is_group(name) and container.has_attribute("MATLAB_sparse", name)


def open_sparse(container: Container, name: str) -> SparseArray:
    """It is stored column by column, so a row here is a column in MATLAB."""
    attrs = container.attrs(name)
    stated = np.ravel(attrs.get("MATLAB_sparse", []))
    if stated.dtype.kind not in "iu" or len(stated) != 1 or stated[0] < 0:
        raise CorruptDataError(f"the matrix's height is {stated}", container.path, name)
    names = [posixpath.join(name, part) for part in ("data", "ir", "jc")]
    length, width = max(0, container.vector(names[2]).length - 1), int(stated[0])
    data: ArrayReader
    if names[0] in container or names[1] in container:
        data = _as_complex(container.vector(names[0], kinds="biufcV"), container.label(name))
        rows = sparse_rows(container, data, names[1], names[2], length, width)
    else:  # a matrix of zeros has neither
        data = InMemory(np.empty(0, _DTYPES.get(container.text("MATLAB_class", name), "f8")))
        indptr = checked_indptr(container, names[2], length, data)
        rows = SparseRows(data, InMemory(np.empty(0, np.int64)), indptr[:-1], indptr[1:], width, [])
    return SparseArray(rows, width, data.dtype, container.label(name), attrs)


def _as_complex(data: ArrayReader, label: str) -> ArrayReader:
    """Complex numbers are stored as records, which a sparse matrix can't hold."""
    if data.dtype.kind != "V":
        return data
    if data.dtype.names != ("real", "imag"):
        raise ValueError(f"{label} is a sparse matrix of {data.dtype}, which are not numbers")

    def combine(stored: NDArray[Any], out: NDArray[Any]) -> None:
        out.real, out.imag = stored["real"], stored["imag"]

    return Converted(data, np.result_type(data.dtype["real"], np.complex64), combine)
