"""The handle on a batch that is being read."""

import threading
from collections.abc import Callable
from concurrent import futures
from typing import Generic, TypeVar

from fastread._errors import ReadTimeout
from fastread.readers.batch import Batch

T = TypeVar("T")


class Pending(Generic[T]):
    """What `submit` returns. Dropping it cancels the read."""

    def __init__(self, batch: Batch, result: Callable[[], T], label: str) -> None:
        self._submission = batch.submission
        self._result = result
        self._label = label
        self._finished: futures.Future[None] | None = None
        self._submission.start()
        if batch.steps:
            self._finished = futures.Future()
            # A daemon, since interpreter exit must not wait for a stuck read.
            threading.Thread(target=_finish, args=(batch, self._finished), daemon=True).start()

    def result(self, timeout: float | None = None) -> T:
        """Waits for the batch, and returns what `take` would have.

        Raises
        ------
        ReadTimeout
            After `timeout` seconds. The read goes on, and `result` may be called again.
        """
        read = not self._finished and self._submission.done()
        if not (read or self.wait(timeout)):
            self._submission.replace_stuck_threads()
            reads, path = self.outstanding()
            raise ReadTimeout(f"{path}: no batch after {timeout:g} s; {reads} reads outstanding")
        if self._finished:
            self._finished.result()
        else:
            self._submission.raise_failure()
        return self._result()

    def done(self) -> bool:
        """Whether `result` would return at once."""
        return self._finished.done() if self._finished else self._submission.done()

    def wait(self, timeout: float | None = None) -> bool:
        """Waits at most `timeout` seconds, and says whether `result` would now return at once."""
        if self._submission.inherited():
            raise RuntimeError(f"{self._label}: a batch submitted before a fork is the parent's")
        if self._finished:
            return bool(futures.wait([self._finished], timeout).done)
        return self._submission.wait(timeout)

    def cancel(self) -> None:
        """Starts no more of its reads. Those in flight keep their buffers until they end."""
        self._submission.abandon()

    def outstanding(self) -> tuple[int, str]:
        """How many reads have not ended, and the file of one of them."""
        reads, path = self._submission.outstanding()
        return reads, path or self._label

    def __del__(self) -> None:
        self._submission.abandon()


def _finish(batch: Batch, finished: futures.Future[None]) -> None:
    try:
        batch.submission.wait(None)
        batch.submission.raise_failure()
        batch.finish()
    except BaseException as error:
        finished.set_exception(error)
        batch.forget_steps()
        del batch, finished  # the traceback holds this frame, and would hold the buffers with it
    else:
        finished.set_result(None)
