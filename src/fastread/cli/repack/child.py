"""Runs a job that writes HDF5 in a process of its own.

HDF5 can't be interrupted within a call, can't close a file once a write has failed, and may crash
on a damaged one. A process can simply be ended, and its output removed.
"""

import multiprocessing
import os
import re
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import NoReturn, TypeVar, cast

from fastread.cli.text import explain, printable
from fastread.runtime.progress import track

T = TypeVar("T")


class Progress:
    """The job's end of the pipe. Its work is counted in bytes or rows, both passes together."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._total, self._done = 1, 0

    def expect(self, total: int) -> None:
        self._total = max(1, total)

    def advance(self, work: int) -> None:
        self._done += work
        self._pipe.send(("percent", min(100, 100 * self._done // self._total)))


def in_child(description: str, job: Callable[[Progress], T]) -> T:
    """The job's result. Its errors are raised here, as an OSError with their message and errno."""
    ours, theirs = multiprocessing.Pipe(duplex=False)
    with warnings.catch_warnings(action="ignore"):  # of threads; the core's survive a fork
        pid = os.fork()
    if not pid:
        ours.close()
        _serve(job, theirs)
    try:
        theirs.close()
        with ours, track(f"{printable(description)} (%)", 100) as advance:
            percent, message = 0, ours.recv()
            while message[0] == "percent":
                advance(message[1] - percent)
                percent, message = message[1], ours.recv()
    except EOFError:
        message = "died", None
    finally:
        os.kill(pid, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    kind, value = message
    if kind == "done":
        return cast(T, value)
    if kind == "failed":
        raise OSError(*value)
    cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    raise OSError(f"{description} ended early ({cause}): the source is damaged, or memory ran out")


def _serve(job: Callable[[Progress], object], pipe: Connection) -> NoReturn:
    """Never unwinds past an error, since closing what has failed would fail again, noisily."""

    def fail(error: BaseException) -> NoReturn:
        try:
            if sys.flags.dev_mode:
                traceback.print_exception(error)
            number, message = _errno_behind(error), explain(error)
            pipe.send(("failed", (number, message) if number else (message,)))
        finally:
            os._exit(1)

    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers it
        # h5py closes objects as they are collected, and a write may fail even then.
        sys.excepthook = lambda kind, error, trace: fail(error)
        sys.unraisablehook = lambda report: fail(report.exc_value or OSError(report.err_msg))
        pipe.send(("done", job(Progress(pipe))))
    except BaseException as error:
        fail(error)
    os._exit(0)


def _errno_behind(error: BaseException | None) -> int | None:
    """Of the system call that failed, if one did. HDF5 puts it in its message only."""
    while error:
        if isinstance(error, OSError) and error.errno:
            return error.errno
        if found := re.search(r"errno = (\d+)", str(error)):
            return int(found[1])
        error = error.__context__
    return None
