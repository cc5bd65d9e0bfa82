"""Metadata's values as a table's columns."""

import copy
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import offsets_of
from fastread.readers.memory import InMemory
from fastread.readers.reader import WholeRowReader
from fastread.sources.array import Array
from fastread.sources.ragged import RaggedArray
from fastread.sources.source import Source
from fastread.sources.table import Table

_EXACT_IN_FLOAT64 = 2**53
_NONE = type(None)


def columns_of(
    rows: list[dict[str, Any]], label: str, images: dict[tuple[str, ...], Source[Any]]
) -> dict[str, Source[Any]]:
    """`images`, each under its keys, and a column for each field that any row has."""
    columns = {keys[0]: column for keys, column in images.items() if len(keys) == 1}
    for name in dict.fromkeys(itertools.chain.from_iterable(rows)):
        inner = {keys[1:]: column for keys, column in images.items() if keys[0] == name}
        columns[name] = _column([row.get(name) for row in rows], f"{label}, field {name!r}", inner)
    return columns


def _column(
    values: list[Any], label: str, images: dict[tuple[str, ...], Source[Any]]
) -> Source[Any]:
    kinds = set(map(type, values)) - {_NONE}
    column: Source[Any] | None = None
    if images or (kinds == {dict} and any(values)):
        column = Table._of(columns_of([value or {} for value in values], label, images), label)
    elif kinds == {list}:
        column = _lists([value or [] for value in values], label)
    elif (numbers := _numbers(values)) is not None:
        column = Array(InMemory(numbers), label)
    if column is None:
        objects = np.fromiter(values, object, len(values))
        column = Array(_Copies(objects) if kinds & {dict, list} else InMemory(objects), label)
    return column


def _lists(rows: list[list[Any]], label: str) -> Source[Any] | None:
    """A column of lists of numbers, or of equal lists of numbers; None for any other lists."""
    items = list(itertools.chain.from_iterable(rows))
    leaves, item_shape = items, []
    while set(map(type, leaves)) == {list}:
        item_shape.append(len(leaves[0]))
        if any(len(leaf) != item_shape[-1] for leaf in leaves):
            return None
        leaves = list(itertools.chain.from_iterable(leaves))
    numbers = _numbers(leaves)
    if numbers is None:
        return None
    values = numbers.reshape(len(items), *item_shape)
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    if (lengths == lengths[0]).all():
        return Array(InMemory(values.reshape(len(rows), -1, *item_shape)), label)
    return RaggedArray._of(Array(InMemory(values), label), offsets_of(lengths), label)


def _numbers(values: list[Any]) -> NDArray[Any] | None:
    """The values as bool, int64 or float64 with NaN for None; None if that would change any."""
    kinds = set(map(type, values))
    if kinds == {bool}:
        return np.array(values, bool)
    if not (kinds & {int, float} and kinds <= {int, float, _NONE}):
        return None
    whole = [value for value in values if type(value) is int] or [0]
    limit = 2**63 if kinds == {int} else _EXACT_IN_FLOAT64
    if min(whole) < -limit or max(whole) >= limit:
        return None
    return np.array(values, np.int64 if kinds == {int} else np.float64)


class _Copies(WholeRowReader):
    """Lists and dicts. A batch gets its own, so that changing them leaves the next epoch alone."""

    def __init__(self, values: NDArray[np.object_]) -> None:
        super().__init__(values.shape, values.dtype)
        self._values = values

    def fill(self, batch: Batch, rows: Indices, out: NDArray[Any]) -> None:
        copies = map(copy.deepcopy, self._values[rows])
        np.copyto(out.reshape(-1), np.fromiter(copies, object, out.size))
