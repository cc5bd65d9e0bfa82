"""The user's cache folder: files that are derived from an input file once, and then reused.

An entry is a data file and, beside it, a seal in JSON. The seal is written last. It holds the
fingerprints of the source and of the data, and a checksum of all the data. An open compares only
fingerprints. Any write to the data changes its fingerprint, and then the checksum decides whether
it is built again. An entry is named after its source's path, so a new version replaces the old.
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

_FORMAT_VERSION = 1
# FASTREAD_CACHE_DIR may hold other things too: only files with such names are ours.
_OUR_NAMES = re.compile(r"[\w-]+-[0-9a-f]{32}\.fastread(\.json|\.lock)?(\.[0-9a-f]+\.part)?")
# We leave other programs this much of the disk, or a twentieth of a small one.
_SPARE_DISK_BYTES = 256 << 20
# Compressed files keep their checksums at the end, and most others their layout at the start.
_FINGERPRINT_END_BYTES = 4096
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
class _Seal:
    kind: str
    source: str
    key: str
    source_fingerprint: list[int]
    fingerprint: list[int]
    checksum: int
    version: int = _FORMAT_VERSION


def folder() -> Path:
    """``FASTREAD_CACHE_DIR``, or else the platform's place for caches. It may not exist yet."""
    chosen = os.environ.get("FASTREAD_CACHE_DIR") or platformdirs.user_cache_dir("fastread")
    return Path(chosen).expanduser().absolute()


def cached(
    kind: str, source: str, key: str, build: Callable[[BinaryIO], None], *, size: int = 0
) -> Path:
    """The file that `build` writes for this version of the file `source`, built at most once.

    Safe from many threads and processes: one builds, and the others wait for it.

    Parameters
    ----------
    kind : str
        One word for what the entry is.
    key : str
        Whatever else the content depends on, the version of its own format included.
    size : int
        How many bytes `build` will write, where that is known, so that a refusal comes at once.

    Raises
    ------
    OSError
        If the folder can't be written to, or its disk would fill.
    """
    source_fingerprint = _fingerprint(source)
    real_source = os.path.realpath(source)
    digest = hashlib.sha256(json.dumps([real_source, key]).encode()).hexdigest()[:32]
    path = folder() / f"{kind}-{digest}.fastread"
    if _is_sound(path, source_fingerprint):
        return path

    with _locked(path, source) as alone:
        if _is_sound(path, source_fingerprint):
            return path
        part = _part_path(path, unique=not alone)
        if alone:  # makes room: the old entry, and the part of a builder that was killed
            for old in (_seal_path(path), path, part):
                old.unlink(missing_ok=True)
        _require_room(path.parent, size, source)
        with _written_atomically(path, part, source) as file:
            build(file)
            if _fingerprint(source) != source_fingerprint:
                raise OSError(f"{source} changed while it was being read")
        fingerprints = source_fingerprint, _fingerprint(path)
        _write_seal(path, _Seal(kind, real_source, key, *fingerprints, _checksum(path)))
    return path


def entries() -> list[Entry]:
    """The finished entries, in order of their sources."""
    found = []
    for path in _our_files():
        if seal := _read_seal(path):
            with contextlib.suppress(FileNotFoundError):
                found.append(Entry(path, seal.kind, seal.source, seal.key, path.stat().st_size))
    return sorted(found, key=lambda entry: (entry.source, entry.kind, entry.key))


def clear() -> int:
    """Removes every entry and nothing else. Returns the number of bytes freed."""
    freed = 0
    for path in _our_files():
        with contextlib.suppress(FileNotFoundError):
            size = path.lstat().st_size
            path.unlink()
            freed += size
    return freed


def _our_files() -> list[Path]:
    try:  # not by glob, to which a folder that can't be read is empty
        return [path for path in folder().iterdir() if _OUR_NAMES.fullmatch(path.name)]
    except FileNotFoundError:
        return []


def _is_sound(path: Path, source_fingerprint: list[int]) -> bool:
    seal = _read_seal(path)
    if seal is None or seal.source_fingerprint != source_fingerprint:
        return False
    try:
        fingerprint = _fingerprint(path)
        if fingerprint == seal.fingerprint:
            return True
        if _checksum(path) != seal.checksum:
            return False
    except OSError:
        return False
    # It was only touched or copied. It stays, for other processes may be reading it.
    with contextlib.suppress(OSError):
        _write_seal(path, replace(seal, fingerprint=fingerprint))
    return True


def _fingerprint(path: str | Path) -> list[int]:
    """Changes whenever the file does. It has no device number, which differs between hosts."""
    with open(path, "rb", buffering=0) as file:
        status = os.fstat(file.fileno())
        ends = 0, max(0, status.st_size - _FINGERPRINT_END_BYTES)
        sums = [zlib.crc32(os.pread(file.fileno(), _FINGERPRINT_END_BYTES, at)) for at in ends]
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, *sums]


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_CHECKSUM_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _seal_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


def _part_path(path: Path, *, unique: bool) -> Path:
    """Under the lock the name is fixed, so that a leftover is found without listing the folder."""
    return path.with_name(f"{path.name}.{secrets.token_hex(8) if unique else 0}.part")


def _read_seal(path: Path) -> _Seal | None:
    try:
        seal = _Seal(**json.loads(_seal_path(path).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
    return seal if seal.version == _FORMAT_VERSION else None


def _write_seal(path: Path, seal: _Seal) -> None:
    seal_path = _seal_path(path)
    with _written_atomically(seal_path, _part_path(seal_path, unique=True), seal.source) as file:
        file.write(json.dumps(asdict(seal)).encode())


@contextlib.contextmanager
def _locked(path: Path, source: str) -> Iterator[bool]:
    """Keeps other builders of this entry waiting, and yields whether it could."""
    lock_path = path.with_name(f"{path.name}.lock")
    while True:
        with _open_lock(lock_path, source) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX)
            except OSError:
                break
            if not _is_at(lock, lock_path):  # the holder before us removed it
                continue
            try:
                yield True
                return
            finally:
                lock_path.unlink(missing_ok=True)
                fcntl.flock(lock, fcntl.LOCK_UN)  # closing is not enough if a fork shares it
    # Some cluster file systems have no locks. There each racer builds its own, equal copy.
    lock_path.unlink(missing_ok=True)
    yield False


def _open_lock(lock_path: Path, source: str) -> BinaryIO:
    try:
        lock_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return lock_path.open("ab")
    except OSError as error:
        raise OSError(
            error.errno,
            f"{source} needs the cache folder {lock_path.parent}, which can't be written to "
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
    descriptor = os.open(part, flags, 0o666) if unnamed is None else unnamed
    try:
        with io.BufferedWriter(_SparingFile(descriptor, path.parent, source)) as file:
            yield file
            file.flush()
            os.fsync(descriptor)
            if unnamed is not None:
                system.link_unnamed(unnamed, part)
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)


class _SparingFile(io.FileIO):
    """Refuses a write that would fill the disk."""

    def __init__(self, descriptor: int, place: Path, source: str) -> None:
        super().__init__(descriptor, "w")
        self._place, self._source = place, source

    def write(self, data: Any, /) -> int:
        _require_room(self._place, memoryview(data).nbytes, self._source, self.tell())
        return super().write(data)


def _require_room(place: Path, size: int, source: str, written: int = 0) -> None:
    total, _, free = shutil.disk_usage(place)
    spare = min(_SPARE_DISK_BYTES, total // 20)
    if total and size > free - spare:  # some FUSE file systems report no size at all
        raise OSError(
            errno.ENOSPC,
            f"too little disk for {source}: it needs at least {size_in_words(written + size)} in "
            f"{place}, which can spare {size_in_words(max(0, written + free - spare))}; "
            "make room, or set FASTREAD_CACHE_DIR to a folder on a larger disk",
        )
