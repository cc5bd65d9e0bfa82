"""Compressed streams can't be sought, so each is unpacked once into the cache folder."""

import contextlib
import lzma
import os
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from fastread._errors import CorruptDataError
from fastread.formats.signatures import GZIP_OR_ZLIB_HEADER
from fastread.runtime.progress import Advance, notice, track
from fastread.store import cache_folder
from fastread.store.blob import Blob
from fastread.store.local import LOCAL

_INPUT_BLOCK_BYTES = 1 << 18
# Deflate expands up to 1,000 times, so the output of one step needs its own bound.
_OUTPUT_BLOCK_BYTES = 1 << 22
# A zip member's signature, and the sizes of its name and its extra field. The central directory
# has those sizes too, but NumPy writes a longer extra field here than there.
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_PREFETCHED_MEMBERS, _MEMBER_HEAD_BYTES = 32, 16 << 10


def unpack_stream(blob: Blob, *, salvage: bool = False) -> Blob:
    """The content of a gzip or zlib file, which may be several streams end to end.

    A cut or damaged stream is a `CorruptDataError`. With `salvage`, it gives what decodes before
    the damage shows, which only a format with checksums of its own can trust.
    """

    def build(out: BinaryIO) -> None:
        with (
            blob.open(sequential=True) as packed,
            _announced(blob.name, blob.size) as advance,
            contextlib.suppress(CorruptDataError) if salvage else contextlib.nullcontext(),
        ):
            out.writelines(_inflate(packed, blob.name, advance))

    return _copy(cache_folder.cached("salvaged" if salvage else "unpacked", blob, "", build), blob)


def unpacked_copy(
    blob: Blob, write: Callable[[BinaryIO], None], *, key: str = "", size: int = 0
) -> Blob:
    """What `write` makes of a file that another library has to unpack."""

    def build(out: BinaryIO) -> None:
        with _announced(blob.name, blob.size):
            write(out)

    return _copy(cache_folder.cached("unpacked", blob, key, build, size=size), blob)


def zip_member(archive: Blob, member: zipfile.ZipInfo) -> Blob:
    """The content of a member of a zip file: in place if it is stored, and otherwise unpacked."""
    if member.compress_type == zipfile.ZIP_STORED:
        # The local header holds the member's checksum, and so changes with its values.
        archive = archive.with_header(member.header_offset)
        _, name_size, extra_size = _LOCAL_HEADER.unpack_from(archive.header)
        start = member.header_offset + _LOCAL_HEADER.size + name_size + extra_size
        return archive.range(start, member.compress_size, archive.name)

    def build(out: BinaryIO) -> None:
        with _announced(f"{member.filename} in {archive.name}", member.file_size) as advance:
            for block in _member_blocks(archive, member.filename):
                out.write(block)
                advance(len(block))

    path = cache_folder.cached("unpacked", archive, member.filename, build, size=member.file_size)
    return _copy(path, archive)


def prefetch_zip(archive: Blob, name: object) -> None:
    """Fetches a remote zip file's directory and the starts of its first members."""
    with contextlib.suppress(zipfile.BadZipFile), archive.open() as file:  # opening it will say so
        members = zipfile.ZipFile(file).infolist()[:_PREFETCHED_MEMBERS]
        archive.prefetch([(member.header_offset, _MEMBER_HEAD_BYTES) for member in members])


def _copy(path: Path, source: Blob) -> Blob:
    return replace(LOCAL.blob(str(path)), name=source.name)


def _announced(what: str, size: int) -> contextlib.AbstractContextManager[Advance]:
    notice(f"unpacking {what} once, into {cache_folder.folder()}", routine=True)
    return track(f"unpacking {os.path.basename(what)}", size, unit="bytes")


def _inflate(packed: BinaryIO, path: str, advance: Advance) -> Iterator[bytes]:
    def read() -> bytes:
        block = packed.read(_INPUT_BLOCK_BYTES)
        advance(len(block))
        return block

    data = read()
    while True:
        stream = zlib.decompressobj(GZIP_OR_ZLIB_HEADER)
        while not stream.eof:
            data = data or read()
            before = stream.copy()
            try:
                block = stream.decompress(data, _OUTPUT_BLOCK_BYTES)
            except zlib.error as error:
                # zlib drops a failed step's output: repeat it bytewise, up to the damage.
                offset = packed.tell() - len(data)
                with contextlib.suppress(zlib.error):
                    for byte in data:
                        yield before.decompress(bytes([byte]))
                        offset += 1
                cause = f"the compressed stream is damaged ({error})"
                raise CorruptDataError(cause, path, offset=offset) from None
            if not (block or data or stream.eof):
                cause = "the compressed stream is cut short"
                raise CorruptDataError(cause, path, offset=packed.tell())
            yield block
            data = stream.unused_data if stream.eof else stream.unconsumed_tail
        # Zeros may follow a stream, as padding to a block size.
        while not (data := data.lstrip(b"\0")):
            if not (data := read()):
                return


def _member_blocks(blob: Blob, member: str) -> Iterator[bytes]:
    with (
        zip_errors(blob.name, member),
        blob.open() as packed,
        zipfile.ZipFile(packed) as archive,
        archive.open(member) as file,
    ):
        while block := file.read(_OUTPUT_BLOCK_BYTES):
            yield block


@contextlib.contextmanager
def zip_errors(path: str, member: str) -> Iterator[None]:
    """Restates what `zipfile` raises for a damaged or unreadable member."""
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # bzip2 reports damage without one
            raise
        cause = f"the compressed member is damaged ({str(error) or 'cut short'})"
        raise CorruptDataError(cause, path, member) from None
    except RuntimeError as error:  # encrypted, or compressed by a method that Python lacks
        raise ValueError(f"{path}: can't unpack {member!r}: {error}") from None
