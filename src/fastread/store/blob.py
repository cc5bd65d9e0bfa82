"""What formats read from: blobs and folders, and the stores that hold them."""

import io
import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, NamedTuple, Self, TypeAlias

from fastread import _core
from fastread._errors import CorruptDataError

#: Two blobs at one path hold the same bytes if they have the same identity. It can be kept as JSON.
Identity: TypeAlias = tuple[int | str, ...]
#: The offset and the size of each.
Ranges: TypeAlias = Sequence[tuple[int, int]]
#: The engine that a batch runs on, and the counters that it is charged to.
Account: TypeAlias = tuple[_core.Engine, _core.Counters]

ACCOUNT: ContextVar[Account | None] = ContextVar("account", default=None)


class Profile(NamedTuple):
    """What a read costs."""

    #: Whether it waits for a network.
    remote: bool
    #: How many more bytes cost as much as one more read.
    gap_bytes: int


class Store(ABC):
    """A file system or an object store. Its paths are absolute, or URLs."""

    #: Whether each call is a request, so that it pays to make many at once.
    is_remote = False
    #: Why the core can't fetch its bytes by itself, if it can't.
    fallback_reason: str | None = None
    #: Tells it from other stores whose paths are the same, by a digest of what they don't show.
    scope = ""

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

    def join(self, folder: str, name: str) -> str:
        return posixpath.join(folder, name)

    def unescaped(self, path: str) -> str:
        """With its names as `children` gives them and `join` takes them."""
        return path

    def parent(self, path: str) -> str:
        return posixpath.dirname(path)

    def files_under(self, folder: str) -> Iterator[tuple[str, str]]:
        """The files at any depth: the name of each relative to `folder`, and its path."""
        for name in self.children(folder):
            found = Folder(self, folder).find(name)
            if isinstance(found, Folder):
                for inner, path in self.files_under(found.path):
                    yield f"{name}/{inner}", path
            elif found:
                yield name, found.path

    def core_blob(self, path: str) -> _core.Blob:
        """For reading a file whole, where a request for its size first would double the cost."""
        return self.blob(path).core_file()

    def core_folder(self, path: str) -> _core.Folder:
        """For the core to find files by their names. Not where there is a `fallback_reason`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Folder:
    store: Store
    path: str

    @property
    def name(self) -> str:
        return str(self.path)

    def children(self) -> list[str]:
        return self.store.children(self.path)

    def find(self, name: str) -> "Blob | Folder | None":
        try:
            return self.store.find(self.store.join(self.path, name))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def subfolder(self, name: str) -> "Folder":
        """Without asking whether there is one, which a web server may be unable to say."""
        return Folder(self.store, self.store.join(self.path, name))

    def blobs(self) -> "dict[str, Blob]":
        """The files at any depth, by their relative names. An object store needs one listing."""
        return {name: self.store.blob(path) for name, path in self.store.files_under(self.path)}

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

    def read_ranges(self, ranges: Ranges) -> list[bytes]:
        """As `read` for each. A remote blob has them all in flight at once."""
        return [self.read(offset, size) for offset, size in ranges]

    def prefetch(self, ranges: Ranges) -> None:  # noqa: B027 (a local read is cheap)
        """Says that small reads within these ranges will follow soon."""

    @abstractmethod
    def core_file(self) -> _core.Blob:
        """What the core reads it through."""

    def open(self, *, sequential: bool = False) -> BinaryIO:
        """A seekable file, for a format's own library. `sequential` asks for readahead."""
        return io.BufferedReader(RangedFile(self), self.profile.gap_bytes)

    @property
    def is_file(self) -> bool:
        """Whether a library that opens `path` finds just these bytes."""
        return False

    @property
    def folder(self) -> Folder:
        return Folder(self.store, self.store.parent(self.path))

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


@contextmanager
def charged_to(engine: _core.Engine, counters: _core.Counters) -> Iterator[None]:
    """Makes this thread's remote reads part of a batch: counted, and kept in the disk cache."""
    before = ACCOUNT.set((engine, counters))
    try:
        yield
    finally:
        ACCOUNT.reset(before)


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts numbers by value, so that ``part-2`` comes before ``part-10``."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name


@dataclass(frozen=True, kw_only=True)
class _Range(Blob):
    whole: Blob

    def read(self, offset: int, size: int) -> bytes:
        return self.whole.read(*self._in_whole(offset, size))

    def read_ranges(self, ranges: Ranges) -> list[bytes]:
        return self.whole.read_ranges([self._in_whole(*each) for each in ranges])

    def prefetch(self, ranges: Ranges) -> None:
        self.whole.prefetch([self._in_whole(*each) for each in ranges])

    def core_file(self) -> _core.Blob:
        return self.whole.core_file()

    def cache_key(self) -> tuple[str, Identity]:
        name, identity = self.whole.cache_key()
        return f"{name}@{self.start}", (*identity, self.size)

    def is_unchanged(self) -> bool:
        return self.whole.is_unchanged()

    def _in_whole(self, offset: int, size: int) -> tuple[int, int]:
        return self.start - self.whole.start + offset, max(0, min(size, self.size - offset))


class RangedFile(io.RawIOBase):
    """A blob as an unbuffered file."""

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
        data = self.read_at(self._position, len(buffer))
        memoryview(buffer).cast("B")[: len(data)] = data
        self._position += len(data)
        return len(data)

    def read_at(self, offset: int, size: int) -> bytes:
        return self._blob.read(offset, size)
