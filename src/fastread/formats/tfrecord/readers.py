"""Reads records through the core, then verifies and parses them: once a batch for all columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread import _records
from fastread.formats.indexing import bytes_of
from fastread.formats.tfrecord.columns import Column
from fastread.formats.tfrecord.shard import Shard
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import offsets_of
from fastread.readers.outputs import Allocator, Shape, empty
from fastread.readers.ragged import Ragged
from fastread.readers.reader import Reader, RowCost, WholeRowReader
from fastread.runtime.engine import Engine

BYTE = np.dtype(np.uint8)
_FEATURE_COST = RowCost("feature", (), 0, 0, "Reading any feature reads its whole record.")


class Records(Reader[Ragged]):
    """The records of all the shards, as bytes."""

    def __init__(self, shards: Sequence[Shard], engine: Engine | None) -> None:
        self._origins = [shard.origin for shard in shards]
        self.only_examples = all(shard.index.only_examples for shard in shards)
        self._bytes = bytes_of((shard.file for shard in shards), engine)
        self.bases = (self._bytes,)
        self._first_rows = offsets_of(np.array([len(shard.index.frames) for shard in shards]))
        self._first_bytes = offsets_of(np.array([shard.file.size for shard in shards]))
        self._frames = np.concatenate([shard.index.frames for shard in shards])
        for number, starts in enumerate(np.split(self._frames[:, 0], self._first_rows[1:-1])):
            starts += self._first_bytes[number]
        self.length = len(self._frames)

    def request(self, batch: Batch, rows: Indices) -> Callable[[], Ragged]:
        data, offsets = self._read_frames(batch, rows, batch.output)

        def unframe() -> None:
            try:
                _records.unframe(data, offsets)
            except _records.DamagedRecord as error:
                raise self._explain(error, rows) from None

        batch.then(unframe)
        bare = offsets - _records.FRAMING_BYTES * np.arange(len(offsets))
        return lambda: Ragged(data[: bare[-1]], bare)

    def parse_into(self, output: "_Output", batch: Batch, rows: Indices) -> None:
        """All the columns that ask for these rows share one read and one parse."""
        batch.once((self, rows.tobytes()), partial(self._request_parse, batch, rows)).append(output)

    def file_of(self, row: int) -> str:
        return self._origins[int(np.searchsorted(self._first_rows, row, side="right")) - 1].path

    def row_cost(self) -> RowCost:
        size = self.locality().row_bytes
        return RowCost("records", (), size, size, "")

    def _request_parse(self, batch: Batch, rows: Indices) -> list["_Output"]:
        data, offsets = self._read_frames(batch, rows, empty)
        outputs: list[_Output] = []

        def allocate(number: int, size: tuple[int, int, int]) -> tuple[Any, ...]:
            if (out := outputs[number]).values is None:
                out.allocate(batch, len(rows), *size)
            return out.values, out.row_offsets, out.step_offsets, out.string_offsets

        def parse() -> None:
            columns = [output.column for output in outputs]
            try:
                _records.parse(columns, data, offsets, allocate)
            except (_records.DamagedRecord, _records.UnfitRecord) as error:
                explained = self._explain(error, rows)
                if absence := next((c.absence for c in columns if c.absence and c.count), None):
                    explained.add_note(absence())
                raise explained from None

        batch.then(parse)
        return outputs

    def _read_frames(
        self, batch: Batch, rows: Indices, allocate: Allocator
    ) -> tuple[NDArray[np.uint8], Indices]:
        """Where the rows' frames will lie once the reads are done, and their offsets there."""
        starts, sizes = self._frames.take(rows, axis=0).T.copy()
        offsets = offsets_of(sizes)
        data = allocate((int(offsets[-1]),), BYTE)
        if data.size:
            self._bytes.fill_rows(batch, starts, sizes, data)
        return data, offsets

    def _explain(self, error: Exception, rows: Indices) -> Exception:
        """The user's form of a `DamagedRecord` or an `UnfitRecord` in a batch of `rows`."""
        position, cause = error.args
        row = rows[position]
        number = int(np.searchsorted(self._first_rows, row, side="right")) - 1
        origin = self._origins[number]
        offset = int(self._frames[row, 0] - self._first_bytes[number])
        if isinstance(error, _records.DamagedRecord):
            return origin.damage_at(offset, cause)
        return ValueError(f"{origin.place(row - self._first_rows[number], offset)}: {cause}")


class FixedColumn(WholeRowReader):
    """A feature that has as many numbers in every record."""

    def __init__(self, records: Records, column: Column, shape: Shape) -> None:
        super().__init__((records.length, *shape), np.dtype(column.kind))
        self.bases = (records,)
        self._records, self._column = records, column

    def fill(self, batch: Batch, rows: Indices, out: NDArray[Any]) -> None:
        self._records.parse_into(_Output(self._column, out), batch, rows)

    def row_cost(self) -> RowCost:
        return _FEATURE_COST


class RaggedColumn(Reader[Ragged]):
    """A feature list, or a feature of byte strings or of numbers whose count varies."""

    def __init__(self, records: Records, column: Column) -> None:
        self.bases = (records,)
        self.length = records.length
        self._records, self._column = records, column

    def request(self, batch: Batch, rows: Indices) -> Callable[[], Ragged]:
        self._records.parse_into(output := _Output(self._column), batch, rows)
        return output.as_ragged

    def row_cost(self) -> RowCost:
        return _FEATURE_COST


@dataclass(slots=True)
class _Output:
    """Where the parser writes one column. What is still None when it has measured is allocated."""

    column: Column
    values: Any = None
    row_offsets: Any = None
    step_offsets: Any = None
    string_offsets: Any = None

    def allocate(self, batch: Batch, rows: int, steps: int, count: int, value_bytes: int) -> None:
        column = self.column
        self.step_offsets = np.empty(steps + 1, np.int64)
        if column.is_list:
            self.row_offsets = np.empty(rows + 1, np.int64)
        if column.kind == "bytes":
            self.values = batch.output((value_bytes,), BYTE)
            self.string_offsets = np.empty(count + 1, np.int64)
        else:
            shape = (count,) if column.shape is None else (steps, *column.shape)
            self.values = batch.output(shape, np.dtype(column.kind))

    def as_ragged(self) -> Ragged:
        values: Ragged = self.values
        if self.column.kind == "bytes":
            values = Ragged(values, self.string_offsets)
        if self.column.has_ragged_steps:
            values = Ragged(values, self.step_offsets)
        return Ragged(values, self.row_offsets) if self.column.is_list else values
