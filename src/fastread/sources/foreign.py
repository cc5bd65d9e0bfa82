"""What users give in place of a source: an array, another library's dataset, or their own class."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread.readers import masked
from fastread.readers.foreign import Foreign, ForeignArray, ForeignColumn
from fastread.readers.ragged import Ragged
from fastread.readers.sparse import Csr
from fastread.sources.array import Array, as_array, is_instance
from fastread.sources.source import Source
from fastread.sources.sparse import SparseArray


def as_source(given: Any, what: str) -> Source[Any]:
    """A user's own source is asked for its first row, to learn what its batches are like."""
    if isinstance(given, Source):
        return given
    _refuse_hugging_face(given)
    if hasattr(given, "__array__") or not (hasattr(given, "take") and hasattr(given, "__len__")):
        return as_array(given, what)
    reader = Foreign(given)
    example = reader.take(np.arange(min(1, reader.length)))
    return _like(example, reader, ())._with_recipe(partial(as_source, given, what))


def as_sources(sources: Iterable[Any], function: str) -> list[Any]:
    if isinstance(sources, Source):
        raise TypeError(f"{function} takes a list of sources, not one source")
    members = [as_source(member, f"each part of {function}") for member in sources]
    if not members:
        raise ValueError(f"{function} needs at least one source")
    return members


def check_source(source: object) -> None:
    _refuse_hugging_face(source)
    if not (hasattr(source, "__len__") and hasattr(source, "take")):
        raise TypeError(
            f"a source needs a length and take(indices), unlike {type(source).__name__}: "
            "fastread.open makes one from a path or an h5py.Dataset, and Table joins several"
        )


def take_rows(source: Any, indices: Any) -> Any:
    if hasattr(source, "__dlpack__") and hasattr(source, "ndim"):
        return source[indices]  # the `take` of an array or a tensor would flatten it first
    return source.take(indices)


def _refuse_hugging_face(given: Any) -> None:
    """Its `take` means something else, and its files need not hold its rows."""
    if is_instance(given, "datasets", "DatasetDict"):
        raise TypeError(
            f"a Hugging Face DatasetDict is no source. Save one of its splits, {list(given)}, with "
            "save_to_disk(folder), and use fastread.open(folder)"
        )
    if is_instance(given, "datasets", "Dataset"):
        folders = {os.path.dirname(each["filename"]) for each in given.cache_files}
        stored = (
            f" Its files in {', '.join(sorted(folders))} can be opened too, but they show no "
            "select, shuffle, filter or map since they were written."
        )
        raise TypeError(
            "a Hugging Face Dataset is no source. Call its save_to_disk(folder), and use "
            f"fastread.open(folder).{stored if folders else ''}"
        )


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
    values = _as_values(example)
    if masked.can_have_nulls(values):
        values = masked.as_records(values)
    return Array(ForeignArray(column, values), column.label)


def _as_values(batch: Any) -> NDArray[Any]:
    """Text becomes objects, since its width differs from one batch to the next."""
    if isinstance(batch, np.ndarray | list) and len(batch) and isinstance(batch[0], str | bytes):
        return np.array(batch, object)
    return batch if masked.can_have_nulls(batch) else np.asarray(batch)


def _as_csr(batch: Any) -> Csr:
    matrix = batch.tocsr()
    return Csr(matrix.data, matrix.indices, matrix.indptr.astype(np.int64))
