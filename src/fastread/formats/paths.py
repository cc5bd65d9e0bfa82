"""The files that a path, a glob or a list of paths stands for."""

import errno
import glob
import os
import re
from collections.abc import Iterable
from typing import TypeAlias

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Paths: TypeAlias = Path | Iterable[Path]


def expand(path: Paths) -> list[str]:
    """The absolute paths, with links resolved: a glob's in natural order, a list's as given.

    A list may hold globs. A name that exists is taken as it is, whatever characters it holds.
    """
    if isinstance(path, str | bytes | os.PathLike):
        return _expand_one(path)
    if not isinstance(path, Iterable) or hasattr(path, "read"):
        raise TypeError(f"expected a path, a glob or a list of paths, not {type(path).__name__}")
    paths = [match for item in path for match in _expand_one(item)]
    if not paths:
        raise ValueError("the list of paths is empty")
    return paths


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts numbers by value, so that ``part-2`` comes before ``part-10``."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name


def _expand_one(path: Path) -> list[str]:
    name = os.fsdecode(path)
    if not os.path.lexists(name):
        name = os.path.expanduser(name)
    if os.path.lexists(name) or glob.escape(name) == name:
        os.stat(name)  # raises the system's own error, for a dangling link too
        return [os.path.realpath(name)]
    matches = sorted(glob.glob(name, recursive=True), key=natural_key)
    if not matches:
        raise FileNotFoundError(errno.ENOENT, "No file matches", name)
    return [os.path.realpath(match) for match in matches]
