"""Any container as a format: what a name means in it, by the conventions that build on arrays."""

import posixpath
import re
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np

from fastread._errors import CorruptDataError
from fastread.formats import packed
from fastread.formats.container import Container, as_one_row, check_rank, listing
from fastread.formats.conventions import anndata, matlab, netcdf, pandas, sparse
from fastread.formats.format import UNREADABLE, Contents, Format, Item, Name
from fastread.readers.memory import InMemory
from fastread.readers.reader import ArrayReader
from fastread.readers.reshaped import Reshaped
from fastread.readers.stored import Stored
from fastread.readers.views import Converted
from fastread.runtime.progress import track
from fastread.runtime.spelling import did_you_mean
from fastread.sources.array import Array
from fastread.sources.concat import concat, variable_of
from fastread.sources.source import Source
from fastread.sources.table import Table
from fastread.sources.variable import as_row, with_axes
from fastread.store.blob import natural_key


class Arrays(Format):
    def __init__(self, container: Container, decode: bool) -> None:
        super().__init__(container.path)
        self.container, self._decode = container, decode

    def names(self) -> list[str]:
        return _source_names(self.container)

    def source(self, name: str) -> Source[Any]:
        return self.open(name)

    def open(self, name: Name) -> Source[Any]:
        container, decode = self.container, self._decode
        if packed.is_packed(container):
            return packed.open_packed(container, name)
        if name is None:
            if container.is_array(""):
                return _array(container, "", decode)
            return _named(container, _default_name(container), decode)
        if isinstance(name, str):
            return _named(container, name, decode)
        matches = {each: _matches(container, each) for each in name if _is_pattern(container, each)}
        _check_same_samples(container, matches)
        columns: dict[str, Source[Any]] = {
            each: _stacked(container, each, matches[each], decode)
            if each in matches
            else _named(container, each, decode)
            for each in name
        }
        return Table._of(columns, container.label(""))

    def contents(self, name: str | None = None) -> Contents:
        if name is not None or packed.is_packed(self.container):
            return super().contents(name or "")
        return super().contents()._replace(attrs=self.container.attrs())

    def load_attrs(self) -> None:
        self.container.load_attrs()

    def close(self) -> None:
        self.container.close()

    def _item(self, name: str) -> Item:
        shape: tuple[int, ...] = ()
        try:
            if self.container.is_array(name) and not (shape := self.container.shape(name)):
                return Item(name, dtype=str(self.container.reader(name).dtype))
            return Item(name, self.open(name))
        except UNREADABLE as error:
            if not name:  # it is the whole file
                raise
            return Item(name, error=error, shape=shape)


def _source_names(container: Container) -> list[str]:
    """As users know them: a sparse matrix's and not its parts', and netCDF's without dimensions."""
    is_one_source = cache(partial(_is_encoded, container))
    names = []
    for name in container.names():
        with suppress(CorruptDataError):  # opening it will say so
            if container.is_bare_dimension(name):
                continue
        group = posixpath.dirname(name)
        names.append(group if name and is_one_source(group) else netcdf.own_name(container, name))
    return list(dict.fromkeys(names))


def _is_encoded(container: Container, name: str) -> bool:
    """Whether a convention makes one source of `name`, which may be a group."""
    return _is_sparse(container, name) or anndata.is_annotated(container, name)


def _is_sparse(container: Container, name: str) -> bool:
    return sparse.is_sparse(container, name) or matlab.is_sparse(container, name)


def _default_name(container: Container) -> str:
    if all(name in container for name in ("X", "obs", "var")):
        return "X"
    if container.is_array("matrix") and container.is_group("col_attrs"):  # loom
        return "matrix"
    # 10x calls it "matrix", and in version 2 names it after the genome.
    children = [child for child in container.children() if child not in ("#refs#", "#subsystem#")]
    for name in "", children[0] if len(children) == 1 else "matrix":
        if _is_sparse(container, name) or (len(children) == 1 and pandas.is_frame(container, name)):
            return name
    arrays = list(islice(filter(container.has_rows, container.names()), 2))
    if len(arrays) == 1:
        return arrays[0]
    if not arrays:
        raise ValueError(
            f"{container.path} has no array with rows, only scalars or nothing; "
            f"it holds {_listing(container)}"
        )
    if container.format in (".npz", "Zarr"):
        return ""
    raise ValueError(
        f"{container.path} holds several arrays, so give the name of one, or a list of names; "
        f"it holds {_listing(container)}"
    )


def _named(container: Container, name: str, decode: bool) -> Source[Any]:
    if (column := pandas.find_column(container, name)) is not None:
        return column
    if _is_pattern(container, name):
        return _stacked(container, name, _matches(container, name), decode)
    if name not in container or name.strip("/") in container:
        name = name.strip("/")
    if sparse.is_sparse(container, name):
        return sparse.open_sparse(container, name)
    if matlab.is_sparse(container, name):
        return matlab.open_sparse(container, name)
    if anndata.is_annotated(container, name):
        return anndata.open_annotated(container, name)
    if pandas.is_frame(container, name):
        return pandas.open_frame(container, name)
    if container.is_group(name):
        return _group(container, name, decode)
    if name not in container:
        raise _absence(container, name)
    return _array(container, name, decode)


def _array(container: Container, name: str, decode: bool) -> Array:
    if matlab.is_empty(container, name):
        return matlab.open_empty(container, name)
    if (stored := netcdf.stored_name(container, name)) not in container:
        raise KeyError(
            f"{container.label(name)} is only a dimension, with no values of its own; "
            f"the file holds {_listing(container)}"
        )
    return netcdf.as_variable(container, stored, container.array(stored), decode)


def _absence(container: Container, name: str) -> KeyError:
    if (names := _source_names(container)) == [""] or container.is_array(""):
        return KeyError(f"no {name!r} in {container.path}; it is one array, so give no name")
    hint = did_you_mean(name, [*sorted(names), *sorted(set(map(posixpath.dirname, names)))])
    return KeyError(f"no {name!r} in {container.path}; it holds {listing(names)}{hint}")


def _listing(container: Container) -> str:
    return listing(_source_names(container))


def _group(container: Container, group: str, decode: bool) -> Table:
    """Its arrays are the columns. Scalars and groups within it have no rows, and are left out."""
    prefix = posixpath.join(group, "")
    children = (prefix + child for child in container.children(group))
    names = [name for name in children if container.has_rows(name) or _is_encoded(container, name)]
    columns = {
        netcdf.own_name(container, name).removeprefix(prefix): _named(container, name, decode)
        for name in names
    }
    if not columns:
        raise ValueError(
            f"{container.label(group)} is a group with no array directly in it. To stack one array "
            f"from each of its groups, use a name such as {posixpath.join(group, '*/data')!r}; "
            f"the file holds {_listing(container)}"
        )
    try:
        return Table._of(columns, container.label(group), container.attrs(group))
    except ValueError as refusal:
        advice = f"give the name of one array, or a list of names; it holds {listing(names)}"
        raise ValueError(f"{refusal}; {advice}") from None


def _is_pattern(container: Container, name: str) -> bool:
    return "*" in name and name not in container and pandas.find_column(container, name) is None


def _matches(container: Container, pattern: str) -> list[str]:
    """The arrays that `pattern` matches, in natural order. A ``*`` stays within one level."""
    # In a file without groups, a slash is just a character of the name.
    names = list(filter(_wildcard(pattern).fullmatch, container.children()))
    stored = (netcdf.stored_name(container, name) for name in names or _walk(container, pattern))
    if arrays := dict.fromkeys(filter(container.is_array, stored)):
        return sorted(arrays, key=natural_key)
    raise KeyError(
        f"no array matches {pattern!r} in {container.path}; it holds {_listing(container)}"
    )


def matching_groups(container: Container, pattern: str) -> list[str]:
    """As `_matches`, for groups. There may be none."""
    return sorted(filter(container.is_group, _walk(container, pattern)), key=natural_key)


def _walk(container: Container, pattern: str) -> list[str]:
    names = [""]
    for part in pattern.strip("/").split("/"):
        names = [name for group in names for name in _in_group(container, group, part)]
    return names


def _in_group(container: Container, group: str, part: str) -> list[str]:
    if "*" not in part:
        return [posixpath.join(group, part)]
    children = container.children(group) if container.is_group(group) else []
    return [posixpath.join(group, child) for child in filter(_wildcard(part).fullmatch, children)]


def _wildcard(pattern: str) -> re.Pattern[str]:
    return re.compile("[^/]*".join(map(re.escape, pattern.split("*"))))


def _check_same_samples(container: Container, matches: dict[str, list[str]]) -> None:
    """Columns such as ``*/x`` and ``*/y`` would be out of step if some groups lacked one."""
    firsts: dict[str, tuple[str, set[str]]] = {}
    for pattern, names in matches.items():
        parts = pattern.strip("/").split("/")
        depth = max(place for place, part in enumerate(parts) if "*" in part) + 1
        samples = {"/".join(name.split("/")[:depth]) for name in names}
        first, expected = firsts.setdefault("/".join(parts[:depth]), (pattern, samples))
        if odd := samples ^ expected:
            raise ValueError(
                f"columns {first!r} and {pattern!r} of {container.path} are out of step: "
                f"{min(odd, key=natural_key)!r} has only one of them"
            )


def _stacked(container: Container, pattern: str, names: list[str], decode: bool) -> Array:
    """Each match is one row."""
    rows = []
    with track(f"opening {pattern}", len(names)) as advance:
        for name in names:
            rows.append(_row(container, name, decode))
            advance()
    try:
        stack = concat(rows)
    except ValueError as refusal:
        if len({row.shape[1:2] for row in rows}) == 1:
            raise
        advice = 'for episodes that differ in length, use open_each(path, name, groups="GROUP/*")'
        raise ValueError(f"{refusal}; {advice}") from None
    is_in_memory = all(isinstance(row._reader, InMemory) for row in rows)
    reader = InMemory(stack._reader.read_internally()) if is_in_memory else stack._reader
    return Array(reader, container.label(pattern), stack._attrs, stack._meaning)


def _row(container: Container, name: str, decode: bool) -> Array:
    attrs = container.attrs(name)
    if attrs and matlab.is_empty(container, name):
        array = matlab.open_empty(container, name)
    else:
        array = Array(container.reader(name), container.label(name), attrs)
        array = netcdf.as_variable(container, name, array, decode)
        variable_of(array)  # for `concat`, which would have to find the array again
    if not container.shape(name):  # a scalar already reads as one row
        return array
    row = _one_row(array._reader)
    check_rank(row.shape, array._label)
    return Array(row, array._label, array._attrs, with_axes(array._meaning, as_row))


def _one_row(reader: ArrayReader) -> ArrayReader:
    if isinstance(reader, Converted):
        return Converted(_one_row(reader.base), reader.dtype, reader._convert)
    if isinstance(reader, Stored) and len(reader.layouts) == 1:
        return Stored([as_one_row(reader.layouts[0])], reader.engine)
    if isinstance(reader, InMemory):
        return InMemory(reader.values[np.newaxis])
    return Reshaped(reader, (1, *reader.shape))
