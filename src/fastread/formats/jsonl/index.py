"""Where a file's lines start and what they hold, found once and kept in the cache folder."""

import array
import codecs
import json
import os
from typing import Any, NamedTuple

import numpy as np

from fastread._errors import CorruptDataError
from fastread.formats import signatures
from fastread.formats.compressed import decompressed
from fastread.formats.format import Head
from fastread.formats.indexing import Fields, cached_index
from fastread.formats.jsonl.survey import Survey
from fastread.readers.batch import Indices
from fastread.runtime.progress import track
from fastread.runtime.threads import check_cancelled
from fastread.store.blob import Blob

_FORMAT_VERSION = 1
_BLOCK_BYTES = 1 << 20
_WHITESPACE = b" \t\r\n"


class Index(NamedTuple):
    #: The plain text.
    blob: Blob
    #: Where each row starts, and then the file's size. A row includes the blank lines after it.
    offsets: Indices
    survey: Survey


def index_of(found: Blob) -> Index:
    blob = _unpacked(found)
    fields = cached_index("jsonl", _FORMAT_VERSION, blob, lambda: _scan(blob))
    offsets = np.frombuffer(fields["offsets"], np.int64)
    return Index(blob, offsets, Survey.from_json(fields["survey"]))


def _scan(blob: Blob) -> Fields:
    offsets, survey, number = array.array("q"), Survey(), 0
    with (
        blob.open(sequential=True) as file,
        track(f"indexing {os.path.basename(blob.name)}", blob.size, unit="bytes") as advance,
    ):
        offset = file.seek(len(codecs.BOM_UTF8) * (file.read(3) == codecs.BOM_UTF8))
        while lines := file.readlines(_BLOCK_BYTES):
            check_cancelled()
            rows, first = [], offset
            for line in lines:
                number += 1
                if line.lstrip(_WHITESPACE):
                    rows.append(_parsed(line, number, blob, offset))
                    offsets.append(offset)
                offset += len(line)
            survey.merge(Survey.of(rows))
            advance(offset - first)
    offsets.append(offset)
    return {"offsets": offsets.tobytes(), "survey": survey.as_json()}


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

    def check(head: bytes) -> None:
        if not signatures.is_json_lines(Head(head, None)):
            raise ValueError(f"{blob.name} is compressed, and not JSON Lines; unpack it first")

    start = blob.read(0, 8)
    return decompressed(blob, start, check) if start.startswith(signatures.PACKED_TEXT) else blob
