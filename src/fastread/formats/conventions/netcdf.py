"""An array as netCDF and the CF conventions see it: a variable, with units and dimensions."""

import posixpath
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from fastread.formats.container import Container, as_text, decoded_labels
from fastread.formats.conventions import loom
from fastread.formats.conventions.packing import unpacked, with_packing
from fastread.readers.views import Padded
from fastread.runtime.warn import warn_about
from fastread.sources.array import Array
from fastread.sources.times import time_units
from fastread.sources.variable import VARIABLE, Axis, Labels, LazyVariable, Variable

# Starts the stored name of a variable that is named as a dimension which it does not lie on.
_RENAMED = "_nc4_non_coord_"


def stored_name(container: Container, name: str) -> str:
    """Where the variable `name` lies. For a name that is only a dimension, that is nowhere."""
    if not container.is_bare_dimension(name):
        return name
    group, last = posixpath.split(name)
    return posixpath.join(group, _RENAMED + last)


def own_name(container: Container, stored: str) -> str:
    """Undoes `stored_name`."""
    name = stored.replace(_RENAMED, "", 1)
    return name if name != stored and container.is_bare_dimension(name) else stored


def as_variable(container: Container, name: str, array: Array, decode: bool) -> Array:
    """`array`, which reads `name`, decoded if asked, and with what `concat` compares."""
    attrs, dtype = array._attrs, array.dtype
    is_loom, has_dimensions = loom.is_matrix(container, name), container.has_dimension_names(name)
    if not (attrs or dtype.metadata or dtype.names or has_dimensions or is_loom):
        return array
    shape = container.full_shape(name) if has_dimensions and container.shape(name) else array.shape
    array = with_packing(array, decode)
    is_promoted = False
    if shape != array.shape and decode:
        is_promoted = array.dtype.kind in "iu"
        array = _padded(array, shape)
    elif shape != array.shape:
        warn_about(
            "short variable",
            f"{array._label} is read as it is stored, with shape {array.shape}, but its unlimited "
            f"dimension gives it {shape}; decode=True pads it with missing values, as netCDF does.",
        )

    @cache
    def read() -> Variable:
        if is_loom:
            return Variable(axes=loom.axes(container, name), codes=_codes(dtype))
        if has_dimensions:
            return _on_dimensions(container, name, shape, _codes(dtype))
        return Variable(*_units_and_calendar(attrs), codes=_codes(dtype))

    meaning = {**array._meaning, VARIABLE: LazyVariable(read, decode, is_promoted)}
    return Array(array._reader, array._label, array._attrs, meaning)


def _padded(array: Array, shape: tuple[int, ...]) -> Array:
    if array.dtype.kind in "iu":
        array = array.astype(np.float32 if array.dtype.itemsize <= 2 else np.float64)
    fills = {"f": np.nan, "O": b""}
    fill = fills.get(array.dtype.kind, np.zeros((), array.dtype))
    return array._view(Padded(array._reader, shape, fill))


def _codes(dtype: np.dtype[Any], path: str = "") -> dict[str, Mapping[str, int]]:
    """Enums are in a dtype's metadata."""
    if codes := dict(dtype.base.metadata or {}).get("enum"):
        return {path: codes}
    fields = (
        _codes(dtype.base[name], posixpath.join(path, name)) for name in dtype.base.names or ()
    )
    return {name: codes for field in fields for name, codes in field.items()}


def _on_dimensions(
    closed: Container, name: str, shape: tuple[int, ...], codes: Mapping[str, Mapping[str, int]]
) -> Variable:
    with closed.reopened() as container:
        dimensions = container.dimensions(name)
        attrs = container.attrs(name)
        if dimensions and _is_bounds(container, name, dimensions[0].coordinate):
            attrs = container.attrs(dimensions[0].coordinate)

        def axis(place: int) -> Axis:
            (dimension, coordinate), size = dimensions[place], shape[place]
            if not place:  # only a transposed view is compared by it
                return Axis(dimension, cache(lambda: _coordinates(closed, coordinate, size)))
            labels = _coordinates(container, coordinate, size)
            return Axis(dimension, lambda: labels)

        axes = tuple(map(axis, range(min(len(dimensions), len(shape)))))
        return Variable(*_units_and_calendar(attrs), axes, codes)


def _is_bounds(container: Container, name: str, coordinate: str) -> bool:
    """The bounds of a coordinate's cells have its units, unless they state their own."""
    if not coordinate or container.shape(name)[1:] != (2,) or container.text("units", name):
        return False
    named = (container.text(key, coordinate) for key in ("bounds", "climatology"))
    return posixpath.basename(name) in named


def _units_and_calendar(attrs: Mapping[str, Any]) -> tuple[str, str]:
    return as_text(attrs.get("units")).strip(), as_text(attrs.get("calendar")).strip()


def _coordinates(closed: Container, name: str, size: int) -> Labels:
    """Times are given in seconds from one origin, so that their units make no difference."""
    if not name:
        return None
    with closed.reopened() as container:
        if container.is_bare_dimension(name) or container.shape(name) != (size,):
            return None
        attrs, values = container.attrs(name), decoded_labels(container.load(name))
        if values.dtype.kind not in "iuf":
            return values
        values = unpacked(values, attrs, container.label(name))
        if time := time_units(*_units_and_calendar(attrs)):
            return values.astype(np.float64) * float(time.step) + float(time.origin)
        return values
