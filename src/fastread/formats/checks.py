"""What all the opening functions check."""

from typing import Any

from fastread._errors import FallbackWarning
from fastread.runtime.engine import Engine
from fastread.runtime.warn import warn
from fastread.sources.source import Source


def check_engine(engine: object) -> None:
    if not isinstance(engine, Engine | None):
        raise TypeError(f"engine must be a fastread.Engine, not {engine!r}")


def warn_of_fallback(*sources: Source[Any]) -> None:
    slow: list[Any] = [s for source in sources for s in source._storages() if s.fallback_reason]
    if not slow:
        return
    library, reason = slow[0].fallback_library, slow[0].fallback_reason
    parts = "datasets" if library == "h5py" else "columns"
    others = f" The same goes for {len(slow) - 1} more of its {parts}." if len(slow) > 1 else ""
    message = f"{slow[0].label} is read through {library}, which is slower: {reason}."
    warn(message + others, FallbackWarning)
