"""metadata.csv, as programs and spreadsheets save it."""

import csv
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from fastread.formats.images.cells import typed
from fastread.formats.images.text import FILE_NAME, IMAGE_FIELD, Row

_SEPARATORS = ",;\t|"
_SPELLINGS_OF_FILE_NAME = re.compile(r"\s*file[ _-]?name\s*", re.IGNORECASE)


def read_csv(lines: list[str], path: str) -> list[Row]:
    # The limit is the whole process's, so it is only ever raised. An encoded mask can pass it.
    csv.field_size_limit(max([csv.field_size_limit(), *map(len, lines)]))
    start, separator = _find_header(lines, path)
    (header_line, header), *records = _records(lines, start, separator, path)
    while not header[-1].strip():
        header.pop()
    for line, cells in records:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise ValueError(
                f"{path}, line {line}: {len(cells)} fields under {len(header)} headings; "
                f"a value that holds {separator!r} must be in double quotes"
            )

    numbers = [line for line, _ in records]
    columns: dict[str, list[Any]] = {}
    names = _names(header)
    paths = [FILE_NAME] if FILE_NAME in names else list(filter(IMAGE_FIELD.fullmatch, names))
    for position, name in enumerate(names):
        cells = [cells[position] if position < len(cells) else "" for _, cells in records]
        if not name and not any(cells):
            continue
        name = name or f"Unnamed: {position}"  # what pandas, and so `datasets`, calls it
        if name in columns:
            raise ValueError(f"{path}, line {header_line}: two columns are called {name!r}")
        place = partial(_place, path, numbers, name)
        columns[name] = cells if name in paths else typed(cells, separator, place)
    return [
        (line, {name: values[row] for name, values in columns.items()})
        for row, line in enumerate(numbers)
    ]


def _place(path: str, lines: list[int], column: str, row: int) -> str:
    return f"{path}, line {lines[row]}, column {column!r}"


def _find_header(lines: list[str], path: str) -> tuple[int, str]:
    """The index of the line that has the heading file_name, below any titles, and its separator.

    Failing that, one with a heading such as input_file_name.
    """
    for is_heading in FILE_NAME.__eq__, IMAGE_FIELD.fullmatch:
        for index, line in enumerate(lines):
            if not _SPELLINGS_OF_FILE_NAME.search(line):
                continue
            split = partial(csv.reader, [line], skipinitialspace=True)
            splits = {each: _names(next(split(delimiter=each))) for each in _SEPARATORS}
            if fitting := [each for each, names in splits.items() if any(map(is_heading, names))]:
                return index, max(fitting, key=lambda each: len(splits[each]))
    first = next((line.strip() for line in lines if line.strip()), "")
    raise ValueError(f"{path}: no line has the heading {FILE_NAME}; the first is {first[:200]!r}")


def _names(header: list[str]) -> list[str]:
    names = [cell.strip() for cell in header]
    if FILE_NAME in names:
        return names
    return [FILE_NAME if _SPELLINGS_OF_FILE_NAME.fullmatch(name) else name for name in names]


def _records(
    lines: list[str], start: int, separator: str, path: str
) -> Iterator[tuple[int, list[str]]]:
    """The header and the rows that aren't blank, each with the number of its first line."""
    # Where the header has a space after each separator, so have the rows.
    spaced = f"{separator} " in lines[start]
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=spaced, strict=True)
    line = start + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{path}, line {line}: {error}; a quoted value must end with a quote, "
            "and a quote within it must be doubled"
        ) from None
