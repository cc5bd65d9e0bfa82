"""What users give in place of a source: an array, another library's dataset, or their own class."""

import os
import sys
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread.readers.foreign import Foreign, ForeignArray, ForeignColumn
from fastread.readers.ragged import Ragged
from fastread.readers.sparse import Csr
from fastread.sources.array import Array, as_array
from fastread.sources.source import Source
from fastread.sources.sparse import SparseArray


def as_source(given: Any, what: str) -> Source[Any]:
    """A user's own source is asked for its first row, to learn what its batches are like."""
    if isinstance(given, Source):
        return given
    refuse_hugging_face(given)
    if hasattr(given, "__array__") or not (hasattr(given, "take") and hasattr(given, "__len__")):
        return as_array(given, what)
    reader = Foreign(given)
    example = reader.take(np.arange(min(1, reader.length)))
    return _like(example, reader, ())._with_recipe(partial(as_source, given, what))


def refuse_hugging_face(given: Any) -> None:
    """Its `take` means something else, and its files need not hold its rows."""
    datasets = sys.modules.get("datasets")
    is_dict, is_one = (
        isinstance(given, getattr(datasets, n, ())) for n in ("DatasetDict", "Dataset")
    )
    if is_dict:
        raise TypeError(
            f"a Hugging Face DatasetDict is no source. Save one of its splits, {list(given)}, with "
            "save_to_disk(folder), and use fastread.open(folder)"
        )
    if is_one:
        folders = {os.path.dirname(each["filename"]) for each in given.cache_files}
        stored = (
            f" Its files in {', '.join(sorted(folders))} can be opened too, but they show no "
            "select, shuffle, filter or map since they were written."
        )
        raise TypeError(
            "a Hugging Face Dataset is no source. Call its save_to_disk(folder), and use "
            f"fastread.open(folder).{stored if folders else ''}"
        )


def as_sources(sources: Iterable[Any], function: str) -> list[Any]:
    if isinstance(sources, Source):
        raise TypeError(f"{function} takes a list of sources, not one source")
    members = [as_source(member, f"each part of {function}") for member in sources]
    if not members:
        raise ValueError(f"{function} needs at least one source")
    return members


def _like(example: Any, reader: Foreign, keys: tuple[str, ...]) -> Source[Any]:
    # Each of these two is made of what this module returns.
    from fastread.sources.ragged import RaggedArray
    from fastread.sources.table import Table

    if isinstance(example, Mapping):
        columns = {key: _like(each, reader, (*keys, key)) for key, each in example.items()}
        return Table._of(columns, ":".join([reader.label, *keys]))
    if isinstance(example, tuple):
        raise TypeError(f"take of {reader.label} must give an array or a dict of them, not a tuple")
    if isinstance(example, Ragged):
        column = ForeignColumn(reader, keys, lambda batch: batch)
        return RaggedArray._over(column, column.label, example.padded().dtype)
    if hasattr(example, "tocsr"):
        column = ForeignColumn(reader, keys, _as_csr)
        return SparseArray(column, example.shape[1], example.dtype, column.label)
    column = ForeignColumn(reader, keys, _as_values)
    return Array(ForeignArray(column, _as_values(example)), column.label)


def _as_values(batch: Any) -> NDArray[Any]:
    """Text becomes objects, since its width differs from one batch to the next."""
    if isinstance(batch, np.ndarray | list) and len(batch) and isinstance(batch[0], str | bytes):
        return np.array(batch, object)
    return np.asarray(batch)


def _as_csr(batch: Any) -> Csr:
    matrix = batch.tocsr()
    return Csr(matrix.data, matrix.indices, matrix.indptr.astype(np.int64))
