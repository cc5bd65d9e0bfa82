"""Sources joined along the rows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np

from fastread.readers.views import Converted
from fastread.runtime.warn import OneWarning
from fastread.sources import variable
from fastread.sources.agreement import check_same_meaning, check_variables, join_advice
from fastread.sources.array import Array
from fastread.sources.foreign import as_sources
from fastread.sources.source import Source
from fastread.sources.times import Rebase, calendar_of, copy_times, time_units
from fastread.sources.variable import VARIABLE, Axis, Variable

S = TypeVar("S", bound=Source[Any])

_UNDESCRIBED = Variable()


def concat(sources: Iterable[S], *, join: str | Iterable[str] | None = None) -> S:
    """Joins sources of one kind along the rows, lazily.

    They may differ in length, format, chunks and compression. Fixed strings are widened to the
    widest, and times that were opened with ``decode=True`` are rebased on the first units.

    Parameters
    ----------
    join : "inner", "outer" or list of str, optional
        Matches the columns of matrices by gene, as `anndata.concat` does: the genes that all have,
        that any has, or those listed, in the order first seen or given. An absent gene is zero, and
        the result has `column_names`. Categories are united by name too, and numbers are promoted.

    Raises
    ------
    ValueError
        If they differ in row shape, dtype or columns, or in what their values mean: a netCDF
        scale, categories, an enum's codes, classes or genes. With `join`, if a wanted gene's name
        is repeated in a file.

    Warns
    -----
    DataWarning
        If they differ in units, calendar, order of dimensions, or a later axis's coordinates.
    """
    members = as_sources(sources, "concat")
    first = members[0]
    joined: Source[Any]
    with OneWarning():
        if join is None:
            for member in members:
                check_joinable(first, member)
                check_same_meaning(first, member)
            joined = _join(members) if len(members) > 1 else first._stack(members)
        else:
            from fastread.sources.alignment import aligned, checked_join  # which calls this

            joined = aligned(members, join := checked_join(join))
    joined = joined._with_label(joined_label(members))
    return cast(S, joined._with_recipe(partial(concat, members, join=join)))


def joined_label(members: Sequence[Source[Any]]) -> str:
    first = members[0]._label
    return f"{first} and {len(members) - 1} more" if len(members) > 1 else first


def common_dtype(sources: Sequence[Any]) -> np.dtype[Any]:
    """NumPy's promotion, except that a dtype that all share keeps its byte order."""
    first, *others = dict.fromkeys(source.dtype for source in sources)
    return np.result_type(first, *others) if others else first


def check_joinable(first: Source[Any], other: Source[Any]) -> None:
    """Refuses rows that no conversion makes alike."""
    # Arrays are compared as values: describing a dtype is slow, and there may be 10,000 shards.
    if isinstance(first, Array) and isinstance(other, Array):
        is_convertible = _widened(first.dtype, other.dtype) is not None or _promotes(first, other)
        if is_convertible and first.shape[1:] == other.shape[1:]:
            return
    try:
        first._check_joinable(other)
    except ValueError as refusal:
        raise ValueError(f"{refusal}{join_advice(first, other)}") from None


def prepare_to_join(source: Source[Any]) -> None:
    """Reads what `concat` compares, which is quicker while the file is still open."""
    for column in getattr(source, "_columns", {}).values():
        prepare_to_join(column)
    for axis in variable_of(source).axes[1:]:
        axis.labels()


def _join(members: Sequence[S]) -> S:
    variables = [variable_of(member) for member in members]
    alike: list[Any] = list(members)
    if isinstance(members[0], Array):
        alike, variables = _rebased(alike, variables)
        alike = _in_one_dtype(alike)
    described = [(m._label, v) for m, v in zip(members, variables, strict=True)]
    check_variables(described)
    joined: S = alike[0]._stack(alike)
    if lazies := [member._meaning[VARIABLE] for member in members if VARIABLE in member._meaning]:
        merged = _merged(variables)
        is_decoded = all(lazy.is_decoded for lazy in lazies)
        lazy = variable.LazyVariable(lambda: merged, is_decoded, any(z.is_promoted for z in lazies))
        return joined._with_meaning({**joined._meaning, VARIABLE: lazy})
    return joined


def variable_of(source: Source[Any]) -> Variable:
    lazy: variable.LazyVariable | None = source._meaning.get(VARIABLE)
    return lazy.get() if lazy else _UNDESCRIBED


def _merged(variables: Sequence[Variable]) -> Variable:
    """Each fact from the first that states it, so that a later `concat` compares with it."""
    merged = next((each for each in variables if each.units or each.calendar), _UNDESCRIBED)
    if axes := next((each.axes for each in variables if each.axes), ()):
        axes = variable.joined([each.axes[0] if each.axes else Axis() for each in variables], axes)
    codes: dict[str, dict[str, int]] = {}
    for each in variables:
        for field, members in each.codes.items():
            codes.setdefault(field, {}).update(members)
    return replace(merged, axes=axes, codes=codes)


def _rebased(arrays: list[Array], variables: list[Variable]) -> tuple[list[Array], list[Variable]]:
    """Decoded times in the first units, where the calendar is the same."""
    first = next((each for each in variables if each.units), _UNDESCRIBED)
    if not (new := time_units(first.units, first.calendar)):
        return arrays, variables
    for place, (array, each) in enumerate(zip(arrays, variables, strict=True)):
        old = _is_decoded_time(array) and time_units(each.units, each.calendar)
        if old and old != new and calendar_of(each.calendar) == calendar_of(first.calendar):
            rebase = Rebase(array.dtype, old, new)
            arrays[place] = array._view(Converted(array._reader, rebase.dtype, rebase))
            variables[place] = replace(each, units=first.units, calendar=first.calendar)
    return arrays, variables


def _in_one_dtype(arrays: list[Array]) -> list[Array]:
    dtypes = list(dict.fromkeys(array.dtype for array in arrays))
    if len(dtypes) == 1:
        return arrays
    dtype = np.result_type(*dtypes) if dtypes[0].kind in "iuf" else dtypes[0]
    for other in dtypes:
        if (wider := _widened(dtype, other)) is not None:
            dtype = wider
    return [_converted(array, dtype) for array in arrays]


def _converted(array: Array, dtype: np.dtype[Any]) -> Array:
    if array.dtype != dtype and _is_decoded_time(array):
        return array._view(Converted(array._reader, dtype, copy_times))
    return array.astype(dtype)


def _widened(ours: np.dtype[Any], theirs: np.dtype[Any]) -> np.dtype[Any] | None:
    """The dtype that holds both, if they differ only in the width of their strings."""
    if ours == theirs:
        return ours
    if ours.kind == theirs.kind and ours.kind in "SU":
        return max(ours, theirs, key=lambda dtype: dtype.itemsize)
    if ours.subdtype and ours.shape == theirs.shape:
        base = _widened(ours.base, theirs.base)
        return None if base is None else np.dtype((base, ours.shape))
    if ours.names and ours.names == theirs.names:
        fields = [(name, _widened(ours[name], theirs[name])) for name in ours.names]
        return None if any(dtype is None for _, dtype in fields) else np.dtype(fields)
    return None


def _promotes(first: Array, other: Array) -> bool:
    """Whether decoding has left two dtypes that are only two ways to hold the same numbers."""
    if not {first.dtype.kind, other.dtype.kind} <= set("iuf"):
        return False
    lazies = [array._meaning.get(VARIABLE) for array in (first, other)]
    is_padded = any(lazy and lazy.is_promoted for lazy in lazies)
    return is_padded or (_is_decoded_time(first) and _is_decoded_time(other))


def _is_decoded_time(array: Array) -> bool:
    lazy = array._meaning.get(VARIABLE)
    if not (lazy and lazy.is_decoded and array.dtype.kind in "iuf"):
        return False
    return time_units(lazy.read().units, lazy.read().calendar) is not None
