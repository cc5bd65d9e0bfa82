"""Rows that lead torch's default `collate_fn` back to the batch that they were cut from."""

import copy
import operator
from dataclasses import dataclass
from typing import Any, SupportsIndex

import torch
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from fastread.torch.tensors import split_rows, unbind_column


@dataclass(frozen=True)
class WholeBatch:
    """Stands in for all rows of a batch, where no `collate_fn` but the default one will look."""

    batch: Any


def marked_rows(batch: Any) -> list[Any]:
    """The rows of a batch, as views that the default `collate_fn` need not stack again."""
    rows = split_rows(batch, _unbind_marked)
    if rows and isinstance(batch, dict):
        rows[0] = _FirstRecord(rows[0])
        rows[0].batch = batch
    return rows


def _unbind_marked(column: Any) -> list[Any]:
    rows = unbind_column(column)
    if rows and isinstance(rows[0], torch.Tensor) and rows[0].layout == torch.strided:
        first = rows[0] = rows[0].as_subclass(_FirstRow)
        first.column, first.others, first.geometry = column, rows[1:], _geometry(first)
    elif rows and (mark := _FIRST_OBJECTS.get(type(rows[0]))):
        rows[0] = mark(rows[0])
    return rows


class _FirstRow(torch.Tensor):
    """A real tensor, for a user's `collate_fn`, that leads the default one to the whole column.

    Operations on it, and copies of it, give plain tensors.
    """

    column: Any
    others: list[Any]
    geometry: tuple[Any, ...]

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return torch.as_tensor, (self.as_subclass(torch.Tensor),)

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        return copy.deepcopy(self.as_subclass(torch.Tensor), memo)


def _geometry(row: torch.Tensor) -> tuple[Any, ...]:
    return row.shape, row.stride(), row.data_ptr()


class _FirstList(list[Any]):
    """Keeps a column of lists a list of rows. The default `collate_fn` would transpose it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.copy(),)


class _FirstDict(dict[Any, Any]):
    """Likewise for a column of dicts, whose keys may differ."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)


class _FirstRecord(_FirstDict):
    """Leads to a table's batch, since a column's first row may be one that takes no mark: None."""

    batch: dict[Any, Any]


_FIRST_OBJECTS: dict[type, type] = {list: _FirstList, dict: _FirstDict}


def _identical(rows: Any, others: list[Any]) -> bool:
    return len(rows) == len(others) and all(map(operator.is_, rows, others))


def _collate_tensors(rows: Any, *, collate_fn_map: Any = None) -> Any:
    first = rows[0]
    if _identical(rows[1:], first.others) and _geometry(first) == first.geometry:
        return first.column
    # A user's collate_fn has dropped, moved, replaced or reshaped rows.
    return default_collate_fn_map[torch.Tensor](rows, collate_fn_map=collate_fn_map)


def _collate_objects(rows: Any, *, collate_fn_map: Any = None) -> list[Any]:
    return [rows[0].copy(), *rows[1:]]


def _collate_records(rows: Any, *, collate_fn_map: Any = None) -> Any:
    return _join(rows, rows[0].batch, collate_fn_map)


def _join(rows: list[Any], column: Any, functions: Any) -> Any:
    """Collates the rows that were cut from `column`. A list that is untouched stays a list."""
    if isinstance(column, dict) and isinstance(rows[0], dict):
        return {
            name: _join([row[name] for row in rows], column.get(name), functions)
            for name in rows[0]
        }
    if isinstance(column, list) and _identical(rows, column):
        return column
    return collate(rows, collate_fn_map=functions)


default_collate_fn_map[_FirstRow] = _collate_tensors
default_collate_fn_map[_FirstList] = default_collate_fn_map[_FirstDict] = _collate_objects
default_collate_fn_map[_FirstRecord] = _collate_records
default_collate_fn_map[WholeBatch] = lambda rows, *, collate_fn_map=None: rows[0].batch
