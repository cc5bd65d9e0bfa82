"""The blobs that a path, a glob or a list of paths stands for."""

import os
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from fastread.store.blob import Blob, Folder, Store
from fastread.store.blob import natural_key as natural_key
from fastread.store.local import LOCAL

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Paths: TypeAlias = Path | Iterable[Path]


def store_of(path: str) -> Store:
    """The one place that chooses a store."""
    return LOCAL


def expand(path: Paths) -> list[str]:
    """The absolute paths: a glob's in natural order, a list's as given. A list may hold globs."""
    if isinstance(path, str | bytes | os.PathLike):
        path = [path]
    elif not isinstance(path, Iterable) or hasattr(path, "read"):
        raise TypeError(f"expected a path, a glob or a list of paths, not {type(path).__name__}")
    paths = [match for name in map(os.fsdecode, path) for match in store_of(name).glob(name)]
    if not paths:
        raise ValueError("the list of paths is empty")
    return paths


def find(path: str) -> Blob | Folder:
    """What is at one of `expand`'s paths."""
    return store_of(path).find(path)


def blob_at(path: str) -> Blob:
    """As `find`, where a folder is an error."""
    return store_of(path).blob(path)


def label_of(paths: Sequence[str]) -> str:
    """What messages call these files together."""
    return paths[0] if len(paths) == 1 else f"{paths[0]} and {len(paths) - 1} more"
