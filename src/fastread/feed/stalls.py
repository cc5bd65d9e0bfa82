"""Waits for a batch, and says what holds it up when that takes too long."""

import math
import os
import time
from functools import partial

from fastread._errors import ReadTimeout, StallWarning
from fastread.feed.stats import Stages
from fastread.feed.submitter import Handle
from fastread.runtime import system
from fastread.runtime.threads import Task
from fastread.runtime.warn import warn

_FOLLOW_LINKS_SECONDS = 0.1  # ample for names that the kernel has cached


class Timeouts:
    def __init__(self, timeout: float | None, warn_after: float | None) -> None:
        self._timeout = _seconds("timeout", timeout)
        self._warn_after = _seconds("warn_after", warn_after)

    def wait(self, handle: Handle, stages: Stages | None, batch_number: int) -> None:
        """Returns once the batch is done. Warns after `warn_after`, and as the wait doubles."""
        began, waited = time.perf_counter(), 0.0
        warn_at, timeout = self._warn_after, self._timeout
        while not handle.wait(min(warn_at, timeout) - waited):
            waited = time.perf_counter() - began
            if waited >= warn_at and warn_at < timeout:
                complaint = f"Still waiting for batch {batch_number} after {warn_at:g} s"
                warn(f"{complaint}: {_cause(handle, stages)}", StallWarning)
                warn_at = 2 * max(warn_at, waited // warn_at * warn_at)
            if waited >= timeout:
                complaint = f"batch {batch_number} was not ready after {timeout:g} s"
                raise ReadTimeout(f"{complaint}: {_cause(handle, stages)}")


def filesystem_of(path: str) -> str:
    """The type of the mount that holds `path`."""
    # Following links asks the filesystem, which may hang as the read does.
    real = Task(partial(os.path.realpath, path)).start()
    return system.mount_of(real.result() if real.wait(_FOLLOW_LINKS_SECONDS) else path)[1]


def _seconds(name: str, value: float | None) -> float:
    if value is not None and not value > 0:
        raise ValueError(f"{name} must be a positive number of seconds or None, not {value}")
    return math.inf if value is None else value


def _cause(handle: Handle, stages: Stages | None) -> str:
    if stages is None:
        return "a batch is still being started; has the allocator returned?"
    if stages.transform_began < math.inf:
        return "it has been read, but the transform has not returned"
    if isinstance(handle, Task):
        return "the source has not returned it"
    reads, path = handle.outstanding()
    if stages.outstanding and not reads:
        reads, path = max((reads, path), stages.outstanding())
    return f"{reads} reads outstanding on {path} ({filesystem_of(path)})"
