"""The groups and arrays of a store, and the JSON that describes each."""

import json
import posixpath
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any

from fastread._errors import CorruptDataError
from fastread.runtime.threads import parallel_map
from fastread.store.blob import Blob, Folder, natural_key
from fastread.store.paths import OPENING_THREADS

Json = dict[str, Any]

_DOCUMENTS = {3: ("zarr.json",), 2: (".zarray", ".zgroup")}
_GROUP_FIELDS = "zarr_format", "node_type", "attributes", "consolidated_metadata"
_MISSING_KEY = "__no_such_key"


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

    Consolidated metadata goes stale when an array is resized or replaced, so a node's own document
    outranks it. At a URL, where listing is slow or not allowed, it says which nodes exist.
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
        self._is_listed = bool(self._consolidated) and root.store.is_remote

    def node(self, name: str) -> Node | None:
        name = name.strip("/")
        if self._is_listed and name not in self._nodes:
            if name not in self._consolidated:
                return None
            parallel_map(self._try_to_load, self._likely_next(name), OPENING_THREADS)
        return self._load(name)

    def is_array(self, name: str) -> bool | None:
        """None if there is no such node. A damaged one counts as an array: opening it says why."""
        name = name.strip("/")
        try:
            node = self._consolidated.get(name) if name and self._is_listed else self._load(name)
        except CorruptDataError:
            return True
        return node.is_array if node else None

    def children(self, group: str) -> list[str]:
        """The last part of the name of each array and group in `group`, in natural order."""
        group = group.strip("/")
        if self._is_listed:
            return self._listed.get(group, [])
        names = sorted(self._folder(group).children(), key=natural_key)
        names = [name for name in names if name != "zarr.json" and not name.startswith(".z")]
        paths = [posixpath.join(group, name) for name in names]
        threads = OPENING_THREADS if self._root.store.is_remote else 1
        kinds = parallel_map(self.is_array, paths, threads)
        return [name for name, kind in zip(names, kinds, strict=True) if kind is not None]

    def _load(self, name: str) -> Node | None:
        if name not in self._nodes:
            is_inside = {"", ".", ".."}.isdisjoint(name.split("/")) and "\0" not in name
            own = self._read(name) if is_inside else None
            self._nodes[name] = own or self._consolidated.get(name)
        return self._nodes[name]

    def _try_to_load(self, name: str) -> None:
        with suppress(OSError, ValueError):  # whoever wants it will be told
            self._load(name)

    def _likely_next(self, name: str) -> list[str]:
        """It and others of its table or pattern. Never more than were read so far."""
        group, last = posixpath.split(name)
        beside = (posixpath.join(group, each) for each in self._listed[group])
        namesakes = (posixpath.join(each, last) for each in self._listed)
        unread = (
            each
            for each in chain([name], beside, namesakes)
            if each in self._consolidated and each not in self._nodes
        )
        return list(dict.fromkeys(islice(unread, min(len(self._nodes), OPENING_THREADS))))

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
                if node := self._document(folder, key):
                    if version == 3 and node.metadata.get("node_type") == "group":
                        _check_understood(node.metadata, node.blob)
                    if version == 2 and (attributes := self._document(folder, ".zattrs")):
                        node.metadata["attributes"] = attributes.metadata
                    return node
        return None

    def _document(self, folder: Folder, key: str) -> Node | None:
        try:
            return read_document(folder, key)
        except PermissionError:
            if self._refuses_missing_keys:
                return None
            raise

    @cached_property
    def _refuses_missing_keys(self) -> bool:
        """As S3 does to those who may not list the bucket."""
        try:
            self._root.find(_MISSING_KEY)
        except PermissionError:
            return True
        return False

    def _read_consolidated(self, top: Node | None) -> dict[str, Node]:
        if top and top.version == 3:
            blob = top.blob
            inline = _as_object(top.metadata.get("consolidated_metadata") or {}, blob)
            entries = _as_object(inline.get("metadata", {}), blob)
        elif found := self._document(self._root, ".zmetadata"):
            blob, entries = found.blob, defaultdict(dict)
            for key, document in _as_object(found.metadata.get("metadata"), blob).items():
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


def read_document(folder: Folder, key: str) -> Node | None:
    """With that one file as its metadata. None if there is no such file."""
    if not isinstance(blob := folder.find(key), Blob):
        return None
    text = blob.read(0, blob.size)
    try:
        return Node(folder, _as_object(json.loads(text), blob), blob, text)
    except (ValueError, RecursionError) as error:
        raise CorruptDataError(f"the metadata is not JSON: {error}", blob.name) from None


def _check_understood(group: Json, blob: Blob) -> None:
    """An extension may change what a group's members mean. zarr-python checks those of arrays."""
    for field, value in group.items():
        is_optional = isinstance(value, dict) and value.get("must_understand") is False
        if field not in _GROUP_FIELDS and not is_optional:
            raise ValueError(f"{blob.name} needs the extension {field!r}, which fastread lacks")


def _as_object(value: object, blob: Blob) -> Json:
    if not isinstance(value, dict):
        cause = f"the metadata has {value!r:.40} where there should be a JSON object"
        raise CorruptDataError(cause, blob.name)
    return value
