"""A zip file as a store of folders and blobs, so that a zipped Zarr store reads as any other."""

import bisect
import errno
import io
import posixpath
import struct
import zipfile
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from fastread import _core
from fastread._errors import CorruptDataError
from fastread.formats.unpack import zip_errors
from fastread.formats.zarr.signature import DOCUMENTS
from fastread.formats.zip import is_encrypted, name_of, read_directory
from fastread.store.blob import Blob, Folder, Store

# A member's signature, and the sizes of its name and its extra field.
_LOCAL_HEADER = struct.Struct("<4s22xHH")


class ZipStore(Store):
    """Its paths are the archive's name, a slash, and a member's name."""

    def __init__(self, archive: Blob) -> None:
        self.archive = archive
        listed = read_directory(archive)
        # zarr-python rewrites a member by adding another of that name, so the last counts.
        self._members = {self._path_of(each): each for each in listed if not each.is_dir()}
        self._paths = sorted(self._members)
        starts = sorted(each.header_offset for each in listed)
        self._ends = dict(pairwise([*starts, archive.size]))
        if starts and not 0 <= starts[0] <= starts[-1] < archive.size:
            raise CorruptDataError("the zip file's directory is damaged", archive.name)

    def root(self) -> Folder:
        """The folder that holds all metadata: ``zip -r`` puts the store's own name above it."""
        holders = [
            posixpath.dirname(path).removeprefix(self.archive.name)
            for path in self._paths
            if posixpath.basename(path) in DOCUMENTS
        ]
        if not holders:
            raise ValueError(f"{self.archive.name} is a zip file with no Zarr store in it")
        common = posixpath.commonpath([holder or "/" for holder in holders])
        return Folder(self, self.archive.name + common.rstrip("/"))

    def glob(self, pattern: str) -> list[str]:
        return [pattern]

    def children(self, folder: str) -> list[str]:
        return list({name.partition("/")[0] for name in self._members_under(folder)})

    def find(self, path: str) -> Blob | Folder:
        if member := self._members.get(path):
            return _Member(
                store=self,
                path=path,
                name=path,
                size=member.file_size,
                identity=(*self.archive.identity, member.header_offset),
                profile=self.archive.profile,
                member=member,
            )
        if self._span_under(path):
            return Folder(self, path)
        raise FileNotFoundError(errno.ENOENT, "No such member of the zip file", path)

    def methods_under(self, folder: str) -> set[int | None]:
        """How the chunks in a folder are compressed. None stands for encrypted."""
        return {
            None if is_encrypted(member) else member.compress_type
            for name, member in self._members_under(folder).items()
            if name not in (*DOCUMENTS, ".zattrs")
        }

    def core_archive(self, folder: str, skipped_if_stored: int) -> _core.Archive:
        members = self._members_under(folder)
        places = zip(members.items(), self.starts_of(list(members.values())), strict=True)
        return _core.Archive(
            self.archive.core_file(),
            [
                (
                    name,
                    self.archive.start + start,
                    member.compress_size,
                    skipped_if_stored if member.compress_type == zipfile.ZIP_STORED else 0,
                )
                for (name, member), start in places
            ],
        )

    def starts_of(self, members: list[zipfile.ZipInfo]) -> list[int]:
        """Where their bytes start. Only a header with room for an extra field has to be read."""
        starts = [m.header_offset + _LOCAL_HEADER.size + len(m.orig_filename) for m in members]
        unsure = [
            place
            for place, member in enumerate(members)
            if starts[place] + member.compress_size != self._ends[member.header_offset]
        ]
        ranges = [(members[place].header_offset, _LOCAL_HEADER.size) for place in unsure]
        for place, header in zip(unsure, self.archive.read_ranges(ranges), strict=True):
            member = members[place]
            signature, *sizes = _LOCAL_HEADER.unpack(header.ljust(_LOCAL_HEADER.size))
            starts[place] = member.header_offset + _LOCAL_HEADER.size + sum(sizes)
            is_inside = starts[place] + member.compress_size <= self._ends[member.header_offset]
            if signature != b"PK\x03\x04" or not is_inside:
                cause = f"the header of {member.filename!r} is damaged"
                raise CorruptDataError(cause, self.archive.name, offset=member.header_offset)
        return starts

    def _path_of(self, member: zipfile.ZipInfo) -> str:
        return self.archive.name + posixpath.normpath("/" + name_of(member).lstrip("/"))

    def _members_under(self, folder: str) -> dict[str, zipfile.ZipInfo]:
        paths = map(self._paths.__getitem__, self._span_under(folder))
        return {path[len(folder) + 1 :]: self._members[path] for path in paths}

    def _span_under(self, folder: str) -> range:
        """In order, "0" is the character after a slash."""
        return range(*(bisect.bisect_left(self._paths, folder + end) for end in "/0"))


@dataclass(frozen=True, kw_only=True)
class _Member(Blob):
    store: ZipStore
    member: zipfile.ZipInfo = field(compare=False)

    def read(self, offset: int, size: int) -> bytes:
        if self.member.compress_type == zipfile.ZIP_STORED:
            return self._stored.read(offset, size)
        return self._unpacked[offset : offset + size]

    def core_file(self) -> _core.Blob:
        return self.store.archive.core_file()

    def is_unchanged(self) -> bool:
        return self.store.archive.is_unchanged()

    @cached_property
    def _stored(self) -> Blob:
        if is_encrypted(self.member):
            raise ValueError(f"{self.name} is encrypted; unpack the zip file")
        (start,) = self.store.starts_of([self.member])
        return self.store.archive.range(start, self.member.compress_size, self.name)

    @cached_property
    def _unpacked(self) -> bytes:
        packed = io.BytesIO(self._stored.read(0, self._stored.size))
        with zip_errors(self.store.archive.name, self.member.filename):
            return zipfile.ZipExtFile(packed, "r", self.member).read()
