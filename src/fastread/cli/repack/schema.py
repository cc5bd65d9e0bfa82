"""Where each column of a source goes in a packed file, and a batch as those datasets' rows."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from fastread.formats.packed import Node, named_nodes
from fastread.sources.array import Array
from fastread.sources.ragged import RaggedArray
from fastread.sources.source import Source
from fastread.sources.table import Table

_PLAIN_NAME = re.compile(r"\w[\w .:-]*(/\w[\w .:-]*)*")
_NOT_IN_HDF5_STRINGS = re.compile("[\0\ud800-\udfff]")


class Piece(NamedTuple):
    """What a batch adds to one dataset. Of offsets, it has the rows' lengths."""

    name: str
    values: NDArray[Any]
    are_lengths: bool = False


def schema_of(source: Source[Any]) -> Node:
    schema = _node(source, "" if isinstance(source, Table) else "data")
    names = Counter(name for name, _ in named_nodes(schema))
    if twice := [name for name, count in names.items() if count > 1]:
        raise ValueError(f"{source._label} has two columns that would be named {twice[0]!r}")
    return schema


def flatten(batch: Any, node: Node) -> Iterator[Piece]:
    name = node["path"]
    match node["kind"]:
        case "table":
            for column, child in node["columns"].items():
                yield from flatten(batch[column], child)
        case "ragged":
            yield Piece(f"{name}/offsets", np.diff(batch.offsets), are_lengths=True)
            yield from flatten(batch.values, node["values"])
        case "json":
            yield Piece(name, np.fromiter(map(json.dumps, batch), object, len(batch)))
        case _:
            yield Piece(name, batch)


def _node(source: Source[Any], name: str) -> Node:
    """`name` is the group's or the dataset's, which the packed format calls its "path"."""
    if isinstance(source, Table):
        places = (posixpath.join(name, place) for place in _places(source.columns))
        pairs = zip(source.columns, places, strict=True)
        columns = {column: _node(source[column], place) for column, place in pairs}
        return {"kind": "table", "path": name, "columns": columns}
    if isinstance(source, RaggedArray):
        values: Node = {"kind": "array", "path": f"{name}/values"}
        if source._value_shape == (-1,):  # each value is a string of bytes
            inner = {"kind": "array", "path": f"{name}/values/values"}
            values |= {"kind": "ragged", "values": inner}
        return {"kind": "ragged", "path": name, "values": values}
    assert isinstance(source, Array)
    if source.dtype.hasobject:  # an image folder's metadata, which is in memory
        is_text = all(type(v) is str and not _NOT_IN_HDF5_STRINGS.search(v) for v in source[:])
        return {"kind": "text" if is_text else "json", "path": name}
    try:
        h5py.h5t.py_create(source.dtype)
    except TypeError:
        raise TypeError(f"{source._label} has dtype {source.dtype}, which HDF5 lacks") from None
    return {"kind": "array", "path": name}


def _places(names: list[str]) -> Iterator[str]:
    """Each column's own name, or its number where HDF5 can't have that name."""
    for number, name in enumerate(names):
        is_under_another = any(name.startswith(f"{other}/") for other in names)
        yield name if _PLAIN_NAME.fullmatch(name) and not is_under_another else f"#{number}"
