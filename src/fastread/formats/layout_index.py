"""Where the plain arrays of many episodes lie, kept in the cache folder for the next opening.

One entry serves all the files of a call, since writing one for each would take longer than opening
them. It is filed under the first, and holds each one's identity beside its arrays.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from fastread.readers.layout import CHUNK, Codec, Layout
from fastread.store.blob import Blob, Identity
from fastread.store.cache_folder import cached, find

_KIND = "layouts"
#: Raise it too when a convention comes to give meaning to arrays that were plain.
_FORMAT_VERSION = 1


class StoredArray(NamedTuple):
    """A layout without its file, in types that JSON has. From there it comes back as a list."""

    dtype: str
    shape: Sequence[int]
    chunks: Sequence[int] | None
    codecs: Sequence[Sequence[Any]]
    #: `CHUNK` records, in hexadecimal.
    table: str
    has_attrs: bool
    #: With the calendar, if it has either.
    units: Sequence[str] | None


class FileIndex(NamedTuple):
    """What is missing from `arrays` and `tables` has to be opened with every check."""

    #: The episodes, in order.
    groups: list[str]
    arrays: dict[str, StoredArray]
    #: The columns of each group that is read as a table.
    tables: dict[str, list[str]]


def within(group: str, name: str) -> str:
    """The name in the file. Either may be empty."""
    return f"{group}/{name.lstrip('/')}" if group and name else group or name


def layout_of(array: StoredArray, blob: Blob, name: str) -> Layout:
    dtype, shape, chunks, codecs, table, _, _ = array
    records = np.frombuffer(bytes.fromhex(table), CHUNK)
    chain = tuple(map(Codec._make, codecs))
    return Layout(
        blob, name, tuple(shape), np.dtype(dtype), records, tuple(chunks) if chunks else None, chain
    )


class LayoutIndex:
    """`request` is what was asked of each file. Without a usable cache folder it stays empty."""

    def __init__(self, first: Blob | None, request: object) -> None:
        self._first, self._key = first, json.dumps([_FORMAT_VERSION, request])
        self._files: dict[str, Any] = {}
        self._is_changed = False
        with suppress(OSError, ValueError):
            if first and (path := find(_KIND, first, self._key)):
                self._files = json.loads(path.read_bytes())

    def get(self, place: str, identity: Identity) -> FileIndex | None:
        known, index = self._files.get(place, (None, None))
        return FileIndex(*index) if known == list(identity) else None

    def put(self, place: str, identity: Identity, index: FileIndex) -> None:
        self._files[place] = list(identity), index
        self._is_changed = True

    def save(self) -> None:
        if not (self._first and self._is_changed):
            return
        data = json.dumps(self._files, separators=(",", ":"), check_circular=False).encode()
        with suppress(OSError):
            cached(_KIND, self._first, self._key, lambda out: out.write(data), anew=True)
