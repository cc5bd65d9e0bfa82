"""Warnings that point at the user's own line."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

# The filters are the whole process's: two threads that each restored them would leave ours on.
_changing_filters = threading.RLock()


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warns at the first line outside this package, however deep in it the call is."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fastread."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def ignoring_warnings(module: str) -> Iterator[None]:
    """Those that point at a module whose name matches this pattern."""
    with _changing_filters, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=module)
        yield
