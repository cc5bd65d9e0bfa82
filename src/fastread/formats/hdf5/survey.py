"""Finds the arrays of many episodes that were written alike, without opening each as a source.

An episode's schema is all that a convention looks at: the names of its members and attributes, and
its arrays' types, filters and units. The first of each schema is opened with every check. What
proves to be a plain array there is one in the others too, and only its place is looked up.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias, cast

from h5py import h5p

from fastread._hdf5_objects import Describer, Description
from fastread.formats.arrays import Arrays, matching_groups
from fastread.formats.hdf5 import library
from fastread.formats.hdf5.container import Hdf5File
from fastread.formats.hdf5.filters import Filter
from fastread.formats.layout_index import FileIndex, StoredArray, within
from fastread.readers.layout import Codec
from fastread.readers.stored import Stored
from fastread.runtime.progress import track
from fastread.sources.array import Array
from fastread.sources.concat import variable_of
from fastread.sources.table import Table
from fastread.sources.variable import VARIABLE

#: An object and, if it is a group, those directly in it: the name and `Description` of each.
_Members: TypeAlias = list[tuple[str, Any]]


class _Plain(NamedTuple):
    """What one name gives in every episode of a schema."""

    #: The dtype and the codecs of each plain array, by its place among the members.
    arrays: dict[int, tuple[str, tuple[Codec, ...]]]
    #: If it is a group.
    columns: list[str] | None = None


class Survey:
    """Of what `names` give in the groups that match `pattern`, in all the files of one call."""

    def __init__(self, pattern: str | None, names: Sequence[str]) -> None:
        self._pattern, self._names = pattern, names
        self._known: dict[Hashable, _Plain] = {}

    def index(self, format: Arrays, groups: list[str]) -> FileIndex | None:
        """The plain arrays in each of `groups`, unless the file can't be surveyed."""
        file, index = cast(Hdf5File, format.container), FileIndex(groups, {}, {})
        if not _can_survey(file, self._pattern or ""):
            return None
        with track(f"opening {self._pattern}", len(groups)) as advance:
            for group in groups:
                self._add(index, format, group)
                advance()
        return index

    def _add(self, index: FileIndex, format: Arrays, group: str) -> None:
        file = cast(Hdf5File, format.container)
        # A group is described once, for all the names in it.
        describe = functools.cache(functools.partial(_describer().describe, file._file.id))
        for name in self._names:
            path = within(group, name)
            with library.lock:
                members = _members(describe, path)
                above = tuple(describe(within(group, at)) for at in _parents(name))
            schemas = [_schema(file, *member) for member in members]
            if (plain := self._known.get(key := (name, above, *schemas))) is None:
                plain = self._known[key] = _plain(format, members)
            if plain.columns:
                index.tables[path] = plain.columns
            for place, (dtype, codecs) in plain.arrays.items():
                member, (attributes, _, (_, _, shape, chunks, table)) = members[place]
                has_attrs, units = bool(attributes), schemas[place][-1]
                index.arrays[member] = StoredArray(
                    dtype, shape, chunks, codecs, table.hex(), has_attrs, units
                )


def _can_survey(file: Hdf5File, pattern: str) -> bool:
    """Whether all that says where its arrays lie is in the file itself, and stays as it is."""
    if file.blob.header_offset or file.blob.growing:
        return False
    # Were one of these in another file, episodes could be added with no change to this one.
    above = [each for at in _parents(pattern.strip("/"))[1:] for each in matching_groups(file, at)]
    with suppress(library.NotNative), library.lock:
        describe = _describer().describe
        return all(describe(file._file.id, group) for group in above)
    return False


@functools.cache
def _describer() -> Describer:
    return Describer(library.address_of, h5p.create(h5p.LINK_ACCESS))


@functools.lru_cache(256)
def _parents(name: str) -> list[str]:
    """The groups that lead to `name`, starting with the one that it is relative to."""
    parts = name.split("/") if name else []
    return ["/".join(parts[:depth]) for depth in range(len(parts))]


def _members(describe: Callable[[str], Description | None], path: str) -> _Members:
    own = describe(path)
    children = [within(path, child) for child in own.members] if own and own.members else []
    return [(path, own), *zip(children, map(describe, children), strict=True)]


def _schema(file: Hdf5File, name: str, description: Description | None) -> Any:
    """All of a description but sizes and places. That of an array ends with its units."""
    if not (description and description.placement):
        return description
    attributes, (type, filters, shape, chunks, _) = description.attributes, description.placement
    has_units = "units" in attributes or "calendar" in attributes
    units = has_units and (file.text("units", name).strip(), file.text("calendar", name).strip())
    return attributes, type, filters and _codecs(filters), len(shape), not chunks, units or None


@functools.lru_cache(4096)
def _codecs(filters: tuple[tuple[int, tuple[int, ...]], ...]) -> tuple[Codec | None, ...]:
    """Some filters have the chunks' size among their parameters, which their codecs don't."""
    return tuple(Filter(*each).codec() for each in filters)


def _plain(format: Arrays, members: _Members) -> _Plain:
    if not any(description and description.placement for _, description in members):
        return _Plain({})
    path = members[0][0]
    source = format.open(path)
    sources, columns, label = {path: source}, None, format.container.label(path)
    if isinstance(source, Table) and source._label == label and not source._meaning:
        columns = source.columns
        sources = {within(path, column): source[column] for column in columns}
    arrays = {}
    for place, (name, description) in enumerate(members):
        array, found = sources.get(name), description.placement if description else None
        if found and isinstance(array, Array) and _is_plain(array):
            layout = cast(Stored, array._reader).layouts[0]
            is_alike = (layout.shape, layout.chunks) == (found.shape, found.chunks)
            if is_alike and layout.table.tobytes() == found.table:
                arrays[place] = layout.dtype.str, layout.codecs
    return _Plain(arrays, columns if arrays else None)


def _is_plain(array: Array) -> bool:
    """Whether its layout and its units say all that there is to know of it."""
    if not isinstance(array._reader, Stored) or array._meaning.keys() - {VARIABLE}:
        return False
    # Only each Blosc2 chunk itself says whether the core can decode it.
    is_blosc2 = any(codec.name == "blosc2" for codec in array._reader.layouts[0].codecs)
    return not (is_blosc2 or array.dtype.names or array.dtype.metadata or variable_of(array).axes)
