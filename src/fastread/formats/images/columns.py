"""Metadata's values as a table's columns."""

import copy
import itertools
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread.formats.jsonl.survey import number_dtype, types_of
from fastread.readers.boxes import offsets_of
from fastread.readers.memory import InMemory
from fastread.readers.views import Converted
from fastread.sources.array import Array
from fastread.sources.ragged import RaggedArray
from fastread.sources.source import Source
from fastread.sources.table import Table

_COPY_EACH = np.frompyfunc(copy.deepcopy, 1, 1)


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
    kinds = set(map(type, values)) - {NoneType}
    if images or (kinds == {dict} and any(values)):
        return Table._of(columns_of([value or {} for value in values], label, images), label)
    if kinds == {list} and (lists := _lists([value or [] for value in values], label)) is not None:
        return lists
    if (numbers := _numbers(values)) is not None:
        return Array(InMemory(numbers), label)
    objects = InMemory(np.fromiter(values, object, len(values)))
    if kinds & {dict, list}:  # a batch gets its own, so that changing them spares the next epoch
        return Array(Converted(objects, objects.dtype, _COPY_EACH), label)
    return Array(objects, label)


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
    types = types_of(values)
    if "NoneType" in types and types & {"int", "float"}:
        types = types - {"NoneType"} | {"float"}
    return None if (dtype := number_dtype(types)) is None else np.array(values, dtype)
