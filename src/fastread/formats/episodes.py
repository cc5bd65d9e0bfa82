"""A source for each file, or for each of its groups that match a pattern."""

from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cached_property, partial
from typing import Any

from fastread.formats import registry
from fastread.formats.arrays import Arrays, matching_groups
from fastread.formats.container import LazyAttributes, listing
from fastread.formats.format import Format, Name, Options
from fastread.formats.layout_index import FileIndex, LayoutIndex, StoredArray, layout_of, within
from fastread.readers.stored import Stored
from fastread.sources.array import Array
from fastread.sources.concat import prepare_to_join
from fastread.sources.source import Source
from fastread.sources.table import Table
from fastread.sources.variable import VARIABLE, LazyVariable, Variable
from fastread.store.blob import Blob, Folder, Identity
from fastread.store.paths import find


class Episodes:
    """What one call of `open_each` asks of each file. The pickles of its sources share one."""

    def __init__(self, first: str, name: Name, groups: str | None, options: Options) -> None:
        self._first, self.name, self.groups, self.options = first, name, groups, options
        self._files: dict[str, EpisodeFile] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        options = Options(self.options.engine, self.options.decode)
        return Episodes, (self._first, self.name, self.groups, options)

    def file(self, path: str) -> "EpisodeFile":
        """The caller closes it, after which it can still be used."""
        if path not in self._files:
            self._files[path] = EpisodeFile(path, self)
        return self._files[path]

    def files(self, paths: list[str]) -> Iterator[tuple[str, "EpisodeFile"]]:
        """Remote files are looked at many at once."""
        index = self.index  # before there are threads

        def look_at(path: str) -> EpisodeFile:
            found = (file := self.file(path)).found
            if found.store.is_remote and not (file.key and index.get(*file.key)):
                registry.prefetch(found, None if self.groups else self.name)
            return file

        return zip(paths, registry.map_ahead(look_at, paths), strict=True)

    def finish(self) -> None:
        """Saves the index, and lets go of all that the sources don't need."""
        self.index.save()
        self._files.clear()
        del self.index

    @cached_property
    def index(self) -> LayoutIndex:
        first = None
        with suppress(OSError):  # a pickle of one episode does not need the first
            first = find(self._first)
        request = self.name, self.groups, self.options.decode
        return LayoutIndex(first if isinstance(first, Blob) else None, request)

    @cached_property
    def survey(self) -> Any:
        from fastread.formats.hdf5.survey import Survey  # which imports h5py

        return Survey(self.groups, self.indexed_names)

    @cached_property
    def indexed_names(self) -> list[str]:
        """None of them if the whole file decides what they mean."""
        if self.name is None:
            return [] if self.groups is None else [""]
        names = [self.name] if isinstance(self.name, str) else self.name
        return [] if any("*" in name for name in names) else [name.strip("/") for name in names]


class EpisodeFile:
    """Makes sources from the index, and opens the file itself only for what that lacks."""

    def __init__(self, path: str, episodes: Episodes) -> None:
        self.found, self._episodes = find(path), episodes
        self._format: Format | None = None
        #: What the index knows it by, if the index is of any use.
        self.key: tuple[str, Identity] | None = None
        if isinstance(self.found, Blob) and episodes.indexed_names:
            self.key = self.found.cache_key()

    @cached_property
    def index(self) -> FileIndex:
        episodes = self._episodes
        if self.key and (known := episodes.index.get(*self.key)):
            return known
        groups = self._groups()
        if self.key and (index := self._surveyed(groups)):
            episodes.index.put(*self.key, index)
            return index
        return FileIndex(groups, {}, {})

    def source(self, group: str, name: Name) -> Source[Any]:
        """What `name` gives within `group`, with no recipe yet."""
        if name is None:
            return self._named(group) if self._episodes.groups else self._checked(None)
        if isinstance(name, str):
            return self._named(within(group, name))
        paths = [within(group, each) for each in name]
        meaning = None
        if any(path in self.index.arrays or path in self.index.tables for path in paths):
            columns = list(map(self._named, paths))
        else:  # together, for the checks that compare columns
            table = self._checked(list(dict.fromkeys(paths)))
            columns, meaning = [table[path] for path in paths], table._meaning
        attrs = self._attrs(group) if self._episodes.groups else None
        return Table._of(dict(zip(name, columns, strict=True)), self._label(group), attrs, meaning)

    def close(self) -> None:
        if self._format:
            self._format.close()
        self._format = None

    def _named(self, name: str) -> Source[Any]:
        if array := self.index.arrays.get(stored := name.strip("/")):
            return self._array(stored, array)
        if columns := self.index.tables.get(stored):
            sources = {column: self._named(within(stored, column)) for column in columns}
            return Table._of(sources, self._label(stored), self._attrs(stored))
        return self._checked(name)

    def _array(self, name: str, array: StoredArray) -> Array:
        assert isinstance(self.found, Blob)
        options, has_attrs, units = self._episodes.options, array[-2], array[-1]
        reader = Stored([layout_of(array, self.found, name)], options.engine)
        attrs = self._attrs(name) if has_attrs else None
        variable = units and LazyVariable(lambda: Variable(units[0], units[1]), options.decode)
        return Array(reader, self._label(name), attrs, {VARIABLE: variable} if units else None)

    def _checked(self, name: Name) -> Source[Any]:
        source = self._opened().open(name)
        prepare_to_join(source)
        return source

    def _opened(self) -> Format:
        if self._format is None:
            self._format = registry.open_one(self.found, self._episodes.options)
        return self._format

    def _groups(self) -> list[str]:
        if (pattern := self._episodes.groups) is None:
            return [""]
        format = self._opened()
        groups = matching_groups(format.container, pattern) if isinstance(format, Arrays) else []
        if not groups:
            held = listing(format.names())
            raise KeyError(f"no group matches {pattern!r} in {self.found.name}; it holds {held}")
        return groups

    def _surveyed(self, groups: list[str]) -> FileIndex | None:
        format = self._opened()
        is_hdf5 = isinstance(format, Arrays) and format.container.format == "HDF5"
        return self._episodes.survey.index(format, groups) if is_hdf5 else None

    def _attrs(self, name: str) -> LazyAttributes:
        return LazyAttributes(partial(_read_attrs, self.found, name))

    def _label(self, name: str) -> str:
        return f"{self.found.name}:{name}" if name else self.found.name


def _read_attrs(found: Blob | Folder, name: str) -> dict[str, Any]:
    """From the version of the file that was opened."""
    if isinstance(found, Blob) and not found.is_unchanged():
        raise found.changed(name)
    with closing(registry.open_one(found, Options())) as format:
        return dict(format.container.attrs(name)) if isinstance(format, Arrays) else {}
