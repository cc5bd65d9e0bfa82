"""Sources joined along the rows."""

from collections.abc import Iterable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fastread.sources.source import Source, Usage

S = TypeVar("S", bound=Source[Any])


def concat(sources: Iterable[S]) -> S:
    """Joins sources of one kind along the rows, lazily.

    They may differ in length, format, chunks and compression.

    Raises
    ------
    ValueError
        If they differ in row shape, dtype or columns, or in what their values mean: a netCDF
        scale, categories, classes or genes.
    """
    if isinstance(sources, Source):
        raise TypeError("concat takes a list of sources, not one source")
    members = list(sources)
    if not members:
        raise ValueError("concat needs at least one source")
    first = members[0]
    for member in members:
        if not isinstance(member, Source):
            raise TypeError(f"concat joins fastread's sources, not {type(member).__name__}")
        first._check_joinable(member)
        _check_same_meaning(first, member)
    joined = first._stack(members)
    joined._usage = Usage()
    if len(members) > 1:
        joined._label = f"{first._label} and {len(members) - 1} more"
    return joined._remember(partial(concat, members))


def _check_same_meaning(first: Source[Any], other: Source[Any]) -> None:
    for name in first._meaning.keys() | other._meaning.keys():
        ours, theirs = first._meaning.get(name), other._meaning.get(name)
        if not _same(ours, theirs):
            advice = "; open them with decode=True" if name in _PACKING else ""
            raise ValueError(
                f"can't join {other._label} to {first._label}: they differ in {name} "
                f"({_brief(theirs)} against {_brief(ours)}){advice}"
            )


_PACKING = "scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned"


def _same(ours: Any, theirs: Any) -> bool:
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    floats = ours.dtype.kind == theirs.dtype.kind == "f"
    return np.array_equal(ours, theirs, equal_nan=floats)


def _brief(value: Any) -> str:
    return np.array2string(np.asarray(value), threshold=8, separator=", ")
