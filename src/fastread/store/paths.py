"""The files that a path, a glob or a list of paths stands for."""

import errno
import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from fastread.readers.layout import FileVersion

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Paths: TypeAlias = Path | Iterable[Path]


def expand(path: Paths) -> list[str]:
    """The absolute paths: a glob's in natural order, a list's as given.

    A list may hold globs. A file or folder that exists is taken as it is, whatever its name holds.
    """
    if isinstance(path, str | bytes | os.PathLike):
        return _expand_one(path)
    if not isinstance(path, Iterable) or hasattr(path, "read"):
        raise TypeError(f"expected a path, a glob or a list of paths, not {type(path).__name__}")
    paths = [match for item in path for match in _expand_one(item)]
    if not paths:
        raise ValueError("the list of paths is empty")
    return paths


def with_home(path: Path) -> str:
    """The path with ``~`` expanded, unless it exists as it is."""
    name = os.fsdecode(path)
    return name if os.path.lexists(name) else os.path.expanduser(name)


def label_of(paths: Sequence[str]) -> str:
    """What messages call these files together."""
    return paths[0] if len(paths) == 1 else f"{paths[0]} and {len(paths) - 1} more"


def absolute(path: str) -> str:
    """Resolves the folder but not a link to a file: HDF5 looks for other files beside the link."""
    folder, name = os.path.split(path)
    return os.path.normpath(os.path.join(os.path.realpath(folder), name))


@contextmanager
def opened(path: str) -> Iterator[int]:
    """A descriptor for reading `path`, which must be an ordinary file."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe would wait for a writer
    try:
        mode = os.fstat(descriptor).st_mode
        if stat.S_ISDIR(mode):
            raise IsADirectoryError(
                f"{path} is a folder. Give a glob such as {os.path.join(path, '*')!r} to read "
                "its files as one, or use fastread.open_images for a folder of images"
            )
        if not stat.S_ISREG(mode):
            raise ValueError(f"{path} is a pipe or a device; random access needs an ordinary file")
        yield descriptor
    finally:
        os.close(descriptor)


def current_version(path: str) -> FileVersion:
    with opened(path) as descriptor:
        return FileVersion.of(path, descriptor)


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts numbers by value, so that ``part-2`` comes before ``part-10``."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name


def _expand_one(path: Path) -> list[str]:
    name = with_home(path)
    if os.path.lexists(name) or glob.escape(name) == name:
        os.stat(name)  # raises the system's own error, for a dangling link too
        return [absolute(name)]
    matches = sorted(glob.glob(_escape_folders(name), recursive=True), key=natural_key)
    if not matches:
        raise FileNotFoundError(errno.ENOENT, "No file matches", name)
    return [absolute(match) for match in matches]


def _escape_folders(pattern: str) -> str:
    """In ``run [2]/*.h5``, the brackets are no pattern if there is a folder of that name."""
    folder = os.path.dirname(pattern)
    while folder and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return glob.escape(folder) + pattern[len(folder) :]
