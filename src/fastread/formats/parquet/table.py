"""Parquet files as one table: each column from its pages, or else through pyarrow."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from fastread.formats.format import Options
from fastread.formats.parquet import hive, int96, nulls
from fastread.formats.parquet.footer import Footer
from fastread.formats.parquet.leaves import Leaf, Route, leaves_of
from fastread.formats.parquet.pages import Pages
from fastread.formats.parquet.readers import reader_over
from fastread.formats.parquet.values import can_assemble
from fastread.formats.signatures import is_hidden
from fastread.formats.tables.convert import converted
from fastread.formats.tables.fallback import RowGroup, through_pyarrow
from fastread.formats.tables.shards import Column, Names, ShardedTable
from fastread.readers.outputs import Shape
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
            footer.rows and (not leaves or any(map(nulls.may_have_nulls, leaves.values())))
            for footer, leaves in zip(self._footers, self._leaves_under(names), strict=True)
        )

    def has_null_items(self, names: Names, shape: Shape) -> bool:
        leaves = (leaf for shard in self._leaves_under(names) for leaf in shard.values())
        return any(nulls.has_null_items(leaf, shape) for leaf in leaves if leaf.lists)

    def reader(self, column: Column) -> Reader[Any]:
        if column.names[0] in self._partitions:
            values = converted(self._partitions[column.names[0]], column.kind)
            return hive.OnePerShard(values, [footer.rows for footer in self._footers])
        shards = self._leaves_under(column.names)
        if reason := _why_not_native(column, shards):
            groups = [
                RowGroup(length, partial(footer.read_group, number, column.names))
                for footer in self._footers
                for number, length in enumerate(footer.group_rows.tolist())
            ]
            if any(leaf.dtype == int96.INT96 for each in shards for leaf in each.values()):
                groups = [
                    RowGroup(rows, int96.checked(read, column.label)) for rows, read in groups
                ]
            sizes = (
                leaf.chunks["decoded_bytes"].sum() for each in shards for leaf in each.values()
            )
            return through_pyarrow(column, groups, int(sum(sizes)), reason)
        pages = {}
        for route, leaf in shards[0].items():
            row_entries = math.prod(column.kind.shape) if column.kind.shape else int(not leaf.lists)
            leaves = [shard[route] for shard in shards]
            pages[route] = Pages("/".join(column.names), leaves, row_entries, self._engine)
        return reader_over(column, pages)

    def _leaves_under(self, names: Names) -> list[dict[Route, Leaf]]:
        """Those of each shard. It has none if a struct around them has the type ``null`` there."""
        shards = [
            {route: leaf for route, leaf in each[names[0]].items() if route[: len(names)] == names}
            for each in self._leaves
        ]
        for footer, leaves in zip(self._footers, shards, strict=True):
            if any(leaf.chunks["is_encrypted"].any() for leaf in leaves.values()):
                raise ValueError(
                    f"{footer.blob.name} has encrypted the column {'/'.join(names)!r}, which "
                    "fastread does not read; give the names of the other columns"
                )
            if any(leaf.has_bit_packed_levels for leaf in leaves.values()):
                # pyarrow takes the bits in the opposite order to the specification's.
                raise ValueError(
                    f"{footer.blob.name} marks the nulls or lists of column {'/'.join(names)!r} in "
                    "the deprecated BIT_PACKED encoding, on whose order of bits writers disagree; "
                    "rewrite it with a newer version of the library that wrote it"
                )
        return shards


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


def _why_not_native(column: Column, shards: list[dict[Route, Leaf]]) -> str | None:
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
        if reason := next(filter(None, map(Leaf.why_not_native, leaves)), None):
            return reason
    return None
