"""One table from the schemas of all its shards."""

import json
from abc import abstractmethod
from collections.abc import Hashable, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from fastread._errors import CorruptDataError
from fastread.formats.format import Format
from fastread.formats.tables.kinds import Kind, is_list, kind_of, storage_type
from fastread.readers.outputs import Shape
from fastread.readers.reader import ArrayReader, Reader
from fastread.sources.array import Array
from fastread.sources.ragged import RaggedArray
from fastread.sources.source import Source
from fastread.sources.table import Table

#: A column's name, and then those of the fields of nested structs.
Names: TypeAlias = tuple[str, ...]


class Column(NamedTuple):
    """A column that is no nested table."""

    names: Names
    label: str
    kind: Kind
    #: In each shard. They may differ in what a batch does not show, such as the width of offsets,
    #: and a shard without any value may have Arrow's type ``null``.
    fields: list[pa.Field]


class ShardedTable(Format):
    """A subclass says where the nulls are, and reads a column of all the shards in turn.

    Shards may differ in the order of their columns and in nullability. Any other difference is an
    error of the column that it is in.
    """

    def __init__(self, labels: Sequence[str], schemas: Sequence[pa.Schema]) -> None:
        super().__init__(labels[0] + (f" and {len(labels) - 1} more" if len(labels) > 1 else ""))
        self._labels, self._schemas = labels, schemas
        #: Hugging Face's description of each shard's columns.
        self._features = list(map(_features, labels, schemas))

    @abstractmethod
    def has_nulls(self, names: Names) -> bool:
        """Whether a row is null in any shard. A field of a null struct is null."""

    @abstractmethod
    def has_null_items(self, names: Names, shape: Shape) -> bool:
        """Whether the column's lists hold a null in any shard, at any depth.

        `shape` is that of a tensor, and empty for lists of any length.
        """

    @abstractmethod
    def reader(self, column: Column) -> Reader[Any]:
        """An `ArrayReader` of the kind's dtype and row shape, unless the kind is ragged."""

    def names(self) -> list[str]:
        return list(dict.fromkeys(name for schema in self._schemas for name in schema.names))

    def source(self, name: str) -> Source[Any]:
        return self._source((name,), self._schemas)

    def _source(self, names: Names, parents: Sequence[Any]) -> Source[Any]:
        """`parents` holds, for each shard, the schema or the struct type that has the column."""
        label = f"{self.label}:{'/'.join(names)}"
        fields = [self._field(names, *each) for each in zip(self._labels, parents, strict=True)]
        field = self._common_field(names, fields)
        kind = kind_of(field)
        if kind.name == "struct":
            structs = [each.type for each in fields]
            inner = dict.fromkeys(f.name for s in structs if s != pa.null() for f in s)
            return Table._of({n: self._source((*names, n), structs) for n in inner}, label)
        if kind.name in ("numbers", "lists"):
            has_nulls = kind.name == "numbers" and self.has_nulls(names)
            has_items = kind.name == "lists" or bool(kind.shape)
            kind = kind_of(field, has_nulls, has_items and self.has_null_items(names, kind.shape))
        categories = np.array(self._categories(names), object)
        key = "categories" if kind.name == "numbers" else "the categories of their items"
        meaning = {key: categories} if len(categories) else {}
        reader = self.reader(Column(names, label, kind, fields))
        if kind.is_ragged:
            return RaggedArray._over(reader, label, kind.dtype)._with_meaning(meaning)
        assert isinstance(reader, ArrayReader)
        return Array(reader, label, meaning=meaning)

    def _field(self, names: Names, shard: str, parent: Any) -> pa.Field:
        if isinstance(parent, pa.DataType) and pa.types.is_null(parent):
            return pa.field(names[-1], parent)
        places = parent.get_all_field_indices(names[-1])
        if len(places) > 1:
            raise ValueError(f"{shard} has {len(places)} columns named {'/'.join(names)!r}")
        if not places:
            raise ValueError(
                f"can't join {shard} to the other shards: it has no column {'/'.join(names)!r}; "
                "give the names of the columns that all of them have"
            )
        return parent.field(places[0])

    def _common_field(self, names: Names, fields: list[pa.Field]) -> pa.Field:
        typed = [
            each for each in zip(self._labels, fields, strict=True) if each[1].type != pa.null()
        ]
        first, ours = typed[0] if typed else (self.label, fields[0])
        for shard, theirs in typed[1:]:
            if not (theirs.equals(ours, check_metadata=True) or _essence(theirs) == _essence(ours)):
                raise ValueError(
                    f"can't join {shard}, whose column {'/'.join(names)!r} is {theirs.type}, "
                    f"to {first}, where it is {ours.type}"
                )
        return ours

    def _categories(self, names: Names) -> list[str]:
        """The names of the Hugging Face ``ClassLabel`` that the column is, or of those in it."""
        each = [_class_names(_feature_at(features, names)) for features in self._features]
        for shard, theirs in zip(self._labels, each, strict=True):
            if theirs != each[0]:
                raise ValueError(
                    f"can't join {shard} to {self._labels[0]}: they differ in the categories of "
                    f"column {'/'.join(names)!r}"
                )
        return each[0]


def _features(shard: str, schema: pa.Schema) -> Any:
    try:
        described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        return described.get("info", {}).get("features")
    except (ValueError, AttributeError) as error:
        raise CorruptDataError(f"its Hugging Face features are damaged ({error})", shard) from None


def _feature_at(feature: Any, names: Names) -> Any:
    for name in names:
        if isinstance(feature, dict) and feature.get("_type") == "Sequence":
            feature = feature.get("feature")  # one of dicts is stored as a struct of lists
        feature = feature.get(name) if isinstance(feature, dict) else None
    return feature


def _class_names(feature: Any) -> list[str]:
    """Of every ``ClassLabel`` at any depth, end to end."""
    if isinstance(feature, dict):
        if feature.get("_type") == "ClassLabel":
            return feature.get("names") or []
        feature = [feature[key] for key in sorted(feature)]
    return list(chain(*map(_class_names, feature))) if isinstance(feature, list) else []


def _essence(field: pa.Field) -> Hashable:
    """What joined shards must share. A struct's fields are compared as columns of their own."""
    kind = kind_of(field)
    if kind.name == "objects":
        return _nested_essence(field.type)
    return kind, bool(getattr(field.type, "tz", None))


def _nested_essence(type: pa.DataType) -> Hashable:
    if is_list(type):
        return "list", _nested_essence(type.value_type)
    if pa.types.is_struct(type):
        return frozenset((field.name, _nested_essence(field.type)) for field in type)
    if pa.types.is_nested(type):
        inner = (_nested_essence(type.field(place).type) for place in range(type.num_fields))
        return type.id, getattr(type, "list_size", None), *inner
    kind = kind_of(pa.field("", type))
    return kind if kind.name in ("text", "bytes") else (str(type), str(storage_type(type)))
