"""One `DataWarning` for a call, however many files or columns give cause for it."""

from contextvars import ContextVar

from fastread._errors import DataWarning
from fastread.runtime.warn import warn

_collected: ContextVar[dict[str, str] | None] = ContextVar("data_warnings", default=None)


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
