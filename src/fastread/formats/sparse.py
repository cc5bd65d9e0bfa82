"""Conventions that spread one source over several arrays: AnnData, 10x Genomics and SciPy.

AnnData has had three layouts:

====== ========================== ================ ==========================
since  a sparse group's attribute ``obs``, ``var`` a column's categories
====== ========================== ================ ==========================
0.6    ``h5sparse_format``        record arrays    ``uns/NAME_categories``
0.7    ``encoding-type``          groups           ``obs/__categories/NAME``
0.8    ``encoding-type``          groups           ``obs/NAME/categories``
====== ========================== ================ ==========================
"""

import functools
import posixpath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastread._errors import CorruptDataError
from fastread.formats.container import Container
from fastread.readers.batch import Indices
from fastread.readers.boxes import Boxes
from fastread.readers.reader import ArrayReader
from fastread.readers.sparse import Origin, SparseRows
from fastread.readers.views import Converted
from fastread.sources.array import Array
from fastread.sources.source import Source
from fastread.sources.sparse import SparseArray
from fastread.sources.table import Table

_SCIPY_FORMATS = "bsr", "coo", "csc", "csr", "dia"
_COMPRESSED_PARTS = "data", "indices", "indptr", "shape"


class _Matrix(NamedTuple):
    """What a file says of a sparse matrix."""

    #: None where the file does not tell CSR from CSC.
    format: str | None
    shape: Any


def main_matrix(container: Container) -> str | None:
    """The name that is meant when none is given, if a convention says."""
    if all(name in container for name in ("X", "obs", "var")):
        return "X"
    if container.is_array("matrix") and container.is_group("col_attrs"):  # loom
        return "matrix"
    if _sparse_matrix(container, ""):
        return ""
    # 10x calls it "matrix", and in version 2 names it after the genome.
    children = container.children()
    name = children[0] if len(children) == 1 else "matrix"
    return name if _sparse_matrix(container, name) else None


def is_encoded(container: Container, name: str) -> bool:
    """Whether `name` is a sparse matrix, a matrix of genes or a column of a data frame."""
    if container.is_group(name):
        is_column = _categories_name(container, name) or _is_nullable(container, name)
        return bool(is_column or _sparse_matrix(container, name))
    if container.is_array(name):
        return bool(_annotation(container, name, "var") or _categories_name(container, name))
    return _is_record_field(container, name)


def open_encoded(container: Container, name: str) -> Source[Any]:
    """The source for a name that `is_encoded`."""
    if matrix := _sparse_matrix(container, name):
        return _open_sparse(container, name, matrix)
    if _is_nullable(container, name):
        return Table({part: container.array(f"{name}/{part}") for part in ("values", "mask")})
    meaning = _axis_names(container, name, "var")
    if categories := _categories_name(container, name):
        meaning = {"categories": _labels(container, categories)}
    if container.is_array(name):
        return container.array(name, meaning)
    if container.is_group(name):
        codes = _member(container, name, "codes")
        return Array(codes, container.label(name), container.attrs(name), meaning)
    frame, field = posixpath.split(name)
    records = container.reader(frame)
    column = Converted(records, records.dtype[field], lambda at, out: np.copyto(out, at[field]))
    return Array(column, container.label(name), None, meaning)


def _sparse_matrix(container: Container, name: str) -> _Matrix | None:
    if not container.is_group(name):
        return None
    attrs = container.attrs(name)
    if (encoding := _text(attrs.get("encoding-type"))) in ("csr_matrix", "csc_matrix"):
        return _Matrix(encoding[:3], attrs.get("shape"))
    if "h5sparse_format" in attrs:
        return _Matrix(_text(attrs["h5sparse_format"]), attrs.get("h5sparse_shape"))
    saved_by_scipy = not name and all(map(container.is_array, ("format", "shape", "data")))
    if saved_by_scipy and not container.shape("format"):
        format = _text(container.load("format").item())
        return _Matrix(format, container.load("shape")) if format in _SCIPY_FORMATS else None

    member = functools.partial(posixpath.join, name)
    if not all(container.is_array(member(part)) for part in _COMPRESSED_PARTS):
        return None
    shape = container.load(member("shape"))
    if container.is_array(member("barcodes")):
        return _Matrix("csr", np.flip(shape))  # 10x: genes by cells as CSC is cells by genes as CSR
    # The four attributes, saved by hand. Only the length of indptr tells which axis it follows.
    if shape.shape != (2,) or shape.dtype.kind not in "iu":
        return None
    if shape[0] == shape[1]:
        return _Matrix(None, shape)
    return _Matrix("csc" if container.shape(member("indptr")) == (shape[1] + 1,) else "csr", shape)


def _open_sparse(container: Container, name: str, matrix: _Matrix) -> SparseArray:
    label, shape = container.label(name), np.asarray(matrix.shape)
    if matrix.format is None:
        raise ValueError(
            f"{label} is a square sparse matrix that does not say whether it is CSR or CSC; "
            "save it with scipy.sparse.save_npz"
        )
    if matrix.format not in ("csr", "csc"):
        raise ValueError(
            f"{label} is a sparse matrix in {matrix.format.upper()} format, whose rows can't be "
            "read one by one; save it as CSR (in SciPy, with .tocsr())"
        )
    if shape.dtype.kind not in "iu" or shape.ndim != 1 or (shape < 0).any():
        raise CorruptDataError(f"the matrix's shape is {matrix.shape}", container.path, name)
    if len(shape) != 2:
        raise ValueError(f"{label} has shape {tuple(shape.tolist())}, so it is not a matrix")

    by_row = matrix.format == "csr"
    length, width = shape.tolist() if by_row else shape[::-1].tolist()
    data = _member(container, name, "data", kinds="biufc")
    indices = _member(container, name, "indices")
    origin = Origin(0, container.path, posixpath.join(name, "indices"))
    if indices.length != data.length:
        cause = f"it has {indices.length} entries, but data has {data.length}"
        raise CorruptDataError(cause, origin.path, origin.dataset)
    indptr = _checked_indptr(container, name, length, data)

    rows = SparseRows(data, indices, indptr[:-1], indptr[1:], width, [origin])
    # A CSC matrix can be joined only as its transpose, whose columns are the cells.
    meaning = _axis_names(container, name, "var" if by_row else "obs")
    source = SparseArray(rows, width, data.dtype, label, container.attrs(name), meaning)
    return source if by_row else source.T


def _member(container: Container, group: str, part: str, kinds: str = "iu") -> ArrayReader:
    """One of the flat arrays that `group` must hold."""
    name = posixpath.join(group, part)
    if not container.is_array(name) or len(container.shape(name)) != 1:
        raise CorruptDataError("it is missing, or not of one dimension", container.path, name)
    reader = container.reader(name)
    if reader.dtype.kind not in kinds:
        raise CorruptDataError(f"it can't have dtype {reader.dtype}", container.path, name)
    return reader


def _checked_indptr(container: Container, name: str, length: int, data: ArrayReader) -> Indices:
    def damage(cause: str) -> CorruptDataError:
        return CorruptDataError(cause, container.path, posixpath.join(name, "indptr"))

    reader = _member(container, name, "indptr")
    if reader.length != length + 1:
        raise damage(f"it has {reader.length} entries, but the matrix's shape needs {length + 1}")
    indptr = reader.read_quietly().astype(np.int64, copy=False)
    wrong = indptr > data.length
    wrong[0] = indptr[0] != 0
    wrong[1:] |= indptr[1:] < indptr[:-1]
    if wrong.any():
        place = int(wrong.argmax())
        raise damage(f"it must rise from 0 to {data.length}, but entry {place} is {indptr[place]}")
    # A writer may reserve more room than it fills, but then that room is blank.
    end = int(indptr[-1])
    if end < data.length and data.read_quietly(Boxes(np.array([[end]]), (1,), (1,))).any():
        raise damage(f"it ends at {end}, but there are {data.length} values")
    return indptr


def _axis_names(container: Container, name: str, axis: str) -> dict[str, NDArray[Any]]:
    """The genes (`axis` "var") or cells ("obs") of the matrix `name`, if the file names them."""
    what = "genes" if axis == "var" else "cells"
    if frame := _annotation(container, name, axis):
        index = posixpath.join(frame, _text(container.attrs(frame).get("_index")) or "index")
        places = [index]
    else:
        places = [posixpath.join(name, ids) for ids in ("features/id", "genes")]  # 10x
    for place in places:
        if place in container or _is_record_field(container, place):
            return {what: _labels(container, place)}
    return {}


def _annotation(container: Container, name: str, axis: str) -> str | None:
    """The data frame "obs" or "var", if `name` is a matrix of cells by genes in AnnData."""
    parent, last = posixpath.split(name)
    if posixpath.basename(parent) == "layers":
        frame = posixpath.join(posixpath.dirname(parent), axis)
    elif last in ("X", "raw.X"):
        frame = name.removesuffix("X") + axis
    else:
        return None
    if axis == "obs" and frame not in container:  # the raw matrix has no cells of its own
        frame = "obs"
    if container.is_group(frame):
        return frame if "_index" in container.attrs(frame) else None
    return frame if _is_record_field(container, f"{frame}/index") else None


def _categories_name(container: Container, name: str) -> str | None:
    """Where the categories of the column `name` are, if it is categorical."""
    frame, column = posixpath.split(name)
    if container.is_group(name):
        is_categorical = _text(container.attrs(name).get("encoding-type")) == "categorical"
        return posixpath.join(name, "categories") if is_categorical else None
    if container.is_array(name):
        place = posixpath.join(frame, "__categories", column)
    else:
        place = f"uns/{column}_categories"
    return place if container.is_array(place) else None


def _is_nullable(container: Container, name: str) -> bool:
    """Whether `name` is a column of ``values``, with a ``mask`` of those that are missing."""
    if not container.is_group(name):
        return False
    return _text(container.attrs(name).get("encoding-type")).startswith("nullable-")


def _is_record_field(container: Container, name: str) -> bool:
    """Whether `name` is a column of a data frame that is stored as one array of records."""
    frame, field = posixpath.split(name)
    is_frame = frame in ("obs", "var", "raw.var") and container.is_array(frame)
    return is_frame and field in (container.reader(frame).dtype.names or ())


def _labels(container: Container, name: str) -> NDArray[Any]:
    """A whole column of genes, cells or categories, with its text decoded."""
    if container.is_array(name):
        values = np.atleast_1d(container.load(name))
    elif _is_record_field(container, name):
        frame, field = posixpath.split(name)
        values = container.load(frame)[field]
    elif container.is_array(f"{name}/codes"):
        values = _labels(container, f"{name}/categories")[container.load(f"{name}/codes")]
    elif _is_nullable(container, name):
        return _labels(container, f"{name}/values")
    else:
        raise CorruptDataError("it is missing", container.path, name)
    return _decoded(tuple(values.tolist())) if values.dtype.kind in "OS" else values


@functools.lru_cache(maxsize=8)
def _decoded(texts: tuple[bytes | str, ...]) -> NDArray[np.str_]:
    """Cached so that a thousand shards share one list of genes."""
    decoded = np.array([_text(text) for text in texts], str)
    decoded.flags.writeable = False
    return decoded


def _text(value: object) -> str:
    """A string that may be stored as bytes, or in an array of one. Anything else is ""."""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return value if isinstance(value, str) else ""
