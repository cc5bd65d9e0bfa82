"""The user's cache folder: files that are derived from an input file once, and then reused.

An entry is a data file and, beside it, a manifest in JSON that is written last. It holds the
identities of the source and of the data, and a checksum of all the data. An open compares only
identities. Any write to the data changes its identity, and then the checksum decides whether it is
built again. An entry is named after its source's path, so a new version replaces the old.
"""

import contextlib
import errno
import fcntl
import hashlib
import io
import json
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import platformdirs

from fastread.runtime import system
from fastread.runtime.progress import size_in_words
from fastread.runtime.resources import sparing_descriptors
from fastread.store.blob import Blob
from fastread.store.local import LOCAL

_FORMAT_VERSION = 2
# FASTREAD_CACHE_DIR may hold other things too: only files with such names are ours.
_OUR_NAMES = re.compile(r"[\w-]+-[0-9a-f]{32}\.fastread(\.json|\.lock)?(\.[0-9a-f]+\.part)?")
# We leave other programs this much of the disk, or a twentieth of a small one.
_SPARE_DISK_BYTES = 256 << 20
_CHECKSUM_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class Entry:
    """One cached file, and what it was made from."""

    path: Path
    kind: str
    source: str
    key: str
    size: int


@dataclass(frozen=True)
class _Manifest:
    kind: str
    source: str
    key: str
    source_identity: list[int | str]
    identity: list[int | str]
    checksum: int
    version: int = _FORMAT_VERSION


def folder() -> Path:
    """``FASTREAD_CACHE_DIR``, or else the platform's place for caches. It may not exist yet."""
    chosen = os.environ.get("FASTREAD_CACHE_DIR") or platformdirs.user_cache_dir("fastread")
    return Path(chosen).expanduser().absolute()


def cached(
    kind: str,
    source: Blob,
    key: str,
    build: Callable[[BinaryIO], object],
    *,
    size: int = 0,
    anew: bool = False,
) -> Path:
    """The file that `build` writes for this version of `source`, built at most once.

    Safe from many threads and processes: one builds, and the others wait for it.

    Parameters
    ----------
    kind : str
        One word for what the entry is.
    key : str
        Whatever else the content depends on, the version of its own format included.
    size : int
        How many bytes `build` will write, where that is known, so that a refusal comes at once.
    anew : bool
        Replaces what was built before, for an entry that grows.

    Raises
    ------
    OSError
        If the folder can't be written to, or its disk would fill.
    """
    place, identity = source.cache_key()
    path, source_identity = _entry_path(kind, place, key), list(identity)
    if not anew and _is_sound(path, source_identity):
        return path

    with _locked(path, source.name) as alone:
        if not anew and _is_sound(path, source_identity):
            return path
        part = _part_path(path, unique=not alone)
        if alone:  # makes room: the old entry, and the part of a builder that was killed
            with _naming_folder(source.name):
                for old in (_manifest_path(path), path, part):
                    old.unlink(missing_ok=True)
        _require_room(path.parent, size, source.name)
        with _written_atomically(path, part, source.name) as file:
            build(file)
            if not source.is_unchanged():
                raise OSError(f"{source.name} changed while it was being read")
        with _naming_folder(source.name):
            manifest = _Manifest(
                kind, place, key, source_identity, _identity(path), _checksum(path)
            )
        _write_manifest(path, manifest)
    return path


def find(kind: str, source: Blob, key: str) -> Path | None:
    """What `cached` would return, if it has been built. Removing it makes `cached` build anew."""
    place, identity = source.cache_key()
    path = _entry_path(kind, place, key)
    return path if _is_sound(path, list(identity)) else None


def entries() -> list[Entry]:
    """The finished entries, in order of their sources."""
    found = []
    for path in files_in(folder(), _OUR_NAMES):
        if manifest := _read_manifest(path):
            with contextlib.suppress(FileNotFoundError):
                found.append(
                    Entry(path, manifest.kind, manifest.source, manifest.key, path.stat().st_size)
                )
    return sorted(found, key=lambda entry: (entry.source, entry.kind, entry.key))


def clear() -> int:
    """Removes every entry and nothing else. Returns the number of bytes freed."""
    freed = 0
    for path in files_in(folder(), _OUR_NAMES):
        with contextlib.suppress(FileNotFoundError):
            size = path.lstat().st_size
            path.unlink()
            freed += size
    return freed


def files_in(parent: Path, names: re.Pattern[str]) -> list[Path]:
    try:  # not by glob, to which a folder that can't be read is empty
        return [path for path in parent.iterdir() if names.fullmatch(path.name)]
    except FileNotFoundError:
        return []


def _entry_path(kind: str, place: str, key: str) -> Path:
    digest = hashlib.sha256(json.dumps([place, key]).encode()).hexdigest()[:32]
    return folder() / f"{kind}-{digest}.fastread"


def _is_sound(path: Path, source_identity: list[int | str]) -> bool:
    manifest = _read_manifest(path)
    if manifest is None or manifest.source_identity != source_identity:
        return False
    try:
        identity = _identity(path)
        if identity == manifest.identity:
            return True
        if _checksum(path) != manifest.checksum:
            return False
    except OSError:
        return False
    # It was only touched or copied. It stays, for other processes may be reading it.
    with contextlib.suppress(OSError):
        _write_manifest(path, replace(manifest, identity=identity))
    return True


def _identity(path: Path) -> list[int | str]:
    return list(LOCAL.blob(str(path)).cache_key()[1])


def _checksum(path: Path) -> int:
    checksum = 0
    with LOCAL.blob(str(path)).open() as file:
        while block := file.read(_CHECKSUM_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _manifest_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


def _part_path(path: Path, *, unique: bool) -> Path:
    """Under the lock the name is fixed, so that a leftover is found without listing the folder."""
    return path.with_name(f"{path.name}.{secrets.token_hex(8) if unique else 0}.part")


def _read_manifest(path: Path) -> _Manifest | None:
    try:
        manifest = _Manifest(**json.loads(_manifest_path(path).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
    return manifest if manifest.version == _FORMAT_VERSION else None


def _write_manifest(path: Path, manifest: _Manifest) -> None:
    manifest_path = _manifest_path(path)
    with _written_atomically(
        manifest_path, _part_path(manifest_path, unique=True), manifest.source
    ) as file:
        file.write(json.dumps(asdict(manifest)).encode())


@contextlib.contextmanager
def _locked(path: Path, source: str) -> Iterator[bool]:
    """Keeps other builders of this entry waiting, and yields whether it could."""
    lock_path = path.with_name(f"{path.name}.lock")
    while True:
        with _naming_folder(source):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = sparing_descriptors(open, lock_path, "ab")
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX)
            except OSError:
                break
            with contextlib.ExitStack() as held:
                # Closing is not enough if a fork shares it.
                held.callback(fcntl.flock, lock, fcntl.LOCK_UN)
                if _is_at(lock, lock_path):  # or else the holder before us removed it
                    held.callback(lock_path.unlink, missing_ok=True)
                    yield True
                    return
    # Some cluster file systems have no locks. There each racer builds its own, equal copy.
    lock_path.unlink(missing_ok=True)
    yield False


@contextlib.contextmanager
def _naming_folder(source: str) -> Iterator[None]:
    """The user asked for `source`, and may never have heard of the folder."""
    try:
        yield
    except OSError as error:
        raise OSError(
            error.errno,
            f"{source} needs the cache folder {folder()}, which can't be written to "
            f"({error.strerror}); set FASTREAD_CACHE_DIR to another folder",
        ) from None


def _is_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


@contextlib.contextmanager
def _written_atomically(path: Path, part: Path, source: str) -> Iterator[BinaryIO]:
    """A file that appears at `path` whole or not at all, by way of the name `part`."""
    # A file without a name vanishes even if the process is killed.
    unnamed = system.open_unnamed(path.parent)
    flags = os.O_CREAT | os.O_EXCL | os.O_WRONLY
    with _naming_folder(source):
        descriptor = (
            sparing_descriptors(os.open, part, flags, 0o666) if unnamed is None else unnamed
        )
    try:
        with io.BufferedWriter(_SparingFile(descriptor, path.parent, source)) as file:
            yield file
            file.flush()
            with _naming_folder(source):
                os.fsync(descriptor)
                if unnamed is not None:
                    system.link_unnamed(unnamed, part)
                file.close()
                part.replace(path)
    finally:
        part.unlink(missing_ok=True)


class _SparingFile(io.FileIO):
    """Refuses a write that would fill the disk."""

    def __init__(self, descriptor: int, parent: Path, source: str) -> None:
        super().__init__(descriptor, "w")
        self._parent, self._source = parent, source

    def write(self, data: Any, /) -> int:
        _require_room(self._parent, memoryview(data).nbytes, self._source, self.tell())
        with _naming_folder(self._source):
            return super().write(data)


def _require_room(parent: Path, size: int, source: str, written: int = 0) -> None:
    with _naming_folder(source):
        total, _, free = shutil.disk_usage(parent)
    spare = min(_SPARE_DISK_BYTES, total // 20)
    if total and size > free - spare:  # some FUSE file systems report no size at all
        raise OSError(
            errno.ENOSPC,
            f"too little disk for {source}: it needs at least {size_in_words(written + size)} in "
            f"{parent}, which can spare {size_in_words(max(0, written + free - spare))}; "
            "make room, or set FASTREAD_CACHE_DIR to a folder on a larger disk",
        )
