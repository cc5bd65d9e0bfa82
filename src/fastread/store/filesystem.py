"""Any URL that fsspec knows. It finds, lists and signs, and the core fetches."""

import errno
import glob
import os
import posixpath
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from itertools import chain
from typing import Any

from fastread import _core
from fastread._errors import CorruptDataError
from fastread.runtime.threads import parallel_map
from fastread.store import transport
from fastread.store.blob import Blob, Folder, natural_key
from fastread.store.callbacks import Address
from fastread.store.paths import OPENING_THREADS
from fastread.store.remote import RemoteStore, digest, matches
from fastread.store.services import INFO_FIELDS, Info, Service, service_of
from fastread.store.urls import Origin, Url

# A child must never finalise its parent's clients: that would close connections that they share.
_clients: dict[int, Any] = {}


class FilesystemStore(RemoteStore):
    def __init__(self, origin: Origin, options: Mapping[str, Any]) -> None:
        super().__init__(origin, options)
        self._by_process: dict[int, tuple[Service, AbstractContextManager[Any]]] = {}
        with self._service(repr(origin)) as service:
            self.fallback_reason = service.fallback_reason
            self.scope = digest(origin.hidden_query, origin.archive, service.endpoint)
            self._http_blob = partial(
                transport.http_blob,
                scope=self.scope,
                ca_bundle=service.ca_bundle,
                proxy=service.proxy,
            )
            root: str = service.root.rstrip("/")
        # A bucket is part of the filesystem's own paths, and a server's name is not.
        if root.endswith(origin.host):
            self._public_root, self._root = f"{origin.scheme}://", root.removesuffix(origin.host)
        else:
            self._public_root, self._root = f"{origin!r}/", f"{root}/"

    def glob(self, pattern: str) -> list[str]:
        """A file or folder that exists is taken as it is, whatever its name holds."""
        pattern = pattern.rstrip("/")
        if not glob.has_magic(pattern) or ("*" not in pattern and self._exists(pattern)):
            return [Url(pattern, self)]
        folder = self.parent(pattern.partition("*")[0])
        if glob.has_magic(folder) and not self._exists(folder):
            folder = self.parent(_literal_start(pattern))
        parts = pattern[len(folder) :].lstrip("/").split("/")
        search = self._match_at_any_depth if "**" in parts else self._match_by_level
        if not (paths := search(folder, parts)):
            raise FileNotFoundError(errno.ENOENT, "No file matches", pattern)
        return sorted(paths, key=natural_key)

    def children(self, folder: str) -> list[str]:
        return [posixpath.basename(path) for path in self._listing(folder)]

    def find(self, path: str) -> Blob | Folder:
        info = path.listed if isinstance(path, Url) else None
        try:
            if not info:
                with self._service(path) as service:
                    info = service.info(self._key(path))
        except PermissionError:
            if not path.endswith(".zarr"):
                raise
            info = {"type": "directory"}  # one may be allowed to read a store, but not to list it
        if info["type"] == "directory":
            return Folder(self, Url(path, self))
        return self._blob(path, info)

    def files_under(self, folder: str) -> Iterator[tuple[str, str]]:
        with self._service(folder) as service:
            found = service.fresh().find(self._key(folder), detail=True)
        for name, info in found.items():
            if info.get("type") != "directory" and not name.endswith("/"):
                path = self._url(name, info)
                yield path.removeprefix(folder).lstrip("/"), path

    def core_folder(self, path: str) -> _core.Folder:
        with self._service(path) as service:
            sign = partial(self._address, service.folder_version(self._key(path)))
        return _core.HttpFolder(self._http_blob(f"{path}/", None, sign=sign))

    def _match_by_level(self, folder: str, parts: list[str]) -> list[Url]:
        """fsspec's own glob takes a folder that it fails to list for an empty one."""

        def matches_in(part: str, folder: str) -> list[Url]:
            with suppress(FileNotFoundError):
                paths = self._listing(folder, _literal_start(part))
                return [path for path in paths if matches(posixpath.basename(path), part)]
            return []

        folders = [folder]
        for part in parts:
            found = parallel_map(partial(matches_in, part), folders, OPENING_THREADS)
            paths = list(chain.from_iterable(found))
            folders = [path for path in paths if path.listed and path.listed["type"] == "directory"]
        return paths

    def _match_at_any_depth(self, folder: str, parts: list[str]) -> list[Url]:
        key = posixpath.join(glob.escape(self._key(folder)), *parts)
        with self._service(folder) as service:
            found = service.fresh().glob(key, detail=True)

        def is_wanted(path: str) -> bool:
            hidden = [name for name in path[len(folder) :].split("/") if name.startswith(".")]
            return all(any(matches(name, part) for part in parts) for name in hidden)

        paths = (self._url(name, info) for name, info in found.items() if not name.endswith("/"))
        return list(filter(is_wanted, paths))

    def _listing(self, folder: str, prefix: str = "") -> list[Url]:
        """What is directly in `folder`: at least all whose names start with `prefix`."""
        with self._service(folder) as service:
            infos = service.listing(self._key(folder), prefix)
        paths = dict.fromkeys(self._url(info["name"].rstrip("/"), info) for info in infos)
        return [path for path in paths if path != folder]

    def _blob(self, path: str, info: Info) -> Blob:
        name, key = str(path), self._key(path)
        if (size := info.get("size")) is None:
            raise OSError(f"{name} can't be read at random: its store does not tell its size")
        with self._service(name) as service:
            etag, pin = service.etag(info), service.version(key, info)
            version = pin and digest(self.scope, pin)

        def connect() -> _core.Blob:
            if self.fallback_reason:
                read = partial(self._read_ranges, name, size, pin)
                return transport.callback_blob(
                    name, read, size=size, version=version, scope=self.scope
                )
            sign = partial(self._address, pin)
            return self._http_blob(name, None, sign=sign, size=size, etag=etag, version=version)

        return self.blob_of(name, size, version, connect)

    def _address(self, version: str, path: str) -> Address:
        with self._service(path) as service:
            return service.address(self._key(path), version)

    def _read_ranges(
        self, path: str, size: int, version: str, starts: list[int], ends: list[int]
    ) -> list[bytes]:
        """These requests can't be pinned, so the version is checked once they have ended."""
        key = self._key(path)
        with self._service(path) as service:
            pieces: list[Any] = service.filesystem.cat_ranges([key] * len(starts), starts, ends)
            now = service.info(key)
            if (now["size"], service.version(key, now)) != (size, version):
                cause = "the object has been replaced since it was opened; open it again"
                raise CorruptDataError(cause, path)
            for piece in pieces:
                if isinstance(piece, Exception):
                    raise piece
        return pieces

    def _exists(self, path: str) -> bool:
        with suppress(FileNotFoundError):
            self.find(path)
            return True
        return False

    def _key(self, path: str) -> str:
        """What the filesystem calls it."""
        inner = f"{path}/".removeprefix(self._public_root)[:-1]
        return self._root + inner + self.origin.hidden_query

    def _url(self, key: str, listed: Info) -> Url:
        inner = key.lstrip("/").removeprefix(self._root.lstrip("/"))
        kept = {field: listed[field] for field in INFO_FIELDS if field in listed}
        return Url(self._public_root + inner, self, kept)

    @contextmanager
    def _service(self, path: str) -> Iterator[Service]:
        """This process's own: fsspec's clients don't survive a fork."""
        if (pid := os.getpid()) not in self._by_process:
            kind = service_of(self.origin)
            with self.explained(path):
                made = kind(self.origin, self.options)
            _clients[id(made.filesystem)] = made.filesystem
            guard = nullcontext() if made.is_thread_safe else threading.Lock()
            self._by_process.setdefault(pid, (made, guard))
        service, lock = self._by_process[pid]
        with lock, self.explained(path):
            yield service


def _literal_start(pattern: str) -> str:
    return re.split(r"[*?[]", pattern)[0]
