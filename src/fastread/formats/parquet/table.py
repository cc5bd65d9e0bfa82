"""Parquet files as one table: each column from its pages, or else through pyarrow."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fastread.formats.format import Options
from fastread.formats.parquet import costs, hive, nulls
from fastread.formats.parquet.footer import CHUNK, Footer
from fastread.formats.parquet.leaves import Leaf, Route, leaves_of
from fastread.formats.parquet.pages import Pages
from fastread.formats.parquet.readers import reader_over
from fastread.formats.parquet.values import can_assemble
from fastread.formats.signatures import is_hidden
from fastread.formats.tables.convert import converted, slices_at
from fastread.formats.tables.fallback import through_pyarrow
from fastread.formats.tables.kinds import kind_of
from fastread.formats.tables.shards import Column, Names, ShardedTable
from fastread.readers.batch import Indices
from fastread.readers.reader import Reader
from fastread.runtime.warn import warn_about
from fastread.store.blob import Blob, Folder, natural_key
from fastread.store.paths import map_blobs


class ParquetTable(ShardedTable):
    def __init__(self, found: Sequence[Blob | Folder], options: Options) -> None:
        blobs = [blob for each in found for blob in _data_files(each)]
        self._footers: list[Footer] = list(map_blobs(Footer, blobs))
        self._leaves = list(map(leaves_of, self._footers))
        self._engine = options.engine

        schemas = [footer.schema for footer in self._footers]
        partitions = hive.partitions_of([blob.store.unescaped(blob.name) for blob in blobs])
        stored = {name for schema in schemas for name in schema.names}
        keys = dict.fromkeys(key for each in partitions for key in each if key not in stored)
        self._partitions = {k: hive.typed([each.get(k) for each in partitions]) for k in keys}
        for key, values in self._partitions.items():
            schemas = [
                schema.append(pa.field(key, values.type)) if key in partition else schema
                for schema, partition in zip(schemas, partitions, strict=True)
            ]
        super().__init__([blob.name for blob in blobs], schemas)

    def has_nulls(self, names: Names) -> bool:
        if names[0] in self._partitions:
            return bool(self._partitions[names[0]].null_count)
        return any(
            footer.rows and (not leaves or any(map(self._has_null_rows, leaves.values())))
            for footer, leaves in zip(self._footers, self._leaves_under(names), strict=True)
        )

    def has_null_items(self, names: Names) -> bool:
        leaves = (
            leaf for each in self._leaves_under(names) for leaf in each.values() if leaf.lists
        )
        return any(self._has_null_items(leaf, names) for leaf in leaves)

    def reader(self, column: Column) -> Reader[Any]:
        if column.names[0] in self._partitions:
            values = converted(self._partitions[column.names[0]], column.kind)
            return hive.OnePerShard(values, [footer.rows for footer in self._footers])
        shards = self._leaves_under(column.names)
        if reason := _obstacle(column, shards):
            return self._through_pyarrow(column, shards, reason)
        pages = {}
        for route, leaf in shards[0].items():
            row_entries = math.prod(column.kind.shape) if column.kind.shape else int(not leaf.lists)
            leaves = [shard[route] for shard in shards]
            pages[route] = Pages("/".join(column.names), leaves, row_entries, self._engine)
        return reader_over(column, pages)

    def _leaves_under(self, names: Names) -> list[dict[Route, Leaf]]:
        """Those of each shard. It has none if a struct around them has the type ``null`` there."""
        return [
            {route: leaf for route, leaf in each[names[0]].items() if route[: len(names)] == names}
            for each in self._leaves
        ]

    def _has_null_rows(self, leaf: Leaf) -> bool:
        """A null tensor is found with the null items, which make the same kind of column."""
        return not leaf.lists and nulls.may_have_nulls(leaf)

    def _has_null_items(self, leaf: Leaf, names: Names) -> bool:
        field = leaf.footer.schema.field(names[0])
        for name in names[1:]:
            field = field.type.field(name)
        shape = kind_of(field).shape
        return nulls.has_gaps(leaf, shape) if shape else nulls.has_null_items(leaf)

    def _through_pyarrow(
        self, column: Column, shards: list[dict[Route, Leaf]], reason: str
    ) -> Reader[Any]:
        groups = [(f, group) for f in self._footers for group in range(len(f.group_rows))]
        group_rows = np.concatenate([footer.group_rows for footer in self._footers])
        chunks = [leaf.chunks for shard in shards for leaf in shard.values()]
        locality = costs.group_locality(group_rows, np.concatenate([np.empty(0, CHUNK), *chunks]))
        read = partial(_read_groups, groups, np.cumsum(group_rows) - group_rows, column.names)
        return through_pyarrow(column, locality, read, reason)


def _data_files(found: Blob | Folder) -> list[Blob]:
    if isinstance(found, Blob):
        return [found]
    blobs = found.blobs()
    if any(name.startswith("_delta_log/") for name in blobs):
        warn_about(
            "Delta Lake",
            f"{found.name} is a Delta Lake table, whose log fastread does not read, so rows that "
            "were deleted or overwritten are read too; open the list of its current files, "
            "deltalake.DeltaTable(folder).file_uris()",
        )
    names = (name for name in blobs if not any(map(is_hidden, name.split("/"))))
    return [blobs[name] for name in sorted(names, key=natural_key)]


def _obstacle(column: Column, shards: list[dict[Route, Leaf]]) -> str | None:
    """Why only pyarrow can read the column, if that is so."""
    if not shards[0] or any(shard.keys() != shards[0].keys() for shard in shards):
        return "some of its shards give it no type"
    if column.kind.name == "objects" and not all(can_assemble(f.type) for f in column.fields):
        return f"only pyarrow makes objects of the type {column.fields[0].type}"
    for route, first in shards[0].items():
        leaves = [shard[route] for shard in shards]
        if first.lists > 1 and not column.kind.shape:
            return "it has lists within lists"
        if len({str(leaf.dtype) for leaf in leaves if leaf.type != pa.null()}) > 1:
            return "its shards store it as different types"
        if reason := next(filter(None, map(Leaf.obstacle, leaves)), None):
            return reason
    return None


def _read_groups(
    groups: list[tuple[Footer, int]], firsts: Indices, names: Names, rows: Indices
) -> Iterator[pa.ChunkedArray]:
    numbers, places = np.unique(np.searchsorted(firsts, rows, side="right") - 1, return_index=True)
    for number, wanted in zip(numbers.tolist(), np.split(rows, places[1:]), strict=True):
        footer, group = groups[number]
        values, wanted = footer.read_group(group, names), wanted - firsts[number]
        try:
            yield values.take(wanted)
        except pa.ArrowNotImplementedError:  # as for views of strings
            yield from slices_at(values, wanted)
