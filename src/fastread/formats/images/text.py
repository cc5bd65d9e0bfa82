"""Metadata files as text, and the JSON Lines format."""

import codecs
import io
import json
from pathlib import Path
from typing import Any

from fastread.runtime.warn import warn

FILE_NAME = "file_name"

Row = tuple[int, dict[str, Any]]  # the line that it starts on, from 1, and its fields

# UTF-32's first, since one of them starts as one of UTF-16's does.
_ENCODING_OF_MARK = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_WORKBOOK_MARKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"  # .xlsx or .ods, and .xls
_END_PADDING = "\x1a\0"  # DOS's end-of-file mark, and the zeros that fill a block


def read_lines(path: str) -> list[str]:
    """The lines, each ending in a line feed whatever it ended in."""
    text = _decode(Path(path).read_bytes(), path).rstrip(_END_PADDING)
    # Files that were joined end to end have a byte order mark at each seam.
    return [line.lstrip("\ufeff") for line in io.StringIO(text, newline=None)]


def read_jsonl(path: str) -> list[Row]:
    rows = []
    for number, line in enumerate(read_lines(path), 1):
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
    if data.startswith(_WORKBOOK_MARKS):
        raise ValueError(f"{path} is a workbook or an archive, not text; save it as CSV UTF-8")
    declared = _declared_encoding(data)
    try:
        return data.decode(declared or "utf-8")
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(declared or "utf-8", "replace").count("\n") + 1
        problem = f"{path}, line {line}: not valid {(declared or 'utf-8').upper()}"

    # Excel's plain "CSV" is in the system's code page, which the file doesn't name. One that
    # also has UTF-8's characters is of mixed encodings, and no one reading of it is right.
    western = data.decode("cp1252", "replace")
    if declared or "\ufffd" in western or not data.decode("utf-8", "ignore").isascii():
        raise ValueError(f"{problem}; save the file as UTF-8")
    warn(
        f"{problem}, so it is read as Windows-1252; if it is not in a Western European language, "
        "save it as UTF-8"
    )
    return western


def _declared_encoding(data: bytes) -> str | None:
    for mark, encoding in _ENCODING_OF_MARK.items():
        if data.startswith(mark):
            return encoding
    if b"\0" in data[:2]:  # half of an ASCII character in UTF-16
        return "utf-16-le" if data[0] else "utf-16-be"
    return None
