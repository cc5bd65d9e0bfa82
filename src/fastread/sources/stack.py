"""Sources joined along a new axis."""

from collections.abc import Iterable
from functools import partial
from typing import Any, overload

import numpy as np

from fastread.readers.axes import NewAxis
from fastread.runtime.warn import OneWarning
from fastread.sources.agreement import (
    SCALING,
    check_same_meaning,
    check_same_scaling,
    check_variables,
)
from fastread.sources.array import Array
from fastread.sources.concat import common_dtype, joined_label, variable_of
from fastread.sources.foreign import as_sources
from fastread.sources.shapes import axis_number
from fastread.sources.table import Table
from fastread.sources.variable import VARIABLE, Axis, LazyVariable, Variable, as_row


@overload
def stack(sources: Iterable[Array], axis: int = 0) -> Array: ...
@overload
def stack(sources: Iterable[Table], axis: int = 0) -> Table: ...
def stack(sources: Iterable[Any], axis: int = 0) -> Array | Table:
    """Joins arrays of one shape along a new axis, as a lazy `numpy.stack`.

    With ``axis=0`` each source is a row, and with ``axis=1`` a channel of every row. Tables are
    stacked column by column.

    Raises
    ------
    ValueError
        If they differ in shape or in their columns, or if rows differ in their categories.

    Warns
    -----
    DataWarning
        If they differ in the order of their dimensions or in their coordinates, or if rows
        are packed with different scales.
    """
    members = as_sources(sources, "stack")
    first = members[0]
    stacked: Array | Table
    if all(isinstance(member, Table) for member in members):
        for member in members:
            first._check_joinable(member)
        names = members[0].columns
        stacked = Table({name: stack([table[name] for table in members], axis) for name in names})
    else:
        stacked = _stack_arrays(members, axis)
    return stacked._with_recipe(partial(stack, members, axis))


def _stack_arrays(arrays: list[Any], axis: int) -> Array:
    first = arrays[0]
    for array in arrays:
        if not isinstance(array, Array):
            raise TypeError(f"stack takes arrays or tables, but {array!r} is among them")
        if array.shape != first.shape:
            raise ValueError(
                f"can't stack {array._label}, of shape {array.shape}, on {first._label}, of shape "
                f"{first.shape}. For rows of differing length, use RaggedArray.of"
            )
    axis = axis_number(axis, first.ndim + 1)
    with OneWarning():
        check_variables([(array._label, _grid_of(array, axis)) for array in arrays])
        if not axis:
            check_same_scaling(arrays)
    if not axis and first.categories is not None:
        for array in arrays:
            check_same_meaning(first, array)
    dtype = common_dtype(arrays)
    readers = [array.astype(dtype)._reader for array in arrays]
    return Array(NewAxis(readers, axis), joined_label(arrays))._with_meaning(_meaning(arrays, axis))


def _meaning(arrays: list[Array], axis: int) -> dict[str, Any]:
    """What a later `concat` compares: the grid, and each channel's units, scale and categories."""
    variables = [variable_of(array) for array in arrays]
    ndim = arrays[0].ndim
    axes = next((each.axes for each in variables if len(each.axes) == ndim), (Axis(),) * ndim)
    if not axis:
        stacked = Variable(axes=as_row(axes))
    else:
        units = np.array([each.units for each in variables])
        stacked = Variable(axes=(*axes[:axis], Axis("", lambda: units, "units"), *axes[axis:]))
    meaning: dict[str, Any] = {VARIABLE: LazyVariable(lambda: stacked)}
    channels = arrays if axis else arrays[:1]
    if lists := [array.categories for array in channels if array.categories is not None]:
        meaning["the categories of their channels"] = np.concatenate(lists, dtype=object)
    for name in SCALING:
        values = [array._meaning.get(name) for array in channels]
        if any(value is not None for value in values):
            meaning[name] = np.hstack([np.nan if value is None else value for value in values])
    return meaning


def _grid_of(array: Array, axis: int) -> Variable:
    """Channels may differ in units, and files that are each a sample in their times too."""
    axes = variable_of(array).axes
    return Variable(axes=axes and ((Axis(), *axes) if axis else as_row(axes)))
