"""Where a file's lines start and what they hold, found once and kept in the cache folder."""

import array
import bz2
import codecs
import json
import lzma
import os
import shutil
from typing import IO, Any, BinaryIO, NamedTuple

import numpy as np

from fastread._errors import CorruptDataError
from fastread.formats import signatures
from fastread.formats.format import Head
from fastread.formats.jsonl.survey import Survey
from fastread.formats.unpack import unpacked_copy
from fastread.readers.batch import Indices
from fastread.runtime.progress import track
from fastread.runtime.threads import check_cancelled
from fastread.store import cache_folder
from fastread.store.blob import Blob

_BLOCK_BYTES = 1 << 20
_WHITESPACE = b" \t\r\n"


class Index(NamedTuple):
    #: The plain text.
    blob: Blob
    #: Where each row starts, and then the file's size. A row includes the blank lines after it.
    offsets: Indices
    survey: Survey


def index_of(found: Blob) -> Index:
    """An entry is the offsets, then the survey as JSON, and then the number of offsets."""
    blob = _unpacked(found)
    with cache_folder.cached("index", blob, "jsonl 1", lambda out: _build(blob, out)).open(
        "rb"
    ) as file:
        end = file.seek(-8, os.SEEK_END)
        count = int.from_bytes(file.read(), "little")
        file.seek(0)
        offsets = np.frombuffer(file.read(8 * count), np.int64)
        return Index(blob, offsets, Survey.from_json(json.loads(file.read(end - 8 * count))))


def _build(blob: Blob, out: BinaryIO) -> None:
    survey, number = Survey(), 0
    with (
        blob.open(sequential=True) as file,
        track(f"indexing {os.path.basename(blob.name)}", blob.size, unit="bytes") as advance,
    ):
        offset = file.seek(len(codecs.BOM_UTF8) * (file.read(3) == codecs.BOM_UTF8))
        while lines := file.readlines(_BLOCK_BYTES):
            check_cancelled()
            starts, rows, first = array.array("q"), [], offset
            for line in lines:
                number += 1
                if line.lstrip(_WHITESPACE):
                    rows.append(_parsed(line, number, blob, offset))
                    starts.append(offset)
                offset += len(line)
            survey.merge(Survey.of(rows))
            out.write(starts)
            advance(offset - first)
    out.write(array.array("q", [offset]))
    out.write(json.dumps(survey.as_json()).encode())
    out.write((survey.count + 1).to_bytes(8, "little"))


def _parsed(line: bytes, number: int, blob: Blob, offset: int) -> dict[str, Any]:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        why = (
            f"{error.msg}: column {error.pos + 1}"
            if isinstance(error, json.JSONDecodeError)
            else error
        )
        cause = f"line {number} is not JSON ({why})"
        if number == 1 and line.strip() == b"{":
            cause += "; JSON Lines has one whole object on each line"
        elif b"}\r{" in line:
            cause += "; its lines end with a carriage return alone, and need a line feed"
        raise CorruptDataError(cause, blob.name, offset=offset) from None
    if not isinstance(row, dict):
        raise CorruptDataError(f"line {number} is not a JSON object", blob.name, offset=offset)
    return row


def _unpacked(blob: Blob) -> Blob:
    """The registry has unpacked gzip. Text comes in these other compressions too."""
    start = blob.read(0, 8)
    if not start.startswith(signatures.PACKED_TEXT):
        return blob

    def unpack(out: BinaryIO) -> None:
        try:
            with blob.open(sequential=True) as packed, _reader(packed, start) as text:
                head = text.read(_BLOCK_BYTES)
                if head and not signatures.is_json_lines(Head(head, None)):
                    raise ValueError(
                        f"{blob.name} is compressed, and not JSON Lines; unpack it first"
                    )
                out.write(head)
                shutil.copyfileobj(text, out, _BLOCK_BYTES)
        except (EOFError, lzma.LZMAError, OSError) as error:
            if getattr(error, "errno", None):  # the system's, and not the codec's
                raise
            cause = f"the compressed stream is damaged or cut short ({error})"
            raise CorruptDataError(cause, blob.name) from None

    return unpacked_copy(blob, unpack)


def _reader(packed: BinaryIO, start: bytes) -> IO[bytes]:
    if start.startswith(signatures.BZIP2):
        return bz2.open(packed)
    if start.startswith(signatures.XZ):
        return lzma.open(packed)
    from fastread.formats.tables import pyarrow

    stream: IO[bytes] = pyarrow.CompressedInputStream(packed, "zstd")
    return stream
