"""Tells a tar file, plain or compressed, by its first header."""

import re

from fastread.formats import signatures
from fastread.formats.compressed import STREAM_ERRORS, decompressing
from fastread.formats.format import Head
from fastread.store.blob import Blob

SUFFIXES = ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz"

HEADER_BYTES = 512
# The oldest headers have no magic number. All have the sum of their bytes here, in octal.
_CHECKSUM = re.compile(rb"[^\0].{147}(?=.{364}) *([0-7]{3,7})[ \0]", re.DOTALL)
_CHECKSUM_FIELD = slice(148, 156)


def is_tar(head: Head) -> bool:
    if is_header(head.data) or not isinstance(blob := head.found, Blob):
        return is_header(head.data)
    start = head.data
    if start.startswith(signatures.GZIP):
        start = signatures.inflated(start, HEADER_BYTES) or b""
    elif start.startswith((signatures.BZIP2, signatures.XZ)):
        try:
            with blob.open() as packed, decompressing(packed, start) as file:
                start = file.read(HEADER_BYTES)
        except STREAM_ERRORS:
            return blob.name.endswith(SUFFIXES)  # unpacking it will say what is wrong
    # A tar without members is all zeros, which only its name can explain.
    is_empty = start.startswith(bytes(HEADER_BYTES)) and blob.name.endswith(SUFFIXES)
    return is_empty or is_header(start)


def is_header(start: bytes) -> bool:
    if not (match := _CHECKSUM.match(start)):
        return False
    header = bytearray(start[:HEADER_BYTES])
    header[_CHECKSUM_FIELD] = b" " * 8
    return int(match[1], 8) in (sum(header), sum(memoryview(header).cast("b")))
