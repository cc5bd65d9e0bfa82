"""Python threads, for the work that needs some: transforms, own sources and starting batches."""

import atexit
import os
import threading
import time
import weakref
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, Self

from fastread.sources.pending import Pending

Read = Callable[[Callable[[], bool]], Any]
"""Waits for a batch. Its argument says whether the batch has been cancelled meanwhile."""

# A daemon thread that is inside torch while the interpreter exits aborts the process. So exit
# gives the user's code this long to return, and then goes ahead.
_EXIT_GRACE_SECONDS = 1.0

_unfinished: set["Job"] = set()
_all_threads: weakref.WeakSet["Threads"] = weakref.WeakSet()


class Job:
    """A batch that a thread waits for and transforms. Its methods are those of `Pending`."""

    #: Why it is not done, if it has no `pending` and its transform has not begun.
    hold_up = "the source has not returned it"

    def __init__(
        self,
        read: Read,
        transform: Callable[[Any], Any] | None = None,
        pending: Pending[Any] | None = None,
    ) -> None:
        self.pending = pending  # None for an own source
        self.transform_began: float | None = None
        self.transform_seconds = 0.0
        self._read, self._transform = read, transform
        self.succeeded = False  # done, with no error, and not cancelled since
        self._cancelled = False
        self._done = False
        self._running = threading.Lock()  # much quicker to make than an Event
        self._running.acquire()
        self._batch: Any = None
        # An error's traceback holds this job and its batch in a cycle, so none is left here.
        self._errors: list[BaseException] = []

    @classmethod
    def failed(cls, error: Exception) -> Self:
        """A batch that could not be started, and raises `error` when it is due."""
        job = cls(lambda _: None)
        job.end(error)
        return job

    def run(self) -> None:
        try:
            batch = self._read(lambda: self._cancelled)
            if self._transform is not None and not self._cancelled:
                self.transform_began = time.perf_counter()
                batch = self._transform(batch)
                self.transform_seconds = time.perf_counter() - self.transform_began
            self._batch = batch
        except BaseException as error:
            self.end(error)
        else:
            self.end()

    def end(self, error: BaseException | None = None) -> None:
        if error is not None:
            self._errors.append(error)
            if self._cancelled:
                self._errors.clear()
        _unfinished.discard(self)
        if not self._done:  # in a child that the transform forked, it ends twice
            self._done = True
            self.succeeded = error is None and not self._cancelled
            self._running.release()

    def reset(self) -> None:
        """Once it has succeeded: lets it run again, which costs less than a new job does."""
        self._running.acquire()
        self._done = self.succeeded = False

    def done(self) -> bool:
        return self._done

    def wait(self, timeout: float) -> bool:
        if not self._done and self._running.acquire(timeout=max(timeout, 0)):
            self._running.release()
        return self._done

    def result(self) -> Any:
        if self._errors:
            raise self._errors.pop()
        return self._batch

    def cancel(self) -> None:
        self._cancelled, self.succeeded = True, False
        self._errors.clear()
        if self.pending:
            self.pending.cancel()


class Threads:
    """Runs jobs in the order given. Its threads are daemons, and nothing joins them."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._started = 0
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        _all_threads.add(self)

    def grow(self) -> None:
        """Starts a thread if there is room. Raises RuntimeError if that leaves it with none."""
        if self._started < self._count:
            thread = threading.Thread(target=_work, args=[self._jobs], name="fastread", daemon=True)
            try:
                thread.start()
            except RuntimeError:  # the process is at its limit
                if not self._started:
                    raise
            else:
                self._started += 1

    def run(self, job: Job) -> None:
        """Unless `grow` raises."""
        if self._started < self._count:
            self.grow()
        _unfinished.add(job)
        self._jobs.put(job)

    def stop(self) -> None:
        """Lets each thread end once the jobs given so far have run. Later jobs get new threads."""
        for _ in range(self._started):
            self._jobs.put(None)
        self._started, self._jobs = 0, SimpleQueue()


def _work(jobs: SimpleQueue[Job | None]) -> None:
    while job := jobs.get():
        job.run()
        del job  # or an idle thread would hold on to its last batch


@atexit.register
def _leave_users_code() -> None:
    deadline, jobs = time.monotonic() + _EXIT_GRACE_SECONDS, _unfinished.copy()
    for job in jobs:
        job.cancel()
    for job in jobs:
        if job.pending is None or job.transform_began is not None:
            job.wait(deadline - time.monotonic())


def _leave_parents_threads() -> None:
    for job in _unfinished.copy():
        job.end(RuntimeError("a batch that was started before a fork is the parent's"))
    for threads in _all_threads:
        threads.stop()


os.register_at_fork(after_in_child=_leave_parents_threads)
