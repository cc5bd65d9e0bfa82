"""Decides the columns: from what the scan saw of the features, or from the user's dict."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastread.formats.container import listing
from fastread.formats.tfrecord.shard import Kind, SeenFeature, Shard
from fastread.readers.outputs import Shape
from fastread.runtime.spelling import did_you_mean
from fastread.store.paths import label_of

Features = str | Iterable[str] | Mapping[str, Any]

#: A name in the records, and whether it is that of a feature list.
_Key = tuple[str, bool]
_Sightings = list[tuple[Shard, SeenFeature]]

# Before a feature list's name, it tells the list from a feature of the context.
_LIST_PREFIX = "feature_lists/"

_KINDS: dict[object, Kind] = {
    **dict.fromkeys(["bytes", bytes], "bytes"),
    **dict.fromkeys(["float32", np.float32, np.dtype(np.float32), float], "float32"),
    **dict.fromkeys(["int64", np.int64, np.dtype(np.int64), int], "int64"),
}


@dataclass(frozen=True)
class Column:
    #: As the records have it.
    name: str
    kind: Kind
    #: Of one record's values, or in a feature list of one step's; None if their count varies.
    shape: Shape | None
    #: The bytes of each value that stands in for a missing feature.
    defaults: list[bytes] | None = None
    is_list: bool = False
    #: Words a message, if no record has it and it has no default. That searches all the names.
    absence: Callable[[], str] | None = None

    @property
    def count(self) -> int | None:
        return None if self.shape is None else math.prod(self.shape)

    @property
    def has_ragged_steps(self) -> bool:
        """Whether the values of a record or step come as a ragged row, rather than in a shape."""
        return self.shape is None or (self.kind == "bytes" and self.shape != ())


def stated_columns(features: Mapping[str, Any]) -> list[Column]:
    columns = []
    for name, statement in features.items():
        try:
            columns.append(_stated(name, statement))
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"features[{name!r}] is {statement!r}, but {error}") from None
    return columns


def located_columns(stated: Sequence[Column], shards: Sequence[Shard]) -> dict[str, Column]:
    """Finds each stated column among the features or the feature lists."""
    sightings = _sightings(shards)
    # A survey that ended early and kept no names can't tell what is absent.
    surveyed = all(shard.index.features or not shard.index.survey_failure for shard in shards)
    can_tell = surveyed and any(len(shard.index.frames) for shard in shards)
    columns = {}
    for column in stated:
        name, is_list = key = _key_of(column.name, sightings)
        absence = None
        if can_tell and key not in sightings and column.defaults is None:
            absence = partial(_absence, column.name, shards, sightings)
        columns[column.name] = replace(column, name=name, is_list=is_list, absence=absence)
    return columns


def inferred_columns(shards: Sequence[Shard], names: Sequence[str] | None) -> dict[str, Column]:
    """Columns that every record fits: those named, or else all, in order of their names."""
    for shard in shards:
        if shard.index.survey_failure:
            record, cause = shard.index.survey_failure
            raise ValueError(
                f"{shard.place_of(record)}: {cause}; without `features`, records are read as bytes"
            )
    if not (sightings := _sightings(shards)):
        raise ValueError(
            f"no record of {_label(shards)} has a tf.train.Example feature, so no columns can be "
            "inferred; without `features`, records are read as bytes"
        )
    records = sum(len(shard.index.frames) for shard in shards)
    columns = {}
    for name in names or _column_names(sightings):
        if (key := _key_of(name, sightings)) not in sightings:
            raise KeyError(_absence(name, shards, sightings))
        columns[name] = _inferred(*key, sightings[key], records)
    return columns


def _sightings(shards: Sequence[Shard]) -> dict[_Key, _Sightings]:
    sightings = defaultdict(list)
    for shard in shards:
        for seen in shard.index.features:
            sightings[seen.name, seen.is_list].append((shard, seen))
    return sightings


def _key_of(column: str, held: Collection[_Key]) -> _Key:
    """A name means the context's feature, or failing that the feature list."""
    if (column, False) in held or (column, True) in held:
        return column, (column, False) not in held
    return column.removeprefix(_LIST_PREFIX), column.startswith(_LIST_PREFIX)


def _column_names(held: Collection[_Key]) -> list[str]:
    return sorted(
        _LIST_PREFIX + name if is_list and (name, False) in held else name for name, is_list in held
    )


def _absence(name: str, shards: Sequence[Shard], held: Collection[_Key]) -> str:
    names = _column_names(held)
    hint = f"; it has {listing(names)}{did_you_mean(name, names)}" if names else ""
    return f"no feature {name!r} in {_label(shards)}{hint}"


def _label(shards: Sequence[Shard]) -> str:
    return label_of([shard.origin.path for shard in shards])


def _inferred(name: str, is_list: bool, sightings: _Sightings, records: int) -> Column:
    column = partial(Column, name, is_list=is_list)
    filled = [seen for _, seen in sightings if seen.records]
    if not filled:
        return column(next((s.kind for _, s in sightings if s.kind), "float32"), None)
    kind = _only_kind(name, sightings)
    everywhere = sum(seen.records for seen in filled) == records
    fewest = min(seen.min_count for seen in filled) if everywhere else 0
    most = max(seen.max_count for seen in filled)
    if kind == "bytes":
        return column(kind, (), [b""]) if most == 1 else column(kind, None)
    if is_list or fewest < most:
        return column(kind, None)
    return column(kind, () if most == 1 else (most,))


def _only_kind(name: str, sightings: _Sightings) -> Kind:
    places: dict[Kind, tuple[Shard, int]] = {}
    for shard, seen in sightings:
        for kind, record in (seen.kind, seen.first_record), (seen.other_kind, seen.other_record):
            if kind and seen.records:
                places.setdefault(kind, (shard, record))
    first, *others = places
    if others:
        here, there = (Shard.place_of(*places[kind]) for kind in (others[0], first))
        raise ValueError(
            f"{here}: feature {name!r} holds {others[0]}, but it holds {first} in {there}"
        )
    return first


def _stated(name: str, statement: Any) -> Column:
    parts = statement if isinstance(statement, tuple | list) else (statement,)
    if not 1 <= len(parts) <= 3:
        raise ValueError("a column is a type, (type, shape) or (type, shape, default)")
    kind = _KINDS.get(parts[0]) if isinstance(parts[0], str | type | np.dtype) else None
    if kind is None:
        raise ValueError("its type must be 'int64', 'float32' or 'bytes'")
    shape = _shape(parts[1], kind) if len(parts) > 1 else ()
    return Column(name, kind, shape, _defaults(parts[2], kind, shape) if len(parts) > 2 else None)


def _shape(stated: Any, kind: Kind) -> Shape | None:
    if stated is None:
        return None
    sizes = tuple(stated) if isinstance(stated, tuple | list) else (stated,)
    if not all(isinstance(size, int | np.integer) and size > 0 for size in sizes):
        raise ValueError("its shape must be positive sizes, or None for a count that varies")
    if kind == "bytes" and len(sizes) > 1:
        raise ValueError("byte strings have at most one dimension")
    return tuple(map(int, sizes))


def _defaults(stated: Any, kind: Kind, shape: Shape | None) -> list[bytes]:
    values = np.asarray(stated, object)
    if shape is not None:
        if values.ndim and values.shape != shape:
            raise ValueError(f"its default must be one value or have the shape {shape}")
        values = np.broadcast_to(values, shape)
    return [_encoded(value, kind) for value in values.flat]


def _encoded(value: Any, kind: Kind) -> bytes:
    match kind, value:
        case "bytes", bytes():
            return bytes(value)
        case "bytes", str():
            return str(value).encode()
        case "int64", int() | np.integer():
            return np.int64(int(value)).tobytes()
        case "float32", int() | float() | np.integer() | np.floating():
            return np.float32(value).tobytes()
    raise ValueError(f"its default {value!r} is not {kind}")
