"""Finds the arrays of many episodes that were written alike, without opening each as a source.

An episode's outline is all that a convention looks at: the names of its members and attributes, and
its arrays' types and filters. The first of each outline is opened the usual way, with every check.
What proves to be a plain array there is one in the others too, and only its place is looked up.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, cast

from h5py import h5p

from fastread import _hdf5_objects
from fastread.formats.hdf5 import library
from fastread.formats.hdf5.container import Hdf5File
from fastread.formats.hdf5.filters import Filter
from fastread.formats.layout_index import FileIndex, StoredArray, within
from fastread.readers.layout import Codec
from fastread.readers.stored import Stored
from fastread.sources.array import Array
from fastread.sources.concat import variable_of
from fastread.sources.source import Source
from fastread.sources.table import Table
from fastread.sources.variable import VARIABLE


class _Plain(NamedTuple):
    """What one name gives in every episode of an outline."""

    #: The dtype and the codecs of each plain array, by its place among those that were described.
    arrays: dict[int, tuple[str, tuple[Codec, ...]]]
    #: If it is a group.
    columns: list[str] | None = None


class Survey:
    """Of all the files of one call."""

    def __init__(self) -> None:
        self._known: dict[Hashable, _Plain] = {}

    def index(
        self,
        file: Hdf5File,
        groups: list[str],
        names: Sequence[str],
        open_usually: Callable[[str], Source[Any]],
        advance: Callable[[], None],
    ) -> FileIndex:
        """The plain arrays that `names` give in each of `groups`."""
        index = FileIndex(groups, {}, {})
        for group in groups:
            describe = _Descriptions(file).__getitem__
            for name in names:
                path = within(group, name)
                with library.lock:
                    found = _members(describe, path)
                    above = tuple(describe(within(group, at)) for at in _parents(name))
                outline = name, above, *(_outline(file, *each) for each in found)
                if (plain := self._known.get(outline)) is None:
                    plain = self._known[outline] = _plain(file, found, open_usually)
                if plain.columns:
                    index.tables[path] = plain.columns
                for place, (dtype, codecs) in plain.arrays.items():
                    member, (attributes, _, (_, _, shape, chunks, table)) = found[place]
                    units = outline[2 + place][-1]
                    index.arrays[member] = StoredArray(
                        dtype, shape, chunks, codecs, table.hex(), bool(attributes), units
                    )
            advance()
        return index


def can_survey(file: Hdf5File, groups: Sequence[str]) -> bool:
    """Whether all that says where its arrays lie is in the file itself, and stays as it is."""
    if file.blob.header_offset or file.blob.growing:
        return False
    try:
        with library.lock:
            return bool(_describer()) and all(_Descriptions(file)[group] for group in groups)
    except library.NotNative:
        return False


@functools.cache
def _describer() -> _hdf5_objects.Describer:
    return _hdf5_objects.Describer(library.address_of, h5p.create(h5p.LINK_ACCESS))


class _Descriptions(dict[str, Any]):
    """Each is made when it is first asked for, as a group's is for every name in it."""

    def __init__(self, file: Hdf5File) -> None:
        self._file = file._file.id

    def __missing__(self, name: str) -> Any:
        self[name] = description = _describer().describe(self._file, name)
        return description


@functools.lru_cache(256)
def _parents(name: str) -> list[str]:
    """The groups that lead to `name`, from the episode's own."""
    parts = name.split("/") if name else []
    return ["/".join(parts[:depth]) for depth in range(len(parts))]


def _members(describe: Callable[[str], Any], path: str) -> list[tuple[str, Any]]:
    """The object at `path` and, if it is a group, those directly in it."""
    own = describe(path)
    children = [within(path, child) for child in own[1]] if own and own[1] else []
    return [(path, own), *zip(children, map(describe, children), strict=True)]


def _outline(file: Hdf5File, name: str, description: Any) -> Any:
    """All of a description but sizes and places. That of an array ends with its units."""
    if not (description and description[2]):
        return description
    attributes, _, (type, filters, shape, chunks, _) = description
    has_units = "units" in attributes or "calendar" in attributes
    units = has_units and (file.text("units", name).strip(), file.text("calendar", name).strip())
    return attributes, type, filters and _codecs(filters), len(shape), not chunks, units or None


@functools.lru_cache(4096)
def _codecs(filters: tuple[tuple[int, tuple[int, ...]], ...]) -> tuple[Codec | None, ...]:
    """Some filters have the chunks' size among their parameters, which their codecs don't."""
    return tuple(Filter(*each).codec() for each in filters)


def _plain(
    file: Hdf5File, found: list[tuple[str, Any]], open_usually: Callable[[str], Source[Any]]
) -> _Plain:
    if not any(description and description[2] for _, description in found):
        return _Plain({})
    path = found[0][0]
    source = open_usually(path)
    sources, columns = {path: source}, None
    if isinstance(source, Table) and source._label == file.label(path) and not source._meaning:
        columns = source.columns
        sources = {within(path, column): source[column] for column in columns}
    arrays = {}
    for place, (name, description) in enumerate(found):
        array, storage = sources.get(name), description and description[2]
        if storage and isinstance(array, Array) and _is_plain(array):
            layout = cast(Stored, array._reader).layouts[0]
            if (layout.shape, layout.chunks, layout.table.tobytes()) == storage[2:]:
                arrays[place] = layout.dtype.str, layout.codecs
    return _Plain(arrays, columns if arrays else None)


def _is_plain(array: Array) -> bool:
    """Whether its layout and its units say all that there is to know of it."""
    if not isinstance(array._reader, Stored) or array._meaning.keys() - {VARIABLE}:
        return False
    # Only each Blosc2 chunk itself says whether the core can decode it.
    is_blosc2 = any(codec.name == "blosc2" for codec in array._reader.layouts[0].codecs)
    return not (is_blosc2 or array.dtype.names or array.dtype.metadata or variable_of(array).axes)
