"""Streams of bzip2, xz and zstd. Tar files and JSON Lines come in these, as well as in gzip."""

import bz2
import lzma
from collections.abc import Callable
from typing import IO, BinaryIO

from fastread._errors import CorruptDataError
from fastread.formats.signatures import BZIP2, XZ
from fastread.formats.unpack import unpacked_copy
from fastread.runtime.threads import check_cancelled
from fastread.store.blob import Blob

STREAM_ERRORS = OSError, EOFError, lzma.LZMAError
_BLOCK_BYTES = 1 << 20


def decompressing(packed: BinaryIO, start: bytes) -> IO[bytes]:
    """The content of `packed`, whose first bytes are `start`."""
    if start.startswith(BZIP2):
        return bz2.open(packed)
    if start.startswith(XZ):
        return lzma.open(packed)
    from fastread.formats.tables import pyarrow

    stream: IO[bytes] = pyarrow.CompressedInputStream(packed, "zstd")
    return stream


def decompressed(blob: Blob, start: bytes, check: Callable[[bytes], None] | None = None) -> Blob:
    """Its copy in the cache folder. `check` sees the content's first block, and may refuse it."""

    def write(out: BinaryIO) -> None:
        try:
            with blob.open(sequential=True) as packed, decompressing(packed, start) as file:
                while block := file.read(_BLOCK_BYTES):
                    check_cancelled()
                    if check and not out.tell():
                        check(block)
                    out.write(block)
        except STREAM_ERRORS as error:
            if isinstance(error, CorruptDataError) or getattr(error, "errno", None):
                raise  # the store's or the system's, and not the codec's
            cause = f"the compressed stream is cut short or damaged ({error})"
            raise CorruptDataError(cause, blob.name) from None

    return unpacked_copy(blob, write)
