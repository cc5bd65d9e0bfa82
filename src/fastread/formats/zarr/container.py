"""A Zarr store as a container of arrays."""

import base64
import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from fastread.formats.container import Container, Dimension, check_rank
from fastread.formats.format import UNREADABLE, Options
from fastread.formats.zarr import library, probes
from fastread.formats.zarr.encoding import Unsupported
from fastread.formats.zarr.fallback import ZarrFallback
from fastread.formats.zarr.hierarchy import Hierarchy, Node
from fastread.formats.zarr.layout import layout_of
from fastread.formats.zarr.signature import DOCUMENTS
from fastread.formats.zarr.zipped import ZipStore
from fastread.readers.layout import is_too_large
from fastread.readers.reader import ArrayReader
from fastread.readers.stored import Stored
from fastread.readers.views import Converted
from fastread.runtime.warn import warn_about
from fastread.store.blob import Blob, Folder

_XARRAY_DIMENSIONS = "_ARRAY_DIMENSIONS"
_DOUBLE_IN_BASE64 = re.compile(r"[A-Za-z0-9+/]{11}=")


class ZarrStore(Container):
    format = "Zarr"

    def __init__(self, found: Blob | Folder, options: Options) -> None:
        super().__init__(found, options.engine)
        folder, name = posixpath.split(found.name)
        if name in DOCUMENTS:
            raise ValueError(f"{found.name} is a Zarr store's metadata; open its folder, {folder}/")
        self._hierarchy = Hierarchy(found if isinstance(found, Folder) else ZipStore(found).root())
        self._arrays: dict[str, Any] = {}
        self._has_looked_for_chunks = False

    def is_array(self, name: str) -> bool:
        return bool(self._hierarchy.is_array(name))

    def is_group(self, name: str) -> bool:
        is_array = self._hierarchy.is_array(name)
        return not is_array and (not name or is_array is not None)

    def children(self, group: str = "") -> list[str]:
        return self._hierarchy.children(group) if self.is_group(group) else []

    def names(self) -> Iterator[str]:
        return self._arrays_under("")

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(self._parsed(name).shape)

    def attrs(self, name: str = "") -> Mapping[str, Any]:
        node = self._hierarchy.node(name)
        if node and self.has_dimension_names(name):
            return with_fill_value(node.attributes, self._parsed(name))
        return node.attributes if node else {}

    def has_dimension_names(self, name: str) -> bool:
        return bool(self._dimension_names(name))

    def dimensions(self, name: str) -> list[Dimension]:
        group = posixpath.dirname(name.strip("/"))
        names = self._dimension_names(name)
        return [Dimension(each or "", self._coordinate(each, group)) for each in names]

    def reader(self, name: str) -> ArrayReader:
        node, array, label = self._node(name), self._parsed(name), self.label(name)
        check_rank(array.shape, label)
        if is_too_large(array.shape, array.dtype):
            raise ValueError(f"{label} has shape {array.shape}, which is too large")
        probes.check_separator(node, array, label)
        try:
            stored = Stored([layout_of(node, array, name)], self.engine)
        except Unsupported as reason:
            opener = partial(library.for_one_batch, node, array)
            reader: ArrayReader = ZarrFallback(array, opener, label, str(reason))
        except (ValueError, OverflowError) as error:
            raise ValueError(f"can't read {label}: {error}") from None
        else:
            is_swapped = stored.dtype != array.dtype
            reader = Converted(stored, array.dtype, _swap) if is_swapped else stored
        self._warn_if_without_chunks(name)
        return reader

    def _node(self, name: str) -> Node:
        self.require(name)
        node = self._hierarchy.node(name)
        assert node
        return node

    def _parsed(self, name: str) -> Any:
        if name not in self._arrays:
            self._arrays[name] = library.parsed(self._node(name), self.label(name))
        return self._arrays[name]

    def _arrays_under(self, name: str) -> Iterator[str]:
        if self.is_array(name):
            yield name
        for child in self.children(name):
            yield from self._arrays_under(posixpath.join(name, child))

    def _dimension_names(self, name: str) -> list[Any]:
        if not (node := self._hierarchy.node(name)) or not node.is_array:
            return []
        names = node.metadata.get("dimension_names") or node.attributes.get(_XARRAY_DIMENSIONS)
        is_sound = isinstance(names, list) and all(isinstance(each, str | None) for each in names)
        return list(names or ()) if is_sound else []

    def _coordinate(self, dimension: str | None, group: str) -> str:
        """The array that is named after a dimension, in `group` or above it."""
        if not dimension or self.is_array(""):
            return ""
        if self.is_array(name := posixpath.join(group, dimension)):
            return name
        return self._coordinate(dimension, posixpath.dirname(group)) if group else ""

    def _warn_if_without_chunks(self, name: str) -> None:
        """One array that is all its fill value is ordinary, so the others are asked too."""
        if self._has_looked_for_chunks or not self._parsed(name).size:
            return
        self._has_looked_for_chunks = True
        try:
            if self._has_chunks(name) or any(map(self._has_chunks, set(self.names()) - {name})):
                return
        except UNREADABLE:  # there is no telling
            return
        warn_about(
            "no chunks",
            f"{self.path} seems to hold no chunks at all, so every value reads as the fill value; "
            "if it is a copy or a download, that has not finished.",
        )

    def _has_chunks(self, name: str) -> bool:
        return probes.has_chunks(self._node(name), self._parsed(name))


def with_fill_value(attributes: Mapping[str, Any], array: Any) -> Mapping[str, Any]:
    """With ``_FillValue`` as xarray means it: Zarr 2's own fill value, and in base64 in Zarr 3."""
    marker, kind = attributes.get("_FillValue"), array.dtype.kind
    if array.metadata.zarr_format == 2 and array.fill_value is not None and kind in "iuf":
        return {**attributes, "_FillValue": array.fill_value}
    if kind == "f" and isinstance(marker, str) and _DOUBLE_IN_BASE64.fullmatch(marker):
        (value,) = np.frombuffer(base64.b64decode(marker), "<f8").astype(array.dtype)
        return {**attributes, "_FillValue": value}
    return attributes


def _swap(stored: Any, out: Any) -> None:
    np.copyto(out, stored)
