"""What all remote stores share: their blobs, their paths and their errors."""

import errno
import fnmatch
import functools
import hashlib
import io
import posixpath
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from fastread import _core
from fastread._errors import CorruptDataError
from fastread.store import transport
from fastread.store.blob import ACCOUNT, Blob, Identity, Profile, RangedFile, Ranges, Store
from fastread.store.read_ahead import BLOCK_BYTES, ReadAhead
from fastread.store.urls import Origin, Url, without_secrets

_PROFILE = Profile(remote=True, gap_bytes=BLOCK_BYTES)
# A scan fetches this much at a time, which the core spreads over several connections.
_SEQUENTIAL_BYTES = 16 << 20
_ERRNO_OF_CLASS = {FileNotFoundError: errno.ENOENT, PermissionError: errno.EACCES}
_ERRNO_OF_STATUS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT}
_STATUS_NAMES = "status_code", "status", "code"  # each client has its own


class RemoteStore(Store):
    """Its paths are `Url`s. It alone holds the secrets, and shows them only to `pickle`."""

    is_remote = True

    def __init__(self, origin: Origin, options: Mapping[str, Any]) -> None:
        self.origin, self.options = origin, dict(options)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.origin, self.options)

    def join(self, folder: str, name: str) -> str:
        """Whatever `name` holds, the result is on the same host, or in the same bucket."""
        scheme, _, path = folder.partition("://")
        joined = posixpath.normpath(posixpath.join(path, name.lstrip("/")))
        if ".." not in name.split("/"):  # the folder's key may have doubled slashes and dots
            joined = posixpath.join(path, posixpath.normpath(f"/{name}").lstrip("/"))
        elif joined.partition("/")[0] != path.partition("/")[0]:
            raise FileNotFoundError(errno.ENOENT, f"{name!r} leads out of the store", str(folder))
        return Url(f"{scheme}://{joined}", self)

    def parent(self, path: str) -> str:
        scheme, _, rest = path.partition("://")
        return Url(f"{scheme}://{posixpath.dirname(rest)}", self)

    def blob_of(
        self, path: str, size: int, version: str, connect: Callable[[], _core.Blob]
    ) -> "RemoteBlob":
        """`version` is empty if the store can't tell this one from the next."""
        return RemoteBlob(
            store=self,
            path=Url(path, self),
            name=str(path),
            size=size,
            identity=(size, version or secrets.token_hex(8)),
            profile=_PROFILE,
            connect=functools.cache(connect),
            kept=ReadAhead(size),
        )

    @contextmanager
    def explained(self, path: str) -> Iterator[None]:
        """Turns a client library's many errors into an OSError with the URL, and no secret."""
        try:
            yield
        except (ImportError, MemoryError, CorruptDataError, Warning):
            raise
        except Exception as error:
            code = _errno_of(error)
            cause = without_secrets(f"{type(error).__name__}: {error}", self.origin, self.options)
            cause = "No such file or folder" if code == errno.ENOENT else cause
            raise OSError(code, cause, str(path)) from None


@dataclass(frozen=True, kw_only=True)
class RemoteBlob(Blob):
    """The core fetches all its bytes, and pins each request to its version."""

    connect: Callable[[], _core.Blob] = field(compare=False, repr=False)
    kept: ReadAhead = field(compare=False, repr=False)

    def read(self, offset: int, size: int) -> bytes:
        return self.kept.read(*self._clipped(offset, size), self._fetch)

    def read_ranges(self, ranges: Ranges) -> list[bytes]:
        ranges = [self._clipped(*each) for each in ranges]
        found = [self.kept.get(*each) for each in ranges]
        missing = [each for each, data in zip(ranges, found, strict=True) if data is None]
        fetched = iter(self._fetch(missing) if missing else ())
        return [next(fetched) if data is None else data for data in found]

    def prefetch(self, ranges: Ranges) -> None:
        for (offset, _), data in zip(ranges, self.read_ranges(ranges), strict=True):
            self.kept.put(offset, data)

    def core_file(self) -> _core.Blob:
        return self.connect()

    def open(self, *, sequential: bool = False) -> BinaryIO:
        size = min(_SEQUENTIAL_BYTES, self.size + 1) if sequential else io.DEFAULT_BUFFER_SIZE
        return io.BufferedReader(RangedFile(self), size)

    def cache_key(self) -> tuple[str, Identity]:
        return f"{self.path} {self.store.scope}".removesuffix(" "), self.identity

    def is_unchanged(self) -> bool:
        """As far as any read can tell: one of another version fails by itself."""
        return True

    def _fetch(self, ranges: Ranges) -> list[bytes]:
        return transport.read_ranges(self.connect(), ranges, ACCOUNT.get())

    def _clipped(self, offset: int, size: int) -> tuple[int, int]:
        return offset, max(0, min(size, self.size - offset))


def digest(*parts: object) -> str:
    """Tells versions and endpoints apart, and shows nothing of them."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def matches(name: str, pattern: str) -> bool:
    """One level of a glob. As on a disk, a hidden name needs its dot spelt out."""
    return fnmatch.fnmatchcase(name, pattern) and (pattern[:1] == "." or name[:1] != ".")


def _errno_of(error: Exception) -> int:
    by_class = (code for kind, code in _ERRNO_OF_CLASS.items() if isinstance(error, kind))
    if str(error).startswith("Forbidden"):  # gcsfs keeps no more of a 403
        return errno.EACCES
    holders = error, getattr(error, "response", None)
    statuses = (getattr(each, key, 0) for each in holders for key in _STATUS_NAMES)
    by_status = (_ERRNO_OF_STATUS[each] for each in statuses if each in _ERRNO_OF_STATUS)
    return next(by_class, 0) or next(by_status, 0) or getattr(error, "errno", 0) or errno.EIO
