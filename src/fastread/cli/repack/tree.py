"""The links and objects of an open HDF5 file, in the order in which to make them again."""

import posixpath
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from h5py import h5, h5a, h5f, h5g, h5l, h5o, h5p

from fastread.cli.repack.values import References
from fastread.cli.text import explain
from fastread.formats.hdf5.files import decode_name, limit_metadata_cache

ROOT = b"/"
# By size on disk. A chunk index takes some ten times that in memory, and is walked in order.
METADATA_CACHE_BYTES = 128 << 10


class Link(NamedTuple):
    name: bytes
    type: int
    encoding: int
    #: The first name of a hard link's object, a soft link's target, or an external file and target.
    value: Any


class Tree:
    """An object's name is its first link's, from the root. A group comes before what it holds."""

    def __init__(self, file: h5f.FileID, label: str) -> None:
        self.file, self.label = file, label
        limit_metadata_cache(file, METADATA_CACHE_BYTES)
        self.links: list[Link] = []
        self._names = {h5o.get_info(self.open(ROOT)).addr: ROOT}
        self.references = References(file, self._names)
        groups = deque([ROOT])
        while groups:
            with self.handling(groups[0]):
                groups += self._add_links_of(groups.popleft())

    @property
    def names(self) -> list[bytes]:
        """Of each object, once."""
        return list(self._names.values())

    def open(self, name: bytes) -> Any:
        return h5o.open(self.file, name)

    def name_of(self, handle: Any) -> bytes | None:
        """None for a datatype that is stored without a name."""
        return self._names.get(h5o.get_info(handle).addr)

    @contextmanager
    def handling(self, name: bytes) -> Iterator[None]:
        """Says which object an error is about."""
        try:
            yield
        except Exception as error:  # h5py raises many kinds
            place = f"{self.label}:{decode_name(name)}"
            raise ValueError(f"can't keep {place}: {explain(error)}") from error

    def _add_links_of(self, name: bytes) -> list[bytes]:
        """Returns the groups that were met for the first time."""
        group, groups = self.open(name), []
        members: list[bytes] = []
        index = _index(group.get_create_plist().get_link_creation_order())
        group.links.iterate(members.append, idx_type=index)
        for member in members:
            info, inner = group.links.get_info(member), posixpath.join(name, member)
            if info.type == h5l.TYPE_HARD:
                handle = h5o.open(group, member)
                value = self._names.setdefault(h5o.get_info(handle).addr, inner)
                if value == inner and isinstance(handle, h5g.GroupID):
                    groups.append(inner)
            elif info.type in (h5l.TYPE_SOFT, h5l.TYPE_EXTERNAL):
                value = group.links.get_val(member)
            else:
                raise ValueError(f"its link {decode_name(member)!r} is of a user-defined kind")
            self.links.append(Link(inner, info.type, info.cset, value))
        return groups


def attributes_of(handle: Any) -> Iterator[h5a.AttrID]:
    names: list[bytes] = []
    index = _index(handle.get_create_plist().get_attr_creation_order())
    h5a.iterate(handle, names.append, index_type=index)
    return (h5a.open(handle, name) for name in names)


def _index(creation_order: int) -> int:
    index: int = h5.INDEX_CRT_ORDER if creation_order & h5p.CRT_ORDER_TRACKED else h5.INDEX_NAME
    return index
