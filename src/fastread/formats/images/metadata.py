"""Metadata files: which images they pick, and what they say of each."""

import errno
import functools
import itertools
import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastread._errors import DataWarning
from fastread.formats.images.listing import Tree, base_name, is_metadata, parent_of
from fastread.formats.images.spreadsheet import read_csv
from fastread.formats.images.text import FILE_NAME, IMAGE_FIELD, Row, lines_of, read_jsonl
from fastread.readers.batch import Indices
from fastread.readers.boxes import offsets_of
from fastread.runtime.warn import warn

Keys = tuple[str, ...]  # a field's name, after those of the JSON objects that hold it

# A path from the root, a Windows drive, or a URL.
_NOT_RELATIVE = re.compile(r"/|[a-z]:/|[a-z][a-z0-9+.-]*://|(file|data):", re.IGNORECASE)


class ImageField(NamedTuple):
    """The images that one field names."""

    names: list[str]
    #: Where each row's begin among `names`, if a row has a list of them.
    offsets: Indices | None = None
    #: Says which line names the image of an index.
    place: Callable[[int], str] | None = None


class _Place(NamedTuple):
    folder: str
    path: str
    line: int

    def __str__(self) -> str:
        return f"{self.path}, {'row' if _is_parquet(self.path) else 'line'} {self.line}"


class Metadata:
    """The rows of the metadata files that describe `folders`, or the whole tree, in order.

    Attributes
    ----------
    images
        The fields that name images, by the keys that lead to the column which each becomes.
    rows
        Each row's other fields.
    """

    def __init__(self, tree: Tree, folders: list[str], files: list[str], images: list[str]) -> None:
        self.rows: list[dict[str, Any]] = []
        self._places: list[_Place] = []
        self._finder = _Finder(tree, images)
        for name in files:
            self._add_rows(tree, name, tuple(folder + "/" for folder in folders))
        self.images: dict[Keys, ImageField] = {}
        fields = sorted(_image_fields(self.rows), key=lambda keys: keys != (FILE_NAME,))
        for keys in fields:
            if keys == (FILE_NAME,) or (FILE_NAME,) not in fields:
                self._take_field(keys)
            else:
                self._try_field(keys)
        self._report_unnamed(tree, images)

    def _add_rows(self, tree: Tree, name: str, prefixes: tuple[str, ...]) -> None:
        path, folder = tree.path(name), parent_of(name)
        rows = _rows_of(tree.read(name), path)
        if not rows:
            raise ValueError(f"{path} lists no images")
        lists_all_splits = prefixes and not name.startswith(prefixes)
        for line, fields in rows:
            place = _Place(folder, path, line)
            keys = (FILE_NAME,) if FILE_NAME in fields else next(_image_fields([fields]), None)
            if keys is None:
                raise ValueError(f"{place}: no {FILE_NAME} among the fields {list(fields)}")
            if lists_all_splits and not any(
                image.startswith(prefixes) for image in _names(fields, keys, place)
            ):
                continue
            self.rows.append(fields)
            self._places.append(place)

    def _take_field(self, keys: Keys) -> None:
        column = _column_of(keys)
        for row, place in zip(self.rows, self._places, strict=True):
            if column[-1] in _holder(row, keys):
                raise ValueError(
                    f"{place}: the field {column[-1]!r} would hide the image itself; rename it"
                )
        self.images[column] = self._find(keys)
        for row in self.rows:
            _holder(row, keys).pop(keys[-1], None)

    def _try_field(self, keys: Keys) -> None:
        """Beside file_name it stays a column as it is, and may be no more: original_file_name."""
        column = _column_of(keys)
        if column in self.images or any(column[-1] in _holder(row, keys) for row in self.rows):
            return
        try:
            self.images[column] = self._find(keys)
        except (ValueError, FileNotFoundError) as error:
            values = (_holder(row, keys).get(keys[-1]) for row in self.rows)
            own = {name for field in self.images.values() for name in field.names}
            if self._mentioned(values) - own:
                warn(f"{keys[-1]} gives no column of images, since {error}", DataWarning)

    def _find(self, keys: Keys) -> ImageField:
        names, places, lengths = [], [], []
        for row, place in zip(self.rows, self._places, strict=True):
            found = [self._finder.find(name, place) for name in _names(row, keys, place)]
            names += found
            places += [place] * len(found)
            lengths.append(len(found))
        offsets = offsets_of(np.array(lengths, np.int64)) if keys[-1].endswith("s") else None
        return ImageField(names, offsets, lambda index: f"listed in {places[index]}")

    def _mentioned(self, values: Iterable[Any]) -> set[str]:
        """The listed images whose paths are anywhere in `values`, of which each row has one."""
        return self._finder.listed.intersection(
            posixpath.normpath(posixpath.join(place.folder, text.replace("\\", "/")))
            for value, place in zip(values, self._places, strict=True)
            for text in _texts(value)
        )

    def _report_unnamed(self, tree: Tree, images: list[str]) -> None:
        unnamed = set(images).difference(*(field.names for field in self.images.values()))
        # A mask whose path is in a text column has not vanished.
        if self.rows and unnamed and (unnamed := unnamed - self._mentioned(self.rows)):
            warn(
                f"{tree.root}: no metadata row names {len(unnamed):,} of the {len(images):,} "
                f"images, such as {min(unnamed)}, so they are left out; add rows for them, or "
                "move them away",
                DataWarning,
            )


def metadata_files(tree: Tree, folders: list[str], within: list[str]) -> list[str]:
    """The files to read: those `within` the `folders`, or else the nearest ones above them."""
    while not within and any(folders):
        folders = sorted(set(map(parent_of, folders)))
        within = [name for top in folders for name in tree.entries(top).files if is_metadata(name)]
    by_folder = defaultdict(list)
    for name in sorted(within):
        by_folder[parent_of(name)].append(name)
    return [_only_file(tree, names) for names in by_folder.values()]


def _only_file(tree: Tree, names: list[str]) -> str:
    """A text file goes before a Parquet file, which needs an extra."""
    names = [name for name in names if not _is_parquet(name)] or names
    if len(names) > 1:
        raise ValueError(
            f"{tree.path(parent_of(names[0]))} has more than one metadata file "
            f"({', '.join(map(base_name, names))}); keep one"
        )
    return names[0]


def _is_parquet(path: str) -> bool:
    return path.lower().endswith(".parquet")


def _rows_of(data: bytes, path: str) -> list[Row]:
    if _is_parquet(path):
        from fastread.formats.parquet.footer import read_rows

        return list(enumerate(read_rows(data, path)))
    read = read_csv if path.lower().endswith(".csv") else read_jsonl
    return read(lines_of(data, path), path)


def _image_fields(rows: list[dict[str, Any]]) -> Iterator[Keys]:
    """The fields that are named as images, also within JSON objects."""
    for key in dict.fromkeys(itertools.chain.from_iterable(rows)):
        values = [row[key] for row in rows if row.get(key) is not None]
        if IMAGE_FIELD.fullmatch(key):
            yield (key,)
        elif all(isinstance(value, dict) for value in values):
            yield from ((key, *inner) for inner in _image_fields(values))


def _column_of(keys: Keys) -> Keys:
    match = IMAGE_FIELD.fullmatch(keys[-1])
    assert match
    return *keys[:-1], match["column"] or "image" + match["plural"]


def _holder(row: dict[str, Any], keys: Keys) -> dict[str, Any]:
    """The object that has the last of `keys`."""
    for key in keys[:-1]:
        row = row.get(key) or {}
    return row


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)


def _names(row: dict[str, Any], keys: Keys, place: _Place) -> list[str]:
    """The images that a field names, by their paths from the top."""
    holder, field = _holder(row, keys), keys[-1]
    if not field.endswith("s"):
        if field not in holder:
            raise ValueError(f"{place}: no {field} among the fields {list(holder)}")
        return [_name(holder[field], field, place)]
    given = holder.get(field)
    if not isinstance(given, list | None):
        raise ValueError(f"{place}: {field} must be a JSON list of paths, not {given!r}")
    return [_name(each, field, place) for each in given or []]


def _name(given: object, field: str, place: _Place) -> str:
    if not isinstance(given, str) or not given.strip() or "\0" in given:
        found = "is empty" if given in (None, "") else f"must be a path, not {given!r}"
        raise ValueError(f"{place}: {field} {found}")
    slashed = given.replace("\\", "/")
    name = posixpath.normpath(slashed)
    if _NOT_RELATIVE.match(slashed.lstrip()) or name.partition("/")[0].strip() == "..":
        raise ValueError(
            f"{place}: {field} {given!r} must be a relative path "
            "that stays within the metadata file's folder"
        )
    return posixpath.join(place.folder, name)


class _Finder:
    """Finds the images that rows name, mostly without asking the file system."""

    def __init__(self, tree: Tree, images: list[str]) -> None:
        self._tree = tree
        self.listed = set(images)

    def find(self, name: str, place: _Place) -> str:
        if name in self.listed or self._tree.is_file(name):
            return name
        match self._by_loose_name.get(_loosely(name)):
            case [only]:
                return only
        raise FileNotFoundError(errno.ENOENT, f"{place}: no such image", self._tree.path(name))

    @functools.cached_property
    def _by_loose_name(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self.listed:
            in_any_locale = os.fsencode(name).decode("utf-8", "surrogateescape")
            names[_loosely(in_any_locale)].append(name)
        return names


def _loosely(name: str) -> str:
    """The same for names that Windows or macOS, where they may have been typed, takes for one."""
    parts = unicodedata.normalize("NFC", name).casefold().split("/")
    return "/".join(part.strip() for part in parts)
