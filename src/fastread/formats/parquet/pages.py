"""One leaf of all the shards, which the core reads."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastread import _core
from fastread.formats.parquet import costs
from fastread.formats.parquet.leaves import Leaf
from fastread.formats.parquet.packed import PackedRows, UnpackedRows
from fastread.formats.parquet.saved_index import SavedIndex
from fastread.readers.batch import Batch, Indices
from fastread.readers.locality import Locality
from fastread.readers.reader import Reader, RowCost, Storage
from fastread.readers.units import Keepable, Units, verify_files
from fastread.runtime.engine import Engine, default_engine

_PRELOAD_BYTES = 16 << 20


class Pages(Reader[_core.PageRows], Storage, Keepable):
    """
    Parameters
    ----------
    row_entries
        How many values each row has: 1, the size of a tensor, or 0 for lists of any length.

    Attributes
    ----------
    dtype
        Of a value as it is stored; None for byte arrays.
    value_depth
        That of an item which is not null.
    """

    def __init__(
        self, name: str, leaves: Sequence[Leaf], row_entries: int, engine: Engine | None
    ) -> None:
        Storage.__init__(self, engine)
        typed = next((leaf for leaf in leaves if leaf.type != pa.null()), leaves[0])
        self.type, self.dtype, self.value_depth = typed.type, typed.dtype, len(typed.tests)
        self._leaves, self._label = leaves, f"{leaves[0].footer.blob.name}:{name}"
        self._ends = np.cumsum([leaf.footer.rows for leaf in leaves])
        self.length = int(self._ends[-1])
        shards = [self._shard(leaf, row_entries) for leaf in leaves]
        item_depth = 0 if row_entries else typed.route.index(None) + 1
        self._opened: tuple[_core.PageColumn, SavedIndex] | None = (
            _core.PageColumn(name, shards, item_depth),
            SavedIndex(leaves, shards, row_entries),
        )

    def request(self, batch: Batch, rows: Indices) -> Callable[[], _core.PageRows]:
        result = self.read(batch, rows)
        return lambda: result

    def read(
        self,
        batch: Batch,
        rows: Indices,
        out: NDArray[Any] | None = None,
        allows_nulls: bool = True,
    ) -> _core.PageRows:
        """The result is filled once the batch has been read. The values go to `out`, if given."""
        if (opened := self._opened) is None:
            raise ValueError(f"{self._label} is closed")
        if batch.diversion:
            kept = UnpackedRows(PackedRows(self, allows_nulls), out)
            if kept.divert(batch, batch.diversion, rows):
                return cast(_core.PageRows, kept)
        column, index = opened
        index.load(rows)
        if index.growing:
            batch.then(index.save)
        rows = np.ascontiguousarray(rows)
        read = _core.PageRead(column, rows, out, allows_nulls)
        batch.submission.add(read, *batch.account(self.engine, self.counters))
        return read.result()

    @cached_property
    def units(self) -> Units | None:
        units = costs.page_units(costs.chunks_of(self._leaves), self._leaves[0].footer.blob)
        # The pages then hold little but a dictionary's indices, and don't say how large a row is.
        is_coded = units and self.dtype is None and units.row_bytes < 4 * self.mean_entries
        return None if is_coded else units

    @cached_property
    def mean_entries(self) -> float:
        """The values and nulls of an average row."""
        return float(costs.chunks_of(self._leaves)["entries"].sum() / max(1, self.length))

    def verify(self, batch: Batch, rows: Indices) -> None:
        shards = set(np.searchsorted(self._ends, rows, side="right").tolist())
        verify_files(batch, self.engine, (self._leaves[shard].footer.blob for shard in shards))

    def file_of(self, row: int) -> str:
        return self._leaves[int(np.searchsorted(self._ends, row, side="right"))].footer.blob.name

    def locality(self) -> Locality:
        return costs.page_locality(costs.chunks_of(self._leaves))

    def row_cost(self) -> RowCost:
        return costs.row_cost(costs.chunks_of(self._leaves))

    def preload(self) -> None:
        self.read_through(max(1, int(_PRELOAD_BYTES / max(64, self.locality().row_bytes))))

    def close(self) -> None:
        opened, self._opened = self._opened, None
        if opened and self.counters.totals()["chunks_decoded"]:
            column, index = opened
            column.drop_from_cache((self.engine or default_engine())._core)
            index.save(growth=1)

    def _shard(self, leaf: Leaf, row_entries: int) -> _core.ColumnShard:
        blob = leaf.footer.blob
        return _core.ColumnShard(
            blob.core_file(),
            blob.start,
            blob.size,
            leaf.chunks.copy(),
            value_bytes=0 if self.dtype is None else self.dtype.itemsize,
            is_boolean=self.dtype is not None and self.dtype.kind == "b",
            row_entries=row_entries,
            max_repetition=leaf.lists,
            depths=leaf.depths,
        )
