"""The stored columns behind a field, and whether the core can read them.

On the way from the top of the schema to a leaf, each field may be null and each list may be empty.
An entry's *depth* is the number of those tests that it passes. It is the definition level that the
entry would have if all fields were nullable, so shards that differ in that agree on it.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from fastread.formats.parquet.footer import Footer
from fastread.formats.parquet.int96 import INT96
from fastread.formats.tables.kinds import is_list, storage_type
from fastread.formats.tables.shards import Names

#: The names of the fields that lead to a leaf, with None for the items of a list.
Route: TypeAlias = tuple[str | None, ...]

# As parquet.thrift numbers them.
CODECS = "none", "Snappy", "gzip", "LZO", "Brotli", "Hadoop's LZ4", "zstd", "LZ4"
_NATIVE_CODECS = 0, 1, 2, 6, 7
_ENCODINGS = {5: "DELTA_BINARY_PACKED", 6: "DELTA_LENGTH_BYTE_ARRAY", 7: "DELTA_BYTE_ARRAY"}
_PLAIN, _PLAIN_DICTIONARY, _RLE, _BIT_PACKED, _DICTIONARY, BYTE_STREAM_SPLIT = 0, 2, 3, 4, 8, 9
_NATIVE_ENCODINGS = _PLAIN, _PLAIN_DICTIONARY, _RLE, _BIT_PACKED, _DICTIONARY, BYTE_STREAM_SPLIT

_DTYPES: dict[str, Any] = {
    "BOOLEAN": bool,
    "INT32": "<i4",
    "INT64": "<i8",
    "INT96": INT96,
    "FLOAT": "<f4",
    "DOUBLE": "<f8",
}
_UNITS = {"milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}


@dataclass(frozen=True)
class Leaf:
    """One stored column of one file."""

    footer: Footer
    number: int
    route: Route
    type: pa.DataType
    #: For each test on the way, whether an entry can fail it.
    tests: tuple[bool, ...]

    @property
    def chunks(self) -> NDArray[Any]:
        return self.footer.chunks[:, self.number]

    @property
    def depths(self) -> list[int]:
        """That of each definition level."""
        return [depth for depth, can_fail in enumerate((*self.tests, True)) if can_fail]

    @property
    def names(self) -> Names:
        return tuple(name for name in self.route if name is not None)

    @property
    def lists(self) -> int:
        return self.route.count(None)

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """Of a value as it is stored; None for byte arrays."""
        stored = self.footer.leaves.column(self.number)
        if stored.physical_type == "BYTE_ARRAY":
            return None
        dtype: np.dtype[Any] = np.dtype(_DTYPES.get(stored.physical_type, f"V{stored.length}"))
        return dtype

    @property
    def has_bit_packed_levels(self) -> bool:
        """Writers also list that encoding for levels that a column does not have."""
        used = int(np.bitwise_or.reduce(self.chunks["encodings"]))
        return bool(any(self.tests) and used >> _BIT_PACKED & 1 and not used >> _RLE & 1)

    def why_not_native(self) -> str | None:
        stored, chunks = self.footer.leaves.column(self.number), self.chunks
        for codec in set(chunks["compression"].tolist()).difference(_NATIVE_CODECS):
            name = CODECS[codec] if 0 <= codec < len(CODECS) else f"codec {codec}"
            return f"it is compressed with {name}"
        used = int(np.bitwise_or.reduce(chunks["encodings"]))
        for encoding in range(used.bit_length()):
            if used >> encoding & 1 and encoding not in _NATIVE_ENCODINGS:
                return f"it is encoded as {_ENCODINGS.get(encoding, encoding)}"
        if (stored.max_definition_level, stored.max_repetition_level) != (
            sum(self.tests),
            self.lists,
        ):
            return "its schema nests in an unusual way"
        if not _is_stored_as_typed(stored, self.type):
            return f"its {self.type} values are converted from {stored.physical_type}"
        return None


def leaves_of(footer: Footer) -> dict[str, dict[Route, Leaf]]:
    """Those of each column of the file."""
    columns: dict[str, dict[Route, Leaf]] = {}
    found = (leaf for field in footer.schema for leaf in _walk(field, (field.name,), ()))
    for number, (route, type, tests) in enumerate(found):
        columns.setdefault(str(route[0]), {})[route] = Leaf(footer, number, route, type, tests)
    return columns


def items_of(type: pa.DataType) -> pa.Field | None:
    """The field of the items, if it is a list of any sort."""
    has_items = is_list(type) or types.is_fixed_size_list(type) or types.is_map(type)
    return type.field(0) if has_items else None


def _walk(
    field: pa.Field, route: Route, tests: tuple[bool, ...]
) -> Iterator[tuple[Route, pa.DataType, tuple[bool, ...]]]:
    type, tests = storage_type(field.type), (*tests, field.nullable)
    if types.is_struct(type):
        for inner in type:
            yield from _walk(inner, (*route, inner.name), tests)
    elif (items := items_of(type)) is not None:
        yield from _walk(items, (*route, None), (*tests, True))
    else:
        yield route, type.value_type if types.is_dictionary(type) else type, tests


def _is_stored_as_typed(stored: Any, type: pa.DataType) -> bool:
    """Whether the values need no other change than one of width or of byte order."""
    if types.is_decimal(type):
        return bool(stored.physical_type != "BYTE_ARRAY" and stored.length <= type.byte_width)
    if stored.physical_type == "INT96":
        return bool(types.is_timestamp(type) and type.unit == "ns")
    if types.is_timestamp(type) or types.is_time(type):
        unit = _UNITS.get(json.loads(stored.logical_type.to_json()).get("timeUnit"))
        return bool(unit == type.unit and stored.physical_type in ("INT32", "INT64"))
    if types.is_date64(type) or types.is_duration(type):
        return bool(stored.physical_type == "INT64")
    return bool(stored.physical_type != "FIXED_LEN_BYTE_ARRAY" or stored.length > 0)
