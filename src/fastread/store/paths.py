"""The blobs that a path, a URL, a glob or a list of them stands for."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from fastread._errors import FallbackWarning
from fastread.runtime.threads import parallel_map
from fastread.runtime.warn import warn
from fastread.store.blob import Blob, Folder, Store
from fastread.store.local import LOCAL, with_home
from fastread.store.urls import Origin, Url, split_url

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Paths: TypeAlias = Path | Iterable[Path]
StorageOptions: TypeAlias = Mapping[str, Any] | None

T = TypeVar("T")
Shard = TypeVar("Shard", bound=str | Blob | Folder)

#: How many remote files are opened at once. The threads only wait.
OPENING_THREADS = 64


def store_of(path: str) -> Store:
    """The store of one of `expand`'s paths."""
    return path.store if isinstance(path, Url) else LOCAL


def expand(path: Paths, storage_options: StorageOptions = None) -> list[str]:
    """The absolute paths: a glob's in natural order, a list's as given. A list may hold globs.

    A URL comes back as a `Url`, which has its store and so needs the options no more.
    """
    if not isinstance(storage_options, Mapping | None):
        raise TypeError(f"storage_options must be a dict, not {type(storage_options).__name__}")
    if isinstance(path, str | bytes | os.PathLike) or _is_universal_path(path):
        path = [path]  # type: ignore[list-item]
    elif not isinstance(path, Iterable) or hasattr(path, "read"):
        raise TypeError(f"expected a path, a glob or a list of paths, not {type(path).__name__}")
    stores: dict[Origin, Store] = {}
    paths = [match for each in path for match in _matches(each, storage_options or {}, stores)]
    if not paths:
        raise ValueError("the list of paths is empty")
    if slow := next((each for each in paths if store_of(each).fallback_reason), None):
        reason = store_of(slow).fallback_reason
        warn(f"{slow} is read through fsspec, which is slower: {reason}.", FallbackWarning)
    return paths


def folder_path(folder: Path, storage_options: StorageOptions = None) -> str:
    """As `expand`, for one folder."""
    if not (_is_universal_path(folder) or split_url(os.fsdecode(folder))):
        return os.path.abspath(with_home(folder))
    first, *others = expand(folder, storage_options)
    if others:
        raise ValueError(f"give one folder, not a glob that matches {first} and {others[0]}")
    return first


def find(path: str) -> Blob | Folder:
    """What is at one of `expand`'s paths."""
    return store_of(path).find(path)


def blob_at(path: str) -> Blob:
    """As `find`, where a folder is an error."""
    return store_of(path).blob(path)


def map_blobs(work: Callable[[Shard], T], shards: Sequence[Shard]) -> list[T]:
    """``list(map(work, shards))`` for blobs, folders or paths: many at once if any is remote."""
    stores = (store_of(each) if isinstance(each, str) else each.store for each in shards)
    if any(store.is_remote for store in stores):
        return parallel_map(work, shards, OPENING_THREADS)
    return list(map(work, shards))


def label_of(paths: Sequence[str]) -> str:
    """What messages call these files together."""
    return str(paths[0]) if len(paths) == 1 else f"{paths[0]} and {len(paths) - 1} more"


def _matches(path: Any, options: Mapping[str, Any], stores: dict[Origin, Store]) -> list[str]:
    if isinstance(path, Url):
        return [path]
    if _is_universal_path(path):
        path, options = str(path), {**path.storage_options, **options}
    name = os.fsdecode(path)
    if name.startswith("file://") or not (split := split_url(name)):
        return LOCAL.glob(name.removeprefix("file://"))
    origin, public = split
    if origin not in stores:
        stores[origin] = _remote_store(origin, options)
    return stores[origin].glob(public)


def _remote_store(origin: Origin, options: Mapping[str, Any]) -> Store:
    """The one place that chooses a store for a URL."""
    if origin.is_web:
        from fastread.store.web import WebStore

        return WebStore(origin, options)
    from fastread.store.filesystem import FilesystemStore

    return FilesystemStore(origin, options)


def _is_universal_path(path: object) -> bool:
    """A `UPath`, which is a URL with its options."""
    return hasattr(path, "storage_options") and hasattr(path, "protocol")
