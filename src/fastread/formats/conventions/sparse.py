"""Compressed sparse matrices, as AnnData, 10x Genomics and SciPy lay them out."""

import posixpath
from functools import partial
from typing import Any

import numpy as np

from fastread._errors import CorruptDataError
from fastread.formats.container import Container, as_text
from fastread.formats.conventions.anndata import axis_names
from fastread.readers.batch import Indices
from fastread.readers.boxes import Boxes
from fastread.readers.reader import ArrayReader
from fastread.readers.sparse import Origin, SparseRows
from fastread.sources.sparse import SparseArray

_SCIPY_FORMATS = "bsr", "coo", "csc", "csr", "dia"
_PARTS = "data", "indices", "indptr"


def is_sparse(container: Container, name: str) -> bool:
    return container.is_group(name) and _format_and_shape(container, name) is not None


def open_sparse(container: Container, name: str) -> SparseArray:
    format, stated = _format_and_shape(container, name) or (None, None)
    label, shape = container.label(name), np.asarray(stated)
    if format is None:
        raise ValueError(
            f"{label} is a square sparse matrix that does not say whether it is CSR or CSC; "
            "save it with scipy.sparse.save_npz"
        )
    if format not in ("csr", "csc"):
        raise ValueError(
            f"{label} is a sparse matrix in {format.upper()} format, whose rows can't be "
            "read one by one; save it as CSR (in SciPy, with .tocsr())"
        )
    if shape.dtype.kind not in "iu" or shape.ndim != 1 or (shape < 0).any():
        raise CorruptDataError(f"the matrix's shape is {stated}", container.path, name)
    if len(shape) != 2:
        raise ValueError(f"{label} has shape {tuple(shape.tolist())}, so it is not a matrix")

    length, width = shape.tolist() if format == "csr" else shape[::-1].tolist()
    data, indices, indptr = (posixpath.join(name, part) for part in _PARTS)
    rows = sparse_rows(container, container.vector(data, "biufc"), indices, indptr, length, width)
    # A CSC matrix can be joined only as its transpose, whose columns are the cells.
    meaning = axis_names(container, name, "var" if format == "csr" else "obs")
    source = SparseArray(rows, width, rows.data.dtype, label, container.attrs(name), meaning)
    return source if format == "csr" else source.T


def sparse_rows(
    container: Container, data: ArrayReader, indices: str, indptr: str, length: int, width: int
) -> SparseRows:
    columns = container.vector(indices)
    if columns.length != data.length:
        cause = f"it has {columns.length} entries, but data has {data.length}"
        raise CorruptDataError(cause, container.path, indices)
    ends = checked_indptr(container, indptr, length, data)
    origin = Origin(0, container.path, indices)
    return SparseRows(data, columns, ends[:-1], ends[1:], width, [origin])


def _format_and_shape(container: Container, group: str) -> tuple[str | None, Any] | None:
    """What the file says of a sparse matrix. The format is None where CSR and CSC look alike."""
    if (encoding := container.text("encoding-type", group)) in ("csr_matrix", "csc_matrix"):
        return encoding[:3], container.attrs(group).get("shape")
    if format := container.text("h5sparse_format", group):  # AnnData 0.6
        return format, container.attrs(group).get("h5sparse_shape")
    saved_by_scipy = not group and all(map(container.is_array, ("format", "shape", "data")))
    if saved_by_scipy and not container.shape("format"):
        format = as_text(container.load("format"))
        return (format, container.load("shape")) if format in _SCIPY_FORMATS else None

    member = partial(posixpath.join, group)
    if not all(container.is_array(member(part)) for part in (*_PARTS, "shape")):
        return None
    shape = container.load(member("shape"))
    if container.is_array(member("barcodes")):
        return "csr", np.flip(shape)  # 10x: genes by cells as CSC is cells by genes as CSR
    # The four attributes, saved by hand. Only the length of indptr tells which axis it follows.
    if shape.shape != (2,) or shape.dtype.kind not in "iu":
        return None
    if shape[0] == shape[1]:
        return None, shape
    return "csc" if container.shape(member("indptr")) == (shape[1] + 1,) else "csr", shape


def checked_indptr(container: Container, name: str, length: int, data: ArrayReader) -> Indices:
    damage = partial(CorruptDataError, path=container.path, dataset=name)
    reader = container.vector(name)
    if reader.length != length + 1:
        raise damage(f"it has {reader.length} entries, but the matrix's shape needs {length + 1}")
    indptr = reader.read_internally().astype(np.int64, copy=False)
    wrong = indptr > data.length
    wrong[0] = indptr[0] != 0
    wrong[1:] |= indptr[1:] < indptr[:-1]
    if wrong.any():
        place = int(wrong.argmax())
        raise damage(f"it must rise from 0 to {data.length}, but entry {place} is {indptr[place]}")
    # A writer may reserve more room than it fills, but then that room is blank.
    end = int(indptr[-1])
    if end < data.length and data.read_internally(Boxes(np.array([[end]]), (1,), (1,))).any():
        raise damage(f"it ends at {end}, but there are {data.length} values")
    return indptr
