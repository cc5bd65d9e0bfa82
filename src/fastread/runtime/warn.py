"""Warnings that point at the user's own line, and come once for a call over many files."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from fastread._errors import DataWarning

# The filters are the whole process's: two threads that each restored them would leave ours on.
_changing_filters = threading.RLock()
_collected: ContextVar[dict[str, str] | None] = ContextVar("data_warnings", default=None)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warns at the first line outside this package, however deep in it the call is."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fastread."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


class OneWarning:
    """Collects `warn_about`. The outermost block warns as it ends, unless it fails."""

    def __init__(self, *, silent: bool = False) -> None:
        self._silent = silent

    def __enter__(self) -> None:
        self._messages: dict[str, str] = {}
        self._token = _collected.set(self._messages) if _collected.get() is None else None

    def __exit__(self, failure: object, *details: object) -> None:
        if self._token:
            _collected.reset(self._token)
        if self._messages and not (failure or self._silent):
            warn("\n".join(self._messages.values()), DataWarning)


def warn_about(topic: str, message: str) -> None:
    """Within `OneWarning`, only the first message on each topic is kept."""
    if (messages := _collected.get()) is None:
        warn(message, DataWarning)
    else:
        messages.setdefault(topic, message)


@contextmanager
def ignoring_warnings(module: str) -> Iterator[None]:
    """Those that point at a module whose name matches this pattern."""
    with _changing_filters, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=module)
        yield
