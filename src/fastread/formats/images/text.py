"""Metadata files as text, and the JSON Lines format."""

import io
import json
import re
from typing import Any

from fastread._errors import DataWarning
from fastread.runtime.warn import warn

FILE_NAME = "file_name"
#: The fields that name images in `datasets`: one for a row, or with the "s" a list of them.
IMAGE_FIELD = re.compile(r"(?:(?P<column>.+)_)?file_name(?P<plural>s?)")

Row = tuple[int, dict[str, Any]]  # the line that it starts on, from 1, and its fields

_EXCELS_ENCODING = "windows-1252"  # that of its plain "CSV", in Western Europe and America
_WORKBOOK_MARKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"  # .xlsx or .ods, and .xls
_END_PADDING = "\x1a\0"  # DOS's end-of-file mark, and the zeros that fill a block


def lines_of(data: bytes, path: str) -> list[str]:
    """The lines, each ending in a line feed whatever it ended in."""
    text = _decode(data, path).rstrip(_END_PADDING)
    # Files that were joined end to end have a byte order mark at each seam.
    return [line.lstrip("\ufeff") for line in io.StringIO(text, newline=None)]


def read_jsonl(lines: list[str], path: str) -> list[Row]:
    rows = []
    for number, line in enumerate(lines, 1):
        if line.isspace() or not line:
            continue
        try:
            fields = json.loads(line.rstrip())
        except json.JSONDecodeError as error:
            raise ValueError(
                f"{path}, line {number}, column {error.colno}: not valid JSON ({error.msg}); "
                "each line must hold one whole object"
            ) from None
        if not isinstance(fields, dict):
            raise ValueError(
                f"{path}, line {number}: each line must hold one JSON object, "
                f"but this holds a {type(fields).__name__}"
            )
        rows.append((number, fields))
    return rows


def _decode(data: bytes, path: str) -> str:
    from bs4 import UnicodeDammit

    if data.startswith(_WORKBOOK_MARKS):
        raise ValueError(f"{path} is a workbook or an archive, not text; save it as CSV UTF-8")
    # Tried in order. Detectors that go by statistics take some short UTF-8 files for Windows-1252.
    decoded = UnicodeDammit(data, user_encodings=[json.detect_encoding(data), _EXCELS_ENCODING])
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    if not text or (encoding.startswith("utf") and not decoded.contains_replacement_characters):
        return text

    as_utf8 = data.decode(errors="replace")
    line = as_utf8.partition("\ufffd")[0].count("\n") + 1
    problem = f"{path}, line {line}: not valid UTF-8"
    # No one reading is right for a file that has UTF-8's characters as well.
    mixed = not data.decode(errors="ignore").isascii()
    if encoding != _EXCELS_ENCODING or "\0" in text.rstrip(_END_PADDING) or mixed:
        raise ValueError(f"{problem}; save the file as UTF-8")
    warn(
        f"{problem}, so it is read as Windows-1252; if it is not in a Western European language, "
        "save it as UTF-8",
        DataWarning,
    )
    return text
