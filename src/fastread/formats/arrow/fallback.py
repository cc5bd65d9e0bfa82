"""Reads whole record batches through pyarrow, for the types that the core lacks."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from fastread._errors import CorruptDataError
from fastread.formats.arrow.shard import Shard, is_from_store
from fastread.formats.tables.convert import field_at
from fastread.formats.tables.fallback import RowGroup, through_pyarrow
from fastread.formats.tables.shards import Column, Names
from fastread.readers.reader import Reader


def fallback_reader(column: Column, shards: Sequence[Shard], reason: str) -> Reader[Any]:
    batches = [
        RowGroup(length, partial(_read_batch, shard, number, column.names))
        for shard in shards
        for number, length in enumerate(shard.batches.lengths.tolist())
    ]
    return through_pyarrow(column, batches, sum(shard.blob.size for shard in shards), reason)


def _read_batch(shard: Shard, number: int, names: Names) -> pa.ChunkedArray:
    name = names[0]
    options = pa.ipc.IpcReadOptions(included_fields=[shard.schema.get_field_index(name)])
    try:
        if shard.is_file:
            with shard.blob.open() as file:
                batch = pa.ipc.open_file(file, options=options).get_batch(number)
        else:
            batch = pa.ipc.open_stream(_stream_of(shard, number), options=options).read_next_batch()
        batch.validate(full=True)
    except (pa.ArrowException, OSError) as error:
        if is_from_store(error):
            raise
        raise CorruptDataError(str(error), shard.blob.name, name) from None
    finally:
        if not shard.blob.is_unchanged():
            raise shard.blob.changed(name)
    return field_at(pa.chunked_array(batch.columns), names[1:])


def _stream_of(shard: Shard, number: int) -> bytes:
    """A stream of just one record batch, with the dictionaries that hold at that point."""
    needed = [shard.schema_message, shard.batches.messages[number]]
    for dictionary in shard.dictionaries.values():
        needed += dictionary.batches.messages[slice(*dictionary.spans[number])]
    ranges = sorted((message.offset, message.end - message.offset) for message in needed)
    return b"".join(shard.blob.read_ranges(ranges))
