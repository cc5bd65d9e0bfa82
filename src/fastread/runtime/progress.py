"""Notices and progress on stderr, for the few jobs that keep the user waiting."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Literal, Protocol

Unit = Literal["items", "bytes"]

# A job that is over sooner than this shows nothing.
_DELAY_SECONDS = 1.0
# A log gets one line for each such part of a job.
_PARTS_LOGGED = 5


class Advance(Protocol):
    def __call__(self, n: int = 1) -> None: ...


def notice(message: str, *, routine: bool = False) -> None:
    """Prints one line on stderr.

    Of the `routine` notices within one tracked job, only the first is printed: a thousand shards
    need not all say the same.
    """
    job = _jobs.get("outermost")
    if routine and job and not job.first_notice.acquire(blocking=False):
        return
    if sys.stderr is not None:
        with contextlib.suppress(OSError, ValueError):  # a closed stderr must not fail the job
            print(f"fastread: {message}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def track(description: str, total: int, *, unit: Unit = "items") -> Iterator[Advance]:
    """Yields ``advance(n=1)``, which any thread may call.

    A slow job gets a bar on a terminal, and a few lines in a log. A job that starts during
    another is taken to be part of it, and is silent.
    """
    job = _Job(description, total, unit)
    try:
        yield job.advance if _jobs.setdefault("outermost", job) is job else lambda n=1: None
    finally:
        if _jobs.get("outermost") is job:
            _jobs.clear()
            job.close()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size_in_words(size: float) -> str:
    """A number of bytes, such as "1.5 GB"."""
    if size < 999.5:
        return counted(round(size), "byte")
    for unit in "kB", "MB", "GB", "TB":
        size /= 1000
        if size < 999.95 or unit == "TB":
            break
    return f"{size:.1f} {unit}"


class _Job:
    def __init__(self, description: str, total: int, unit: Unit) -> None:
        self.first_notice = threading.Lock()
        self._description, self._total, self._unit = description, total, unit
        self._show_from = time.monotonic() + _DELAY_SECONDS
        self._lock = threading.Lock()
        self._done = 0
        self._parts_logged = -1
        self._show: Callable[[], None] | None = None
        self._shown = contextlib.ExitStack()

    def advance(self, n: int = 1) -> None:
        with self._lock:
            self._done += n
            if time.monotonic() < self._show_from:
                return
            if self._show is None:
                self._show = self._start_bar() if _on_terminal() else self._log
            self._show()

    def close(self) -> None:
        with self._lock:
            self._show_from = float("inf")
            self._shown.close()

    def _log(self) -> None:
        parts = min(self._done, self._total) * _PARTS_LOGGED // max(1, self._total)
        if parts > self._parts_logged:
            self._parts_logged = parts
            words = size_in_words if self._unit == "bytes" else "{:,}".format
            notice(f"{self._description}: {words(self._done)} of {words(self._total)}")

    def _start_bar(self) -> Callable[[], None]:
        from rich import progress
        from rich.console import Console

        bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.DownloadColumn() if self._unit == "bytes" else progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        task = bar.add_task(self._description, total=self._total, completed=self._done)
        self._shown.enter_context(bar)
        return lambda: bar.update(task, completed=self._done)


def _on_terminal() -> bool:
    return sys.stderr is not None and not sys.stderr.closed and sys.stderr.isatty()


# A dict, because `setdefault` claims the place atomically, with no lock for a fork to copy.
_jobs: dict[Literal["outermost"], _Job] = {}
os.register_at_fork(after_in_child=_jobs.clear)
