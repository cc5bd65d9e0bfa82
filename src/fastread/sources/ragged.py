"""Rows of differing length."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from fastread.readers.batch import Indices
from fastread.readers.boxes import offsets_of
from fastread.readers.outputs import Shape
from fastread.readers.ragged import Ragged, Ranges, stack_ragged
from fastread.readers.reader import Reader
from fastread.readers.subset import Subset
from fastread.sources.array import Array, as_array
from fastread.sources.concat import concat
from fastread.sources.foreign import as_sources
from fastread.sources.recipe import Recipe
from fastread.sources.source import Source


class RaggedArray(Source[Ragged]):
    """Rows of differing length, such as token lists or byte records. `take` returns a `Ragged`.

    Parameters
    ----------
    values : Array or numpy.ndarray
        All rows' values, end to end.
    offsets : Array or numpy.ndarray
        One more integer than there are rows: row ``i`` is ``values[offsets[i]:offsets[i + 1]]``.
        They are read once, here, and kept in memory.
    """

    def __init__(self, values: Array | Any, offsets: Array | Any) -> None:
        values, offsets = as_array(values, "values"), as_array(offsets, "offsets")
        super().__init__(_ranges(values, offsets), values._label, values._attrs, values._meaning)
        self._dtype, self._value_shape = values.dtype, values.shape[1:]
        self._recipe = Recipe(partial(RaggedArray, values, offsets))

    @classmethod
    def of(cls, sources: Iterable[Array | Any]) -> Self:
        """Each array is one row. They may differ in length, but not in their other axes."""
        rows = as_sources(sources, "RaggedArray.of")
        return cls(concat(rows), offsets_of([len(row) for row in rows]))

    @classmethod
    def _of(cls, values: Array, offsets: Array | Indices, label: str) -> Self:
        """For formats, whose source has a label of its own, and no recipe until it is given one."""
        reader = _ranges(values, as_array(offsets, "offsets"))
        return cls._over(reader, label, values.dtype, values.shape[1:], values._attrs)

    @classmethod
    def _over(
        cls,
        reader: Reader[Ragged],
        label: str,
        dtype: np.dtype[Any],
        value_shape: Shape = (),
        attrs: Mapping[str, Any] | None = None,
    ) -> Self:
        """As `_of`, where rows are not ranges of an array. In `value_shape`, -1 is ragged too."""
        source = object.__new__(cls)
        Source.__init__(source, reader, label, attrs)
        source._dtype, source._value_shape = dtype, value_shape
        return source

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the values."""
        return self._dtype

    def _description(self) -> str:
        return f"{len(self)} {self._row_description()}"

    def _row_description(self) -> str:
        shape = f" of shape {self._value_shape}" if self._value_shape else ""
        return f"ragged rows of {self.dtype} values{shape}"

    def _subset(self, rows: range | Indices) -> Self:
        return self._view(Subset(self._reader, rows))

    def _nested(self, reader: Reader[Ragged]) -> Self:
        """A view whose rows are lists of these rows."""
        view = self._view(reader)
        view._value_shape = (-1, *self._value_shape)
        return view

    def _stack(self, sources: Sequence[Self]) -> Self:
        return self._view(stack_ragged([source._reader for source in sources]))


def _ranges(values: Array, offsets: Array) -> Ranges:
    if values._has_nulls:
        raise TypeError(f"{values._label} has nulls, which ragged rows can't hold")
    bounds = checked_offsets(offsets, len(values))
    return Ranges(values._reader, bounds[:-1], bounds[1:])


def checked_offsets(offsets: Array, value_count: int) -> Indices:
    if offsets.ndim != 1 or offsets.dtype.kind not in "iu" or not len(offsets):
        raise ValueError(
            f"{offsets._label}: offsets must be one or more integers in one dimension, "
            f"not {offsets._description()}"
        )
    bounds = offsets._reader.read_internally()
    wrong = (bounds < 0) | (bounds > np.uint64(value_count))
    wrong[1:] |= bounds[1:] < bounds[:-1]
    if wrong.any():
        place = int(wrong.argmax())
        raise ValueError(
            f"{offsets._label}: offsets must ascend within the {value_count} values, "
            f"but offsets[{place}] is {bounds[place]}"
        )
    return bounds.astype(np.int64, copy=False)
