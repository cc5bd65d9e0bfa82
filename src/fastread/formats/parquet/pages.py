"""One leaf of all the shards, which the core reads."""

from collections.abc import Sequence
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
from fastread.formats.tables.readers import CoreColumn
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import interval_of
from fastread.readers.locality import Locality
from fastread.readers.reader import RowCost
from fastread.readers.units import Keepable, Units, verify_files
from fastread.runtime.engine import Engine


class Pages(CoreColumn[_core.PageColumn, _core.PageRows], Keepable):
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
        typed = next((leaf for leaf in leaves if leaf.type != pa.null()), leaves[0])
        self.type, self.dtype, self.value_depth = typed.type, typed.dtype, len(typed.tests)
        self._chunks = np.concatenate([leaf.chunks for leaf in leaves])
        shards = [self._shard(leaf, row_entries) for leaf in leaves]
        self._index: SavedIndex | None = SavedIndex(leaves, shards, row_entries)
        item_depth = 0 if row_entries else typed.route.index(None) + 1
        core = _core.PageColumn(name, shards, item_depth)
        blobs, rows = [leaf.footer.blob for leaf in leaves], [leaf.footer.rows for leaf in leaves]
        super().__init__(f"{blobs[0].name}:{name}", core, blobs, rows, engine)

    def read(
        self,
        batch: Batch,
        rows: Indices,
        out: NDArray[Any] | None = None,
        allows_nulls: bool = True,
    ) -> _core.PageRows:
        """The values go to `out`, if given."""
        core = self._open_core()
        if batch.diversion:
            kept = UnpackedRows(PackedRows(self, allows_nulls), out)
            if kept.divert(batch, batch.diversion, rows):
                return cast(_core.PageRows, kept)
        if index := self._index:
            index.load(batch, rows)
        read = _core.PageRows(core, np.ascontiguousarray(rows), out, allows_nulls)
        batch.submission.add(read, *batch.account(self.engine, self.counters))
        return read

    @cached_property
    def units(self) -> Units | None:
        units = costs.page_units(self._chunks, self._blobs[0])
        # The pages then hold little but a dictionary's indices, and don't say how large a row is.
        is_coded = units and self.dtype is None and units.row_bytes < 4 * self.mean_entries
        return None if is_coded else units

    @cached_property
    def mean_entries(self) -> float:
        """The values and nulls of an average row."""
        return float(self._chunks["entries"].sum() / max(1, self.length))

    def verify(self, batch: Batch, rows: Indices) -> None:
        shards = set(interval_of(rows, self._borders).tolist())
        verify_files(batch, self.engine, (self._blobs[shard] for shard in shards))

    def locality(self) -> Locality:
        return costs.page_locality(self._chunks)

    def row_cost(self) -> RowCost:
        return costs.row_cost(self._chunks)

    def close(self) -> None:
        super().close()
        index, self._index = self._index, None
        if index:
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
