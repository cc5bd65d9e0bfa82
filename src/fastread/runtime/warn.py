"""Warnings that point at the user's own line."""

import sys
import warnings


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warns at the first line outside this package, however deep in it the call is."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fastread."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
