"""Waits for a batch, and says what holds it up when that takes too long."""

import math
import os
import threading
import time
from dataclasses import dataclass
from typing import Any

from fastread._errors import ReadTimeout, StallWarning
from fastread.feed.background import Job
from fastread.runtime import system
from fastread.runtime.warn import warn
from fastread.sources.pending import Pending

_LONGEST_WAIT_SECONDS = 86_400.0  # at a time, as locks refuse an infinite timeout
_FOLLOW_LINKS_SECONDS = 0.1  # ample for names that the kernel has cached


@dataclass(frozen=True)
class Patience:
    """Both limits are in seconds, and may be infinite."""

    timeout: float
    warn_after: float

    def wait(self, job: Job | Pending[Any], batch_number: int, began: float) -> None:
        """Returns once `job` is done. Warns after `warn_after`, and whenever the wait doubles."""
        waited, warn_at = time.perf_counter() - began, self.warn_after
        while not job.wait(min(min(warn_at, self.timeout) - waited, _LONGEST_WAIT_SECONDS)):
            waited = time.perf_counter() - began
            if waited >= warn_at and warn_at < self.timeout:
                complaint = f"Still waiting for batch {batch_number} after {warn_at:g} s"
                warn(f"{complaint}: {_hold_up(job)}", StallWarning)
                warn_at = 2 * max(warn_at, waited // warn_at * warn_at)
            if waited >= self.timeout:
                raise ReadTimeout(
                    f"batch {batch_number} was not ready after {self.timeout:g} s: {_hold_up(job)}"
                )


def seconds(name: str, value: float | None) -> float:
    """A limit as `Patience` takes it."""
    if value is not None and not value > 0:
        raise ValueError(f"{name} must be a positive number of seconds or None, not {value}")
    return math.inf if value is None else value


def filesystem_of(path: str) -> str:
    """The type of the mount that holds `path`."""
    # Following links asks the filesystem, which may hang as the read does.
    paths = [path]
    follower = threading.Thread(target=lambda: paths.append(os.path.realpath(path)), daemon=True)
    follower.start()
    follower.join(_FOLLOW_LINKS_SECONDS)
    return system.mount_of(paths[-1])[1]


def _hold_up(job: Job | Pending[Any]) -> str:
    if isinstance(job, Job):
        if job.transform_began is not None:
            return "it has been read, but the transform has not returned"
        if job.pending is None:
            return job.hold_up
        job = job.pending
    reads, path = job.outstanding()
    return f"{reads} reads outstanding on {path} ({filesystem_of(path)})"
