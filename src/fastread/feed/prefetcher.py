"""One pass of a loader: delivers its batches in order, and has each replaced by another.

Starting a batch takes some 150 µs of Python once the consumer's step has cooled the processor's
caches. So a consumer that the loader keeps up with leaves that to a helper thread. One that is kept
waiting starts the next batch itself: it has the time, and the helper would need the GIL.

What is left to the consumer costs a few microseconds for each Python call, so it makes few.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NoReturn

from fastread.feed.background import Job, Threads
from fastread.feed.epochs import Pass
from fastread.feed.given_batches import GivenBatches
from fastread.feed.in_flight import InFlight
from fastread.feed.pipeline import Pipeline
from fastread.feed.sampler import Sampler
from fastread.feed.stalls import Patience
from fastread.feed.stats import Tally

_SHORTEST_HELPED_STEP_SECONDS = 1e-4  # the helper needs as long to wake and start a batch
_MOST_UNHELPED_BATCHES = 63  # between two tries, where the helper keeps coming late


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
        self._helper = Threads(1)
        self._helpable = feed.prefetch > 0 and feed.pipeline.starts_on_any_thread
        self._refill: Job | None = None  # the helper's job, which it runs again and again
        self._helped = False  # if so, `_in_flight` is the helper's until `_refill` is done
        self._helped_from = 0  # the step before which the helper gets no further try
        self._pause = 0  # in batches: how far the last wait put that off
        self._returned_at: float | None = None
        self._closed = False

    def __next__(self) -> Any:
        if self._closed:
            raise StopIteration
        began, tally = time.perf_counter(), self._feed.tally
        away = 0.0 if self._returned_at is None else began - self._returned_at
        tally.consumer_seconds += away
        try:
            return self._next(began, away)
        except Exception:
            self._abandon()
            raise
        except BaseException:  # Ctrl-C may have struck anywhere, so nothing can go on
            self.close()
            raise
        finally:
            self._returned_at = time.perf_counter()
            if not self._closed:
                tally.wait_seconds += (waited := self._returned_at - began)
                tally.waits.append(waited)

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
    def _in_flight(self) -> InFlight:
        feed = self._feed
        return InFlight(feed.sampler, self._pass, feed.pipeline, max(feed.prefetch, 1))

    def _next(self, began: float, away: float) -> Any:
        feed, in_flight, refill = self._feed, self._in_flight, self._refill
        kept_up = not (self._helped and refill) or refill.succeeded
        if ready := kept_up and bool(in_flight.jobs) and in_flight.jobs[0].done():
            if self._pause and self._helped:
                self._pause -= 1
        else:
            self._await_batch(began)
        self._helped = False
        indices, job = in_flight.pop()
        try:
            batch = job.result()
        except StopIteration as error:  # it would pass for the end of the epoch
            raise RuntimeError("the source or the transform raised StopIteration") from error
        if isinstance(job, Job):
            feed.tally.transform_seconds += job.transform_seconds
        worth_help = ready and away > _SHORTEST_HELPED_STEP_SECONDS and self._helpable
        if worth_help and in_flight.step > self._helped_from:
            self._hand_over()
        if not self._helped:
            in_flight.fill(feed.prefetch)
        self._pass.delivered = in_flight.step
        feed.tally.batches += 1
        feed.tally.rows += len(indices)
        return (indices, batch) if feed.with_indices else batch

    def _await_batch(self, began: float) -> None:
        in_flight = self._in_flight
        if self._helped and (refill := self._refill):
            # The wait may be the helper's fault, as when the GIL keeps it out.
            self._pause = min(2 * self._pause + 1, _MOST_UNHELPED_BATCHES)
            self._helped_from = in_flight.step + 1 + self._pause
            self._feed.patience.wait(refill, in_flight.step, began)
            self._helped, self._refill = False, None
            refill.result()
        if not in_flight.jobs:
            in_flight.fill(max(self._feed.prefetch, 1))
            if not in_flight.jobs:
                self._end()
            began = time.perf_counter()  # a slow sampler is no stall
        job = in_flight.jobs[0]
        try:
            self._feed.patience.wait(job, in_flight.step, began)
        finally:
            if isinstance(job, Job) and job.transform_began is not None:
                ended = job.transform_began + job.transform_seconds if job.done() else math.inf
                waited = min(time.perf_counter(), ended) - max(began, job.transform_began)
                self._feed.tally.transform_wait_seconds += max(waited, 0)

    def _hand_over(self) -> None:
        if isinstance(self._feed.sampler, GivenBatches):
            # It may share a random generator with the consumer.
            self._in_flight.draw(self._feed.prefetch)
        if self._refill:
            self._refill.reset()
        else:
            self._refill = Job(partial(self._in_flight.fill_for_another, self._feed.prefetch))
            self._refill.hold_up = "a later batch is being started; has the allocator returned?"
        try:
            self._helper.run(self._refill)
        except RuntimeError:
            self._helpable = False
        else:
            self._helped = True

    def _end(self) -> NoReturn:
        self._closed = True
        if self._in_flight.sampler_errors:
            raise self._in_flight.sampler_errors.pop()
        self._feed.sampler._epochs.finish(self._pass)
        raise StopIteration

    def _abandon(self) -> None:
        if self._refill:
            self._refill.cancel()
            if not self._helped:
                self._refill = None
        self._helper.stop()
        if "_in_flight" in vars(self):
            self._in_flight.abandon()
