"""The Python threads that decode images. Pillow lets go of the GIL while it works.

`ThreadPoolExecutor` won't do: its threads are gone after a fork, and exit waits for its queue.
"""

import atexit
import os
import queue
import threading
from collections.abc import Callable

# At exit, how long an image in hand may take. A thread that Python ends within torch aborts.
_EXIT_SECONDS = 1.0
# Ctrl-C wakes no wait that begins just after it, so waits are this short.
_SIGNAL_SECONDS = 0.1


def run(work: Callable[[int], None], count: int, threads: int) -> None:
    """Calls `work` for each position below `count`, and raises the first position's error.

    Callers that ask for the same number of `threads` share them, first come first served. No call
    of `work` outlasts this one, unless Ctrl-C is pressed twice.
    """
    # A transform may read images itself, and must not wait for the thread that it is on.
    if count == 1 or isinstance(threading.current_thread(), _Worker):
        for position in range(count):
            work(position)
        return
    job = _Job(work, count)
    try:
        _jobs.add(job)
        waiting = _queue_for(threads)
        for _ in range(min(threads, count)):
            waiting.put(job)
        while not job.wait(_SIGNAL_SECONDS):
            pass
    finally:
        job.stop()
        job.wait()
        _jobs.discard(job)
    job.raise_failure()


class _Job:
    """Positions that workers take in order, until none is left or one fails."""

    def __init__(self, work: Callable[[int], None], count: int) -> None:
        self._work = work
        self._left = range(count)
        self._running = 0
        self._failures: dict[int, BaseException] = {}
        self._changed = threading.Condition()

    def help(self) -> None:
        while (position := self._take()) is not None:
            try:
                self._work(position)
            except BaseException as error:
                self._failures[position] = error
                self.stop()
            with self._changed:
                self._running -= 1
                if self._is_over():
                    self._changed.notify_all()

    def stop(self) -> None:
        with self._changed:
            self._left = range(0)

    def abandon(self) -> None:
        """Stops for good. Whoever waits gets no batch, and SystemExit ends a thread quietly."""
        with self._changed:
            if self._left:
                self._failures[self._left[0]] = SystemExit()
                self.stop()

    def wait(self, timeout: float | None = None) -> bool:
        with self._changed:
            return self._changed.wait_for(self._is_over, timeout)

    def raise_failure(self) -> None:
        if self._failures:
            raise self._failures.pop(min(self._failures))

    def _take(self) -> int | None:
        with self._changed:
            if not self._left:
                return None
            position, self._left = self._left[0], self._left[1:]
            self._running += 1
            return position

    def _is_over(self) -> bool:
        return not self._left and not self._running


class _Worker(threading.Thread):
    def __init__(self, waiting: "queue.SimpleQueue[_Job]") -> None:
        super().__init__(name="fastread-images", daemon=True)
        self._waiting = waiting

    def run(self) -> None:
        while True:
            self._waiting.get().help()


def _queue_for(threads: int) -> "queue.SimpleQueue[_Job]":
    fresh: queue.SimpleQueue[_Job] = queue.SimpleQueue()
    # `setdefault` is atomic, and leaves no lock for a fork to copy.
    if _queues.setdefault(threads, fresh) is fresh:
        for _ in range(threads):
            _Worker(fresh).start()
    return _queues[threads]


def _wind_down() -> None:
    jobs = list(_jobs)
    for job in jobs:
        job.abandon()
    for job in jobs:
        job.wait(_EXIT_SECONDS)


_queues: dict[int, "queue.SimpleQueue[_Job]"] = {}
_jobs: set[_Job] = set()
os.register_at_fork(after_in_child=_queues.clear)
os.register_at_fork(after_in_child=_jobs.clear)
atexit.register(_wind_down)
