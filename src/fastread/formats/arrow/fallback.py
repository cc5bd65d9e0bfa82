"""Reads whole record batches through pyarrow, for the types that the core lacks."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastread._errors import CorruptDataError
from fastread.formats.arrow.shard import Shard, is_from_store
from fastread.formats.tables.convert import field_at, slices_at
from fastread.formats.tables.fallback import through_pyarrow
from fastread.formats.tables.shards import Column
from fastread.readers.batch import Indices
from fastread.readers.boxes import offsets_of
from fastread.readers.locality import Locality
from fastread.readers.reader import Reader


def fallback_reader(column: Column, shards: Sequence[Shard], reason: str) -> Reader[Any]:
    batches = [(shard, n) for shard in shards for n in range(len(shard.batches.lengths))]
    borders = offsets_of(np.concatenate([shard.batches.lengths for shard in shards]))

    def read(rows: Indices) -> Iterator[pa.Array]:
        owners = np.searchsorted(borders, rows, side="right") - 1
        numbers, firsts = np.unique(owners, return_index=True)
        for number, wanted in zip(numbers.tolist(), np.split(rows, firsts[1:]), strict=True):
            shard, place = batches[number]
            values = field_at(_column_of(shard, place, column.names[0]), column.names[1:])
            yield from slices_at(values, wanted - borders[number])

    length = int(borders[-1])
    row_bytes = sum(shard.blob.size for shard in shards) / max(1, length)
    return through_pyarrow(
        column, Locality(length, row_bytes, np.unique(borders)[:-1]), read, reason
    )


def _column_of(shard: Shard, number: int, name: str) -> pa.Array:
    options = pa.ipc.IpcReadOptions(included_fields=[shard.schema.get_field_index(name)])
    try:
        if shard.schema_message.metadata:
            batch = pa.ipc.open_stream(_stream_of(shard, number), options=options).read_next_batch()
        else:
            with shard.blob.open() as file:
                batch = pa.ipc.open_file(file, options=options).get_batch(number)
        batch.validate(full=True)
    except (pa.ArrowException, OSError) as error:
        if is_from_store(error):
            raise
        raise CorruptDataError(str(error), shard.blob.name, name) from None
    finally:
        if not shard.blob.is_unchanged():
            raise shard.blob.changed(name)
    return batch.column(0)


def _stream_of(shard: Shard, number: int) -> bytes:
    """A stream of just one record batch, with the dictionaries that hold at that point."""
    needed = [shard.schema_message, shard.batches.messages[number]]
    for dictionary in shard.dictionaries.values():
        needed += dictionary.batches.messages[slice(*dictionary.spans[number])]
    ranges = sorted((message.offset, message.end - message.offset) for message in needed)
    return b"".join(shard.blob.read_ranges(ranges))
