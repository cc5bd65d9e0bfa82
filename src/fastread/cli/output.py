"""Reports on stdout: styled on a terminal, plain when piped, or JSON.

Everything passes through `printable` and `Text`, so no name from a file is markup or an escape.
"""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fastread.cli.text import printable

JSON_VERSION = 1
#: Of a table, so that the report fits a screen. The JSON has them all.
MOST_ROWS_SHOWN = 12
# So that a piped table keeps each row on one line, for grep.
_PIPED_COLUMNS = 10_000


def print_json(report: Mapping[str, Any]) -> None:
    print(json.dumps({"format_version": JSON_VERSION, **report}, indent=2, allow_nan=False))


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # for `main`; rich would exit with the status of an error


class Page:
    def __init__(self) -> None:
        self._on_terminal = sys.stdout.isatty()
        width = None if self._on_terminal else _PIPED_COLUMNS
        self._console = _Console(force_terminal=self._on_terminal, width=width, highlight=False)
        self._ends_blank = False

    def line(self, text: str = "", style: str = "") -> None:
        """Left to the terminal to wrap, so that a command in it can be copied."""
        if text or not self._ends_blank:
            self._console.print(_text(text, style), soft_wrap=True)
        self._ends_blank = not text

    def heading(self, text: str) -> None:
        self.line()
        self.line(text, "bold")

    def table(
        self, headers: Sequence[str], rows: Iterable[Sequence[str]], numeric: Sequence[str] = ()
    ) -> None:
        lines = box.SIMPLE_HEAD if self._on_terminal else None
        table = Table(box=lines, show_edge=False, pad_edge=False)
        for header in headers:
            table.add_column(
                _text(header), justify="right" if header in numeric else "left", overflow="fold"
            )
        for row in rows:
            table.add_row(*map(_text, row))
        self.line()
        self._console.print(table)
        self._ends_blank = False


def _text(text: str, style: str = "") -> Text:
    encoding = sys.stdout.encoding or "utf-8"
    return Text(printable(text).encode(encoding, "backslashreplace").decode(encoding), style)
