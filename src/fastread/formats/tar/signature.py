"""Tells a tar file, plain or compressed, by its first header."""

import bz2
import lzma
import re
from collections.abc import Callable
from io import BufferedIOBase
from typing import BinaryIO

from fastread.formats import signatures
from fastread.formats.format import Head
from fastread.store.blob import Blob

SUFFIXES = ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz"

_HEADER_BYTES = 512
# The oldest headers have no magic number. All have the sum of their bytes here, in octal.
_CHECKSUM = re.compile(rb"[^\0].{147}(?=.{364}) *([0-7]{3,7})[ \0]", re.DOTALL)
_CHECKSUM_FIELD = slice(148, 156)
_BZIP2, _XZ = re.compile(rb"BZh[1-9]1AY&SY"), b"\xfd7zXZ\0"


def is_tar(head: Head) -> bool:
    if is_header(head.data) or not isinstance(blob := head.found, Blob):
        return is_header(head.data)
    start = head.data
    if start.startswith(signatures.GZIP):
        start = signatures.inflated(start, _HEADER_BYTES) or b""
    elif unpacking := unpacker_of(start):
        try:
            with blob.open() as packed, unpacking(packed) as file:
                start = file.read(_HEADER_BYTES)
        except (OSError, EOFError, lzma.LZMAError):
            return blob.name.endswith(SUFFIXES)  # unpacking it will say what is wrong
    # A tar without members is all zeros, which only its name can explain.
    is_empty = start.startswith(bytes(_HEADER_BYTES)) and blob.name.endswith(SUFFIXES)
    return is_empty or is_header(start)


def is_header(start: bytes) -> bool:
    if not (match := _CHECKSUM.match(start)):
        return False
    header = bytearray(start[:_HEADER_BYTES])
    header[_CHECKSUM_FIELD] = b" " * 8
    return int(match[1], 8) in (sum(header), sum(memoryview(header).cast("b")))


def unpacker_of(start: bytes) -> Callable[[BinaryIO], BufferedIOBase] | None:
    """What reads a stream of bzip2 or xz that begins so."""
    return bz2.BZ2File if _BZIP2.match(start) else lzma.LZMAFile if start.startswith(_XZ) else None
