"""WebDataset's shards as a table."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastread import _text
from fastread._errors import CorruptDataError
from fastread.formats.format import Format, Options
from fastread.formats.indexing import bytes_of
from fastread.formats.tar.samples import KEY, Samples
from fastread.formats.tar.shard import open_shards
from fastread.readers import masked
from fastread.readers.batch import Batch, Indices
from fastread.readers.ragged import Ragged, Ranges
from fastread.readers.reader import RowCost, WholeRowReader
from fastread.readers.stored import Stored
from fastread.sources.array import Array
from fastread.sources.ragged import RaggedArray
from fastread.sources.source import Source
from fastread.store.blob import Blob
from fastread.store.paths import label_of

_OBJECT, _INTEGER = np.dtype(object), np.dtype(np.int64)
_UNPARSABLE = ValueError, OverflowError, RecursionError


class TarShards(Format):
    def __init__(self, blobs: Sequence[Blob], options: Options) -> None:
        super().__init__(label_of([blob.name for blob in blobs]))
        shards = open_shards(blobs)
        self._samples = Samples(shards)
        self._bytes = bytes_of((blob for shard in shards for blob in shard.blobs), options.engine)
        if not len(self._samples) and any(len(shard.index.members) for shard in shards):
            raise ValueError(
                f"{self.label} holds no samples: each file needs a key and an extension, "
                "as in 0001.jpg"
            )

    def names(self) -> list[str]:
        return [KEY, *self._samples.columns]

    def source(self, name: str) -> Source[Any]:
        label = f"{self.label}:{name}"
        if name == KEY:
            return Array(_Keys(self._samples), label)
        members = _Members(self._bytes, self._samples, name)
        if parser := _PARSERS.get(name):
            return Array(_Parsed(members, parser), label)
        return RaggedArray._over(members, label, self._bytes.dtype)


class _Keys(WholeRowReader):
    def __init__(self, samples: Samples) -> None:
        super().__init__((len(samples),), _OBJECT)
        self._samples = samples

    def fill(self, batch: Batch, rows: Indices, out: NDArray[Any]) -> None:
        out.reshape(-1)[:] = self._samples.keys_of(rows)

    def file_of(self, row: int) -> str:
        return self._samples.file_of(row)


class _Members(Ranges):
    """The bytes of the members that have one extension. They lie in any order."""

    def __init__(self, data: Stored, samples: Samples, extension: str) -> None:
        starts, stops, self.is_missing = samples.places(extension)
        super().__init__(data, starts, stops)
        self._samples, self._extension = samples, extension

    def file_of(self, row: int) -> str:
        return self._samples.file_of(row)

    def name_of(self, row: int) -> str:
        return f"{self._samples.keys_of(np.array([row]))[0]}.{self._extension}"

    def row_cost(self) -> RowCost:
        size = self.locality().row_bytes
        layout = "unpacked" if any(s.is_unpacked for s in self._samples.shards) else "members"
        return RowCost(layout, (), size, size, "Each member of a tar file is read by itself.")


class _Parser(NamedTuple):
    #: What a member must hold, for messages.
    expected: str
    dtype: np.dtype[Any]
    #: Gives each member's value, or raises one of `_UNPARSABLE`.
    parse: Callable[[Ragged], NDArray[Any]]


class _Parsed(WholeRowReader):
    """One value for each member. A missing one is None, or masked among numbers."""

    def __init__(self, members: _Members, parser: _Parser) -> None:
        has_mask = members.is_missing is not None and not parser.dtype.hasobject
        dtype = masked.masked_dtype(parser.dtype) if has_mask else parser.dtype
        super().__init__((members.length,), dtype)
        self.bases = (members,)
        self._members, self._parser = members, parser

    def fill(self, batch: Batch, rows: Indices, out: NDArray[Any]) -> None:
        is_missing = self._members.is_missing
        is_present = np.ones(len(rows), bool) if is_missing is None else ~is_missing[rows]
        rows = rows[is_present]
        contents = self._members.request(batch.without_allocator(), rows)

        def put() -> None:
            values = out.reshape(-1)
            if masked.is_masked(self.dtype):
                values[masked.VALUE], values[masked.IS_NULL] = 0, ~is_present
                values = values[masked.VALUE]
            elif is_missing is not None:
                values.fill(None)
            values[is_present] = self._parse(contents(), rows)

        batch.then(put)

    def _parse(self, contents: Ragged, rows: Indices) -> NDArray[Any]:
        try:
            return self._parser.parse(contents)
        except _UNPARSABLE as error:
            if len(rows) > 1:  # the first that fails alone raises
                for place in range(len(rows)):
                    self._parse(contents[place : place + 1], rows[place : place + 1])
            row = int(rows[0])
            cause = f"{self._members.name_of(row)!r}, in row {row}, is not {self._parser.expected}"
            raise CorruptDataError(
                f"{cause} ({error!s:.200})", self._members.file_of(row)
            ) from None


def _texts(contents: Ragged) -> NDArray[Any]:
    _text.decode(contents.values, contents.offsets, out := np.empty(len(contents), _OBJECT))
    return out


def _each(parse: Callable[[bytes], Any], dtype: np.dtype[Any], contents: Ragged) -> NDArray[Any]:
    bounds = contents.offsets.tolist()
    members = map(contents.values.tobytes().__getitem__, map(slice, bounds, bounds[1:]))
    return np.fromiter(map(parse, members), dtype, len(contents))


_PARSERS = {
    "txt": _Parser("UTF-8", _OBJECT, _texts),
    "json": _Parser("JSON", _OBJECT, partial(_each, json.loads, _OBJECT)),
    "cls": _Parser("an integer", _INTEGER, partial(_each, int, _INTEGER)),
}
