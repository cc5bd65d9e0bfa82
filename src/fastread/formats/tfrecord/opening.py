"""`open_tfrecord`."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, overload

import numpy as np

from fastread._errors import DataWarning
from fastread.formats.format import check_engine
from fastread.formats.tfrecord.columns import (
    Column,
    Features,
    inferred_columns,
    located_columns,
    stated_columns,
)
from fastread.formats.tfrecord.readers import BYTE, FixedColumn, RaggedColumn, Records
from fastread.formats.tfrecord.shard import Shard, open_shards
from fastread.runtime.engine import Engine
from fastread.runtime.progress import counted
from fastread.runtime.warn import warn
from fastread.sources.array import Array
from fastread.sources.ragged import RaggedArray
from fastread.sources.table import Table
from fastread.store.paths import Paths, StorageOptions, expand, label_of

_MOST_ABSENCES_NAMED = 3


@overload
def open_tfrecord(
    path: Paths,
    features: None = None,
    *,
    skip_corrupt: bool = False,
    storage_options: StorageOptions = None,
    engine: Engine | None = None,
) -> RaggedArray: ...
@overload
def open_tfrecord(
    path: Paths,
    features: Features,
    *,
    skip_corrupt: bool = False,
    storage_options: StorageOptions = None,
    engine: Engine | None = None,
) -> Table: ...
def open_tfrecord(
    path: Paths,
    features: Features | None = None,
    *,
    skip_corrupt: bool = False,
    storage_options: StorageOptions = None,
    engine: Engine | None = None,
) -> RaggedArray | Table:
    """Opens TFRecord shards, plain, gzip or zlib, for reading at random.

    The first open scans each shard and keeps its index in the cache folder.

    Parameters
    ----------
    path : path, URL, glob or list of paths
        The shards. Their records are numbered through, in this order.
    features : "infer", list of str or dict, optional
        Parses the records as ``tf.train.Example`` or ``SequenceExample``: every feature, those
        named, or those that a dict states. Its values are ``type``, ``(type, shape)`` or
        ``(type, shape, default)``. The type is ``"int64"``, ``"float32"`` or ``"bytes"``; the shape
        is ``()`` if left out, and ``None`` for a count that varies. For a feature list they
        describe each step. ``"feature_lists/x"`` is the list ``x``, whatever the context has.
    skip_corrupt : bool
        Leaves out the records that the scan finds cut or damaged, with a warning of how many.
    storage_options : dict, optional
        For a URL: keys, an endpoint or headers, as fsspec takes them. They are pickled too.
    engine : Engine, optional
        Reads them in place of the default engine.

    Returns
    -------
    RaggedArray or Table
        The records' bytes; with `features`, their columns.

    Raises
    ------
    CorruptDataError
        If a record is cut or fails a checksum.
    ValueError
        If a record does not fit the columns. For stated columns, `take` raises this.
    KeyError
        If no record has a feature that the list names.
    """
    check_engine(engine)
    paths = expand(path, storage_options)
    features = _checked(features)
    stated = stated_columns(features) if isinstance(features, dict) else None
    shards = open_shards(paths, skip_corrupt)
    _warn_of_damage(shards)

    records = Records(shards, engine)
    label = label_of(paths)
    recipe = partial(open_tfrecord, paths, features, skip_corrupt=skip_corrupt, engine=engine)
    if features is None:
        return RaggedArray._over(records, label, BYTE)._with_recipe(recipe)
    if stated:
        columns = located_columns(stated, shards)
        _warn_of_absence(columns.values())
    else:
        columns = inferred_columns(shards, features if isinstance(features, list) else None)
    sources = {name: _source(records, column, label) for name, column in columns.items()}
    return Table._of(sources, label)._with_recipe(recipe)


def _checked(features: Features | None) -> str | list[str] | dict[str, Any] | None:
    """A private copy of `features`, fit to be pickled."""
    if features is None or (isinstance(features, str) and features == "infer"):
        return features
    if isinstance(features, str):
        raise ValueError(f"features must be 'infer', a list or a dict; try [{features!r}]")
    names = list(features) if isinstance(features, Iterable) else None
    if names is None or not all(isinstance(name, str) for name in names):
        raise TypeError(f"features must be 'infer', or a list or dict of names, not {features!r}")
    if not names:
        raise ValueError("features is empty; without it, records are read as bytes")
    return copy.deepcopy(dict(features)) if isinstance(features, Mapping) else names


def _source(records: Records, column: Column, label: str) -> Array | RaggedArray:
    label = f"{label}, feature {column.name!r}"
    is_bytes = column.kind == "bytes"
    if not (is_bytes or column.is_list) and column.shape is not None:
        return Array(FixedColumn(records, column, column.shape), label)
    dtype = BYTE if is_bytes else np.dtype(column.kind)
    # Columns that are nested to different depths can't be joined.
    depth = is_bytes + column.has_ragged_steps + column.is_list
    value_shape = (-1,) * (depth - 1) if is_bytes or not column.shape else column.shape
    return RaggedArray._over(RaggedColumn(records, column), label, dtype, value_shape)


def _warn_of_absence(columns: Iterable[Column]) -> None:
    """A feature of fixed count needs no warning, since reading it is an error."""
    absences = [c.absence for c in columns if c.absence and (c.shape is None or c.is_list)]
    if absences:
        named = ". ".join(absence() for absence in absences[:_MOST_ABSENCES_NAMED])
        more = len(absences) - _MOST_ABSENCES_NAMED
        warn(
            f"{named}{f' (and {more:,} more are missing)' if more > 0 else ''}. Such a column has "
            "only empty rows; if that is meant, state a default, as in ('int64', None, [])",
            DataWarning,
        )


def _warn_of_damage(shards: Sequence[Shard]) -> None:
    damaged = [shard for shard in shards if shard.first_damage()]
    if not damaged:
        return
    count = sum(shard.index.damaged_records for shard in damaged)
    broken = sum(shard.index.stream_damage is not None for shard in damaged)
    rest = f" and the rest of {counted(broken, 'broken compressed stream')}" if broken else ""
    warn(
        f"left out {counted(count, 'damaged record')}{rest}, in {counted(len(damaged), 'file')}; "
        f"the first damage is in {damaged[0].first_damage()}"
    )
