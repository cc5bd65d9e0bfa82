"""What a file says of an array's values and axes, and how views change that.

None of it is read until the array is joined to another.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastread.readers.batch import Indices
from fastread.readers.outputs import Shape

#: The key of a `LazyVariable` in a source's `_meaning`.
VARIABLE = "variable"

#: The name of an axis of genes, and the key of their names in a `_meaning`.
GENES = "genes"

Labels: TypeAlias = NDArray[Any] | None


@dataclass(frozen=True)
class Axis:
    name: str = ""
    #: Its coordinates, or the names of its genes or cells.
    labels: Callable[[], Labels] = lambda: None
    #: What joined arrays have to share: an error, a warning, or a warning if it runs backwards.
    #: The labels of stacked channels are their units, which may be spelt in several ways.
    match: Literal["required", "expected", "direction", "units"] = "expected"


@dataclass(frozen=True)
class Variable:
    units: str = ""
    calendar: str = ""
    #: The first is that of the rows. After `reshape`, the rest are those that a row still spans.
    axes: tuple[Axis, ...] = ()
    #: The code of each name of an enum, by the path of its field in a record.
    codes: Mapping[str, Mapping[str, int]] = field(default_factory=dict)


AxesChange: TypeAlias = Callable[[tuple[Axis, ...]], tuple[Axis, ...]]


@dataclass(frozen=True)
class LazyVariable:
    """`read` remembers its result."""

    read: Callable[[], Variable]
    #: Whether it was opened with ``decode=True``, which allows its times to be rebased.
    is_decoded: bool = False
    #: Whether it holds floats only so that it can be padded with NaN.
    is_promoted: bool = False
    changes: tuple[AxesChange, ...] = ()

    def get(self) -> Variable:
        variable = self.read()
        if not (self.changes and (axes := variable.axes)):
            return variable
        for change in self.changes:
            axes = change(axes)
        return replace(variable, axes=axes)


def with_axes(meaning: Mapping[str, Any], change: Callable[..., Any], *args: Any) -> Any:
    """A source's `_meaning` for a view whose axes are ``change(*args, axes)``."""
    if not (lazy := meaning.get(VARIABLE)):
        return meaning
    changes = *lazy.changes, functools.partial(change, *args)
    meaning = {**meaning, VARIABLE: (lazy := replace(lazy, changes=changes))}
    if GENES in meaning:  # the view may have picked some
        meaning[GENES] = next((a.labels() for a in lazy.get().axes if a.name == GENES), None)
    return meaning


def of_genes(names: NDArray[Any], ndim: int = 2) -> dict[str, Any]:
    """The `_meaning` of a matrix whose last axis has these names."""
    axes = *(Axis(),) * (ndim - 1), Axis(GENES, lambda: names, "required")
    return {GENES: names, VARIABLE: LazyVariable(lambda: Variable(axes=axes))}


def column_names(meaning: Mapping[str, Any], shape: Shape) -> Labels:
    """The genes, if they lie along the last axis, which is not that of the rows."""
    axes = lazy.get().axes if (lazy := meaning.get(VARIABLE)) and len(shape) > 1 else ()
    names = axes[-1].labels() if axes and axes[-1].name == GENES else None
    return names if names is not None and len(names) == shape[-1] else None


def transposed(ndim: int, axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
    return axes[::-1] if len(axes) == ndim else (Axis(),)


def reshaped(old: Shape, new: Shape, axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
    if new[0] == old[0]:
        return axes
    row_size = math.prod(new[1:])
    sizes = [math.prod(old[place:]) for place in range(len(old))]
    spanned = sum(bool(size) and row_size % size == 0 for size in sizes)
    return Axis(), *(axes[len(old) - spanned :] if len(axes) == len(old) else ())


def patched(old: Shape, patch: Shape, axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
    """Patches come from anywhere along the axes that they cut, and along the first."""
    if len(axes) != len(old):
        return (Axis(),)
    later = zip(axes[1:], old[1:], patch[1:], strict=True)
    cut = [
        axis if size == width else replace(axis, match="direction") for axis, size, width in later
    ]
    return *as_row(axes[:1]), *cut


def as_row(axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
    first = axes[0] if axes[0].match == "required" else replace(axes[0], match="direction")
    return Axis(), first, *axes[1:]


def sliced(
    ndim: int, origins: Sequence[tuple[int, range | Indices] | None], axes: tuple[Axis, ...]
) -> tuple[Axis, ...]:
    """`origins` are each new axis's old one, and the places on it."""
    if len(axes) != ndim:
        return (Axis(),)
    return tuple(subset(each[1], axes[each[0] :])[0] if each else Axis() for each in origins)


def windowed(axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
    return Axis(), Axis(), *axes[1:]


def subset(rows: range | Indices, axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
    def labels() -> Labels:
        whole = axes[0].labels()
        return None if whole is None else whole[rows]

    return replace(axes[0], labels=labels), *axes[1:]


def joined(firsts: Sequence[Axis], axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
    """`firsts` are the first axes of all that is joined."""

    def labels() -> Labels:
        each = [labels for axis in firsts if (labels := axis.labels()) is not None]
        return np.concatenate(each) if len(each) == len(firsts) else None

    return replace(axes[0], labels=labels), *axes[1:]
