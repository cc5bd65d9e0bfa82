"""Megatron's tokenised text: an ``.idx`` that says where each sequence is in the ``.bin``."""

import posixpath
import struct
from typing import Any

import numpy as np

from fastread._errors import CorruptDataError
from fastread.formats.format import Format, Name, Options
from fastread.readers.layout import Layout
from fastread.readers.ragged import Ranges
from fastread.readers.stored import Stored
from fastread.sources.ragged import RaggedArray
from fastread.sources.source import Source
from fastread.store.blob import Blob

#: After the signature: the version, the dtype's code and the number of sequences.
_HEADER = struct.Struct("<9xQBQ")
# Versions disagree on which of 6 and 7 is which float, so the sequences' sizes decide.
_DTYPES = {1: "u1", 2: "i1", 3: "i2", 4: "i4", 5: "i8", 6: "f", 7: "f", 8: "u2", 9: "u4", 10: "u8"}


class Megatron(Format):
    def __init__(self, index: Blob, options: Options) -> None:
        super().__init__(index.name)
        code, lengths, pointers = _read_index(index)
        data = _data_of(index)
        dtype = np.dtype(_DTYPES[code])
        if dtype.kind == "f" and 8 * lengths.sum() == data.size > 0:
            dtype = np.dtype(np.float64)
        starts, misaligned = np.divmod(pointers, dtype.itemsize)
        stops = starts + lengths
        if misaligned.any() or (lengths < 0).any() or (starts < np.append(0, stops[:-1])).any():
            raise CorruptDataError("its sequences overlap or are out of order", index.name)
        if (size := int(stops.max(initial=0)) * dtype.itemsize) != data.size:
            cause = f"it has {data.size:,} bytes, but {index.name} describes {size:,}"
            raise CorruptDataError(cause, data.name)
        tokens = Layout.contiguous(data, "", (size // dtype.itemsize,), dtype, 0)
        reader = Ranges(Stored([tokens], options.engine), starts, stops)
        self._sequences = RaggedArray._over(reader, self.label, dtype)

    def names(self) -> list[str]:
        return [""]

    def source(self, name: str) -> Source[Any]:
        return self._sequences

    def open(self, name: Name) -> Source[Any]:
        if name:
            raise KeyError(f"no {name!r} in {self.label}; it is one array, so give no name")
        return self._sequences


def _read_index(index: Blob) -> tuple[int, Any, Any]:
    """The dtype's code, and each sequence's length in tokens and place in bytes."""
    if index.size >= _HEADER.size:
        version, code, count = _HEADER.unpack(index.read(0, _HEADER.size))
        if version != 1 or code not in _DTYPES:
            raise CorruptDataError(f"unknown version {version} or dtype code {code}", index.name)
        # Megatron counts the documents next. fairseq, whose format it was, has none.
        start = _HEADER.size + (0 if index.size == _HEADER.size + 12 * count else 8)
        if start + 12 * count <= index.size:
            table = index.read(start, 12 * count)
            lengths = np.frombuffer(table, np.int32, count).astype(np.int64)
            return code, lengths, np.frombuffer(table, np.int64, count, 4 * count)
    raise CorruptDataError("the index is cut short", index.name)


def _data_of(index: Blob) -> Blob:
    name = posixpath.splitext(posixpath.basename(index.store.unescaped(index.name)))[0] + ".bin"
    if not isinstance(data := index.folder.find(name), Blob):
        raise FileNotFoundError(f"{index.name} is Megatron's index, but {name} is not beside it")
    return data
