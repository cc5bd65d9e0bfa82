"""Samples that are a step of an episode with its neighbours."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from numbers import Number
from typing import Any, Literal, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastread.readers import masked
from fastread.readers.batch import Indices
from fastread.readers.boxes import offsets_of
from fastread.readers.reshaped import Reshaped
from fastread.readers.windows import IsPad, RaggedWindows, Steps, Windows
from fastread.sources import variable
from fastread.sources.array import Array
from fastread.sources.concat import concat
from fastread.sources.foreign import as_source, as_sources
from fastread.sources.ragged import RaggedArray
from fastread.sources.source import Source
from fastread.sources.table import Table

S = TypeVar("S", bound=Source[Any])
Offsets: TypeAlias = ArrayLike | Mapping[str, "Offsets"]
Pad: TypeAlias = Literal["edge"] | float | None
#: The offsets of a column, of each column of a table, or None for the step alone.
_Checked: TypeAlias = Indices | dict[str, "_Checked"] | None

_OWN_STEP = np.zeros(1, np.int64)
_FARTHEST_OFFSET = 2**60  # so that no sum overflows


def windows(
    episodes: S | Iterable[S], offsets: Offsets, *, ends: ArrayLike | None = None, pad: Pad = None
) -> S:
    """A lazy view whose rows are steps of episodes with their neighbours, never from another one.

    Parameters
    ----------
    episodes : list of Array or Table, or one such source
        One source is one episode, unless `ends` cuts it.
    offsets : sequence of int, or dict of them by column
        The steps of a window, counted from its own: ``[-1, 0]`` is the step before and the step
        itself. They become axis 1 of a batch. A column that a dict leaves out gives its own step,
        with no new axis.
    ends : sequence of int, optional
        The row after each episode's last.
    pad : "edge" or number, optional
        Left out, the rows are the steps whose windows lie wholly inside their episode. Otherwise
        they are all steps, padded with the nearest frame or the number, and a table gains a boolean
        ``<column>_is_pad`` for each windowed column.
    """
    if not (pad is None or isinstance(pad, Number) or (isinstance(pad, str) and pad == "edge")):
        raise ValueError(f'pad must be None, "edge" or a number, not {pad!r}')
    frames, borders = _frames(episodes, ends)
    checked = _checked(offsets, frames)
    every = np.concatenate([_OWN_STEP, *_each(checked)])
    before, after = (-int(every.min()), int(every.max())) if pad is None else (0, 0)
    steps = Steps(borders, before, after)
    if borders[-1] and not steps.length:
        raise ValueError(
            f"no episode of {frames._label} has the {before + 1 + after} steps that a window "
            f'spans; the longest has {np.diff(borders).max()}. Give pad="edge" to pad them'
        )
    view: S = _windowed(frames, checked, steps, pad)
    return view._with_recipe(
        partial(windows, frames, cast(Offsets, checked), ends=borders[1:], pad=pad)
    )


def _frames(episodes: Any, ends: ArrayLike | None) -> tuple[Source[Any], Indices]:
    """The episodes end to end, and their borders."""
    if not (hasattr(episodes, "take") or hasattr(episodes, "shape")):
        if ends is not None:
            raise TypeError("ends cuts one source into episodes, so it can't go with a list")
        members = as_sources(episodes, "windows")
        return concat(members), offsets_of([len(member) for member in members])
    frames = as_source(episodes, "episodes")
    given = np.asarray([len(frames)] if ends is None else ends)
    if given.ndim != 1 or given.dtype.kind not in "iu":
        raise ValueError(f"ends must be integers in one dimension, not {given.dtype} {given.shape}")
    borders = np.append(0, given.astype(np.int64))
    if (np.diff(borders) < 0).any() or borders[-1] != len(frames):
        raise ValueError(
            f"ends must ascend to the {len(frames):,} rows of {frames._label}, each being the row "
            f"after an episode's last, unlike {np.array2string(given, threshold=8)}"
        )
    return frames, borders


def _checked(offsets: Offsets | None, source: Source[Any]) -> _Checked:
    if offsets is None:
        return None
    if isinstance(offsets, Mapping):
        if not isinstance(source, Table):
            raise TypeError(f"offsets by column need a table, unlike {source._label}")
        return {name: _checked(each, source[name]) for name, each in offsets.items()}
    steps = np.asarray(offsets)
    if steps.ndim != 1 or steps.dtype.kind not in "iu" or not steps.size:
        raise ValueError(f"offsets must be one or more integers, as range(16) is, not {offsets!r}")
    if max(-int(steps.min()), int(steps.max())) > _FARTHEST_OFFSET:
        raise ValueError(f"offsets must be within 2**60 steps, unlike {offsets!r}")
    return steps.astype(np.int64)


def _each(offsets: _Checked) -> Iterator[Indices]:
    if isinstance(offsets, dict):
        for column in offsets.values():
            yield from _each(column)
    elif offsets is not None:
        yield offsets


def _windowed(source: Any, offsets: _Checked, steps: Steps, pad: Pad) -> Any:
    if isinstance(source, Table):
        return _windowed_table(source, offsets, steps, pad)
    assert not isinstance(offsets, dict)
    if offsets is None:
        if steps.length == len(source):
            return source
        if isinstance(source, Array):  # in constant memory
            shape = steps.length, *source.shape[1:]
            return source._view(Reshaped(Windows(source._reader, steps, _OWN_STEP), shape))
        return source._subset(steps.frames(np.arange(steps.length), _OWN_STEP)[0].ravel())
    if isinstance(source, Array):
        array = source._view(Windows(source._reader, steps, offsets, _fill(pad, source)))
        return array._with_axes(variable.windowed)
    if not isinstance(source, RaggedArray):
        raise TypeError(f"sparse rows have no windows; use the view dense() of {source._label}")
    return source._nested(RaggedWindows(source._reader, steps, offsets, isinstance(pad, Number)))


def _windowed_table(table: Table, offsets: _Checked, steps: Steps, pad: Pad) -> Table:
    by_column = offsets if isinstance(offsets, dict) else dict.fromkeys(table.columns, offsets)
    columns = {n: _windowed(table[n], by_column.get(n), steps, pad) for n in table.columns}
    for name in table.columns if pad is not None else ():
        if isinstance(each := by_column.get(name), np.ndarray):
            if (flag := f"{name}_is_pad") in columns:
                raise ValueError(f"{table._label} has a column {flag!r} already; leave it out")
            columns[flag] = Array(IsPad(steps, each), f"{table._label}:{flag}")
    return table._with(columns)


def _fill(pad: Pad, array: Array) -> NDArray[Any] | None:
    if not isinstance(pad, Number):
        return None
    with np.errstate(all="ignore"):
        fill = np.array(pad).astype(array.dtype)
    if array.dtype.kind in "biu" and fill != pad:
        raise ValueError(f"{array._label} holds {array.dtype}, so it can't be padded with {pad}")
    return masked.as_records(fill) if array._has_nulls else fill
