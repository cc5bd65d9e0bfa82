"""A column of Arrow shards, read by the core."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastread import _core
from fastread.formats.arrow.costs import cost_of, locality_of
from fastread.formats.arrow.nodes import Encoding, Placed, nodes_of
from fastread.formats.arrow.rebuild import as_pyarrow
from fastread.formats.tables.readers import ColumnArray, CoreColumn
from fastread.formats.tables.shards import Column
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import offsets_of
from fastread.readers.locality import Locality
from fastread.readers.masked import is_masked, value_dtype
from fastread.readers.ragged import Ragged
from fastread.readers.reader import Reader, RowCost
from fastread.runtime.engine import Engine


class ArrowColumn(CoreColumn[_core.ArrowColumn, _core.ArrowRows]):
    """`lineages` lead to the column in each of some shards, where it has the one `type`."""

    def __init__(
        self,
        column: Column,
        type: pa.DataType,
        lineages: Sequence[list[Placed]],
        engine: Engine | None,
    ) -> None:
        self.type, self.nodes = type, nodes_of(lineages)
        self.encodings = {node.encoding for node in self.nodes}
        #: The column's own node, below those of the structs that it is in.
        self.node = len(self.nodes) - len(lineages[0])
        blobs = [lineage[0].shard.blob for lineage in lineages]
        rows = [lineage[0].batches.lengths.sum() for lineage in lineages]
        files = [blob.core_file() for blob in blobs]
        core = _core.ArrowColumn("/".join(column.names), files, self.nodes)
        super().__init__(column.label, core, blobs, rows, engine)

    def read(self, batch: Batch, rows: Indices, out: NDArray[Any] | None = None) -> _core.ArrowRows:
        """`out` takes the values of the first node."""
        read = _core.ArrowRows(self._open_core(), np.ascontiguousarray(rows), out)
        batch.submission.add(read, *batch.account(self.engine, self.counters))
        return read

    def locality(self) -> Locality:
        return locality_of(self.nodes, self._blobs)

    def row_cost(self) -> RowCost:
        return cost_of(self.nodes, self._blobs)


class ArrowRagged(Reader[Ragged]):
    def __init__(self, column: Column, stored: ArrowColumn) -> None:
        self.bases, self.length = (stored,), stored.length
        self._stored, self._dtype = stored, column.kind.dtype

    def request(self, batch: Batch, rows: Indices) -> Callable[[], Ragged]:
        stored = self._stored
        read = stored.read(batch, rows)

        def result() -> Ragged:
            count, is_null, values = read.items(0)
            if Encoding.NULL in stored.encodings:
                offsets = np.zeros(count + 1, np.int64)
            elif stored.encodings & {Encoding.OFFSETS, Encoding.VIEWS}:
                offsets = read.items(1)[2].view(np.int64)
            else:  # bytes of one length, but a null is empty
                width = stored.nodes[0].width
                is_kept = np.ones(count, bool) if is_null is None else ~is_null
                values = values.reshape(count, width)[is_kept].ravel()
                offsets = offsets_of(is_kept * width)
            return Ragged(batch.as_output(values.view(self._dtype)), offsets)

        return result


class ArrowArray(ColumnArray):
    def __init__(self, column: Column, stored: ArrowColumn) -> None:
        super().__init__(column, stored)
        self._stored, kind, encodings = stored, column.kind, stored.encodings
        # Hugging Face keeps a tensor in lists, whose lengths have to be checked.
        is_in_lists = bool(kind.shape) and Encoding.OFFSETS in encodings
        self._needs_pyarrow = kind.name == "objects" or Encoding.NULL in encodings or is_in_lists
        is_plain = kind.name == "numbers" and not is_masked(kind.dtype)
        self._is_as_stored = is_plain and not self._needs_pyarrow

    def fill(self, batch: Batch, rows: Indices, out: NDArray[Any]) -> None:
        if self._is_as_stored:
            self._stored.read(batch, rows, out)
        else:
            batch.then(partial(self._convert, self._stored.read(batch, rows), out))

    def _convert(self, read: _core.ArrowRows, out: NDArray[Any]) -> None:
        stored, kind = self._stored, self._column.kind.name
        if self._needs_pyarrow:
            build = partial(as_pyarrow, read, stored.nodes, stored.node, stored.type)
            self._put_through_pyarrow(build, out)
        elif kind == "text":
            _, is_null, offsets = read.items(1)
            self._put(Ragged(read.items(0)[2], offsets.view(np.int64)), is_null, out)
        else:
            _, is_null, values = read.items(0)
            dtype = f"i{stored.nodes[0].width}" if kind == "times" else value_dtype(self.dtype)
            self._put(values.view(dtype), is_null, out)
