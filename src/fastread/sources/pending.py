"""The handle on a batch that is being read."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Generic, TypeVar

from fastread._errors import ReadTimeout
from fastread.readers.batch import Batch
from fastread.runtime.threads import Task

T = TypeVar("T")


class Pending(Generic[T]):
    """What `submit` returns. Dropping it cancels the read."""

    def __init__(self, batch: Batch, result: Callable[[], T], label: str) -> None:
        self._submission = batch.submission
        self._result = result
        self._label = label
        self._submission.start()
        self._steps = Task(partial(_finish, batch), owner=self).start() if batch.steps else None

    def result(self, timeout: float | None = None) -> T:
        """Waits for the batch, and returns what `take` would have.

        Raises
        ------
        ReadTimeout
            After `timeout` seconds. The read goes on, and `result` may be called again.
        """
        if not (self.done() or self.wait(timeout)):
            self._submission.replace_stuck_threads()
            reads, path = self.outstanding()
            raise ReadTimeout(f"{path}: no batch after {timeout:g} s; {reads} reads outstanding")
        try:
            if self._steps:
                self._steps.result()
            else:
                self._submission.raise_failure()
            return self._result()
        finally:
            del self  # an error's traceback holds this frame: a cycle would keep the buffers

    def done(self) -> bool:
        """Whether `result` would return at once."""
        return (self._steps or self._submission).done()

    def wait(self, timeout: float | None = None) -> bool:
        """Waits at most `timeout` seconds, and says whether `result` would now return at once."""
        if self._submission.inherited():
            raise RuntimeError(f"{self._label}: a batch submitted before a fork is the parent's")
        return (self._steps or self._submission).wait(timeout)

    def cancel(self) -> None:
        """Starts no more of its work. Reads in flight keep their buffers until they end."""
        if self._steps:
            self._steps.cancel()
        self._submission.abandon()

    def outstanding(self) -> tuple[int, str]:
        """How many reads have not ended, and the file of one of them."""
        reads, path = self._submission.outstanding()
        return reads, path or self._label

    # The core's own method: a finaliser in Python would swallow a Ctrl-C that struck while it ran.
    __del__ = property(attrgetter("_submission.abandon"))


def _finish(batch: Batch) -> None:
    try:
        batch.submission.wait(None)
        batch.submission.raise_failure()
        batch.finish()
    finally:
        batch.forget_steps()
