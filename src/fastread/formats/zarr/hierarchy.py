"""The groups and arrays of a store, and the JSON that describes each. Nothing is read ahead."""

import json
import posixpath
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fastread._errors import CorruptDataError
from fastread.runtime.threads import parallel_map
from fastread.store.blob import Blob, Folder, natural_key
from fastread.store.paths import OPENING_THREADS

Json = dict[str, Any]

_DOCUMENTS = {3: ("zarr.json",), 2: (".zarray", ".zgroup")}


@dataclass(frozen=True)
class Node:
    """A group or an array. In either version of Zarr, `metadata` has the attributes too."""

    folder: Folder
    metadata: Json
    #: What it was read from.
    blob: Blob
    #: Of its own document. Empty if it is known only from consolidated metadata.
    text: bytes = b""

    @property
    def is_array(self) -> bool:
        return self.metadata.get("node_type", "shape" in self.metadata) in ("array", True)

    @property
    def version(self) -> int:
        return 3 if "node_type" in self.metadata else 2

    @property
    def key(self) -> str:
        """The name of an array's own document."""
        return _DOCUMENTS[self.version][0]

    @property
    def attributes(self) -> Json:
        return _as_object(self.metadata.get("attributes") or {}, self.blob)


class Hierarchy:
    """Names are paths from the root, which is ``""``.

    Consolidated metadata goes stale when an array is resized or replaced. So it lists the store,
    but stands in for an array's own document only where reading that would cost a request.
    """

    def __init__(self, root: Folder) -> None:
        self._root = root
        self._version: int | None = None
        self._nodes: dict[str, Node | None] = {}
        self._consolidated: dict[str, Node] = {}
        top = self._read("")
        self._version = top.version if top else None
        if not (top and top.is_array):
            self._consolidated = self._read_consolidated(top)
        self._nodes[""] = top or self._consolidated.get("")

    def node(self, name: str) -> Node | None:
        name = name.strip("/")
        if name not in self._nodes:
            is_trusted = self._consolidated and self._root.store.is_remote
            is_inside = {"", ".", ".."}.isdisjoint(name.split("/")) and "\0" not in name
            own = self._read(name) if is_inside and not is_trusted else None
            self._nodes[name] = own or self._consolidated.get(name)
        return self._nodes[name]

    def children(self, group: str) -> list[str]:
        """The last part of the name of each array and group in `group`, in natural order."""
        group = group.strip("/")
        if self._consolidated:
            return self._listed.get(group, [])
        names = sorted(self._folder(group).children(), key=natural_key)
        names = [name for name in names if name != "zarr.json" and not name.startswith(".z")]
        paths = [posixpath.join(group, name) for name in names]
        threads = OPENING_THREADS if self._root.store.is_remote else 1
        are_nodes = parallel_map(self._is_node, paths, threads)
        return [name for name, is_node in zip(names, are_nodes, strict=True) if is_node]

    def _is_node(self, name: str) -> bool:
        with suppress(CorruptDataError):  # opening it will say so
            return self.node(name) is not None
        return True

    @cached_property
    def _listed(self) -> dict[str, list[str]]:
        listed = defaultdict(list)
        for name in sorted(filter(None, self._consolidated), key=natural_key):
            listed[posixpath.dirname(name)].append(posixpath.basename(name))
        return listed

    def _folder(self, name: str) -> Folder:
        return self._root.subfolder(name) if name else self._root

    def _read(self, name: str) -> Node | None:
        folder = self._folder(name)
        for version in [self._version] if self._version else _DOCUMENTS:
            for key in _DOCUMENTS[version]:
                if found := read_document(folder, key):
                    metadata, blob, text = found
                    if version == 2 and (attributes := read_document(folder, ".zattrs")):
                        metadata["attributes"] = attributes[0]
                    return Node(folder, metadata, blob, text)
        return None

    def _read_consolidated(self, top: Node | None) -> dict[str, Node]:
        if top and top.version == 3:
            blob = top.blob
            inline = _as_object(top.metadata.get("consolidated_metadata") or {}, blob)
            entries = _as_object(inline.get("metadata", {}), blob)
        elif found := read_document(self._root, ".zmetadata"):
            blob, entries = found[1], defaultdict(dict)
            for key, document in _as_object(found[0].get("metadata"), blob).items():
                name, kind = posixpath.split(key)
                entries[name] |= (
                    {"attributes": document} if kind == ".zattrs" else _as_object(document, blob)
                )
        else:
            return {}
        if odd := next((name for name in entries if ".." in name.split("/")), None):
            raise CorruptDataError(f"it lists {odd!r}, which is outside the store", blob.name)
        return {
            name.strip("/"): Node(self._folder(name.strip("/")), _as_object(metadata, blob), blob)
            for name, metadata in entries.items()
        }


def read_document(folder: Folder, key: str) -> tuple[Json, Blob, bytes] | None:
    """A JSON object, its blob and its text; None if there is no such file."""
    if not isinstance(blob := folder.find(key), Blob):
        return None
    text = blob.read(0, blob.size)
    try:
        return _as_object(json.loads(text), blob), blob, text
    except (ValueError, RecursionError) as error:
        raise CorruptDataError(f"the metadata is not JSON: {error}", blob.name) from None


def _as_object(value: object, blob: Blob) -> Json:
    if not isinstance(value, dict):
        cause = f"the metadata has {value!r:.40} where there should be a JSON object"
        raise CorruptDataError(cause, blob.name)
    return value
