"""Checks the shapes, axes and dtypes that the user gives to an array's views."""

import math
import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastread.readers.outputs import Shape


def axis_number(axis: int, ndim: int) -> int:
    if not -ndim <= operator.index(axis) < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    return axis % ndim


def reshaped(old: Shape, arguments: Sequence[Any]) -> Shape:
    """The shape that ``reshape(*arguments)`` asks for, with any -1 worked out."""
    asked = _sizes(arguments[0] if len(arguments) == 1 else arguments)
    size, known = math.prod(old), math.prod(n for n in asked if n != -1)
    shape = asked
    if asked.count(-1) == 1 and known:
        shape = tuple(size // known if n == -1 else n for n in asked)
    if not shape or min(shape) < 0 or math.prod(shape) != size:
        raise ValueError(f"can't reshape an array of shape {old} into rows of an array {asked}")
    if size > sys.maxsize:
        raise ValueError(f"can't reshape an array of shape {old}: it has over 2**63 elements")
    return shape


def converted(old: np.dtype[Any], new: DTypeLike) -> np.dtype[Any]:
    """The dtype that NumPy's ``astype(new)`` gives, provided that it does not depend on values."""
    asked = np.dtype(new)
    unsized = asked.itemsize == 0 or (asked.kind in "mM" and "[" not in asked.str)
    if asked.subdtype or (unsized and old.kind in ("O" if asked.kind in "SUV" else "OSU")):
        raise TypeError(f"can't convert {old} to {asked} lazily: give a plain dtype with a size")
    resolved: np.dtype[Any] = np.empty(0, old).astype(asked).dtype
    return resolved


def patch_and_stride(
    whole: Shape, shape: int | Sequence[int], stride: int | Sequence[int]
) -> tuple[Shape, Shape]:
    """The patch's size and stride on every axis of an array of shape `whole`."""
    patch = _sizes(shape)
    steps = _sizes(stride) if np.ndim(stride) else _sizes(stride) * len(patch)
    fits = all(1 <= width <= size for width, size in zip(patch, whole, strict=False))
    if not (fits and 1 <= len(patch) <= len(whole)):
        raise ValueError(f"a patch of shape {patch} does not fit an array of shape {whole}")
    if len(steps) not in (len(patch), len(whole)) or min(steps) < 1:
        raise ValueError(f"stride must be positive, one or one for each of {patch}, not {stride}")
    return patch + whole[len(patch) :], steps + (1,) * (len(whole) - len(steps))


def _sizes(sizes: Any) -> Shape:
    return tuple(map(operator.index, sizes if np.ndim(sizes) else [sizes]))
