"""AnnData's data frames: their columns, and the genes and cells that they name.

In version 0.6 ``obs`` and ``var`` are record arrays, with categories in ``uns/NAME_categories``.
Later they are groups, with categories in ``__categories/NAME`` (0.7) or ``NAME/categories`` (0.8).
"""

import posixpath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread._errors import CorruptDataError
from fastread.formats.container import Container, decoded_labels
from fastread.readers.views import Converted
from fastread.sources.array import Array
from fastread.sources.table import Table
from fastread.sources.variable import of_genes


def is_annotated(container: Container, name: str) -> bool:
    """Whether `name` is a dense matrix of genes, or a column that is more than a plain array."""
    if container.is_group(name):
        return bool(_categories_name(container, name)) or _is_nullable(container, name)
    if container.is_array(name):
        return bool(_frame_name(container, name, "var") or _categories_name(container, name))
    return _is_record_field(container, name)


def open_annotated(container: Container, name: str) -> Array | Table:
    if _is_nullable(container, name):
        return Table({part: container.array(f"{name}/{part}") for part in ("values", "mask")})
    meaning = axis_names(container, name, "var")
    if categories := _categories_name(container, name):
        meaning = {"categories": _labels(container, categories)}
    if container.is_array(name):
        return container.array(name, meaning)
    if container.is_group(name):
        codes = container.vector(f"{name}/codes")
        return Array(codes, container.label(name), container.attrs(name), meaning)
    frame, field = posixpath.split(name)
    records = container.reader(frame)
    column = Converted(records, records.dtype[field], lambda at, out: np.copyto(out, at[field]))
    return Array(column, container.label(name), None, meaning)


def axis_names(container: Container, name: str, axis: str) -> dict[str, Any]:
    """The genes (`axis` "var") or cells ("obs") of the matrix `name`, if the file names them."""
    places = [posixpath.join(name, ids) for ids in ("features/id", "genes")]  # 10x
    if frame := _frame_name(container, name, axis):
        places = [posixpath.join(frame, container.text("_index", frame) or "index")]
    for place in places:
        if place in container or _is_record_field(container, place):
            names = _labels(container, place)
            return of_genes(names) if axis == "var" else {"cells": names}
    return {}


def _frame_name(container: Container, name: str, axis: str) -> str | None:
    """The data frame "obs" or "var", if `name` is a matrix of cells by genes."""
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
        return frame if container.has_attribute("_index", frame) else None
    return frame if _is_record_field(container, f"{frame}/index") else None


def _categories_name(container: Container, name: str) -> str | None:
    """Where the categories of the column `name` are, if it is categorical."""
    if container.is_group(name):
        is_categorical = container.text("encoding-type", name) == "categorical"
        return posixpath.join(name, "categories") if is_categorical else None
    frame, column = posixpath.split(name)
    beside = posixpath.join(frame, "__categories", column)
    place = beside if container.is_array(name) else f"uns/{column}_categories"
    return place if container.is_array(place) else None


def _is_nullable(container: Container, name: str) -> bool:
    """Whether `name` is a column of ``values``, with a ``mask`` of those that are missing."""
    encoding = container.text("encoding-type", name) if container.is_group(name) else ""
    return encoding.startswith("nullable-")


def _is_record_field(container: Container, name: str) -> bool:
    frame, field = posixpath.split(name)
    is_frame = frame in ("obs", "var", "raw.var") and container.is_array(frame)
    return is_frame and field in (container.reader(frame).dtype.names or ())


def _labels(container: Container, name: str) -> NDArray[Any]:
    """A whole column of genes, cells or categories."""
    if container.is_array(name):
        return decoded_labels(container.load(name))
    if _is_record_field(container, name):
        frame, field = posixpath.split(name)
        return decoded_labels(container.load(frame)[field])
    if container.is_array(f"{name}/codes"):
        labels, codes = _labels(container, f"{name}/categories"), container.load(f"{name}/codes")
        if (codes < 0).any():  # a missing label's code is -1
            labels = np.append(labels.astype(str), "nan")
        return labels.take(codes)
    if _is_nullable(container, name):
        return _labels(container, f"{name}/values")
    raise CorruptDataError("it is missing", container.path, name)
