"""Where the files in one tar lie, and the keys and suffixes that their names consist of."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastread.formats.indexing import Fields

FORMAT_VERSION = 2

#: A file's name is its key and then its suffix, each given by its number.
MEMBER = np.dtype([("start", "<i8"), ("size", "<i8"), ("key", "<u4"), ("suffix", "<u4")])

# WebDataset's rule. It leaves out hidden files, such as macOS's `._0001.jpg`, those without an
# extension, and what is under a name such as `__meta__`.
_SAMPLE_MEMBER = re.compile(r"(?!__[^/]*__(?:/|$))((?:.*/)?[^./]+)(\.[^/]+)", re.DOTALL)


class Index(NamedTuple):
    #: The files and links, in the tar's order. A link has the place of its target.
    members: NDArray[np.void]
    #: In UTF-8, each ended by a zero byte.
    keys: bytes
    #: With their dot. The first is empty, for the members that belong to no sample.
    suffixes: list[str]
    folders: list[str]
    #: The members that can't be read, each with the cause.
    unreadable: list[tuple[int, str]]
    #: The size of all sparse members. Their starts are past the tar's end, where they would lie
    #: if they were appended to it with their holes filled.
    sparse_bytes: int

    def names(self) -> list[str]:
        keys = split_keys(self.keys)
        numbers = zip(self.members["key"].tolist(), self.members["suffix"].tolist(), strict=True)
        return [keys[key] + self.suffixes[suffix] for key, suffix in numbers]


def member_fields(names: Sequence[str], places: Sequence[tuple[int, int]]) -> Fields:
    """The `members`, `keys` and `suffixes` of an `Index`."""
    keys: dict[str, int] = {}
    suffixes, members = {"": 0}, []
    for name, place in zip(names, places, strict=True):
        key, suffix = match.groups() if (match := _SAMPLE_MEMBER.fullmatch(name)) else (name, "")
        numbers = keys.setdefault(key, len(keys)), suffixes.setdefault(suffix, len(suffixes))
        members.append(place + numbers)
    return {
        "members": np.array(members, MEMBER).tobytes(),
        "keys": "\0".join([*keys, ""]).encode(errors="surrogateescape"),
        "suffixes": list(suffixes),
    }


def split_keys(keys: bytes) -> list[str]:
    return keys.decode(errors="surrogateescape").split("\0")[:-1]
