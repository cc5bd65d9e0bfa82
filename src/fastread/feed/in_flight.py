"""The batches of one pass that have been drawn from the sampler, and not yet delivered."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from fastread.feed.background import Job, Threads
from fastread.feed.epochs import Pass
from fastread.feed.given_batches import GivenBatches
from fastread.feed.permutation import Indices
from fastread.feed.pipeline import Pipeline
from fastread.feed.sampler import Sampler
from fastread.sources.pending import Pending

_all: weakref.WeakSet["InFlight"] = weakref.WeakSet()


class InFlight:
    """For one thread at a time, but that `abandon` may be called during `fill_for_another`."""

    def __init__(
        self, sampler: Sampler | GivenBatches, current: Pass, pipeline: Pipeline, threads: int
    ) -> None:
        self.step = 0  # the number, in this pass, of the first batch in `_drawn`
        self.jobs: deque[Job | Pending[Any]] = deque()  # for the first of those
        self.sampler_errors: list[Exception] = []  # due after the batches that were drawn
        self._drawn: deque[Indices] = deque()
        self._spent: Job | Pending[Any] | None = None  # freeing it is left to whoever fills
        self._batches = sampler._batches(current)
        self._key = partial(sampler._batch_key, current)
        self._pipeline = pipeline
        self._threads = Threads(threads)
        self._filling = threading.Lock()
        _all.add(self)

    def pop(self) -> tuple[Indices, Job | Pending[Any]]:
        self.step += 1
        self._spent = self.jobs.popleft()
        return self._drawn.popleft(), self._spent

    def draw(self, count: int) -> None:
        """Draws until `count` batches are here, or the sampler ends."""
        try:
            while len(self._drawn) < count:
                self._drawn.append(next(self._batches))
        except StopIteration:
            pass
        except Exception as error:
            self.sampler_errors.append(error)

    def fill(self, count: int) -> None:
        """Starts batches until `count` are in flight, or the sampler ends."""
        self._spent = None
        self.draw(count)
        for place in range(len(self.jobs), min(count, len(self._drawn))):
            key = partial(self._key, self.step + place)
            try:
                self.jobs.append(self._pipeline.start(self._drawn[place], key, self._threads))
            except Exception as error:
                self.jobs.append(Job.failed(error))

    def fill_for_another(self, count: int, cancelled: Callable[[], bool]) -> None:
        """As `fill`, for a thread that sees to `cancelled` being true before it calls `abandon`."""
        with self._filling:
            if not cancelled():
                self.fill(count)
        if cancelled():
            self.abandon()

    def abandon(self) -> None:
        """Cancels the jobs, and keeps their indices. It never waits for a fill."""
        if self._filling.acquire(blocking=False):
            try:
                self._spent = None
                while self.jobs:
                    self.jobs.pop().cancel()
                self._threads.stop()
            finally:
                self._filling.release()


def _leave_parents_locks() -> None:
    for in_flight in _all:
        in_flight._filling = threading.Lock()


os.register_at_fork(after_in_child=_leave_parents_locks)
