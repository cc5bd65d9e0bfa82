"""Metadata files: which images they pick, and what they say of each."""

import errno
import functools
import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from fastread.formats.images.listing import Listing
from fastread.formats.images.spreadsheet import read_csv
from fastread.formats.images.text import FILE_NAME, Row, read_jsonl

# A path from the root, a Windows drive, or a URL.
_NOT_RELATIVE = re.compile(r"/|[a-z]:/|[a-z][a-z0-9+.-]*://|(file|data):", re.IGNORECASE)


class Metadata:
    """The rows of all of a listing's metadata files, in order.

    Attributes
    ----------
    paths
        Each row's image.
    rows
        Each row's other fields.
    """

    def __init__(self, listing: Listing) -> None:
        self.paths: list[str] = []
        self.rows: list[dict[str, Any]] = []
        places: list[tuple[str, int]] = []
        self.place = functools.partial(_place, places)
        finder = _Finder(listing)
        for name in _one_a_folder(listing):
            path, folder = os.path.join(listing.root, name), posixpath.dirname(name)
            for line, fields in _read(path):
                where = f"{path}, line {line}"
                image = posixpath.join(folder, _pop_file_name(fields, where))
                if listing.chosen and image.partition("/")[0] not in listing.chosen:
                    continue  # a file at the top lists the images of all splits
                self.paths.append(finder.find(image, where))
                self.rows.append(fields)
                places.append((path, line))


def _place(places: list[tuple[str, int]], row: int) -> str:
    return "{}, line {}".format(*places[row])


def _one_a_folder(listing: Listing) -> Iterator[str]:
    """The metadata files to read. One at the top gives way to those within the split."""
    by_folder = defaultdict(list)
    for name in listing.metadata:
        by_folder[posixpath.dirname(name)].append(name)
    if listing.chosen and len(by_folder) > 1:
        by_folder.pop("", None)
    for folder, names in by_folder.items():
        readable = [name for name in names if not name.lower().endswith(".parquet")]
        if not readable:
            raise ValueError(
                f"{os.path.join(listing.root, names[0])}: Parquet metadata is not supported; "
                "save it as metadata.jsonl"
            )
        if len(readable) > 1:
            raise ValueError(
                f"{os.path.join(listing.root, folder)} has more than one metadata file "
                f"({', '.join(map(posixpath.basename, readable))}); keep one"
            )
        yield readable[0]


def _read(path: str) -> list[Row]:
    rows = read_csv(path) if path.lower().endswith(".csv") else read_jsonl(path)
    if not rows:
        raise ValueError(f"{path} lists no images")
    return rows


def _pop_file_name(fields: dict[str, Any], where: str) -> str:
    """Takes the image's path out of `fields`, and returns its plain form."""
    if FILE_NAME not in fields:
        raise ValueError(f"{where}: no {FILE_NAME} among the fields {list(fields)}")
    if "image" in fields:
        raise ValueError(f"{where}: the field 'image' would hide the image itself; rename it")
    given = fields.pop(FILE_NAME)
    if not isinstance(given, str) or not given.strip() or "\0" in given:
        found = "is empty" if given in (None, "") else f"must be a path, not {given!r}"
        raise ValueError(f"{where}: {FILE_NAME} {found}")
    slashed = given.replace("\\", "/")
    name = posixpath.normpath(slashed)
    if _NOT_RELATIVE.match(slashed.lstrip()) or name.partition("/")[0].strip() == "..":
        raise ValueError(
            f"{where}: {FILE_NAME} {given!r} must be a relative path "
            "that stays within the metadata file's folder"
        )
    return name


class _Finder:
    """Finds the images that rows name, mostly without asking the file system."""

    def __init__(self, listing: Listing) -> None:
        self._prefix = listing.root + os.sep
        self._listed = set(listing.images)

    def find(self, name: str, where: str) -> str:
        path = self._prefix + name
        if name in self._listed or os.path.isfile(path):
            return path
        match self._by_loose_name.get(_loosely(name)):
            case [only]:
                return self._prefix + only
        raise FileNotFoundError(errno.ENOENT, f"{where}: no such image", path)

    @functools.cached_property
    def _by_loose_name(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self._listed:
            in_any_locale = os.fsencode(name).decode("utf-8", "surrogateescape")
            names[_loosely(in_any_locale)].append(name)
        return names


def _loosely(name: str) -> str:
    """The same for names that Windows or macOS, where they may have been typed, takes for one."""
    parts = unicodedata.normalize("NFC", name).casefold().split("/")
    return "/".join(part.strip() for part in parts)
