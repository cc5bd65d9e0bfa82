"""The files in a zip file, each a row of bytes. `zipfile` reads the directory."""

import shutil
import stat
import zipfile
from collections.abc import Callable, Sequence
from functools import partial
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from fastread import _core
from fastread._errors import CorruptDataError
from fastread.formats.member_names import follow_links, link_target, plain_name
from fastread.formats.unpack import unpacked_copy, zip_errors
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import offsets_of
from fastread.readers.locality import Locality
from fastread.readers.ragged import Ragged
from fastread.readers.reader import Reader, RowCost, Storage
from fastread.runtime.engine import Engine
from fastread.store.blob import Blob

#: As ZipMember in csrc/codec/zip_member.h. `stop` is where the next member starts, or sooner.
_MEMBER = np.dtype(
    [(name, "i8") for name in ("start", "stop", "stored_size", "size")]
    + [("crc", "u4"), ("method", "u4")]
)
_IN_PLACE = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED
_UNPACKED = zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA
_IS_ENCRYPTED, _IS_UTF8 = 0x1, 0x800
# With the longest name and the longest extra field.
_MOST_HEADER_BYTES = 30 + 2 * 0xFFFF
_MOST_DEFLATE_RATIO = 1032
_LONGEST_LINK_BYTES = 4096
_PRELOAD_MEMBERS = 64


class Zip:
    """`names`, `members` and the keys of `unreadable` are in one order, without the folders."""

    def __init__(self, blob: Blob) -> None:
        entries = read_directory(blob)
        if any(entry.compress_type in _UNPACKED for entry in entries):
            size = sum(entry.file_size for entry in entries)
            blob = unpacked_copy(blob, partial(_write_stored, blob), key="all, stored", size=size)
            entries = read_directory(blob)
        self.blob = blob
        named = [(name_of(entry), entry) for entry in entries]
        self.folders = [name for name, _ in named if name.endswith("/")]
        self.names = [name for name, _ in named if not name.endswith("/")]
        files = [entry for name, entry in named if not name.endswith("/")]
        self.unreadable = {n: cause for n, entry in enumerate(files) if (cause := _refusal(entry))}
        self.members = _places(files, blob)
        self._follow([n for n, entry in enumerate(files) if _is_link(entry)])

    def _follow(self, links: list[int]) -> None:
        if not (links := [link for link in links if link not in self.unreadable]):
            return
        names = [self.names[link] for link in links]
        contents = ZipMembers(self, np.array(links), names, None).take(np.arange(len(links)))
        texts = (text.tobytes().decode(errors="surrogateescape") for text in contents)
        targets, broken = follow_links(
            dict(zip(links, map(link_target, names, texts), strict=True)),
            {plain_name(name): number for number, name in enumerate(self.names)},
        )
        self.members[list(targets)] = self.members[list(targets.values())]
        self.unreadable |= broken
        self.unreadable |= {
            n: self.unreadable[t] for n, t in targets.items() if t in self.unreadable
        }


class ZipMembers(Reader[Ragged], Storage):
    """The core reads, inflates and checks them. `paths` are what messages call them."""

    def __init__(
        self, archive: Zip, numbers: Indices, paths: Sequence[str], engine: Engine | None
    ) -> None:
        Storage.__init__(self, engine)
        self.length = len(numbers)
        self._name, self._paths = archive.blob.name, paths
        self._members = archive.members[numbers]
        self._file: _core.ZipFile | None = _core.ZipFile(archive.blob.core_file())

    def request(self, batch: Batch, rows: Indices) -> Callable[[], Ragged]:
        if (file := self._file) is None:
            raise ValueError(f"{self._name} is closed")
        members = self._members[rows]
        offsets = offsets_of(members["size"])
        values = batch.output((int(offsets[-1]),), np.dtype(np.uint8))
        read = _core.ZipMembers(file, members, values)
        batch.submission.add(read, *batch.account(self.engine, self.counters))

        def check() -> None:
            if damage := read.first_damage():
                row = int(rows[damage[0]])
                cause = f"the member in row {row} is damaged: {damage[1]}"
                raise CorruptDataError(cause, self._paths[row])

        batch.then(check)
        return lambda: Ragged(values, offsets)

    def file_of(self, row: int) -> str:
        return self._paths[row]

    def locality(self) -> Locality:
        return Locality(self.length, float(self._members["size"].mean()))

    def row_cost(self) -> RowCost:
        size = self.locality().row_bytes
        codecs = ("deflate",) if self._members["method"].any() else ()
        return RowCost(
            "members", codecs, size, size, "Each member of a zip file is read by itself."
        )

    def preload(self) -> None:
        self.read_through(_PRELOAD_MEMBERS)

    def close(self) -> None:
        self._file = None


def read_directory(blob: Blob) -> list[zipfile.ZipInfo]:
    try:
        with blob.open() as file, zipfile.ZipFile(file) as archive:
            return archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise CorruptDataError(
            f"the zip file is damaged or cut short: {error}", blob.name
        ) from None


def name_of(entry: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 without saying so, and PowerShell writes backslashes."""
    name = entry.orig_filename
    if not entry.flag_bits & _IS_UTF8:
        name = name.encode("cp437").decode(errors="surrogateescape")
    return name.replace("\\", "/")


def is_encrypted(entry: zipfile.ZipInfo) -> bool:
    return bool(entry.flag_bits & _IS_ENCRYPTED)


def _is_link(entry: zipfile.ZipInfo) -> bool:
    return stat.S_ISLNK(entry.external_attr >> 16) and entry.file_size <= _LONGEST_LINK_BYTES


def _refusal(entry: zipfile.ZipInfo) -> str | None:
    if is_encrypted(entry):
        return "it is encrypted; unpack the zip file"
    if entry.compress_type not in _IN_PLACE:
        method = zipfile.compressor_names.get(entry.compress_type, entry.compress_type)  # type: ignore[attr-defined]
        return f"it is compressed by the method {method}; pack it again, stored or deflated"
    return None


def _places(files: list[zipfile.ZipInfo], blob: Blob) -> NDArray[np.void]:
    """Only a member's own header says how long it is, so all up to the next member is read."""
    records = []
    for entry in files:
        start, stored_size = entry.header_offset, entry.compress_size
        is_possible = entry.file_size <= _MOST_DEFLATE_RATIO * stored_size or _refusal(entry)
        if not (0 <= start < blob.size - stored_size and is_possible and entry.file_size < 2**62):
            cause = f"the zip file's directory is damaged, at {name_of(entry)!r}"
            raise CorruptDataError(cause, blob.name)
        stop = start + _MOST_HEADER_BYTES + stored_size
        records.append((start, stop, stored_size, entry.file_size, entry.CRC, entry.compress_type))
    members = np.array(records, _MEMBER)
    borders = np.append(np.sort(members["start"]), blob.size)
    following = borders[np.searchsorted(borders, members["start"], side="right")]
    members["stop"] = np.minimum(members["stop"], following) + blob.start
    members["start"] += blob.start
    return members


def _write_stored(blob: Blob, out: BinaryIO) -> None:
    with (
        blob.open(sequential=True) as file,
        zipfile.ZipFile(file) as packed,
        zipfile.ZipFile(out, "w") as copy,
    ):
        for entry in packed.infolist():
            stored = zipfile.ZipInfo(name_of(entry).encode(errors="replace").decode())
            stored.file_size, stored.external_attr = entry.file_size, entry.external_attr
            with (
                zip_errors(blob.name, entry.filename),
                packed.open(entry) as source,
                copy.open(stored, "w") as target,
            ):
                shutil.copyfileobj(source, target)
