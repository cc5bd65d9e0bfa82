"""`concat` with ``join``: genes and categories are matched by name, not by place."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastread.readers import masked
from fastread.readers.aligned import AlignedDense, AlignedSparse, Numbers, UnitedCodes, WithoutZeros
from fastread.readers.memory import InMemory
from fastread.readers.outputs import Shape
from fastread.readers.reader import ArrayReader
from fastread.readers.stacked import stack_arrays
from fastread.runtime.warn import warn_about
from fastread.sources import variable
from fastread.sources.array import Array
from fastread.sources.concat import common_dtype, concat, variable_of
from fastread.sources.source import Source
from fastread.sources.sparse import SparseArray
from fastread.sources.table import Table

Join: TypeAlias = Literal["inner", "outer"] | tuple[str, ...]

#: Where a source's `_meaning` says what its codes stand for.
_CATEGORIES = "categories", "classes"


def checked_join(join: Any) -> Join:
    if isinstance(join, str) and join in ("inner", "outer"):
        return _how(join)
    is_list = isinstance(join, Iterable) and not isinstance(join, str | set | frozenset)
    names = list(join) if is_list else []
    if not (names and all(isinstance(name, str) for name in names)):
        raise ValueError(f'join must be "inner", "outer" or a list of names, not {join!r:.80}')
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"join names {repeated[0]!r} twice")
    return tuple(map(str, names))


def aligned(members: Sequence[Any], join: Join) -> Source[Any]:
    """With no label or recipe of its own yet."""
    joined = _aligned(members, join)
    if isinstance(join, tuple) and not _has_genes(joined):
        raise ValueError(f"join lists names, but {members[0]._label} does not name its columns")
    return joined


def _aligned(members: Sequence[Any], join: Join) -> Source[Any]:
    if all(isinstance(member, Table) for member in members):
        return _tables(members, join)
    if not any(isinstance(member, Table) for member in members):
        for member in members:
            _check_cells_are_rows(member)
        if any(map(_has_genes, members)):
            return _matrices(members, join)
        for key in _CATEGORIES:
            if all(key in member._meaning for member in members):
                return _categoricals(members, key)
    if all(isinstance(member, Array) and member.dtype.kind in "biuf" for member in members):
        dtype = common_dtype(members)
        members = [member.astype(dtype) for member in members]
    joined: Source[Any] = concat(members)
    return joined


def _tables(tables: Sequence[Table], join: Join) -> Table:
    """As in anndata, an inner join keeps only the columns that all have."""
    examples = {name: table[name] for table in reversed(tables) for name in table.columns}
    columns = {}
    for name in dict.fromkeys(name for table in tables for name in table.columns):
        if join != "inner" or all(name in table for table in tables):
            parts = [t[name] if name in t else _absent(examples[name], t, name) for t in tables]
            columns[name] = concat(parts, join=join if any(map(_has_genes, parts)) else _how(join))
    if not columns:
        raise ValueError(f"{tables[0]._label} and the other tables have no column in common")
    joined = tables[0]._with(columns)
    if joined.classes is not None and "label" in columns:
        return joined._with_meaning({**joined._meaning, **columns["label"]._meaning})
    return joined


def _how(join: object) -> Join:
    """A list of genes says nothing of the other columns, which are then all kept."""
    return "inner" if join == "inner" else "outer"


def _absent(example: Source[Any], table: Table, name: str) -> Array:
    """Missing values for a table that lacks a column."""
    if (
        not isinstance(example, Array)
        or example.dtype.kind not in "biufcOMm"
        or _has_genes(example)
    ):
        raise ValueError(
            f"{table._label} has no column {name!r}, and {example._label} has no missing value to "
            'fill it with; leave that column out, or use join="inner"'
        )
    categories = dict.fromkeys(example._meaning.keys() & _CATEGORIES, ())
    value: NDArray[Any]
    if categories:
        value = np.array(-1, np.int8)
    elif example.dtype.kind == "b" or example._has_nulls:
        value = masked.as_records(np.ma.MaskedArray(np.zeros((), example.dtype), True))
    else:  # None becomes NaN or NaT
        value = np.array(None, np.float64 if example.dtype.kind in "iu" else example.dtype)
    return _filled(value, (len(table), *example.shape[1:]), table._label, categories)


def _filled(value: NDArray[Any], shape: Shape, label: str, meaning: dict[str, Any]) -> Array:
    array = Array(InMemory(np.broadcast_to(value, shape)), label, meaning=meaning)
    return array._with_recipe(partial(_filled, value, shape, label, meaning))


def _categoricals(arrays: Sequence[Array], key: str) -> Array:
    first = arrays[0]
    for array in arrays:
        if array.shape[1:] != first.shape[1:] or array.dtype.kind not in "iu":
            raise ValueError(f"can't unite the {key} of {array!r} with those of {first!r}")
    lists = [np.asarray(array._meaning[key]) for array in arrays]
    every = np.concatenate([each for each in lists if len(each)] or lists)
    lists = [each.astype(every.dtype, copy=False) for each in lists]
    united = list(dict.fromkeys(every.tolist()))
    dtype = common_dtype(arrays).newbyteorder("=")
    if len(united) - 1 > np.iinfo(dtype).max:
        dtype = np.promote_types(dtype, np.min_scalar_type(-len(united)))
    readers = [array._reader for array in arrays]
    joined = first._view(UnitedCodes(readers, _numbers(lists, united), dtype))
    return joined._with_meaning(
        {key: united if key == "classes" else np.array(united, every.dtype)}
    )


def _matrices(matrices: Sequence[Any], join: Join) -> Array | SparseArray:
    first = matrices[0]
    lists = [_genes_of(matrix, first) for matrix in matrices]
    distinct = {id(genes): genes for genes in lists}.values()
    if isinstance(join, str) and all(np.array_equal(genes, lists[0]) for genes in distinct):
        # There is nothing to match, so a name may well be repeated.
        names = lists[0].tolist()
        numbers = [np.arange(len(names), dtype=np.int32)] * len(lists)
    else:
        names = _joined_names([genes.tolist() for genes in distinct], join)
        numbers = _numbers(lists, names)
        _check_numbers(matrices, names, numbers)

    dtype, width = common_dtype(matrices), len(names)
    meaning = variable.of_genes(np.array(names, str), first.ndim)
    if all(isinstance(matrix, Array) for matrix in matrices):
        dense: ArrayReader
        if all(np.array_equal(each, np.arange(width)) for each in numbers):
            dense = stack_arrays([matrix.astype(dtype)._reader for matrix in matrices])
        else:
            dense = AlignedDense([matrix._reader for matrix in matrices], numbers, dtype, width)
        return Array(dense, first._label, first._attrs, meaning)
    sparse = [
        m._reader if isinstance(m, SparseArray) else WithoutZeros(m._reader) for m in matrices
    ]
    dtype = dtype.newbyteorder("=")
    reader = AlignedSparse(sparse, numbers, dtype)
    return SparseArray(reader, width, dtype, first._label, None, meaning)


def _joined_names(lists: Sequence[list[str]], join: Join) -> list[str]:
    if isinstance(join, tuple):
        return list(join)
    if join == "outer":
        return list(dict.fromkeys(name for names in lists for name in names))
    shared = set(lists[0]).intersection(*lists[1:])
    return [name for name in dict.fromkeys(lists[0]) if name in shared]


def _numbers(lists: Sequence[NDArray[Any]], names: Sequence[Any]) -> list[Numbers]:
    """The place among `names` of each name of each list. Equal lists share the result."""
    places = {name: place for place, name in enumerate(names)}
    known: dict[tuple[Any, ...], Numbers] = {}
    by_array = {}
    for each in {id(each): each for each in lists}.values():
        if (key := tuple(each.tolist())) not in known:
            known[key] = np.array([places.get(name, -1) for name in key], np.int32)
        by_array[id(each)] = known[key]
    return [by_array[id(each)] for each in lists]


def _check_numbers(matrices: Sequence[Any], names: list[str], numbers: Sequence[Numbers]) -> None:
    distinct = {id(each): (each, m) for each, m in zip(numbers, matrices, strict=True)}.values()
    for each, matrix in distinct:
        if (counts := np.bincount(each[each >= 0], minlength=1)).max() > 1:
            raise ValueError(
                f"{matrix._label} has {counts.max()} genes named {names[counts.argmax()]!r}, so "
                "they can't be matched by name; make the names unique (in anndata, with "
                "var_names_make_unique), or give join a list of names without it"
            )
    if not any((each >= 0).any() for each, _ in distinct):
        first = matrices[0]
        warn_about(
            "no genes",
            f"the join keeps no gene of {first._label}, such as {first.column_names[:3].tolist()}, "
            "or of the others; name the genes in the same way everywhere, by symbol or by id.",
        )


def _genes_of(matrix: Any, first: Any) -> NDArray[Any]:
    genes: NDArray[Any] | None = getattr(matrix, "column_names", None)
    if genes is None:
        raise ValueError(f"{matrix._label} does not name its genes, so it can't be joined by name")
    if matrix.shape[1:-1] != first.shape[1:-1]:
        first._check_joinable(matrix)
    return genes if genes.dtype.kind == "U" else genes.astype(str)


def _check_cells_are_rows(source: Source[Any]) -> None:
    if isinstance(source, SparseArray):
        source._by_row()
    if (axes := variable_of(source).axes) and axes[0].name == variable.GENES:
        raise ValueError(
            f"the rows of {source._label} are genes; to join cells, use "
            "concat([file.T for file in files], join=...)"
        )


def _has_genes(source: Any) -> bool:
    if isinstance(source, Table):
        return any(map(_has_genes, source._columns.values()))
    return getattr(source, "column_names", None) is not None
