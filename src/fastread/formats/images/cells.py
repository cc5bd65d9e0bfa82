"""The values that a CSV column's cells stand for."""

import re
from collections.abc import Callable
from typing import Any

from fastread._errors import DataWarning
from fastread.runtime.warn import warn

# What spreadsheets, R and pandas write for a missing number. In text they are just text.
_MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"})
_BOOLEANS = {"true": True, "false": False}
_SPACES = " \u00a0\u202f'\u2019"  # marks that group digits and are never a decimal mark
# The full-width forms of East Asian keyboards, and the typographer's minus.
_TO_ASCII = {code + 0xFEE0: code for code in range(ord("!"), ord("~"))} | {0x2212: ord("-")}
_ACCOUNTANTS_MINUS = re.compile(r"\((\d.*)\)|(\d.*)-")
# A point among commas, or a group with a leading zero, shows that "1,200" is no list.
_SURELY_GROUPED = re.compile(r",\d{3}\.|,0\d\d")

_ZERO_PADDED = re.compile(r"0\d+")  # a code, such as the postcode 00420


class _Notation:
    """One way to write numbers."""

    def __init__(self, decimal: str, grouping: str) -> None:
        grouped = rf"[1-9]\d{{0,2}}(?:[{grouping}]\d{{3}})+|" if grouping else ""
        digits = rf"(?:{grouped}\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+"
        self.fits = re.compile(rf"[-+]?(?:(?:{digits})(?:e[-+]?\d+)?|inf|infinity)", re.A).fullmatch
        self._to_plain = str.maketrans({**dict.fromkeys(grouping), decimal: "."})

    def read(self, word: str) -> int | float:
        plain = word.translate(self._to_plain)
        return int(plain) if plain.lstrip("+-").isdecimal() else float(plain)


_PLAIN = _Notation(".", "")
_DECIMAL_POINT = _Notation(".", "," + _SPACES)
_DECIMAL_COMMA = _Notation(",", "." + _SPACES)


def typed(cells: list[str], separator: str, place: Callable[[int], str]) -> list[Any]:
    """Booleans or numbers if every cell is one, else the text. A missing value is None.

    `place` says where the cell of an index is, for messages.
    """
    words = [cell.strip().lower() for cell in cells]
    present = [word for word in dict.fromkeys(words) if word not in _MISSING]
    if all(word in _BOOLEANS for word in present) and present:
        return list(map(_BOOLEANS.get, words))

    if any(map(_ZERO_PADDED.fullmatch, present)):
        return [cell or None for cell in cells]

    numerals = _as_numerals(present)
    notations = _notations(separator, "\n".join(numerals))
    fitting = [notation for notation in notations if all(map(notation.fits, numerals))]
    if not fitting:
        if stray := _stray_among_numbers(present, notations):
            index = words.index(stray)
            warn(
                f"{place(index)}: {cells[index]!r} is not plainly a number, so the column is text; "
                "if it should be numbers, write them as in -1234.5",
                DataWarning,
            )
        return [cell or None for cell in cells]

    numbers = {}
    for word, numeral in zip(present, numerals, strict=True):
        numbers[word], *others = (notation.read(numeral) for notation in fitting)
        if others and others[0] != numbers[word]:
            raise ValueError(
                f"{place(words.index(word))}: {word!r} may be {numbers[word]} or {others[0]}; "
                "save the file with commas between fields and no thousands separators"
            )
    return list(map(numbers.get, words))


def _as_numerals(words: list[str]) -> list[str]:
    """The words in ASCII, with any minus in front."""
    words = [word if word.isascii() else word.translate(_TO_ASCII) for word in words]
    negatives = list(map(_ACCOUNTANTS_MINUS.fullmatch, words))
    if all(negatives):  # "(1)", "(2)", "(3)" number things
        return words
    return [f"-{m[1] or m[2]}" if m else word for word, m in zip(words, negatives, strict=True)]


def _notations(separator: str, column: str) -> list[_Notation]:
    """The notations that a column may be in."""
    if separator == ",":
        return [_DECIMAL_POINT if _SURELY_GROUPED.search(column) else _PLAIN]
    # Semicolons are the sign of a locale in which "1.234" is a whole number.
    return [_DECIMAL_POINT, _DECIMAL_COMMA] if separator == ";" or "," in column else [_PLAIN]


def _stray_among_numbers(words: list[str], notations: list[_Notation]) -> str | None:
    """If most words look like numbers, one of those that keep the column from being read so."""
    numeric = sum(1 for word in words if _DECIMAL_POINT.fits(word) or _DECIMAL_COMMA.fits(word))
    if 2 * numeric <= len(words):
        return None
    strays = ([word for word in words if not notation.fits(word)] for notation in notations)
    return min(strays, key=len)[0]
