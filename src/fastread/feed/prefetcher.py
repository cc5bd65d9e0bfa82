"""One pass of a loader: keeps batches in flight, and delivers them in order."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NoReturn

from fastread.feed.background import Job, Threads
from fastread.feed.epochs import Pass
from fastread.feed.given_batches import GivenBatches
from fastread.feed.permutation import Indices
from fastread.feed.pipeline import Pipeline
from fastread.feed.sampler import Sampler
from fastread.feed.stalls import Patience
from fastread.feed.stats import Tally
from fastread.sources.pending import Pending


@dataclass(frozen=True)
class Feed:
    """What all passes of a loader share."""

    sampler: Sampler | GivenBatches
    pipeline: Pipeline
    patience: Patience
    tally: Tally
    prefetch: int
    with_indices: bool


class Prefetcher(Iterator[Any]):
    """Belongs to the consumer's thread. Dropping it abandons what is in flight.

    An error abandons that too, but the pass can go on: after a failed batch with the next one, and
    after a timeout with the same one.
    """

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._step = 0  # the number, in this pass, of the first batch in `_drawn`
        self._drawn: deque[Indices] = deque()  # from the sampler, and not yet delivered
        self._jobs: deque[Job | Pending[Any]] = deque()  # for the first of those
        self._threads = Threads(max(feed.prefetch, 1))
        self._sampler_errors: list[Exception] = []
        self._returned_at: float | None = None
        self._closed = False

    def __next__(self) -> Any:
        if self._closed:
            raise StopIteration
        began = time.perf_counter()
        if self._returned_at is not None:
            self._feed.tally.consumer_seconds += began - self._returned_at
        try:
            return self._next(began)
        except Exception:
            self._abandon()
            raise
        except BaseException:  # Ctrl-C may have struck anywhere, so nothing can go on
            self.close()
            raise
        finally:
            self._returned_at = time.perf_counter()
            if not self._closed:
                self._feed.tally.add_wait(self._returned_at - began)

    def close(self) -> None:
        """Ends the pass early, as leaving a ``for`` loop does."""
        self._closed = True
        self._abandon()

    def __del__(self) -> None:
        self._abandon()

    @cached_property
    def _pass(self) -> Pass:
        # Begun on first use, so that an iterator that yields nothing uses up no epoch.
        self._feed.tally.begin_pass()
        return self._feed.sampler._epochs.begin()

    @cached_property
    def _batches(self) -> Iterator[Indices]:
        return self._feed.sampler._batches(self._pass)

    def _next(self, began: float) -> Any:
        feed = self._feed
        if not self._jobs:
            self._fill(max(feed.prefetch, 1))
            if not self._jobs:
                self._end()
        if isinstance(job := self._jobs[0], Job) or not job.wait(0):
            self._wait(job, began)
        indices = self._drawn.popleft()
        self._step += 1
        try:
            batch = self._jobs.popleft().result()
        except StopIteration as error:  # it would pass for the end of the epoch
            raise RuntimeError("the source or the transform raised StopIteration") from error
        self._fill(feed.prefetch)
        self._pass.delivered = self._step
        feed.tally.batches += 1
        feed.tally.rows += len(indices)
        return (indices, batch) if feed.with_indices else batch

    def _wait(self, job: Job | Pending[Any], began: float) -> None:
        try:
            self._feed.patience.wait(job, self._step)
        finally:
            if isinstance(job, Job) and job.transform_began is not None:
                waited = time.perf_counter() - max(began, job.transform_began)
                self._feed.tally.add_transform(job.transform_seconds, waited)

    def _end(self) -> NoReturn:
        self._closed = True
        if self._sampler_errors:
            raise self._sampler_errors.pop()
        self._feed.sampler._epochs.finish(self._pass)
        raise StopIteration

    def _fill(self, count: int) -> None:
        while (place := len(self._jobs)) < count and (place < len(self._drawn) or self._draw()):
            key = partial(self._feed.sampler._batch_key, self._pass, self._step + place)
            try:
                self._jobs.append(self._feed.pipeline.start(self._drawn[place], key, self._threads))
            except Exception as error:
                self._jobs.append(Job.failed(error))

    def _draw(self) -> bool:
        try:
            self._drawn.append(next(self._batches))
        except StopIteration:
            return False
        except Exception as error:  # raised once the batches before it have been delivered
            self._sampler_errors.append(error)
            return False
        return True

    def _abandon(self) -> None:
        while self._jobs:
            self._jobs.pop().cancel()
        self._threads.stop()
