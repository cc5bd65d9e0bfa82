"""An array's codecs, in the core's terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastread.formats.zarr.hierarchy import Json
from fastread.readers.layout import Codec
from fastread.readers.outputs import Shape

_CORE_NAMES = {"lz4": "sized_lz4"} | {
    name: name for name in ("zstd", "gzip", "zlib", "blosc", "shuffle", "crc32c", "fletcher32")
}
# It rounds values as they are written, and leaves nothing to undo.
_BITROUND = "bitround"
_ENTRY_BYTES, _CRC32C_BYTES = 16, 4


class Unsupported(Exception):
    """Says why zarr-python has to read an array."""


class Keys(NamedTuple):
    """As `ChunkKeys` in csrc/engine/zarr_index.h."""

    prefix: str
    separator: str
    rank: int


class Sharding(NamedTuple):
    """As in csrc/engine/zarr_index.h."""

    chunks: Shape
    strides: Shape
    index_codecs: tuple[Codec, ...]
    index_bytes: int
    index_at_end: bool
    index_is_big_endian: bool


@dataclass(frozen=True)
class Encoding:
    """Of the smallest piece that is decoded by itself. Shapes are in the array's order of axes."""

    chunks: Shape
    #: With the byte order that is stored.
    dtype: np.dtype[Any]
    #: The axes as a chunk stores them, the slowest first.
    order: Shape
    codecs: tuple[Codec, ...] = ()
    sharding: Sharding | None = None


def encoding_of(metadata: Any, dtype: np.dtype[Any]) -> tuple[Keys, Encoding]:
    """`metadata` is zarr-python's. Raises `Unsupported`."""
    if dtype.hasobject:
        raise Unsupported("its items vary in length")
    rank = len(metadata.shape)
    axes = tuple(range(rank))
    if metadata.zarr_format == 2:
        applied = [*(metadata.filters or ()), *filter(None, [metadata.compressor])]
        codecs = _byte_codecs([(each.codec_id, each.get_config()) for each in applied])
        order = axes[::-1] if metadata.order == "F" else axes
        keys = Keys("" if rank else "0", metadata.dimension_separator, rank)
        return keys, Encoding(tuple(metadata.chunks), dtype, order, codecs)

    grid, cells = _named(metadata.chunk_grid.to_dict())
    naming, options = _named(metadata.chunk_key_encoding.to_dict())
    if grid != "regular":
        raise Unsupported(f"its chunk grid is {grid}")
    if naming not in ("default", "v2"):
        raise Unsupported(f"its chunk keys are encoded by {naming}")
    separator = options["separator"]
    prefix = "c" + separator * bool(rank) if naming == "default" else "" if rank else "0"
    whole = Encoding(tuple(cells["chunk_shape"]), dtype, axes)
    return Keys(prefix, separator, rank), _through(whole, [c.to_dict() for c in metadata.codecs])


def _through(encoding: Encoding, codecs: Sequence[Json]) -> Encoding:
    """Follows a list of Zarr 3's codecs, up to and including the one that makes bytes."""
    named = list(map(_named, codecs))
    for place, (name, options) in enumerate(named):
        rest = named[place + 1 :]
        if name == "transpose":
            order = tuple(encoding.order[axis] for axis in options["order"])
            encoding = replace(encoding, order=order)
        elif name == "bytes":
            dtype = _in_byte_order(encoding.dtype, options.get("endian"))
            return replace(encoding, dtype=dtype, codecs=_byte_codecs(rest))
        elif name == "sharding_indexed" and not (encoding.sharding or rest):
            return _through(_in_shards(encoding, options), options["codecs"])
        elif name == "sharding_indexed":
            raise Unsupported("its shards are nested, or encoded as a whole")
        elif name != _BITROUND:
            raise Unsupported(f"fastread lacks its codec {name}")
    raise Unsupported("none of its codecs makes bytes")


def _in_shards(shard: Encoding, options: Json) -> Encoding:
    """The options count the axes as earlier codecs have left them."""
    inner = dict(zip(shard.order, options["chunk_shape"], strict=True))
    chunks = tuple(inner[axis] for axis in range(len(inner)))
    if any(size < 1 or outer % size for outer, size in zip(shard.chunks, chunks, strict=True)):
        raise ValueError(f"its shards of {shard.chunks} hold no whole number of chunks of {chunks}")
    counts = tuple(outer // size for outer, size in zip(shard.chunks, chunks, strict=True))
    strides = tuple(
        math.prod(counts[later] for later in shard.order[shard.order.index(axis) + 1 :])
        for axis in range(len(counts))
    )
    (first, layout), *checks = map(_named, options["index_codecs"])
    if first != "bytes" or any(name != "crc32c" for name, _ in checks):
        raise Unsupported("its shards' index has codecs other than bytes and crc32c")
    sharding = Sharding(
        counts,
        strides,
        _byte_codecs(checks),
        math.prod(counts) * _ENTRY_BYTES + len(checks) * _CRC32C_BYTES,
        options.get("index_location", "end") == "end",
        layout.get("endian") == "big",
    )
    return replace(shard, chunks=chunks, sharding=sharding)


def _byte_codecs(named: Sequence[tuple[str, Json]]) -> tuple[Codec, ...]:
    codecs = []
    for name, options in named:
        if name == _BITROUND:
            continue
        if name not in _CORE_NAMES:
            raise Unsupported(f"fastread lacks its codec {name}")
        if options.get("cname") == "snappy" or options.get("location", "end") != "end":
            raise Unsupported(f"fastread lacks these options of {name}: {options}")
        element_bytes = max(1, options.get("elementsize", 4)) if name == "shuffle" else 0
        codecs.append(Codec(_CORE_NAMES[name], element_bytes))
    return tuple(codecs)


def _in_byte_order(dtype: np.dtype[Any], endian: str | None) -> np.dtype[Any]:
    if dtype.names and endian == "big":
        raise Unsupported("its records are big-endian")
    if dtype.names or not endian:
        return dtype
    return dtype.newbyteorder(">" if endian == "big" else "<")


def _named(field: Json) -> tuple[str, Json]:
    return field["name"].removeprefix("numcodecs."), field.get("configuration") or {}
