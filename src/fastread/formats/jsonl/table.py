"""The columns of JSON Lines shards. A batch's lines are parsed once, for all of them."""

import itertools
import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread.formats.format import Format, Options
from fastread.formats.indexing import bytes_of
from fastread.formats.jsonl.index import Index, index_of
from fastread.formats.jsonl.survey import Survey, number_dtype
from fastread.readers import masked
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import offsets_of
from fastread.readers.locality import Locality
from fastread.readers.ragged import Ragged, Ranges, stack_ragged
from fastread.readers.reader import Reader, RowCost, WholeRowReader
from fastread.runtime.engine import Engine
from fastread.runtime.warn import warn_about
from fastread.sources.array import Array
from fastread.sources.ragged import RaggedArray
from fastread.sources.source import Source
from fastread.sources.table import Table
from fastread.store.blob import Blob
from fastread.store.paths import label_of, map_blobs

_OBJECT = np.dtype(object)


class JsonLines(Format):
    """Shards read as one file would: a key that a line lacks is a null."""

    def __init__(self, blobs: Sequence[Blob], options: Options) -> None:
        super().__init__(label_of([blob.name for blob in blobs]))
        indexes = map_blobs(index_of, blobs)
        self._lines = stack_ragged([_lines(index, options.engine) for index in indexes])
        self._survey = Survey()
        for index in indexes:
            self._survey.merge(index.survey)
        if not self._survey.count:
            raise ValueError(f"{self.label} is empty")
        _warn_of_strays(indexes)

    def names(self) -> list[str]:
        return list(self._survey.fields)

    def source(self, name: str) -> Source[Any]:
        return self._source((name,), self._survey.fields[name])

    def _source(self, keys: tuple[str, ...], survey: Survey) -> Source[Any]:
        label = f"{self.label}:{'/'.join(keys)}"
        if survey.types == {"dict"} and survey.fields:
            return Table._of(
                {k: self._source((*keys, k), s) for k, s in survey.fields.items()}, label
            )
        values = _Values(self._lines, keys)
        if survey.types == {"list"} and (dtype := number_dtype(survey.item_types)) is not None:
            return RaggedArray._over(_Lists(values, dtype), label, dtype)
        if (dtype := number_dtype(survey.types)) is not None and survey.count < values.length:
            dtype = masked.masked_dtype(dtype)
        return Array(_Scalars(values, _OBJECT if dtype is None else dtype), label)


def _warn_of_strays(indexes: Sequence[Index]) -> None:
    """A glob such as ``*.json`` also finds the notes that lie beside the shards."""
    longest = max(indexes, key=lambda index: index.survey.count)
    for index in indexes:
        if index.survey.fields and index.survey.fields.keys().isdisjoint(longest.survey.fields):
            warn_about(
                "stray shard",
                f"{index.blob.name} has no key in common with {longest.blob.name}, so its rows "
                "are null in that one's columns. If it is no shard, leave it out of the paths.",
            )


def _lines(index: Index, engine: Engine | None) -> Ranges:
    return Ranges(bytes_of([index.blob], engine), index.offsets[:-1], index.offsets[1:])


class _Values(Reader[list[Any]]):
    """What each line has under these keys, one within the other."""

    def __init__(self, lines: Reader[Ragged], keys: tuple[str, ...]) -> None:
        self.bases, self.length, self._keys = (lines,), lines.length, keys

    def request(self, batch: Batch, rows: Indices) -> Callable[[], list[Any]]:
        parsed = batch.once((self.bases[0], rows.tobytes()), partial(self._parse, batch, rows))

        def result() -> list[Any]:
            values = parsed()
            for key in self._keys:
                values = [each.get(key) if each else None for each in values]
            return values

        return result

    def row_cost(self) -> RowCost:
        size = self.locality().row_bytes
        return RowCost("lines", (), size, size, "Reading any column parses its whole line.")

    def _parse(self, batch: Batch, rows: Indices) -> Callable[[], list[Any]]:
        read = self.bases[0].request(batch.without_allocator(), rows)
        return batch.result_of(lambda: [json.loads(line.tobytes()) for line in read()])


class _Scalars(WholeRowReader):
    def __init__(self, values: _Values, dtype: np.dtype[Any]) -> None:
        super().__init__((values.length,), dtype)
        self.bases = (values,)

    def fill(self, batch: Batch, rows: Indices, out: NDArray[Any]) -> None:
        read = self.bases[0].request(batch, rows)
        out = out.reshape(-1)

        def convert() -> None:
            values = np.fromiter(read(), _OBJECT, len(out))
            if masked.is_masked(self.dtype):
                out[masked.IS_NULL] = is_null = values == None  # noqa: E711 (item by item)
                out[masked.VALUE] = np.where(is_null, 0, values)
            else:
                out[...] = values

        batch.then(convert)

    def locality(self) -> Locality:
        return self.bases[0].locality()


class _Lists(Reader[Ragged]):
    def __init__(self, values: _Values, dtype: np.dtype[Any]) -> None:
        self.bases, self.length, self._dtype = (values,), values.length, dtype

    def request(self, batch: Batch, rows: Indices) -> Callable[[], Ragged]:
        read = self.bases[0].request(batch, rows)

        def convert() -> Ragged:
            lists = [each or () for each in read()]
            offsets = offsets_of(np.fromiter(map(len, lists), np.int64, len(lists)))
            values = np.fromiter(itertools.chain.from_iterable(lists), self._dtype, offsets[-1])
            return Ragged(batch.as_output(values), offsets)

        return batch.result_of(convert)
