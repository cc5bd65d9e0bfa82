"""One pass of a loader: delivers its batches in order, and has each replaced by another.

Starting a batch takes some 150 µs of Python once the consumer's step has cooled the processor's
caches. So a consumer that the loader keeps up with leaves that to a helper thread. One that is kept
waiting starts the next batch itself: it has the time, and the helper would need the GIL.
"""

import time
from collections.abc import Callable, Iterator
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
from fastread.sources.pending import Pending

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


class _Backoff:
    """Gives the helper fewer tries while waits follow its help, as when the GIL keeps it out."""

    def __init__(self) -> None:
        self.batches_left = 0  # before its next try
        self._pause = 0

    def note(self, *, helped: bool, ready: bool) -> None:
        if not helped:
            self.batches_left -= 1
        elif not ready:
            self.batches_left = self._pause = min(2 * self._pause + 1, _MOST_UNHELPED_BATCHES)
        elif self._pause:
            self._pause -= 1


class Prefetcher(Iterator[Any]):
    """Belongs to the consumer's thread. Dropping it abandons what is in flight.

    An error abandons that too, but the pass can go on: after a failed batch with the next one, and
    after a timeout with the same one.
    """

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._helper = Threads(1)
        self._helpable = feed.prefetch > 0 and feed.pipeline.starts_on_any_thread
        self._refill: Job | None = None  # until it is done, `_in_flight` is the helper's
        self._backoff = _Backoff()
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
                tally.add_wait(self._returned_at - began)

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
        feed, in_flight = self._feed, self._in_flight
        helped = self._refill is not None
        ready = self._await_batch(began)
        indices, job = in_flight.pop()
        try:
            batch = job.result()
        except StopIteration as error:  # it would pass for the end of the epoch
            raise RuntimeError("the source or the transform raised StopIteration") from error
        if isinstance(job, Job):
            feed.tally.transform_seconds += job.transform_seconds
        self._backoff.note(helped=helped, ready=ready)
        worth_help = ready and away > _SHORTEST_HELPED_STEP_SECONDS and self._helpable
        if not (worth_help and self._backoff.batches_left <= 0 and self._hand_over(job)):
            in_flight.fill(feed.prefetch)
        self._pass.delivered = in_flight.step
        feed.tally.batches += 1
        feed.tally.rows += len(indices)
        return (indices, batch) if feed.with_indices else batch

    def _await_batch(self, began: float) -> bool:
        """Returns once the next batch is done, and says whether it was so from the start."""
        in_flight, ready = self._in_flight, True
        if refill := self._refill:
            if not (ready := refill.done()):
                self._feed.patience.wait(refill, in_flight.step, began)
            self._refill = None
            refill.result()
        if not in_flight.jobs:
            in_flight.fill(max(self._feed.prefetch, 1))
            if not in_flight.jobs:
                self._end()
            began = time.perf_counter()  # a slow sampler is no stall
        if (job := in_flight.jobs[0]).done():
            return ready
        try:
            self._feed.patience.wait(job, in_flight.step, began)
        finally:
            if isinstance(job, Job) and job.transform_began is not None:
                waited = time.perf_counter() - max(began, job.transform_began)
                self._feed.tally.transform_wait_seconds += waited
        return False

    def _hand_over(self, delivered: Job | Pending[Any]) -> bool:
        in_flight, count = self._in_flight, self._feed.prefetch
        if isinstance(self._feed.sampler, GivenBatches):
            in_flight.draw(count)  # it may share a random generator with the consumer
        refill = Job(partial(_refill, in_flight, count, [delivered]))
        refill.hold_up = "a later batch is still being started; has the allocator returned?"
        try:
            self._helper.run(refill)
        except RuntimeError:
            self._helpable = False
            return False
        self._refill = refill
        return True

    def _end(self) -> NoReturn:
        self._closed = True
        if self._in_flight.sampler_errors:
            raise self._in_flight.sampler_errors.pop()
        self._feed.sampler._epochs.finish(self._pass)
        raise StopIteration

    def _abandon(self) -> None:
        if self._refill:
            self._refill.cancel()
        self._helper.stop()
        if "_in_flight" in vars(self):
            self._in_flight.abandon()


def _refill(
    in_flight: InFlight, count: int, spent: list[object], cancelled: Callable[[], bool]
) -> None:
    spent.clear()  # freeing a job is work too
    in_flight.fill_for_another(count, cancelled)
