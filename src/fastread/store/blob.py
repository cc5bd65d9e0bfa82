"""What formats read from: blobs and folders, and the stores that hold them."""

import io
import posixpath
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, NamedTuple, Self, TypeAlias

from fastread import _core
from fastread._errors import CorruptDataError

#: Two blobs at one path hold the same bytes if they have the same identity. It can be kept as JSON.
Identity: TypeAlias = tuple[int | str, ...]


class Profile(NamedTuple):
    """What a read costs."""

    #: Whether it waits for a network.
    remote: bool
    #: How many more bytes cost as much as one more read.
    gap_bytes: int


class Store(ABC):
    """A file system or an object store. Its paths are absolute, or URLs."""

    @abstractmethod
    def glob(self, pattern: str) -> list[str]:
        """The paths that match, in natural order, or the one that is named. Never empty."""

    @abstractmethod
    def children(self, folder: str) -> list[str]:
        """The names directly in `folder`, in any order."""

    @abstractmethod
    def find(self, path: str) -> "Blob | Folder":
        """What is at `path` now. Raises FileNotFoundError if nothing is."""

    def blob(self, path: str) -> "Blob":
        found = self.find(path)
        if isinstance(found, Folder):
            raise found.is_no_file()
        return found


@dataclass(frozen=True)
class Folder:
    store: Store
    path: str

    @property
    def name(self) -> str:
        return self.path

    def children(self) -> list[str]:
        return self.store.children(self.path)

    def find(self, name: str) -> "Blob | Folder | None":
        try:
            return self.store.find(posixpath.join(self.path, name))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def is_no_file(self) -> IsADirectoryError:
        return IsADirectoryError(
            f"{self.path} is a folder. Give a glob such as {posixpath.join(self.path, '*')!r} to "
            "read its files as one, or use fastread.open_images for a folder of images"
        )


@dataclass(frozen=True, kw_only=True)
class Blob(ABC):
    """One version of a file or an object. It holds nothing open, and any thread may use it.

    Its identity is older than all that a format reads from it, and is checked after each batch. So
    a blob that changes at any time gives an error, never rows by a stale layout.
    """

    store: Store
    #: Where the store has these bytes, or the archive that holds them.
    path: str
    #: What messages call it. An unpacked copy goes by the name of the user's file.
    name: str
    size: int
    identity: Identity
    profile: Profile
    #: Where it starts in `core_file`.
    start: int = 0
    #: Bytes that change with the layout, such as HDF5's superblock. They tell a file that was cut
    #: short, whose remaining rows stay readable, from one that was rewritten smaller.
    header_offset: int = 0
    header_size: int = 256
    #: Whether a writer is appending to it, so that its size and time say nothing.
    growing: bool = False

    @abstractmethod
    def read(self, offset: int, size: int) -> bytes:
        """Fewer bytes only where the blob ends."""

    @abstractmethod
    def core_file(self) -> _core.File:
        """What the core reads it through."""

    def open(self, *, sequential: bool = False) -> BinaryIO:
        """A seekable file, for a format's own library. `sequential` asks for readahead."""
        return io.BufferedReader(_RangedFile(self), self.profile.gap_bytes)

    @property
    def is_file(self) -> bool:
        """Whether a library that opens `path` finds just these bytes."""
        return False

    @property
    def folder(self) -> Folder:
        return Folder(self.store, posixpath.dirname(self.path))

    @property
    def header(self) -> bytes:
        return self.read(self.header_offset, self.header_size)

    def with_header(self, offset: int, size: int = 256) -> Self:
        return replace(self, header_offset=offset, header_size=size)

    def range(self, offset: int, size: int, name: str) -> "Blob":
        """Some of its bytes, such as a member of an archive."""
        return _Range(
            store=self.store,
            path=self.path,
            name=name,
            size=max(0, min(size, self.size - offset)),
            identity=(*self.identity, offset, size),
            profile=self.profile,
            start=self.start + offset,
            whole=self,
        )

    def cache_key(self) -> tuple[str, Identity]:
        """One name for all its versions, and an identity that other processes can rely on."""
        return self.path, self.identity

    def is_unchanged(self) -> bool:
        return self.store.blob(self.path).identity == self.identity

    def changed(self, dataset: str = "") -> CorruptDataError:
        cause = "the file has changed or been cut short since it was opened; open it again"
        return CorruptDataError(cause, self.name, dataset)


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts numbers by value, so that ``part-2`` comes before ``part-10``."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name


@dataclass(frozen=True, kw_only=True)
class _Range(Blob):
    whole: Blob

    def read(self, offset: int, size: int) -> bytes:
        size = max(0, min(size, self.size - offset))
        return self.whole.read(self.start - self.whole.start + offset, size)

    def core_file(self) -> _core.File:
        return self.whole.core_file()

    def cache_key(self) -> tuple[str, Identity]:
        name, identity = self.whole.cache_key()
        return f"{name}@{self.start}", (*identity, self.size)

    def is_unchanged(self) -> bool:
        return self.whole.is_unchanged()


class _RangedFile(io.RawIOBase):
    def __init__(self, blob: Blob) -> None:
        self._blob, self._position = blob, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        position = offset + (0, self._position, self._blob.size)[whence]
        if position < 0:
            raise OSError(f"can't seek to before the start of {self._blob.name}")
        self._position = position
        return position

    def readinto(self, buffer: Any, /) -> int:
        data = self._blob.read(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
