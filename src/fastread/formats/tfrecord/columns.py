"""Decides the columns: from what the scan saw of the features, or from the user's dict."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastread.formats.container import listing
from fastread.formats.tfrecord.index import Kind, SeenFeature
from fastread.formats.tfrecord.shard import Shard
from fastread.readers.batch import Shape
from fastread.store.paths import label_of

Features = str | Iterable[str] | Mapping[str, Any]

_KINDS: dict[object, Kind] = {
    **dict.fromkeys(["bytes", bytes], "bytes"),
    **dict.fromkeys(["float32", np.float32, np.dtype(np.float32), float], "float32"),
    **dict.fromkeys(["int64", np.int64, np.dtype(np.int64), int], "int64"),
}


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    #: Of one record's values; None if their count varies.
    shape: Shape | None
    #: The bytes of each value that stands in for a missing feature.
    defaults: list[bytes] | None = None

    @property
    def count(self) -> int | None:
        return None if self.shape is None else math.prod(self.shape)


def stated_columns(features: Mapping[str, Any]) -> list[Column]:
    columns = []
    for name, statement in features.items():
        try:
            columns.append(_stated(name, statement))
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"features[{name!r}] is {statement!r}, but {error}") from None
    return columns


def inferred_columns(shards: Sequence[Shard], names: Sequence[str] | None) -> list[Column]:
    """Columns that every record fits: those named, or else all, in order of their names."""
    sightings: dict[str, list[tuple[Shard, SeenFeature]]] = defaultdict(list)
    for shard in shards:
        if shard.index.survey_failure:
            record, cause = shard.index.survey_failure
            raise ValueError(
                f"{shard.place_of(record)}: {cause}; without `features`, records are read as bytes"
            )
        for seen in shard.index.features:
            sightings[seen.name].append((shard, seen))

    held, where = sorted(sightings), label_of([shard.origin.path for shard in shards])
    if not held:
        raise ValueError(
            f"no record of {where} has a tf.train.Example feature, so no columns can be inferred; "
            "without `features`, records are read as bytes"
        )
    if missing := [name for name in names or () if name not in sightings]:
        raise KeyError(f"no feature {missing[0]!r} in {where}; found {listing(held)}")
    records = sum(len(shard.index.frames) for shard in shards)
    return [_inferred(name, sightings[name], records) for name in names or held]


def _inferred(name: str, sightings: Sequence[tuple[Shard, SeenFeature]], records: int) -> Column:
    filled = [seen for _, seen in sightings if seen.records]
    if not filled:
        return Column(name, next((s.kind for _, s in sightings if s.kind), "float32"), None)
    kind = _only_kind(name, sightings)
    everywhere = sum(seen.records for seen in filled) == records
    fewest = min(seen.min_count for seen in filled) if everywhere else 0
    most = max(seen.max_count for seen in filled)
    if kind == "bytes":
        return Column(name, kind, (), [b""]) if most == 1 else Column(name, kind, None)
    if fewest < most:
        return Column(name, kind, None)
    return Column(name, kind, () if most == 1 else (most,))


def _only_kind(name: str, sightings: Sequence[tuple[Shard, SeenFeature]]) -> Kind:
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
