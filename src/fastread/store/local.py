"""The store of this machine's files, network mounts included."""

import errno
import glob
import os
import stat
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import BinaryIO

from fastread import _core
from fastread.runtime import system
from fastread.runtime.resources import sparing_descriptors
from fastread.store.blob import Blob, Folder, Identity, Profile, Store, natural_key

_DISK = Profile(remote=False, gap_bytes=4 << 10)
_NETWORK = Profile(remote=True, gap_bytes=64 << 10)

# Near enough to the header to cost no further read, and at odd places, to miss borders of zeros.
_SAMPLE_PLACES = 0, 151, 409, 1103, 2999, 8111, 22051
_SAMPLE_BYTES = 48
# Compressed files keep their checksums at the end, and most others their layout at the start.
_END_BYTES = 4096

# Arrays in one file share its descriptor and its mapping.
_core_files: dict[tuple[str | int, ...], weakref.ref[_core.File]] = {}
_profiles_by_device: dict[int, Profile] = {}


class LocalStore(Store):
    def glob(self, pattern: str) -> list[str]:
        """A file or folder that exists is taken as it is, whatever its name holds."""
        name = with_home(pattern)
        if os.path.lexists(name) or glob.escape(name) == name:
            os.stat(name)  # raises the system's own error, for a dangling link too
            return [absolute(name)]
        with opened(os.sep):  # frees a descriptor: without one, glob would just find nothing
            pass
        if matches := glob.glob(_escape_folders(name), recursive=True):
            real_folder = cache(os.path.realpath)
            return [absolute(match, real_folder) for match in sorted(matches, key=natural_key)]
        raise FileNotFoundError(errno.ENOENT, "No file matches", name)

    def children(self, folder: str) -> list[str]:
        return sparing_descriptors(os.listdir, folder)

    def find(self, path: str) -> Blob | Folder:
        # By opening it: on NFS, only that refreshes the size and the time.
        with opened(path) as descriptor:
            status = os.fstat(descriptor)
        return Folder(self, path) if stat.S_ISDIR(status.st_mode) else blob_of(path, status)

    def core_folder(self, path: str) -> _core.Folder:
        """Its device is known from the file by which the folder was recognised."""
        profile = _profiles_by_device.get(os.stat(path).st_dev, _DISK)
        return _core.Directory(path, profile.remote)


LOCAL = LocalStore()


@dataclass(frozen=True, kw_only=True)
class _LocalBlob(Blob):
    device: int
    inode: int
    mtime_ns: int
    ctime_ns: int

    def read(self, offset: int, size: int) -> bytes:
        size, data = min(size, self.size - offset), b""
        with opened(self.path) as descriptor:
            while len(data) < size and (
                more := os.pread(descriptor, size - len(data), offset + len(data))
            ):
                data += more
        return data

    def open(self, *, sequential: bool = False) -> BinaryIO:
        file = sparing_descriptors(open, self.path, "rb", self.profile.gap_bytes)
        if sequential:
            system.advise(file.fileno(), "SEQUENTIAL")
        return file

    @property
    def is_file(self) -> bool:
        return True

    def core_file(self) -> _core.File:
        status = self.device, self.inode, self.size, self.mtime_ns
        key = self.path, *status, self.ctime_ns
        if (known := _core_files.get(key)) is None or (file := known()) is None:
            file = _core.File(self.path, *status, self._samples())
            # The callback of a WeakValueDictionary is Python, and would swallow a Ctrl-C.
            _core_files[key] = weakref.ref(file, partial(_core_files.pop, key))
        return file

    def cache_key(self) -> tuple[str, Identity]:
        """Between two runs, a tool may well rewrite a file and put its time back."""
        with opened(self.path) as descriptor:
            ends = [
                os.pread(descriptor, _END_BYTES, at) for at in (0, max(0, self.size - _END_BYTES))
            ]
        return os.path.realpath(self.path), (*self.identity, self.ctime_ns, *map(zlib.crc32, ends))

    def is_unchanged(self) -> bool:
        return self._matches(os.stat(self.path))

    def _matches(self, status: os.stat_result) -> bool:
        now = _identity(status, self.profile)
        return now[0] == self.identity[0] if self.growing else now == self.identity

    def _samples(self) -> list[tuple[int, bytes]]:
        """The header and a few bytes after it, for formats whose header says too little."""
        places = [(0, self.header_size)]
        places += [(self.header_size + place, _SAMPLE_BYTES) for place in _SAMPLE_PLACES]
        with opened(self.path) as descriptor:
            data = os.pread(descriptor, sum(places[-1]), self.header_offset)
            if not self._matches(os.fstat(descriptor)):
                raise self.changed()
        return [(self.header_offset + at, data[at : at + size]) for at, size in places]


def blob_of(path: str, status: os.stat_result) -> Blob:
    """The version of the file at `path` that has this status."""
    if not stat.S_ISREG(status.st_mode):
        raise ValueError(f"{path} is a pipe or a device; random access needs an ordinary file")
    if (profile := _profiles_by_device.get(status.st_dev)) is None:
        file = _core.File(
            path, status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, ()
        )
        profile = _NETWORK if file.remote else _DISK
        if os.major(status.st_dev):  # a mount without a device passes its number on to the next
            _profiles_by_device[status.st_dev] = profile
    return _LocalBlob(
        store=LOCAL,
        path=path,
        name=path,
        size=status.st_size,
        identity=_identity(status, profile),
        profile=profile,
        device=status.st_dev,
        inode=status.st_ino,
        mtime_ns=status.st_mtime_ns,
        ctime_ns=status.st_ctime_ns,
    )


@contextmanager
def opened(path: str) -> Iterator[int]:
    """A descriptor for reading `path`."""
    # Without O_NONBLOCK, a pipe would wait for a writer.
    descriptor = sparing_descriptors(os.open, path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def with_home(path: str | bytes | os.PathLike[str] | os.PathLike[bytes]) -> str:
    """The path with ``~`` expanded, unless it exists as it is."""
    name = os.fsdecode(path)
    return name if os.path.lexists(name) else os.path.expanduser(name)


def absolute(path: str, real_folder: Callable[[str], str] = os.path.realpath) -> str:
    """Resolves the folder but not a link to a file: HDF5 looks for other files beside the link."""
    folder, name = os.path.split(path)
    return os.path.normpath(os.path.join(real_folder(folder), name))


def _identity(status: os.stat_result, profile: Profile) -> Identity:
    """Device numbers differ between hosts, and some network mounts keep renumbering their files."""
    return 0 if profile.remote else status.st_ino, status.st_size, status.st_mtime_ns


def _escape_folders(pattern: str) -> str:
    """In ``run [2]/*.h5``, the brackets are no pattern if there is a folder of that name."""
    folder = os.path.dirname(pattern)
    while folder and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return glob.escape(folder) + pattern[len(folder) :]
