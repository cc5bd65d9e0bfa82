"""A column of Arrow shards, read by the core."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastread import _core
from fastread._errors import CorruptDataError
from fastread.formats.arrow.costs import cost_of, locality_of
from fastread.formats.arrow.nodes import Encoding, Placed, nodes_of
from fastread.formats.arrow.rebuild import as_pyarrow
from fastread.formats.tables.convert import converted, decode_text
from fastread.formats.tables.shards import Column
from fastread.readers import masked
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import offsets_of
from fastread.readers.locality import Locality
from fastread.readers.ragged import Ragged
from fastread.readers.reader import Reader, RowCost, Storage, WholeRowReader
from fastread.runtime.engine import Engine, default_engine

_PRELOAD_BYTES = 16 << 20


class ArrowColumn(Reader[_core.ArrowRows], Storage):
    """`paths` lead to the column in each of some shards, where it has the one `type`."""

    def __init__(
        self,
        column: Column,
        type: pa.DataType,
        paths: Sequence[list[Placed]],
        engine: Engine | None,
    ) -> None:
        Storage.__init__(self, engine)
        self.label, self.kind, self.type = column.label, column.kind, type
        self.nodes = nodes_of(paths)
        #: The column's own node, below those of the structs that it is in.
        self.node = len(self.nodes) - len(paths[0])
        self._blobs = [path[0].shard.blob for path in paths]
        self._borders = offsets_of(np.array([path[0].batches.lengths.sum() for path in paths]))
        self.length = int(self._borders[-1])
        files = [blob.core_file() for blob in self._blobs]
        nodes = [node._replace(parts=self._in_core_files(node.parts)) for node in self.nodes]
        self._core: _core.ArrowColumn | None = _core.ArrowColumn(
            "/".join(column.names), files, nodes
        )

    def request(
        self, batch: Batch, rows: Indices, out: NDArray[Any] | None = None
    ) -> Callable[[], _core.ArrowRows]:
        """`out` takes the values of the first node."""
        if (column := self._core) is None:
            raise ValueError(f"{self.label} is closed")
        rows = np.ascontiguousarray(rows)
        read = _core.ArrowRows(column, rows, out)
        batch.submission.add(read, *batch.account(self.engine, self.counters))
        return lambda: read

    def ragged(self, read: _core.ArrowRows, dtype: np.dtype[Any]) -> Ragged:
        """The first node's values, cut up by the second's offsets."""
        count, is_null, values = read.items(0)
        if self.nodes[0].encoding == Encoding.FIXED and not self._has_offsets:  # of one size
            is_kept = np.ones(count, bool) if is_null is None else is_null == 0
            width = self.nodes[0].width
            return Ragged(
                values.reshape(count, width)[is_kept].ravel(), offsets_of(is_kept * width)
            )
        return Ragged(values.view(dtype), read.items(1)[2].view(np.int64))

    def converted(self, read: _core.ArrowRows) -> Any:
        try:
            array = as_pyarrow(read, self.nodes, self.node, self.type)
            array.validate(full=True)
            return converted(array, self.kind)
        except pa.ArrowInvalid as error:
            raise CorruptDataError(str(error), self.label) from None

    def locality(self) -> Locality:
        return locality_of(self.nodes, self._blobs)

    def row_cost(self) -> RowCost:
        return cost_of(self.nodes, self._blobs)

    def file_of(self, row: int) -> str:
        return self._blobs[int(np.searchsorted(self._borders, row, side="right")) - 1].name

    def preload(self) -> None:
        self.read_through(max(1, int(_PRELOAD_BYTES / max(1, self.locality().row_bytes))))

    def close(self) -> None:
        column, self._core = self._core, None
        if column and self.counters.totals()["chunks_decoded"]:
            column.drop_from_cache((self.engine or default_engine())._core)

    @property
    def _has_offsets(self) -> bool:
        return len(self.nodes) > 1 and self.nodes[1].encoding in (Encoding.OFFSETS, Encoding.VIEWS)

    def _in_core_files(self, parts: NDArray[np.void]) -> NDArray[np.void]:
        parts = parts.copy()
        starts = np.array([blob.start for blob in self._blobs])[parts["data"]["blob"]]
        for buffer in "validity", "data":
            parts[buffer]["offset"] += starts
        return parts


class ArrowRagged(Reader[Ragged]):
    def __init__(self, column: ArrowColumn) -> None:
        self.bases, self._column = (column,), column
        self.length = column.length

    def request(self, batch: Batch, rows: Indices) -> Callable[[], Ragged]:
        column = self._column
        read = column.request(batch, rows)

        def result() -> Ragged:
            if column.nodes[0].encoding == Encoding.NULL:
                return column.converted(read())  # type: ignore[no-any-return]
            rows = column.ragged(read(), column.kind.dtype)
            return Ragged(batch.as_output(rows.values), rows.offsets)

        return result

    def locality(self) -> Locality:
        return self._column.locality()


class ArrowArray(WholeRowReader):
    def __init__(self, column: ArrowColumn) -> None:
        kind = column.kind
        super().__init__((column.length, *kind.shape), kind.dtype)
        self.bases, self._column = (column,), column
        encodings = {node.encoding for node in column.nodes}
        # Hugging Face keeps a tensor in lists, whose lengths have to be checked.
        is_in_lists = bool(kind.shape) and Encoding.OFFSETS in encodings
        self._needs_pyarrow = kind.name == "objects" or Encoding.NULL in encodings or is_in_lists
        is_plain = kind.name == "numbers" and not masked.is_masked(kind.dtype)
        self._is_as_stored = is_plain and not self._needs_pyarrow

    def fill(self, batch: Batch, rows: Indices, out: NDArray[Any]) -> None:
        if self._is_as_stored:
            self._column.request(batch, rows, out)
        else:
            read = self._column.request(batch, rows)
            batch.then(lambda: self._convert(read(), out.reshape(-1)))

    def locality(self) -> Locality:
        return self._column.locality()

    def _convert(self, read: _core.ArrowRows, out: NDArray[Any]) -> None:
        column = self._column
        if self._needs_pyarrow:
            out[...] = column.converted(read).reshape(-1)
            return
        _, is_null, values = read.items(1 if column.kind.name == "text" else 0)
        if column.kind.name == "numbers":
            out[masked.VALUE] = values.view(masked.value_dtype(self.dtype))
            out[masked.IS_NULL] = False if is_null is None else is_null
            return
        if column.kind.name == "text":
            decode_text(column.ragged(read, np.dtype(np.uint8)), out, column.label)
        else:
            out.view(np.int64)[...] = values.view(f"i{column.nodes[0].width}")
        if is_null is not None:
            out[is_null.view(bool)] = None  # or NaT
