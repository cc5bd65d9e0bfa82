"""Answers the core's calls to Python: to sign a URL, or to read ranges that have no URL.

The core queues them and goes on. One daemon thread takes them, and gives each function's calls to
a task, so that a function that is stuck holds up no other. Nothing waits for that thread at exit.
"""

import errno
import functools
import os
import threading
from collections import defaultdict
from collections.abc import Mapping
from typing import TypeAlias

from fastread import _core
from fastread._errors import CorruptDataError
from fastread.runtime.threads import Task

#: A URL, percent-encoded, and the headers to send with it.
Address: TypeAlias = tuple[str, Mapping[str, str]]

# Signing is mostly computing, but some stores ask a service for each signature.
_SIGNING_THREADS = 8


@functools.cache
def serve() -> None:
    """Sees to it that calls are answered, in this process and in its forks."""
    _start_taking()
    os.register_at_fork(after_in_child=_start_taking)


def fields_of(address: Address) -> list[bytes]:
    url, headers = address
    return [os.fsencode(text) for text in (url, *(x for pair in headers.items() for x in pair))]


def _start_taking() -> None:
    threading.Thread(target=_take_forever, name="fastread-calls", daemon=True).start()


def _take_forever() -> None:
    while True:
        _hand_out(_core.take_calls())


def _hand_out(calls: list[_core.Call]) -> None:
    reads: defaultdict[tuple[int, str], list[_core.Call]] = defaultdict(list)
    for call in calls:
        if call.size:
            reads[id(call.function), call.name].append(call)
    for ranges in reads.values():
        Task(functools.partial(_read, ranges)).start()
    signings = [call for call in calls if not call.size]
    for first in range(min(_SIGNING_THREADS, len(signings))):
        Task(functools.partial(_sign, signings[first::_SIGNING_THREADS])).start()


def _sign(calls: list[_core.Call]) -> None:
    for call in calls:
        try:
            fields = fields_of(call.function(call.name))
        except FileNotFoundError:  # as ENOENT, it would say that a Zarr chunk was never written
            call.fail(errno.EIO, "signing its URL needs something that is missing, such as a token")
        except BaseException as error:
            _fail([call], error, "signing its URL")
        else:
            call.answer(fields)


def _read(calls: list[_core.Call]) -> None:
    starts, ends = [call.offset for call in calls], [call.offset + call.size for call in calls]
    try:
        pieces = calls[0].function(starts, ends)
        answers = [(call, bytes(piece)) for call, piece in zip(calls, pieces, strict=True)]
    except BaseException as error:
        _fail(calls, error, "reading it")
    else:
        for call, piece in answers:
            call.answer([piece])


def _fail(calls: list[_core.Call], error: BaseException, doing: str) -> None:
    """Another library's message may quote a secret, so of most errors only the class is told."""
    if isinstance(error, CorruptDataError):
        code, cause = 0, error._cause
    elif isinstance(error, OSError) and isinstance(error.errno, int) and error.errno > 0:
        code, cause = error.errno, str(error.strerror)
    else:
        code, cause = errno.EIO, f"{doing} raised {type(error).__name__}"
    for call in calls:
        call.fail(code, cause)
