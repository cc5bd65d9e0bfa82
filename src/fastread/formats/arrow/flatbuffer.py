"""Just enough of FlatBuffers for Arrow's metadata. pyarrow does not say where buffers lie."""

import struct
from typing import Self

_UINT16, _UINT32, _INT32 = (struct.Struct(code).unpack_from for code in ("<H", "<I", "<i"))


class FlatTable:
    """Fields go by their number in the schema. Whatever is out of bounds is a `struct.error`."""

    __slots__ = ("_data", "_position", "_slots")

    def __init__(self, data: bytes, reference: int = 0) -> None:
        self._data = data
        self._position = reference + _UINT32(data, reference)[0]
        slots = self._position - _INT32(data, self._position)[0]
        if slots < 0:
            raise struct.error("a table starts before its message")
        self._slots = struct.unpack_from(f"<{_UINT16(data, slots)[0] // 2}H", data, slots)[2:]

    def number(self, field: int, code: str) -> int:
        place = self._place(field)
        return struct.unpack_from(f"<{code}", self._data, place)[0] if place else 0

    def table(self, field: int) -> Self | None:
        place = self._place(field)
        return type(self)(self._data, place) if place else None

    def tables(self, field: int) -> list[Self]:
        return [type(self)(self._data, place) for place in self._vector(field, 4)]

    def structs(self, field: int, size: int) -> bytes:
        """A vector of structs or numbers of `size` bytes each."""
        places = self._vector(field, size)
        return self._data[places.start : places.stop]

    def _place(self, field: int) -> int:
        offset = self._slots[field] if field < len(self._slots) else 0
        return self._position + offset if offset else 0

    def _vector(self, field: int, size: int) -> range:
        if not (place := self._place(field)):
            return range(0)
        start = place + _UINT32(self._data, place)[0] + 4
        stop = start + _UINT32(self._data, start - 4)[0] * size
        if stop > len(self._data):
            raise struct.error("a vector runs past its message")
        return range(start, stop, size)
