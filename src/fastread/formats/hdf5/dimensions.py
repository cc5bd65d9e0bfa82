"""HDF5's dimension scales, which netCDF-4 uses for its dimensions."""

import posixpath
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from h5py import h5d, h5i, h5l, h5o, h5r, h5s

from fastread.formats.container import as_text
from fastread.formats.hdf5.attributes import UNREADABLE, manager_of
from fastread.formats.hdf5.files import decode_name, encode_name
from fastread.formats.hdf5.library import address_in_file


class Scales:
    """Those of one open file. It remembers what many variables have in common."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._last: tuple[Any, list[Any]] = None, []
        self._links: dict[str, dict[int, str]] = {}
        self._lengths: dict[tuple[Any, int], int] = {}

    def names(self, dataset: h5d.DatasetID, name: str, attrs: Mapping[str, Any]) -> list[str]:
        """The name of each axis's scale in the file, or ""."""
        scales = self._of(dataset, attrs)
        return [self._name(scale, posixpath.dirname(name)) if scale else "" for scale in scales]

    def full_shape(self, dataset: h5d.DatasetID, attrs: Mapping[str, Any]) -> tuple[int, ...]:
        """In netCDF an unlimited dimension is as long as the longest variable that lies on it."""
        space = dataset.get_space()
        shape, limits = list(space.shape), space.get_simple_extent_dims(True)
        # netCDF always tracks that order. HDF5 then has checksums, so the attributes are sound.
        if h5s.UNLIMITED in limits and dataset.get_create_plist().get_attr_creation_order():
            for axis, scale in enumerate(self._of(dataset, attrs)):
                if scale and limits[axis] == h5s.UNLIMITED:
                    shape[axis] = max(shape[axis], self._length(scale))
        return tuple(shape)

    def _of(self, dataset: h5d.DatasetID, attrs: Mapping[str, Any]) -> list[Any]:
        if self._last[0] is dataset:
            return self._last[1]
        scales = [None] * dataset.rank
        with UNREADABLE:
            if (lists := attrs.get("DIMENSION_LIST")) is not None:
                for axis, references in enumerate(lists[: dataset.rank]):
                    if len(references):
                        scales[axis] = h5r.dereference(references[0], dataset)
            elif scales and as_text(attrs.get("CLASS")) == "DIMENSION_SCALE":
                scales[0] = dataset
        self._last = dataset, [each if isinstance(each, h5d.DatasetID) else None for each in scales]
        return self._last[1]

    def _length(self, scale: h5d.DatasetID) -> int:
        if (address := (scale.fileno, address_in_file(scale))) not in self._lengths:
            length = scale.shape[0] if scale.rank else 0
            with UNREADABLE:
                for reference, axis in manager_of(scale)["REFERENCE_LIST"].tolist():
                    with UNREADABLE, suppress(IndexError):
                        length = max(length, h5r.dereference(reference, scale).shape[axis])
            self._lengths[address] = length
        return self._lengths[address]

    def _name(self, scale: h5d.DatasetID, group: str) -> str:
        """Looks in `group` and above it first: HDF5 itself would search the whole file."""
        if scale.fileno != self._file.fileno:
            return ""
        address = address_in_file(scale)
        while (link := self._links_in(group).get(address)) is None:
            if not group:
                return decode_name(h5i.get_name(scale) or b"").lstrip("/")
            group = posixpath.dirname(group).strip("/")
        return posixpath.join(group, link)

    def _links_in(self, group: str) -> dict[int, str]:
        """The names of its members, by their addresses."""
        if group not in self._links:
            links = self._links[group] = {}

            def note(link: bytes, info: Any) -> None:
                if info.type == h5l.TYPE_HARD:
                    links.setdefault(info.u, decode_name(link))

            handle = h5o.open(self._file, encode_name(group))  # `links` does not keep it open
            handle.links.iterate(note, info=True)
        return self._links[group]
