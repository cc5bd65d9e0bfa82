"""Whether the values of sources that are joined mean the same."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread.runtime.warn import warn_about
from fastread.sources.physical_units import factors_of
from fastread.sources.source import Source
from fastread.sources.times import calendar_of, time_units
from fastread.sources.variable import GENES, VARIABLE, Axis, Variable

SCALING = "scale_factor", "add_offset"
_PACKING = *SCALING, "_FillValue", "missing_value", "_Unsigned"
_JOINED_BY_NAME = GENES, "categories", "classes"
_JOIN_ADVICE = '; to match them by name, use concat(open_each(...), join="inner") or "outer"'
# Coordinates that are closer than this share of their spacing were only rounded differently.
_SPACING_TOLERANCE = 1e-3

#: The label of each source, with what its file says.
Described = Sequence[tuple[str, Variable]]


def join_advice(first: Source[Any], other: Source[Any]) -> str:
    """For rows that differ because their genes do, or the number of their categories."""
    for name in "column_names", "categories":
        if all(getattr(source, name, None) is not None for source in (first, other)):
            return _JOIN_ADVICE
    return ""


def check_same_meaning(first: Source[Any], other: Source[Any]) -> None:
    """Refuses another scale, or other categories, classes or genes."""
    for name in (first._meaning.keys() | other._meaning.keys()) - {VARIABLE}:
        ours, theirs = first._meaning.get(name), other._meaning.get(name)
        if not _same(ours, theirs):
            advice = "; open them with decode=True" if name in _PACKING else ""
            if name in _JOINED_BY_NAME and ours is not None and theirs is not None:
                advice = _JOIN_ADVICE
            raise _refusal(first._label, other._label, name, ours, theirs, advice)


def check_same_scaling(members: Sequence[Source[Any]]) -> None:
    for name in SCALING:
        first = members[0]
        for other in members[1:]:
            if not _same(ours := first._meaning.get(name), theirs := other._meaning.get(name)):
                _warn(first._label, other._label, name, ours, theirs, "open them with decode=True")
                return


def check_variables(described: Described) -> None:
    """What a file leaves unsaid agrees with anything."""
    _check_codes(described)
    _check_units([(label, each) for label, each in described if each.units or each.calendar])
    with_axes = [(label, each.axes) for label, each in described if each.axes]
    for label, axes in with_axes[1:]:
        _check_axes(*with_axes[0], label, axes)


def _check_codes(described: Described) -> None:
    """An enum may gain names from file to file, but no name or code may change its partner."""
    seen: dict[tuple[str, str | int], tuple[str | int, str, Mapping[str, int]]] = {}
    for label, variable in described:
        for field, codes in variable.codes.items():
            pairs: list[Any] = [*codes.items(), *zip(codes.values(), codes, strict=True)]
            for key, value in pairs:
                expected, first, ours = seen.setdefault((field, key), (value, label, codes))
                if value != expected:
                    what = f"the codes of {f'field {field!r}' if field else 'their enum'}"
                    advice = "; open them one by one, and map the codes"
                    raise _refusal(first, label, what, ours, codes, advice)


def _check_units(described: Described) -> None:
    for label, theirs in described[1:]:
        first, ours = described[0]
        calendars = calendar_of(ours.calendar), calendar_of(theirs.calendar)
        times = [time_units(each.units, each.calendar) for each in (ours, theirs)]
        if calendars[0] != calendars[1]:
            _warn(first, label, "calendar", *calendars, "convert them to one calendar first")
        elif all(times):
            if times[0] != times[1]:
                units = [f"{each.units} ({each.calendar or 'standard'})" for each in (ours, theirs)]
                _warn(first, label, "units", units[0], units[1], "decode=True rebases the times")
        elif ours.units and theirs.units and factors_of(ours.units) != factors_of(theirs.units):
            advice = "open them one by one, and convert the values"
            _warn(first, label, "units", ours.units, theirs.units, advice)


def _check_axes(first: str, ours: Sequence[Axis], label: str, theirs: Sequence[Axis]) -> None:
    names = [axis.name for axis in ours], [axis.name for axis in theirs]
    if len(ours) != len(theirs):
        return
    if any(mine != name and name and name in names[0] for mine, name in zip(*names, strict=True)):
        advice = "open them one by one; the view .T reverses the axes"
        _warn(first, label, "the order of their dimensions", *names, advice)
        return
    for mine, other in zip(ours[1:], theirs[1:], strict=True):
        if (expected := mine.labels()) is None or (labels := other.labels()) is None:
            continue
        if "units" in (mine.match, other.match):
            if mine.match == other.match:
                pairs = zip(expected.tolist(), labels.tolist(), strict=False)
                for a, b in filter(all, pairs):
                    _check_units([(first, Variable(a)), (label, Variable(b))])
            continue
        if "direction" in (mine.match, other.match):
            if _direction(expected) * _direction(labels) >= 0:
                continue
        elif _close(expected, labels):
            continue
        if mine.match == other.match == "required":
            raise _refusal(first, label, mine.name, expected, labels, _JOIN_ADVICE)
        advice = "open them one by one, and align that axis"
        if mine.name == "cells":
            advice = "to join cells, use concat([file.T for file in files])"
        _warn(first, label, f"the labels of axis {mine.name!r}", expected, labels, advice)


def _direction(labels: NDArray[Any]) -> int:
    if labels.dtype.kind not in "iuf" or not len(labels):
        return 0
    steps = np.diff(labels.astype(np.float64))
    return int((steps > 0).all()) - int((steps < 0).all())


def _close(ours: NDArray[Any], theirs: NDArray[Any]) -> bool:
    """Equal, but for having been computed or stored with another precision."""
    if ours is theirs or _same(ours, theirs):
        return True
    kinds = {ours.dtype.kind, theirs.dtype.kind}
    if ours.shape != theirs.shape or "f" not in kinds or kinds - set("iuf"):
        return False
    precision = max(np.finfo(each.dtype).eps for each in (ours, theirs) if each.dtype.kind == "f")
    steps = np.abs(np.diff(ours.astype(np.float64)))
    slack = np.nan_to_num(steps.min()) * _SPACING_TOLERANCE if len(steps) else 0
    return np.allclose(ours, theirs, rtol=float(precision), atol=slack, equal_nan=True)


def _same(ours: Any, theirs: Any) -> bool:
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    floats = ours.dtype.kind == theirs.dtype.kind == "f"
    return np.array_equal(ours, theirs, equal_nan=floats)


def _refusal(first: str, other: str, what: str, ours: Any, theirs: Any, advice: str) -> ValueError:
    return ValueError(f"can't join {other} to {first}: {_difference(what, ours, theirs)}{advice}")


def _warn(first: str, other: str, what: str, ours: Any, theirs: Any, advice: str) -> None:
    difference = _difference(what, ours, theirs)
    warn_about(what, f"{other} is joined to {first} as it is, but {difference}; {advice}.")


def _difference(what: str, ours: Any, theirs: Any) -> str:
    brief = [np.array2string(np.asarray(x), threshold=8, separator=", ") for x in (theirs, ours)]
    return f"they differ in {what} ({brief[0]} against {brief[1]})"
