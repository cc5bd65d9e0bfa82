"""Reads what `fastread repack` makes of an image folder, TFRecords or .npy files.

The files are plain HDF5. The root's attribute ``fastread_schema`` is a tree in JSON, each node of
which has a ``kind`` and the ``path`` at which it is stored:

======= ==========================================================================================
table   a group; ``columns`` maps each name to a node
array   a dataset
ragged  a group: row ``i`` is ``values[offsets[i]:offsets[i + 1]]``, where ``values`` is a node
text    a dataset of UTF-8 strings
json    likewise, each string being one value in JSON
======= ==========================================================================================
"""

import json
import posixpath
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from fastread._errors import CorruptDataError
from fastread.formats.container import Container
from fastread.readers.memory import InMemory
from fastread.readers.ragged import Lists
from fastread.readers.views import Converted
from fastread.runtime.spelling import did_you_mean
from fastread.sources.array import Array, as_array
from fastread.sources.ragged import RaggedArray, checked_offsets
from fastread.sources.source import Source
from fastread.sources.table import Table

FORMAT_VERSION = 1
#: The root's attributes.
VERSION, SCHEMA, CLASSES = "fastread_format_version", "fastread_schema", "classes"

Node: TypeAlias = dict[str, Any]


def is_packed(container: Container) -> bool:
    return container.format == "HDF5" and container.has_attribute(VERSION)


def open_packed(container: Container, name: str | Sequence[str] | None) -> Source[Any]:
    """The source that was packed, or some of its columns."""
    nodes = nodes_in(container)

    def column(name: str) -> Source[Any]:
        node = nodes.get(name) or nodes.get(name.strip("/"))
        if node:
            return _source(container, node)
        if container.is_array(name):  # a part of a column, as h5py shows it
            return container.array(name)
        hint = did_you_mean(name, nodes)
        raise KeyError(f"no column {name!r} in {container.path}; it has {list(nodes)[1:]}{hint}")

    if name is None or isinstance(name, str):
        return column(name or "")
    return _table(container, "", {each: column(each) for each in name})


def nodes_in(container: Container) -> dict[str, Node]:
    """The schema's nodes, by the names that `open` takes. The root's is ""."""
    attrs = container.attrs()
    if not np.array_equal(attrs[VERSION], FORMAT_VERSION):
        raise ValueError(
            f"{container.path} was packed in format version {attrs[VERSION]}, and this fastread "
            f"reads version {FORMAT_VERSION}; upgrade fastread, or read the file with h5py"
        )
    try:
        return dict(named_nodes(json.loads(attrs[SCHEMA])))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        cause = f"its attribute {SCHEMA} is missing or damaged: {error}"
        raise CorruptDataError(cause, container.path) from None


def named_nodes(node: Node, name: str = "") -> Iterator[tuple[str, Node]]:
    """`node` and its columns at any depth."""
    _check(node)
    yield name, node
    if node["kind"] == "table":
        for column, child in node["columns"].items():
            yield from named_nodes(child, posixpath.join(name, column))


def _check(node: Node) -> None:
    kinds = "table", "array", "ragged", "text", "json"
    if node["kind"] not in kinds or not isinstance(node["path"], str):
        raise ValueError(f"{node['path']!r} is of the kind {node['kind']!r}")
    if node["kind"] == "ragged":
        _check(node["values"])


def _source(container: Container, node: Node) -> Source[Any]:
    path, label = node["path"], container.label(node["path"])
    match node["kind"]:
        case "table":
            columns = {name: _source(container, child) for name, child in node["columns"].items()}
            return _table(container, path, columns)
        case "array":
            return container.array(path, _meaning(container) if path == "label" else None)
        case "ragged":
            values, offsets = _source(container, node["values"]), container.array(f"{path}/offsets")
            if isinstance(values, RaggedArray):
                lists = Lists(values._reader, checked_offsets(offsets, len(values)))
                return RaggedArray._over(lists, label, values.dtype, (-1,))
            return RaggedArray._of(as_array(values, "values"), offsets, label)
        case kind:
            # In memory, as they were beside the images: only h5py could read them from the file.
            parse = np.frompyfunc(json.loads if kind == "json" else bytes.decode, 1, 1)
            return Array(Converted(InMemory(container.load(path)), np.dtype(object), parse), label)


def _table(container: Container, path: str, columns: dict[str, Source[Any]]) -> Table:
    return Table._of(columns, container.label(path), meaning=_meaning(container))


def _meaning(container: Container) -> dict[str, list[str]]:
    classes = container.attrs().get(CLASSES)
    return {} if classes is None else {"classes": list(classes)}
