"""Arrow shards as one table."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any, BinaryIO

import pyarrow as pa

from fastread._errors import CorruptDataError
from fastread.formats.arrow.nodes import Placed, why_not_native
from fastread.formats.arrow.readers import ArrowArray, ArrowColumn, ArrowRagged
from fastread.formats.arrow.shard import Shard
from fastread.formats.format import Options
from fastread.formats.signatures import FEATHER_1
from fastread.formats.tables.fallback import RowGroup, through_pyarrow
from fastread.formats.tables.shards import Column, Names, ShardedTable
from fastread.formats.unpack import unpacked_copy
from fastread.readers.outputs import Shape
from fastread.readers.ragged import stack_ragged
from fastread.readers.reader import Reader
from fastread.readers.stacked import stack_arrays
from fastread.runtime.warn import ignoring_warnings
from fastread.store.blob import Blob
from fastread.store.paths import map_blobs


class ArrowTable(ShardedTable):
    def __init__(self, blobs: Sequence[Blob], options: Options) -> None:
        self._shards = list(map_blobs(_shard, blobs))
        self._engine = options.engine
        super().__init__([blob.name for blob in blobs], [shard.schema for shard in self._shards])

    def has_nulls(self, names: Names) -> bool:
        return any(each.has_nulls() for lineage in self._lineages(names) for each in lineage)

    def has_null_items(self, names: Names, shape: Shape) -> bool:
        columns = (lineage[-1] for lineage in self._lineages(names))
        return any(each.has_nulls() for column in columns for each in column.descendants())

    def reader(self, column: Column) -> Reader[Any]:
        lineages = self._lineages(column.names)
        if reason := next(filter(None, (why_not_native(each[-1]) for each in lineages)), None):
            batches = [
                RowGroup(length, partial(shard.read_batch, number, column.names))
                for shard in self._shards
                for number, length in enumerate(shard.batches.lengths.tolist())
            ]
            size = sum(shard.blob.size for shard in self._shards)
            return through_pyarrow(column, batches, size, reason)
        # Shards that store it alike, which nearly always is all, make one request.
        alike = itertools.groupby(
            zip(column.fields, lineages, strict=True), lambda each: (each[0].type, len(each[1]))
        )
        stored = [
            ArrowColumn(column, type, [lineage for _, lineage in shards], self._engine)
            for (type, _), shards in alike
        ]
        if not column.kind.is_ragged:
            return stack_arrays([ArrowArray(column, each) for each in stored])
        ragged = [ArrowRagged(column, each) for each in stored]
        return stack_ragged(ragged) if len(ragged) > 1 else ragged[0]

    def _lineages(self, names: Names) -> list[list[Placed]]:
        return [Placed.lineage(shard, names) for shard in self._shards]


def _shard(blob: Blob) -> Shard:
    def convert(out: BinaryIO) -> None:
        from pyarrow import feather

        try:
            with blob.open() as file, ignoring_warnings(f"pyarrow|{__name__}"):  # it is deprecated
                feather.write_feather(feather.read_table(file), out, "uncompressed")
        except pa.ArrowInvalid as error:
            raise CorruptDataError(str(error), blob.name) from None

    is_ipc = blob.read(0, len(FEATHER_1)) != FEATHER_1
    return Shard(blob if is_ipc else unpacked_copy(blob, convert))
